"""Every kernel in plain `keras.ops.top_k` and one-hot masks.

This is the specification that the tuned kernels are tested against, and what a backend
without kernels of its own runs. An item is a candidate unless it is excluded or scores -inf.
"""

import math
from typing import Any

import numpy as np
from keras import ops

from .. import _backend
from .._backend import Tensor
from .._state import words
from .elements import outcomes
from .gains import Gain
from .interface import Counts, Exclusion, IdSummary, TopK


def top_k(scores: Tensor, excluded: Exclusion, k: int, ties: bool) -> TopK:
    """The k best candidates of `[rows, classes]` scores."""
    scores, has_nan = _candidates(scores, excluded)
    # A top-k may break ties in any way, so it is first asked for the k-th score alone.
    last, columns = ops.top_k(scores, k)[0][:, -1:], _columns(scores)
    lower_id_first = ops.where(scores == last, -columns, -columns[-1] - 2)
    ids = ops.top_k(ops.where(scores > last, 1, lower_id_first), k)[1]
    best = ops.take_along_axis(scores, ids, axis=1)
    order = ops.top_k(-_count_ahead(best, ids, best, ids, ties=False)[0], k)[1]
    ids, best = (ops.take_along_axis(x, order, axis=1) for x in (ids, best))
    found = ops.where(best > -math.inf, ids, -1)
    if not ties:
        return TopK(found, has_nan)
    ahead, tied = _count_ahead(best, ids, best, ids, ties=True)
    tied = ops.where(best == last, _count(scores == last)[:, None], tied)
    return TopK(found, has_nan, ahead, tied)


def count_ahead(
    scores: Tensor, excluded: Exclusion, pivots: Tensor, ids: Tensor, k: int, ties: bool
) -> Counts:
    """Where the items `ids`, which score `pivots`, stand. An id of -1 may get any counts.

    So may an item with k or more ahead of it, as long as `ahead` is at least k.
    """
    scores, has_nan = _candidates(scores, excluded)
    columns = _columns(scores)[None]
    ids = ops.cast(ids, columns.dtype)
    return Counts(has_nan, *_count_ahead(scores, columns, _widened(pivots), ids, ties))


