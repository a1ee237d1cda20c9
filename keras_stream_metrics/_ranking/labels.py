"""The judged items of each row, less the excluded ones, in a list or a dense row."""

from typing import NamedTuple, TypeAlias

from .._backend import Tensor, ops
from .._inputs.batch import Batch
from .._inputs.ids import as_columns, pad_columns, within
from . import id_lists
from .lazy import lazy
from .selection import top_k


class Exclusion(NamedTuple):
    ids: Tensor
    mask: Tensor

    def holds(self, ids: Tensor) -> Tensor | None:
        """Whether each of `ids` is excluded; `None` if nothing ever is."""
        found = None if self.ids is None else id_lists.contains(self.ids, ids)
        if self.mask is None:
            return found
        width = ops.sizes(self.mask)[1]
        masked = ops.take(self.mask, as_columns(ids, width)) & within(ids, width)
        return masked if found is None else found | masked

    def as_mask(self, width: int) -> Tensor | None:
        if self.ids is None:
            return self.mask
        columns = ops.where(within(self.ids, width), as_columns(self.ids, width), -1)
        mask = ops.mark(columns, width)
        return mask if self.mask is None else mask | self.mask


class ListedLabels:
    """Ids `[rows, labels]` and their grades, which are 0 for padding."""

    def __init__(self, ids: Tensor, grades: Tensor, graded: bool, exclusion: Exclusion) -> None:
        if (excluded := exclusion.holds(ids)) is not None:
            ids, grades = ops.where(excluded, -1, ids), ops.where(excluded, 0.0, grades)
        self._ids, self._grades, self._graded = ids, grades, graded
        self.width: int | None = ops.shape(ids)[1]

    @lazy
    def items(self) -> tuple[Tensor, Tensor]:
        """Ids and grades in which each id has a positive grade at most once."""
        if self.width == 1:
            return self._ids, self._grades
        if self._graded:
            return id_lists.distinct_graded(self._ids, self._grades)
        ids = id_lists.distinct(self._ids)
        return ids, ops.cast(ids >= 0, "float32")

    @lazy
    def largest_grade(self) -> Tensor:
        return ops.max(self._grades, axis=1)

    def grades_of(self, ids: Tensor) -> Tensor:
        if self._graded:
            return id_lists.grades_of(self._ids, self._grades, ids)
        return ops.cast(id_lists.contains(self._ids, ids), "float32")

    def scored_items(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The score of each item, and its grade, or 0 for one that has no score."""
        (ids, grades), classes = self.items, scores.shape[1]
        return ops.take(scores, as_columns(ids, classes)), ops.where(ids < classes, grades, 0.0)


class DenseLabels:
    """A grade for every class, `[rows, classes]`."""

    def __init__(self, grades: Tensor, excluded: Tensor | None) -> None:
        self._grades = grades if excluded is None else ops.where(excluded, 0.0, grades)
        self.width: int | None = ops.shape(grades)[1]

    @lazy
    def items(self) -> tuple[Tensor, Tensor]:
        return ops.arange(ops.sizes(self._grades)[1])[None], self._grades

    @lazy
    def largest_grade(self) -> Tensor:
        return ops.max(self._grades, axis=1)

    def grades_of(self, ids: Tensor) -> Tensor:
        width = ops.sizes(self._grades)[1]
        return ops.where(within(ids, width), ops.take(self._grades, as_columns(ids, width)), 0.0)

    def scored_items(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        return scores, self._grades


Labels: TypeAlias = ListedLabels | DenseLabels


def all_labels(batch: Batch, exclusion: Exclusion, excluded_mask: Tensor | None) -> Labels:
    """The batch's labels. `excluded_mask` is `exclusion` over the classes, if at hand."""
    if batch.label_ids is not None:
        return ListedLabels(batch.label_ids, batch.grades, batch.graded, exclusion)
    if excluded_mask is None:
        excluded_mask = exclusion.as_mask(ops.sizes(batch.grades)[1])
    return DenseLabels(batch.grades, excluded_mask)


def leading_labels(batch: Batch, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The ids and grades of each row's best `count` labels, and whether that is all."""
    grades, ids = batch.grades, batch.label_ids
    if ops.shape(grades)[1] is None:
        grades = pad_columns(grades, count + 1, 0.0)
        ids = ids if ids is None else pad_columns(ids, count + 1, -1)
    keys, columns = top_k(grades, count + 1)
    columns = columns[:, :count]
    grades = ops.take(grades, columns)
    ids = columns if ids is None else ops.take(ids, columns)
    return ops.where(grades > 0, ids, -1), grades, ops.all(keys[:, count] <= 0)
