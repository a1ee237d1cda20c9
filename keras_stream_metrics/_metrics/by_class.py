"""The bases of metrics that can keep their sums for each class."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .._backend import Tensor, ops, runtime
from .._options import class_id, integer, one_of
from .._state import slots
from .._update.specs import Pooled
from .base import Sums
from .ranking_metric import BuiltInMetric


class PerClass(NamedTuple):
    """The result of `per_class`.

    Attributes:
        value: Each class's value, NaN where its denominator is 0.
        support: The weight of the rows in which each class is relevant.
    """

    value: np.ndarray
    support: np.ndarray


class ClassCountedMetric(BuiltInMetric):
    """A ranking metric with a `num_classes` option."""

    num_classes: Any

    def _class_count(self) -> int:
        return int(self.num_classes)

    def _check_options(self) -> None:
        if self.num_classes is not None or self._class_sums():
            remedy = "Sums for each class need their number in advance."
            self.num_classes = integer("num_classes", self.num_classes, minimum=1, remedy=remedy)
        super()._check_options()


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class SetMetric(ClassCountedMetric):
    """The options and methods that precision, recall and F1 add.

    Args:
        average: `"samples"` is the mean over rows. `"micro"` pools the counts of all
            rows. `"macro"` is the mean over the classes whose denominator is not 0.
        num_classes: The number of classes, which `"macro"` needs.
    """

    average: Literal["samples", "micro", "macro"] = "samples"
    num_classes: int | None = None

    def _ratio(self, hits: Any, retrieved: Any, relevant: Any) -> Pooled:
        """The formula, for a row's counts or a class's."""
        raise NotImplementedError

    def _check_options(self) -> None:
        one_of("average", self.average, "samples", "micro", "macro")
        super()._check_options()

    def _class_sums(self) -> tuple[str, ...]:
        if self.average != "macro":
            return ()
        return ("hits", "relevant", "retrieved") if self._divides_by_k else ("hits", "relevant")

    def _pools_rows(self) -> bool:
        return self.average != "samples" or getattr(self, "class_id", None) is not None

    def _averaged(self, ratio: Pooled) -> Tensor | Pooled:
        return ratio.numerator / ratio.denominator if self.average == "samples" else ratio

    def _class_ratio(self, hits: Any, relevant: Any, retrieved: Any = None) -> Pooled:
        return self._ratio(hits, retrieved, relevant)

    def _value_from_classes(self, sums: Sequence[Tensor]) -> Tensor:
        numerator, denominator = self._class_ratio(*sums)
        counted = denominator > 0
        total = ops.sum(ops.where(counted, numerator / denominator, 0.0))
        return total / ops.sum(ops.cast(counted, ops.dtype(total)))

    def per_class(self) -> PerClass:
        """Each class's value and support, as float64 arrays `[num_classes]`.

        Raises:
            ValueError: Unless the metric was made with `average="macro"`.
        """
        if self.average != "macro":
            raise ValueError(
                f'`average` must be "macro" for values by class. Received: {self.average!r}. '
                "Pass it, with `num_classes`, to the constructor."
            )
        sums = self._read_state(runtime.read_local)
        numerator, denominator = self._class_ratio(*(sums[name] for name in self._class_sums()))
        known = (denominator > 0) & (not slots.problems(sums, self._unit))
        value = np.divide(numerator, denominator, np.full(known.shape, math.nan), where=known)
        return PerClass(value, sums["relevant"])

    def _suffix(self) -> str:
        return f"_at_{self.k}"

    def _default_name(self) -> str:
        return self._stem + self._suffix()

    def _name_totals(self, sums: Sums) -> dict[str, Any]:
        if self.average != "macro":
            return super()._name_totals(sums)
        return self._confusion(sums["hits"], sums.get("retrieved"), sums["relevant"])

    def _confusion(self, hits: Any, retrieved: Any, relevant: Any) -> dict[str, Any]:
        """Sums under the names of TensorFlow 1's local variables."""
        counts = {"true_positive": hits}
        if retrieved is not None:
            counts["false_positive"] = retrieved - hits
        if relevant is not None:
            counts["false_negative"] = relevant - hits
        return {name + self._suffix(): count for name, count in counts.items()}


@dataclasses.dataclass(eq=False, repr=False)
class OneClassMetric(SetMetric):
    """A set metric that can be narrowed to one class."""

    class_id: int | None = None

    def _check_options(self) -> None:
        if self.class_id is not None:
            self.class_id = class_id("class_id", self.class_id)
            if self.average == "macro":
                raise ValueError(
                    '`class_id` must be None with `average="macro"`, whose `per_class()` gives '
                    "the value of each class."
                )
        super()._check_options()

    def _suffix(self) -> str:
        return super()._suffix() + ("" if self.class_id is None else f"_class{self.class_id}")
