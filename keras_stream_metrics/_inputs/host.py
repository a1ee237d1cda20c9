"""Lists, arrays, columns of tables and sparse matrices, before they reach the backend."""

import itertools
import math
from collections.abc import Iterable, Sized
from typing import Any

import ml_dtypes
import numpy as np

from .._backend import containers, runtime
from .._backend.containers import Entries, Filled


def is_frame(x: Any) -> bool:
    return type(x).__module__.partition(".")[0] in ("pandas", "polars", "pyarrow")


def without_frame(x: Any) -> Any:
    """A pandas, polars or pyarrow object as an array. Anything else is left as it is."""
    if not is_frame(x):
        return x
    array = np.asarray(x)
    is_one_column_of_lists = array.shape[1:] == (1,) and array.size and _is_list(array.flat[0])
    return array[:, 0] if is_one_column_of_lists else array


def to_host(x: Any) -> Any:
    """A dense tensor as an array of its dtype, which a list of its values would lose."""
    return containers.to_numpy(x) if _is_tensor(x) else x


def _is_tensor(x: Any) -> bool:
    """Of any framework. NumPy's arrays and scalars have a device too."""
    return hasattr(x, "device") and not isinstance(x, (np.ndarray, np.generic))


def kind_of(array: np.ndarray) -> str:
    """NumPy's letter for the dtype, but "f" for bfloat16, which it files with records."""
    return "f" if "float" in array.dtype.name else array.dtype.kind


def to_array(argument: str, x: Any) -> np.ndarray | None:
    """`x` as an array, or `None` if its rows are uneven."""
    refuse_masked(argument, x)
    if isinstance(x, list) and x and _is_tensor(x[0]):  # NumPy cannot read every tensor.
        x = [to_host(row) for row in x]
    try:
        array = containers.to_numpy(x)
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError:  # NumPy's answer to rows of different lengths.
        return None
    if array.dtype != object:
        return array
    if _is_list(array.flat[0]) and array.ndim:
        return None
    kinds = ", ".join(sorted({type(item).__name__ for item in array.flat}))
    raise ValueError(
        f"`{argument}` must hold numbers that fit in 64 bits, with none missing. "
        f"Received: a {type(x).__name__} of {kinds}."
    )


def _is_list(x: object) -> bool:
    return isinstance(x, Sized) and not isinstance(x, str | bytes)


def refuse_masked(argument: str, x: Any) -> None:
    if _holds_masked([x]):
        raise ValueError(
            f"`{argument}` is or holds a masked array, whose mask would be lost. Pad ids with "
            "`.filled(-1)`, and give masked rows a weight of 0."
        )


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


def narrow_integers(argument: str, array: np.ndarray) -> np.ndarray:
    """Wide integers in the backend's id dtype, where Keras would let them wrap."""
    dtype = runtime.widest_id_dtype
    if array.dtype.kind not in "iu" or np.can_cast(array.dtype, "int32") or array.dtype == dtype:
        return array
    if not fits(array, dtype):
        raise ValueError(
            f"`{argument}` must be within the {dtype} range of this backend's ids. Received: "
            f"values from {array.min()} to {array.max()}. Number the ids from 0, as "
            "`np.unique(ids, return_inverse=True)` does."
        )
    return array.astype(dtype)


def are_exact_ids(floats: np.ndarray) -> np.ndarray:
    """Which are whole, and too small to be a neighbouring id that their dtype has rounded."""
    first_inexact = 2.0 ** (ml_dtypes.finfo(floats.dtype).nmant + 1)
    return np.asarray((floats == np.floor(floats)) & (np.abs(floats) < first_inexact))


def fits(integers: np.ndarray, dtype: str) -> bool:
    limits = np.iinfo(dtype)
    return bool(limits.min <= integers.min(initial=0) and integers.max(initial=0) <= limits.max)


