"""The judged items of each row, less the excluded ones, in a list or a dense row."""

from functools import cached_property

from .._backend import Tensor, ops
from .._inputs.batch import DEFAULT_MIN_GRADE, DenseGrades, IdLists, combined
from .._inputs.ids import as_columns, comparable, pad_columns, within
from .._inputs.shapes import is_float
from .._kernels import NOTHING, Exclusion, kernels_for

POSITIVE = 2.0**-126  # The lowest grade above 0: XLA takes a subnormal number for 0.


def is_excluded(excluded: Exclusion, ids: Tensor) -> Tensor | None:
    """Whether each of `ids` is excluded, or `None` if nothing ever is."""
    found = None
    if excluded.ids is not None:
        listed = ops.broadcast_to(excluded.ids, (ops.sizes(ids)[0], ops.sizes(excluded.ids)[1]))
        found = match(listed, None, ids) > 0
    if (mask := excluded.mask) is not None:
        columns = as_columns(ids, ops.sizes(mask)[1])
        masked = ops.look_up(mask[0], columns) if mask.shape[0] == 1 else ops.take(mask, columns)
        masked = masked & within(ids, ops.sizes(mask)[1])
        found = masked if found is None else found | masked
    return found


def match(label_ids: Tensor, grades: Tensor | None, ids: Tensor) -> Tensor:
    label_ids, ids = comparable(label_ids, ids)
    return kernels_for(ids).match(label_ids, grades, ids)


def without_repeats(ids: Tensor, grades: Tensor | None = None) -> Tensor:
    """The ids in their places, with -1 for all but the first best-graded of each."""
    if ops.shape(ids)[1] == 1:
        return ids
    return ops.where(kernels_for(ids).find_repeats(ids, grades), -1, ids)


class Labels:
    """What both forms offer.

    Attributes:
        graded: Whether grades other than 0 and 1 are possible.
        width: The most labels that a row can hold, if that is known.
    """

    def __init__(self, graded: bool, width: int | None) -> None:
        self.graded, self.width = graded, width
        self._counts: dict[float, Tensor] = {}

    @cached_property
    def items(self) -> tuple[Tensor, Tensor]:
        """Ids and grades in which each id has a positive grade at most once."""
        raise NotImplementedError

    def grades_of(self, ids: Tensor) -> Tensor:
        raise NotImplementedError

    def any_from(self, min_grade: float) -> Tensor:
        """`[rows]`: whether some item has at least this grade."""
        raise NotImplementedError

    def count_from(self, min_grade: float) -> Tensor:
        """`[rows]`: how many items have at least this grade."""
        if not self.graded and min_grade <= 1:
            min_grade = DEFAULT_MIN_GRADE
        if min_grade not in self._counts:
            self._counts[min_grade] = ops.cast(self._count_from(min_grade), "float32")
        return self._counts[min_grade]

    def _count_from(self, min_grade: float) -> Tensor:
        grades, is_binary = self.items[1], not self.graded and min_grade <= 1
        return ops.sum(grades if is_binary else ops.cast(grades >= min_grade, "float32"), axis=1)

    def best_grades(self, depth: int | None) -> Tensor:
        """The grades in falling order, at least as deep as asked."""
        return falling(self.items[1], depth)


class ListedLabels(Labels):
    def __init__(self, labels: IdLists, excluded: Exclusion) -> None:
        super().__init__(labels.grades is not None, ops.shape(labels.ids)[1])
        if (left_out := is_excluded(excluded, labels.ids)) is not None:
            grades = ops.where(left_out, 0.0, labels.grades) if self.graded else None
            labels = IdLists(ops.where(left_out, -1, labels.ids), grades)
        self._labels = labels

    @cached_property
    def distinct_ids(self) -> Tensor:
        return without_repeats(self._labels.ids, self._labels.grades)

    @cached_property
    def items(self) -> tuple[Tensor, Tensor]:
        ids = self.distinct_ids
        if self.graded:
            return ids, ops.where(ids >= 0, self._labels.grades, 0.0)
        return ids, ops.cast(ids >= 0, "float32")

    def grades_of(self, ids: Tensor) -> Tensor:
        return match(self._labels.ids, self._labels.grades, ids)

    def any_from(self, min_grade: float) -> Tensor:
        ids, grades, highest_id, _ = self._labels
        if self.graded or min_grade > 1:
            return ops.max(grades if self.graded else self.items[1], axis=1) >= min_grade
        return (ops.max(ids, axis=1) if highest_id is None else highest_id) >= 0


