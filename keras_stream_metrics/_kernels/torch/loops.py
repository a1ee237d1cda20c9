"""Numba loops, each of which reads its input once, and compiles on first use.

They compare the bits of a float as an integer of the same order, so no precision is
converted. `arguments` are those that `cpu.py` gives to `threads.run`, by position. Where items
can be excluded, the first three are the rows to read, the excluded ids and the excluded mask.
"""

import functools
from typing import Any

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .threads import fetch_ahead, row_loop, row_of, width_of

# Scores that are counted at once. A label near the top skips more short spans, but each span
# costs something for every label.
_SHORT_SPAN, _LONG_SPAN = 256, 1024
# The bits of +inf.
_INFINITY = {
    "float16": 0x7C00,
    "bfloat16": 0x7F80,
    "float32": 0x7F80_0000,
    "float64": 0x7FF0_0000_0000_0000,
}
_INTEGER = {"float16": "int16", "bfloat16": "int16", "float32": "int32", "float64": "int64"}
_INFINITY_32, _SIGN_32 = np.int32(_INFINITY["float32"]), np.iinfo(np.int32).min

_inlined = numba.njit(inline="always")
_unsigned = np.uint64  # A signed index is checked for being negative, which bars SIMD.


@numba.njit
def _key(bits: Any, is_excluded: Any, infinity: Any) -> Any:
    """An integer in the order of the floats, with one zero and NaN on top."""
    integer = type(infinity)
    magnitude_bits = np.iinfo(integer).max
    magnitude = integer(bits & magnitude_bits)
    key = integer(-magnitude) if bits <= integer(infinity + ~magnitude_bits) else magnitude
    return integer(-infinity) if is_excluded else key


@numba.njit
def _excluded_in(arguments: Any, row: int) -> Any:
    """One row's mask, which stays in cache. A fresh one for the batch takes 1 to 20 ms."""
    width = width_of(arguments, 0)
    mask = np.zeros(width, np.bool_)
    for column, is_set in enumerate(row_of(arguments, 2, row, np.bool_)):
        mask[column] = is_set
    for column in row_of(arguments, 1, row, np.int64):
        if 0 <= column < width:
            mask[column] = True
    return mask


@numba.njit
def _is_set(mask: Any, column: Any) -> Any:
    return False if mask is None else mask[column]


@_inlined
def _maximum(scores: Any, mask: Any, start: int, size: int, infinity: Any) -> Any:
    fetch_ahead(scores, start, size)
    best = type(infinity)(-infinity)
    for offset in range(size):
        column = _unsigned(start + offset)
        best = max(best, _key(scores[column], _is_set(mask, column), infinity))
    return best


@_inlined
def _count_equal(scores: Any, mask: Any, start: int, size: int, key: Any, infinity: Any) -> Any:
    count = np.int32(0)
    for offset in range(size):
        column = _unsigned(start + offset)
        count = np.int32(count + (_key(scores[column], _is_set(mask, column), infinity) == key))
    return count


@_inlined
def _reaching(scores: Any, mask: Any, start: int, size: int, key: Any, infinity: Any) -> Any:
    """A bit for each of up to 64 scores, set if it reaches `key`. This takes no branch."""
    bits = _unsigned(0)
    for offset in range(size):
        column = _unsigned(start + offset)
        reaches = _key(scores[column], _is_set(mask, column), infinity) >= key
        bits |= _unsigned(reaches) << _unsigned(offset)
    return bits


def _layout(dtype: str) -> tuple[Any, Any]:
    """The integer of a float's size, and the bits of +inf as one."""
    integer = np.dtype(_INTEGER[dtype]).type
    return integer, integer(_INFINITY[dtype])


