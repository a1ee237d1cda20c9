"""Where the items of each row stand when the lower index wins a tie."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .._backend import Tensor, ops
from .labels import Labels
from .lazy import lazy

# What an item is worth, from its id and grade.
Gain: TypeAlias = Callable[[Tensor, Tensor], Tensor]
# What a rank is worth. It is handed `log2`, as it serves NumPy and the backend.
Discount: TypeAlias = Callable[[Any, Callable[[Any], Any]], Any]


def flat(rank: Any, log2: Callable[[Any], Any]) -> Any:
    return 1.0


def reciprocal(rank: Any, log2: Callable[[Any], Any]) -> Any:
    return 1 / rank


def logarithmic(rank: Any, log2: Callable[[Any], Any]) -> Any:
    return 1 / log2(rank + 1)


def first_ranks(count: Any) -> Tensor:
    return ops.cast(ops.arange(count)[None] + 1, "float32")


def reach(ranks: Tensor, discount: Discount, k: Tensor) -> Tensor:
    """`[cutoffs, rows, slots]`: the discount at each rank, and 0 past the cutoff."""
    counted = ops.cast(ranks <= k[:, :, None], "float32")
    return counted if discount is flat else counted * discount(ranks, ops.log2)


def sum_where(mask: Tensor, amounts: Tensor) -> Tensor:
    """For each slot i, the sum of `amounts` over the slots j with `mask[:, i, j]`."""
    return ops.sum(ops.where(mask, amounts[:, None, :], 0.0), axis=2)


class Order:
    """Slots `[rows, slots]`, each an item with a grade and a rank from 1.

    The slots are either the head of the ranked list or the labels, wherever they stand,
    and may or may not be `in_order` of rank. An item in no slot adds to no measure.
    Cutoffs `k` are `[cutoffs, 1]` or `[1, rows]`, and results are `[cutoffs, rows]`.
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

    def relevance(self, ids: Tensor, grades: Tensor) -> Tensor:
        """The gain of binary measures."""
        return ops.cast(grades >= self.min_grade, "float32")

    def gains(self, gain: Gain) -> Tensor:
        return gain(self.ids, self.grades)

    @lazy
    def relevant_slots(self) -> Tensor:
        return self.gains(self.relevance)

    def reach(self, discount: Discount, k: Tensor) -> Tensor:
        return reach(self.ranks, discount, k)

    def total(self, gains: Tensor, discount: Discount, k: Tensor) -> Tensor:
        return ops.sum(gains * self.reach(discount, k), axis=2)

    def first_hit(self, discount: Discount, k: Tensor) -> Tensor:
        return ops.max(self.relevant_slots * self.reach(discount, k), axis=2)

    def precision_sum(self, k: Tensor) -> Tensor:
        relevant = self.relevant_slots
        if self.in_order:
            hits = ops.cumsum(relevant, axis=1)
        else:
            hits = sum_where(self.ranks[:, None, :] <= self.ranks[:, :, None], relevant)
        return self.total(relevant * hits, reciprocal, k)

    def hits_by_id(self, k: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Ids beside the hits that each scores, for a single cutoff."""
        return [(self.ids, self.relevant_slots * self.reach(flat, k)[0])]
