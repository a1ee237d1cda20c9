"""Measures of how well a model serves rare classes."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import Tensor, containers, ops
from .._inputs.batch import Batch
from .._inputs.host import refuse_masked
from .._inputs.ids import as_columns
from .._options import integer, real, refuse
from .._ranking.order import Discount, flat, logarithmic
from .._ranking.ranking import Ranking
from .._update.per_class import has_unknown_class
from .._update.rankings import Pooled
from .by_class import ClassCountedMetric
from .ranking_metric import RankingMetric
from .streaming_metric import Sums


@dataclasses.dataclass(eq=False, repr=False)
class CoverageAtK(ClassCountedMetric):
    """The share of all classes that some row has in its top k.

    Like the other ranking metrics it leaves out rows with nothing relevant; pass
    `empty="zero"` to count their lists too.

    Args:
        k: How many of each row's best items count.
        num_classes: The size of the catalogue.

    Example:
        >>> float(ksm.CoverageAtK(1, 4)([0, 0], [[4.0, 3.0, 2.0, 1.0], [1.0, 2.0, 3.0, 4.0]]))
        0.5
    """

    num_classes: int = dataclasses.field()

    _stem = "coverage"

    def _class_sums(self) -> tuple[str, ...]:
        return ("retrieved",)

    def _measure(self, ranking: Ranking) -> Tensor:
        return 0 * ranking.k  # The value comes from the class sums.

    def _value_from_classes(self, sums: Sequence[Tensor]) -> Tensor:
        (served,) = ops.count([sums[0] > 0], (0,))
        return ops.cast(served, ops.dtype(sums[0])) / self.num_classes

    def _name_totals(self, sums: Sums) -> dict[str, Any]:
        return {f"retrieved_at_{self.k}": sums["retrieved"], "count": sums["denominator"]}


@dataclasses.dataclass(eq=False, repr=False)
class PropensityMetric(RankingMetric):
    """A summed score over the summed best achievable one, with rare hits worth more."""

    inverse_propensity: Any

    def _check_options(self) -> None:
        super()._check_options()
        refuse_masked("inverse_propensity", self.inverse_propensity)
        table = containers.foreign_to_numpy(self.inverse_propensity)
        if table.ndim != 1 or not table.size or table.dtype.kind not in "iuf":
            received = f"{table.dtype} of shape {table.shape}"
            remedy = "`ksm.inverse_propensity` makes it from label counts."
            refuse("inverse_propensity", "a number for each class", received, remedy)
        if not ((table >= 0) & (table <= np.finfo("float32").max)).all():
            received = f"values from {table.min()} to {table.max()}"
            refuse("inverse_propensity", "finite and not negative", received)
        self.inverse_propensity = table.astype(np.float32)
        self._table = ops.constant(self.inverse_propensity.copy(), "float32")

    def _check_fit(self, batch: Batch) -> None:
        super()._check_fit(batch)
        if batch.classes is not None and batch.classes > self._table.shape[0]:
            expected = f"a number for each of the {batch.classes} classes of `y_pred`"
            refuse("inverse_propensity", expected, f"{self._table.shape[0]} numbers")

    def _reads_each_label(self) -> bool:
        return True

    def _faults(self, ranking: Ranking) -> dict[str, Tensor]:
        ids, grades = ranking.order.labels.items
        relevant = ranking.relevance(ids, grades)
        return {"unknown_class": has_unknown_class(ids, relevant, self._table.shape[0])}

    def _scored(self, ranking: Ranking, discount: Discount) -> tuple[Tensor, Tensor]:
        """The row's score, and the best that any order could have."""
        table = ops.constant(self._table, "float32")

        def gain(ids: Tensor, grades: Tensor) -> Tensor:
            worth = ops.look_up(table, as_columns(ids, table.shape[0]))
            return ranking.relevance(ids, grades) * worth

        return ranking.total(gain, discount), ranking.ideal(ranking.best(gain), discount)


class PropensityPrecisionAtK(PropensityMetric):
    """PSP@k: `sum(inverse propensity of each hit) / k`, over the best achievable.

    Both are summed over rows before they are divided. The measure is from Jain, Prabhu
    and Varma (KDD 2016), normalised as the Extreme Classification Repository reports it.

    Args:
        k: How many of each row's best items count.
        inverse_propensity: What a hit on each class is worth; see `inverse_propensity`.

    Example:
        >>> metric = ksm.PropensityPrecisionAtK(1, [1.0, 4.0, 2.0])
        >>> float(metric([[0, 1]], [[3.0, 2.0, 1.0]]))  # Class 0 was served, not class 1.
        0.25
    """

    _stem = "psp"

    def _measure(self, ranking: Ranking) -> Pooled:
        score, best = self._scored(ranking, flat)
        return Pooled(score / ranking.k, best / ranking.k)


class PropensityNDCGAtK(PropensityMetric):
    """PSnDCG@k: NDCG with each hit worth its inverse propensity, over the best achievable.

    A row's score and its best score are each divided by its ideal binary DCG, and
    summed over rows before they are divided by each other.

    Args:
        k: How many of each row's best items count.
        inverse_propensity: What a hit on each class is worth; see `inverse_propensity`.

    Example:
        >>> metric = ksm.PropensityNDCGAtK(3, [1.0, 1.0, 2.0])
        >>> round(float(metric([0, 2], [[3.0, 2.0, 1.0]] * 2)), 4)  # (1 + 2/2) / (1 + 2)
        0.6667
    """

    _stem = "psndcg"

    def _measure(self, ranking: Ranking) -> Pooled:
        score, best = self._scored(ranking, logarithmic)
        # At least 1 unless the row is empty, and then both sums are 0.
        relevant = ranking.best_from(ranking.order.min_grade)
        binary = ops.maximum(ranking.ideal(relevant, logarithmic), 1.0)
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

    Example:
        >>> ksm.inverse_propensity([1, 500], num_rows=1000).round(3)
        array([6.908, 1.32 ])
    """
    refuse_masked("label_counts", label_counts)
    counts = np.asarray(containers.foreign_to_numpy(label_counts), np.float64)
    counts = counts[0] if counts.shape[:-1] == (1,) else counts  # A SciPy matrix's `sum(0)`.
    num_rows = integer("num_rows", num_rows, minimum=3)
    a, b = real("a", a, above=0), real("b", b, above=0)
    if counts.ndim != 1 or not ((counts >= 0) & (counts <= num_rows)).all():
        expected = f"one count from 0 to num_rows={num_rows} for each class"
        refuse("label_counts", expected, f"shape {counts.shape}, up to {counts.max(initial=0)}")
    return np.asarray(1 + (math.log(num_rows) - 1) * ((b + 1) / (counts + b)) ** a)