def flatten_rows(argument: str, rows: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The entries of uneven rows end to end, and the length of each row."""
    rows = [row if type(row) in (list, np.ndarray) else to_host(row) for row in rows]
    if rows and all(
        type(row) is np.ndarray and row.ndim == 1 and row.dtype != object for row in rows
    ):
        filled = [row for row in rows if len(row)] or [np.zeros(0, np.int32)]
        return np.concatenate(filled), np.fromiter(map(len, rows), np.int64, len(rows))
    rows = [row if isinstance(row, list | tuple) else _as_list(argument, row) for row in rows]
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    entries = to_array(argument, list(itertools.chain.from_iterable(rows)))
    if entries is None:
        raise ValueError(f"`{argument}` may be uneven in its last axis only.")
    return (entries if entries.size else entries.astype(np.int32)), lengths


def _as_list(argument: str, row: Any) -> Any:
    if isinstance(row, set | frozenset | range):
        return list(row)
    refuse_masked(argument, row)
    return np.atleast_1d(containers.to_numpy(row)).tolist()


def is_uneven(x: Any) -> bool:
    """Whether it is lists of different lengths, or a column of a table that holds lists."""
    is_column = isinstance(x, np.ndarray) and x.dtype == object and x.ndim == 1
    is_structure = type(x) is tuple and any(hasattr(item, "shape") for item in x)
    if is_structure or not (is_column or isinstance(x, list | tuple)) or not all(map(_is_list, x)):
        return False
    return all(getattr(row, "shape", True) for row in x) and len(set(map(len, x))) > 1


def matrix_rows(
    argument: str, matrix: Any, keep_zeros: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns and values of a SciPy matrix's entries, and row lengths."""
    if matrix.ndim != 2:
        raise ValueError(
            f"`{argument}` must be a matrix `[rows, classes]`. Received: a sparse array of shape "
            f"{matrix.shape}. Reshape it to two axes."
        )
    rows = matrix.tocsr()
    drops_zeros = not (keep_zeros or rows.data.all())
    if drops_zeros or not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
        if not keep_zeros:
            rows.eliminate_zeros()
    return rows.indices, rows.data, np.diff(rows.indptr)


def entry_rows(entries: Entries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same of a sparse tensor, whose leading axes are all rows. Repeats are summed."""
    indices, stored, shape = entries
    places, inverse = np.unique(np.ravel_multi_index(indices.T, shape), return_inverse=True)
    values = np.zeros(len(places), stored.dtype)
    np.add.at(values, inverse, stored)
    rows, columns = np.divmod(places, shape[-1])
    return columns, values, np.bincount(rows, minlength=math.prod(shape[:-1]))


def spread(entries: np.ndarray, lengths: np.ndarray, width: int, padding: Any) -> np.ndarray:
    """Lays `entries` out as rows of the given lengths, padded to `width`."""
    padded = np.full((len(lengths), width, *entries.shape[1:]), padding, entries.dtype)
    padded[np.arange(width) < lengths[:, None]] = entries
    return padded


def roomy_width(lengths: np.ndarray) -> int:
    """The next power of two, so that a stream of uneven batches compiles few shapes."""
    return 1 << (int(lengths.max(initial=1)) - 1).bit_length()


def list_entries(
    columns: np.ndarray, values: np.ndarray, lengths: np.ndarray, shape: tuple[int, ...]
) -> Filled:
    """A sparse tensor of that shape as a short list of entries for each row."""
    width = roomy_width(lengths)
    columns, values = (
        spread(flat, lengths, width, padding).reshape(*shape[:-1], width)
        for flat, padding in ((columns, -1), (values, 0))
    )
    return Filled(values, columns >= 0, columns=columns, width=shape[-1])


def fill_sparse(entries: Entries, as_lists: bool) -> Filled:
    (columns, values, lengths), shape = entry_rows(entries), entries.shape
    if as_lists:
        return list_entries(columns, values, lengths, shape)
    places = np.repeat(np.arange(len(lengths)), lengths) * shape[-1] + columns
    dense, present = np.zeros(shape, values.dtype), np.zeros(shape, bool)
    dense.flat[places], present.flat[places] = values, True
    return Filled(dense, present)


def fill_uneven(argument: str, x: Any, row_axes: int, roomy: bool) -> Filled:
    """Nested lists whose first `row_axes` levels are even and whose rows are not."""
    shape, rows = [len(x)], list(x)
    for _ in range(row_axes - 1):
        sizes = {len(row) if isinstance(row, Sized) else None for row in rows}
        if len(sizes) > 1 or None in sizes:
            raise ValueError(
                f"`{argument}` holds sequences of different lengths, but only its lists of ids "
                "may be uneven. Pad the sequences, and give the padded steps a weight of 0."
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
    return Filled(values, present, ragged=True)
