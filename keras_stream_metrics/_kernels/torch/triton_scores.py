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
_AHEAD = tl.constexpr(4096.0)  # Over any `SPAN` of ties, so one float sum holds both counts.


@triton.jit
def is_kept(excluded, row, column, inside):
    mask, mask_row_stride, mask_stride, bits, bits_stride = excluded
    if mask is not None:
        inside &= tl.load(mask + row * mask_row_stride + column * mask_stride, inside, other=1) == 0
    if bits is not None:
        word = tl.load(bits + row * bits_stride + (column >> 5), inside, other=0)
        inside &= (word >> (column & 31).to(tl.int32)) & 1 == 0
    return inside


@triton.jit
def widened(x):
    if x.dtype.primitive_bitwidth < 32:
        x = x.to(tl.float32)  # This holds any such integer exactly too.
    return x


@triton.jit
def _load(source, row, column, inside):
    """Float32 scores, with -inf for what is excluded or not `inside`."""
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride = source
    row, column = row.to(tl.int64), column.to(tl.int64)  # Offsets may pass 2^31.
    inside = is_kept((mask, mask_row_stride, mask_stride, bits, bits_stride), row, column, inside)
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
    peak = tl.max(x, 1)
    # A NaN counts for more than a whole block, so one sum finds it too.
    reach = tl.sum(tl.where(x != x, _NAN_COUNT, (x == peak[:, None]).to(tl.int32)), 1)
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
    pivots, ids, items, totals, TIES: tl.constexpr, SPAN: tl.constexpr,
):  # fmt: skip
    """Adds to `[rows, 3, items]` totals: the scores ahead, the tied ones and a mark for NaN."""
    source = (scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride)
    parts = tl.cdiv(width, SPAN)
    row = (tl.program_id(0) // parts).to(tl.int64)
    column = tl.program_id(0) % parts * SPAN + tl.arange(0, SPAN)
    x = _load(source, row, column, column < width)
    behind, totals, item = tl.where(x != x, x, 0.0), totals + row * 3 * items, 0
    while item < items:
        own = tl.load(ids + row * items + item)
        if (own >= 0) | (item == 0):  # Padding needs no count, but NaN must be found.
            pivot = tl.load(pivots + row * items + item).to(tl.float32)
            tie = 1.0 if TIES else tl.where(column < own, _AHEAD, 0.0)
            total = tl.sum(tl.where(x > pivot, _AHEAD, tl.where(x == pivot, tie, behind)), 0)
            both = tl.where(total != total, 0.0, total).to(tl.int32)
            tl.atomic_add(totals + item, both >> 12, both >> 12 > 0, "relaxed")
            tl.atomic_add(totals + items + item, both & 4095, both & 4095 > 0, "relaxed")
            tl.store(totals + 2 * items, 1, total != total)
        item += 1


@triton.jit
def summarize_grades(
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    min_grade, lowest, largest, counts, STEP: tl.constexpr,
):  # fmt: skip
    """For each span of dense labels. What is excluded has the grade 0, and a NaN is the largest."""
    part, parts = tl.program_id(0).to(tl.int64), tl.cdiv(width, STEP)
    row, column = part // parts, part % parts * STEP + tl.arange(0, STEP)
    inside = column < width
    kept = is_kept((mask, mask_row_stride, mask_stride, bits, bits_stride), row, column, inside)
    x = tl.load(scores + row * row_stride + column * stride, kept, other=0).to(tl.float32)
    has_nan = tl.max((x != x).to(tl.int32), 0) > 0
    highest = tl.max(tl.where(inside, x, float("-inf")), 0)
    tl.store(lowest + part, tl.min(tl.where(inside, x, float("inf")), 0))
    tl.store(largest + part, tl.where(has_nan, float("nan"), highest))
    tl.store(counts + part, tl.sum((inside & (x >= min_grade)).to(tl.int32), 0))


@triton.jit
def sum_tail(
    grades, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    min_grade, scores, scores_row_stride, scores_stride, last_ids, sums, STEP: tl.constexpr,
):  # fmt: skip
    """Adds to `[rows, 2]` sums. Only the grades of the tied scores are read."""
    source = (grades, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride)
    part, parts = tl.program_id(0).to(tl.int64), tl.cdiv(width, STEP)
    row, column = part // parts, part % parts * STEP + tl.arange(0, STEP)
    last = tl.load(last_ids + row)
    if last >= 0:
        scores, inside = scores + row * scores_row_stride, (column > last) & (column < width)
        x = widened(tl.load(scores + column * scores_stride, inside, other=0.0))
        tied = inside & (x == widened(tl.load(scores + last * scores_stride)))
        if tl.max(tied.to(tl.int32), 0) > 0:
            grade = _load(source, row, column, tied)
            relevant = tl.sum((grade >= min_grade).to(tl.int32), 0)
            total = tl.sum(tl.where(grade > 0, grade, 0.0).to(tl.float64), 0)
            tl.atomic_add(sums + 2 * row, relevant.to(tl.float64), sem="relaxed")
            tl.atomic_add(sums + 2 * row + 1, total, sem="relaxed")


@triton.jit
def _best_blocks(source, row, width, peaks, K, SLOTS, BLOCKS, SIZE):
    """The scores and columns of the k best blocks, the maxima of the rest, and any NaN."""
    block, slot, blocks = tl.arange(0, BLOCKS), tl.arange(0, SLOTS), tl.cdiv(width, SIZE)
    left = tl.load(peaks + row * blocks + block, block < blocks, other=float("-inf"))
    has_nan = tl.max((left != left).to(tl.int32), 0) > 0
    left, chosen = tl.where(left != left, float("inf"), left), tl.full((SLOTS,), -1, tl.int32)
    for place in range(K):
        best = tl.max(left, 0)
        winner = tl.min(tl.where(left == best, block, _LAST), 0)
        chosen = tl.where(slot == place, tl.where(best > float("-inf"), winner, -1), chosen)
        left = tl.where(block == winner, float("-inf"), left)
    column = chosen[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    x = _load(source, row, column, (column >= 0) & (column < width))
    return tl.where(x != x, float("inf"), x), column, left, has_nan


@triton.jit
def _count_equal(score, x, left, counts, row, blocks, BLOCKS):
    """A block that was not chosen holds a score of the top k only as its maximum."""
    block = tl.arange(0, BLOCKS)
    elsewhere = tl.load(counts + row * blocks + block, (left == score) & (block < blocks), other=0)
    return tl.sum((x == score).to(tl.int32)) + tl.sum(elsewhere, 0)


@triton.jit
def finish(
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    peaks, counts, ids, ahead, tied, has_nan,
    K: tl.constexpr, SLOTS: tl.constexpr, BLOCKS: tl.constexpr, SIZE: tl.constexpr,
):  # fmt: skip
    """A row's top k, by k rounds of arg-max over the maxima, and k over the chosen blocks."""
    source = (scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride)
    row, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(width, SIZE)
    x, column, left, found_nan = _best_blocks(source, row, width, peaks, K, SLOTS, BLOCKS, SIZE)
    slot, rest, last = tl.arange(0, SLOTS), x, tl.full((), 0.0, tl.float32)
    best = tl.full((SLOTS,), float("-inf"), tl.float32)
    for place in range(K):
        last = tl.max(rest)
        winner = tl.min(tl.where(rest == last, column, _LAST))
        rest = tl.where(column == winner, float("-inf"), rest)
        best = tl.where(slot == place, last, best)
        tl.store(ids + row * K + place, tl.where(last > float("-inf"), winner, -1))
    equal = tl.sum((best[None, :] == best[:, None]).to(tl.int32), 1)
    equal = tl.where(best == last, _count_equal(last, x, left, counts, row, blocks, BLOCKS), equal)
    higher = tl.sum((best[None, :] > best[:, None]).to(tl.int32), 1)
    tl.store(ahead + row * K + slot, higher, slot < K)
    tl.store(tied + row * K + slot, equal, slot < K)
    tl.store(has_nan + row, found_nan)


@triton.jit
def count_in_best_blocks(
    scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride, width,
    peaks, counts, pivots, items, ahead, tied, has_nan,
    K: tl.constexpr, SLOTS: tl.constexpr, BLOCKS: tl.constexpr, SIZE: tl.constexpr,
):  # fmt: skip
    """The counts of averaged ties: exact within the top k, and k or more ahead for the rest."""
    source = (scores, row_stride, stride, mask, mask_row_stride, mask_stride, bits, bits_stride)
    row, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(width, SIZE)
    x, _, left, found_nan = _best_blocks(source, row, width, peaks, K, SLOTS, BLOCKS, SIZE)
    slot = row * items
    while slot < (row + 1) * items:
        pivot = tl.load(pivots + slot).to(tl.float32)
        tl.store(ahead + slot, tl.sum((x > pivot).to(tl.int32)))
        tl.store(tied + slot, _count_equal(pivot, x, left, counts, row, blocks, BLOCKS))
        slot += 1
    tl.store(has_nan + row, found_nan)
