"""Builds the order of a batch by the cheapest exact way."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._backend import Tensor, ops
from .._inputs.batch import Batch
from . import counting, id_lists, strategy
from .labels import Exclusion, Labels, ListedLabels, all_labels, leading_labels
from .order import Order, first_ranks
from .selection import Scores
from .ties import LOOK_AHEAD, TiedList


class Request(NamedTuple):
    """What the measures that share an order need of it."""

    ties: str
    min_grade: float
    depth: int | None  # `None` is the whole row, unless `to_relevant`.
    to_relevant: bool  # Each row is read as deep as it has relevant items.
    listed: bool  # The ids of irrelevant items in the top k matter too.
    by_label: bool  # So do the ids of labels outside it.

    def selected(self) -> int:
        """How deep a selection it takes, or 0 if that depends on the batch."""
        return 0 if self.depth is None else self.depth + LOOK_AHEAD * (self.ties == "average")


class Ranked(NamedTuple):
    order: Order
    has_nan: Tensor  # `[rows]`; `None` for retrieved ids.
    # `[rows]`: how many retrieved ids can be ranked, where that may be too few.
    available: Tensor = None


class Ranker:
    """Ranks one batch for any number of requests, selecting no more than once."""

    def __init__(self, batch: Batch, unfiltered: Scores | None) -> None:
        self._batch, self._scores = batch, unfiltered
        self._exclusion = Exclusion(batch.excluded_ids, batch.excluded_mask)
        self._mask: Tensor = None
        if unfiltered is None or (batch.excluded_ids is None and batch.excluded_mask is None):
            return
        if ops.has_row_loops and batch.excluded_mask is None and batch.dense is None:
            excluded = self._exclusion.ids_as_columns(unfiltered.classes)
        else:
            excluded = self._mask = self._exclusion.as_mask(unfiltered.classes)
        self._scores = Scores(batch.scores, excluded)

    def apply(self, request: Request, measure: Callable[[Ranked], Any]) -> Any:
        """`measure` of the ranked batch. It returns tensors and keeps none."""
        batch, scores = self._batch, self._scores

        def from_fewest(counts: list[int], scores: Scores | None) -> Any:
            if not counts or scores is None:
                labels = all_labels(batch, self._exclusion, self._mask)
                return measure(self._rank(request, labels, scores))
            ids, grades, that_is_all = leading_labels(batch, counts[0])

            def from_these() -> Any:
                labels = ListedLabels(ids, grades, batch.graded, self._exclusion)
                return measure(self._rank(request, labels, scores.fork()))

            return ops.shortcut(
                that_is_all, from_these, lambda: from_fewest(counts[1:], scores.fork())
            )

        counts = self._labels_worth_trying(request)
        if counts and scores is not None and request.selected():
            scores.top(min(request.selected(), scores.classes))  # For all branches, and later ones.
        return from_fewest(counts, scores)

    def _labels_worth_trying(self, request: Request) -> list[int]:
        """How few labels to hope for, in turn, in a wide form, which may be mostly zeros.

        With few, the whole row needs no sort, packed exclusions need none either, and what
        reads each label need not visit every class.
        """
        batch = self._batch
        width = ops.shape(batch.grades if batch.dense is None else batch.dense.values)[1]
        if batch.classes is None:
            return []
        if request.depth is None and not request.to_relevant:
            most = strategy.labels_worth_counting(batch.classes, batch.classes, request.ties)
            counts = sorted({min(most, strategy.FEW), most})
        elif request.to_relevant:
            most = strategy.labels_short_of_a_sort(batch.classes)
            counts = sorted({strategy.FEW, max(most, strategy.FEW)})
        elif request.by_label if batch.dense else batch.graded:
            counts = [strategy.FEW]
        else:
            return []
        return [count for count in counts if count and (width is None or width > count)]

    def _rank(self, request: Request, labels: Labels, scores: Scores | None) -> Ranked:
        if scores is None:
            return self._rank_retrieved(request, labels)
        limit = labels.width if request.to_relevant else request.depth
        depth = min(limit or scores.classes, scores.classes)
        if (
            isinstance(labels, ListedLabels)
            and not request.listed
            and not scores.has_top(depth)
            and labels.width is not None
            and labels.width <= strategy.labels_worth_counting(scores.classes, depth, request.ties)
        ):
            tied = request.ties == "average"
            return Ranked(*counting.rank_labels(labels, scores, request.min_grade, tied, depth))
        if request.ties == "average":
            head = TiedList(labels, request.min_grade, scores, depth)
            return Ranked(head, scores.top(depth).has_nan())
        top = scores.top(depth)
        grades = labels.grades_of(top.ids)
        order = Order(labels, request.min_grade, top.ids, grades, first_ranks(depth), in_order=True)
        return Ranked(order, top.has_nan())

    def _rank_retrieved(self, request: Request, labels: Labels) -> Ranked:
        ids = self._batch.retrieved
        excluded, available = self._exclusion.holds(ids), None
        if excluded is not None or self._batch.slots is None:
            kept = ids >= 0 if excluded is None else ~excluded
            has_empty_slot = ops.any(ids < 0, axis=1)
            count = ops.sum(ops.cast(kept, "float32"), axis=1)
            available = ops.where(has_empty_slot, float("inf"), count)
        if excluded is None:
            ids = ids[:, : request.depth]
            ranks = first_ranks(ops.sizes(ids)[1])
        else:
            ids = ops.where(excluded, -1, ids)
            ranks = ops.maximum(ops.cumsum(ops.cast(~excluded, "float32"), axis=1), 1.0)
        ids = id_lists.first_of_each(ids)
        order = Order(labels, request.min_grade, ids, labels.grades_of(ids), ranks, in_order=True)
        return Ranked(order, None, available)