@functools.cache
def top_k(dtype: str, excludes: bool) -> Any:
    integer, infinity = _layout(dtype)

    def loop(start: int, stop: int, arguments: Any) -> None:
        width, k, ties = width_of(arguments, 0), width_of(arguments, 3), width_of(arguments, 7)
        size = 128 if width >= 1024 * k else 64  # LLVM unrolls 32 and then uses no SIMD.
        whole = width // size
        peaks = np.empty(whole + 1, integer)
        keys, columns = np.empty(width + 1, integer), np.empty(width + 1, np.int32)
        for row in range(start, stop):
            scores = row_of(arguments, 0, row, integer)
            mask = _excluded_in(arguments, row) if excludes else None
            for block in range(whole):  # A size that is a constant halves the time.
                if size == 128:
                    peaks[block] = _maximum(scores, mask, block * 128, 128, infinity)
                else:
                    peaks[block] = _maximum(scores, mask, block * 64, 64, infinity)
            peaks[whole] = _maximum(scores, mask, whole * size, width - whole * size, infinity)

            # At least k scores reach the k-th highest maximum, and few more do.
            bound, highest = _threshold(peaks, k, integer(1 - infinity))
            found, at_bound, many = 0, 0, 2 * k + size // 2
            for block in range(whole + 1):
                first, length = block * size, min(size, width - block * size)
                if peaks[block] > bound or (peaks[block] == bound and found < k):
                    for part in range(first, first + length, 64):
                        bits = _reaching(scores, mask, part, min(64, width - part), bound, infinity)
                        while bits:
                            column = _unsigned(part) + trailing_zeros(bits)
                            keys[_unsigned(found)] = _key(scores[column], False, infinity)
                            columns[_unsigned(found)] = column
                            found, bits = found + 1, bits & (bits - _unsigned(1))
                    if found > many:  # In a sorted row whole blocks pass, so the bound must rise.
                        raised, many = _threshold(keys[:found], k, bound)[0], 2 * found
                        bound, at_bound = raised, at_bound if raised == bound else 0
                elif peaks[block] == bound and ties:
                    at_bound += _count_equal(scores, mask, first, length, bound, infinity)
            row_of(arguments, 6, row, np.bool_)[0] = highest > infinity
            ids, ahead = row_of(arguments, 3, row, np.int64), row_of(arguments, 4, row, np.int64)
            tied = row_of(arguments, 5, row, np.int64)
            _rank_best(keys[:found], columns, bound, at_bound, ids, ahead, tied)

    return row_loop(loop)


@functools.cache
def block_peaks(excludes: bool) -> Any:
    def loop(start: int, stop: int, arguments: Any) -> None:
        size = width_of(arguments, 0) // width_of(arguments, 3)
        keys = np.empty(size, np.int32)
        for row in range(start, stop):
            scores = row_of(arguments, 0, row, np.int32)
            mask = _excluded_in(arguments, row) if excludes else None
            peaks, reach = row_of(arguments, 3, row, np.int32), row_of(arguments, 4, row, np.int32)
            for block in range(len(peaks)):
                best, count = np.int32(_SIGN_32), np.int32(0)
                for offset in range(size):
                    column = _unsigned(block * size + offset)
                    key = _key(scores[column], _is_set(mask, column), _INFINITY_32)
                    keys[_unsigned(offset)], best = key, max(best, key)
                for offset in range(size):
                    count = np.int32(count + (keys[_unsigned(offset)] == best))
                peaks[block], reach[block] = best if best >= 0 else _SIGN_32 - best, count

    return row_loop(loop)


@numba.njit
def _count_above(keys: Any, key: Any) -> Any:
    count = np.int32(0)
    for place in range(_unsigned(len(keys))):
        count = np.int32(count + (keys[place] > key))
    return count


@numba.njit
def _threshold(keys: Any, k: int, floor: Any) -> Any:
    """By bisection, a key from `floor` up that k keys reach and at most k pass, and the highest."""
    integer = keys.dtype.type
    lowest, highest = integer(np.iinfo(keys.dtype).max), floor
    for place in range(_unsigned(len(keys))):
        lowest, highest = min(lowest, keys[place]), max(highest, keys[place])
    low, high = (max(lowest, floor), highest) if len(keys) >= k else (floor, floor)
    while low < high:
        middle = integer((low >> 1) + (high >> 1) + (low & high & 1))
        count = _count_above(keys, middle)
        low, high = (integer(middle + 1), high) if count >= k else (low, middle)
        if count == k:
            break
    return low, highest


@numba.njit
def _rank_best(
    keys: Any, columns: Any, bound: Any, at_bound: int, ids: Any, ahead: Any, tied: Any
) -> None:
    """Ranks the best of the keys, which are in column order. `at_bound` more equal `bound`."""
    k, integer = len(ids), keys.dtype.type
    last = _threshold(keys, k, bound)[0]
    room, kept = k - _count_above(keys, last), 0
    left_out = at_bound if last == bound else 0
    for place in range(len(keys)):
        key = keys[place]
        is_kept = (key > last) | ((key == last) & (room > 0))
        room, left_out = room - (key == last), left_out + ((key == last) & (room <= 0))
        keys[kept], columns[kept] = key, columns[place]
        kept += is_kept
    for slot in range(kept, k):
        ids[slot], ahead[slot], tied[slot] = -1, slot, 1
    falling = tied  # It holds the keys until their groups are known.
    for place in range(kept):
        key, rank = keys[place], np.int32(0)
        for other in range(_unsigned(kept)):
            wins_tie = np.int32(other) < np.int32(place)
            rank = np.int32(rank + (keys[other] > integer(key - wins_tie)))
        ids[rank], falling[rank] = columns[place], key
    start = 0
    for stop in range(1, kept + 1):
        if stop == kept or falling[stop] != falling[start]:
            size = stop - start + (left_out if falling[start] == last else 0)
            for slot in range(start, stop):
                ahead[slot], tied[slot] = start, size
            start = stop


