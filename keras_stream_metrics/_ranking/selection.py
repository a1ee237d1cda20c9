"""The only way in to ordering scores: the exact top k, and counts around a score."""

from typing import NamedTuple

from .._backend import Tensor, ops
from .._inputs.ids import pad_columns
from . import bisection, pairwise, strategy


class Top(NamedTuple):
    """The best items of each row, best first. Among equals the lower id leads."""

    keys: Tensor  # See `ops.keys`. A NaN anywhere in the row comes first.
    ids: Tensor  # -1 where exclusion has left too few items.

    def has_nan(self) -> Tensor:  # torch 2.10 cannot compile a named tuple's property.
        return ops.is_nan(self.keys[:, 0])


class Scores:
    """A `[rows, classes]` matrix that remembers its deepest selection.

    `excluded` is a mask. Where the backend `has_row_loops`, it may be a list of columns.
    """

    def __init__(self, values: Tensor, excluded: Tensor = None, top: Top | None = None) -> None:
        self.values, self.excluded, self._top = values, excluded, top
        self.classes: int = ops.shape(values)[1]

    def fork(self) -> "Scores":
        """A copy for a conditional branch, whose tensors must not leave it."""
        return Scores(self.values, self.excluded, self._top)

    def has_top(self, k: int) -> bool:
        return self._top is not None and self._top.ids.shape[1] >= k

    def top(self, k: int) -> Top:
        if self._top is None or not self.has_top(k):
            self._top = top_k(self.values, k, self.excluded)
        keys, ids = self._top
        return self._top if ids.shape[1] == k else Top(keys[:, :k], ids[:, :k])

    def count_around(self, columns: Tensor, tied: bool) -> list[Tensor]:
        """Counts, in one read, around the items at `columns` `[rows, items]`, padded with -1.

        Returns:
            The number of NaNs in each row, `[rows, 1]`, and of items that outrank each
            item. If `tied`, only higher scores outrank, and the number of equal ones follows.
        """
        pivots = ops.keys(ops.take(self.values, ops.maximum(columns, 0)))
        if not ops.has_row_loops:
            operands = (self.values, self.excluded, pivots, columns)
            return list(ops.scan(_count_around, *operands, tied=tied))
        limits = ops.where(columns < 0, columns, self.classes) if tied else columns
        nans, higher, equal = self._count_in_loops(pivots, limits)
        return [nans[:, :1], *([higher, equal] if tied else [higher + equal])]

    def count_equal(self, pivot: Tensor) -> Tensor:
        if ops.has_row_loops:
            limits = ops.full(ops.sizes(pivot), self.classes, ops.index_dtype)
            return self._count_in_loops(pivot, limits)[2][:, 0]
        return ops.scan(_count_equal, self.values, self.excluded, pivot)[0]

    def _count_in_loops(self, pivots: Tensor, limits: Tensor) -> list[Tensor]:
        return list(ops.unstack(ops.count_around(self.values, self.excluded, pivots, limits)))


def top_k(scores: Tensor, k: int, excluded: Tensor = None) -> Top:
    if ops.has_row_loops:
        best, ids = ops.select(scores, excluded, k)
        keys = ops.keys(best)
    elif strategy.block_size(ops.shape(scores)[1], k) is None:
        keys, ids = _select(scores, excluded, k)
    else:
        keys, ids = ops.fused(_select, scores, excluded, k=k)
    if excluded is None:
        return Top(keys, ids)
    # Excluded items were given -inf, which is also an ordinary score.
    lowest = _is_lowest(keys)
    ids = ops.shortcut(
        ~ops.any(lowest), lambda: ids, lambda: _refill_lowest(scores, excluded, ids, lowest)
    )
    return Top(keys, ids)


