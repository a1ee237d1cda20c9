"""Set operations on padded rows of ids, in time that is never quadratic.

Short lists compare all pairs, as a one-hot mask. Long ones are sorted and searched.
"""

from collections.abc import Callable
from typing import Any

from .._backend import Tensor, ops
from .._inputs.ids import comparable
from .strategy import compares_pairs, hopes_for_no_repeats, is_few


def _is_short(ids: Tensor) -> bool:
    width = ops.shape(ids)[1]
    return is_few(width) or compares_pairs(width)


def _any(pairs: Tensor) -> Tensor:
    return ops.any(pairs, axis=2) if is_few(pairs.shape[2]) else ops.count([pairs], (2,))[0] > 0


def _sorted(ids: Tensor, grades: Tensor) -> tuple[Tensor, Tensor]:
    """By id, with the highest grade first among repeats."""
    order = ops.argsort(-grades, axis=1)
    order = ops.take(order, ops.argsort(ops.take(ids, order), axis=1))
    return ops.take(ids, order), ops.take(grades, order)


def _equals_previous(ids: Tensor) -> Tensor:
    return ids == ops.concatenate([ids[:, :1] - 1, ids[:, :-1]], axis=1)


def _unless_repeated(ids: Tensor, as_given: Any, general: Callable[[], Any]) -> Any:
    if not hopes_for_no_repeats():
        return general()
    ascending = ops.sort(ids, axis=1)
    repeated = ops.any(_equals_previous(ascending) & (ascending >= 0))
    return ops.shortcut(~repeated, lambda: as_given, general)


def _find(ascending: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    places = ops.minimum(ops.search(ascending, queries), ops.sizes(ascending)[1] - 1)
    return places, ops.take(ascending, places) == queries


def contains(ids: Tensor, queries: Tensor) -> Tensor:
    """Whether each query is in its row of `ids`. Padding is in no row."""
    ids, queries = comparable(ids, queries)
    if is_few(ops.shape(ids)[1]):
        found = ops.among(queries, ids)
    elif _is_short(ids) or _is_short(queries):
        found = _any(queries[:, :, None] == ids[:, None, :])
    else:
        found = _find(ops.sort(ids, axis=1), queries)[1]
    return found & (queries >= 0)


def grades_of(ids: Tensor, grades: Tensor, queries: Tensor) -> Tensor:
    """The highest grade that each query has in its row, or 0."""
    ids, queries = comparable(ids, queries)
    if _is_short(ids) or _is_short(queries):
        # No grade is negative, so their bits order as they do, and integers vectorise.
        same, bits = queries[:, :, None] == ids[:, None, :], ops.bitcast(grades, "int32")
        return ops.bitcast(ops.block_maxima(ops.where(same, bits[:, None, :], 0)), "float32")
    ids, grades = _sorted(ids, grades)
    places, found = _find(ids, queries)
    return ops.where(found, ops.take(grades, places), 0.0)


def first_of_each(ids: Tensor) -> Tensor:
    """The ids in their places, with padding for any that also stands earlier in its row."""
    if _is_short(ids):
        return ops.where(_any(_same(ids) & _earlier(ids)), -1, ids)

    def by_order() -> Tensor:
        order = ops.argsort(ids, axis=1)
        later = ops.where(_equals_previous(ops.take(ids, order)), order, -1)
        return ops.where(ops.mark(later, ops.sizes(ids)[1]), -1, ids)

    return _unless_repeated(ids, ids, by_order)


def distinct(ids: Tensor) -> Tensor:
    """The ids in any order, with padding in place of repeats."""
    if _is_short(ids):
        return first_of_each(ids)
    ids = ops.sort(ids, axis=1)
    return ops.where(_equals_previous(ids), -1, ids)


def distinct_graded(ids: Tensor, grades: Tensor) -> tuple[Tensor, Tensor]:
    """The pairs in any order, with each id's highest grade once and 0 for its repeats."""
    if _is_short(ids):
        own, other = grades[:, :, None], grades[:, None, :]
        outdone = _same(ids) & ((other > own) | ((other == own) & _earlier(ids)))
        return ids, ops.where(_any(outdone), 0.0, grades)

    def by_order() -> tuple[Tensor, Tensor]:
        ascending, ordered = _sorted(ids, grades)
        return ascending, ops.where(_equals_previous(ascending), 0.0, ordered)

    distinct_ids, distinct_grades = _unless_repeated(ids, (ids, grades), by_order)
    return distinct_ids, distinct_grades


def _same(ids: Tensor) -> Tensor:
    return ids[:, :, None] == ids[:, None, :]


def _earlier(ids: Tensor) -> Tensor:
    places = ops.arange(ids.shape[1])
    return places[None, :] < places[:, None]
