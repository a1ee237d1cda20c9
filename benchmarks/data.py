"""Batches with labels near the top, as a trained model has them."""

import dataclasses
from typing import NamedTuple

import numpy as np

import keras_stream_metrics as ksm

from .cases import Case


class Data(NamedTuple):
    """One batch. `labels` and `predictions` are in the case's form; the rest serve rivals."""

    labels: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray | None
    excluded: np.ndarray | None
    ids: np.ndarray
    scores: np.ndarray

    def multi_hot(self) -> np.ndarray:
        dense = np.zeros(self.scores.shape, np.float32)
        np.put_along_axis(dense, self.ids, 1.0, axis=-1)
        return dense


def make(case: Case, rng: np.random.Generator) -> Data:
    shape = (case.rows, case.classes)
    if case.rows * case.classes > 2**27:  # Drawing a GPU's batch would take half a minute.
        few = make(dataclasses.replace(case, rows=case.rows // 16), rng)
        labels, scores = (np.concatenate([x] * 16) for x in (few.ids, few.scores))
        return Data(labels, scores, None, None, labels, scores)
    if case.form == "elements":
        labels, predictions = rng.integers(0, 3, (2, *shape)).astype(case.dtype)
        weights = rng.random(shape, np.float32) if case.weighted else None
        return Data(labels, predictions, weights, None, labels, predictions)

    scores = rng.standard_normal(shape, np.float32)
    if case.pattern == "tied":
        scores = np.round(scores)
    elif case.pattern != "random":
        scores = np.sort(scores) if case.pattern == "rising" else -np.sort(scores)
    pool = min(case.classes, 3 * (case.labels + case.excluded) + case.k)
    best = rng.permuted(np.argpartition(-scores, pool - 1)[:, :pool], axis=1).astype(np.int32)
    ids = best[:, : case.labels].copy()
    if case.long_tailed:
        ids[np.arange(case.labels) > 3 * rng.pareto(1.2, (case.rows, 1))] = -1
    excluded = best[:, case.labels :][:, : case.excluded].copy() if case.excluded else None
    weights = rng.random(case.rows, np.float32) if case.weighted else None
    data = Data(ids, scores, weights, excluded, ids, scores)

    if case.form == "dense":
        return data._replace(labels=data.multi_hot())
    if case.form == "graded":
        return data._replace(labels=data.multi_hot() * rng.integers(1, 4, shape).astype("float32"))
    if case.form == "packed":
        return data._replace(labels=ksm.pack_labels(ids, exclude=excluded))
    if case.form == "retrieved":
        return data._replace(predictions=np.argsort(-scores)[:, : case.k].astype(np.int32))
    if case.steps:
        data = Data(*(x if x is None else x.reshape(-1, case.steps, *x.shape[1:]) for x in data))
    if "axis" in case.options:
        scores = np.ascontiguousarray(data.scores.swapaxes(1, 2))
        return data._replace(labels=data.ids[..., 0], predictions=scores, scores=scores)
    return data
