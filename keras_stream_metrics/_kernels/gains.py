"""What an item is worth. A kernel knows the two usual gains, and can sum those without a copy."""

import dataclasses
from collections.abc import Callable

from .._backend import Tensor, ops

# From the ids and the grades. It must be 0 at the grade 0.
type Gain = Callable[[Tensor, Tensor], Tensor]


@dataclasses.dataclass(frozen=True)
class Relevance:
    """1 from `min_grade` up, and otherwise 0."""

    min_grade: float
    graded: bool = True  # Whether grades other than 0 and 1 are possible.

    def __call__(self, ids: Tensor, grades: Tensor) -> Tensor:
        if not self.graded and self.min_grade <= 1:
            return grades
        return ops.cast(grades >= self.min_grade, "float32")


@dataclasses.dataclass(frozen=True, eq=False)
class ProportionalGain:
    """The grade times a `[rows, 1]` scale. The gain of a sum of grades is the sum of theirs."""

    scale: Tensor = None

    def __call__(self, ids: Tensor, grades: Tensor) -> Tensor:
        # The `where` keeps a graph optimiser from applying the discount before the scale.
        return grades if self.scale is None else ops.where(grades > 0, grades * self.scale, 0.0)
