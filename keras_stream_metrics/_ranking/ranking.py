"""What a measure can ask of a ranked batch."""

from .._backend import Tensor, ops
from .labels import POSITIVE, falling
from .lazy import lazy
from .order import Discount, Gain, Order, first_ranks, flat, reach


class Ranking:
    """One ranked batch, seen at several cutoffs at once.

    Every quantity broadcasts to `[cutoffs, rows]`, so a measure reads as arithmetic
    on one row at one cutoff. Under `ties="average"` each is an expected value, and
    a measure stays exact if it is linear in them.

    Attributes:
        k: The cutoff, infinite for the whole row.
    """

    def __init__(self, order: Order, k: Tensor, deepest: int | None) -> None:
        self.order, self.k, self._deepest = order, k, deepest

    def at(self, k: Tensor) -> "Ranking":
        """The same batch, with a cutoff for each row."""
        return Ranking(self.order, k, self._deepest)

    @property
    def relevant(self) -> Tensor:
        """The number of relevant items, retrieved or not."""
        return self.order.labels.count_from(self.order.min_grade)[None]

    @property
    def graded(self) -> bool:
        """Whether grades other than 0 and 1 are possible."""
        return self.order.labels.graded

    @lazy
    def hits(self) -> Tensor:
        """The number of relevant items in the top k."""
        return self.order.total(self.order.relevant_slots, flat, self.k)

    @property
    def precision_sum(self) -> Tensor:
        """The sum of the precision at each hit in the top k."""
        return self.order.precision_sum(self.k)

    def relevance(self, ids: Tensor, grades: Tensor) -> Tensor:
        """The gain that is 1 for a relevant item and otherwise 0."""
        return self.order.relevance(ids, grades)

    def first_hit(self, discount: Discount) -> Tensor:
        """The discount at the first hit in the top k, or 0."""
        return self.order.first_hit(discount, self.k)

    def total(self, gain: Gain, discount: Discount = flat) -> Tensor:
        """The sum of gain times discount over the top k."""
        return self.order.total(self.order.gains(gain), discount, self.k)

    def best(self, gain: Gain) -> Tensor:
        """The gains of the judged items in falling order, as deep as any cutoff."""
        return falling(gain(*self.order.labels.items), self._deepest)

    def best_grades(self) -> Tensor:
        """`best` of the grades themselves."""
        labels = self.order.labels
        return labels.best_grades(self._deepest) if self.graded else self.best_from(POSITIVE)

    def best_from(self, min_grade: float) -> Tensor:
        """`best` of a gain that is 1 from this grade on. A count gives it, with no sort."""
        labels = self.order.labels
        width = labels.width or ops.sizes(labels.items[1])[1]
        depth = (
            width if self._deepest is None else min(self._deepest, labels.width or self._deepest)
        )
        return ops.cast(first_ranks(depth) <= labels.count_from(min_grade)[:, None], "float32")

    def ideal(self, best: Tensor, discount: Discount = flat) -> Tensor:
        """What `total` would be if the items stood in the order of `best`."""
        return ops.sum(best * reach(first_ranks(ops.sizes(best)[1]), discount, self.k), axis=2)

    def hits_of(self, class_id: int) -> Tensor:
        """Whether the class is relevant and in the top k."""
        return self.total(lambda ids, grades: self.relevance(ids, grades) * _is(ids, class_id))

    def retrieves(self, class_id: int) -> Tensor:
        """Whether the class is in the top k."""
        return self.total(lambda ids, _: _is(ids, class_id))

    def wants(self, class_id: int) -> Tensor:
        """Whether the class is relevant."""
        ids = ops.full((ops.sizes(self.order.grades)[0], 1), class_id, "int32")
        return self.relevance(ids, self.order.labels.grades_of(ids))[None, :, 0]


def _is(ids: Tensor, class_id: int) -> Tensor:
    return ops.cast((ids == class_id) & (ids >= 0), "float32")
