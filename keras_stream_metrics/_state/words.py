"""Sums of about 48 bits, held as a high and a low float32 word.

JAX, TPUs and Apple GPUs offer no float64, and float32 alone stops counting at 2^24.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backend import Tensor, ops

EXPONENT_BITS = 0x7F80_0000
# A plain sum of this many terms adds whole weights exactly, and others to within 1e-7.
LONGEST_RUN = 2**13


def _over_rows(values: Tensor) -> Tensor:
    return ops.sum(values, axis=1)


def exact_sum(values: Tensor, add_up: Callable[[Tensor], Tensor] = _over_rows) -> Tensor:
    """Sums `[sums, terms]` values into words `[2, sums]`.

    Each value is cut into a whole number of units, which add up exactly as
    integers in any order, and a remainder too small for its rounding to show.

    Args:
        values: What to sum.
        add_up: Another way to add up a tensor shaped like `values`, such as by
            class. `values` must then be `[1, terms]`.
    """
    unit = unit_of(values)
    units = ops.floor(values / unit)
    whole = ops.cast(add_up(ops.cast(units, "int32")), "int32")
    remainder = add_up(values - units * unit)
    low = whole & 127  # So that both parts are exact in float32.
    high, low = (ops.cast(part, "float32") * unit[:, 0] for part in (whole - low, low))
    return ops.stack([high, low + remainder])


def unit_of(values: Tensor) -> Tensor:
    """For each row, a power of two in which its sum is under 2^30."""
    rough = ops.sum(abs(values), axis=1, keepdims=True)
    power_of_two = ops.bitcast(ops.bitcast(rough, "int32") & EXPONENT_BITS, "float32")
    return ops.maximum(power_of_two, 2.0**-90) * 2.0**-29


def segment_sum(values: Tensor, ids: Tensor, size: Any) -> Tensor:
    """Words `[2, size]`: the sum of the values that have each id."""
    ids = ops.reshape(ids, (-1,))
    return exact_sum(ops.reshape(values, (1, -1)), lambda x: ops.segment_sum(x[0], ids, size))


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