@functools.cache
def count_ahead(dtype: str, excludes: bool) -> Any:
    integer, infinity = _layout(dtype)

    def loop(start: int, stop: int, arguments: Any) -> None:
        width, ties = width_of(arguments, 0), width_of(arguments, 8)
        keys = np.empty(_LONG_SPAN, integer)
        for row in range(start, stop):
            scores = row_of(arguments, 0, row, integer)
            mask = _excluded_in(arguments, row) if excludes else None
            ahead, tied = row_of(arguments, 3, row, np.int64), row_of(arguments, 4, row, np.int64)
            pivots, ids = row_of(arguments, 6, row, integer), row_of(arguments, 7, row, np.int64)
            has_nan, items = False, 0  # Padding at the end of the list is not visited.
            for item in range(len(ids)):
                ahead[item], tied[item], items = 0, 0, item + 1 if ids[item] >= 0 else items
            span = _SHORT_SPAN if items <= 16 else _LONG_SPAN
            for first in range(0, width, span):
                size, best = min(span, width - first), integer(-infinity)
                fetch_ahead(scores, first, _SHORT_SPAN)
                for offset in range(size):
                    column = _unsigned(first + offset)
                    key = _key(scores[column], _is_set(mask, column), infinity)
                    keys[_unsigned(offset)], best = key, max(best, key)
                has_nan |= best > infinity
                for item in range(items):
                    pivot = _key(pivots[item], False, infinity)
                    if best < pivot or ids[item] < 0:
                        continue
                    higher, equal = integer(0), integer(0)  # As narrow as the keys, for SIMD.
                    split = size if ties else min(size, max(ids[item] - first, 0))
                    for offset in range(_unsigned(split)):
                        higher = integer(higher + (keys[offset] > pivot))
                        equal = integer(equal + (keys[offset] == pivot))
                    for offset in range(_unsigned(split), _unsigned(size)):
                        higher = integer(higher + (keys[offset] > pivot))
                    ahead[item] += higher if ties else higher + equal
                    tied[item] += equal
            row_of(arguments, 5, row, np.bool_)[0] = has_nan

    return row_loop(loop)


@functools.cache
def summarize_grades(dtype: str, excludes: bool) -> Any:
    number = np.dtype(dtype).type

    def loop(start: int, stop: int, arguments: Any) -> None:
        min_grade = row_of(arguments, 6, 0, np.float32)[0]
        for row in range(start, stop):
            grades = row_of(arguments, 0, row, number)
            mask = _excluded_in(arguments, row) if excludes else None
            lowest, highest, count = np.int32(~_SIGN_32), np.int32(_SIGN_32), np.int32(0)
            for column in range(_unsigned(len(grades))):
                grade = np.float32(0) if _is_set(mask, column) else np.float32(grades[column])
                key = _key(np.float32(grade).view(np.int32), False, _INFINITY_32)
                lowest, highest = min(lowest, key), max(highest, key)
                count = np.int32(count + (grade >= min_grade))
            row_of(arguments, 3, row, np.int32)[0] = lowest if lowest >= 0 else _SIGN_32 - lowest
            row_of(arguments, 4, row, np.int32)[0] = highest if highest >= 0 else _SIGN_32 - highest
            row_of(arguments, 5, row, np.int64)[0] = count

    return row_loop(loop)


@_inlined
def _slot_of(table: Any, labels: Any, wanted: int) -> Any:
    slot = (wanted * 0x2545_F491_4F6C_DD1D >> 32) & (len(table) - 1)
    while table[slot] >= 0 and labels[table[slot]] != wanted:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@functools.cache
