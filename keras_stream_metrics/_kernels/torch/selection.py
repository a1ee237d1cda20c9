"""The exact top k on any torch device, from the k blocks of each row with the highest maxima.

`torch.topk` may break ties in any way, so it is asked for values alone. Ids come from stable
sorts. A row that holds a NaN may come out in any order.
"""

import math

import torch

from ..._backend import Tensor
from ..interface import Counts, TopK
from .reader import Reader, comparable, count

_NARROWEST_BLOCKED_ROW = 2048


def top_k(reader: Reader, k: int, ties: bool) -> TopK:
    size = _block_size(reader.width, k)
    if size is None:
        blocks, values = None, reader.whole()
        peaks = values
    else:
        peaks = reader.peaks(size)
        blocks = _falling(peaks)[1][:, :k].sort(1).values  # So that position still breaks ties.
        values = reader.blocks(blocks, size)
    best, ids = (x[:, :k] for x in _falling(values))
    if size is not None:
        ids = torch.add(ids % size, blocks.gather(1, ids // size), alpha=size)  # type: ignore[union-attr]
    top = TopK(ids.clamp_max(reader.width - 1).masked_fill(best == -math.inf, -1), _has_nan(peaks))
    if not ties:
        return top
    rising = -best.contiguous()
    ahead = torch.searchsorted(rising, rising)
    tied = torch.searchsorted(rising, rising, right=True) - ahead
    return top._replace(
        ahead=ahead, tied=_with_last_group(reader, best, blocks, values, best, tied)
    )


def count_ahead(reader: Reader, pivots: Tensor, ids: Tensor, k: int, ties: bool) -> Counts:
    """With ties, the k best scores place every item that matters, in however many operations."""
    size, pivots = _block_size(reader.width, k), comparable(pivots)
    if not ties or k > 1024 or ids.shape[1] <= max(reader.cheapest_count, size is None):
        return reader.count_ahead(pivots, ids, ties)
    if size is None:
        blocks, values = None, reader.whole()
        peaks = values
    else:
        peaks = reader.peaks(size)
        blocks = peaks.topk(k, sorted=False).indices
        values = reader.blocks(blocks, size)
    best = values.topk(k).values
    own, others = pivots[:, :, None], best[:, None, :]
    tied = _with_last_group(reader, best, blocks, values, pivots, (others == own).sum(2))
    return Counts(_has_nan(peaks), (others > own).sum(2), tied)


def _block_size(width: int, k: int) -> int | None:
    """The size that balances the two small selections, or `None` for a direct one."""
    size = next((size for size in (512, 256, 128, 64) if size * size * k <= 3 * width), 32)
    return size if width >= max(_NARROWEST_BLOCKED_ROW, 3 * k * size) else None


def _falling(values: Tensor) -> tuple[Tensor, Tensor]:
    """Adding 0 turns -0.0 into 0.0, which a radix sort may tell apart."""
    ordered, places = (values + 0).sort(dim=1, descending=True, stable=True)
    return ordered, places


def _has_nan(peaks: Tensor) -> Tensor:
    return peaks.amax(1).isnan()


def _with_last_group(
    reader: Reader, best: Tensor, blocks: Tensor, values: Tensor, scores: Tensor, tied: Tensor
) -> Tensor:
    """`tied` counts within the top k, past which the group of the k-th score may run on."""
    last = best[:, -1:]
    in_row = count(values == last) if blocks is None else reader.count_equal(last, blocks, values)
    return torch.where(scores == last, in_row[:, None], tied)
