"""The kernels for NVIDIA and AMD GPUs: the plain ones, with Triton for each read of the scores."""

import functools
from typing import Any

import torch
import triton

from ..._backend import Tensor, ops
from ..interface import Counts, Exclusion, TopK, whole_row_limit
from . import plain, selection
from . import triton_scores as kernels
from .gpu_sums import add_rows, sum_elements, summarize_ids
from .operators import as_one_call, empty, launch, operator
from .plain import find_repeats, match, segment_add, tile_size
from .reader import Reader, Selection

_TILE = 4096  # Scores that a program holds at once.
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
    return selection.top_k(_reader(scores, excluded), k, ties)


def count_ahead(
    scores: Tensor, excluded: Exclusion, pivots: Tensor, ids: Tensor, k: int, ties: bool
) -> Counts:
    return selection.count_ahead(_reader(scores, excluded), pivots, ids, k, ties)


def block_peaks(scores: Tensor, excluded: Exclusion, size: int) -> Any:
    return _block_peaks(*_TritonReader(scores, excluded).source, size)


def product_peaks(
    queries: Tensor, items: Tensor, bias: Tensor, excluded: Exclusion, size: int
) -> Any:
    """`block_peaks` of a product that is never stored, or `None` unless both are half floats."""
    if queries.dtype != items.dtype or ops.dtype(items) not in ("float16", "bfloat16"):
        return None
    ids, mask = excluded
    bits = None if ids is None else _mark_bits(ids, len(items))[0]
    return _product_peaks(queries.contiguous(), items.contiguous(), bias, mask, bits, size)


def summarize_grades(grades: Tensor, excluded: Exclusion, min_grade: float) -> Any:
    source = _TritonReader(grades, excluded).source
    lowest, largest, counts = _grades_on_gpu(*source, float(min_grade))
    return lowest.amin(1), largest.amax(1), counts.sum(1)


def counting_limit(classes: int, k: int, ties: bool) -> int:
    limit = max(plain.counting_limit(classes, k, ties), _TritonReader.cheapest_count)
    return whole_row_limit(classes, k) or limit


def _reader(scores: Tensor, excluded: Exclusion) -> Reader:
    return (Reader if scores.dtype == torch.float64 else _TritonReader)(scores, excluded)


