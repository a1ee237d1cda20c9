"""Measures of how well a model serves rare classes."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from .._backend import Tensor, containers, ops
from .._inputs import host
from .._options import integer, real
from .._ranking.discounts import Discount, logarithmic
from .._ranking.ranking import Ranking
from .._update.specs import Pooled
from .base import Sums
from .by_class import ClassCountedMetric
from .ranking_metric import BuiltInMetric


@dataclasses.dataclass(eq=False, repr=False)
class CatalogueMetric(ClassCountedMetric):
    """A measure of how often each class is retrieved, over the whole stream."""

    num_classes: int = dataclasses.field()

    def _class_sums(self) -> tuple[str, ...]:
        return ("retrieved",)

    def measure(self, ranking: Ranking) -> Tensor:
        return 0 * ranking.k  # The value comes from the class sums.

    def _name_totals(self, sums: Sums) -> dict[str, Any]:
        return {f"retrieved_at_{self.k}": sums["retrieved"], "count": sums["denominator"]}


class CoverageAtK(CatalogueMetric):
    """The share of all classes that some row has in its top k.

    Like the other ranking metrics it leaves out rows with nothing relevant; pass
    `empty="zero"` to count their lists too.

    Args:
        k: How many of each row's best items count.
        num_classes: The size of the catalogue.

    Examples:
        >>> float(ksm.CoverageAtK(1, 4)([0, 0], [[4.0, 3.0, 2.0, 1.0], [1.0, 2.0, 3.0, 4.0]]))
        0.5
    """

    _stem = "coverage"

    def _value_from_classes(self, sums: Sequence[Tensor]) -> Tensor:
        served = ops.sum(ops.cast(sums[0] > 0, "int32"))
        return ops.cast(served, ops.dtype(sums[0])) / self.num_classes


class GiniAtK(CatalogueMetric):
    """How unevenly the top k spreads over the catalogue. Lower is more even.

    It is `sum((2i - n - 1) * x[i]) / (n * sum(x))`, where `x` is how often each of all n classes
    is retrieved, in rising order. Rows with nothing relevant are left out, as in `CoverageAtK`.

    Args:
        k: How many of each row's best items count.
        num_classes: The size of the catalogue.

    Examples:
        >>> float(ksm.GiniAtK(1, 4)([0, 0], [[4.0, 3.0, 2.0, 1.0], [1.0, 2.0, 3.0, 4.0]]))  # 4/8
        0.5
    """

    _stem = "gini"
    lower_is_better = True

    def _value_from_classes(self, sums: Sequence[Tensor]) -> Tensor:
        rising, n = ops.sort(sums[0], axis=0), self.num_classes
        balance = ops.cast(2 * ops.arange(n) + (1 - n), ops.dtype(rising)) / n
        return ops.maximum(ops.sum(balance * rising) / ops.sum(rising), 0.0)


class TableMetric(BuiltInMetric):
    """A measure that looks ids up in a table, which is the option that `_table_name` names."""

    _lowest_entry: ClassVar[float] = 0

    def _check_options(self) -> None:
        super()._check_options()
        name, largest = self._table_name, float(np.finfo("float32").max)
        table = _one_for_each_class(name, getattr(self, name))
        if table.ndim != 1 or not table.size or host.kind_of(table) not in "biuf":
            raise ValueError(
                f"`{name}` must be a number for each class. Received: {table.dtype} of shape "
                f"{table.shape}. Make it from how often each class is a label in training."
            )
        lowest, highest = float(table.min()), float(table.max())
        if not max(self._lowest_entry, -largest) <= lowest <= highest <= largest:
            raise ValueError(
                f"`{name}` must be finite{'' if self._lowest_entry else ' and not negative'}. "
                f"Received: values from {lowest} to {highest}."
            )
        setattr(self, name, table.astype(np.float32))

    def _tables(self) -> list[np.ndarray]:
        return [getattr(self, self._table_name)]


@dataclasses.dataclass(eq=False, repr=False)
class AveragePopularityAtK(TableMetric):
    """The mean of a table over each row's top k: `sum(popularity[item]) / items retrieved`.

    With `-log2(share of users)` as the table it is novelty, and with a mask of rare items it is
    the share of the tail. Rows with nothing relevant are left out, as in `CoverageAtK`.

    Args:
        k: How many of each row's best items count.
        popularity: A number for each class.

    Examples:
        >>> float(ksm.AveragePopularityAtK(2, [90, 10, 4])([0], [[3.0, 1.0, 2.0]]))  # 94 / 2
        47.0
    """

    popularity: Any

    _stem = _table_name = "popularity"
    _lowest_entry = -math.inf
    value_range = (-math.inf, math.inf)

    def measure(self, ranking: Ranking) -> Pooled:
        total, retrieved = ranking.sum_of_table()
        value = total / ops.maximum(retrieved, 1.0)
        if self.empty == "skip":
            value = ops.where(ranking.relevant > 0, value, 0.0)
        return Pooled(value, ops.minimum(retrieved, 1.0))

    def _reads_list(self) -> bool:
        return True


@dataclasses.dataclass(eq=False, repr=False)
class PropensityMetric(TableMetric):
    """A summed score over the summed best achievable one, with rare hits worth more."""

    inverse_propensity: Any

    _table_name = "inverse_propensity"

    def _pools_rows(self) -> bool:
        return True

    def _scored(self, ranking: Ranking, discount: Discount) -> tuple[Tensor, Tensor]:
        """The row's score, and the best that any order could have."""

        def gain(ids: Tensor, grades: Tensor) -> Tensor:
            return ranking.relevance(ids, grades) * ranking.look_up(ids)

        return ranking.total(gain, discount), ranking.ideal(gain, discount)


