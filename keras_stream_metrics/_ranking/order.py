"""Where the items of each row stand when no tie is left open."""

from collections.abc import Hashable
from functools import cached_property

from .._backend import Tensor, ops
from .._kernels.gains import Gain, Relevance
from .discounts import Cutoffs, Discount, leading_within_cutoff, reciprocal, within_cutoff
from .labels import Labels


def sum_where(mask: Tensor, amounts: Tensor) -> Tensor:
    """For each slot i, the sum of `amounts` over the slots j with `mask[:, i, j]`."""
    return ops.sum(ops.where(mask, amounts[:, None, :], 0.0), axis=2)


class Order:
    """Slots `[rows, slots]`, each an item with a grade and a rank from 1.

    The slots are either the labels, wherever they stand, or the head of the ranked list, which
    needs no `ranks`. They may or may not be `in_order` of rank. An empty slot has the id -1 and
    the grade 0. Results are `[cutoffs, rows]`.
    """

    def __init__(
        self,
        labels: Labels,
        min_grade: float,
        ids: Tensor,
        grades: Tensor,
        ranks: Tensor,
        in_order: bool,
    ) -> None:
        self.labels, self.min_grade, self.in_order = labels, min_grade, in_order
        self.ids, self.grades, self.ranks = ids, grades, ranks
        self.relevance = Relevance(min_grade, labels.graded)
        self._worth: dict[Hashable, Tensor] = {}

    def gains(self, gain: Gain) -> Tensor:
        return gain(self.ids, self.grades)

    @cached_property
    def relevant_slots(self) -> Tensor:
        return self.gains(self.relevance)

    def worth(self, discount: Discount, k: Cutoffs) -> Tensor:
        """`[cutoffs, rows, slots]`: what a gain of 1 in each slot adds."""
        if (discount, k.known) not in self._worth:
            self._worth[discount, k.known] = self._compute_worth(discount, k)
        return self._worth[discount, k.known]

    def _compute_worth(self, discount: Discount, k: Cutoffs) -> Tensor:
        if self.ranks is None:
            return leading_within_cutoff(ops.sizes(self.ids)[1], discount, k)
        return within_cutoff(self.ranks, discount, k.k)

    def total(self, gains: Tensor, discount: Discount, k: Cutoffs) -> Tensor:
        each = gains * self.worth(discount, k)
        return each[:, :, 0] if each.shape[2] == 1 else ops.sum(each, axis=2)

    def first_hit(self, discount: Discount, k: Cutoffs) -> Tensor:
        if self.labels.width == 1:
            return self.total(self.relevant_slots, discount, k)
        if discount in (None, reciprocal):  # These never rise, so the first hit is worth most.
            return ops.max(self.relevant_slots * self.worth(discount, k), axis=2)
        return self.total(self.relevant_slots * ops.cast(self._hits == 1, "float32"), discount, k)

    @cached_property
    def _hits(self) -> Tensor:
        """The number of hits up to and with each slot."""
        if self.in_order:
            return ops.cumsum(self.relevant_slots, axis=1)
        return sum_where(self.ranks[:, None, :] <= self.ranks[:, :, None], self.relevant_slots)

    def precision_sum(self, k: Cutoffs) -> Tensor:
        return self.total(self.relevant_slots * self._hits, reciprocal, k)

    def hits_by_id(self, k: Cutoffs) -> list[tuple[Tensor, Tensor]]:
        """Ids beside the hits that each scores, for a single cutoff."""
        return [(self.ids, self.relevant_slots * self.worth(None, k)[0])]

    def retrieved(self, k: Cutoffs, class_id: int | None = None) -> Tensor:
        """How many items, or how many of one class, the top k of a listed order holds."""
        filled = self.ids >= 0 if class_id is None else (self.ids >= 0) & (self.ids == class_id)
        return self.total(ops.cast(filled, "float32"), None, k)