def counting_limit(classes: int, k: int, ties: bool) -> int:
    """Up to how many labels a row `count_ahead` is cheaper than `top_k`."""
    return min(k, classes // 8)


def match(label_ids: Tensor, grades: Tensor | None, ids: Tensor) -> Tensor:
    """The highest grade of each of `ids` among its row's labels, or 0. `None` grades are 1."""
    one_hot = (ids[:, :, None] == label_ids[:, None, :]) & (ids[:, :, None] >= 0)
    return ops.max(ops.cast(one_hot, "float32") * (1.0 if grades is None else grades[:, None]), 2)


def find_repeats(ids: Tensor, grades: Tensor | None) -> Tensor:
    """Whether a row holds the same id at a higher grade, or earlier at the same grade.

    Padding may get either answer.
    """
    places = ops.arange(ids.shape[1])
    better = places[None, :] < places[:, None]
    if grades is not None:
        own, other = grades[:, :, None], grades[:, None, :]
        better = (other > own) | ((other == own) & better)
    return ops.any((ids[:, :, None] == ids[:, None, :]) & better, axis=2)


def summarize_ids(ids: Tensor) -> IdSummary:
    """What tells lists of ids from lists that are padded with 0, and from dense labels."""
    is_zero, seen = ids == 0, ops.cumsum(ops.cast(ids > 0, "int32"), axis=1)
    runs = [_count(is_zero & (seen == end)) for end in (0, seen[:, -1:])]
    in_runs = ops.minimum(sum(ops.where(run > 1, run, 0) for run in runs), _count(is_zero))
    place = ops.arange(1, ids.shape[1] + 1) + ops.cast(ids[:, :1] < 0, "int32")
    counts = ops.max(ops.where(ids >= 0, place, 0), axis=1), _count(is_zero), in_runs
    return IdSummary(ops.max(ids, axis=1), *(ops.cast(x, "float32") for x in counts))


def summarize_grades(
    grades: Tensor, excluded: Exclusion, min_grade: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's lowest and highest grade, and how many reach `min_grade`.

    An excluded item has the grade 0. The highest is NaN if any grade is.
    """
    grades, mask = ops.cast(grades, "float32"), excluded.as_mask(grades.shape[1])
    grades = grades if mask is None else ops.where(mask, 0.0, grades)
    highest = ops.where(ops.any(ops.isnan(grades), axis=1), math.nan, ops.max(grades, axis=1))
    return ops.min(grades, axis=1), highest, _count(grades >= min_grade)


def sum_tail(
    grades: Tensor, excluded: Exclusion, scores: Tensor, last: Tensor, gain: Gain
) -> Tensor:
    """`[rows, 1]`: the gain of the items that tie with the item `last`, and have a higher id.

    A `last` of -1 has no such tail. A negative grade counts as 0, as does an excluded item's.
    """
    scores, ids = _widened(scores), ops.arange(scores.shape[1])[None]
    tied = scores == ops.take_along_axis(scores, ops.maximum(last, 0), axis=1)
    counts, mask = tied & (ids > last) & (last >= 0), excluded.as_mask(scores.shape[1])
    grades = ops.maximum(ops.cast(grades, "float32"), 0.0)
    grades = ops.where(counts if mask is None else counts & ~mask, grades, 0.0)
    return ops.sum(gain(ids, grades), axis=1, keepdims=True)


def sum_elements(
    predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor, ignored: int | None
) -> dict[str, Tensor]:
    """The float32 row sums of each of the `outcomes` of `[rows, width]` elements."""
    terms = outcomes(predictions, labels, right, weights, ignored)
    return {name: ops.sum(ops.cast(x, "float32"), axis=1) for name, x in terms.items()}


def add_rows(state: Tensor, values: Tensor, source: Any, whole: bool) -> Tensor:
    """Two-word sums `[2, ...]`, to each of which `sum(values[source])` is added.

    `values` are `[terms, rows]`, and `source` is nested tuples of indices, where -1 adds nothing.
    `whole` says that the values are unweighted, so that a few add up well enough in float32.
    """
    sums = ops.pad(words.exact_sum(values), ((0, 0), (1, 0)))
    return words.add(state, ops.take(sums, np.int32(source) + 1, axis=1))


def segment_add(state: Tensor, ids: Tensor, values: Tensor) -> Tensor:
    """Two-word sums `[2, size]`, with each of the `[rows, slots]` values added at its id."""
    return words.add(state, words.segment_sum(values, ids, state.shape[1]))


def block_peaks(scores: Tensor, excluded: Exclusion, size: int) -> tuple[Tensor, Tensor]:
    """The maximum of each block of `size` float32 scores, or NaN, and how many scores reach it."""
    mask = excluded.as_mask(scores.shape[1])
    scores = scores if mask is None else ops.where(mask, -math.inf, scores)
    blocks = ops.reshape(scores, (-1, scores.shape[1] // size, size))
    peaks = ops.where(ops.any(ops.isnan(blocks), axis=2), math.nan, ops.max(blocks, axis=2))
    return peaks, _count(blocks == peaks[:, :, None])


def tile_size() -> int:
    """How many scores to make at once from embeddings."""
    return 2**20


def _candidates(scores: Tensor, excluded: Exclusion) -> tuple[Tensor, Tensor]:
    """The scores with -inf for what is excluded or NaN, and the rows that held a NaN."""
    scores, mask = _widened(scores), excluded.as_mask(scores.shape[1])
    where = _backend.ops.where  # Keras's own would narrow float64.
    scores = scores if mask is None else where(mask, -math.inf, scores)
    is_nan = ops.isnan(scores)
    return where(is_nan, -math.inf, scores), ops.any(is_nan, axis=1)


def _count_ahead(
    scores: Tensor, score_ids: Tensor, pivots: Tensor, ids: Tensor, ties: bool
) -> list[Tensor]:
    higher, equal = scores[:, None] > pivots[:, :, None], scores[:, None] == pivots[:, :, None]
    if ties:
        return [_count(higher), _count(equal)]
    return [_count(higher | (equal & (score_ids[:, None] < ids[:, :, None])))]


def _columns(scores: Tensor) -> Tensor:
    return ops.arange(scores.shape[1], dtype=_counting_dtype(scores))


def _counting_dtype(x: Tensor) -> str:
    """Float32 where that is exact, as TensorFlow keeps int32 tensors off a GPU."""
    return "float32" if x.shape[-1] < 2**23 else "int32"


def _widened(scores: Tensor) -> Tensor:
    return scores if "float64" in str(scores.dtype) else ops.cast(scores, "float32")


def _count(mask: Tensor) -> Tensor:
    return ops.cast(ops.sum(ops.cast(mask, _counting_dtype(mask)), axis=-1), "int32")