class PropensityPrecisionAtK(PropensityMetric):
    """PSP@k: `sum(inverse propensity of each hit) / k`, over the best achievable.

    Both are summed over rows before they are divided. The measure is from Jain, Prabhu
    and Varma (KDD 2016), normalised as the Extreme Classification Repository reports it.

    Args:
        k: How many of each row's best items count.
        inverse_propensity: What a hit on each class is worth; see `inverse_propensity`.

    Examples:
        >>> metric = ksm.PropensityPrecisionAtK(1, [1.0, 4.0, 2.0])
        >>> float(metric([[0, 1]], [[3.0, 2.0, 1.0]]))  # Class 0 was served, not class 1.
        0.25
    """

    _stem = "psp"

    def measure(self, ranking: Ranking) -> Pooled:
        score, best = self._scored(ranking, None)
        return Pooled(score / ranking.k, best / ranking.k)


class PropensityRecallAtK(PropensityMetric):
    """PSR@k: `sum(inverse propensity of each hit) / relevant`, over the best achievable.

    Both are summed over rows before they are divided, as in pyxclib.

    Args:
        k: How many of each row's best items count.
        inverse_propensity: What a hit on each class is worth; see `inverse_propensity`.

    Examples:
        >>> metric = ksm.PropensityRecallAtK(1, [1.0, 4.0, 2.0])
        >>> float(metric([[0, 1], [0]], [[3.0, 2.0, 1.0]] * 2))  # (1/2 + 1) / (4/2 + 1)
        0.5
    """

    _stem = "psr"

    def measure(self, ranking: Ranking) -> Pooled:
        score, best = self._scored(ranking, None)
        relevant = ops.maximum(ranking.relevant, 1.0)
        return Pooled(score / relevant, best / relevant)


class PropensityNDCGAtK(PropensityMetric):
    """PSnDCG@k: NDCG with each hit worth its inverse propensity, over the best achievable.

    A row's score and its best score are each divided by its ideal binary DCG, and
    summed over rows before they are divided by each other.

    Args:
        k: How many of each row's best items count.
        inverse_propensity: What a hit on each class is worth; see `inverse_propensity`.

    Examples:
        >>> metric = ksm.PropensityNDCGAtK(3, [1.0, 1.0, 2.0])
        >>> round(float(metric([0, 2], [[3.0, 2.0, 1.0]] * 2)), 4)  # (1 + 2/2) / (1 + 2)
        0.6667
    """

    _stem = "psndcg"

    def measure(self, ranking: Ranking) -> Pooled:
        score, best = self._scored(ranking, logarithmic)
        # At least 1 unless the row is empty, and then both sums are 0.
        binary = ops.maximum(ranking.ideal(discount=logarithmic), 1.0)
        return Pooled(score / binary, best / binary)


def inverse_propensity(
    label_counts: Any, num_rows: int, a: float = 0.55, b: float = 1.5
) -> np.ndarray:
    """The inverse propensities of Jain, Prabhu and Varma (KDD 2016).

    A label seen n times in N rows gets `1 + C * (n + b)**-a`, where
    `C = (ln(N) - 1) * (b + 1)**a`.

    Args:
        label_counts: How many training rows have each label, `[classes]`.
        num_rows: The number of training rows.
        a: How fast the value falls as a label gets more common.
        b: A count added to every label's.

    Examples:
        >>> ksm.inverse_propensity([1, 500], num_rows=1000).round(3)
        array([6.908, 1.32 ])
    """
    counts = _one_for_each_class("label_counts", label_counts)
    num_rows = integer("num_rows", num_rows, minimum=3)
    a, b = real("a", a, above=0), real("b", b, above=0)
    if counts.ndim != 1 or host.kind_of(counts) not in "iuf":
        raise ValueError(
            f"`label_counts` must be one count for each class. Received: {counts.dtype} of shape "
            f"{counts.shape}. For multi-hot labels, pass `(labels > 0).sum(axis=0)`. For ids, "
            "pass `np.bincount(ids[ids >= 0], minlength=num_classes)`."
        )
    if not ((counts >= 0) & (counts <= num_rows)).all():
        raise ValueError(
            f"`label_counts` must be from 0 to num_rows={num_rows}. Received: counts from "
            f"{counts.min()} to {counts.max()}."
        )
    counts = counts.astype(np.float64)
    return np.asarray(1 + (math.log(num_rows) - 1) * ((b + 1) / (counts + b)) ** a)


def _one_for_each_class(argument: str, x: Any) -> np.ndarray:
    """A table as an array, also from one column of a frame or a SciPy matrix's `sum(0)`."""
    is_sparse = containers.is_scipy_matrix(x) or containers.sparse_entries(x) is not None
    array = None if is_sparse or isinstance(x, Mapping) else host.to_array(argument, x)
    if array is None:
        raise ValueError(
            f"`{argument}` must be a dense array of one number for each class, in order of id. "
            f"Received: a {type(x).__name__}. The counts of a matrix of labels are "
            "`(labels > 0).sum(axis=0)`."
        )
    return array.ravel() if array.ndim == 2 and 1 in array.shape else array
