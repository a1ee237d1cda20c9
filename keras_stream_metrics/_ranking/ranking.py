"""What a measure can ask of a ranked batch."""

from collections.abc import Callable
from functools import cached_property

from .._backend import Tensor, ops
from .._inputs.ids import as_columns
from .._kernels.gains import Gain
from .discounts import Cutoffs, Discount, first_ranks, leading_within_cutoff
from .labels import POSITIVE, falling
from .order import Order


class Ranking:
    """One ranked batch, as `RankingMetric.measure` sees it.

    Every quantity is a float32 tensor of the backend that broadcasts to `[cutoffs, rows]`,
    so a measure reads as arithmetic on one row at one cutoff. Under averaged ties each is
    an expected value, and a measure stays exact if it is linear in them.

    A `gain` is a function `(ids, grades)` that says what each judged item is worth. A
    `discount` is a function of the ranks, from 1. Both work element by element.

    Attributes:
        k: The cutoff, which is infinite for the whole row.
    """

    def __init__(
        self,
        order: Order,
        cutoffs: Cutoffs,
        deepest: int | None,
        table: Tensor,
        count_candidates: Callable[[], Tensor],
    ) -> None:
        self.order, self.cutoffs, self.k = order, cutoffs, cutoffs.k
        self._deepest, self._table, self._count_candidates = deepest, table, count_candidates

    @property
    def relevant(self) -> Tensor:
        """The number of relevant items, retrieved or not."""
        return self.order.labels.count_from(self.order.min_grade)[None]

    @cached_property
    def candidates(self) -> Tensor:
        """The number of items that are ranked: all but the excluded ones and those at -inf."""
        return ops.cast(self._count_candidates(), "float32")[None]

    @cached_property
    def hits(self) -> Tensor:
        """The number of relevant items in the top k."""
        return self.total()

    @property
    def precision_sum(self) -> Tensor:
        """The sum of the precision at each hit in the top k."""
        return self.order.precision_sum(self.cutoffs)

    def first_hit(self, discount: Discount = None) -> Tensor:
        """The discount at the first hit in the top k, or 0. With none, whether there is a hit."""
        return self.order.first_hit(discount, self.cutoffs)

    def total(self, gain: Gain | None = None, discount: Discount = None) -> Tensor:
        """The sum of gain times discount over the top k. By default, a hit has a gain of 1."""
        gains = self.order.relevant_slots if gain is None else self.order.gains(gain)
        return self.order.total(gains, discount, self.cutoffs)

    def ideal(self, gain: Gain | None = None, discount: Discount = None) -> Tensor:
        """What `total` would be if the judged items stood in falling order of gain."""
        if gain is None:
            return self.ideal_of(self._ones_for_each(self.order.min_grade), discount)
        return self.ideal_of(falling(gain(*self.order.labels.items), self._deepest), discount)

    def relevance(self, ids: Tensor, grades: Tensor) -> Tensor:
        """The gain that is 1 for a relevant item and otherwise 0."""
        return self.order.relevance(ids, grades)

    # The rest serves the built-in measures.

    def best_grades(self) -> Tensor:
        """`[rows, places]`: the grades in falling order, as deep as any cutoff."""
        labels = self.order.labels
        return labels.best_grades(self._deepest) if labels.graded else self._ones_for_each(POSITIVE)

    def ideal_of(self, gains: Tensor, discount: Discount) -> Tensor:
        """The sum of gain times discount over the first k of `[rows, places]` gains."""
        return ops.sum(
            gains * leading_within_cutoff(ops.sizes(gains)[1], discount, self.cutoffs), axis=2
        )

    def _ones_for_each(self, min_grade: float) -> Tensor:
        """Binary gains in falling order. A count gives them, with no sort."""
        labels = self.order.labels
        limits = [limit for limit in (self._deepest, labels.width) if limit is not None]
        depth = min(limits) if limits else ops.sizes(labels.items[1])[1]
        return ops.cast(first_ranks(depth) <= labels.count_from(min_grade)[:, None], "float32")

    def hits_of(self, class_id: int) -> Tensor:
        """Whether the class is relevant and in the top k."""
        return self.total(lambda ids, x: ops.where(ids == class_id, self.relevance(ids, x), 0.0))

    def wants(self, class_id: int) -> Tensor:
        """Whether the class is relevant."""
        ids = ops.full((ops.sizes(self.order.grades)[0], 1), class_id, ops.index_dtype)
        return self.relevance(ids, self.order.labels.grades_of(ids))[None, :, 0]

    def sum_of_table(self) -> tuple[Tensor, Tensor]:
        """The sum of the table over the top k, relevant or not, and how many items that is."""
        order = self.order
        entries = ops.where(order.ids >= 0, self.look_up(order.ids), 0.0)
        return order.total(entries, None, self.cutoffs), order.retrieved(self.cutoffs)

    def look_up(self, ids: Tensor) -> Tensor:
        """Each id's entry in the metric's table of a number for each class."""
        return ops.look_up(self._table, as_columns(ids, self._table.shape[0]))
