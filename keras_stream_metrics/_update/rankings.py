"""Scores the rows of a batch for every ranking metric, sharing all that can be shared."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._backend import Tensor, ops
from .._inputs.batch import Batch
from .._ranking.labels import POSITIVE
from .._ranking.ranker import Ranked, Ranker, Request
from .._ranking.ranking import Ranking
from .._ranking.selection import Scores
from .._state.ledger import Entry, Ledger, fault_entries, ratio_entries, square_entries
from .._state.slots import RATIO
from .per_class import add_by_class

if TYPE_CHECKING:
    from .._metrics.ranking_metric import RankingMetric

DEFAULT_MIN_GRADE = 0.5


class Pooled(NamedTuple):
    """A measure whose numerator and denominator are summed over rows, then divided."""

    numerator: Tensor
    denominator: Tensor


class Family(NamedTuple):
    """Members that differ in k alone, and so are measured in one go."""

    metric: "RankingMetric"
    members: tuple[int, ...]
    cutoffs: tuple[float, ...]


def _grouped(members: Mapping[int, "RankingMetric"], key: Any) -> list[dict[int, "RankingMetric"]]:
    groups: dict[Any, dict[int, RankingMetric]] = {}
    for index, metric in members.items():
        groups.setdefault(key(metric), {})[index] = metric
    return list(groups.values())


def _family(members: Mapping[int, "RankingMetric"]) -> Family:
    metrics = list(members.values())
    return Family(metrics[0], tuple(members), tuple(float(m.k or math.inf) for m in metrics))


class OrderGroup:
    """Members that read one order."""

    def __init__(self, members: Mapping[int, "RankingMetric"]) -> None:
        metrics = list(members.values())
        first = metrics[0]
        self.members = tuple(members)
        self.families = [_family(group) for group in _grouped(members, lambda m: m._family_key())]
        self.request = Request(
            first.ties,
            max(first.min_grade or DEFAULT_MIN_GRADE, POSITIVE),
            depth=None if first.k is None else max(m.k or 0 for m in metrics),
            to_relevant=first._cut_at_relevant,
            listed=any(m._needs_list() for m in metrics),
            by_label=any(m._reads_each_label() for m in metrics),
        )


class BatchGroup:
    """Members that read the inputs in the same way."""

    def __init__(self, members: Mapping[int, "RankingMetric"]) -> None:
        self.metrics = list(members.values())
        self.members = tuple(members)
        self.reading = self.metrics[0]._reading()
        self.unsure_of_faint_grades = tuple(
            index for index, m in members.items() if m.min_grade is None and not m._graded
        )
        groups = _grouped(members, lambda m: (m.ties, m.min_grade, m.k is None, m._cut_at_relevant))
        # Deepest first, so that the rest can reuse its selection.
        self.orders = sorted(map(OrderGroup, groups), key=lambda g: -g.request.selected())

    def score(
        self, batch: Batch, unfiltered: Scores | None, by_class: dict[int, Tensor]
    ) -> "ScoredRows":
        for metric in self.metrics:
            metric._check_fit(batch)
        scored = ScoredRows(batch, by_class)
        scored.counted += fault_entries(self.members, batch.faults)
        if batch.graded and self.unsure_of_faint_grades:
            faint = (batch.largest_grade > 0) & (batch.largest_grade < DEFAULT_MIN_GRADE)
            scored.counted += fault_entries(
                self.unsure_of_faint_grades, {"faint_grades": faint[None]}
            )
        ranker = Ranker(batch, unfiltered)
        for group in self.orders:
            scored.add(group, ranker)
        return scored


def batch_groups(members: Mapping[int, "RankingMetric"]) -> list[BatchGroup]:
    return [BatchGroup(group) for group in _grouped(members, lambda m: m._reading())]


class ScoredRows:
    """Each row's numerator, denominator and faults, for the members of a `BatchGroup`.

    `by_class` holds the class sums of the members that keep some, and is brought up to date.
    """

    def __init__(self, batch: Batch, by_class: dict[int, Tensor]) -> None:
        self.batch, self._by_class = batch, by_class
        self.weighted: list[Entry] = []
        self.counted: list[Entry] = []

    def add(self, group: OrderGroup, ranker: Ranker) -> None:
        shared, measured = ranker.apply(group.request, lambda ranked: self._measure(group, ranked))
        self.counted += fault_entries(group.members, shared)
        for family, lines in zip(group.families, measured, strict=True):
            faults = dict(lines)
            numerator, denominator = (faults.pop(name) for name in RATIO)
            if "by_class" in faults:
                self._by_class[family.members[0]] = faults.pop("by_class")
            self.weighted += ratio_entries(family.members, numerator, denominator)
            self.counted += fault_entries(family.members, faults)
            if family.metric.uncertainty:
                squares = [
                    numerator * numerator,
                    numerator * denominator,
                    denominator * denominator,
                ]
                self.weighted += square_entries(family.members, squares, self.batch.weights)

    def _measure(self, group: OrderGroup, ranked: Ranked) -> Any:
        rankings: dict[tuple[float, ...], Ranking] = {}
        filled: dict[bool, Tensor] = {}
        measured = []
        for metric, members, cutoffs in group.families:
            if cutoffs not in rankings:
                k = ops.constant([[cutoff] for cutoff in cutoffs], "float32")
                rankings[cutoffs] = Ranking(ranked.order, k, group.request.depth)
            lines = self._lines(metric, members[0], rankings[cutoffs], filled)
            if ranked.available is not None and metric.k is not None:
                lines["short_list"] = ranked.available < rankings[cutoffs].k
            measured.append(lines)
        shared = {} if ranked.has_nan is None else {"nan_prediction": ranked.has_nan[None]}
        return shared, measured

    def _lines(
        self, metric: "RankingMetric", member: int, ranking: Ranking, filled: dict[bool, Tensor]
    ) -> dict[str, Tensor]:
        """One family's lines. `filled` remembers which rows are not empty."""

        def not_empty() -> Tensor:
            if metric._graded not in filled:
                lowest = POSITIVE if metric._graded else ranking.order.min_grade
                filled[metric._graded] = ranking.order.labels.any_from(lowest)[None]
            return filled[metric._graded]

        value = metric._measure(ranking)
        if isinstance(value, Pooled):
            numerator, denominator = value
        else:  # An empty row's value may be 0/0.
            numerator, denominator = ops.where(not_empty(), value, 0.0), None
        counts = (
            ops.cast(not_empty(), "float32")
            if metric.empty == "skip"
            else ops.full((1, self.batch.rows.count), 1.0, "float32")
        )
        lines = {
            RATIO[0]: numerator,
            RATIO[1]: counts if denominator is None else denominator * counts,
            **metric._faults(ranking),
        }
        if names := metric._class_sums():
            weights = self.batch.weights
            weights = counts[0] if weights is None else ops.where(counts[0] > 0, weights, 0.0)
            lines["by_class"] = add_by_class(self._by_class[member], ranking, names, weights)
        return lines

    def record(self, ledger: Ledger) -> None:
        ledger.record_rows(self.weighted, self.counted, self.batch.weights)

    def per_row(self, member: int) -> Tensor:
        numerator, denominator = _lines_of(member, self.weighted)[:2]
        valid = denominator > 0
        for fault in _lines_of(member, self.counted):
            valid = valid & (fault == 0)
        if self.batch.weights is not None:
            valid = valid & (self.batch.weights > 0)
        return ops.reshape(
            ops.where(valid, numerator / denominator, math.nan), self.batch.rows.sizes
        )


def _lines_of(member: int, entries: Sequence[Entry]) -> list[Tensor]:
    return [
        lines[members.index(member) % lines.shape[0]]
        for members, _, lines in entries
        if member in members
    ]
