"""Matching long lists of ids by sorting, and adding to few of many sums, on any backend."""

from .._backend import Tensor, ops
from .._state import words


def match(label_ids: Tensor, grades: Tensor | None, ids: Tensor) -> Tensor:
    if grades is None:
        ascending = ops.sort(label_ids, axis=1)
    else:
        order = _order(label_ids, grades)
        ascending, grades = ops.take(label_ids, order), ops.take(grades, order)
    places = ops.minimum(ops.search(ascending, ids), ops.sizes(ascending)[1] - 1)
    found = (ops.take(ascending, places) == ids) & (ids >= 0)
    if grades is None:
        return ops.cast(found, "float32")
    return ops.where(found, ops.take(grades, places), 0.0)


def find_repeats(ids: Tensor, grades: Tensor | None) -> Tensor:
    order = _order(ids, grades)
    later = ops.where(repeats_previous(ops.take(ids, order)), order, -1)
    return ops.mark(later, ops.sizes(ids)[1])


def repeats_previous(ascending: Tensor) -> Tensor:
    previous = ops.concatenate([ascending[:, :1] - 1, ascending[:, :-1]], axis=1)
    return (ascending == previous) & (ascending >= 0)


def _order(ids: Tensor, grades: Tensor | None) -> Tensor:
    """By id, with the highest grade first among repeats."""
    if grades is None:
        return ops.argsort(ids, axis=1)
    order = ops.argsort(-grades, axis=1)
    return ops.take(order, ops.argsort(ops.take(ids, order), axis=1))


def touches_few(state: Tensor, ids: Tensor) -> bool:
    """Whether `touched_sums` is cheaper than adding a zero to every other sum.

    An id costs as much as twenty sums, as the ids are sorted. Unknown sizes are guessed.
    """
    rows, slots = ops.shape(ids)
    return slots is not None and 0 < 20 * (256 if rows is None else rows) * slots < state.shape[1]


def touched_sums(state: Tensor, ids: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The flat indices in `state` that `segment_add` changes, and their new values."""
    ids = ops.reshape(ids, (1, -1))
    # Entries for one id share a group, and each writes the same new value there.
    groups = ops.search(ops.sort(ids, axis=1), ids)[0]
    more = ops.look_up(words.segment_sum(values, groups, ops.sizes(ids)[1]), groups, axis=1)
    indices = ops.concatenate([ids, ids + state.shape[1]], axis=0)
    sums = words.add(ops.look_up(ops.reshape(state, (-1,)), indices), more)
    return ops.reshape(indices, (-1,)), ops.reshape(sums, (-1,))
