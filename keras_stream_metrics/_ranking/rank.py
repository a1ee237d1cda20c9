"""Orders a batch in the cheapest exact way: by selecting, or by counting ahead of each label."""

from collections.abc import Callable
from typing import Any

from .._backend import Tensor, ops
from .._inputs.batch import Batch, DenseGrades, IdLists
from .discounts import first_ranks
from .labels import (
    POSITIVE,
    DenseLabels,
    Labels,
    ListedLabels,
    best_labels,
    is_excluded,
    match,
    without_repeats,
)
from .order import Order
from .scores import Request, Scores
from .ties import TiedList, TiedOrder

_FEW_LABELS = 32  # So few that measures may compare all their pairs.

# Takes an order, which rows hold a NaN, and how many retrieved ids each row has to offer.
type Measure = Callable[[Order, Tensor, Tensor], Any]


def rank(batch: Batch, scores: Scores | None, request: Request, measure: Measure) -> Any:
    """Calls `measure` on the ordered batch. It must return tensors and keep none."""
    if scores is None:
        return measure(*_order_retrieved(batch, request))

    counts = _label_counts_to_try(batch, scores, request)
    return _from_fewest(counts, batch, scores, request, measure)


def count_candidates(batch: Batch, scores: Scores | None) -> Tensor:
    if scores is not None:
        return scores.candidates()
    ids, excluded = without_repeats(batch.retrieved), is_excluded(batch.excluded, batch.retrieved)
    return ops.sum(ops.cast(ids >= 0 if excluded is None else (ids >= 0) & ~excluded, "int32"), 1)


def _from_fewest(
    counts: list[int], batch: Batch, scores: Scores, request: Request, measure: Measure
) -> Any:
    if not counts:
        return measure(*_order(_labels(batch, batch.labels), scores, request))
    least = POSITIVE if request.reads_grades else request.min_grade
    few: Any = None

    def that_is_all() -> Tensor:
        nonlocal few
        if request.depth is not None:
            scores.top_k(min(request.depth, scores.width))  # For both branches, and later requests.
        few, fits = best_labels(batch.labels, counts[0], least)
        return fits

    def from_few() -> Any:
        return measure(*_order(_labels(batch, few), scores.fork(), request))

    def from_more() -> Any:
        # If nothing was tested, this is no branch, and later requests can reuse its selection.
        own = scores if few is None else scores.fork()
        return _from_fewest(counts[1:], batch, own, request, measure)

    return ops.shortcut(that_is_all, from_few, from_more, sorts=request.depth is None)


def _label_counts_to_try(batch: Batch, scores: Scores, request: Request) -> list[int]:
    """Dense and widely padded labels are mostly zeros, so a few of them may be all there are.

    With few, the whole row needs no sort, and what reads each label need not visit every class.
    """
    labels = batch.labels
    is_dense = isinstance(labels, DenseGrades)
    if not scores.takes_any_labels:
        return []
    if request.depth is None:
        most = int(scores.counting_limit(scores.width, request.ties))
        counts = {_FEW_LABELS, max(most, _FEW_LABELS)} if request.to_relevant else {most}
        counts |= {min(max(counts), _FEW_LABELS)}
    elif request.reads_each_label if is_dense else labels[1] is not None:
        counts = {_FEW_LABELS}
    else:
        return []
    width = ops.shape(labels[0])[1]
    return sorted(count for count in counts if count and (width is None or width > count))


def _labels(batch: Batch, labels: IdLists | DenseGrades) -> Labels:
    if isinstance(labels, DenseGrades):
        return DenseLabels(labels, batch.excluded)
    return ListedLabels(labels, batch.excluded)


def _order(labels: Labels, scores: Scores, request: Request) -> tuple[Order, Tensor, None]:
    depth = request.depth_for(labels.width, scores.width)
    if (
        isinstance(labels, ListedLabels)
        and labels.width is not None
        and not (request.reads_list or scores.has_top(depth))
        and labels.width <= scores.counting_limit(depth, request.ties)
    ):
        return _order_labels(labels, scores, request, depth)
    return _order_head(labels, scores, request, depth)


