"""Scores that are stored: for every class, or for a list of classes in each row."""

import math
from collections.abc import Sequence

from .._backend import Tensor, ops
from .._inputs.batch import ListedScores
from .._inputs.ids import as_columns, within
from .._kernels import Counts, Exclusion, TopK, kernels_for
from .._kernels.gains import Gain
from .labels import is_excluded
from .scores import Request, Scores


class ScoreMatrix(Scores):
    """Scores `[rows, classes]`."""

    _candidates: Tensor = None

    def __init__(self, values: Tensor, excluded: Exclusion, requests: Sequence[Request]) -> None:
        self._values, self._excluded = values, excluded
        self._ties = any(request.ties for request in requests)
        self._counts_candidates = any(request.reads_candidates for request in requests)
        self._kernels = kernels_for(values)
        self.classes = self.width = ops.shape(values)[1]

    def _select(self, k: int) -> TopK:
        return self._kernels.top_k(self._values, self._excluded, k, self._ties)

    def _count(self, ids: Tensor, k: int, ties: bool) -> tuple[Tensor, Tensor, Counts]:
        columns = as_columns(ids, self.width)
        own = ops.take(self._values, columns)
        found = (ids == ops.cast(columns, ops.dtype(ids))) & (own > -math.inf)
        ids = ops.where(found, columns, -1)
        if not (self._counts_candidates and k == self.width):
            return found, ids, self._count_ahead(own, ids, k, ties)
        # One more item in the same read spares a read for `candidates`.
        pairs = zip(self._behind_all(), (own, ids), strict=True)
        own, with_last = (ops.concatenate([ops.cast(x, ops.dtype(y)), y], axis=1) for x, y in pairs)
        has_nan, ahead, tied = self._count_ahead(own, with_last, k, ties)
        self._candidates = ahead[:, 0]
        return found, ids, Counts(has_nan, ahead[:, 1:], tied if tied is None else tied[:, 1:])

    def _count_ahead(self, pivots: Tensor, ids: Tensor, k: int, ties: bool) -> Counts:
        return self._kernels.count_ahead(self._values, self._excluded, pivots, ids, k, ties)

    def _behind_all(self) -> tuple[Tensor, Tensor]:
        """A score and an id that every candidate is ahead of, and no other item."""
        shape = ops.sizes(self._values)[0], 1
        lowest = ops.full(shape, -math.inf, ops.dtype(self._values))
        return lowest, ops.full(shape, 0, ops.index_dtype)

    def counting_limit(self, k: int, ties: bool) -> int:
        return self._kernels.counting_limit(self.width, k, ties)

    def candidates(self) -> Tensor:
        if self._candidates is not None:
            return self._candidates
        return self._count_ahead(*self._behind_all(), self.width, False).ahead[:, 0]

    def ties_with_last(self, ids: Tensor | None, top: Tensor) -> Tensor:
        def keys_at(ids: Tensor) -> Tensor:
            return ops.sort_keys(ops.take(self._values, as_columns(ids, self.width)))

        if ids is None:
            return ops.sort_keys(self._values) == keys_at(top[:, -1:])
        return (keys_at(ids) == keys_at(top[:, -1:])) & within(ids, self.width)

    def sum_tail(self, grades: Tensor, excluded: Exclusion, last: Tensor, gain: Gain) -> Tensor:
        return self._kernels.sum_tail(grades, excluded, self._values, last, gain)

    def likely_ties(self, k: int) -> int:
        """Half floats often tie."""
        return 6 + k // 4 if ops.dtype(self._values).endswith("float16") else 0


class ScoreLists(ScoreMatrix):
    """A matrix of each row's stored entries, whose places stand for rising ids."""

    def __init__(
        self, scores: ListedScores, excluded: Exclusion, requests: Sequence[Request]
    ) -> None:
        super().__init__(scores.values, Exclusion(mask=is_excluded(excluded, scores.ids)), requests)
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

    def sum_tail(self, grades: Tensor, excluded: Exclusion, last: Tensor, gain: Gain) -> Tensor:
        tied = ops.cast(self.ties_with_last(None, last), "float32")  # As scores, these tie alike.
        return self._kernels.sum_tail(grades, excluded, tied, last, gain)
