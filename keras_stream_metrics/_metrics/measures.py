"""The ranking measures. Each is a few lines of arithmetic on a `Ranking`."""

import dataclasses
import math
from typing import Any, Literal

from .._backend import Tensor, ops
from .._kernels.gains import Gain, ProportionalGain
from .._options import one_of
from .._ranking.discounts import linear, logarithmic, reciprocal
from .._ranking.ranking import Ranking
from .._update.specs import Pooled
from .base import Sums
from .by_class import OneClassMetric, SetMetric
from .ranking_metric import BuiltInMetric


class PrecisionAtK(OneClassMetric):
    """The share of the top k that is relevant: `hits / k`.

    This is `tf.compat.v1.metrics.precision_at_k`, with safer defaults; `ksm.v1` has the
    original's. Rows all divide by k, so the mean over rows and the pooled value are the same.

    Args:
        k: How many of each row's best items count.
        class_id: Count only this class, over the rows whose top k holds it.

    Examples:
        >>> metric = ksm.PrecisionAtK(2)
        >>> float(metric([[1, 2], [3, 1]], [[0.1, 0.4, 0.3, 0.2], [0.5, 0.1, 0.15, 0.25]]))
        0.75
        >>> metric.totals()
        {'true_positive_at_2': 3.0, 'false_positive_at_2': 1.0}
    """

    _stem = "precision"
    _default_out_of_range = "miss"
    _divides_by_k = True

    def _ratio(self, hits: Any, retrieved: Any, relevant: Any) -> Pooled:
        return Pooled(hits, retrieved)

    def measure(self, ranking: Ranking) -> Pooled:
        if self.class_id is None:
            return self._ratio(ranking.hits, ranking.k, None)
        retrieved = ranking.order.retrieved(ranking.cutoffs, self.class_id)
        return self._ratio(ranking.hits_of(self.class_id), retrieved, None)

    def _default_empty(self) -> Literal["zero", "skip"]:
        return "zero"

    def _pools_rows(self) -> bool:
        return self.average == "macro" or self.class_id is not None

    def _reads_list(self) -> bool:
        return self.class_id is not None or super()._reads_list()

    def _name_totals(self, sums: Sums) -> dict[str, Any]:
        if self.average == "macro":
            return super()._name_totals(sums)
        return self._confusion(sums["numerator"], sums["denominator"], None)


class RecallAtK(OneClassMetric):
    """The share of a row's relevant items that is in the top k: `hits / relevant`.

    By default this is a mean over rows, as papers report it. TensorFlow 1 and Keras
    pool the counts of all rows instead, which is `average="micro"`.

    Args:
        k: How many of each row's best items count.
        class_id: Count only this class, over the rows in which it is relevant.

    Examples:
        >>> labels, scores = [[0], [0, 1, 2, 3]], [[5.0, 4.0, 3.0, 2.0, 1.0]] * 2
        >>> float(ksm.RecallAtK(1)(labels, scores))  # (1/1 + 1/4) / 2
        0.625
        >>> round(float(ksm.RecallAtK(1, average="micro")(labels, scores)), 4)  # 2/5
        0.4
    """

    _stem = "recall"

    def _ratio(self, hits: Any, retrieved: Any, relevant: Any) -> Pooled:
        return Pooled(hits, relevant)

    def measure(self, ranking: Ranking) -> Tensor | Pooled:
        if self.class_id is None:
            return self._averaged(self._ratio(ranking.hits, None, ranking.relevant))
        return self._ratio(ranking.hits_of(self.class_id), None, ranking.wants(self.class_id))

    def _name_totals(self, sums: Sums) -> dict[str, Any]:
        if self.average == "micro" or self.class_id is not None:
            return self._confusion(sums["numerator"], None, sums["denominator"])
        return super()._name_totals(sums)


class F1AtK(SetMetric):
    """The harmonic mean of precision and recall: `2 * hits / (k + relevant)`.

    By default this is a mean over rows. Keras pools the counts of all rows instead,
    which is `average="micro"`.

    Examples:
        >>> float(ksm.F1AtK(1)([[0, 2, 3]], [[4.0, 3.0, 2.0, 1.0]]))  # 2 * 1 / (1 + 3)
        0.5
    """

    _stem = "f1"
    _divides_by_k = True

    def _ratio(self, hits: Any, retrieved: Any, relevant: Any) -> Pooled:
        return Pooled(2 * hits, retrieved + relevant)

    def measure(self, ranking: Ranking) -> Tensor | Pooled:
        return self._averaged(self._ratio(ranking.hits, ranking.k, ranking.relevant))

    def _default_empty(self) -> Literal["zero", "skip"]:
        return "skip" if self.average == "samples" else "zero"