def _order_head(
    labels: Labels, scores: Scores, request: Request, depth: int
) -> tuple[Order, Tensor, None]:
    # A selection that reaches past the ties at the cutoff spares a second read of dense labels.
    spare = scores.likely_ties(depth) if request.ties and isinstance(labels, DenseLabels) else 0
    top = scores.top_k(min(depth + spare, scores.width))
    if request.ties and top.tied is not None:
        return TiedList(labels, request.min_grade, scores, top, depth), top.has_nan, None
    slots = top.ids, labels.grades_of(top.ids), None
    return Order(labels, request.min_grade, *slots, in_order=True), top.has_nan, None


def _order_labels(
    labels: ListedLabels, scores: Scores, request: Request, depth: int
) -> tuple[Order, Tensor, None]:
    found, ids, (has_nan, ahead, tied) = scores.count_ahead(
        labels.distinct_ids, depth, request.ties
    )
    grades = ops.where(found, labels.items[1], 0.0) if labels.graded else ops.cast(found, "float32")
    slots = [ids, grades, ahead, tied]
    in_order = ids.shape[1] == 1 or ids.shape[1] > _FEW_LABELS
    if ids.shape[1] > _FEW_LABELS:
        by_rank = ops.argsort(ahead, axis=1)
        slots = [x if x is None else ops.take(x, by_rank) for x in slots]
    ids, grades, ahead, tied = slots
    if tied is None:
        ranks = ops.cast(ahead, "float32") + 1
        return Order(labels, request.min_grade, ids, grades, ranks, in_order), has_nan, None
    order = TiedOrder(labels, request.min_grade, ids, grades, ahead, tied, depth, in_order)
    return order, has_nan, None


def _order_retrieved(batch: Batch, request: Request) -> tuple[Order, None, Tensor]:
    ids, labels = batch.retrieved, _labels(batch, batch.labels)
    excluded, available = is_excluded(batch.excluded, ids), None
    if excluded is not None or batch.slots is None:
        kept = ops.cast(ids >= 0 if excluded is None else ~excluded, "float32")
        has_empty_slot = ops.any(ids < 0, axis=1)
        available = ops.where(has_empty_slot, float("inf"), ops.sum(kept, axis=1))
    if excluded is None:
        ids, ranks = ids[:, : request.depth], None
    else:
        ids, ranks = ops.where(excluded, -1, ids), ops.maximum(ops.cumsum(kept, axis=1), 1.0)
    if (
        isinstance(labels, ListedLabels)
        and labels.width is not None
        and not (request.reads_list or request.reads_each_label)
        and labels.width <= min(_FEW_LABELS, (ops.shape(ids)[1] or 0) // 8)
    ):
        return _find_labels(labels, ids, ranks, request), None, available
    ids = without_repeats(ids)
    order = Order(labels, request.min_grade, ids, labels.grades_of(ids), ranks, in_order=True)
    return order, None, available


def _find_labels(labels: ListedLabels, retrieved: Tensor, ranks: Tensor, request: Request) -> Order:
    """Each label's first rank in a long list, whose repeats then need not be found.

    `match` keeps an id's highest grade, so each place is graded by its lead over the end.
    """
    beyond = retrieved.shape[1] + 1.0
    ranks = first_ranks(retrieved.shape[1]) if ranks is None else ranks
    leads = ops.broadcast_to(beyond - ranks, ops.sizes(retrieved))
    lead, (ids, grades) = match(retrieved, leads, labels.distinct_ids), labels.items
    slots = ops.where(lead > 0, ids, -1), ops.where(lead > 0, grades, 0.0), beyond - lead
    return Order(labels, request.min_grade, *slots, in_order=labels.width == 1)
