"""Ids as TensorFlow 1 reads them: any int64 is a member of its row's set, and raises no alarm."""

import dataclasses
from typing import Any

import numpy as np

from .._backend import containers
from .._inputs import host
from .._inputs.arguments import unpack
from .._metrics.measures import MeanAveragePrecisionAtK, PrecisionAtK, RecallAtK
from .._ranking.ranking import Ranking
from .._update.specs import Pooled, RankingSpec

ORIGINAL_RULES: dict[str, Any] = {
    "label_format": "ids",
    "ignore_class": None,
    "out_of_range": "miss",
    "ties": "index",
}
_SPARE_IDS = 2**30  # From here on, ids are renumbered so that every backend can hold them.


class _EveryRetrievedId:
    """Reads whole lists of retrieved ids. `k` only names the sums."""

    def __init__(self, k: int | None, class_id: int | None = None, **options: Any) -> None:
        fixed = ORIGINAL_RULES | {"prediction_format": "ids", "average": "micro"}
        super().__init__(k, class_id, **options | fixed)  # type: ignore[call-arg]

    _whole_row = True

    def _suffix(self) -> str:
        return str(super()._suffix()).replace("None", "k")  # type: ignore[misc]

    def _spec(self) -> RankingSpec:
        return dataclasses.replace(super()._spec(), k=None)  # type: ignore[misc]


class PrecisionAtTopK(_EveryRetrievedId, PrecisionAtK):
    def _reads_list(self) -> bool:
        return True

    def measure(self, ranking: Ranking) -> Pooled:
        if self.class_id is None:
            return Pooled(ranking.hits, ranking.order.retrieved(ranking.cutoffs))
        return super().measure(ranking)


class RecallAtTopK(_EveryRetrievedId, RecallAtK):
    pass


def beside_scores(metric: Any, labels: Any, scores: Any) -> tuple[Any, Any]:
    shape = tuple(
        scores.shape if hasattr(scores, "shape") else unpack("y_pred", scores, 1, True).values.shape
    )
    ids, present = _read("y_true", labels, max(len(shape) - 1, 1))
    if present is None:
        return ids, scores
    present &= ids >= 0
    if isinstance(metric, MeanAveragePrecisionAtK) and shape:
        present &= ids < shape[-1]
    return _renumbered([(ids, present)])[0], scores


def beside_ids(metric: Any, labels: Any, retrieved: Any) -> tuple[Any, Any]:
    found = _read("y_pred", retrieved, 1, expand=False)
    ids, present = _read("y_true", labels, max(np.ndim(found[0]) - 1, 1))
    if present is None or found[1] is None:
        return ids, found[0]
    if isinstance(metric, RecallAtK):
        present &= ids >= 0
    ids, retrieved = _renumbered([(ids, present), found])
    return ids, retrieved


def _read(name: str, x: Any, row_axes: int, expand: bool = True) -> tuple[Any, Any]:
    """Lists of int64 ids and which are present, or `None` for what the metric must judge."""
    if containers.is_scipy_matrix(x):
        return x, None
    filled = unpack(name, x, row_axes, True)
    ids = containers.to_numpy(filled.values)
    present = (
        np.ones(ids.shape, bool) if filled.present is None else containers.to_numpy(filled.present)
    )
    is_whole = ids.dtype.kind == "i" or (ids.dtype.kind == "u" and host.fits(ids, "int64"))
    if ids.dtype.kind == "f":
        is_whole = bool(host.are_exact_ids(ids).all())
    if not is_whole or filled.rows is not None or (expand and ids.ndim > row_axes + 1):
        return x, None
    if expand and ids.ndim == row_axes:  # As a list of one, a negative id does not skip its row.
        ids, present = ids[..., None], present[..., None]
    return ids.astype(np.int64), present.copy()


def _renumbered(lists: list[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    """Int32 ids, equal where these are, and -1 where absent."""
    odd = [(ids < 0) | (ids >= _SPARE_IDS) for ids, _ in lists]
    known = np.unique(
        np.concatenate([ids[mask] for (ids, _), mask in zip(lists, odd, strict=True)])
    )
    return [
        np.where(present, np.where(mask, _SPARE_IDS + np.searchsorted(known, ids), ids), -1).astype(
            np.int32
        )
        for (ids, present), mask in zip(lists, odd, strict=True)
    ]