class HitRateAtK(BuiltInMetric):
    """The share of rows with a relevant item in the top k: `hits > 0`.

    With one label a row, this is top-k accuracy.

    Examples:
        >>> float(ksm.HitRateAtK(2)([1, 2], [[3.0, 2.0, 1.0], [3.0, 2.0, 1.0]]))
        0.5
    """

    _stem = "hit_rate"

    def measure(self, ranking: Ranking) -> Tensor:
        return ranking.first_hit()


class MeanReciprocalRankAtK(BuiltInMetric):
    """`1 / rank` of the first hit in the top k, or 0. `k=None` ranks the whole row.

    Examples:
        >>> float(ksm.MeanReciprocalRankAtK(None)([3], [[4.0, 3.0, 2.0, 1.0]]))  # 1/4
        0.25
    """

    _stem = "mrr"
    _whole_row = True

    def measure(self, ranking: Ranking) -> Tensor:
        return ranking.first_hit(reciprocal)


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class MeanAveragePrecisionAtK(BuiltInMetric):
    """`sum(precision at each hit) / denominator`. `k=None` ranks the whole row.

    Args:
        denominator: `"min"` of k and the number of relevant items, as in TensorFlow 1;
            the number of `"relevant"` items, as in trec_eval; or the number of `"hits"`.

    Examples:
        >>> labels, scores = [[0, 2, 3, 4]], [[5.0, 4.0, 3.0, 2.0, 1.0]]
        >>> [
        ...     float(ksm.MeanAveragePrecisionAtK(2, denominator=denominator)(labels, scores))
        ...     for denominator in ("min", "relevant", "hits")
        ... ]
        [0.5, 0.25, 1.0]
    """

    denominator: Literal["min", "relevant", "hits"] = "min"

    _stem = "map"
    _whole_row = True

    def measure(self, ranking: Ranking) -> Tensor:
        if self.denominator == "hits":
            return ranking.precision_sum / ops.maximum(ranking.hits, 1.0)
        if self.denominator == "relevant":
            return ranking.precision_sum / ranking.relevant
        return ranking.precision_sum / ops.minimum(ranking.relevant, ranking.k)

    def _check_options(self) -> None:
        super()._check_options()
        one_of("denominator", self.denominator, "min", "relevant", "hits")

    def _obstacle_to_averaging(self) -> str | None:
        if self.denominator == "hits":
            return 'with `denominator="hits"` the denominator itself varies with the order'
        return super()._obstacle_to_averaging()


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class GradedMetric(BuiltInMetric):
    """A measure of the grades themselves, whatever `min_grade` says."""

    gain: Literal["linear", "exponential"] = "linear"

    _whole_row = True
    _graded = True

    def _check_options(self) -> None:
        super()._check_options()
        one_of("gain", self.gain, "linear", "exponential")


def _exponential(ids: Tensor, grades: Tensor) -> Tensor:
    return ops.expm1(grades * math.log(2))


class DCGAtK(GradedMetric):
    """`sum(gain / log2(rank + 1))` over the top k. `k=None` ranks the whole row.

    Args:
        gain: The `"linear"` grade, or the `"exponential"` `2**grade - 1`.

    Examples:
        >>> float(ksm.DCGAtK(3)([[2.0, 0.0, 3.0]], [[0.9, 0.5, 0.1]]))  # 2/1 + 3/2
        3.5
    """

    _stem = "dcg"
    value_range = (0, math.inf)

    def measure(self, ranking: Ranking) -> Tensor:
        if self.gain == "linear":
            return ranking.total(ProportionalGain(), logarithmic)

        # An infinite gain is kept apart: past the cutoff, times 0, it would give NaN.
        def finite_gain(ids: Tensor, grades: Tensor) -> Tensor:
            return _exponential(ids, ops.where(grades < 128, grades, 0.0))

        infinite = ranking.total(lambda _, grades: ops.cast(grades >= 128, "float32"))
        return ops.where(infinite > 0, math.inf, ranking.total(finite_gain, logarithmic))


