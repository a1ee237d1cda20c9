"""Set operations on padded rows of ids, in time that is never quadratic.

Short lists compare all pairs, as a one-hot mask. Long ones are sorted and searched.
"""

from .._backend import Tensor, ops
from .._inputs.ids import comparable
from .strategy import is_few


def _is_short(ids: Tensor) -> bool:
    return is_few(ops.shape(ids)[1])


def _sorted(ids: Tensor, grades: Tensor) -> tuple[Tensor, Tensor]:
    """By id, with the highest grade first among repeats."""
    order = ops.argsort(-grades, axis=1)
    order = ops.take(order, ops.argsort(ops.take(ids, order), axis=1))
    return ops.take(ids, order), ops.take(grades, order)


def _equals_previous(ids: Tensor) -> Tensor:
    return ids == ops.concatenate([ids[:, :1] - 1, ids[:, :-1]], axis=1)


def _find(ascending: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    places = ops.minimum(ops.search(ascending, queries), ops.sizes(ascending)[1] - 1)
    return places, ops.take(ascending, places) == queries


def contains(ids: Tensor, queries: Tensor) -> Tensor:
    """Whether each query is in its row of `ids`. Padding is in no row."""
    ids, queries = comparable(ids, queries)
    if _is_short(ids):
        found = ops.among(queries, ids)
    elif _is_short(queries):
        found = ops.count([queries[:, :, None] == ids[:, None, :]], (2,))[0] > 0
    else:
        found = _find(ops.sort(ids, axis=1), queries)[1]
    return found & (queries >= 0)


def grades_of(ids: Tensor, grades: Tensor, queries: Tensor) -> Tensor:
    """The highest grade that each query has in its row, or 0."""
    ids, queries = comparable(ids, queries)
    if _is_short(ids) or _is_short(queries):
        same = queries[:, :, None] == ids[:, None, :]
        return ops.max(ops.where(same, grades[:, None, :], 0.0), axis=2)
    ids, grades = _sorted(ids, grades)
    places, found = _find(ids, queries)
    return ops.where(found, ops.take(grades, places), 0.0)


def repeats(ids: Tensor) -> Tensor:
    """Whether each id also stands earlier in its row."""
    if _is_short(ids):
        return ops.any(_same(ids) & _earlier(ids), axis=2)
    order = ops.argsort(ids, axis=1)
    repeated = _equals_previous(ops.take(ids, order))
    return ops.mark(ops.where(repeated, order, -1), ops.sizes(ids)[1])


def distinct(ids: Tensor) -> Tensor:
    """The ids in any order, with padding in place of repeats."""
    if _is_short(ids):
        return ops.where(repeats(ids), -1, ids)
    ids = ops.sort(ids, axis=1)
    return ops.where(_equals_previous(ids), -1, ids)


def distinct_graded(ids: Tensor, grades: Tensor) -> tuple[Tensor, Tensor]:
    """The pairs in any order, with each id's highest grade once and 0 for its repeats."""
    if _is_short(ids):
        own, other = grades[:, :, None], grades[:, None, :]
        outdone = _same(ids) & ((other > own) | ((other == own) & _earlier(ids)))
        return ids, ops.where(ops.any(outdone, axis=2), 0.0, grades)
    ids, grades = _sorted(ids, grades)
    return ids, ops.where(_equals_previous(ids), 0.0, grades)


def _same(ids: Tensor) -> Tensor:
    return ids[:, :, None] == ids[:, None, :]


def _earlier(ids: Tensor) -> Tensor:
    places = ops.arange(ids.shape[1])
    return places[None, :] < places[:, None]
