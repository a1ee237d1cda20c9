"""The ranks of a few items, from one read that compares every score with theirs."""

import itertools
import math
from typing import Any

import keras

from ..._backend import Tensor
from ..interface import Counts, Exclusion, whole_row_limit
from .reductions import candidate_keys, counts, infinity, ops

_MOST_IN_ONE_READ = 32
_GROUP = 16  # More items than that are counted this many to a read.


def counting_limit(classes: int, k: int, ties: bool) -> int:
    """At 50,257 classes, each label past the first adds 0.6 ms, or 0.3 ms with ties.

    Selection adds 0.15 ms for each step of k, whatever the width, and 600 ms for whole rows.
    """
    limit = min(_MOST_IN_ONE_READ, 1 + (14_000 if ties else 7_000) * k // classes)
    return whole_row_limit(classes, k) or limit


def count_ahead(
    scores: Tensor, excluded: Exclusion, pivots: Tensor, ids: Tensor, k: int, ties: bool
) -> Counts:
    mask, items = excluded.as_mask(scores.shape[1]), ids.shape[1]
    pivots, ids = ops.sort_keys(pivots), ops.cast(ids, "int32")

    def read_unless_padding(pivots: Tensor, ids: Tensor) -> list[Tensor]:
        def read() -> list[Tensor]:
            # Without a gather in it, XLA takes a branch for cheap and always runs it.
            own = ops.take(pivots, ops.where(ids < 0, 0, ops.arange(ids.shape[1])))
            return _read(scores, mask, own, ids, ties)[1:]

        found: list[Tensor] = ops.shortcut(
            lambda: ops.all(ids < 0),
            lambda: [0 * ids] * (1 + ties),
            read,
            sorts=True,  # Reading for hundreds of places of padding takes as long as a sort.
        )
        return found

    def count_stage(pivots: Tensor, ids: Tensor) -> list[Tensor]:
        width = ids.shape[1]
        if width <= _MOST_IN_ONE_READ:
            return read_unless_padding(pivots, ids)

        def rotate(_: Tensor, queues: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            """Takes a group off the front of each queue, and puts its counts on the back."""
            front = [queue[:, :_GROUP] for queue in queues[:2]]
            pairs = zip(queues, [*front, *read_unless_padding(*front)], strict=True)
            return tuple(ops.concatenate([queue[:, _GROUP:], x], axis=1) for queue, x in pairs)

        spare = -width % _GROUP
        pivots = ops.concatenate([pivots, pivots[:, :spare]], axis=1)
        ids = ops.concatenate([ids, 0 * ids[:, :spare] - 1], axis=1)
        queues = (pivots, *[ids] * (2 + ties))
        queues = keras.ops.fori_loop(0, ids.shape[1] // _GROUP, rotate, queues)
        return [queue[:, :width] for queue in queues[2:]]

    stops = _stages(items, scores.shape[1])
    nans, *found = _read(scores, mask, pivots[:, : stops[0]], ids[:, : stops[0]], ties)
    later = [count_stage(pivots[:, a:b], ids[:, a:b]) for a, b in itertools.pairwise(stops)]
    return Counts(nans > 0, *(ops.concatenate(x, axis=1) for x in zip(found, *later, strict=True)))


def _stages(items: int, classes: int) -> list[int]:
    """Where to split a row's items, so that a stage of mere padding can be left out.

    A stage costs one more read, which pays if the items in it would cost several.
    """
    if items > _MOST_IN_ONE_READ:
        return [2, items]
    return [2, 12, items] if items > _GROUP and classes >= 2048 and ops.targets_cpu() else [items]


def _read(scores: Tensor, mask: Tensor, pivots: Tensor, ids: Tensor, ties: bool) -> list[Tensor]:
    """The number of NaNs in each row, and then the fields of `Counts`."""
    columns = ops.arange(scores.shape[1])
    items = [(pivots[:, i : i + 1], columns < ids[:, i : i + 1]) for i in range(ids.shape[1])]

    def by_keys() -> Any:
        keys = candidate_keys(scores, mask)
        masks = [keys > infinity(keys)]
        for pivot, wins_tie in items:
            bound = pivot if ties else pivot - ops.cast(wins_tie, ops.dtype(keys))
            masks += [keys > bound, keys == pivot][: 1 + ties]
        return counts(masks)

    def by_floats() -> Any:
        """XLA would store the keys of all scores for several items, and floats need none."""
        x = ops.cast(scores, ops.dtype(pivots).replace("int", "float"))
        x = x if mask is None else ops.where(mask, -math.inf, x)
        masks = [x != x]
        for key, wins_tie in items:
            higher, equal = x > ops.from_sort_keys(key), x == ops.from_sort_keys(key)
            masks += [higher, equal] if ties else [higher | (equal & wins_tie)]
        return counts(masks)

    nans, *found = ops.if_floats_compare_exactly(by_floats, by_keys)
    return [nans, *(ops.stack(found[start :: 1 + ties], axis=1) for start in range(1 + ties))]
