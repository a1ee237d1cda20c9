"""Sums of about 48 bits, held as a high and a low float32 word.

JAX, TPUs and Apple GPUs offer no float64, and float32 alone stops counting at 2^24.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._backend import Tensor, ops

_EXPONENT_BITS = 0x7F80_0000
_LONGEST_RUN = 2**13


def _over_rows(values: Tensor) -> Tensor:
    return ops.sum(values, axis=1)


def exact_sum(values: Tensor, add_up: Callable[[Tensor], Tensor] = _over_rows) -> Tensor:
    """Sums non-negative `[lines, rows]` values into words `[2, lines]`.

    Each value is cut into a whole number of units, which add up exactly as
    integers in any order, and a remainder too small for its rounding to show.

    Args:
        values: What to sum.
        add_up: Another way to add up a tensor shaped like `values`, such as by
            class. `values` must then be one line.
    """
    unit = _unit(values)
    units = ops.floor(values / unit)
    whole = ops.cast(add_up(ops.cast(units, "int32")), "int32")
    remainder = add_up(values - units * unit)
    high, low = split_count(whole)
    return ops.stack([high * unit[:, 0], low * unit[:, 0] + remainder])


def _unit(values: Tensor) -> Tensor:
    """For each line, a power of two in which its sum is under 2^30."""
    rough = ops.sum(values, axis=1, keepdims=True)
    power_of_two = ops.bitcast(ops.bitcast(rough, "int32") & _EXPONENT_BITS, "float32")
    return ops.maximum(power_of_two, 2.0**-90) * 2.0**-29


def partial_sums(terms: Sequence[Tensor]) -> list[Tensor]:
    """Few enough terms for `exact_sum`, which costs several passes over each.

    Runs this short still add whole weights exactly, and others to within 1e-7.

    Args:
        terms: Float32 values and masks, all of one shape. No value exceeds the first's.
    """
    shape, flat = ops.shape(terms[0]), [ops.reshape(x, (-1,)) for x in terms]
    if math.prod([size or 1 for size in shape]) < 2**12:
        return [ops.cast(x, "float32") for x in flat]
    if len(shape) > 1 and 16 <= (shape[-1] or 0) <= _LONGEST_RUN:
        return _sums_of_runs([ops.reshape(x, (-1, shape[-1])) for x in terms])
    whole = ops.sizes(flat[0])[0] // 1024 * 1024
    runs = _sums_of_runs([ops.reshape(x[:whole], (-1, 1024)) for x in flat])
    return [
        ops.concatenate([sums, ops.cast(x[whole:], "float32")], axis=0)
        for sums, x in zip(runs, flat, strict=True)
    ]


def _sums_of_runs(terms: list[Tensor]) -> list[Tensor]:
    is_mask = [ops.dtype(x) == "bool" for x in terms]
    if not ops.fuses(terms[0].shape[1]):
        return [
            ops.cast(ops.count([x], (1,))[0], "float32") if mask else ops.sum(x, axis=1)
            for x, mask in zip(terms, is_mask, strict=True)
        ]
    # XLA makes one pass of many sums, but only of integers does it add several at a time.
    unit, fine = _unit(terms[0]), 2**30 / _LONGEST_RUN
    integers = []
    for x, mask in zip(terms, is_mask, strict=True):
        if mask:
            integers.append(x)
        else:
            units = x * (1 / unit)
            integers += [ops.floor(units), (units - ops.floor(units)) * fine]
    together = ops.reduce_together(
        ("sum",) * len(integers), [ops.cast(x, "int32") for x in integers], 1
    )
    sums = (ops.cast(x, "float32") for x in together)
    return [next(sums) if m else (next(sums) + next(sums) / fine) * unit[:, 0] for m in is_mask]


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
