"""The judged items of each row, less the excluded ones, in a list or a dense row."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._backend import Tensor, ops
from .._inputs.batch import Batch
from .._inputs.dense import DenseGrades
from .._inputs.ids import as_columns, pad_columns, within
from . import id_lists
from .lazy import lazy
from .selection import top_k

POSITIVE = 2.0**-126  # The lowest grade above 0: XLA takes a subnormal number for 0.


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
        mask = ops.mark(self.ids_as_columns(width), width)
        return mask if self.mask is None else mask | self.mask

    def ids_as_columns(self, width: int) -> Tensor:
        return ops.where(within(self.ids, width), as_columns(self.ids, width), -1)


class Labels:
    """What both forms offer.

    Attributes:
        graded: Whether grades other than 0 and 1 are possible.
        width: The most labels that a row can hold, if that is known.
    """

    def __init__(self, graded: bool, width: int | None) -> None:
        self.graded, self.width = graded, width
        self._counts: dict[float, Tensor] = {}

    @property
    def items(self) -> tuple[Tensor, Tensor]:
        """Ids and grades in which each id has a positive grade at most once."""
        raise NotImplementedError

    def grades_of(self, ids: Tensor) -> Tensor:
        raise NotImplementedError

    def scored_items(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The score of each item, and its grade, or 0 for one that has no score."""
        raise NotImplementedError

    def any_from(self, min_grade: float) -> Tensor:
        """`[rows]`: whether some item has at least this grade."""
        return self.count_from(min_grade) > 0

    def count_from(self, min_grade: float) -> Tensor:
        """`[rows]`: how many items have at least this grade."""
        min_grade = min_grade if self.graded else max(min_grade, 1.0)
        if min_grade not in self._counts:
            (count,) = self._scan(_count_from, min_grade=min_grade)
            self._counts[min_grade] = ops.cast(count, "float32")
        return self._counts[min_grade]

    def best_grades(self, depth: int | None) -> Tensor:
        """The grades in falling order, at least as deep as asked."""
        return falling(self.items[1], depth)

    def _scan(self, read: Callable[..., Any], **static: Any) -> Any:
        return ops.scan(read, self.items[1], **static)


class ListedLabels(Labels):
    """Ids `[rows, labels]` and their grades, which are 0 for padding."""

    def __init__(self, ids: Tensor, grades: Tensor, graded: bool, exclusion: Exclusion) -> None:
        super().__init__(graded, ops.shape(ids)[1])
        if (excluded := exclusion.holds(ids)) is not None:
            ids, grades = ops.where(excluded, -1, ids), ops.where(excluded, 0.0, grades)
        self._ids, self._grades = ids, grades

    @lazy
    def items(self) -> tuple[Tensor, Tensor]:
        if self.width == 1:
            return self._ids, self._grades
        if self.graded:
            return id_lists.distinct_graded(self._ids, self._grades)
        ids = id_lists.distinct(self._ids)
        return ids, ops.cast(ids >= 0, "float32")

    def grades_of(self, ids: Tensor) -> Tensor:
        if self.graded:
            return id_lists.grades_of(self._ids, self._grades, ids)
        return ops.cast(id_lists.contains(self._ids, ids), "float32")

    def scored_items(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        (ids, grades), classes = self.items, scores.shape[1]
        return ops.take(scores, as_columns(ids, classes)), ops.where(ids < classes, grades, 0.0)

    def any_from(self, min_grade: float) -> Tensor:
        return ops.max(self._grades, axis=1) >= min_grade


class DenseLabels(Labels):
    """A grade for every class. `largest` is each row's highest before exclusion, if at hand."""

    def __init__(self, dense: DenseGrades, graded: bool, excluded: Tensor, largest: Tensor) -> None:
        super().__init__(graded, ops.shape(dense.values)[1])
        self._dense, self._excluded = dense, excluded
        self._largest = largest if excluded is None else None

    @lazy
    def items(self) -> tuple[Tensor, Tensor]:
        grades = self._dense.whole(self._excluded)
        return ops.arange(ops.sizes(grades)[1])[None], grades

    def grades_of(self, ids: Tensor) -> Tensor:
        width = ops.sizes(self._dense.values)[1]
        columns, judged = as_columns(ids, width), within(ids, width)
        if self._excluded is not None:
            judged = judged & ~ops.take(self._excluded, columns)
        return ops.where(judged, self._dense.at(columns), 0.0)

    def scored_items(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        return scores, self.items[1]

    def any_from(self, min_grade: float) -> Tensor:
        return super().any_from(min_grade) if self._largest is None else self._largest >= min_grade

    def best_grades(self, depth: int | None) -> Tensor:
        return ops.maximum(self._scan(_falling, depth=depth)[0], 0.0)

    def _scan(self, read: Callable[..., Any], **static: Any) -> Any:
        return self._dense.scan(read, self._excluded, **static)


def all_labels(batch: Batch, exclusion: Exclusion, excluded_mask: Tensor | None) -> Labels:
    """The batch's labels. `excluded_mask` is `exclusion` over the classes, if at hand."""
    if batch.dense is None:
        return ListedLabels(batch.label_ids, batch.grades, batch.graded, exclusion)
    if excluded_mask is None:
        excluded_mask = exclusion.as_mask(ops.sizes(batch.dense.values)[1])
    return DenseLabels(batch.dense, batch.graded, excluded_mask, batch.largest_grade)


def leading_labels(batch: Batch, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The ids and grades of each row's best `count` labels, and whether that is all."""
    if batch.dense is None:
        grades, ids = batch.grades, batch.label_ids
        if ops.shape(grades)[1] is None:
            grades, ids = pad_columns(grades, count + 1, 0.0), pad_columns(ids, count + 1, -1)
        grades, places = _best(grades, count + 1)
        ids = ops.take(ids, places)
    else:
        grades, ids = batch.dense.scan(_best, depth=count + 1)
    held = grades > 0
    ids, grades = ops.where(held, ids, -1), ops.where(held, grades, 0.0)
    return ids[:, :count], grades[:, :count], ~ops.any(held[:, count])


def falling(gains: Tensor, depth: int | None) -> Tensor:
    """Each row's gains in falling order, at least as deep as asked."""
    width = ops.shape(gains)[1]
    if width is None or depth is None or width <= depth:
        return -ops.sort(-gains, axis=1)
    return _best(gains, depth)[0]


def _falling(grades: Tensor, depth: int | None) -> list[Tensor]:
    return [falling(grades, depth)]


def _best(grades: Tensor, depth: int) -> list[Tensor]:
    columns = top_k(grades, depth).ids
    return [ops.take(grades, columns), columns]


def _count_from(grades: Tensor, min_grade: float) -> list[Tensor]:
    return ops.count([grades >= min_grade], (1,))
