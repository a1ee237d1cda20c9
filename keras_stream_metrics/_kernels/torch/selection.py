"""The exact top k on any torch device, from the k blocks of each row with the highest maxima."""

import math

import torch

from ..._backend import Tensor
from ..interface import Counts, TopK
from .reader import Reader, Selection, comparable


def top_k(reader: Reader, k: int, ties: bool) -> TopK:
    best = reader.select(k, ties, ids=True)
    top = TopK(best.ids.masked_fill(best.values == -math.inf, -1), best.has_nan)
    if not ties:
        return top
    rising = -best.values.contiguous()
    ahead = torch.searchsorted(rising, rising)
    tied = torch.searchsorted(rising, rising, right=True) - ahead
    return top._replace(ahead=ahead, tied=_with_last_group(best, best.values, tied))


def count_ahead(reader: Reader, pivots: Tensor, ids: Tensor, k: int, ties: bool) -> Counts:
    """With ties, the k best scores place every item that matters, in however many operations."""
    pivots, is_blocked = comparable(pivots), reader.block_size(k) is not None
    if not ties or k > 1024 or ids.shape[1] <= max(reader.cheapest_count, not is_blocked):
        return reader.count_ahead(pivots, ids, ties)
    best = reader.select(k, ties, ids=False)
    own, others = pivots[:, :, None], best.values[:, None, :]
    tied = _with_last_group(best, pivots, (others == own).sum(2))
    return Counts(best.has_nan, (others > own).sum(2), tied)


def _with_last_group(best: Selection, scores: Tensor, tied: Tensor) -> Tensor:
    """`tied` counts within the top k, past which the group of the k-th score may run on."""
    return torch.where(scores == best.values[:, -1:], best.last_group[:, None], tied)
