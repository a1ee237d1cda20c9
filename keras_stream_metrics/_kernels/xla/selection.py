"""The exact top k, from the k blocks of each row that have the highest maxima.

Any other block is outranked by k blocks, each of which holds a score ahead of all of its own.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np

from ..._backend import Tensor
from ..interface import Exclusion, TopK
from .reductions import (
    candidate_keys,
    count,
    counts,
    infinity,
    maxima,
    maxima_and_places,
    maxima_and_reach,
    ops,
)

_NARROWEST_BLOCKED_ROW = 256
_DEEPEST_BY_ARG_MAX = 32
_WIDEST_PAIRWISE = 128
# Among bfloat16 scores, the k-th seldom ties with the maxima of more other blocks than this.
_TIED_BLOCKS = 8
_SMALL_BATCH = 2**21


class _Selection(NamedTuple):
    keys: Tensor
    ids: Tensor
    highest: Tensor  # Each row's highest key. A top-k need not put NaN first, so it is not asked.
    count_last: Callable[[], Tensor]  # How many keys of each row equal its k-th.


def top_k(scores: Tensor, excluded: Exclusion, k: int, ties: bool) -> TopK:
    keys, ids, highest, count_last = _select(
        scores, excluded.as_mask(ops.sizes(scores)[1]), k, ties
    )
    top = TopK(ops.where(keys > -infinity(keys), ids, -1), highest > infinity(keys))
    if not ties:
        return top
    ahead, tied = _groups(keys)
    tied = ops.where(keys == keys[:, -1:], count_last()[:, None], tied)
    return top._replace(ahead=ahead, tied=tied)


def block_peaks(scores: Tensor, excluded: Exclusion, size: int) -> tuple[Tensor, Tensor]:
    keys = candidate_keys(scores, excluded.as_mask(scores.shape[1]))
    blocks = ops.reshape(keys, (-1, scores.shape[1] // size, size))
    peaks, reach = maxima_and_reach(blocks)
    return ops.from_sort_keys(peaks), reach


def tile_size() -> int:
    return 2**20 if ops.targets_cpu() else 2**26  # On a CPU, they stay in cache.


def _groups(keys: Tensor) -> list[Tensor]:
    """For keys in falling order: how many are higher than each, and how many equal it."""
    if keys.shape[1] <= _WIDEST_PAIRWISE:
        own, other = keys[:, :, None], keys[:, None, :]
        return list(counts([other > own, other == own]))
    ahead = ops.search(-keys, -keys)
    return [ahead, ops.search(-keys, 1 - keys) - ahead]


def _select(scores: Tensor, excluded: Tensor, k: int, ties: bool = False) -> _Selection:
    width = ops.shape(scores)[1]
    size = _block_size(width, k)
    if size is None:
        row = candidate_keys(scores, excluded)
        best, ids = _top_of_all(row, k)
        return _Selection(best, ids, maxima(row), lambda: count(row == best[:, -1:]))

    whole = width // size
    inside = (x if x is None else x[:, : whole * size] for x in (scores, excluded))
    by_block = ops.reshape(candidate_keys(*inside), (-1, whole, size))
    # An accelerator has time for a count in the same read, and none for a branch or a second read.
    peaks, reach = (
        (maxima(by_block), None) if ops.targets_cpu() or not ties else maxima_and_reach(by_block)
    )
    bound, blocks = _best_blocks(peaks, k)
    highest = maxima(peaks)
    if width % size:  # The columns left over always take part.
        blocks = ops.concatenate([blocks, 0 * blocks[:, :1] + whole], axis=1)
        rest = (x if x is None else x[:, whole * size :] for x in (scores, excluded))
        highest = ops.maximum(highest, maxima(candidate_keys(*rest)))
    keys = _keys_of_blocks(scores, excluded, blocks, size)
    # A key below k maxima cannot win. Made equal, such keys cost XLA's heap nothing.
    keys = ops.where(keys < bound, -infinity(keys), keys)
    best, places = _top_of_all(keys, k)
    ids = ops.minimum(ops.take(blocks, places // size) * size + places % size, width - 1)

    def count_last() -> Tensor:
        last = best[:, -1:]
        # A block that was not chosen holds the k-th score only as its maximum.
        in_chosen = count(keys == last)
        if reach is not None:
            at_last = ops.cast(ops.where(peaks == last, reach, 0), "int32")
            return (
                in_chosen
                + ops.sum(at_last, axis=1)
                - ops.sum(ops.take(at_last, blocks[:, :k]), axis=1)
            )
        others = ops.maximum(count(peaks >= last) - k, 0)
        others = ops.where(last[:, 0] > -infinity(keys), others, 0)

        def in_row() -> Tensor:
            return count(candidate_keys(scores, excluded) == last)

        def with_few_others() -> Tensor:
            more = _keys_of_blocks(scores, excluded, _last_blocks(peaks == last, others), size)
            return in_chosen + count(more == last)

        def with_others() -> Tensor:
            return ops.shortcut(lambda: ops.all(others <= _TIED_BLOCKS), with_few_others, in_row)

        if (ops.shape(scores)[0] or math.inf) * width < _SMALL_BATCH:  # A branch would cost more.
            return in_row()
        return ops.shortcut(lambda: ops.all(others == 0), lambda: in_chosen, with_others)

    return _Selection(best, ids, highest, count_last)


def _block_size(width: int | None, k: int) -> int | None:
    """The size that balances the two small selections, or `None` for a direct one.

    They see `width / size` and `k * size` keys. The second costs about half as much a key.
    """
    if width is None or width < _NARROWEST_BLOCKED_ROW:
        return None
    size = next((size for size in (256, 128, 64, 32, 16, 8) if size * size * k <= 3 * width), 4)
    return size if 3 * k * size <= width else None


def _keys_of_blocks(scores: Tensor, excluded: Tensor, blocks: Tensor, size: int) -> Tensor:
    """The keys of the blocks, end to end. Block -1, and what is past the row, is at -inf."""
    wanted = blocks[:, :, None] * size + ops.arange(size)
    wanted = ops.reshape(wanted, (-1, blocks.shape[1] * size))
    columns = ops.clip(wanted, 0, scores.shape[1] - 1)
    left_out = wanted != columns
    if excluded is not None:
        shared = excluded.shape[0] == 1
        left_out |= ops.look_up(excluded[0], columns) if shared else ops.take(excluded, columns)
    return candidate_keys(ops.take(scores, columns), left_out)


def _last_blocks(marked: Tensor, wanted: Tensor) -> Tensor:
    """The last `wanted` marked blocks of each row, padded with -1."""
    blocks = ops.where(marked, ops.arange(marked.shape[1]), -1)
    found = [maxima(blocks)]
    for _ in range(_TIED_BLOCKS - 1):
        found.append(maxima(ops.where(blocks < found[-1][:, None], blocks, -1)))
    return ops.where(ops.arange(_TIED_BLOCKS) < wanted[:, None], ops.stack(found, axis=1), -1)


def _best_blocks(peaks: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k-th maximum, and the k blocks in column order, so that position still breaks ties."""
    # On a CPU, XLA's top-k is a heap on one thread: 1.6 ms at k = 20 and 8.3 ms at k = 100
    # for 1,570 blocks. Bisection takes 3.5 ms whatever k.
    if k >= 50 and ops.targets_cpu():
        return _bisect(peaks, k)
    best, blocks, *_ = _select(peaks, None, k)
    return best[:, -1:], ops.sort(blocks, axis=1)


