"""The `Ranking` that a user's measure gets, which must not give a plausible wrong number."""

from typing import Any

from .._backend import Tensor, ops
from .._kernels.gains import Gain
from .discounts import Discount, reciprocal
from .ranking import Ranking
from .ties import TiedOrder


class GuardedRanking(Ranking):
    """Notes the rows in which the order of tied items could change what was read.

    Attributes:
        varies: A bool `[1, rows]` for each quantity that was read under averaged ties.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.varies: list[Tensor] = []

    @property
    def precision_sum(self) -> Tensor:
        self._watch(None, reciprocal)
        return super().precision_sum

    def first_hit(self, discount: Discount = None) -> Tensor:
        self._watch(None, discount, only_first=True)
        return super().first_hit(_in_float32(discount))

    def total(self, gain: Gain | None = None, discount: Discount = None) -> Tensor:
        self._watch(_of_judged_items(gain), discount)
        return super().total(_of_judged_items(gain), _in_float32(discount))

    def ideal(self, gain: Gain | None = None, discount: Discount = None) -> Tensor:
        return super().ideal(_of_judged_items(gain), _in_float32(discount))

    def _watch(self, gain: Gain | None, discount: Discount, only_first: bool = False) -> None:
        order, k = self.order, self.k[:, :, None]
        if not isinstance(order, TiedOrder):
            return
        ahead, size = (ops.cast(x, "float32") for x in (order.ahead, order.size))
        if gain is None:  # Hits can change places with each other unseen.
            gains = order.first_group if only_first else order.relevant_slots
            alike = order.relevant_by_group[1]
        else:
            gains, alike = order.gains(lambda ids, grades: abs(gain(ids, grades))), 1
        varies = (gains > 0) & (size > alike) & (ahead < k)
        if discount is None:  # Then only a move across the cutoff shows.
            varies = varies & (ahead + size - (alike if only_first else 1) >= k)
        self.varies.append(ops.any(varies, axis=2))


def _of_judged_items(gain: Gain | None) -> Gain | None:
    """Which other items have a slot depends on how the batch was ranked, so they get nothing."""
    if gain is None:
        return None
    return lambda ids, grades: ops.where(
        grades > 0, ops.cast(gain(ops.maximum(ids, 0), grades), "float32"), 0.0
    )


def _in_float32(discount: Discount) -> Discount:
    if discount is None or discount is reciprocal:
        return discount
    return lambda ranks: ops.cast(discount(ranks), "float32")
