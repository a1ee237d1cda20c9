"""Scores that are stored: for every class, or for a list of classes in each row."""

import math

from .._backend import Tensor, ops
from .._inputs.batch import ListedScores
from .._inputs.ids import as_columns, within
from .._kernels import Counts, Exclusion, TopK, kernels_for
from .labels import is_excluded
from .scores import Scores


class ScoreMatrix(Scores):
    """Scores `[rows, classes]`. With `ties`, a selection also says which of its scores tie."""

    def __init__(self, values: Tensor, excluded: Exclusion, ties: bool) -> None:
        self._values, self._excluded, self._ties = values, excluded, ties
        self._kernels = kernels_for(values)
        self.classes = self.width = ops.shape(values)[1]

    def _select(self, k: int) -> TopK:
        return self._kernels.top_k(self._values, self._excluded, k, self._ties)

    def _count(self, ids: Tensor, k: int, ties: bool) -> tuple[Tensor, Tensor, Counts]:
        columns = as_columns(ids, self.width)
        own = ops.take(self._values, columns)
        found = (ids == ops.cast(columns, ops.dtype(ids))) & (own > -math.inf)
        ids = ops.where(found, columns, -1)
        counts = self._kernels.count_ahead(self._values, self._excluded, own, ids, k, ties)
        return found, ids, counts

    def counting_limit(self, k: int, ties: bool) -> int:
        return self._kernels.counting_limit(self.width, k, ties)

    def candidates(self) -> Tensor:
        shape = ops.sizes(self._values)[0], 1
        lowest = ops.full(shape, -math.inf, ops.dtype(self._values))
        first = ops.full(shape, 0, ops.index_dtype)  # No equal score stands ahead of this id.
        arguments = self._values, self._excluded, lowest, first, self.width, False
        return self._kernels.count_ahead(*arguments).ahead[:, 0]

    def ties_with_last(self, ids: Tensor | None, top: Tensor) -> Tensor:
        def keys_at(ids: Tensor) -> Tensor:
            return ops.sort_keys(ops.take(self._values, as_columns(ids, self.width)))

        if ids is None:
            return ops.sort_keys(self._values) == keys_at(top[:, -1:])
        return (keys_at(ids) == keys_at(top[:, -1:])) & within(ids, self.width)

    def likely_ties(self, k: int) -> int:
        """Half floats often tie."""
        return 6 + k // 4 if ops.dtype(self._values).endswith("float16") else 0


class ScoreLists(ScoreMatrix):
    """A matrix of each row's stored entries, whose places stand for rising ids."""

    def __init__(self, scores: ListedScores, excluded: Exclusion, ties: bool) -> None:
        super().__init__(scores.values, Exclusion(mask=is_excluded(excluded, scores.ids)), ties)
        self._ids, self.classes = scores.ids, scores.classes

    def _ids_at(self, places: Tensor) -> Tensor:
        places = ops.cast(places, ops.index_dtype)
        return ops.where(places >= 0, ops.take(self._ids, ops.maximum(places, 0)), -1)

    def _places_of(self, ids: Tensor) -> Tensor:
        """-1 for an id that is not stored."""
        ids = ops.where(within(ids, self.classes), as_columns(ids, self.classes), -2)
        rising = ops.where(self._ids < 0, self.classes, self._ids)
        places = ops.minimum(ops.search(rising, ids), self.width - 1)
        return ops.where(ops.take(self._ids, places) == ids, places, -1)

    def _select(self, k: int) -> TopK:
        top = super()._select(k)
        return top._replace(ids=self._ids_at(top.ids))

    def _count(self, ids: Tensor, k: int, ties: bool) -> tuple[Tensor, Tensor, Counts]:
        found, places, counts = super()._count(self._places_of(ids), k, ties)
        return found, self._ids_at(places), counts

    def ties_with_last(self, ids: Tensor | None, top: Tensor) -> Tensor:
        last = self._places_of(top[:, -1:])
        if ids is not None:
            return super().ties_with_last(self._places_of(ids), last)
        return ops.mark(ops.where(super().ties_with_last(None, last), self._ids, -1), self.classes)
