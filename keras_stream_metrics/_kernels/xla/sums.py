"""Sums over dense labels, over elements and by class."""

from typing import Any

import keras
import numpy as np

from ..._backend import Tensor
from ..._state import words
from .. import long_lists, portable
from ..elements import is_kept, outcomes
from ..interface import Exclusion
from ..tails import summing_tails
from .reductions import maxima, ops, reduce_together

# The unweighted counts of fewer rows stay far below 2^24, so a plain sum is exact.
_MANY_ROWS = 2**10
_STEPS = 2**30 / words.LONGEST_RUN


def summarize_grades(
    grades: Tensor, excluded: Exclusion, min_grade: float
) -> tuple[Tensor, Tensor, Tensor]:
    grades, mask = ops.cast(grades, "float32"), excluded.as_mask(ops.sizes(grades)[1])
    grades = grades if mask is None else ops.where(mask, 0.0, grades)
    keys, relevant = ops.sort_keys(grades), ops.cast(grades >= min_grade, "int32")
    lowest, highest, count = reduce_together(("min", "max", "sum"), [keys, keys, relevant])
    return ops.from_sort_keys(lowest), ops.from_sort_keys(highest), count


sum_tail = summing_tails(summarize_grades)


def sum_elements(
    predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor, ignored: int | None
) -> dict[str, Tensor]:
    """XLA makes one pass of many sums, but only of integers does it add several at a time."""
    if not ops.is_fused():
        return portable.sum_elements(predictions, labels, right, weights, ignored)
    terms = outcomes(predictions, labels, right, weights, ignored)
    weighted = () if weights is None else ("kept", "right")
    if weighted:  # From the arguments, as XLA would store a term that has two readers.
        exponents = ops.bitcast(weights, "int32") & words.EXPONENT_BITS
        largest = maxima(exponents * ops.cast(is_kept(labels, ignored), "int32"))[:, None]
        unit = ops.maximum(ops.bitcast(largest, "float32"), 2.0**-90) * (2 / _STEPS)
    for name in weighted:  # Each weight is cut into two integers, of which a run cannot overflow.
        units = terms[name] * (1 / unit)
        terms[name], terms[f"{name}_rest"] = units, (units - ops.floor(units)) * _STEPS + 0.5
    together = reduce_together(
        ("sum",) * len(terms), [ops.cast(x, "int32") for x in terms.values()]
    )
    sums = {name: ops.cast(x, "float32") for name, x in zip(terms, together, strict=True)}
    for name in weighted:
        sums[name] = (sums[name] + sums.pop(f"{name}_rest") / _STEPS) * unit[:, 0]
    return sums


def add_rows(state: Tensor, values: Tensor, source: Any, whole: bool) -> Tensor:
    """A plain sum is no faster than the exact one, but spares a quarter of the time to compile."""
    rows = ops.shape(values)[1]
    if (rows or 0) > words.LONGEST_RUN and ops.is_fused() and not ops.may_shard_rows():
        values, whole = _sums_of_runs(values), False
    if not whole or (rows or _MANY_ROWS) >= _MANY_ROWS:
        return portable.add_rows(state, values, source, whole)
    sums = ops.look_up(keras.ops.pad(ops.sum(values, axis=1), [(1, 0)]), np.int32(source) + 1)
    return words.add(state, ops.stack([sums, 0 * sums]))


def _sums_of_runs(values: Tensor) -> Tensor:
    """Three terms that add up to each run of rows, where `exact_sum` would store five copies."""
    unit, count = words.unit_of(values)[:, :, None], values.shape[0]
    padded = keras.ops.pad(values, [(0, 0), (0, -values.shape[1] % _MANY_ROWS)])
    units = ops.reshape(padded, (count, -1, _MANY_ROWS)) / unit
    parts = ops.floor(units), (units - ops.floor(units)) * 2.0**20 + 0.5
    whole, rest = reduce_together(("sum", "sum"), [ops.cast(x, "int32") for x in parts])
    terms = [ops.cast(x, "float32") for x in (whole & -128, whole & 127, rest)]
    return ops.concatenate([*terms[:2], terms[2] * 2.0**-20], axis=1) * unit[:, 0]


def segment_add(state: Tensor, ids: Tensor, values: Tensor) -> Tensor:
    # Sorting the ids would bring sharded rows to one device.
    if ops.may_shard_rows() or not long_lists.touches_few(state, ids):
        return portable.segment_add(state, ids, values)
    indices, sums = long_lists.touched_sums(state, ids, values)
    flat = keras.ops.scatter_update(ops.reshape(state, (-1,)), indices[:, None], sums)
    return ops.reshape(flat, state.shape)