def match() -> Any:
    """Finds each id's best label in a hash table: its grade, and whether it stands elsewhere."""

    def loop(start: int, stop: int, arguments: Any) -> None:
        size = 8
        while size < 4 * width_of(arguments, 1):
            size *= 2
        table = np.empty(size, np.int32)
        for row in range(start, stop):
            ids, labels = row_of(arguments, 0, row, np.int64), row_of(arguments, 1, row, np.int64)
            grades = row_of(arguments, 2, row, np.float32)
            found, repeats = (
                row_of(arguments, 3, row, np.float32),
                row_of(arguments, 4, row, np.bool_),
            )
            table[:] = -1
            for place in range(len(labels)):
                if labels[place] >= 0:
                    slot = _slot_of(table, labels, labels[place])
                    if table[slot] < 0 or (len(grades) and grades[place] > grades[table[slot]]):
                        table[slot] = place
            for place in range(len(ids)):
                best = table[_slot_of(table, labels, ids[place])] if ids[place] >= 0 else -1
                found[place] = 0 if best < 0 else grades[best] if len(grades) else 1
                repeats[place] = best >= 0 and best != place

    return row_loop(loop)


@functools.cache
def summarize_ids() -> Any:
    def loop(start: int, stop: int, arguments: Any) -> None:
        for row in range(start, stop):
            ids, counts = row_of(arguments, 0, row, np.int64), row_of(arguments, 2, row, np.float32)
            highest, last, zeros, leading, trailing = ids[0], 0, 0, 0, 0
            for place, entry in enumerate(ids):
                highest, last = max(highest, entry), place + 1 if entry >= 0 else last
                zeros += entry == 0
                leading += (entry == 0) & (highest <= 0)
                trailing = 0 if entry > 0 else trailing + (entry == 0)
            row_of(arguments, 1, row, np.int64)[0] = highest
            counts[0], counts[1] = last + ((last > 0) & (ids[0] < 0)), zeros
            counts[2] = min(leading * (leading > 1) + trailing * (trailing > 1), zeros)

    return row_loop(loop)


@functools.cache
def sum_elements(
    prediction_dtype: str, label_dtype: str, has_right: bool, has_weights: bool, ignores: bool
) -> Any:
    predicted, labelled = np.dtype(prediction_dtype).type, np.dtype(label_dtype).type
    real_predictions, real_labels = "float" in prediction_dtype, "float" in label_dtype
    total = np.float64 if has_weights else np.int32

    def loop(start: int, stop: int, arguments: Any) -> None:
        ignored = width_of(arguments, 5)
        for row in range(start, stop):
            predictions, labels = (
                row_of(arguments, 0, row, predicted),
                row_of(arguments, 1, row, labelled),
            )
            given, weights = (
                row_of(arguments, 2, row, np.bool_),
                row_of(arguments, 3, row, np.float32),
            )
            kept, right = total(0), total(0)
            nans = fractions = nan_labels = others = bad_weights = np.int32(0)
            for column in range(_unsigned(len(labels))):
                prediction, label = predictions[column], labels[column]
                weight = total(weights[column] if has_weights else 1)
                weight = total(0) if ignores and label == ignored else weight
                is_right, counts = given[column] if has_right else prediction == label, weight != 0
                kept, right = (
                    total(kept + weight),
                    total(right + (weight if is_right else total(0))),
                )
                others = np.int32(others + (counts & (label != 0) & (label != 1)))
                if real_predictions:
                    nans = np.int32(nans + (counts & (prediction != prediction)))
                    fractions = np.int32(fractions + (counts & (prediction > np.floor(prediction))))
                if real_labels:
                    nan_labels = np.int32(nan_labels + (counts & (label != label)))
                if has_weights:
                    bad_weights = np.int32(bad_weights + (not 0 <= weight < np.inf))
            sums = row_of(arguments, 4, row, np.float32)
            sums[0], sums[1], sums[2], sums[3] = kept, right, others, nans
            sums[4], sums[5], sums[6] = fractions, nan_labels, bad_weights

    return row_loop(loop, fastmath={"reassoc"})


@functools.cache
def add_rows() -> Any:
    def loop(start: int, stop: int, arguments: Any) -> None:
        totals = np.zeros(width_of(arguments, 2) + 1)  # The last is for the source -1.
        for term in range(len(totals) - 1):
            total = 0.0
            for value in row_of(arguments, 1, term, np.float32):
                total += value
            totals[term] = total
        high, low = row_of(arguments, 3, 0, np.float32), row_of(arguments, 3, 1, np.float32)
        new_high, new_low = row_of(arguments, 4, 0, np.float32), row_of(arguments, 4, 1, np.float32)
        for slot, term in enumerate(row_of(arguments, 0, 0, np.int64)):
            total = np.float64(high[slot]) + low[slot] + totals[term]
            new_high[slot] = total
            new_low[slot] = total - new_high[slot]

    return row_loop(loop)
