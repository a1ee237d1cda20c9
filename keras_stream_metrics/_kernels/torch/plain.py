"""The kernels in torch's own operations, for any device.

They never read a value, so that the host need not wait, and they keep their temporaries small.
"""

from typing import Any

import numpy as np
import torch

from ..._backend import Patch, Tensor, ops, runtime
from ..._backend.torch_operators import is_tracing
from .. import long_lists, portable
from ..elements import outcome_names, outcomes
from ..interface import Counts, Exclusion, IdSummary, TopK
from ..tails import summing_tails
from .reader import Reader, by_chunks, count

_LONGEST_SHORT_LIST = 32


def top_k(scores: Tensor, excluded: Exclusion, k: int, ties: bool) -> TopK:
    return Reader(scores, excluded).top_k(k, ties)


def count_ahead(
    scores: Tensor, excluded: Exclusion, pivots: Tensor, ids: Tensor, k: int, ties: bool
) -> Counts:
    return Reader(scores, excluded).count_ahead(pivots, ids, k, ties)


def block_peaks(scores: Tensor, excluded: Exclusion, size: int) -> Any:
    blocks = Reader(scores, excluded).whole().unflatten(1, (-1, size))
    peaks = blocks.amax(2)
    reach = (blocks == peaks[:, :, None]).view(torch.uint8).unflatten(2, (-1, min(size, 128)))
    return peaks, reach.sum(3, dtype=torch.uint8).sum(2, dtype=torch.int32)


def tile_size() -> int:
    return 2**26


def counting_limit(classes: int, k: int, ties: bool) -> int:
    """With ties, `count_ahead` selects too, and spares the work of matching ids."""
    return _LONGEST_SHORT_LIST if ties else min(_LONGEST_SHORT_LIST, 1 + k // 100)


def is_fused_by_compiler(*lists: Tensor) -> bool:
    """Whether `torch.compile` makes one loop of work on these ids, cheaper than any own kernel."""
    return is_tracing() and max(ids.shape[1] for ids in lists) <= _LONGEST_SHORT_LIST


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
        return same.tril(-1).any(2)
    own, other = grades[:, :, None], grades[:, None, :]
    return (same & ((other > own) | (other == own).tril(-1))).any(2)


def summarize_ids(ids: Tensor) -> IdSummary:
    is_zero, seen = ids == 0, (ids > 0).cumsum(1)
    masks = torch.stack([seen == 0, seen == seen[:, -1:], is_zero]) & is_zero
    counts = masks.sum(2, dtype=torch.float32)
    in_runs = torch.threshold(counts[:2], 1, 0).sum(0).clamp_max(counts[2])
    place = ops.constant(np.arange, 1, ids.shape[1] + 1, 1, "float32") + (ids[:, :1] < 0)
    return IdSummary(ids.amax(1), (place * (ids >= 0)).amax(1), counts[2], in_runs)


def summarize_grades(grades: Tensor, excluded: Exclusion, min_grade: float) -> Any:
    mask = excluded.as_mask(grades.shape[1])
    makes_only_masks = grades.dtype == torch.bool or (mask is None and grades.dtype == torch.float)
    if makes_only_masks and not grades.is_cpu:
        return tuple(_summarize(grades, mask, min_grade))
    return tuple(by_chunks(_summarize, grades, mask, min_grade=min_grade))


def _summarize(grades: Tensor, mask: Tensor, min_grade: float) -> list[Tensor]:
    grades = grades if grades.dtype == torch.bool else ops.cast(grades, "float32")
    grades = grades if mask is None else grades.masked_fill(mask, 0)
    return [grades.amin(1).float(), grades.amax(1).float(), count(grades >= min_grade)]


sum_tail = summing_tails(summarize_grades, pieces=5)


def sum_elements(
    predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor, ignored: int | None
) -> dict[str, Tensor]:
    def sums(predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor) -> list[Tensor]:
        terms = outcomes(predictions, labels, right, weights, ignored)
        return [count(x).float() if x.dtype == torch.bool else x.sum(1) for x in terms.values()]

    operands = predictions, labels, right, weights
    found = by_chunks(sums, *operands) if labels.is_cpu else sums(*operands)
    return dict(zip(outcome_names(*operands), found, strict=True))


def add_rows(state: Tensor, values: Tensor, source: Any, whole: bool) -> Tensor:
    """Where the device has float64, that takes a quarter of the operations."""
    if not runtime.has_float64:
        return portable.add_rows(state, values, source, whole)
    sums = torch.constant_pad_nd(values.sum(1, dtype=torch.float64), (0, 1))
    return _as_words(sums[ops.constant(np.array, source)] + state.sum(0, dtype=torch.float64))


def segment_add(state: Tensor, ids: Tensor, values: Tensor) -> Tensor:
    if long_lists.touches_few(state, ids):  # Copying a million classes' sums takes 4 to 50 ms.
        return Patch(state, *long_lists.touched_sums(state, ids, values))
    if not runtime.has_float64:
        return portable.segment_add(state, ids, values)
    total = state[0].double().add_(state[1])
    return _as_words(total.index_add_(0, ids.flatten(), values.flatten().double()))


def _as_words(total: Tensor) -> Tensor:
    high = total.float()
    return torch.stack([high, total.sub_(high).float()])
