"""The exact top k on any torch device, from the k blocks of each row with the highest maxima."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._backend import Tensor, ops
from ..._backend.torch_operators import is_tracing
from ..interface import Counts, Exclusion, TopK

_ELEMENTS_AT_ONCE = 2**19  # These stay in a CPU's cache.
_NARROWEST_BLOCKED_ROW = 2048


class Selection(NamedTuple):
    """A row that holds a NaN may come out in any order."""

    values: Tensor  # `[rows, k]`, falling.
    ids: Tensor
    last_group: Tensor  # `[rows]`: how many scores equal the k-th.
    has_nan: Tensor

    def with_last_group(self, scores: Tensor, tied: Tensor) -> Tensor:
        """`tied` counts within the top k, past which the group of the k-th score may run on."""
        return torch.where(scores == self.values[:, -1:], self.last_group[:, None], tied)


class Reader:
    """Scores `[rows, width]`, with -inf for what is excluded. No read copies them whole."""

    cheapest_count = 0  # Up to this many items, `count_in_row` costs less than any selection.

    def __init__(self, scores: Tensor, excluded: Exclusion) -> None:
        self.scores, self.excluded, self.width = ops.rounded(scores), excluded, scores.shape[1]

    @cached_property
    def _mask(self) -> Tensor:
        return self.excluded.as_mask(self.width)

    def top_k(self, k: int, ties: bool) -> TopK:
        best = self.select(k, ties, ids=True)
        top = TopK(best.ids.masked_fill(best.values == -math.inf, -1), best.has_nan)
        if not ties:
            return top
        rising = -best.values.contiguous()
        ahead = torch.searchsorted(rising, rising)
        tied = torch.searchsorted(rising, rising, right=True) - ahead
        return top._replace(ahead=ahead, tied=best.with_last_group(best.values, tied))

    def count_ahead(self, pivots: Tensor, ids: Tensor, k: int, ties: bool) -> Counts:
        """With ties, the k best scores place every item that matters, however many they are."""
        pivots, is_blocked = ops.rounded(pivots), self.block_size(k) is not None
        if not ties or k > 1024 or ids.shape[1] <= max(self.cheapest_count, not is_blocked):
            return self.count_in_row(pivots, ids, ties)
        return self.count_among_best(pivots, k)

    def block_size(self, k: int) -> int | None:
        """The size that balances the two small selections, or `None` for a direct one."""
        size = next((x for x in (512, 256, 128, 64) if x * x * k <= 3 * self.width), 32)
        return size if self.width >= max(_NARROWEST_BLOCKED_ROW, 3 * k * size) else None

    def select(self, k: int, ties: bool, ids: bool) -> Selection:
        """`torch.topk` may break ties in any way, so ids come from stable sorts."""
        size, blocks, last_group = self.block_size(k), None, None
        peaks = values = self.whole() if size is None else self.peaks(size)
        if size is not None:
            # In column order, position still breaks ties.
            blocks = _falling(peaks, k)[1].sort(1).values if ids else peaks.topk(k, sorted=False)[1]
            values = self.blocks(blocks, size)
        best, places = _falling(values, k) if ids else values.topk(k)
        if ids and blocks is not None:
            places = torch.add(places % size, blocks.gather(1, places // size), alpha=size)
            places = places.clamp_max(self.width - 1)
        if ties:
            last = best[:, -1:]
            last_group = (
                count(values == last) if size is None else self.count_equal(last, blocks, values)
            )
        return Selection(best, places, last_group, peaks.amax(1).isnan())

    def count_among_best(self, pivots: Tensor, k: int) -> Counts:
        """The counts of averaged ties: exact within the top k, and k or more ahead for the rest."""
        best = self.select(k, ties=True, ids=False)
        own, others = pivots[:, :, None], best.values[:, None, :]
        tied = best.with_last_group(pivots, (others == own).sum(2))
        return Counts(best.has_nan, (others > own).sum(2), tied)

    def whole(self) -> Tensor:
        return _candidates(self.scores, self._mask)

    def peaks(self, size: int) -> Tensor:
        """The maximum of each block, NaN if it holds one. The last block may be short."""
        if self._mask is None:
            return _peaks(self.scores, None, size)[0]
        return by_chunks(_peaks, self.scores, self._mask, size=size)[0]

    def blocks(self, blocks: Tensor, size: int) -> Tensor:
        """The scores of `[rows, k]` blocks, end to end, with -inf past the row."""
        offsets = ops.constant(np.arange, size)
        columns = torch.add(offsets, blocks[:, :, None], alpha=size).flatten(1)
        inside = columns.clamp_max(self.width - 1)
        left_out = columns != inside
        if self._mask is not None:
            left_out |= self._mask.expand(self.scores.shape).gather(1, inside)
        return _candidates(self.scores.gather(1, inside), left_out)

    def count_equal(self, last: Tensor, blocks: Tensor, values: Tensor) -> Tensor:
        """How many scores equal `last`, the k-th best of the `values` of the best `blocks`."""
        equal = self.scores == last
        return count(equal if self._mask is None else equal.masked_fill_(self._mask, False))

    def count_in_row(self, pivots: Tensor, ids: Tensor, ties: bool) -> Counts:
        if self._mask is None and not self.scores.is_cpu:  # No copy, and each piece costs launches.
            return Counts(*_count_ahead(self.scores, None, pivots, ids, ties))
        return Counts(*by_chunks(_count_ahead, self.scores, self._mask, pivots, ids, ties=ties))


def _falling(values: Tensor, k: int) -> list[Tensor]:
    """Adding 0 turns -0.0 into 0.0, which a radix sort may tell apart."""
    return [x[:, :k] for x in (values + 0).sort(dim=1, descending=True, stable=True)]


def _candidates(scores: Tensor, mask: Tensor | None) -> Tensor:
    return (
        scores if mask is None else torch.where(mask, ops.constant(np.float32, -math.inf), scores)
    )


def _peaks(scores: Tensor, mask: Tensor, size: int) -> list[Tensor]:
    scores, whole = _candidates(scores, mask), scores.shape[1] // size * size
    peaks = scores[:, :whole].unflatten(1, (-1, size)).amax(2)
    if whole == scores.shape[1]:
        return [peaks]
    return [torch.cat([peaks, scores[:, whole:].amax(1, keepdim=True)], 1)]


def _count_ahead(scores: Tensor, mask: Tensor, pivots: Tensor, ids: Tensor, ties: bool) -> Any:
    scores, found = _candidates(scores, mask), []
    for pivot, own in zip(pivots.split(1, 1), ids.split(1, 1), strict=True):
        higher, equal = scores > pivot, scores == pivot
        if ties:
            found.append([count(higher), count(equal)])
        else:
            found.append([count(higher | (equal & (ops.arange(scores.shape[1]) < own)))])
    return [scores.amax(1).isnan(), *(torch.stack(x, 1) for x in zip(*found, strict=True))]


def count(mask: Tensor) -> Tensor:
    """The true entries of each row. A plain sum would first copy the mask as int64."""
    whole = mask.shape[1] // 128 * 128
    if mask.shape[1] < 1024 or is_tracing():
        return mask.sum(1)
    runs = mask[:, :whole].view(torch.uint8).unflatten(1, (-1, 128)).sum(2, dtype=torch.uint8)
    return torch.cat([runs, mask[:, whole:].view(torch.uint8)], 1).sum(1)


def by_chunks(kernel: Callable[..., Any], *tensors: Tensor, **options: Any) -> Any:
    """Calls a row-by-row kernel on part of the rows at a time, to keep its copies small."""
    rows, width = tensors[0].shape
    if is_tracing() or rows * width <= _ELEMENTS_AT_ONCE:
        return kernel(*tensors, **options)
    pieces_wanted = 1 + tensors[0].itemsize  # A copy then takes under one byte a score.
    step = max(1, _ELEMENTS_AT_ONCE // width if tensors[0].is_cpu else -(-rows // pieces_wanted))
    pieces = [
        kernel(*(x if x is None or len(x) == 1 else x[i : i + step] for x in tensors), **options)
        for i in range(0, rows, step)
    ]
    return [torch.cat(parts) for parts in zip(*pieces, strict=True)]