def _select(scores: Tensor, excluded: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Selects among the k blocks with the highest maxima, and the leftover columns.

    That is exact: any other block is outranked by k blocks, each of which holds a
    score ahead of all of its own.
    """
    width = ops.shape(scores)[1]
    size = strategy.block_size(width, k)
    if size is None:
        return _top_of_all(_keys(scores, excluded), k)
    bound, blocks = _best_blocks(_block_maxima(scores, excluded, size), k)
    if width % size:
        blocks = pad_columns(blocks, 1, width // size)
    wanted = ops.reshape(blocks[:, :, None] * size + ops.arange(size), (-1, blocks.shape[1] * size))
    columns = ops.minimum(wanted, width - 1)
    keys = _keys_at(scores, excluded, columns)
    # What is below k maxima cannot win either, and flattened it spares the heap.
    keys, places = _top_of_all(ops.demote(keys, (wanted >= width) | (keys < bound)), k)
    return keys, ops.minimum(ops.take(blocks, places // size) * size + places % size, width - 1)


def _top_of_all(keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    return (pairwise if strategy.compares_pairs(ops.shape(keys)[1], k) else ops).top_k(keys, k)


def _best_blocks(maxima: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k-th maximum, and the k blocks in column order, so that position still breaks ties."""
    if strategy.bisects(k):
        return bisection.best_set(maxima, k)
    best, blocks = _select(maxima, None, k)
    if strategy.compares_pairs(k):
        return best[:, -1:], -pairwise.top_k(-blocks, k)[0]
    return best[:, -1:], ops.sort(blocks, axis=1)


def _keys_at(scores: Tensor, excluded: Tensor, columns: Tensor) -> Tensor:
    return _keys(*(x if x is None else ops.take(x, columns) for x in (scores, excluded)))


def _keys(scores: Tensor, excluded: Tensor) -> Tensor:
    return ops.keys(scores) if excluded is None else ops.demote(ops.keys(scores), excluded)


def _block_maxima(scores: Tensor, excluded: Tensor, size: int) -> Tensor:
    blocks = ops.shape(scores)[1] // size
    whole = slice(0, blocks * size)
    keys = _keys(scores[:, whole], None if excluded is None else excluded[:, whole])
    return ops.block_maxima(ops.reshape(keys, (-1, blocks, size)))


def _is_lowest(keys: Tensor) -> Tensor:
    return keys == ops.demote(keys, keys == keys)


def _refill_lowest(scores: Tensor, excluded: Tensor, ids: Tensor, lowest: Tensor) -> Tensor:
    """Fills the places at -inf with the items that really score it, then with -1."""
    k, excluded = ids.shape[1], ops.as_mask(excluded, scores.shape[1])
    eligible = top_k(ops.cast(_is_lowest(ops.keys(scores)) & ~excluded, "float32"), k)
    spare = ops.where(eligible.keys > 0, eligible.ids, -1)
    turn = ops.maximum(ops.cumsum(ops.cast(lowest, ops.index_dtype), axis=1) - 1, 0)
    return ops.where(lowest, ops.take(spare, turn), ids)


def _count_around(
    scores: Tensor, excluded: Tensor, pivots: Tensor, columns: Tensor, tied: bool
) -> list[Tensor]:
    keys, masks = ops.keys(scores), []
    ids, columns = ops.cast(ops.arange(keys.shape[1]), "int32"), ops.cast(columns, "int32")
    for item in range(pivots.shape[1]):
        pivot, column = pivots[:, item : item + 1], columns[:, item : item + 1]
        if tied:
            masks += [keys > pivot, keys == pivot]
        else:
            masks.append(ops.outranks(keys, pivot, ids < column))
    nans, *counts = ops.count([ops.is_nan(keys), *(_ranked(m, excluded) for m in masks)], (1,))
    kinds = [counts[::2], counts[1::2]] if tied else [counts]
    return [ops.cast(ops.stack(kind, axis=1), ops.index_dtype) for kind in [[nans], *kinds]]


def _count_equal(scores: Tensor, excluded: Tensor, pivot: Tensor) -> list[Tensor]:
    return ops.count([_ranked(ops.keys(scores) == pivot, excluded)], (1,))


def _ranked(mask: Tensor, excluded: Tensor) -> Tensor:
    return mask if excluded is None else mask & ~excluded
