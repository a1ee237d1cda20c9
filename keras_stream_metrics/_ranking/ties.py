"""The exact mean over all orders of tied items.

The formulas are those of a group of `size` equal scores behind `ahead` higher ones,
in which each item takes each of the group's ranks equally often.
"""

import numpy as np

from .._backend import Tensor, ops
from .._state.words import from_float64
from .labels import Labels
from .lazy import lazy
from .order import Discount, Gain, Order, flat, reach, reciprocal, sum_where
from .selection import Scores

LOOK_AHEAD = 1  # The score after the head says whether its last group runs on.
# Where no first hit is tied with more, the rest of a deep row needs no arithmetic.
_SMALL_GROUP = 512


class TiedOrder(Order):
    """Slots that are the labels, each somewhere in its group. Cutoffs stop at `depth`."""

    def __init__(
        self,
        labels: Labels,
        min_grade: float,
        ids: Tensor,
        grades: Tensor,
        ahead: Tensor,
        size: Tensor,
        depth: int,
        in_order: bool,
    ) -> None:
        super().__init__(labels, min_grade, ids, grades, None, in_order)
        self.ahead, self.size, self.depth = ahead, ops.maximum(size, 1), depth

    @lazy
    def _relevant_by_group(self) -> tuple[Tensor, Tensor]:
        """For each slot, the relevant items ahead of its group and those in it."""
        relevant = self.relevant_slots
        if not self.in_order:
            own, other = self.ahead[:, :, None], self.ahead[:, None, :]
            return sum_where(other < own, relevant), sum_where(other == own, relevant)
        (start, stop), through = self._slots_of_group(), ops.cumsum(relevant, axis=1)
        before = ops.take(through - relevant, start)
        return before, ops.take(through, stop - 1) - before

    def _slots_of_group(self) -> tuple[Tensor, Tensor]:
        return ops.search(self.ahead, self.ahead), ops.search(self.ahead, self.ahead + 1)

    def reach(self, discount: Discount, k: Tensor) -> Tensor:
        cutoff = ops.cast(ops.minimum(k, float(self.depth)), ops.dtype(self.ahead))[:, :, None]
        start = ops.minimum(self.ahead[None], cutoff)
        stop = ops.minimum((self.ahead + self.size)[None], cutoff)
        if discount is flat:
            spanned = ops.cast(stop - start, "float32")
        else:
            # In two words, as the difference of two float32 prefix sums would drown.
            ranks = np.arange(1, self.depth + 1, dtype=np.float64)
            prefix = np.concatenate([np.zeros(1), np.cumsum(discount(ranks, np.log2))])
            table = ops.constant(from_float64(prefix), "float32")
            high, low = ops.unstack(ops.look_up(table, stop, 1) - ops.look_up(table, start, 1))
            spanned = high + low
        return spanned / ops.cast(self.size, "float32")

    def first_hit(self, discount: Discount, k: Tensor) -> Tensor:
        relevant = self.relevant_slots
        ahead = ops.min(ops.where(relevant > 0, self.ahead, self.depth), axis=1, keepdims=True)
        first = ops.where(self.ahead == ahead, relevant, 0.0)
        if first.shape[1] == 1:
            return self.total(first, discount, k)
        rivals = ops.sum(first, axis=1, keepdims=True)

        size = ops.max(ops.where(first > 0, self.size, 0), axis=1, keepdims=True)

        def by_place(places: int) -> Tensor:
            place = ops.arange(places)[None]
            left = ops.cast(ops.maximum(size - place, 1), "float32")
            # The chance of a hit at each place in the group, given none before it.
            hazard = ops.minimum(rivals / left, 1.0)
            missed = ops.cumprod(1 - hazard, axis=1)
            chance = ops.concatenate([hazard[:, :1], hazard[:, 1:] * missed[:, :-1]], axis=1)
            ranks = ops.cast(ahead + place + 1, "float32")
            return ops.sum(chance * reach(ranks, discount, k), axis=2)

        def with_rivals() -> Tensor:
            if self.depth <= _SMALL_GROUP:
                return by_place(self.depth)
            all_small = ops.all(size <= _SMALL_GROUP)
            return ops.shortcut(
                all_small, lambda: by_place(_SMALL_GROUP), lambda: by_place(self.depth)
            )

        alone = ops.all(rivals <= 1)
        return ops.shortcut(alone, lambda: self.total(first, discount, k), with_rivals)

    def precision_sum(self, k: Tensor) -> Tensor:
        # A hit at rank r follows `before + (r - ahead - 1) * share` others on average.
        before, within = self._relevant_by_group
        share = (within - 1) / ops.cast(ops.maximum(self.size - 1, 1), "float32")
        offset = before + 1 - share * ops.cast(self.ahead + 1, "float32")
        relevant = self.relevant_slots
        return self.total(relevant * offset, reciprocal, k) + self.total(relevant * share, flat, k)


class TiedList(TiedOrder):
    """Slots that are the head of the ranked list.

    Its last group may run on far past the head, so the final slot stands for that
    whole group and its other slots are left empty.
    """

    def __init__(self, labels: Labels, min_grade: float, scores: Scores, depth: int) -> None:
        deeper = scores.top(min(depth + LOOK_AHEAD, scores.classes))
        top = scores.top(depth)
        last = top.keys[:, -1:]
        # Searching from each end gives where a group starts and stops. In a row with
        # NaN the answers mean nothing, but must still be safe to index with.
        ahead = ops.minimum(ops.search(-top.keys, -top.keys), depth - 1)
        backwards = ops.broadcast_to(depth - 1 - ops.arange(depth), ops.sizes(ahead))
        self._stop = ops.maximum(depth - ops.search(ops.take(top.keys, backwards), top.keys), 1)
        in_last = top.keys == last
        listed_size = self._stop - ahead

        def counted_size() -> Tensor:
            last_size = ops.cast(scores.count_equal(last), ops.dtype(ahead))[:, None]
            return ops.where(in_last, last_size, listed_size)

        # Where the next score is lower the last group ends here, and needs no second read.
        ends_here = ops.all(deeper.keys[:, -1:] < last)
        size = ops.shortcut(ends_here, lambda: listed_size, counted_size)
        grades = ops.where(in_last, 0.0, labels.grades_of(top.ids))
        super().__init__(labels, min_grade, top.ids, grades, ahead, size, depth, in_order=True)
        item_scores, item_grades = labels.scored_items(scores.values)
        self._last_grades = ops.where(ops.keys(item_scores) == last, item_grades, 0.0)

    def gains(self, gain: Gain) -> Tensor:
        last = ops.sum(gain(self.labels.items[0], self._last_grades), axis=1, keepdims=True)
        return ops.concatenate([super().gains(gain)[:, :-1], last], axis=1)

    def _slots_of_group(self) -> tuple[Tensor, Tensor]:
        return self.ahead, self._stop

    def hits_by_id(self, k: Tensor) -> list[tuple[Tensor, Tensor]]:
        chance, ids = self.reach(flat, k)[0], self.labels.items[0]
        return [
            (self.ids, self.relevance(self.ids, self.grades) * chance),
            (ids, self.relevance(ids, self._last_grades) * chance[:, -1:]),
        ]
