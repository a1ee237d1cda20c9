"""Lists, NumPy arrays and SciPy matrices, before they reach the backend."""

import itertools
from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from .._backend import containers, ops
from .._options import refuse


def to_array(argument: str, x: Any) -> np.ndarray | None:
    """`x` as an array, or `None` if its rows are uneven."""
    refuse_masked(argument, x)
    try:
        array = containers.foreign_to_numpy(x)
    except ValueError:  # NumPy's answer to rows of different lengths.
        return None
    if array.dtype != object:
        return array
    if array.size and isinstance(array.flat[0], Sized) and not _is_text(array.flat[0]):
        return None
    array = np.array(array.tolist())
    if array.dtype == object:
        refuse(argument, "numbers that fit in 64 bits", f"{type(x).__name__} of objects")
    return array


def refuse_masked(argument: str, x: Any) -> None:
    if _holds_masked([x]):
        remedy = "Pad ids with `.filled(-1)`, and give masked rows a weight of 0."
        refuse(argument, "a plain array", "a masked array", remedy)


def _holds_masked(items: list[Any]) -> bool:
    """Looks through nested lists level by level, as NumPy drops a mask at any depth."""
    if not any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, items))):
        return False
    deeper: list[Any] = []
    for item in items:
        if isinstance(item, list | tuple):
            deeper += item
        elif np.ma.is_masked(item):
            return True
        elif isinstance(item, np.ndarray) and item.dtype == object:
            deeper += item.ravel().tolist()
    return _holds_masked(deeper)


def _is_text(x: object) -> bool:
    return isinstance(x, str | bytes)


def narrow_integers(argument: str, array: np.ndarray, dtype: str | None = None) -> np.ndarray:
    """Wide integers in the backend's id dtype, where Keras would let them wrap."""
    dtype = dtype or ops.widest_id_dtype
    if array.dtype.kind not in "iu" or np.can_cast(array.dtype, "int32") or array.dtype == dtype:
        return array
    if not fits(array, dtype):
        refuse(
            argument,
            f"within the {dtype} range of this backend's ids",
            f"values from {array.min()} to {array.max()}",
            "Map them to a compact range first, as `np.unique(ids, return_inverse=True)` does.",
        )
    return array.astype(dtype)


def fits(integers: np.ndarray, dtype: str) -> bool:
    limits = np.iinfo(dtype)
    return bool(limits.min <= integers.min(initial=0) and integers.max(initial=0) <= limits.max)


def flatten_rows(argument: str, rows: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The entries of uneven rows end to end, and the length of each row."""
    rows = [row if isinstance(row, list | tuple) else _as_list(argument, row) for row in rows]
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    entries = to_array(argument, list(itertools.chain.from_iterable(rows)))
    if entries is None:
        refuse(argument, "uneven in its last axis only", "lists that are uneven further up")
    return (entries if entries.size else entries.astype(np.int32)), lengths


def _as_list(argument: str, row: Any) -> Any:
    if isinstance(row, set | frozenset | range):
        return list(row)
    refuse_masked(argument, row)
    return np.atleast_1d(containers.foreign_to_numpy(row)).tolist()


def matrix_rows(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns and values of a SciPy matrix's nonzero entries, and row lengths."""
    rows = matrix.tocsr(copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows.indices, rows.data, np.diff(rows.indptr)


def spread(entries: np.ndarray, lengths: np.ndarray, width: int, padding: Any) -> np.ndarray:
    """Lays `entries` out as rows of the given lengths, padded to `width`."""
    padded = np.full((len(lengths), width, *entries.shape[1:]), padding, entries.dtype)
    padded[np.arange(width) < lengths[:, None]] = entries
    return padded


def roomy_width(lengths: np.ndarray) -> int:
    """The next power of two, so that a stream of uneven batches compiles few shapes."""
    return 1 << (int(lengths.max(initial=1)) - 1).bit_length()


def fill_uneven(argument: str, x: Any, row_axes: int, roomy: bool) -> containers.Filled:
    """Nested lists whose first `row_axes` levels are even and whose rows are not."""
    shape, rows = [len(x)], list(x)
    for _ in range(row_axes - 1):
        sizes = {len(row) if isinstance(row, Sized) else None for row in rows}
        if len(sizes) > 1 or None in sizes:
            refuse(
                argument,
                "uneven in its lists of ids only",
                "sequences of different lengths",
                "Pad the sequences, and give the padded steps a weight of 0.",
            )
        shape.append(len(rows[0]))
        rows = list(itertools.chain.from_iterable(rows))
    entries, lengths = flatten_rows(argument, rows)
    width = roomy_width(lengths) if roomy else int(lengths.max(initial=0))
    values, present = (
        spread(flat, lengths, width, np.zeros((), flat.dtype)).reshape(
            *shape, width, *entries.shape[1:]
        )
        for flat in (entries, np.ones(entries.shape, bool))
    )
    return containers.Filled(values, present, ragged=True)
