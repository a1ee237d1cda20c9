"""Helpers that turn labels as users hold them into one rectangular array."""

from typing import Any

import numpy as np

from .._backend import containers
from .._options import integer, refuse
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
        ValueError: If a row is longer than `width`, or an id is fractional or too large.

    Example:
        >>> ksm.pad_labels([[3, 1], [], [0]])
        array([[ 3,  1],
               [-1, -1],
               [ 0, -1]], dtype=int32)
    """
    ids, values, lengths = _read("rows", rows)
    if values is not None and not (values > 0).all():
        refuse(
            "rows",
            "a matrix of positive entries",
            "negative or NaN entries",
            "Use `pack_labels` to keep grades.",
        )
    longest = int(lengths.max(initial=0))
    if width is not None and integer("width", width, minimum=1) < longest:
        refuse("width", f"at least the longest row's {longest} ids", width, "Leave it out.")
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

    Example:
        >>> ksm.pack_labels([[3], [0, 2]], grades=[[2], [1, 3]], exclude=[[1], []]).tolist()
        [[[3, 2], [1, -1]], [[0, 1], [2, 3]]]
    """
    flat_ids, flat_grades, lengths = _read("ids", ids)
    if grades is not None:
        flat_grades, grade_lengths = _flatten("grades", grades)
        if not np.array_equal(grade_lengths, lengths):
            refuse("grades", "one grade for each of `ids`", "rows of other lengths")
    if flat_grades is None:
        flat_grades = np.ones(len(flat_ids), np.int32)
    flat_grades = np.where(flat_ids < 0, 0, flat_grades)
    if not np.isfinite(flat_grades).all():
        refuse("grades", "finite", "NaN or infinity")
    flat_grades = np.maximum(flat_grades, 0)

    excluded, _, counts = _read("exclude", exclude) if exclude is not None else _no_ids(lengths)
    if len(counts) != len(lengths):
        refuse("exclude", f"a list for each of the {len(lengths)} rows", f"{len(counts)} lists")

    dtype = np.result_type(flat_ids, excluded)
    if (flat_grades % 1).any() or not host.fits(flat_grades, "int32"):
        dtype = np.dtype(np.float32)
        largest = max(flat_ids.max(initial=0), excluded.max(initial=0))
        if largest > _LARGEST_FLOAT32_ID:
            refuse(
                "ids",
                f"at most {_LARGEST_FLOAT32_ID} beside fractional grades, which need float32",
                largest,
                "Scale the grades to whole numbers.",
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
    if isinstance(rows, np.ndarray) and rows.dtype != object and rows.ndim in (1, 2):
        host.refuse_masked(argument, rows)
        return rows.ravel(), np.full(len(rows), rows.shape[1] if rows.ndim == 2 else 1)
    if (filled := containers.fill(rows)) is not None:
        values, present = map(containers.foreign_to_numpy, filled[:2])
        return values[present], present.sum(axis=1)
    entries, lengths = host.flatten_rows(argument, rows)
    if entries.ndim != 1:
        refuse(argument, "a list of numbers for each row", "lists nested deeper")
    return entries, lengths


def _read(argument: str, rows: Any) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """All ids end to end, a matrix's values for them, and the length of each row."""
    values = None
    if containers.is_scipy_matrix(rows):
        ids, values, lengths = host.matrix_rows(rows)
    else:
        ids, lengths = _flatten(argument, rows)
    if ids.dtype.kind == "f":
        exact = (ids == np.floor(ids)) & (np.abs(ids) < 2.0 ** (np.finfo(ids.dtype).nmant + 1))
        if not exact.all():
            refuse(argument, f"whole ids that {ids.dtype} holds exactly", ids[~exact][0])
        ids = ids.astype(np.int64)
    if ids.dtype.kind not in "iu":
        refuse(argument, "integer ids", f"dtype {ids.dtype}", "Map the labels to ids first.")
    if host.fits(ids, "int32"):
        return ids.astype(np.int32), values, lengths
    return host.narrow_integers(argument, ids), values, lengths