class NDCGAtK(GradedMetric):
    """`DCG / ideal DCG`, where the ideal orders every judged item, retrieved or not.

    `k=None` ranks the whole row.

    Args:
        gain: The `"linear"` grade, or the `"exponential"` `2**grade - 1`.

    Examples:
        >>> float(ksm.NDCGAtK(3)([2], [[0.9, 0.5, 0.1]]))  # (1 / log2(4)) / 1
        0.5
    """

    _stem = "ndcg"

    def measure(self, ranking: Ranking) -> Tensor:
        best = ranking.best_grades()
        # Either gain of a binary grade is the grade itself.
        is_graded = ranking.order.labels.graded
        gain = self._rescaled_gain(best[:, :1]) if is_graded else ProportionalGain()
        return ranking.total(gain, logarithmic) / ranking.ideal_of(gain(None, best), logarithmic)

    def _rescaled_gain(self, largest: Tensor) -> Gain:
        """Gains that are in the same proportion, and far from the limits of float32."""
        scale = ops.cast(ops.where(largest < 2.0**-60, 2.0**40, 1.0), "float32")
        if self.gain == "linear":
            return ProportionalGain(ops.where(largest > 2.0**60, 2.0**-60, scale))

        def gain(ids: Tensor, grades: Tensor) -> Tensor:
            # Beside a gain of 2**30, the 1 that each gain lacks does not show.
            lowered = ops.maximum(grades - largest, -30.0) + 30
            return _exponential(ids, ops.where(largest > 30, lowered, grades * scale))

        return gain


@dataclasses.dataclass(eq=False, repr=False)
class UncutMetric(BuiltInMetric):
    """A measure that takes no k."""

    k: None = dataclasses.field(default=None, init=False)

    _whole_row = True


class RPrecision(UncutMetric):
    """Precision at each row's own number of relevant items: `hits in the top R / R`.

    Examples:
        >>> float(ksm.RPrecision()([[0, 2]], [[4.0, 3.0, 2.0, 1.0]]))
        0.5
    """

    _stem = "r_precision"
    _cut_at_relevant = True

    def measure(self, ranking: Ranking) -> Tensor:
        return ranking.hits / ranking.k


class MeanAveragePrecisionAtR(UncutMetric):
    """MAP@R: `sum(precision at each hit in the top R) / R`, for a row's R relevant items.

    Examples:
        >>> float(ksm.MeanAveragePrecisionAtR()([[1, 2]], [[4.0, 3.0, 2.0, 1.0]]))  # (1/2) / 2
        0.25
    """

    _stem = "map_at_r"
    _cut_at_relevant = True

    def measure(self, ranking: Ranking) -> Tensor:
        return ranking.precision_sum / ranking.k


class MeanRank(UncutMetric):
    """The rank of the first relevant item, from 1. Lower is better.

    A row whose relevant items are all absent or at -inf has no rank, and is a bad value.

    Examples:
        >>> float(ksm.MeanRank()([0, 3], [[4.0, 3.0, 2.0, 1.0]] * 2))  # (1 + 4) / 2
        2.5
    """

    _stem = "mean_rank"
    _undefined = "no_rank"
    lower_is_better = True
    value_range = (1, math.inf)

    def measure(self, ranking: Ranking) -> Tensor:
        return ranking.first_hit(linear)


class RowAUC(UncutMetric):
    """Each row's own AUC, also called GAUC: `pairs in the right order / all pairs`.

    A pair is a relevant item and an irrelevant candidate, and a tie counts half. A relevant item
    that is no candidate loses every pair. Rows with no pair are skipped.

    Examples:
        >>> float(ksm.RowAUC()([[0, 2]], [[4.0, 3.0, 2.0, 1.0]]))  # 3 of 4
        0.75
    """

    _stem = "auc"
    _reads_candidates = True

    def measure(self, ranking: Ranking) -> Pooled:
        ranked = ranking.hits
        irrelevant = ranking.candidates - ranked
        # The i-th relevant item, at some rank, stands behind `rank - i` irrelevant ones.
        lost = ranking.total(discount=linear) - ranked * (ranked + 1) / 2
        pairs = ranking.relevant * irrelevant
        won = ops.clip((ranked * irrelevant - lost) / ops.maximum(pairs, 1.0), 0.0, 1.0)
        return Pooled(ops.where(pairs > 0, won, 0.0), ops.cast(irrelevant > 0, "float32"))
