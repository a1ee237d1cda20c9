"""Sums of about 48 bits, held as a high and a low float32 word.

JAX, TPUs and Apple GPUs offer no float64, and float32 alone stops counting at 2^24.
"""

import math
from collections.abc import Callable

import numpy as np

from .._backend import Tensor, ops

_EXPONENT_BITS = 0x7F80_0000


def exact_sum(values: Tensor, add_up: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """Sums non-negative `[lines, rows]` values into words `[2, lines]`.

    Each value is cut into a whole number of units, which add up exactly as
    integers in any order, and a remainder too small for its rounding to show.

    Args:
        values: What to sum.
        add_up: Another way to add up a tensor shaped like `values`, such as by
            class. `values` must then be one line.
    """
    rough = ops.sum(values, axis=1, keepdims=True)
    power_of_two = ops.bitcast(ops.bitcast(rough, "int32") & _EXPONENT_BITS, "float32")
    unit = ops.maximum(power_of_two, 2.0**-90) * 2.0**-29
    units = ops.floor(values / unit)
    add_up = add_up or (lambda part: ops.sum(part, axis=1))
    whole = ops.cast(add_up(ops.cast(units, "int32")), "int32")
    remainder = add_up(values - units * unit)
    high, low = split_count(whole)
    return ops.stack([high * unit[:, 0], low * unit[:, 0] + remainder])


def partial_sums(values: Tensor) -> Tensor:
    """Few enough terms for `exact_sum`, which costs several passes over each.

    Runs this short still add whole weights exactly, and others to within 1e-7.
    """
    shape, terms = ops.shape(values), ops.reshape(values, (-1,))
    if math.prod([size or 1 for size in shape]) < 2**12:
        return terms
    if len(shape) > 1 and 16 <= (shape[-1] or 0) <= 2**13:
        return ops.reshape(ops.sum(values, axis=-1), (-1,))
    whole = ops.sizes(terms)[0] // 1024 * 1024
    runs = ops.sum(ops.reshape(terms[:whole], (-1, 1024)), axis=1)
    return ops.concatenate([runs, terms[whole:]], axis=0)


def split_count(count: Tensor) -> tuple[Tensor, Tensor]:
    """Two float32 terms that add up to an int32 exactly."""
    low = count & 127
    return ops.cast(count - low, "float32"), ops.cast(low, "float32")


def add(words: Tensor, more: Tensor) -> Tensor:
    """Adds two `[2, ...]` pairs of words, by Knuth's two-sum."""
    (high, low), (more_high, more_low) = ops.unstack(words), ops.unstack(more)
    total = high + more_high
    absorbed = total - high
    lost = (high - (total - absorbed)) + (more_high - absorbed)
    rest = lost + (low + more_low)
    # Without this renormalisation, compilers fold the low word away.
    high = total + rest
    return ops.stack([high, rest - (high - total)])


def from_float64(values: np.ndarray) -> np.ndarray:
    high = values.astype(np.float32)
    return np.stack([high, (values - high).astype(np.float32)])
