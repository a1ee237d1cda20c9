"""Numba loops, each of which reads its input once.

Selection and counting compare the bits of a float as an integer of the same order (see
`KerasOps.keys`), so no precision is converted. Each loop compiles on first use.
"""

import functools
from typing import Any

import numba
import numpy as np

from . import threads

# Work is counted in scores read. Less than this is not worth a second thread.
_WORK_OF_A_THREAD = 2**19
_WORK_OF_A_PLACE = 600  # Of finding and sorting one of the top k.
_COUNTED_AT_ONCE = 1024  # Scores whose keys stay in the fastest cache.

_inlined = numba.njit(inline="always")
_unsigned = np.uint64  # A signed index is checked for being negative, which bars SIMD.


def select(scores: np.ndarray, excluded: np.ndarray | None, k: int) -> tuple[np.ndarray, ...]:
    kernel, integer = _compiled(_selector, scores.dtype, _dtype_of(excluded))
    bits, shape = scores.view(integer), (len(scores), k)
    best, columns = np.empty(shape, integer), np.empty(shape, np.int64)
    threads.share(
        lambda rows: kernel(bits[rows], _rows_of(excluded, rows), best[rows], columns[rows]),
        len(scores),
        _grain(scores.shape[1] + _WORK_OF_A_PLACE * k),
    )
    return best.view(scores.dtype), columns


