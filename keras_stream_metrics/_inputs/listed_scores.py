"""Sparse and uneven scores, and the labels and exclusions that go with them."""

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np

from .._backend import containers, runtime
from . import host, numbering
from .uneven import Uneven

# The class count of uneven lists, each of which has its own. One number saves compiling anew.
UNEVEN_WIDTH = 2**30


def as_listed(y_true: Any, y_pred: Any, exclude: Any, formats: Collection[Any]) -> Any:
    """The three with the scores as an `Uneven` matrix, or `None` if the scores are dense.

    `formats` are the `label_format` options of the metrics that read them.
    """
    if containers.is_strided(y_pred) or not runtime.is_eager():
        return None
    if (entries := containers.sparse_entries(y_pred)) is not None and len(entries.shape) == 2:
        columns, values, lengths = host.entry_rows(entries)
        return y_true, Uneven(values, lengths, columns, entries.shape[1]), exclude
    if (scores := Uneven.of("y_pred", y_pred)) is None or scores.values.ndim > 1:
        return None
    numbering.check_alike(y_true, y_pred)
    if not len(scores.values):
        scores = dataclasses.replace(scores, values=scores.values.astype(np.float32))
    if scores.columns is not None:
        return y_true, scores, exclude
    labels, left_out = _beside("y_true", y_true, scores), _beside("exclude", exclude, scores)
    if labels is not None and "ids" not in formats and _are_grades(labels, scores, formats):
        y_true = labels.as_matrix(UNEVEN_WIDTH)
    if left_out is not None and left_out.values.dtype == bool:
        exclude = left_out.as_matrix(UNEVEN_WIDTH)
    return y_true, scores.as_matrix(UNEVEN_WIDTH), exclude


def _beside(name: str, x: Any, scores: Uneven) -> Uneven | None:
    """Lists that may have an entry for each score: uneven, or padded to the longest."""
    if x is None or containers.is_scipy_matrix(x) or containers.sparse_entries(x) is not None:
        return None
    if (lists := Uneven.of(name, x)) is not None:
        return lists if len(lists.lengths) == len(scores.lengths) else None
    array, longest = host.to_array(name, host.without_frame(x)), scores.lengths.max(initial=0)
    if array is None or array.ndim != 2 or len(array) != len(scores.lengths):
        return None
    is_grade_like = host.kind_of(array) in "fb" and array.shape[1] > 1
    if array.shape[1] != longest and not is_grade_like:
        return None
    return Uneven(array.ravel(), np.full(len(array), array.shape[1]))


def _are_grades(labels: Uneven, scores: Uneven, formats: Collection[Any]) -> bool:
    if labels.values.ndim > 1:
        return False
    differs = np.flatnonzero(labels.lengths != scores.lengths)
    declared = host.kind_of(labels.values) in "fb" or "dense" in formats
    is_padded = bool((labels.lengths >= scores.lengths.max(initial=0)).all())
    if not len(differs) or (is_padded and declared):
        return True
    if declared or is_padded or 2 * len(differs) < len(scores.lengths):
        row = differs[0]
        raise ValueError(
            "Grades beside uneven scores must have the very same lengths. Received: "
            f"{labels.lengths[row]} labels for {scores.lengths[row]} scores in row {row}. Give "
            'each score a grade. If the labels are positions, pass `label_format="ids"`.'
        )
    return False
