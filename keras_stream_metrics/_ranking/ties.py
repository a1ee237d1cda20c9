"""The exact mean over all orders of tied items.

The formulas are those of a group of `size` equal scores behind `ahead` higher ones,
in which each item takes each of the group's ranks equally often.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._backend import Tensor, ops
from .._kernels import TopK
from .._kernels.gains import Gain
from .discounts import (
    Cutoffs,
    Discount,
    first_ranks,
    linear,
    reciprocal,
    summed_between,
    within_cutoff,
)
from .labels import DenseLabels, Labels
from .order import Order, sum_where
from .scores import Scores

# The first hit is worked out for so many single places of a group, and then for spans of them.
_SHALLOW, _SINGLE_PLACES = 32, 512


class TiedOrder(Order):
    """Slots that are the labels, each somewhere in its group. Cutoffs stop at `depth`."""

    def __init__(
        self,
        labels: Labels,
        min_grade: float,
        ids: Tensor,
        grades: Tensor,
        ahead: Tensor,
        tied: Tensor,
        depth: int,
        in_order: bool,
    ) -> None:
        super().__init__(labels, min_grade, ids, grades, None, in_order)
        self.ahead, self.size, self.depth = ahead, ops.maximum(tied, 1), depth
        self._ahead, self._size = ops.cast(ahead, "float32"), ops.cast(self.size, "float32")

    @cached_property
    def relevant_by_group(self) -> tuple[Tensor, Tensor]:
        """For each slot, the relevant items ahead of its group and those in it."""
        relevant = self.relevant_slots
        if not self.in_order:
            own, other = self.ahead[:, :, None], self.ahead[:, None, :]
            return sum_where(other < own, relevant), sum_where(other == own, relevant)
        (first, last), through = self._slots_of_group(), ops.cumsum(relevant, axis=1)
        before = ops.take(through - relevant, first)
        return before, ops.take(through, last) - before

    def _slots_of_group(self) -> tuple[Tensor, Tensor]:
        return ops.search(self.ahead, self.ahead), ops.search(self.ahead, self.ahead + 1) - 1

    def _compute_worth(self, discount: Discount, k: Cutoffs) -> Tensor:
        if discount is None:
            return ops.clip((k.k[:, :, None] - self._ahead) / self._size, 0.0, 1.0)
        return self._summed(self.ahead, self.size, discount, k) / self._size

    def _summed(self, ahead: Tensor, size: Tensor, discount: Discount, k: Cutoffs) -> Tensor:
        """The discounts of `size` ranks behind `ahead` others, as far as the cutoff."""
        if k.known:
            cutoffs = tuple((min(x, int(self.depth)),) for (x,) in k.known)
            cutoff = ops.constant(np.array, cutoffs, ops.dtype(ahead))
        else:
            cutoff = ops.cast(ops.minimum(k.k, float(self.depth)), ops.dtype(ahead))
        start, stop = (ops.minimum(x[None], cutoff[:, :, None]) for x in (ahead, ahead + size))
        return summed_between(start, stop, discount, self.depth)

    @cached_property
    def _first_place(self) -> tuple[Tensor, Tensor]:
        """`[rows, 1]`: how many items are ahead of the first group with a hit. And its slots."""
        ahead = ops.where(self.relevant_slots > 0, self.ahead, self.depth)
        fewest = ops.min(ahead, axis=1, keepdims=True)
        return ops.cast(fewest, "float32"), ahead == fewest

    @cached_property
    def first_group(self) -> Tensor:
        """The relevant slots of the first group that has any, if it is within the depth."""
        return ops.where(self._first_place[1], self.relevant_slots, 0.0)

    @cached_property
    def _first_hits(self) -> tuple[Tensor, ...]:
        """`[rows, 1]`: the hits in that group, and its `ahead` and `size`."""
        ahead, slots = self._first_place
        size = ops.max(ops.where(slots, self._size, 0.0), axis=1, keepdims=True)
        return ops.sum(self.first_group, axis=1, keepdims=True), ahead, size

    @cached_property
    def _shallow_first_hit(self) -> tuple[Tensor, Tensor]:
        """The ranks of the places of that group, and the chance of the first hit at each."""
        rivals, ahead, size = self._first_hits
        left = size - ops.constant(np.arange, 0, int(self.depth), 1, "float32")[None]
        hazard = ops.minimum(rivals / ops.maximum(left, 1.0), 1.0)
        later = hazard[:, 1:] * ops.cumprod(1 - hazard, axis=1)[:, :-1]
        return ahead + first_ranks(self.depth), ops.concatenate([hazard[:, :1], later], axis=1)

    def _deep_first_hit(self, places: int, discount: Discount, k: Cutoffs) -> Tensor:
        """The same for spans of places, each so short that its chances differ only in rounding."""
        (rivals, ahead, size), edges = self._first_hits, ops.constant(_span_edges, places)
        start = edges[:, :-1]
        length = ops.maximum(ops.minimum(edges[:, 1:], size) - start, 0.0)
        hazard = ops.minimum(rivals / ops.maximum(size - start - (length - 1) / 2, 1.0), 1.0)
        missed = length * ops.maximum(ops.log1p(-hazard), -100.0)  # As a logarithm.
        before = ops.concatenate([0 * rivals, ops.cumsum(missed[:, :-1], axis=1)], axis=1)
        each = ops.exp(before) * -ops.expm1(missed) / ops.maximum(length, 1.0)
        first, count = (ops.cast(x, ops.dtype(self.ahead)) for x in (ahead + start, length))
        return ops.sum(each * self._summed(first, count, discount, k), axis=2)

    def first_hit(self, discount: Discount, k: Cutoffs) -> Tensor:
        if self.labels.width == 1:
            return self.total(self.relevant_slots, discount, k)
        rivals, ahead, size = self._first_hits
        if discount is linear:  # This has no cutoff, and the hits part their group evenly.
            return ops.where(rivals > 0, ahead + (size + 1) / (rivals + 1), 0.0)[None, :, 0]
        if self.depth <= _SHALLOW:
            ranks, chances = self._shallow_first_hit
            return ops.sum(chances * within_cutoff(ranks, discount, k.k), axis=2)

        def up_to(places: int) -> Callable[[], Tensor]:
            return lambda: self._deep_first_hit(min(places, self.depth), discount, k)

        def with_rivals() -> Tensor:
            if self.depth <= _SINGLE_PLACES:
                return up_to(self.depth)()
            small, large = up_to(_SINGLE_PLACES), up_to(self.depth)
            return ops.shortcut(lambda: ops.all(size <= _SINGLE_PLACES), small, large)

        group = self.first_group

        def alone() -> Tensor:
            return ops.sum(group * self._compute_worth(discount, k), axis=2)

        return ops.shortcut(lambda: ops.all(rivals <= 1), alone, with_rivals)

    def precision_sum(self, k: Cutoffs) -> Tensor:
        if self.labels.width == 1:
            return self.total(self.relevant_slots, reciprocal, k)
        # A hit at rank r follows `before + (r - ahead - 1) * share` others on average.
        before, within = self.relevant_by_group
        share = (within - 1) / ops.maximum(self._size - 1, 1.0)
        offset = before + 1 - share * (self._ahead + 1)
        precision = offset * self.worth(reciprocal, k) + share * self.worth(None, k)
        return ops.sum(self.relevant_slots * precision, axis=2)


def _span_edges(places: int) -> np.ndarray:
    """`[1, spans + 1]`. Past the single places, a span is about 1/512 as long as all before it."""
    count = max(0, round(_SINGLE_PLACES * math.log(places / _SINGLE_PLACES)))
    later = np.geomspace(min(places, _SINGLE_PLACES), places, count + 2).round()
    return np.union1d(np.arange(min(places, _SINGLE_PLACES)), later).astype(np.float32)[None]


class TiedList(TiedOrder):
    """Slots that are the head of the ranked list.

    Its last group may run on far past the head. The final slot also takes the gains of that tail.
    """

    def __init__(
        self, labels: Labels, min_grade: float, scores: Scores, top: TopK, deepest: int
    ) -> None:
        grades, depth = labels.grades_of(top.ids), top.ids.shape[1]
        super().__init__(labels, min_grade, top.ids, grades, top.ahead, top.tied, depth, True)
        self._scores, self._deepest = scores, deepest

    @cached_property
    def _tail(self) -> tuple[Tensor, Tensor]:
        """The labels, with a grade for those alone that tie with the last slot and did not fit."""
        (ids, grades), last = self.labels.items, self.ids[:, -1:]
        is_dense = isinstance(self.labels, DenseLabels)
        tied = self._scores.ties_with_last(None if is_dense else ids, self.ids)
        # Among equal scores the lower ids were selected. An empty slot has no tail.
        last = ops.where(last >= 0, last, self._scores.classes)
        return ids, ops.where(tied & (ids > ops.cast(last, ops.dtype(ids))), grades, 0.0)

    @cached_property
    def _before_tail(self) -> Tensor:
        """`[rows, 1]`: the last id, or -1 if its group ends with it or starts past every cutoff."""
        ahead, size, last = (x[:, -1:] for x in (self.ahead, self.size, self.ids))
        return ops.where((ahead + size > self.depth) & (ahead < self._deepest), last, -1)

    def gains(self, gain: Gain) -> Tensor:
        head, labels = super().gains(gain), self.labels
        if isinstance(labels, DenseLabels):  # These are read only if a tail can matter.
            last = self._before_tail
            tail = ops.shortcut(
                lambda: ops.all(last < 0),
                lambda: 0 * head[:, -1:],
                lambda: self._scores.sum_tail(labels.values, labels.unjudged, last, gain),
            )
        else:
            tail = ops.sum(gain(*self._tail), axis=1, keepdims=True)
        return ops.concatenate([head[:, :-1], head[:, -1:] + tail], axis=1)

    def _slots_of_group(self) -> tuple[Tensor, Tensor]:
        last = self.depth - 1
        return ops.minimum(self.ahead, last), ops.minimum(self.ahead + self.size - 1, last)

    def hits_by_id(self, k: Cutoffs) -> list[tuple[Tensor, Tensor]]:
        chance = self.worth(None, k)[0]
        return [
            (self.ids, self.relevance(self.ids, self.grades) * chance),
            (self._tail[0], self.relevance(*self._tail) * chance[:, -1:]),
        ]
