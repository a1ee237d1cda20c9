"""What ranking asks of scores, whether they are a matrix, lists of entries or embeddings."""

import copy
from typing import NamedTuple, Self

from .._backend import Tensor, ops
from .._kernels import Counts, Exclusion, TopK
from .._kernels.gains import Gain


class Request(NamedTuple):
    """What the measures that share an order need of it."""

    ties: bool  # Whether they are averaged.
    min_grade: float
    depth: int | None  # `None` is the whole row, unless `to_relevant`.
    to_relevant: bool  # Each row is read as deep as it has relevant items.
    reads_list: bool  # The ids of irrelevant items in the top k matter too.
    reads_each_label: bool  # So do the ids of labels outside it.
    reads_grades: bool  # So do positive grades below `min_grade`.
    reads_candidates: bool  # So does the number of candidates.

    def depth_for(self, labels: int | None, width: int) -> int:
        """How many places are read of rows with so many labels and candidates at most."""
        return min((labels if self.to_relevant else self.depth) or width, width)


class Scores:
    """A source of scores, which remembers its deepest selection.

    Attributes:
        classes: Ids run up to this.
        width: The most candidates that a row can have.
        takes_any_labels: Whether it can place labels other than those of the batch, as they are.
    """

    classes: int
    width: int
    takes_any_labels = True
    _top: TopK | None = None

    def fork(self) -> Self:
        """A copy for a conditional branch, whose tensors must not leave it."""
        return copy.copy(self)

    def has_top(self, k: int) -> bool:
        return self._top is not None and self._top.ids.shape[1] >= k

    def top_k(self, k: int) -> TopK:
        """It says which scores tie if some request averages ties, and some may tie."""
        if self._top is None or not self.has_top(k):
            self._top = self._select(k)
            if self._top.tied is not None and ops.is_known_at_most(self._top.tied, 1):
                self._top = TopK(*self._top[:2])
        ids, has_nan, *groups = self._top
        if ids.shape[1] == k:
            return self._top
        return TopK(ids[:, :k], has_nan, *(x if x is None else x[:, :k] for x in groups))

    def count_ahead(self, ids: Tensor, k: int, ties: bool) -> tuple[Tensor, Tensor, Counts]:
        """Which of the ids are candidates, those ids among -1s, and where they stand."""
        found, ids, counts = self._count(ids, k, ties)
        # Float32 scores seldom tie, and the arithmetic of ties takes some thirty operations.
        untied = ties and ops.is_known_at_most(counts.tied, 1)
        return found, ids, Counts(*counts[:2]) if untied else counts

    def _select(self, k: int) -> TopK:
        raise NotImplementedError

    def _count(self, ids: Tensor, k: int, ties: bool) -> tuple[Tensor, Tensor, Counts]:
        raise NotImplementedError

    def counting_limit(self, k: int, ties: bool) -> float:
        """Up to how many labels a row `count_ahead` is cheaper than `top_k`."""
        raise NotImplementedError

    def candidates(self) -> Tensor:
        """`[rows]`: how many items are neither excluded nor at -inf."""
        raise NotImplementedError

    def ties_with_last(self, ids: Tensor | None, top: Tensor) -> Tensor:
        """Whether each of the ids scores as the last of `top` does. `None` is every class."""
        raise NotImplementedError

    def sum_tail(self, grades: Tensor, excluded: Exclusion, last: Tensor, gain: Gain) -> Tensor:
        """The gain of the dense `grades` whose items tie with `last`, and have a higher id."""
        raise NotImplementedError

    def likely_ties(self, k: int) -> int:
        """How many more scores may well tie with the k-th."""
        return 0
