"""Refuses arguments whose shapes fit, but which show that they mean something else."""

import itertools
from typing import Any

import numpy as np

from .._backend import containers
from . import host
from .embeddings import EmbeddingScores


def check_batch(y_true: Any, y_pred: Any, exclude: Any) -> None:
    for name, x in ("y_true", y_true), ("exclude", exclude):
        names = getattr(x, "column_names", getattr(x, "columns", ())) if host.is_frame(x) else ()
        is_table = len(names) > 1 and all(isinstance(column, str) for column in names)
        if is_table and len(names) not in getattr(y_pred, "shape", [0, len(names)])[1:]:
            raise ValueError(
                f"`{name}` is a table with the columns {list(names)[:5]}, which would all be read "
                "as item ids. Pass one column, with an id or a list of ids for each row of "
                "`y_pred`. If every column does hold item ids, pass `np.asarray(table)`."
            )
    ranks_itself = isinstance(y_pred, EmbeddingScores) and y_pred.queries is y_pred.items
    may_find_itself = ranks_itself and exclude is None and containers.is_scipy_matrix(y_true)
    if may_find_itself and (y_true.diagonal() > 0).all():
        raise ValueError(
            "Each query is also an item and its own label, so it would find itself first. "
            "Pass `exclude=np.arange(len(queries))`, or `exclude=[[-1]]` to let it."
        )


def check_order(**arguments: Any) -> None:
    """Rows go by position. Two orders of one pandas index show that they do not line up."""
    indexed = {name: x.index for name, x in arguments.items() if hasattr(x, "iloc")}
    for (name, index), (other, theirs) in itertools.pairwise(indexed.items()):
        if len(index) == len(theirs) and not index.equals(theirs) and index.isin(theirs).all():
            raise ValueError(
                f"`{name}` and `{other}` have the same pandas index in different orders, but rows "
                "go by position. Line them up with `.reindex`. If their positions do match, pass "
                "`.to_numpy()`."
            )


def check_query_ids(ids: np.ndarray) -> None:
    if any(isinstance(x, float) and x % 1 for x in ids[:100].tolist()):
        raise ValueError(
            f"`queries` must be ids. Received: fractions such as {ids[:3].tolist()}. The columns "
            "are the query ids, the grades and the scores, in that order."
        )


def check_not_swapped(grades: np.ndarray, name: str, scores: np.ndarray) -> None:
    """Integer scores beside fractional grades are most likely each other."""
    are_integers = all(isinstance(x, int | np.integer) for x in scores[:100].tolist())
    if len(scores) and are_integers and (grades % 1).any():
        raise ValueError(
            f"`{name}` holds integers and the grades hold fractions, so they look swapped. The "
            "grades come before the scores. If they did, cast the scores to float."
        )
