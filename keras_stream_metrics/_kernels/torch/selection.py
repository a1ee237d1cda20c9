"""The exact top k on any torch device, from the k blocks of each row with the highest maxima."""

import math

import torch

from ..._backend import Tensor
from ..interface import Counts, TopK
from .reader import Reader, comparable


def top_k(reader: Reader, k: int, ties: bool) -> TopK:
    best = reader.select(k, ties, ids=True)
    top = TopK(best.ids.masked_fill(best.values == -math.inf, -1), best.has_nan)
    if not ties:
        return top
    rising = -best.values.contiguous()
    ahead = torch.searchsorted(rising, rising)
    tied = torch.searchsorted(rising, rising, right=True) - ahead
    return top._replace(ahead=ahead, tied=best.with_last_group(best.values, tied))


def count_ahead(reader: Reader, pivots: Tensor, ids: Tensor, k: int, ties: bool) -> Counts:
    """With ties, the k best scores place every item that matters, in however many operations."""
    pivots, is_blocked = comparable(pivots), reader.block_size(k) is not None
    if not ties or k > 1024 or ids.shape[1] <= max(reader.cheapest_count, not is_blocked):
        return reader.count_ahead(pivots, ids, ties)
    return reader.count_among_best(pivots, k)
