"""Dense labels, which are as large as the scores and so are read where they lie."""

import math
from collections.abc import Callable
from typing import Any

from .._backend import Tensor, ops


class DenseGrades:
    """`[rows, classes]` values of any dtype, read as float32 grades.

    A negative value, an excluded item and the `ignored` column all have the grade 0.
    """

    def __init__(self, values: Tensor, ignored: int | None) -> None:
        self.values = values
        self.ignored = None if ignored is None or ignored < 0 else ignored

    def whole(self, excluded: Tensor = None) -> Tensor:
        return ops.maximum(_cleared(self.values, excluded, self.ignored), 0.0)

    def at(self, columns: Tensor) -> Tensor:
        grades = ops.maximum(ops.cast(ops.take(self.values, columns), "float32"), 0.0)
        return grades if self.ignored is None else ops.where(columns == self.ignored, 0.0, grades)

    def scan(self, read: Callable[..., Any], excluded: Tensor = None, **static: Any) -> Any:
        """`read(grades)` with no full-sized copy. It must take negative values for 0."""
        return ops.scan(_read, self.values, excluded, read=read, ignored=self.ignored, **static)

    def extremes(self) -> tuple[Tensor, Tensor]:
        """Each row's highest value outside the ignored column, and a few that span them all.

        Returns:
            `[rows]` and `[rows, 2 or 3]`. A NaN anywhere in the row is among the few.
        """
        lowest, highest = self.scan(_bounds)
        return highest, ops.concatenate(
            [lowest[:, None], highest[:, None], *self.ignored_column()], axis=1
        )

    def negatives(self) -> Tensor:
        return self.scan(_negative)[0]

    def ignored_column(self) -> list[Tensor]:
        """Its values, if there is one: `[rows, 1]`, or `[rows, 0]` past the last class."""
        if self.ignored is None:
            return []
        return [ops.cast(self.values[:, self.ignored : self.ignored + 1], "float32")]


def is_bad_grade(grades: Tensor) -> Tensor:
    return ~(abs(grades) < math.inf)


def _cleared(values: Tensor, excluded: Tensor, ignored: int | None) -> Tensor:
    grades = ops.cast(values, "float32")
    if ignored is not None:
        is_ignored = ops.arange(ops.sizes(values)[1]) == ignored
        excluded = is_ignored if excluded is None else excluded | is_ignored
    return grades if excluded is None else ops.where(excluded, 0.0, grades)


def _read(
    values: Tensor, excluded: Tensor, read: Callable[..., Any], ignored: int | None, **static: Any
) -> Any:
    return read(_cleared(values, excluded, ignored), **static)


def _bounds(grades: Tensor) -> list[Tensor]:
    return ops.bounds(grades)


def _negative(grades: Tensor) -> list[Tensor]:
    return [grades < 0]