def _top_of_all(keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k highest keys and their columns. Both backends promise the lower column first."""
    if not ops.is_fused():
        best, columns = keras.ops.top_k(keys, k)
        return best, columns
    if k > 1 and (keys.shape[1] or math.inf) <= _WIDEST_PAIRWISE:
        return _by_pairs(keys, k)
    # XLA has a top-k for float32 alone, and gathers sharded rows on one device for it.
    has_top_k = ops.dtype(keys) == "int32" and not ops.may_shard_rows()
    by_arg_max = k == 1 or (k <= _DEEPEST_BY_ARG_MAX and not (has_top_k and ops.targets_cpu()))
    if by_arg_max and keys.shape[1] is not None:
        return _rounds_of_arg_max(keys, k)
    if has_top_k:
        floats = ops.from_sort_keys(ops.minimum(keys, infinity(keys)))
        floats, columns = keras.ops.top_k(floats, k)
        return ops.sort_keys(floats), ops.cast(columns, "int32")
    columns = ops.argsort(-keys, axis=1)[:, :k]
    return ops.take(keys, columns), columns


def _by_pairs(keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Two steps on an accelerator, where rounds of arg-max take k."""
    columns = ops.arange(keys.shape[1])
    wins_tie = ops.cast(columns < columns[:, None], ops.dtype(keys))
    ranks = count(keys[:, None, :] > keys[:, :, None] - wins_tie)
    found = maxima(ops.where(ranks[:, None, :] == columns[:k, None], columns, 0))
    return ops.take(keys, found), found


def _rounds_of_arg_max(keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    columns, found = ops.arange(keys.shape[1]), []
    for _ in range(k):
        found.append(maxima_and_places(keys))
        keys = ops.where(columns == found[-1][1][:, None], -infinity(keys) - 1, keys)
    best, places = (ops.stack(x, axis=1) for x in zip(*found, strict=True))
    return best, places


def _bisect(keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k-th best key, and the columns of the top k in rising order, by counting alone."""
    width, limits = keys.shape[1], np.iinfo(ops.dtype(keys))
    columns = ops.arange(width)

    def filled(value: int, dtype: str) -> Tensor:
        return ops.full((ops.sizes(keys)[0], 1), value, dtype)

    def chosen(stop: Tensor) -> Tensor:
        return keys > last - ops.cast(columns < stop, ops.dtype(keys))

    # Not the keys' own range: XLA would merge that reduction with the one that made them.
    lowest, highest = (filled(limit, ops.dtype(keys)) for limit in (limits.min, limits.max))
    last = _largest(lambda key: count(keys >= key) >= k, lowest, highest, limits.bits)
    zero = filled(0, "int32")
    stop = _largest(lambda stop: count(chosen(stop)) <= k, zero, zero + width, width.bit_length())
    taken = ops.cumsum(ops.cast(chosen(stop), "int32"), axis=1)
    return last, ops.search(taken, zero + columns[:k] + 1)


def _largest(holds: Callable[[Tensor], Tensor], low: Tensor, high: Tensor, steps: int) -> Tensor:
    """The largest integer up to `high` at which `holds` is still true, as it is at `low`."""

    def halve(_: Tensor, bounds: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        low, high = bounds
        middle = low // 2 + high // 2 + ((low | high) & 1)  # Rounded up, with no overflow.
        held = holds(middle)[:, None]
        return ops.where(held, middle, low), ops.where(held, high, middle - 1)

    return keras.ops.fori_loop(0, steps, halve, (low, high))[0]