def count_around(
    scores: np.ndarray, excluded: np.ndarray | None, pivots: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    kernel, integer = _compiled(_counter, scores.dtype, _dtype_of(excluded))
    bits, pivots = scores.view(integer), pivots.astype(scores.dtype).view(integer)
    counts = np.zeros((3, *pivots.shape), np.int64)
    threads.share(
        lambda rows: kernel(
            bits[rows], _rows_of(excluded, rows), pivots[rows], limits[rows], counts[:, rows]
        ),
        len(scores),
        _grain(scores.shape[1] * (1 + pivots.shape[1] // 2)),
    )
    return counts


def mask_pair(test: Any, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.empty((2, *x.shape), bool)
    _masker(test)(x.ravel(), first.ravel(), second.ravel())
    return first, second


@functools.cache
def _masker(test: Any) -> Any:
    test, floor = numba.njit(test), numba.njit(lambda x: np.floor(x))

    def fill(values: Any, first: Any, second: Any) -> None:
        for index in range(len(values)):
            first[index], second[index] = test(values[index], floor)

    return numba.njit(fill, nogil=True)


def _rows_of(excluded: np.ndarray | None, rows: slice) -> np.ndarray | None:
    return None if excluded is None else excluded[rows]


def _dtype_of(excluded: np.ndarray | None) -> np.dtype | None:
    return None if excluded is None else excluded.dtype


def _grain(work_of_a_row: int) -> int:
    return _WORK_OF_A_THREAD // work_of_a_row or 1


def _matrix_of(kind: Any) -> Any:
    return numba.types.Array(numba.from_dtype(kind), 2, "A", readonly=True)


@functools.cache
def _compiled(make: Any, dtype: np.dtype, exclusion: np.dtype | None) -> tuple[Any, Any]:
    """One kernel for any layout of the arrays, and the integer type that it reads."""
    integer = np.dtype(f"int{8 * dtype.itemsize}").type
    infinity = np.array(np.inf, dtype).view(integer).item()
    magnitude_bits = np.iinfo(integer).max

    @numba.njit
    def key_of(bits: Any, is_excluded: Any, key_if_excluded: Any) -> Any:
        magnitude = integer(bits & magnitude_bits)
        key = integer(-magnitude) if bits <= integer(infinity + ~magnitude_bits) else magnitude
        return integer(key_if_excluded) if is_excluded & (key <= integer(infinity)) else key

    mask_of = _marked if exclusion == np.int64 else _row
    loop, *rest = make(integer, infinity, key_of, mask_of)
    inputs = _matrix_of(integer), numba.none if exclusion is None else _matrix_of(exclusion)
    return numba.njit((*inputs, *rest), nogil=True, error_model="numpy")(loop), integer


@numba.njit
def _row(matrix: Any, row: int, width: int) -> Any:
    return None if matrix is None else np.ascontiguousarray(matrix[row])


@numba.njit
def _marked(columns: Any, row: int, width: int) -> Any:
    """One row's mask, which stays in cache. A fresh one for the batch takes 1 to 20 ms."""
    mask = np.zeros(width + 1, np.bool_)  # The last entry takes the padding.
    for column in columns[row]:
        mask[column] = True
    return mask


@numba.njit
def _is_set(mask: Any, column: Any) -> Any:
    return False if mask is None else mask[column]


def _selector(integer: Any, infinity: int, key_of: Any, mask_of: Any) -> tuple[Any, ...]:
    below_all = np.iinfo(integer).min

    @_inlined
    def maximum(row: Any, mask: Any, start: int, size: int) -> Any:
        best = integer(below_all)
        for offset in range(size):
            column = _unsigned(start + offset)
            best = max(best, key_of(row[column], _is_set(mask, column), -infinity))
        return best

    def select_rows(bits: Any, excluded: Any, best: Any, found: Any) -> None:
        width, k = bits.shape[1], found.shape[1]
        size = 128 if width >= 1024 * k else 64  # LLVM unrolls 32 and then uses no SIMD.
        whole = width // size
        maxima = np.empty(whole + 1, integer)
        keys, columns = np.empty(k, integer), np.empty(k, np.int64)
        for index in range(len(bits)):
            row, mask = _row(bits, index, width), mask_of(excluded, index, width)
            for block in range(whole):  # A size that is a constant halves the time.
                if size == 128:
                    maxima[block] = maximum(row, mask, block * 128, 128)
                else:
                    maxima[block] = maximum(row, mask, block * 64, 64)
            maxima[whole] = maximum(row, mask, whole * size, width - whole * size)

            # The k-th highest maximum is a bound that k scores reach, and few pass.
            _fill(keys, columns, below_all)
            if whole >= k:
                for block in range(whole):
                    if maxima[block] > keys[0]:
                        _replace_worst(keys, columns, k, maxima[block], block)
                _fill(keys, columns, keys[0] - 1)
            for block in range(whole + 1):
                if maxima[block] > keys[0]:
                    for column in range(block * size, min(width, block * size + size)):
                        place = _unsigned(column)
                        key = key_of(row[place], _is_set(mask, place), -infinity)
                        if key > keys[0]:
                            _replace_worst(keys, columns, k, key, column)
            for rank in range(k - 1, -1, -1):
                best[index, rank] = keys[0] if keys[0] >= 0 else below_all - keys[0]  # As bits.
                found[index, rank] = columns[0]
                _replace_worst(keys, columns, rank, keys[rank], columns[rank])

    return select_rows, numba.from_dtype(integer)[:, :], numba.int64[:, :]


@_inlined
def _fill(keys: Any, columns: Any, key: Any) -> None:
    for slot in range(len(keys)):
        keys[slot], columns[slot] = key, 0


@numba.njit
def _is_worse(key: Any, column: Any, other_key: Any, other_column: Any) -> Any:
    return (key < other_key) | ((key == other_key) & (column > other_column))


@numba.njit
def _replace_worst(keys: Any, columns: Any, size: int, key: Any, column: int) -> None:
    """Replaces the root of a heap whose root is its worst entry."""
    slot, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += _is_worse(keys[child + 1], columns[child + 1], keys[child], columns[child])
        if _is_worse(key, column, keys[child], columns[child]):
            break
        keys[slot], columns[slot] = keys[child], columns[child]
        slot, child = child, 2 * child + 1
    keys[slot], columns[slot] = key, column


def _counter(integer: Any, infinity: int, key_of: Any, mask_of: Any) -> tuple[Any, ...]:
    below_all = np.iinfo(integer).min

    def count(bits: Any, excluded: Any, pivots: Any, limits: Any, counts: Any) -> None:
        width, keys = bits.shape[1], np.empty(_COUNTED_AT_ONCE, integer)
        for index in range(len(bits)):
            row, mask = _row(bits, index, width), mask_of(excluded, index, width)
            for start in range(0, width, _COUNTED_AT_ONCE):
                size, best = min(_COUNTED_AT_ONCE, width - start), integer(below_all)
                for offset in range(size):
                    column = _unsigned(start + offset)
                    key = key_of(row[column], _is_set(mask, column), below_all)
                    keys[_unsigned(offset)], best = key, max(best, key)
                if best > infinity:
                    counts[0, index] = 1
                for item in range(pivots.shape[1]):
                    pivot = key_of(pivots[index, item], False, below_all)
                    if best < pivot or limits[index, item] < 0:
                        continue
                    higher, equal = np.int32(0), np.int32(0)
                    for offset in range(size):
                        higher = np.int32(higher + (keys[_unsigned(offset)] > pivot))
                    for offset in range(min(size, limits[index, item] - start)):
                        equal = np.int32(equal + (keys[_unsigned(offset)] == pivot))
                    counts[1, index, item] += higher
                    counts[2, index, item] += equal

    return count, _matrix_of(integer), _matrix_of(np.int64), numba.int64[:, :, :]
