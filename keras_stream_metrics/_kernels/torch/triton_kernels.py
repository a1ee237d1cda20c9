"""Triton kernels that read scores once, in their own dtype and with any strides.

Each program takes one span of one row, so a few very wide rows still fill the chip. The first
nine arguments say where the scores are, and what is excluded: a mask of bytes, a mask of bits
that is made from ids, or `None` for either.
"""

# mypy: disable-error-code="no-untyped-def, no-untyped-call"
# Triton reads the annotations of a kernel's arguments, so they cannot have Python's.

import triton
import triton.language as tl


@triton.jit
def _load(source, row, column, inside):
    """Float32 scores, with -inf for what is excluded or not `inside`."""
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride = source
    row, column = row.to(tl.int64), column.to(tl.int64)  # Offsets may pass 2^31.
    if mask is not None:
        inside &= tl.load(mask + row * mask_row_stride + column * mask_stride, inside, other=1) == 0
    if bits is not None:
        word = tl.load(bits + row * bits_stride + (column >> 5), inside, other=0)
        inside &= (word >> (column & 31).to(tl.int32)) & 1 == 0
    x = tl.load(scores + row * row_stride + column * stride, inside, other=0.0)
    return tl.where(inside, x.to(tl.float32), float("-inf"))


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
    x = _load(source, row, column, column < width)
    peak = tl.max(tl.where(x != x, float("inf"), x), 1)
    # A NaN counts for more than a whole block can, so one sum finds both.
    reach = tl.sum(tl.where(x != x, SIZE + 1, (x == peak[:, None]).to(tl.int32)), 1)
    tl.store(
        peaks + row * blocks + block, tl.where(reach > SIZE, float("nan"), peak), block < blocks
    )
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