class DenseLabels(Labels):
    def __init__(self, labels: DenseGrades, excluded: Exclusion) -> None:
        super().__init__(ops.dtype(labels.values) != "bool", ops.shape(labels.values)[1])
        self.values, self.unjudged = labels.values, combined(labels.ignored, excluded)
        self._largest = None
        if excluded is NOTHING and labels.count is not None:
            self._largest = labels.largest_grade
            self._counts[DEFAULT_MIN_GRADE] = ops.cast(labels.count, "float32")

    @cached_property
    def items(self) -> tuple[Tensor, Tensor]:
        width = ops.sizes(self.values)[1]
        grades = ops.maximum(ops.cast(self.values, "float32"), 0.0)
        if (left_out := self.unjudged.as_mask(width)) is not None:
            grades = ops.where(left_out, 0.0, grades)
        return ops.arange(width)[None], grades

    def grades_of(self, ids: Tensor) -> Tensor:
        width = ops.sizes(self.values)[1]
        grades = ops.cast(ops.take(self.values, as_columns(ids, width)), "float32")
        judged, left_out = within(ids, width) & (grades > 0), is_excluded(self.unjudged, ids)
        return ops.where(judged if left_out is None else judged & ~left_out, grades, 0.0)

    def any_from(self, min_grade: float) -> Tensor:
        if self._largest is None:
            return self.count_from(min_grade) > 0
        return self._largest >= min_grade

    def _count_from(self, min_grade: float) -> Tensor:
        return kernels_for(self.values).summarize_grades(self.values, self.unjudged, min_grade)[2]

    def best_grades(self, depth: int | None) -> Tensor:
        if self.width is None or depth is None or self.width <= depth:
            return super().best_grades(depth)
        return ops.maximum(_best(self.values, self.unjudged, depth)[1], 0.0)


def best_labels(
    labels: IdLists | DenseGrades, count: int, min_grade: float
) -> tuple[IdLists, Tensor]:
    """Each row's best `count` labels from `min_grade` up, and whether no row has more."""
    if isinstance(labels, DenseGrades):
        ids, grades = _best(labels.values, labels.ignored, count + 1)
        graded = ops.dtype(labels.values) != "bool"
    else:
        ids, grades, graded = labels.ids, labels.grades, labels.grades is not None
        grades = grades if graded else ops.cast(ids >= 0, "float32")
        if ops.shape(ids)[1] is None:
            ids, grades = pad_columns(ids, count + 1, -1), pad_columns(grades, count + 1, 0.0)
        places, grades = _best(grades, NOTHING, count + 1)
        ids = ops.take(ids, ops.maximum(places, 0))
    held = grades >= min_grade
    ids, grades = ops.where(held, ids, -1)[:, :count], ops.where(held, grades, 0.0)[:, :count]
    return IdLists(ids, grades if graded else None), ~ops.any(held[:, count])


def falling(gains: Tensor, depth: int | None) -> Tensor:
    """Each row's gains in falling order, at least as deep as asked."""
    width = ops.shape(gains)[1]
    if width is None or depth is None or width <= depth:
        return gains if width == 1 else -ops.sort(-gains, axis=1)
    return _best(gains, NOTHING, depth)[1]


def _best(grades: Tensor, excluded: Exclusion, depth: int) -> tuple[Tensor, Tensor]:
    """The columns of the highest grades, and those grades."""
    grades = grades if is_float(grades) else ops.cast(grades, "float32")
    columns = kernels_for(grades).top_k(grades, excluded, depth, ties=False).ids
    best = ops.cast(ops.take(grades, ops.maximum(columns, 0)), "float32")
    return columns, ops.where(columns >= 0, best, 0.0)
