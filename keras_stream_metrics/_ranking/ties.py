"""The exact mean over all orders of tied items.

The formulas are those of a group of `size` equal scores behind `ahead` higher ones,
in which each item takes each of the group's ranks equally often.
"""

from functools import cached_property
from typing import Any

import keras

from .._backend import Tensor, ops
from .._kernels import Exclusion, TopK
from .discounts import Cutoffs, Discount, first_ranks, reciprocal, summed_between, within_cutoff
from .labels import DenseLabels, Labels
from .order import Gain, Order, sum_where
from .scores import Scores

# The first hit is worked out place by place, so a deep row first tries fewer places.
_SHALLOW, _SMALL_GROUP, _LARGEST_PIECE = 32, 512, 2**13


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
        cutoff = ops.cast(ops.minimum(k.k, float(self.depth)), ops.dtype(self.ahead))[:, :, None]
        start, stop = (ops.minimum(x[None], cutoff) for x in (self.ahead, self.ahead + self.size))
        return summed_between(start, stop, discount, self.depth) / self._size

    @cached_property
    def first_group(self) -> Tensor:
        """The relevant slots of the first group that has any."""
        return ops.where(self.relevant_by_group[0] == 0, self.relevant_slots, 0.0)

    @cached_property
    def _first_hits(self) -> tuple[Tensor, ...]:
        """`[rows, 1]`: the hits in the first group that has any, and its `ahead` and `size`."""
        first = self.first_group
        ahead, size = (
            ops.max(ops.where(first > 0, x, 0.0), axis=1, keepdims=True)
            for x in (self._ahead, self._size)
        )
        return ops.sum(first, axis=1, keepdims=True), ahead, size

    def _first_hit_at(self, place: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The ranks of these places in that group, and the chance of a first hit at each or none.

        The chances are given that no earlier place holds a hit.
        """
        rivals, ahead, size = self._first_hits
        hazard = ops.minimum(rivals / ops.maximum(size + 1 - place, 1.0), 1.0)
        missed = ops.cumprod(1 - hazard, axis=1)
        chance = ops.concatenate([hazard[:, :1], hazard[:, 1:] * missed[:, :-1]], axis=1)
        return ahead + place, chance, missed[:, -1:]

    @cached_property
    def _shallow_first_hit(self) -> tuple[Tensor, Tensor, Tensor]:
        return self._first_hit_at(first_ranks(self.depth))

    def first_hit(self, discount: Discount, k: Cutoffs) -> Tensor:
        if self.labels.width == 1:
            return self.total(self.relevant_slots, discount, k)
        if self.depth <= _SHALLOW:
            return _expected(*self._shallow_first_hit[:2], discount, k)
        (rivals, _, size), alone = self._first_hits, self.total(self.first_group, discount, k)

        def up_to(places: int, pieces: int = 1) -> Tensor:
            """In pieces, so that nothing is as large as the scores."""
            step = -(-places // pieces)

            def add_piece(_: Any, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
                place, unhit, total = state
                ranks, chance, missed = self._first_hit_at(place)
                return (
                    place + step,
                    unhit * missed,
                    total + _expected(ranks, chance * unhit, discount, k),
                )

            start = (first_ranks(step), 0 * rivals + 1, 0 * alone)
            return keras.ops.fori_loop(0, pieces, add_piece, start)[2]

        def with_rivals() -> Tensor:
            if self.depth <= _SMALL_GROUP:
                return up_to(self.depth)
            pieces = max(32, self.depth // _LARGEST_PIECE)
            all_small = ops.all(size <= _SMALL_GROUP)
            return ops.shortcut(
                all_small, lambda: up_to(_SMALL_GROUP), lambda: up_to(self.depth, pieces)
            )

        return ops.shortcut(ops.all(rivals <= 1), lambda: alone, with_rivals)

    def precision_sum(self, k: Cutoffs) -> Tensor:
        # A hit at rank r follows `before + (r - ahead - 1) * share` others on average.
        before, within = self.relevant_by_group
        share = (within - 1) / ops.maximum(self._size - 1, 1.0)
        offset = before + 1 - share * (self._ahead + 1)
        relevant = self.relevant_slots
        return self.total(relevant * offset, reciprocal, k) + self.total(relevant * share, None, k)


def _expected(ranks: Tensor, chances: Tensor, discount: Discount, k: Cutoffs) -> Tensor:
    return ops.sum(chances * within_cutoff(ranks, discount, k.k), axis=2)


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

    def _in_tail(self, ids: Tensor) -> Tensor:
        """Whether each label ties with the last slot, and did not fit."""
        last = self.ids[:, -1:]
        is_dense = isinstance(self.labels, DenseLabels)
        tied = self._scores.ties_with_last(None if is_dense else ids, self.ids)
        # Among equal scores the lower ids were selected. An empty slot has no tail.
        return tied & (ids > ops.cast(last, ops.dtype(ids))) & (last >= 0)

    @cached_property
    def _tail(self) -> tuple[Tensor, Tensor]:
        ids, grades = self.labels.items
        return ids, ops.where(self._in_tail(ids), grades, 0.0)

    def gains(self, gain: Gain) -> Tensor:
        head, labels = super().gains(gain), self.labels
        if isinstance(labels, DenseLabels):  # These are read only if a tail can matter.

            def read_tail() -> Tensor:
                in_tail = self._in_tail(ops.arange(self._scores.classes)[None])
                if gain == self.relevance:  # A kernel counts these, with no copy of the labels.
                    count = labels.count_outside(Exclusion(mask=~in_tail), self.min_grade)
                    return ops.cast(count, "float32")[:, None]
                ids, grades = labels.uncached_items()
                return ops.sum(gain(ids, ops.where(in_tail, grades, 0.0)), axis=1, keepdims=True)

            ends = (self.ahead + self.size <= self.depth) | (self.ids < 0)
            ends = ends | (self.ahead >= self._deepest)
            tail = ops.shortcut(ops.all(ends[:, -1]), lambda: 0 * head[:, -1:], read_tail)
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
