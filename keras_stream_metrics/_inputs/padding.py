"""Helpers that turn labels as users hold them into one rectangular array."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from .._backend import containers
from .._options import integer
from . import host

_LARGEST_FLOAT32_ID = 2**24 - 1


def pad_labels(rows: Any, width: int | None = None) -> np.ndarray:
    """Pads id lists with -1, the form that survives `fit` on every backend.

    Args:
        rows: A list of ids for each row, or a SciPy sparse matrix whose positive
            entries mark each row's labels.
        width: The number of columns; by default the longest row's length.

    Returns:
        An int32 array `[rows, width]`. Larger ids give int64 where the backend has it.

    Raises:
        ValueError: If a row is longer than `width`, an id is fractional or too large, or
            `rows` is a dict, a table of several columns or a dense multi-hot matrix.

    Examples:
        >>> ksm.pad_labels([[3, 1], [], [0]])
        array([[ 3,  1],
               [-1, -1],
               [ 0, -1]], dtype=int32)
    """
    ids, values, lengths = _read("rows", rows)
    if values is not None and not (values > 0).all():
        raise ValueError(
            "`rows` must be a matrix of positive entries, but some are negative or NaN. Use "
            "`pack_labels`, which takes a negative grade as not relevant."
        )
    longest = int(lengths.max(initial=0))
    if width is not None and integer("width", width, minimum=1) < longest:
        raise ValueError(
            f"`width` must be at least the longest row's {longest} ids. Received: {width}."
        )
    return host.spread(ids, lengths, width or max(longest, 1), -1)


def pack_labels(ids: Any, grades: Any = None, exclude: Any = None) -> np.ndarray:
    """Builds (id, grade) pairs, which carry grades and exclusions through `compile`.

    Args:
        ids: A list of ids for each row, padded or not, or a SciPy sparse matrix.
        grades: A grade for each id; by default 1, or the matrix's entries. A negative
            grade here means not relevant.
        exclude: Ids to leave out of each row's ranking, in any form that `ids` takes.

    Returns:
        An array `[rows, width, 2]`: int32 if the grades are whole, otherwise float32.

    Raises:
        ValueError: If the arguments do not line up, or an id would be rounded.

    Examples:
        >>> ksm.pack_labels([[3], [0, 2]], grades=[[2], [1, 3]], exclude=[[1], []]).tolist()
        [[[3, 2], [1, -1]], [[0, 1], [2, 3]]]
    """
    flat_ids, flat_grades, lengths = _read("ids", ids)
    if grades is not None:
        flat_grades, grade_lengths = _flatten("grades", grades)
        if not np.array_equal(grade_lengths, lengths):
            raise ValueError("`grades` must have one grade for each of `ids`, row by row.")
    if flat_grades is None:
        flat_grades = np.ones(len(flat_ids), np.int32)
    flat_grades = np.where(flat_ids < 0, 0, flat_grades)
    if not np.isfinite(flat_grades).all():
        raise ValueError("`grades` must be finite, but some are NaN or infinite.")
    flat_grades = np.maximum(flat_grades, 0)

    excluded, _, counts = _read("exclude", exclude) if exclude is not None else _no_ids(lengths)
    if len(counts) != len(lengths):
        raise ValueError(
            f"`exclude` must have a list for each of the {len(lengths)} rows. "
            f"Received: {len(counts)} lists."
        )

    dtype = np.result_type(flat_ids, excluded)
    if (flat_grades % 1).any() or not host.fits(flat_grades, "int32"):
        dtype = np.dtype(np.float32)
        largest = max(flat_ids.max(initial=0), excluded.max(initial=0))
        if largest > _LARGEST_FLOAT32_ID:
            raise ValueError(
                f"Ids must be at most {_LARGEST_FLOAT32_ID} beside fractional grades, which need "
                f"float32. Received: {largest}. Scale the grades to whole numbers, and "
                "`min_grade` with them. That scales DCG too, and changes exponential gains."
            )

    totals = lengths + counts
    column = np.arange(totals.max(initial=1))
    packed = np.full((len(lengths), len(column), 2), (-1, 0), dtype)
    is_label = column < lengths[:, None]
    packed[is_label] = np.stack([flat_ids, flat_grades], axis=1)
    packed[~is_label & (column < totals[:, None])] = np.stack(
        [excluded, np.where(excluded < 0, 0, -1)], axis=1
    )
    return packed


def _no_ids(lengths: np.ndarray) -> tuple[np.ndarray, None, np.ndarray]:
    return np.zeros(0, np.int32), None, np.zeros_like(lengths)


def _flatten(argument: str, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(rows, Mapping | Set | str) or len(getattr(rows, "columns", ())) > 1:
        raise ValueError(
            f"`{argument}` must have one list for each row, in the order of the predictions. "
            f"Received: a {type(rows).__name__}. From a dict, pass `[lists[key] for key in keys]`. "
            "From a table, pass one column of lists, or `to_numpy()` if its rows are the lists."
        )
    sparse = containers.sparse_entries(rows)
    filled = containers.fill(rows) if sparse is None else host.fill_sparse(sparse, as_lists=True)
    if filled is not None:
        values, present = map(containers.to_numpy, filled[:2])
        return values[present], present.sum(axis=-1)
    rows = host.to_host(host.without_frame(rows))
    if isinstance(rows, np.ndarray) and rows.dtype != object and rows.ndim in (1, 2):
        host.refuse_masked(argument, rows)
        return rows.ravel(), np.full(len(rows), rows.shape[1] if rows.ndim == 2 else 1)
    entries, lengths = host.flatten_rows(argument, rows)
    if entries.ndim != 1:
        raise ValueError(
            f"`{argument}` must have one list of numbers for each row, not nested lists."
        )
    return entries, lengths


def _read(argument: str, rows: Any) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """All ids end to end, a matrix's values for them, and the length of each row."""
    values = None
    if containers.is_scipy_matrix(rows):
        ids, values, lengths = host.matrix_rows(argument, rows)
    else:
        ids, lengths = _flatten(argument, rows)
        if ids.dtype == bool or (
            host.kind_of(ids) in "iuf" and _looks_multi_hot(ids, lengths, rows)
        ):
            raise ValueError(
                f"`{argument}` must hold integer ids, but looks like a multi-hot matrix or a "
                "mask. Pass `scipy.sparse.csr_array(matrix > 0)`, or `[np.flatnonzero(row > 0) "
                "for row in matrix]`."
            )
    if host.kind_of(ids) == "f":
        if not (exact := host.are_exact_ids(ids)).all():
            raise ValueError(
                f"`{argument}` must be whole ids that {ids.dtype} holds exactly. "
                f"Received: {ids[~exact][0]}."
            )
        ids = ids.astype(np.int64)
    if ids.dtype.kind not in "iu":
        raise ValueError(
            f"`{argument}` must hold integer ids. Received: dtype {ids.dtype}. Map the labels "
            "to ids first."
        )
    if host.fits(ids, "int32"):
        return ids.astype(np.int32), values, lengths
    return host.narrow_integers(argument, ids), values, lengths


def _looks_multi_hot(ids: np.ndarray, lengths: np.ndarray, rows: Any) -> bool:
    """Lists of the ids 0 and 1 have no need of a third place. A sparse matrix stores only 1s."""
    if ids.max(initial=0) > 1:
        return False
    if containers.sparse_entries(rows) is not None:
        return bool(len(ids) > 1 and (ids == 1).all())
    place = np.arange(len(ids)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return bool((ids[place > 1] >= 0).any())
