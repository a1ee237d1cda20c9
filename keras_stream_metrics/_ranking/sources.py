"""Gives each batch its source of scores, shared with other batches wherever that is exact."""

from collections.abc import Hashable, Sequence

from .._backend import ops
from .._inputs.batch import Batch, IdLists, ListedScores, Reading
from .._kernels import NOTHING
from .._kernels.embeddings import Embeddings, full_matrix
from .embedded import ScannedEmbeddings
from .matrix import ScoreLists, ScoreMatrix
from .scores import Request, Scores


def sources_of(
    batches: Sequence[Batch], readings: Sequence[Reading], requests: Sequence[list[Request]]
) -> list[Scores | None]:
    """The batches are the same arguments, read in different ways. Retrieved ids have no source."""
    keys = [_sharing_key(*pair) for pair in zip(batches, readings, strict=True)]
    asked: dict[Hashable, tuple[Batch, list[Request]]] = {}
    for key, batch, own in zip(keys, batches, requests, strict=True):
        asked.setdefault(key, (batch, []))[1].extend(own)
    sources = {key: _source(*pair) for key, pair in asked.items()}
    return [sources[key] for key in keys]


def _sharing_key(batch: Batch, reading: Reading) -> Hashable:
    if batch.scores is None or batch.excluded is not NOTHING:
        return reading
    if not _is_scanned(batch):
        return reading.axis
    # A pass places the labels too. Lists of one id are alike in every format.
    is_one_id = ops.shape(batch.labels[0])[1] == 1
    return reading._replace(label_format=None) if is_one_id else reading


def _is_scanned(batch: Batch) -> bool:
    """Dense labels are as large as the matrix of scores, so beside them it is made."""
    has_rows = 0 not in batch.rows.shape
    return isinstance(batch.scores, Embeddings) and isinstance(batch.labels, IdLists) and has_rows


def _source(batch: Batch, requests: list[Request]) -> Scores | None:
    scores = batch.scores
    if _is_scanned(batch):
        return ScannedEmbeddings(scores, batch.excluded, batch.labels[0], requests)
    if isinstance(scores, ListedScores):
        return ScoreLists(scores, batch.excluded, requests)
    scores = full_matrix(scores) if isinstance(scores, Embeddings) else scores
    return None if scores is None else ScoreMatrix(scores, batch.excluded, requests)
