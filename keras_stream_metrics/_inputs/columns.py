"""Flat columns of a table, from NumPy, pandas, polars, pyarrow or a list."""

import contextlib
import itertools
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from .._backend import containers
from . import host


def column(name: str, x: Any) -> np.ndarray:
    """Of any type. NumPy would make a list's numbers into text, and its tuples into rows."""
    if isinstance(x, list | tuple | range):
        return np.fromiter(x, object, len(x))
    host.refuse_masked(name, x)
    array = np.zeros(()) if isinstance(x, Mapping | Set | str) else containers.to_numpy(x)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise ValueError(
            f"`{name}` must be one column, with a value for each row. Received: a "
            f"{type(x).__name__} of shape {array.shape}. From a table, pass `table[column]`."
        )
    return array


def numbers(name: str, x: Any) -> np.ndarray:
    """A column of floats that are no less precise than it was."""
    array = column(name, x)
    if array.dtype == object and not any(issubclass(x, str | bytes) for x in set(map(type, array))):
        with contextlib.suppress(TypeError, ValueError):  # What is no number is refused below.
            array = array.astype(np.float64)
    _refuse_missing(name, _are_missing(array))
    if array.dtype.kind not in "biufV":
        raise ValueError(
            f"`{name}` must hold numbers. Received: {array[:3].tolist()}. Convert them, and check "
            "the order of the arguments."
        )
    is_single = array.dtype.kind == "V" or np.can_cast(array.dtype, np.float32)  # "V" is bfloat16.
    return array.astype(np.float32 if is_single else np.float64, copy=False)


def factorize(name: str, x: Any, takes_none: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, in order if they have one, and the place of each row's among them."""
    array = column(name, x)
    if array.dtype.kind in "OUST":  # Sorting text takes ten times as long as hashing it.
        values = array.tolist()
        distinct = list(dict.fromkeys(values))
        with contextlib.suppress(TypeError):
            distinct = sorted(distinct)
        places = dict(zip(distinct, itertools.count()))
        codes = np.fromiter(map(places.__getitem__, values), np.int64, len(values))
        found = np.fromiter(distinct, object, len(distinct))
    elif array.dtype.kind == "i" and len(array) and 0 <= array.min() <= array.max() < len(array):
        is_held = np.bincount(array) > 0  # Counting takes a tenth of the time of a sort.
        found, codes = np.flatnonzero(is_held).astype(array.dtype), (is_held.cumsum() - 1)[array]
    else:
        found, codes = np.unique(array, return_inverse=True)
    missing = _are_missing(found)
    if takes_none:
        missing &= np.array([x is not None for x in found], bool)
    _refuse_missing(name, missing[codes] if missing.any() else missing)
    return found, codes


def _are_missing(array: np.ndarray) -> np.ndarray:
    if array.dtype != object:
        return np.asarray(array != array)
    # A comparison with pandas's NA has no truth value.
    return np.array([x is None or type(x).__name__ == "NAType" or x != x for x in array], bool)


def _refuse_missing(name: str, missing: np.ndarray) -> None:
    if missing.any():
        raise ValueError(
            f"`{name}` has a missing value in row {missing.argmax()}. Fill it in, or drop the row."
        )
