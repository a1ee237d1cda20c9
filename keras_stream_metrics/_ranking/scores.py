"""The source of scores. Ranking asks it for a top k, for counts and for single scores."""

import copy
import math

from .._backend import Tensor, ops
from .._inputs.ids import as_columns
from .._kernels import Counts, Exclusion, TopK, kernels_for


class ScoreMatrix:
    """Scores `[rows, classes]`, which remember their deepest selection.

    With `ties`, a selection also says which of its scores tie.
    """

    def __init__(self, values: Tensor, excluded: Exclusion, ties: bool) -> None:
        self._values, self._excluded, self._ties = values, excluded, ties
        self._kernels = kernels_for(values)
        self._top: TopK | None = None
        self.classes: int = ops.shape(values)[1]

    def fork(self) -> "ScoreMatrix":
        """A copy for a conditional branch, whose tensors must not leave it."""
        return copy.copy(self)

    def has_top(self, k: int) -> bool:
        return self._top is not None and self._top.ids.shape[1] >= k

    def top_k(self, k: int) -> TopK:
        if self._top is None or not self.has_top(k):
            self._top = self._kernels.top_k(self._values, self._excluded, k, self._ties)
        ids, has_nan, *groups = self._top
        if ids.shape[1] == k:
            return self._top
        return TopK(ids[:, :k], has_nan, *(x if x is None else x[:, :k] for x in groups))

    def likely_ties(self, k: int) -> int:
        """How many more scores may well tie with the k-th, as half floats often do."""
        return 6 + k // 4 if ops.dtype(self._values).endswith("float16") else 0

    def counting_limit(self, k: int, ties: bool) -> int:
        """Up to how many labels a row `count_ahead` is cheaper than `top_k`."""
        return self._kernels.counting_limit(self.classes, k, ties)

    def count_ahead(self, ids: Tensor, k: int, ties: bool) -> tuple[Tensor, Tensor, Counts]:
        """Which of the ids are candidates, those ids among -1s, and where they stand."""
        columns = as_columns(ids, self.classes)
        own = ops.take(self._values, columns)
        found = (ids == ops.cast(columns, ops.dtype(ids))) & (own > -math.inf)
        ids = ops.where(found, columns, -1)
        return (
            found,
            ids,
            self._kernels.count_ahead(self._values, self._excluded, own, ids, k, ties),
        )

    def keys_at(self, ids: Tensor | None) -> Tensor:
        """Values that compare as the scores of `ids` do. `None` is every class."""
        if ids is None:
            return ops.sort_keys(self._values)
        return ops.sort_keys(ops.take(self._values, as_columns(ids, self.classes)))
