"""Triton kernels that multiply queries and items of `DEPTH` numbers each."""

# mypy: disable-error-code="no-untyped-def, no-untyped-call"
# Triton reads the annotations of a kernel's arguments, so they cannot have Python's.

import triton
import triton.language as tl

from .triton_scores import is_kept


@triton.jit
def product_peaks(
    queries, items, bias, rows, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    peaks, counts, DEPTH: tl.constexpr, SIZE: tl.constexpr, SPAN: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """`block_peaks` of `queries @ items.T + bias`, stored as `[blocks, rows]`."""
    excluded = (mask, mask_row_stride, mask_stride, bits, bits_stride)
    bands = tl.cdiv(rows, ROWS)  # Programs that run together share their items in the cache.
    row = (tl.program_id(0) % bands * ROWS + tl.arange(0, ROWS)).to(tl.int64)
    first = (tl.program_id(0) // bands).to(tl.int64) * SPAN
    peak, reach = tl.zeros((ROWS,), tl.float32), tl.zeros((ROWS,), tl.float32)
    for start in range(0, SPAN, COLUMNS):
        column = first + start + tl.arange(0, COLUMNS)
        x = tl.zeros((ROWS, COLUMNS), tl.float32)
        for offset in range(0, DEPTH, STEP):
            axis = offset + tl.arange(0, STEP)
            inside = (row[:, None] < rows) & (axis[None, :] < DEPTH)
            left = tl.load(queries + row[:, None] * DEPTH + axis[None, :], inside, other=0.0)
            inside = (column[None, :] < width) & (axis[:, None] < DEPTH)
            right = tl.load(items + column[None, :] * DEPTH + axis[:, None], inside, other=0.0)
            x = tl.dot(left, right, x, "tf32x3")  # Three TF32 products are as close as float32's.
        if bias is not None:
            x += tl.load(bias + column, column < width)[None, :]
        if mask is not None or bits is not None:
            inside = (row[:, None] < rows) & (column[None, :] < width)
            x = tl.where(is_kept(excluded, row[:, None], column[None, :], inside), x, float("-inf"))
        own = tl.max(x, 1)
        # A NaN passes through the sum, into the count of its block.
        count = tl.sum(tl.where(x < own[:, None], 0.0, tl.where(x == x, 1.0, x)), 1)
        peak = tl.where(start % SIZE == 0, float("-inf"), peak)
        reach = tl.where(start % SIZE == 0, 0.0, reach)
        reach = (peak >= own).to(tl.float32) * reach + (own >= peak).to(tl.float32) * count
        peak = tl.maximum(peak, own)
        place = (first + start) // SIZE * rows + row
        ends = (row < rows) & ((start + COLUMNS) % SIZE == 0) & (first + start < width)
        tl.store(peaks + place, tl.where(reach != reach, reach, peak), ends)
        tl.store(counts + place, tl.where(reach != reach, 0.0, reach).to(tl.int32), ends)


@triton.jit
def row_products(
    items, item_stride, stride, queries, centre, ids, count, scores,
    DEPTH: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """Each query times its own `count` items, less `centre`, with no copy of those."""
    parts = tl.cdiv(count, COLUMNS)
    row = (tl.program_id(0) // parts).to(tl.int64)
    place = tl.program_id(0) % parts * COLUMNS + tl.arange(0, COLUMNS)
    item = tl.load(ids + row * count + place, place < count, other=0)
    total = tl.zeros((COLUMNS, STEP), tl.float32)
    for offset in range(0, DEPTH, STEP):
        axis = offset + tl.arange(0, STEP)[None, :]
        offsets = item[:, None] * item_stride + axis.to(tl.int64) * stride
        x = tl.load(items + offsets, axis < DEPTH, other=0.0).to(tl.float32)
        if centre is not None:
            x -= tl.load(centre + axis, axis < DEPTH, other=0.0)
        total += x * tl.load(queries + row * DEPTH + axis, axis < DEPTH, other=0.0).to(tl.float32)
    tl.store(scores + row * count + place, tl.sum(total, 1), place < count)
