"""One batch of rows to rank, in the one form that every accepted input is brought to."""

from collections.abc import Mapping
from typing import NamedTuple

from .._backend import Tensor, ops
from .._kernels import Exclusion
from .shapes import Rows

DEFAULT_MIN_GRADE = 0.5


class Reading(NamedTuple):
    """The options that say how inputs are read."""

    axis: int
    label_format: str | None  # "one" is an id or a one-hot row, and takes no `exclude`.
    prediction_format: str
    ignore_class: int | None
    negative_grades: str | None


class IdLists(NamedTuple):
    ids: Tensor  # `[rows, labels]`, negative for padding.
    grades: Tensor  # Float32 and not negative, 0 for padding. `None` if every label has grade 1.
    highest_id: Tensor = None  # `[rows]`, of the labels with a positive grade.
    largest_grade: Tensor = None  # `[rows]`, if there are grades.


class DenseGrades(NamedTuple):
    """Labels as large as the scores, which are read where they lie."""

    values: Tensor  # `[rows, classes]` of any dtype. A negative value has the grade 0.
    ignored: Exclusion  # The column that `ignore_class` names.
    # `[rows]`, if they were read already. The count is of `DEFAULT_MIN_GRADE` and up.
    largest_grade: Tensor = None
    count: Tensor = None


class ListedScores(NamedTuple):
    """The stored entries of sparse scores, or uneven lists of scores."""

    values: Tensor  # `[rows, entries]`, padded with -inf.
    ids: Tensor  # Rising, and padded with -1.
    classes: int


class Batch(NamedTuple):
    """The leading axes are flattened into rows."""

    rows: Rows
    scores: Tensor  # `[rows, classes]`, `ListedScores`, `Embeddings`, or `None` beside ids.
    retrieved: Tensor  # `[rows, slots]`, or `None` beside scores.
    classes: int | None  # The width of the scores, if all rows have the same.
    slots: int | None  # The width of the retrieved ids, if it is known and the caller chose it.
    labels: IdLists | DenseGrades
    excluded: Exclusion
    weights: Tensor  # `[rows]`, or `None` if all weigh 1.
    counted: Tensor  # `[rows]`: false for a row that is skipped or weighs 0. `None` if none is.
    evidence: Mapping[str, Tensor]  # `[rows]` for each slot of a fault or a suspicion.
    lengths: Tensor = None  # `[rows]`: the width of each uneven list of scores.


def combined(first: Exclusion, second: Exclusion) -> Exclusion:
    """Leaves out what either does."""
    lists = [part.ids for part in (first, second) if part.ids is not None]
    masks = [part.mask for part in (first, second) if part.mask is not None]
    if len(lists) == 2:
        rows = ops.sizes(lists[ops.shape(lists[0])[0] == 1])[0]
        dtype = max(map(ops.dtype, lists))
        lists = [ops.broadcast_to(ops.cast(x, dtype), (rows, ops.sizes(x)[1])) for x in lists]
        lists = [ops.concatenate(lists, axis=1)]
    mask = masks[0] | masks[1] if len(masks) == 2 else next(iter(masks), None)
    return Exclusion(next(iter(lists), None), mask)
