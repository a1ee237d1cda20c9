"""The kernels for NVIDIA and AMD GPUs: the plain ones, with Triton for each read of the scores."""

import functools
from typing import Any

import torch
import triton

from ..._backend import Tensor, ops
from ..._backend.torch_operators import empty, operator
from ..gains import Gain, ProportionalGain, Relevance
from ..interface import Counts, Exclusion, TopK, whole_row_limit
from . import plain
from . import triton_scores as kernels
from .gpu_launch import SOURCE, launch, source_of, where_to_read
from .gpu_products import fuses_products, product_peaks, row_products
from .gpu_sums import add_rows, find_repeats, match, sum_elements, summarize_ids
from .plain import segment_add, tile_size
from .reader import Reader

_TILE = 4096  # Scores that a program holds at once.
_WARP_TILE = 1024  # One warp needs no shared memory to reduce, and reads up to 3x as fast.
_COUNTED_SPAN = 2048
_DEEPEST_IN_ONE_PROGRAM = 32


@functools.cache
def can_build() -> bool:
    """Triton needs a C compiler at run time, and fails as its driver starts if there is none."""
    try:
        triton.runtime.driver.active.get_current_target()
    except Exception:  # It has no error type of its own for this.
        return False
    return True


def top_k(scores: Tensor, excluded: Exclusion, k: int, ties: bool) -> TopK:
    return _reader(scores, excluded).top_k(k, ties)


def count_ahead(
    scores: Tensor, excluded: Exclusion, pivots: Tensor, ids: Tensor, k: int, ties: bool
) -> Counts:
    return _reader(scores, excluded).count_ahead(pivots, ids, k, ties)


def block_peaks(scores: Tensor, excluded: Exclusion, size: int) -> Any:
    return _block_peaks(*_TritonReader(scores, excluded).source, size)


def summarize_grades(grades: Tensor, excluded: Exclusion, min_grade: float) -> Any:
    source = _TritonReader(grades, excluded).source
    lowest, largest, counts = _grades_on_gpu(*source, float(min_grade))
    return lowest.amin(1), largest.amax(1), counts.sum(1)


def sum_tail(
    grades: Tensor, excluded: Exclusion, scores: Tensor, last: Tensor, gain: Gain
) -> Tensor:
    """One kernel counts the relevant items and sums the grades, in float64."""
    if not isinstance(gain, Relevance | ProportionalGain):
        return plain.sum_tail(grades, excluded, scores, last, gain)
    least = float(gain.min_grade) if isinstance(gain, Relevance) else 1.0
    source = grades, *source_of(excluded, grades.shape[1])
    relevant, total = _tail_on_gpu(*source, least, ops.rounded(scores), last)[0].split(1, 1)
    return (relevant if isinstance(gain, Relevance) else gain(None, total)).float()


def counting_limit(classes: int, k: int, ties: bool) -> int:
    limit = max(plain.counting_limit(classes, k, ties), _TritonReader.cheapest_count)
    return whole_row_limit(classes, k) or limit


def _reader(scores: Tensor, excluded: Exclusion) -> Reader:
    return (Reader if scores.dtype == torch.float64 else _TritonReader)(scores, excluded)


