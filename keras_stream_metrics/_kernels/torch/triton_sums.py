"""Triton kernels for the labels and the sums. Each stands for 8 to 20 torch operations."""

# mypy: disable-error-code="no-untyped-def, no-untyped-call"
# Triton reads the annotations of a kernel's arguments, so they cannot have Python's.

import triton
import triton.language as tl

from .triton_scores import widened


@triton.jit
def summarize_ids(ids, width, highest, counts, WIDTH: tl.constexpr):
    row, place = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH)
    entry = tl.load(ids + row * width + place, place < width, other=-(2**62))
    first = tl.min(tl.where(entry > 0, place, WIDTH), 0)
    last = tl.max(tl.where(entry > 0, place, -1), 0)
    zeros = (entry == 0).to(tl.int32)
    leading, trailing = tl.sum(zeros * (place < first), 0), tl.sum(zeros * (place > last), 0)
    in_runs = tl.where(leading > 1, leading, 0) + tl.where(trailing > 1, trailing, 0)
    shift = (tl.load(ids + row * width) < 0).to(tl.int32)
    tl.store(highest + row, tl.max(entry, 0))
    tl.store(counts + row * 3, tl.max(tl.where(entry >= 0, place + 1 + shift, 0), 0).to(tl.float32))
    tl.store(counts + row * 3 + 1, tl.sum(zeros, 0).to(tl.float32))
    tl.store(counts + row * 3 + 2, tl.minimum(in_runs, tl.sum(zeros, 0)).to(tl.float32))


@triton.jit
def match(
    label_ids, grades, labels, ids, width, found, repeats, SPAN: tl.constexpr, STEP: tl.constexpr
):
    """Each id's highest grade among the labels, and whether it first stands at another place."""
    parts = tl.cdiv(width, SPAN)
    row, place = tl.program_id(0) // parts, tl.program_id(0) % parts * SPAN + tl.arange(0, SPAN)
    row = row.to(tl.int64)
    own = tl.load(ids + row * width + place, place < width, other=-1)
    best, first, start = tl.full((SPAN,), -1.0, tl.float32), place, 0
    while start < labels:
        slot = start + tl.arange(0, STEP)
        other = tl.load(label_ids + row * labels + slot, slot < labels, other=-1)
        grade = tl.full((STEP,), 1.0, tl.float32)
        if grades is not None:
            grade = tl.load(grades + row * labels + slot, slot < labels, other=0.0)
        highest, at = tl.max(
            tl.where(own[:, None] == other[None, :], grade[None, :], -1.0), 1, True
        )
        first, best = tl.where(highest > best, start + at, first), tl.maximum(best, highest)
        start += STEP
    best = tl.where(own >= 0, tl.maximum(best, 0.0), 0.0)
    tl.store(found + row * width + place, best, place < width)
    tl.store(repeats + row * width + place, first != place, place < width)


@triton.jit
def add_rows(state, slots, source, values, rows, sums, STEP: tl.constexpr):
    slot = tl.program_id(0)
    term = tl.load(source + slot)
    total, start = tl.zeros((STEP,), tl.float64), 0
    while (start < rows) & (term >= 0):
        row = start + tl.arange(0, STEP)
        total += tl.load(values + term * rows + row, row < rows, other=0.0).to(tl.float64)
        start += STEP
    before = tl.load(state + slot).to(tl.float64) + tl.load(state + slots + slot).to(tl.float64)
    after = before + tl.sum(total, 0)
    high = after.to(tl.float32)
    tl.store(sums + slot, high)
    tl.store(sums + slots + slot, (after - high.to(tl.float64)).to(tl.float32))


@triton.jit
def _add_count(total, mask):
    tl.atomic_add(total, tl.sum(mask.to(tl.float32), 0))


@triton.jit
def sum_elements(
    predictions, labels, right, weights, ignored, width, sums, rows, STEP: tl.constexpr
):
    """Adds to `[outcomes, rows]` sums, in the order of `elements.OUTCOMES`."""
    parts = tl.cdiv(width, STEP)
    row, column = tl.program_id(0) // parts, tl.program_id(0) % parts * STEP + tl.arange(0, STEP)
    place, kept, sums = row.to(tl.int64) * width + column, column < width, sums + row
    predicted = widened(tl.load(predictions + place, kept, other=0))
    label = widened(tl.load(labels + place, kept, other=0))
    if right is None:  # noqa: SIM108
        is_right = predicted == label
    else:
        is_right = tl.load(right + place, kept, other=0) != 0
    if ignored is not None:
        kept &= label != ignored
    if weights is None:
        weight = kept.to(tl.float32)
    else:
        weight = tl.load(weights + place, kept, other=0.0)
        _add_count(sums + 6 * rows, (weight < 0) | (weight != weight) | (weight == float("inf")))
    counted = weight != 0
    tl.atomic_add(sums, tl.sum(weight, 0))
    tl.atomic_add(sums + rows, tl.sum(tl.where(is_right, weight, 0.0), 0))
    if right is not None or label.dtype.is_floating():
        _add_count(sums + 2 * rows, counted & (label != 0) & (label != 1))
        _add_count(sums + 5 * rows, counted & (label != label))
    if predicted.dtype.is_floating():
        _add_count(sums + 3 * rows, counted & (predicted != predicted))
        _add_count(sums + 4 * rows, counted & (predicted > tl.floor(predicted)))