class _TritonReader(Reader):
    cheapest_count = 3  # On an H100, counting lost to selection from about four labels.

    @functools.cached_property
    def source(self) -> tuple[Tensor, Tensor, Tensor]:
        ids, mask = self.excluded
        return self.scores, mask, None if ids is None else _mark_bits(ids, self.width)[0]

    def block_size(self, k: int) -> int | None:
        size = super().block_size(k)
        return size or (32 if k <= _DEEPEST_IN_ONE_PROGRAM and self.width < _TILE else None)

    def select(self, k: int, ties: bool, ids: bool) -> Selection:
        size = self.block_size(k)
        if not size or k > _DEEPEST_IN_ONE_PROGRAM or max(self.width // size, k * size) > 4 * _TILE:
            return super().select(k, ties, ids)
        return Selection(*_finish(*self.source, *_block_peaks(*self.source, size), k, size))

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

    def count_ahead(self, pivots: Tensor, ids: Tensor, ties: bool) -> Counts:
        totals = _count_on_gpu(*self.source, pivots, ids, ties)[0].long()
        return Counts(totals[:, 2, 0] > 0, totals[:, 0], totals[:, 1] if ties else None)


def _where_to_read(scores: Tensor, mask: Tensor, bits: Tensor) -> tuple[Any, ...]:
    return scores, *scores.stride(), *_where_excluded(mask, bits, *scores.shape)


def _where_excluded(mask: Tensor, bits: Tensor, rows: int, width: int) -> tuple[Any, ...]:
    """A single row of exclusions serves every row, with a stride of 0."""
    if mask is not None:
        mask = mask.view(torch.int8).expand(rows, width)
    mask_strides = (0, 0) if mask is None else mask.stride()
    bits_stride = 0 if bits is None or len(bits) == 1 else bits.stride(0)
    return mask, *mask_strides, bits, bits_stride, width


_SOURCE = "Tensor scores, Tensor? mask, Tensor? bits"


@operator(
    "(Tensor ids, SymInt width) -> (Tensor[])",
    lambda ids, width: [ids.new_zeros((ids.shape[0], (width + 31) // 32), dtype=torch.int32)],
)
def _mark_bits(outputs: Any, ids: Tensor, width: int) -> None:
    """A mask of bytes would be half as large as half-float scores."""
    (bits,), (rows, count) = outputs, ids.shape
    grid = (rows * triton.cdiv(count, 256),)
    launch(kernels.mark_bits, grid, ids, *ids.stride(), count, bits, bits.stride(0), width, 256)


@operator(
    f"({_SOURCE}, int size) -> (Tensor, Tensor)",
    lambda scores, _, __, size: empty(
        scores, -(-scores.shape[1] // size), torch.float32, torch.int32
    ),
)
def _block_peaks(outputs: Any, scores: Tensor, mask: Tensor, bits: Tensor, size: int) -> None:
    grid = (len(scores) * triton.cdiv(outputs[0].shape[1], _TILE // size),)
    source = _where_to_read(scores, mask, bits)
    launch(kernels.block_peaks, grid, *source, *outputs, size, _TILE // size)


@operator(
    f"({_SOURCE}, Tensor blocks, int size) -> (Tensor[])",
    lambda scores, _, __, blocks, size: [*empty(scores, blocks.shape[1] * size, torch.float32)],
)
def _read_blocks(outputs: Any, scores: Tensor, mask: Tensor, bits: Tensor, *wanted: Any) -> None:
    (blocks, size), source = wanted, _where_to_read(scores, mask, bits)
    arguments = blocks.contiguous(), blocks.shape[1], *outputs, size
    launch(kernels.read_blocks, (blocks.numel(),), *source, *arguments)


@operator(
    f"({_SOURCE}, Tensor pivots, Tensor ids, bool ties) -> (Tensor[])",
    lambda scores, _, __, pivots, ids, ties: [
        ids.new_zeros((ids.shape[0], 3, ids.shape[1]), dtype=torch.int32)
    ],
)
def _count_on_gpu(outputs: Any, scores: Tensor, mask: Tensor, bits: Tensor, *wanted: Any) -> None:
    (pivots, ids, ties), (rows, width) = wanted, scores.shape
    items = min(16, triton.next_power_of_2(ids.shape[1]))
    step = _TILE // 2 // items
    span = min(4 * _TILE, triton.cdiv(triton.next_power_of_2(width), step) * step)
    grid = (rows * triton.cdiv(width, span), triton.cdiv(ids.shape[1], items))
    arguments = (
        pivots.contiguous(),
        ids.contiguous(),
        ids.shape[1],
        *outputs,
        ties,
        items,
        span,
        step,
    )
    launch(kernels.count_ahead, grid, *_where_to_read(scores, mask, bits), *arguments)


@operator(
    f"({_SOURCE}, float min_grade) -> (Tensor, Tensor, Tensor)",
    lambda grades, *_: empty(
        grades, -(-grades.shape[1] // _TILE), torch.float32, torch.float32, torch.int32
    ),
)
def _grades_on_gpu(outputs: Any, grades: Tensor, mask: Tensor, bits: Tensor, least: float) -> None:
    source = _where_to_read(grades, mask, bits)
    launch(kernels.summarize_grades, (outputs[0].numel(),), *source, least, *outputs, _TILE)


@operator(
    f"({_SOURCE}, Tensor peaks, Tensor counts, int k, int size)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    lambda scores, _, __, peaks, counts, k, size: (
        *empty(scores, k, torch.float32, torch.int64),
        *empty(scores, None, torch.int64, torch.bool),
    ),
)
def _finish(outputs: Any, scores: Tensor, mask: Tensor, bits: Tensor, *found: Any) -> None:
    peaks, counts, k, size = found
    sizes = k, triton.next_power_of_2(k), triton.next_power_of_2(peaks.shape[1]), size
    source = _where_to_read(scores, mask, bits)
    launch(kernels.finish, (len(scores),), *source, peaks, counts, *outputs, *sizes)


@operator(
    "(Tensor queries, Tensor items, Tensor? bias, Tensor? mask, Tensor? bits, int size)"
    " -> (Tensor, Tensor)",
    lambda queries, items, _, __, ___, size: empty(
        queries, items.shape[0] // size, torch.float32, torch.int32
    ),
)
def _product_peaks(outputs: Any, queries: Tensor, items: Tensor, bias: Tensor, *rest: Any) -> None:
    (mask, bits, size), (rows, depth) = rest, queries.shape
    bias = bias if bias is None else bias.contiguous()
    arguments = queries, items, bias, rows, *_where_excluded(mask, bits, rows, len(items)), *outputs
    grid = (triton.cdiv(rows, 64) * (len(items) // size),)
    launch(kernels.product_peaks, grid, *arguments, depth, 64, size, min(size, 128), 32)
