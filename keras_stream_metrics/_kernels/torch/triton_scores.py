"""Triton kernels that read scores once, in their own dtype and with any strides.

Each program takes one span of one row, so a few very wide rows still fill the chip. The first
nine arguments say where the scores are, and what is excluded: a mask of bytes, a mask of bits
that is made from ids, or `None` for either.
"""

# mypy: disable-error-code="no-untyped-def, no-untyped-call"
# Triton reads the annotations of a kernel's arguments, so they cannot have Python's.

import triton
import triton.language as tl

_NAN_COUNT = tl.constexpr(1024)
_LAST = tl.constexpr(2**31 - 1)


@triton.jit
def _is_kept(excluded, row, column, inside):
    mask, mask_row_stride, mask_stride, bits, bits_stride = excluded
    if mask is not None:
        inside &= tl.load(mask + row * mask_row_stride + column * mask_stride, inside, other=1) == 0
    if bits is not None:
        word = tl.load(bits + row * bits_stride + (column >> 5), inside, other=0)
        inside &= (word >> (column & 31).to(tl.int32)) & 1 == 0
    return inside


@triton.jit
def _load(source, row, column, inside):
    """Float32 scores, with -inf for what is excluded or not `inside`."""
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride = source
    row, column = row.to(tl.int64), column.to(tl.int64)  # Offsets may pass 2^31.
    inside = _is_kept((mask, mask_row_stride, mask_stride, bits, bits_stride), row, column, inside)
    x = tl.load(scores + row * row_stride + column * stride, inside, other=0.0)
    return tl.where(inside, x.to(tl.float32), float("-inf"))


@triton.jit
def _peaks_of(x):
    """Each row's maximum and its count. A NaN counts for more than a row, so one sum has both."""
    peak = tl.max(tl.where(x != x, float("inf"), x), 1)
    return peak, tl.sum(tl.where(x != x, _NAN_COUNT, (x == peak[:, None]).to(tl.int32)), 1)


