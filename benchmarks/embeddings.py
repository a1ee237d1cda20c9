"""Scores from embeddings, against the loop that users write and against faiss."""

import dataclasses
from typing import Any

import keras
import numpy as np

import keras_stream_metrics as ksm

from . import interfaces
from .cases import CHUNKED_LOOP, CUTOFF_10, FAISS, Case
from .interfaces import BACKEND, Entrant, place

_CHUNK = 16_384  # Items at once in the loop.


def entrants(case: Case, rng: np.random.Generator) -> dict[str, Entrant]:
    items = rng.standard_normal((case.classes, case.width), np.float32)
    ids = rng.integers(0, case.classes, (case.rows, case.labels + case.excluded), np.int32)
    # Each query leans towards its labels, so some of them are near the top.
    queries = items[ids[:, : min(3, case.labels)]].sum(axis=1)
    queries += rng.standard_normal(queries.shape, np.float32)
    arrays = queries, items, ids[:, : case.labels], ids[:, case.labels :] if case.excluded else None
    builders = {
        "ours": _ours,
        CUTOFF_10: lambda case, *x: _ours(dataclasses.replace(case, metrics=("mrr@10",)), *x),
        CHUNKED_LOOP: _chunked_loop,
        FAISS: _faiss,
    }
    found = {name: builders[name](case, *arrays) for name in ("ours", *case.rivals)}
    checks_value = case.metrics == ("recall@k",) and not (case.excluded or case.options)
    checks_value &= not interfaces.has_gpu()  # There the loop rounds to TF32 or bfloat16.
    return found if checks_value else {name: Entrant(x.call) for name, x in found.items()}


def _ours(case: Case, queries: Any, items: Any, labels: Any, excluded: Any) -> Entrant:
    metric = ksm.MetricCollection(case.names())
    vectors = (place(x, case.interface, case.dtype) for x in (queries, items))
    arguments = {
        "y_true": place(labels, case.interface),
        "exclude": place(excluded, case.interface),
    }
    arguments["y_pred"] = ksm.EmbeddingScores(*vectors, **case.options)

    def value() -> Any:
        metric.reset_state()
        return next(iter(metric(**arguments).values()))

    if case.interface == "ksm.evaluate":
        return Entrant(lambda: ksm.evaluate(metric, **arguments, verbose=0)[metric.metrics[0].name])
    return Entrant(interfaces.of_metric(metric, case.interface, **arguments), value)


def _scores(queries: Any, items: Any) -> Any:
    if BACKEND == "tensorflow":
        import tensorflow as tf

        return tf.matmul(queries, items, transpose_b=True)
    return queries @ items.T


def _chunked_loop(case: Case, queries: Any, items: Any, labels: Any, _: Any) -> Entrant:
    def top(queries: Any, chunk: Any) -> Any:
        scores = _scores(queries, chunk)
        return scores.topk(case.k) if BACKEND == "torch" else keras.ops.top_k(scores, case.k)

    # The items are cut in advance, which is not timed.
    queries, step = place(queries, "step", case.dtype), interfaces.compiled(top, "step", ())
    chunks = [
        place(items[i : i + _CHUNK], "step", case.dtype) for i in range(0, len(items), _CHUNK)
    ]

    def call() -> Any:
        values, ids = zip(*(step(queries, chunk) for chunk in chunks), strict=True)
        ids = keras.ops.concatenate([x + i * _CHUNK for i, x in enumerate(ids)], axis=1)
        places = keras.ops.top_k(keras.ops.concatenate(values, axis=1), case.k)[1]
        return keras.ops.take_along_axis(ids, places, axis=1)

    return Entrant(call, lambda: _recall(labels, keras.ops.convert_to_numpy(call())))


def _faiss(case: Case, queries: Any, items: Any, labels: Any, _: Any) -> Entrant:
    import faiss

    index = faiss.IndexFlatIP(case.width)
    index.add(items)

    def call() -> Any:
        return index.search(queries, case.k)[1]

    return Entrant(call, lambda: _recall(labels, call()))


def _recall(labels: np.ndarray, retrieved: np.ndarray) -> float:
    shares = [
        np.isin(np.unique(own), top).mean() for own, top in zip(labels, retrieved, strict=True)
    ]
    return float(np.mean(shares))
