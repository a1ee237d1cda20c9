"""Reductions over the last axis that XLA runs in one read.

XLA fuses a reduction of several integer operands with what computes them, and vectorises it.
A lone operand of over 32 elements is first stored in memory: 26 ms against 3. So a lone
operand gets a second one, whose result must be used or XLA removes it again.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from ... import _backend
from ..._backend import Tensor
from ..._backend.xla import INFINITY_KEY, Step, XlaOps

ops = cast(XlaOps, _backend.ops)

LONGEST_FUSED_ALONE = 32


def reduce_together(kinds: tuple[str, ...], integers: list[Tensor]) -> Any:
    """The "sum", "max" or "min" of each of several tensors of one shape and dtype."""
    if not ops.is_fused():
        return [getattr(ops, kind)(x, axis=-1) for kind, x in zip(kinds, integers, strict=True)]
    limits = np.iinfo(ops.dtype(integers[0]))
    starts = [{"sum": 0, "max": limits.min, "min": limits.max}[kind] for kind in kinds]
    return ops.reduce(_step_of(kinds), integers, starts)


@functools.cache
def _step_of(kinds: tuple[str, ...]) -> Step:
    steps = {"sum": operator.add, "max": ops.maximum, "min": ops.minimum}
    return lambda left, right: [steps[x](a, b) for x, a, b in zip(kinds, left, right, strict=True)]


def maxima_and_reach(keys: Tensor) -> Any:
    """Each maximum, and how many keys reach it. On a CPU, one step for both is not vectorised."""
    if ops.targets_cpu() or not ops.is_fused():
        peaks = maxima(keys)
        return peaks, count(keys == peaks[..., None])
    return ops.reduce(_join_peaks, [keys, 0 * keys + 1], [np.iinfo(ops.dtype(keys)).min, 0])


def _join_peaks(left: Sequence[Tensor], right: Sequence[Tensor]) -> list[Tensor]:
    peak = ops.maximum(left[0], right[0])
    return [peak, sum(ops.cast(x == peak, ops.dtype(n)) * n for x, n in (left, right))]


def maxima_and_places(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Each maximum of `[rows, width]` keys, and its first column. A GPU finds both in one step."""
    width, columns, dtype = keys.shape[1], ops.arange(keys.shape[1]), ops.dtype(keys)
    if ops.targets_cpu():
        peaks = maxima(keys)
        return peaks, -maxima(ops.where(keys == peaks[:, None], -columns, -width))
    operands = [keys, 0 * keys + ops.cast(columns, dtype)]
    peaks, places = ops.reduce(_join_places, operands, [np.iinfo(dtype).min, width])
    return peaks, ops.cast(places, "int32")


def _join_places(left: Sequence[Tensor], right: Sequence[Tensor]) -> list[Tensor]:
    wins = (left[0] > right[0]) | ((left[0] == right[0]) & (left[1] < right[1]))
    return [ops.where(wins, own, other) for own, other in zip(left, right, strict=True)]


def counts(masks: Sequence[Tensor]) -> Any:
    """The number of true entries of each mask, all of one shape."""
    if len(masks) == 1 and _needs_second_operand(masks[0]):
        count, rest = counts([masks[0], ~masks[0]])
        return [ops.where(rest >= 0, count, 0)]
    return reduce_together(("sum",) * len(masks), [ops.cast(mask, "int32") for mask in masks])


def count(mask: Tensor) -> Tensor:
    return counts([mask])[0]


def maxima(integers: Tensor) -> Tensor:
    if _needs_second_operand(integers):
        return ops.maximum(*reduce_together(("max", "min"), [integers, integers]))
    return ops.max(integers, axis=-1)


def _needs_second_operand(x: Tensor) -> bool:
    return ops.is_fused() and (x.shape[-1] or 0) >= LONGEST_FUSED_ALONE


def infinity(keys: Tensor) -> int:
    return INFINITY_KEY[ops.dtype(keys)]


def candidate_keys(scores: Tensor, excluded: Tensor | None) -> Tensor:
    """Sort keys, with that of -inf for what is excluded."""
    keys = ops.sort_keys(scores)
    return keys if excluded is None else ops.where(excluded, -infinity(keys), keys)