class _TritonReader(Reader):
    cheapest_count = 3  # On an H100, counting lost to selection from about four labels.

    @functools.cached_property
    def source(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.scores, *source_of(self.excluded, self.width)

    def block_size(self, k: int) -> int | None:
        size = super().block_size(k)
        return size or (32 if k <= _DEEPEST_IN_ONE_PROGRAM and self.width < _TILE else None)

    def fits_one_program(self, k: int) -> bool:
        size = self.block_size(k)
        if not size or k > _DEEPEST_IN_ONE_PROGRAM:
            return False
        return max(self.width // size, k * size) <= 4 * _TILE

    def top_k(self, k: int, ties: bool) -> TopK:
        if not self.fits_one_program(k):
            return super().top_k(k, ties)
        size = self.block_size(k)
        ids, ahead, tied, has_nan = _finish(
            *self.source, *_block_peaks(*self.source, size), k, size
        )
        return TopK(ids, has_nan, ahead, tied) if ties else TopK(ids, has_nan)

    def count_among_best(self, pivots: Tensor, k: int) -> Counts:
        if not self.fits_one_program(k):
            return super().count_among_best(pivots, k)
        size = self.block_size(k)
        peaks = _block_peaks(*self.source, size)
        ahead, tied, has_nan = _count_in_best_blocks(*self.source, *peaks, pivots, k, size)
        return Counts(has_nan, ahead, tied)

    def peaks(self, size: int) -> Tensor:
        self._peaks, self._counts = _block_peaks(*self.source, size)
        return self._peaks

    def blocks(self, blocks: Tensor, size: int) -> Tensor:
        return _read_blocks(*self.source, blocks, size)[0]

    def count_equal(self, last: Tensor, blocks: Tensor, values: Tensor) -> Tensor:
        """A block that was not chosen holds the k-th score only as its maximum."""
        elsewhere = (self._counts * (self._peaks == last)).scatter_(1, blocks, 0)
        return (
            elsewhere.sum(1, dtype=torch.int32) + (values == last).sum(1, dtype=torch.int32).long()
        )

    def count_in_row(self, pivots: Tensor, ids: Tensor, ties: bool) -> Counts:
        totals = _count_on_gpu(*self.source, pivots, ids, ties)[0].long()
        return Counts(totals[:, 2, 0] > 0, totals[:, 0], totals[:, 1] if ties else None)


@operator(
    f"({SOURCE}, int size) -> (Tensor, Tensor)",
    lambda scores, _, __, size: empty(
        scores, -(-scores.shape[1] // size), torch.float32, torch.int32
    ),
)
def _block_peaks(outputs: Any, scores: Tensor, mask: Tensor, bits: Tensor, size: int) -> None:
    group, source = _WARP_TILE // size, where_to_read(scores, mask, bits)
    programs = len(scores) * triton.cdiv(outputs[0].shape[1], group)
    launch(kernels.block_peaks, programs, *source, *outputs, size, group, warps=1)


@operator(
    f"({SOURCE}, Tensor blocks, int size) -> (Tensor[])",
    lambda scores, _, __, blocks, size: [*empty(scores, blocks.shape[1] * size, torch.float32)],
)
def _read_blocks(outputs: Any, scores: Tensor, mask: Tensor, bits: Tensor, *wanted: Any) -> None:
    (blocks, size), source = wanted, where_to_read(scores, mask, bits)
    arguments = blocks.contiguous(), blocks.shape[1], *outputs, size
    launch(kernels.read_blocks, blocks.numel(), *source, *arguments)


@operator(
    f"({SOURCE}, Tensor pivots, Tensor ids, bool ties) -> (Tensor[])",
    lambda scores, _, __, pivots, ids, ties: [
        ids.new_zeros((ids.shape[0], 3, ids.shape[1]), dtype=torch.int32)
    ],
)
def _count_on_gpu(outputs: Any, scores: Tensor, mask: Tensor, bits: Tensor, *wanted: Any) -> None:
    (pivots, ids, ties), (rows, width) = wanted, scores.shape
    span = min(_COUNTED_SPAN, triton.next_power_of_2(max(width, 128)))
    arguments = pivots.contiguous(), ids.contiguous(), ids.shape[1], *outputs, ties, span
    programs = rows * triton.cdiv(width, span)
    launch(kernels.count_ahead, programs, *where_to_read(scores, mask, bits), *arguments)


@operator(
    f"({SOURCE}, float min_grade) -> (Tensor, Tensor, Tensor)",
    lambda grades, *_: empty(
        grades, -(-grades.shape[1] // _TILE), torch.float32, torch.float32, torch.int32
    ),
)
def _grades_on_gpu(outputs: Any, grades: Tensor, mask: Tensor, bits: Tensor, least: float) -> None:
    source = where_to_read(grades, mask, bits)
    launch(kernels.summarize_grades, outputs[0].numel(), *source, least, *outputs, _TILE)


@operator(
    f"({SOURCE}, float min_grade, Tensor ranked, Tensor last) -> (Tensor[])",
    lambda grades, *_: [grades.new_zeros((grades.shape[0], 2), dtype=torch.float64)],
)
def _tail_on_gpu(outputs: Any, grades: Tensor, mask: Tensor, bits: Tensor, *wanted: Any) -> None:
    (least, scores, last), (rows, width) = wanted, grades.shape
    arguments = least, scores, *scores.stride(), last.contiguous(), *outputs, _TILE
    programs = rows * triton.cdiv(width, _TILE)
    launch(kernels.sum_tail, programs, *where_to_read(grades, mask, bits), *arguments)


@operator(
    f"({SOURCE}, Tensor peaks, Tensor counts, int k, int size) -> (Tensor, Tensor, Tensor, Tensor)",
    lambda scores, _, __, peaks, counts, k, size: (
        *empty(scores, k, torch.int64, torch.int64, torch.int64),
        *empty(scores, None, torch.bool),
    ),
)
def _finish(outputs: Any, scores: Tensor, mask: Tensor, bits: Tensor, *found: Any) -> None:
    peaks, counts, k, size = found
    source, sizes = where_to_read(scores, mask, bits), _sizes(peaks, k, size)
    launch(kernels.finish, len(scores), *source, peaks, counts, *outputs, *sizes)


@operator(
    f"({SOURCE}, Tensor peaks, Tensor counts, Tensor pivots, int k, int size)"
    " -> (Tensor, Tensor, Tensor)",
    lambda scores, _, __, peaks, counts, pivots, k, size: (
        *empty(scores, pivots.shape[1], torch.int64, torch.int64),
        *empty(scores, None, torch.bool),
    ),
)
def _count_in_best_blocks(outputs: Any, *arguments: Any) -> None:
    scores, mask, bits, peaks, counts, pivots, k, size = arguments
    found = peaks, counts, pivots.contiguous(), pivots.shape[1], *outputs, *_sizes(peaks, k, size)
    launch(kernels.count_in_best_blocks, len(scores), *where_to_read(scores, mask, bits), *found)


def _sizes(peaks: Tensor, k: int, size: int) -> tuple[int, ...]:
    return k, triton.next_power_of_2(k), triton.next_power_of_2(peaks.shape[1]), size
