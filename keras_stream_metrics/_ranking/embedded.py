"""Scores from embeddings. A pass over the items is dear, so one answers every request."""

import math
from collections.abc import Sequence

from .._backend import Tensor, ops
from .._inputs.ids import as_columns, pad_columns, within
from .._kernels import NOTHING, Counts, Exclusion, TopK, kernels_for
from .._kernels.embeddings import Embeddings, Questions, count_names, is_worth_counting, scan
from .scores import Request, Scores


class ScannedEmbeddings(Scores):
    """It is asked about labels by their places in `label_ids`, of which some may be blanked."""

    takes_any_labels = False

    def __init__(
        self,
        embeddings: Embeddings,
        excluded: Exclusion,
        label_ids: Tensor,
        requests: Sequence[Request],
    ) -> None:
        self.classes = self.width = embeddings.items.shape[0]
        self._labels = label_ids.shape[1]
        questions, ids = self._questions(requests), self._in_range(label_ids)
        if any(request.reads_candidates for request in requests):
            ids = pad_columns(ids, 1, self.classes)  # It scores -inf, behind every candidate.
        if excluded.ids is not None:
            excluded = excluded._replace(ids=self._in_range(excluded.ids))
        self._found = scan(embeddings, excluded, ids, questions)
        self._has_nan = self._found["has_nan"][:, 0]
        if questions.depth:
            self._top = self._best(questions)

    def _in_range(self, ids: Tensor) -> Tensor:
        return ops.where(within(ids, self.classes), as_columns(ids, self.classes), -1)

    def _questions(self, requests: Sequence[Request]) -> Questions:
        depths = {x: x.depth_for(self._labels, self.width) for x in requests}
        selected = [
            depth
            for request, depth in depths.items()
            if request.reads_list or not is_worth_counting(self._labels, self.width, depth)
        ]
        deepest = max(selected, default=0)
        counted = {x.ties for x, depth in depths.items() if depth > deepest}
        counted |= {True for x in requests if x.reads_candidates}
        ties = any(x.ties for x, depth in depths.items() if depth <= deepest)
        return Questions(deepest, ties, tuple(sorted(counted)))

    def _best(self, questions: Questions) -> TopK:
        values = self._found["values"]
        top = TopK(ops.where(values > -math.inf, self._found["ids"], -1), self._has_nan)
        if not questions.ties:
            return top
        _, _, ahead, tied = kernels_for(values).top_k(values, NOTHING, questions.depth, True)
        spill = ops.cast(ops.maximum(self._found["spill"], 0), ops.dtype(tied))
        return top._replace(
            ahead=ahead, tied=ops.where(values == values[:, -1:], tied + spill, tied)
        )

    def _of_labels(self, name: str) -> Tensor:
        return self._found[name][:, : self._labels]

    def _count(self, ids: Tensor, k: int, ties: bool) -> tuple[Tensor, Tensor, Counts]:
        ids = self._in_range(ids)
        found = (ids >= 0) & (self._of_labels("own") > -math.inf)
        counts = Counts(self._has_nan, *map(self._of_labels, count_names(ties)))
        return found, ops.where(found, ids, -1), counts

    def counting_limit(self, k: int, ties: bool) -> float:
        return math.inf  # Whatever the top k does not reach has been counted.

    def candidates(self) -> Tensor:
        return self._found["higher"][:, -1]

    def ties_with_last(self, ids: Tensor | None, top: Tensor) -> Tensor:
        place = top.shape[1] - 1
        return self._of_labels("listed") == self._found["values"][:, place : place + 1]
