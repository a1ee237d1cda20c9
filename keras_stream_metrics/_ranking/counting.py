"""Finds each label's rank by reading the scores, with no selection."""

import itertools

from .._backend import Tensor, ops
from .._inputs.ids import as_columns, pad_columns
from . import strategy
from .labels import ListedLabels
from .order import Order
from .selection import Scores
from .ties import TiedOrder


def rank_labels(
    labels: ListedLabels, scores: Scores, min_grade: float, tied: bool, depth: int
) -> tuple[Order, Tensor]:
    """The order, and which rows hold a NaN."""
    ids, grades = labels.items[0], labels.scored_items(scores.values)[1]
    columns = as_columns(ids, scores.classes)
    first, *stops = strategy.counting_stages(ids.shape[1], scores.classes)
    wanted = ops.where(grades > 0, columns, -1)
    nans, *counts = scores.count_around(wanted[:, :first], tied)
    if stops:
        spans = itertools.pairwise([first, *stops])
        later = [_count(scores, wanted[:, start:stop], tied) for start, stop in spans]
        counts = [ops.concatenate(parts, axis=1) for parts in zip(counts, *later, strict=True)]

    in_order = not strategy.is_few(ids.shape[1])  # Or measures would compare every pair.
    if in_order:
        by_rank = ops.argsort(counts[0], axis=1)
        ids, grades, *counts = (ops.take(x, by_rank) for x in (ids, grades, *counts))
    order = (
        TiedOrder(labels, min_grade, ids, grades, counts[0], counts[1], depth, in_order)
        if tied
        else Order(labels, min_grade, ids, grades, ops.cast(counts[0] + 1, "float32"), in_order)
    )
    return order, nans[:, 0] > 0


def _count(scores: Scores, columns: Tensor, tied: bool) -> list[Tensor]:
    """`count_around`, with no read for mere padding."""
    width, size = columns.shape[1], strategy.LABELS_IN_A_READ
    if strategy.is_few(width):
        counted: list[Tensor] = ops.shortcut(
            ops.all(columns < 0),
            lambda: [0 * columns] * (1 + tied),
            lambda: scores.count_around(columns, tied)[1:],
        )
        return counted

    def rotate(queues: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Takes columns off the front, and puts their counts on the back."""
        pairs = zip(queues, _count(scores, queues[0][:, :size], tied), strict=True)
        return tuple(ops.concatenate([queue[:, size:], count], axis=1) for queue, count in pairs)

    queue = pad_columns(columns, -width % size, -1)
    queues = ops.repeat(queue.shape[1] // size, rotate, (queue,) * (1 + tied))
    return [counts[:, :width] for counts in queues]
