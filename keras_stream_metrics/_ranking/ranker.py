"""Builds the order of a batch by the cheapest exact way."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from .._backend import Tensor, ops
from .._inputs.batch import Batch
from .._inputs.ids import as_columns
from . import id_lists, strategy
from .labels import Exclusion, Labels, ListedLabels, all_labels, leading_labels
from .order import Order, first_ranks
from .selection import Scores
from .ties import TiedList, TiedOrder


class Request(NamedTuple):
    """What the measures that share an order need of it."""

    ties: str
    min_grade: float
    depth: int | None  # `None` is the whole row, unless `to_relevant`.
    to_relevant: bool  # Each row is read as deep as it has relevant items.
    listed: bool  # The ids of irrelevant items in the top k matter too.
    by_label: bool  # Something is summed for the class of each label.

    @property
    def selected(self) -> int:
        """How deep a selection it takes, or 0 if that depends on the batch."""
        return 0 if self.depth is None else self.depth + (self.ties == "average")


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
        self._mask = None if unfiltered is None else self._exclusion.as_mask(unfiltered.classes)
        if self._mask is not None:
            self._scores = Scores(batch.scores, self._mask)

    def apply(self, request: Request, measure: Callable[[Ranked], Any]) -> Any:
        """`measure` of the ranked batch. It returns tensors and keeps none."""
        batch, scores = self._batch, self._scores

        def from_all(scores: Scores | None) -> Any:
            labels = all_labels(batch, self._exclusion, self._mask)
            return measure(self._rank(request, labels, scores))

        count = self._labels_worth_trying(request)
        if not count or scores is None:
            return from_all(scores)
        if request.selected:
            scores.top(min(request.selected, scores.classes))  # For both branches, and later ones.
        ids, grades, that_is_all = leading_labels(batch, count)

        def from_few() -> Any:
            labels = ListedLabels(ids, grades, batch.graded, self._exclusion)
            return measure(self._rank(request, labels, scores.fork()))

        return ops.shortcut(that_is_all, from_few, lambda: from_all(scores.fork()))

    def _labels_worth_trying(self, request: Request) -> int:
        """How few labels to hope for in a wide form, which may be mostly zeros.

        With few, the whole row needs no sort, packed exclusions need none either, and sums
        by class need not visit every grade.
        """
        batch = self._batch
        width = ops.shape(batch.grades)[1]
        if batch.classes is None:
            return 0
        if request.depth is None and not request.to_relevant:
            count = strategy.labels_worth_counting(batch.classes, batch.classes, request.ties)
        elif request.to_relevant or (request.by_label if batch.label_ids is None else batch.graded):
            count = strategy.FEW
        else:
            return 0
        return count if width is None or width > count else 0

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
            return _rank_by_counting(request, labels, scores, depth)
        if request.ties == "average":
            tied = TiedList(labels, request.min_grade, scores, depth)
            return Ranked(tied, scores.top(depth).has_nan)
        top = scores.top(depth)
        grades = labels.grades_of(top.ids)
        order = Order(labels, request.min_grade, top.ids, grades, first_ranks(depth), listed=True)
        return Ranked(order, top.has_nan)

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
        ids = ops.where(id_lists.repeats(ids), -1, ids)
        order = Order(labels, request.min_grade, ids, labels.grades_of(ids), ranks, listed=True)
        return Ranked(order, None, available)


def _rank_by_counting(request: Request, labels: ListedLabels, scores: Scores, depth: int) -> Ranked:
    """Finds each label's rank by reading the scores, with no selection."""
    ids, grades = labels.items[0], labels.scored_items(scores.values)[1]
    columns, tied = as_columns(ids, scores.classes), request.ties == "average"

    def count_unless_padding(start: int, stop: int) -> list[Tensor]:
        part = columns[:, start:stop]
        counts: list[Tensor] = ops.shortcut(
            ops.all(grades[:, start:stop] == 0),
            lambda: [0 * part] * (1 + tied),
            lambda: scores.count_around(part, tied)[1:],
        )
        return counts

    first, *stops = strategy.counting_stages(ids.shape[1], scores.classes)
    nans, *counts = scores.count_around(columns[:, :first], tied)
    if stops:
        later = [count_unless_padding(*span) for span in itertools.pairwise([first, *stops])]
        counts = [ops.concatenate(parts, axis=1) for parts in zip(counts, *later, strict=True)]

    has_nan = nans[:, 0] > 0
    if tied:
        order = TiedOrder(labels, request.min_grade, ids, grades, counts[0], counts[1], depth)
        return Ranked(order, has_nan)
    ranks = ops.cast(counts[0] + 1, "float32")
    return Ranked(Order(labels, request.min_grade, ids, grades, ranks, listed=False), has_nan)
