"""The kernels in torch's own operations, for any device.

They rely on `torch.topk` for values alone, as it may break ties in any way, and keep their
temporaries small by working on a few rows at a time.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ..._backend import Patch, Tensor, ops, runtime
from ..._backend.torch import is_tracing
from ..._state import words
from .. import long_lists, portable
from ..elements import outcome_names, outcomes
from ..interface import Counts, Exclusion, IdSummary, TopK

_NARROWEST_BLOCKED_ROW = 2048
_LONGEST_SHORT_LIST = 32
_ELEMENTS_IN_CPU_CACHE = 2**19


def top_k(scores: Tensor, excluded: Exclusion, k: int, ties: bool) -> TopK:
    scores, mask = _comparable(scores), excluded.as_mask(scores.shape[1])
    width, size = scores.shape[1], _block_size(scores.shape[1], k)
    if size is None:
        values, columns = _candidates(scores, mask), ops.arange(width)
        has_nan = values.amax(1).isnan()
    else:
        (peaks,) = _by_chunks(_block_maxima, scores, mask, size=size, copies=mask is not None)
        blocks = _best_places(peaks, ops.arange(peaks.shape[1]), k)
        columns = torch.add(ops.arange(size), blocks[:, :, None], alpha=size).flatten(1)
        inside = columns.clamp_max(width - 1)
        left_out = columns != inside
        if mask is not None:
            left_out |= mask.expand(scores.shape).gather(1, inside)
        values, has_nan = _candidates(scores.gather(1, inside), left_out), peaks.amax(1).isnan()

    places = _best_places(values, columns, k)
    # Adding 0 turns -0.0 into 0.0, which a radix sort may tell apart.
    best, order = (values.gather(1, places) + 0).sort(dim=1, descending=True, stable=True)
    ids = columns.expand(values.shape).gather(1, places.gather(1, order))
    top = TopK(torch.where(best > -math.inf, ids.clamp_max(width - 1), -1), has_nan)
    if not ties:
        return top
    rising, last = -best, best[:, -1:]
    ahead = torch.searchsorted(rising, rising)
    tied = torch.searchsorted(rising, rising, right=True) - ahead
    (in_row,) = _by_chunks(_count_equal, scores, mask, last)
    return top._replace(ahead=ahead, tied=torch.where(best == last, in_row, tied))


def _block_size(width: int, k: int) -> int | None:
    """On a CPU, `amax` runs at memory speed from 32 elements, and four times slower at 16."""
    size = 64 if 64 * 64 * k <= 3 * width else 32
    return size if width >= max(_NARROWEST_BLOCKED_ROW, 3 * k * size) else None


def _block_maxima(scores: Tensor, mask: Tensor, size: int) -> list[Tensor]:
    scores, whole = _candidates(scores, mask), scores.shape[1] // size * size
    peaks = scores[:, :whole].unflatten(1, (-1, size)).amax(2)
    if whole == scores.shape[1]:
        return [peaks]
    return [torch.cat([peaks, scores[:, whole:].amax(1, keepdim=True)], 1)]


def _best_places(values: Tensor, ids: Tensor, k: int) -> Tensor:
    """The places of the k best values. Equal values come in order of id, the lowest first."""
    if k == values.shape[1]:
        return ids.argsort(dim=-1).expand(values.shape)
    last = values.topk(k, sorted=False).values.amin(1, keepdim=True)
    priority = (values > last).int() - (values < last).int()
    return torch.add(-ids.int(), priority, alpha=2**30).topk(k).indices


def _count_equal(scores: Tensor, mask: Tensor, pivot: Tensor) -> list[Tensor]:
    equal = scores == pivot
    return [_count(equal if mask is None else equal & ~mask)[:, None]]


def counting_limit(classes: int, k: int, ties: bool) -> int:
    """A label costs as much as selecting to a depth of about 100, but less in narrow rows."""
    return min(_LONGEST_SHORT_LIST, k // 100 + (classes < _NARROWEST_BLOCKED_ROW))


def count_ahead(
    scores: Tensor, excluded: Exclusion, pivots: Tensor, ids: Tensor, ties: bool
) -> Counts:
    mask = excluded.as_mask(scores.shape[1])
    operands = (_comparable(scores), mask, _comparable(pivots), ids)
    return Counts(*_by_chunks(_count_ahead, *operands, ties=ties))


def _count_ahead(scores: Tensor, mask: Tensor, pivots: Tensor, ids: Tensor, ties: bool) -> Any:
    scores, found = _candidates(scores, mask), []
    for pivot, own in zip(pivots.split(1, 1), ids.split(1, 1), strict=True):
        higher, equal = scores > pivot, scores == pivot
        if ties:
            found.append([_count(higher), _count(equal)])
        else:
            found.append([_count(higher | (equal & (ops.arange(scores.shape[1]) < own)))])
    return [scores.amax(1).isnan(), *(torch.stack(x, 1) for x in zip(*found, strict=True))]


def match(label_ids: Tensor, grades: Tensor | None, ids: Tensor) -> Tensor:
    if min(label_ids.shape[1], ids.shape[1]) > _LONGEST_SHORT_LIST:
        return long_lists.match(label_ids, grades, ids)
    same = ids[:, :, None] == label_ids[:, None, :]
    found = same.any(2).float() if grades is None else (same * grades[:, None, :]).amax(2)
    return found * (ids >= 0)


def find_repeats(ids: Tensor, grades: Tensor | None) -> Tensor:
    if ids.shape[1] > _LONGEST_SHORT_LIST:
        return long_lists.find_repeats(ids, grades)
    same = ids[:, :, None] == ids[:, None, :]
    if grades is None:
        return same.tril(-1).any(2) & (ids >= 0)
    own, other = grades[:, :, None], grades[:, None, :]
    return (same & ((other > own) | (other == own).tril(-1))).any(2) & (ids >= 0)


def summarize_ids(ids: Tensor) -> IdSummary:
    is_zero, seen = ids == 0, (ids > 0).cumsum(1)
    masks = torch.stack([seen == 0, seen == seen[:, -1:], is_zero]) & is_zero
    counts = masks.sum(2, dtype=torch.float32)
    in_runs = torch.threshold(counts[:2], 1, 0).sum(0).clamp_max(counts[2])
    place = ops.constant(np.arange, 1, ids.shape[1] + 1, 1, "float32") + (ids[:, :1] < 0)
    return IdSummary(ids.amax(1), (place * (ids >= 0)).amax(1), counts[2], in_runs)


def summarize_grades(grades: Tensor, excluded: Exclusion, min_grade: float) -> Any:
    mask = excluded.as_mask(grades.shape[1])
    return tuple(_by_chunks(_summarize, grades, mask, min_grade=min_grade))


def _summarize(grades: Tensor, mask: Tensor, min_grade: float) -> list[Tensor]:
    grades = ops.cast(grades, "float32")
    grades = grades if mask is None else grades.masked_fill(mask, 0)
    return [grades.amin(1), grades.amax(1), _count(grades >= min_grade)]


def sum_elements(
    predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor, ignored: int | None
) -> dict[str, Tensor]:
    def sums(predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor) -> list[Tensor]:
        terms = outcomes(predictions, labels, right, weights, ignored)
        return [x.sum(1, dtype=torch.float32) for x in terms.values()]

    found = _by_chunks(sums, predictions, labels, right, weights)
    return dict(zip(outcome_names(predictions, labels, weights), found, strict=True))


def add_rows(state: Tensor, values: Tensor, source: Any, whole: bool) -> Tensor:
    """Where the device has float64, that takes a quarter of the operations."""
    if not runtime.has_float64:
        return portable.add_rows(state, values, source, whole)
    sums = torch.constant_pad_nd(values.sum(1, dtype=torch.float64), (0, 1))
    total = sums[ops.constant(np.array, source)] + state.sum(0, dtype=torch.float64)
    high = total.float()
    return torch.stack([high, (total - high).float()])


def segment_add(state: Tensor, ids: Tensor, values: Tensor) -> Tensor:
    if long_lists.touches_few(state, ids):  # Copying a million classes' sums takes 4 to 50 ms.
        return Patch(state, *long_lists.touched_sums(state, ids, values))
    return words.add(state, words.segment_sum(values, ids, state.shape[1]))


def _comparable(scores: Tensor) -> Tensor:
    """Few operations take 8-bit floats."""
    return scores.bfloat16() if scores.itemsize == 1 else ops.rounded(scores)


def _candidates(scores: Tensor, mask: Tensor | None) -> Tensor:
    return scores if mask is None else scores.masked_fill(mask, -math.inf)


def _count(mask: Tensor) -> Tensor:
    return mask.sum(1, dtype=torch.int32).long()


def _by_chunks(
    kernel: Callable[..., Any], *tensors: Tensor, copies: bool = True, **options: Any
) -> Any:
    """Calls a row-by-row kernel on a few rows at a time, if it `copies` them.

    On a CPU the copies then stay in cache, and a fresh one of 50 MB would cost ten reads.
    """
    rows, width = tensors[0].shape
    if not copies or is_tracing() or rows * width <= _ELEMENTS_IN_CPU_CACHE:
        return kernel(*tensors, **options)
    step = max(1, _ELEMENTS_IN_CPU_CACHE // width if tensors[0].is_cpu else math.ceil(rows / 4))
    pieces = [
        kernel(*(x if x is None or len(x) == 1 else x[i : i + step] for x in tensors), **options)
        for i in range(0, rows, step)
    ]
    return [torch.cat(parts) for parts in zip(*pieces, strict=True)]
