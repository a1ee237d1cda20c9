"""Matching lists of ids. Short lists compare all pairs, and long ones are sorted."""

from ..._backend import Tensor
from .. import long_lists
from ..interface import IdSummary
from .reductions import LONGEST_FUSED_ALONE, count, counts, maxima, ops, reduce_together


def _is_short(ids: Tensor) -> bool:
    """An update on 100 graded labels takes 1.2 ms by pairs and 4.3 by sorting. At 250, sort."""
    width = ops.shape(ids)[1]
    return width is not None and width <= (128 if ops.is_fused() else LONGEST_FUSED_ALONE)


def match(label_ids: Tensor, grades: Tensor | None, ids: Tensor) -> Tensor:
    if not (_is_short(label_ids) or _is_short(ids)):
        return long_lists.match(label_ids, grades, ids)
    same = ids[:, :, None] == label_ids[:, None, :]
    if grades is None:
        return ops.cast((count(same) > 0) & (ids >= 0), "float32")
    # No grade is negative, so their bits order as they do, and integers vectorise.
    bits = maxima(ops.where(same, ops.bitcast(grades, "int32")[:, None, :], 0))
    return ops.where(ids >= 0, ops.bitcast(bits, "float32"), 0.0)


def find_repeats(ids: Tensor, grades: Tensor | None) -> Tensor:
    if _is_short(ids):
        places = ops.arange(ids.shape[1])
        better = places[None, :] < places[:, None]
        if grades is not None:
            own, other = grades[:, :, None], grades[:, None, :]
            better = (other > own) | ((other == own) & better)
        return count((ids[:, :, None] == ids[:, None, :]) & better) > 0
    # A plain sort, which takes a fifth of the time of an arg-sort, can rule repeats out.
    repeats = long_lists.repeats_previous(ops.sort(ids, axis=1))
    return ops.shortcut(
        lambda: ~ops.any(repeats), lambda: repeats, lambda: long_lists.find_repeats(ids, grades)
    )


def summarize_ids(ids: Tensor) -> IdSummary:
    """The ends of the positive ids are found by their places, as XLA's prefix sum is slow."""
    place = ops.arange(ops.sizes(ids)[1]) + 1
    marks = [(ids >= 0, place, 0), (ids > 0, place, 0), (ids > 0, -place, -(2**30))]
    last, last_positive, first = reduce_together(("max",) * 3, [ops.where(*x) for x in marks])
    is_zero = ids == 0
    zeros, *runs = counts(
        [is_zero, is_zero & (place < -first[:, None]), is_zero & (place > last_positive[:, None])]
    )
    in_runs = ops.minimum(sum(ops.where(run > 1, run, 0) for run in runs), zeros)
    last = last + ops.cast((ids[:, 0] < 0) & (last > 0), "int32")
    return IdSummary(maxima(ids), *(ops.cast(x, "float32") for x in (last, zeros, in_runs)))