@triton.jit
def mark_bits(ids, row_stride, stride, count, bits, bits_stride, width, STEP: tl.constexpr):
    parts = tl.cdiv(count, STEP)
    row = (tl.program_id(0) // parts).to(tl.int64)
    place = tl.program_id(0) % parts * STEP + tl.arange(0, STEP)
    column = tl.load(ids + row * row_stride + place.to(tl.int64) * stride, place < count, other=-1)
    bit = tl.full((STEP,), 1, tl.int32) << (column & 31).to(tl.int32)
    tl.atomic_or(bits + row * bits_stride + (column >> 5), bit, (column >= 0) & (column < width))


@triton.jit
def block_peaks(
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    peaks, counts, SIZE: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    """Each block's maximum, NaN if it holds one, and how many of its scores reach it."""
    source = (scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride)
    blocks = tl.cdiv(width, SIZE)
    parts = tl.cdiv(blocks, GROUP)
    row = (tl.program_id(0) // parts).to(tl.int64)
    block = tl.program_id(0) % parts * GROUP + tl.arange(0, GROUP)
    column = block[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    peak, reach = _peaks_of(_load(source, row, column, column < width))
    peak = tl.where(reach >= _NAN_COUNT, float("nan"), peak)
    tl.store(peaks + row * blocks + block, peak, block < blocks)
    tl.store(counts + row * blocks + block, reach, block < blocks)


@triton.jit
def read_blocks(
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    blocks, k, values, SIZE: tl.constexpr,
):  # fmt: skip
    source = (scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride)
    slot, offset = tl.program_id(0).to(tl.int64), tl.arange(0, SIZE)
    column = tl.load(blocks + slot) * SIZE + offset
    tl.store(values + slot * SIZE + offset, _load(source, slot // k, column, column < width))


@triton.jit
def count_ahead(
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    pivots, ids, items, totals,
    TIES: tl.constexpr, ITEMS: tl.constexpr, SPAN: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """Adds to `[rows, 3, items]` totals: the scores ahead, the tied ones and the NaNs."""
    source = (scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride)
    parts = tl.cdiv(width, SPAN)
    row, start = (tl.program_id(0) // parts).to(tl.int64), tl.program_id(0) % parts * SPAN
    item = tl.program_id(1) * ITEMS + tl.arange(0, ITEMS)
    pivot = tl.load(pivots + row * items + item, item < items, other=0.0).to(tl.float32)[:, None]
    own = tl.load(ids + row * items + item, item < items, other=-1)
    if (tl.max(own, 0) >= 0) | (tl.program_id(1) == 0):  # Mere padding needs no read.
        ahead, tied = tl.zeros((ITEMS, STEP), tl.int32), tl.zeros((ITEMS, STEP), tl.int32)
        nans = tl.zeros((STEP,), tl.int32)
        for offset in range(0, SPAN, STEP):
            column = start + offset + tl.arange(0, STEP)
            x = _load(source, row, column, column < width)
            nans += (x != x).to(tl.int32)
            ahead += (x[None, :] > pivot).to(tl.int32)
            if TIES:
                tied += (x[None, :] == pivot).to(tl.int32)
            else:
                ahead += ((x[None, :] == pivot) & (column[None, :] < own[:, None])).to(tl.int32)
        first = totals + row * 3 * items
        tl.atomic_add(first + item, tl.sum(ahead, 1), item < items)
        tl.atomic_add(first + items + item, tl.sum(tied, 1), item < items)
        tl.atomic_add(first + 2 * items, tl.sum(nans, 0))


@triton.jit
def summarize_grades(
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    min_grade, lowest, largest, counts, STEP: tl.constexpr,
):  # fmt: skip
    """For each span of dense labels. What is excluded has the grade 0, and a NaN is the largest."""
    part, parts = tl.program_id(0).to(tl.int64), tl.cdiv(width, STEP)
    row, column = part // parts, part % parts * STEP + tl.arange(0, STEP)
    inside = column < width
    kept = _is_kept((mask, mask_row_stride, mask_stride, bits, bits_stride), row, column, inside)
    x = tl.load(scores + row * row_stride + column * stride, kept, other=0).to(tl.float32)
    has_nan = tl.max((x != x).to(tl.int32), 0) > 0
    highest = tl.max(tl.where(inside, x, float("-inf")), 0)
    tl.store(lowest + part, tl.min(tl.where(inside, x, float("inf")), 0))
    tl.store(largest + part, tl.where(has_nan, float("nan"), highest))
    tl.store(counts + part, tl.sum((inside & (x >= min_grade)).to(tl.int32), 0))


@triton.jit
def finish(
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    peaks, counts, values, ids, last_group, has_nan,
    K: tl.constexpr, SLOTS: tl.constexpr, BLOCKS: tl.constexpr, SIZE: tl.constexpr,
):  # fmt: skip
    """A row's top k, by k rounds of arg-max over the maxima, and k over the chosen blocks."""
    source = (scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride)
    row, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(width, SIZE)
    block, slot = tl.arange(0, BLOCKS), tl.arange(0, SLOTS)
    left = tl.load(peaks + row * blocks + block, block < blocks, other=float("-inf"))
    tl.store(has_nan + row, tl.max((left != left).to(tl.int32), 0) > 0)
    left, chosen = tl.where(left != left, float("inf"), left), tl.full((SLOTS,), -1, tl.int32)
    for place in range(K):
        best = tl.max(left, 0)
        winner = tl.min(tl.where(left == best, block, _LAST), 0)
        chosen = tl.where(slot == place, tl.where(best > float("-inf"), winner, -1), chosen)
        left = tl.where(block == winner, float("-inf"), left)
    column = chosen[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    x = _load(source, row, column, (column >= 0) & (column < width))
    x, last = tl.where(x != x, float("inf"), x), tl.full((), 0.0, tl.float32)
    rest = x
    for place in range(K):
        last = tl.max(rest)
        winner = tl.min(tl.where((rest == last) & (column >= 0), column, _LAST))
        rest = tl.where(column == winner, float("-inf"), rest)
        tl.store(values + row * K + place, last)
        tl.store(ids + row * K + place, tl.minimum(winner, width - 1))
    # A block that was not chosen holds the k-th score only as its maximum.
    elsewhere = tl.load(counts + row * blocks + block, (left == last) & (block < blocks), other=0)
    tl.store(last_group + row, tl.sum((x == last).to(tl.int32)) + tl.sum(elsewhere, 0))


@triton.jit
def product_peaks(
    queries, items, bias, rows, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    peaks, counts, DEPTH: tl.constexpr, ROWS: tl.constexpr, SIZE: tl.constexpr,
    COLUMNS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """`block_peaks` of `queries @ items.T + bias`, for vectors of `DEPTH` half floats."""
    excluded = (mask, mask_row_stride, mask_stride, bits, bits_stride)
    bands = tl.cdiv(rows, ROWS)  # Programs that run together share their items in the cache.
    row = (tl.program_id(0) % bands * ROWS + tl.arange(0, ROWS)).to(tl.int64)
    block = (tl.program_id(0) // bands).to(tl.int64)
    peak, reach = tl.full((ROWS,), float("-inf"), tl.float32), tl.zeros((ROWS,), tl.int32)
    nans = tl.zeros((ROWS,), tl.int32)
    for start in range(0, SIZE, COLUMNS):
        column, x = (
            block * SIZE + start + tl.arange(0, COLUMNS),
            tl.zeros((ROWS, COLUMNS), tl.float32),
        )
        for offset in range(0, DEPTH, STEP):
            axis = offset + tl.arange(0, STEP)
            inside = (row[:, None] < rows) & (axis[None, :] < DEPTH)
            left = tl.load(queries + row[:, None] * DEPTH + axis[None, :], inside, other=0.0)
            right = tl.load(
                items + column[None, :] * DEPTH + axis[:, None], axis[:, None] < DEPTH, other=0.0
            )
            x = tl.dot(left, right, x)
        if bias is not None:
            x += tl.load(bias + column)[None, :]
        inside = (row[:, None] < rows) & (column[None, :] < width)
        kept = _is_kept(excluded, row[:, None], column[None, :], inside)
        own, count = _peaks_of(tl.where(kept, x, float("-inf")))
        nans += count // _NAN_COUNT
        reach = tl.where(peak >= own, reach, 0) + tl.where(own >= peak, count, 0)
        peak = tl.maximum(peak, own)
    place = row * (width // SIZE) + block
    tl.store(peaks + place, tl.where(nans > 0, float("nan"), peak), row < rows)
    tl.store(counts + place, reach, row < rows)
