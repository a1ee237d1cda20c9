"""Each message about inputs, and what comes of doing as it advises on the input that caused it."""

import ast
import math
import traceback
from typing import Any, NamedTuple

import keras
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensorflow as tf

import keras_stream_metrics as ksm
from keras_stream_metrics._state.slots import FAULTS, SUSPICIONS

from .support import ROOT, close, only_on

INF, NAN = math.inf, math.nan
IDS = {"prediction_format": "ids"}
S = np.float32([[4, 3, 2, 1], [1, 2, 3, 4]])  # The labels 0 and 2 rank first and second.
Y = [0, 2]
HOT = np.eye(4, dtype="int32")[Y]
WIDE_HOT = np.eye(10, dtype="float32")[[6, 8]]
RATINGS = [[0.0, 0, 0, 0, 0, 0, 5, 0, 4, 3]]
SPARSE_SCORES = scipy.sparse.csr_matrix(np.float32([[-1, -2, 0, 0], [0, 0, -2, -1]]))
HASHES = np.int64([[5, -1937264110], [5, 9]])
HUGE = np.uint64([[5, 2**63], [5, 9]])
CHANNELS_FIRST = np.float32([[[2, 2, 0], [1, 1, 1]]])  # Two classes, three steps.
PAIRS = pd.DataFrame({"user": [0, 1], "item": Y})
SAME_CLASS = ksm.labels_by_class([0, 0], [0, 0])
MASKED = np.ma.masked_equal([[0, 3], [2, 3]], 3)


def mrr(*batch, k=None, weights=None, exclude=None, **options):
    return run(ksm.MeanReciprocalRankAtK(k, **options), *batch, weights, exclude)


def accuracy(*batch, **options):
    return run(ksm.StreamingAccuracy(**options), *batch)


def run(metric, *batch):
    metric.update_state(*batch)
    metric.check()
    return float(metric.result())


def renumbered(ids):
    labels, found = np.unique(ids, return_inverse=True)[1].reshape(2, 2)
    return labels, found[:, None]


class AnyHit(ksm.RankingMetric):
    def measure(self, ranking):
        return ranking.hits > 0


class Hits(ksm.RankingMetric):
    def measure(self, ranking):
        return ranking.hits


class LinearHits(Hits):
    linear = True


class PerHit(ksm.RankingMetric):
    def measure(self, ranking):
        return 1 / ranking.hits


class Transposed(ksm.RankingMetric):
    def measure(self, ranking):
        return ranking.hits[0][:, None]


class Remedy(NamedTuple):
    advice: str  # Words of the message.
    fails: Any
    followed: Any
    value: Any = 0.75


# fmt: off
REMEDIES = [
    # Bad values
    Remedy("a NaN in `y_pred`", lambda: mrr(Y, S * [[1], [NAN]]), lambda: mrr(Y, S * [[1], [NAN]], weights=[1, 0]), 1),
    Remedy("a NaN label", lambda: mrr(HOT * [[1], [NAN]], S), lambda: mrr(HOT * [[1], [NAN]], S, weights=[1, 0]), 1),
    Remedy("infinite `sample_weight`", lambda: mrr(Y, S, weights=[1, -1]), lambda: mrr(Y, S, weights=[1, 0]), 1),
    Remedy("pass ids as int32", lambda: mrr(np.float16([2049]), [[2049]], **IDS), lambda: mrr(np.int32([2049]), [[2049]], **IDS), 1),
    Remedy("Keep ids as integers", lambda: mrr(np.array(Y, ml_dtypes.float8_e5m2), S), lambda: mrr(Y, S)),
    Remedy('need `label_format="dense"`', lambda: mrr([[0.5, 0]], [[1, 0]], **IDS), lambda: mrr([[0.5, 0]], [[1, 0]], label_format="dense", **IDS), 0.5),
    Remedy("np.unique", lambda: mrr(HASHES[0], HASHES[1, :, None], **IDS), lambda: mrr(*renumbered(HASHES), **IDS), 0.5),
    Remedy("if it is padding, use -1", lambda: mrr([[0, -99_999], [2, 2]], S), lambda: mrr([[0, -1], [2, 2]], S)),
    Remedy("ids start at 0", lambda: mrr([1, 4], S), lambda: mrr(np.subtract([1, 4], 1), S), 1),
    Remedy("scores and not embeddings", lambda: mrr(Y, S[:, [0, 3]]), lambda: mrr(Y, S[:, [0, 3]] @ np.float32([[3, 2, 1, 0], [0, 1, 2, 3]]))),
    Remedy("a padding id needs `ignore_class`", lambda: mrr([[0, 4], [2, 4]], S), lambda: mrr([[0, 4], [2, 4]], S, ignore_class=4)),
    Remedy('out_of_range="miss"', lambda: mrr([0, 9], S), lambda: mrr([0, 9], S, out_of_range="miss"), 0.5),
    Remedy("must match the scores", lambda: mrr(np.eye(5)[Y] * 3, S), lambda: mrr(np.eye(5)[Y, :4] * 3, S)),
    Remedy("pass ids as integers", lambda: mrr([[3.0, -1, -1, -1, -1]], S[:1]), lambda: mrr([[3, -1, -1, -1, -1]], S[:1]), 0.25),
    Remedy("pass `axis` if", lambda: accuracy([[[1, 1, 1], [0, 0, 0]]], CHANNELS_FIRST, from_scores=True), lambda: accuracy([[[1, 1, 1], [0, 0, 0]]], CHANNELS_FIRST, from_scores=True, axis=1), 2 / 3),
    Remedy("use `HitRateAtK(1)`", lambda: accuracy([[1.0, 1, 0, 0]] * 2, S, from_scores=True), lambda: run(ksm.HitRateAtK(1), [[1.0, 1, 0, 0]] * 2, S), 0.5),
    Remedy('negative_grades="exclude"', lambda: mrr([[-1.0, 1, 0, 0]], S[:1]), lambda: mrr([[-1.0, 1, 0, 0]], S[:1], negative_grades="exclude"), 1),
    Remedy('or `"irrelevant"`', lambda: mrr(HOT * 2.0 - 1, S), lambda: mrr(HOT * 2.0 - 1, S, negative_grades="irrelevant")),
    Remedy("pass `min_grade`", lambda: mrr(HOT / 4, S), lambda: mrr(HOT / 4, S, min_grade=0.1)),
    Remedy("end the list with -1", lambda: mrr([2], [[1, 2]], k=2, exclude=[[1]], **IDS), lambda: mrr([2], [[1, 2, -1]], k=2, exclude=[[1]], **IDS), 1),
    Remedy("cover every id", lambda: run(ksm.CoverageAtK(1, 4, **IDS), [0], [[4]]), lambda: run(ksm.CoverageAtK(1, 5, **IDS), [0], [[4]]), 0.2),
    Remedy("declare `linear = True`", lambda: run(Hits(1), Y, 0 * S), lambda: run(LinearHits(1), Y, 0 * S), 0.25),
    Remedy('pass `ties="index"`', lambda: run(AnyHit(1), Y, 0 * S), lambda: run(AnyHit(1, ties="index"), Y, 0 * S), 0.5),
    Remedy("infinite value from `measure`", lambda: run(PerHit(1), Y, S), lambda: run(PerHit(2), Y, S), 1),
    Remedy("`threshold=0.5` for probabilities", lambda: accuracy([1, 0], [0.9, 0.2]), lambda: accuracy([1, 0], [0.9, 0.2], threshold=0.5), 1),
    Remedy("`threshold=0` for logits", lambda: accuracy([1.0, 0], [0.2, -0.2]), lambda: accuracy([1.0, 0], [0.2, -0.2], threshold=0), 1),
    Remedy("or `from_scores=True`", lambda: accuracy(HOT, S / 10), lambda: accuracy(HOT, S / 10, from_scores=True), 0.5),
    Remedy("map them to 0 and 1", lambda: accuracy([-1, 1], [-2.0, 2.0], threshold=0), lambda: accuracy([0, 1], [-2.0, 2.0], threshold=0), 1),
    Remedy("scale them down", lambda: mrr(Y, S, weights=[3e38] * 2), lambda: mrr(Y, S, weights=[3e8] * 2)),
    Remedy('multi-hot row, and no id above 1 (dense labels must be as wide as the scores, and need `label_format="dense"`', lambda: mrr(WIDE_HOT, [[6, 8]] * 2, **IDS), lambda: mrr(WIDE_HOT, [[6, 8]] * 2, label_format="dense", **IDS)),
    Remedy("if 0 pads lists of ids, pass `ignore_class=0`", lambda: mrr([[1, 0, 0]], S[:1]), lambda: mrr([[1, 0, 0]], S[:1], ignore_class=0), 0.5),
    Remedy("for padding, pass `ignore_class=0`", lambda: mrr([[2, 0, 0]], S[:1]), lambda: mrr([[2, 0, 0]], S[:1], ignore_class=0), 1 / 3),
    Remedy("pad with -1 if 0 is also a class", lambda: mrr([[0, 0, 0], [2, 0, 0]], S), lambda: mrr(ksm.pad_labels([[0], [2]], 3), S)),
    Remedy('or need `label_format="dense"` beside', lambda: run(ksm.NDCGAtK(2, **IDS), RATINGS, [[6, 8]]), lambda: run(ksm.NDCGAtK(2, label_format="dense", **IDS), RATINGS, [[6, 8]]), 1),
    Remedy("grades must be floats as wide as the scores", lambda: run(ksm.NDCGAtK(3), [[0, 0, 2], [0, 3]], [[0.1, 0.2, 0.9], [0.1, 0.9, -INF]]), lambda: run(ksm.NDCGAtK(3), [[0.0, 0, 2], [0, 3, 0]], [[0.1, 0.2, 0.9], [0.1, 0.9, -INF]]), 1),
    Remedy('class 0, pass `label_format="ids"`', lambda: mrr([[0, 0], [2, 2]], S), lambda: mrr([[0, 0], [2, 2]], S, label_format="ids")),
    Remedy("(cast a mask to bool)", lambda: mrr(Y, S, exclude=np.int32([[0, 0, 0, 1]] * 2)), lambda: mrr(Y, S, exclude=np.bool_([[0, 0, 0, 1]] * 2)), 1),
    Remedy("(cast a mask to bool)", lambda: mrr([8], [[6, 8]], exclude=np.int32(WIDE_HOT[:1]), **IDS), lambda: mrr([8], [[6, 8]], exclude=np.bool_(WIDE_HOT[:1]), **IDS), 1),
    Remedy("pad it with -1", lambda: mrr([1, 2], S, exclude=[[0, 0, 0, 0, 3]] * 2), lambda: mrr([1, 2], S, exclude=[[-1, -1, -1, -1, 3]] * 2)),
    Remedy("`ignore_class=0` if 0 is not an item", lambda: mrr([1, 2], S, exclude=[[0, 0, 0, 0, 3]] * 2), lambda: mrr([1, 2], S, exclude=[[0, 0, 0, 0, 3]] * 2, ignore_class=0), 1),
    # Predictions
    Remedy("Leave `prediction_format` out", lambda: mrr(Y, SPARSE_SCORES, **IDS), lambda: mrr(Y, SPARSE_SCORES)),
    Remedy("give absent items the score -inf", lambda: mrr([Y], tf.ragged.constant([[[4.0], [1, 2, 3, 4]]])), lambda: mrr([Y], [[[4, -INF, -INF, -INF], S[1]]])),
    Remedy("Reshape it to two axes", lambda: mrr([0], scipy.sparse.coo_array(S[0])), lambda: mrr([0], scipy.sparse.coo_array(S[0]).reshape(1, 4)), 1),
    Remedy("Give each score a grade", lambda: mrr([[0.0, 2], [0, 3]], [[0.1, 0.9, 0], [0.9, 0.1]]), lambda: mrr([[0.0, 2, 0], [0, 3]], [[0.1, 0.9, 0], [0.9, 0.1]])),
    Remedy('positions, pass `label_format="ids"`', lambda: mrr([[0, 1, 2], [1, -1, -1]], [[3.0, 2, 1], [2.0, 1]]), lambda: mrr([[0, 1, 2], [1, -1, -1]], [[3.0, 2, 1], [2.0, 1]], label_format="ids")),
    Remedy("Give both the same first axis", lambda: mrr([0], SPARSE_SCORES), lambda: mrr(Y, SPARSE_SCORES)),
    Remedy("Convert them in one call", lambda: mrr(ksm.from_table([1, 1], [1, 0], [2, 1])[0], ksm.from_table([1, 1], [0, 1], [1, 2])[1]), lambda: mrr(*ksm.from_table([1, 1], [1, 0], [2, 1])[:2]), 1),
    Remedy("Fill it in, or drop the row", lambda: ksm.from_table([1, 1], [1, 0], [2, NAN]), lambda: mrr(*ksm.from_table([1], [1], [2])[:2]), 1),
    Remedy("pass `table[column]`", lambda: ksm.from_table({"user": [1]}, [1], [2]), lambda: mrr(*ksm.from_table({"user": [1]}["user"], [1], [2])[:2]), 1),
    Remedy("in that order", lambda: ksm.from_table([0.5], [1], [7]), lambda: mrr(*ksm.from_table([7], [1], [0.5])[:2]), 1),
    Remedy("The grades come before", lambda: ksm.from_table([7, 7], [0.25, 0.75], [1, 0]), lambda: mrr(*ksm.from_table([7, 7], [1, 0], [0.25, 0.75])[:2]), 0.5),
    Remedy("Pass one column", lambda: mrr(PAIRS, S), lambda: mrr(PAIRS["item"], S)),
    Remedy("`.reindex`", lambda: ksm.evaluate("mrr", PAIRS["item"][::-1], pd.DataFrame(S)), lambda: ksm.evaluate("mrr", PAIRS["item"][::-1].reindex([0, 1]), pd.DataFrame(S))["mrr"]),
    Remedy("`exclude=np.arange(len(queries))`", lambda: mrr(SAME_CLASS, ksm.EmbeddingScores(S, S)), lambda: mrr(SAME_CLASS, ksm.EmbeddingScores(S, S), exclude=np.arange(2)), 1),
    Remedy("`layer.embeddings`", lambda: ksm.EmbeddingScores(S, keras.layers.Embedding(4, 4)), lambda: mrr(Y, ksm.EmbeddingScores(S, keras.layers.Embedding(4, 4, weights=np.eye(4)).embeddings))),
    Remedy("the order of the arguments", lambda: ksm.from_table([1], ["user"], [2]), lambda: mrr(*ksm.from_table(["user"], [1], [2])[:2]), 1),
    Remedy("so transpose it", lambda: ksm.EmbeddingScores(np.eye(2), S), lambda: mrr(Y, ksm.EmbeddingScores(np.eye(2), S.T))),
    Remedy("a batch axis", lambda: ksm.EmbeddingScores([1, 0], S.T), lambda: mrr([1], ksm.EmbeddingScores([[1, 0]], S.T)), 0.5),
    Remedy("one number for each item", lambda: ksm.EmbeddingScores(np.eye(2), S.T, bias=[0, 0]), lambda: mrr(Y, ksm.EmbeddingScores(np.eye(2), S.T, bias=[0, 0, 0, -9])), 1),
    Remedy("can itself be `y_pred`", lambda: ksm.EmbeddingScores(scipy.sparse.eye(2), SPARSE_SCORES.T), lambda: mrr(Y, scipy.sparse.eye(2) @ SPARSE_SCORES)),
    Remedy("`from_scores=True`", lambda: accuracy(Y, ksm.EmbeddingScores(np.eye(2), S.T)), lambda: accuracy(Y, ksm.EmbeddingScores(np.eye(2), S.T), from_scores=True), 0.5),
    Remedy("give such rows a weight of 0", lambda: run(ksm.MeanRank(), [1, 0], SPARSE_SCORES), lambda: run(ksm.MeanRank(), [1, 0], SPARSE_SCORES, [1, 0]), 2),
    Remedy("in which they count as 0", lambda: run(ksm.MeanRank(), [1, 0], SPARSE_SCORES), lambda: mrr([1, 0], SPARSE_SCORES), 0.25),
    Remedy('holds ids, pass `prediction_format="ids"`', lambda: mrr(Y, [[0], [3, 2]]), lambda: mrr(Y, [[0], [3, 2]], **IDS)),
    Remedy("cast it to float", lambda: mrr(Y, np.int32(S)), lambda: mrr(Y, np.int32(S).astype(float))),
    Remedy('holds ids, pass `prediction_format="ids"`', lambda: mrr(Y, [[0, 1], [3, 2]]), lambda: mrr(Y, [[0, 1], [3, 2]], **IDS)),
    Remedy("leave `from_scores` out", lambda: accuracy([[0, 1]], [[0, 2]], from_scores=True), lambda: accuracy([[0, 1]], [[0, 2]]), 0.5),
    Remedy("a batch axis", lambda: mrr(1, S[0]), lambda: mrr([1], S[:1]), 0.5),
    Remedy("`StreamingAccuracy(threshold=0)` on a logit", lambda: mrr([1, 0], [[0.2], [-1.0]]), lambda: accuracy([1, 0], [[0.2], [-1.0]], threshold=0), 1),
    Remedy("y_pred[..., None]", lambda: mrr(Y, [0, 1], **IDS), lambda: mrr(Y, np.int32([0, 1])[..., None], **IDS), 0.5),
    Remedy("the one output that holds the scores", lambda: mrr(Y, {"logits": S}), lambda: mrr(Y, {"logits": S}["logits"])),
    Remedy("the one output that holds the scores", lambda: mrr(Y, (S, S[0])), lambda: mrr(Y, (S, S[0])[0])),
    Remedy("pad with -1 if there are no more", lambda: mrr(Y, [[0], [2]], k=2, **IDS), lambda: mrr(Y, [[0, -1], [2, -1]], k=2, **IDS), 1),
    Remedy("or pass `axis`", lambda: run(ksm.PrecisionAtK(3), [[0, 1]], S[:, :3].T[None]), lambda: run(ksm.PrecisionAtK(3, axis=1), [[0, 1]], S[:, :3].T[None]), 1 / 3),
    Remedy("Lower k", lambda: run(ksm.PrecisionAtK(5), Y, S), lambda: run(ksm.PrecisionAtK(4), Y, S), 0.25),
    Remedy("must be the 4 classes", lambda: run(ksm.CoverageAtK(1, 5), Y, S), lambda: run(ksm.CoverageAtK(1, 4), Y, S), 0.5),
    Remedy("each of the 4 classes", lambda: run(ksm.PropensityPrecisionAtK(1, [1] * 3), Y, S), lambda: run(ksm.PropensityPrecisionAtK(1, [1] * 4), Y, S), 0.5),
    Remedy("not an axis of", lambda: mrr(Y, S, axis=2), lambda: mrr(Y, S, axis=1)),
    Remedy("Transpose the inputs", lambda: mrr(scipy.sparse.csr_matrix(HOT.T), S.T, axis=0), lambda: mrr(scipy.sparse.csr_matrix(HOT.T).T, S)),
    Remedy("to another width", lambda: mrr([[0, -1], [2, -1]], S.T, axis=0), lambda: mrr([[0, -1, -1], [2, -1, -1]], S.T, axis=0)),
    Remedy("one value for each row", lambda: run(Transposed(1), Y, S), lambda: run(Hits(1), Y, S), 0.5),
    # Labels, weights and exclusions
    Remedy("`ksm.pack_labels` puts", lambda: mrr({"ids": [[0], [2]], "exclude": [[], [3]]}, S), lambda: mrr(ksm.pack_labels([[0], [2]], exclude=[[], [3]]), S), 1),
    Remedy("one entry for each row", lambda: mrr(Y, S, exclude={1: [3], 0: []}), lambda: mrr(Y, S, exclude=[[], [3]]), 1),
    Remedy("or pass `axis`", lambda: mrr([[0, 0, 0]], CHANNELS_FIRST), lambda: mrr([[0, 0, 0]], CHANNELS_FIRST, axis=1), 2.5 / 3),
    Remedy("For lists of ids, use `HitRateAtK(1)`", lambda: accuracy([[0, 1]] * 2, S, from_scores=True), lambda: run(ksm.HitRateAtK(1), [[0, 1]] * 2, S), 0.5),
    Remedy("Give every class a column", lambda: mrr(HOT[:, :3] > 0, S), lambda: mrr(HOT > 0, S)),
    Remedy('`label_format="dense"` for multi-hot', lambda: mrr(HOT, S), lambda: mrr(HOT, S, label_format="dense")),
    Remedy('`label_format="ids"` for lists', lambda: mrr(ksm.pad_labels(Y, 4), S), lambda: mrr(ksm.pad_labels(Y, 4), S, label_format="ids")),
    Remedy("map it to ids", lambda: mrr(["a", "c"], S), lambda: mrr(["abcd".index(x) for x in "ac"], S)),
    Remedy("real numbers", lambda: mrr(Y, keras.ops.convert_to_tensor(S, "complex64")), lambda: mrr(Y, S)),
    Remedy("np.unique", lambda: mrr(HUGE[0], HUGE[1, :, None], **IDS), lambda: mrr(*renumbered(HUGE), **IDS), 0.5),
    Remedy("with none missing", lambda: mrr([0, None], S), lambda: mrr([0, -1], S), 1),
    Remedy(".filled(-1)", lambda: mrr(MASKED, S), lambda: mrr(MASKED.filled(-1), S)),
    Remedy("uneven in its last axis only", lambda: mrr([[[0], [1, 2]], [[2]]], S), lambda: mrr([[0, 1, 2], [2]], S)),
    Remedy("give the padded steps a weight of 0", lambda: mrr([[[0], [2]], [[0]]], [S, S]), lambda: mrr([[[0], [2]], [[0], [0]]], [S, S], weights=[[1, 1], [1, 0]]), 2.5 / 3),
    Remedy("one value to each row", lambda: mrr(Y, S, weights=np.ones((2, 4))), lambda: mrr(Y, S, weights=np.ones(2))),
    Remedy("Cast a mask to bool", lambda: mrr(Y, S, exclude=np.eye(2, 4, 2)), lambda: mrr(Y, S, exclude=np.eye(2, 4, 2, bool)), 1),
    Remedy("(1, 1, 2) for the first", lambda: mrr([Y], S[None], exclude=[[3, 1]]), lambda: mrr([Y], S[None], exclude=[[[3, 1]]]), 1),
    Remedy("(1, 2, 1) for the second", lambda: mrr([Y], S[None], exclude=[[3, 1]]), lambda: mrr([Y], S[None], exclude=[[[3], [1]]])),
    # Plain accuracy
    Remedy("Pass `from_scores=True`", lambda: accuracy(Y, S), lambda: accuracy(Y, S, from_scores=True), 0.5),
    Remedy("Make it dense", lambda: accuracy(tf.sparse.from_dense([0, 1]), [0, 0]), lambda: accuracy([0, 1], [0, 0]), 0.5),
    Remedy("Map the strings to ids", lambda: accuracy(["a", "b"], [0, 0]), lambda: accuracy([0, 1], [0, 0]), 0.5),
    Remedy("strings throughout", lambda: accuracy(["a", None], ["a", "b"]), lambda: accuracy(["a", ""], ["a", "b"]), 0.5),
    # Helpers
    Remedy("[lists[key] for key in keys]", lambda: ksm.pad_labels({1: [2], 0: [0]}), lambda: mrr(ksm.pad_labels([{1: [2], 0: [0]}[key] for key in (0, 1)]), S)),
    Remedy("`to_numpy()` if its rows", lambda: ksm.pack_labels(pd.DataFrame([[0, 1], [2, 1]])), lambda: mrr(ksm.pack_labels(pd.DataFrame([[0, 1], [2, 1]]).to_numpy()), S)),
    Remedy("csr_array(matrix > 0)", lambda: ksm.pad_labels(HOT), lambda: mrr(ksm.pad_labels(scipy.sparse.csr_array(HOT > 0)), S)),
    Remedy("np.flatnonzero(row > 0)", lambda: ksm.pack_labels(Y, exclude=np.eye(2, 4, 2)), lambda: mrr(ksm.pack_labels(Y, exclude=[np.flatnonzero(row > 0) for row in np.eye(2, 4, 2)]), S), 1),
    Remedy("Use `pack_labels`", lambda: ksm.pad_labels(scipy.sparse.csr_array(HOT * 2 - 1)), lambda: mrr(ksm.pack_labels(scipy.sparse.csr_array(HOT * 2 - 1)), S)),
    Remedy("longest row's 2 ids", lambda: ksm.pad_labels([[0, 1], [2]], 1), lambda: mrr(ksm.pad_labels([[0, 1], [2]], 2), S)),
    Remedy("one grade for each", lambda: ksm.pack_labels(Y, [[1]]), lambda: mrr(ksm.pack_labels(Y, [[1], [1]]), S)),
    Remedy("must be finite", lambda: ksm.pack_labels(Y, [1, NAN]), lambda: mrr(ksm.pack_labels(Y, [1, 0]), S), 1),
    Remedy("each of the 2 rows", lambda: ksm.pack_labels(Y, exclude=[[3]]), lambda: mrr(ksm.pack_labels(Y, exclude=[[3]] * 2), S), 1),
    Remedy("Scale the grades to whole numbers", lambda: ksm.pack_labels([[2**24 + 1]], [[0.5]]), lambda: mrr(ksm.pack_labels([[2**24 + 1]], [[1]]), [[2**24 + 1]], min_grade=1, **IDS), 1),
    Remedy("not nested lists", lambda: ksm.pad_labels([[[0]], [[2]]]), lambda: mrr(ksm.pad_labels([[0], [2]]), S)),
    Remedy("whole ids", lambda: ksm.pad_labels([[0.0], [NAN]]), lambda: mrr(ksm.pad_labels([[0.0], []]), S), 1),
    Remedy("Map the labels to ids", lambda: ksm.pad_labels([["a"], ["c"]]), lambda: mrr(ksm.pad_labels([[0], [2]]), S)),
    Remedy("(labels > 0).sum(axis=0)", lambda: ksm.inverse_propensity(HOT, 9), lambda: ksm.inverse_propensity((HOT > 0).sum(axis=0), 9)[0], math.log(9)),
    Remedy("(labels > 0).sum(axis=0)", lambda: ksm.inverse_propensity(scipy.sparse.csr_matrix(HOT), 9), lambda: ksm.inverse_propensity((scipy.sparse.csr_matrix(HOT) > 0).sum(axis=0), 9)[0], math.log(9)),
    Remedy("Leave `ties` out", lambda: ksm.MetricCollection(["coverage@1"], num_classes=4, ties="average"), lambda: run(ksm.MetricCollection(["coverage@1"], num_classes=4).metrics[0], Y, S), 0.5),
]
# fmt: on


@only_on("torch")
@pytest.mark.parametrize("remedy", REMEDIES, ids=lambda remedy: remedy.advice[:40])
def test_following_the_advice_gives_the_right_value(remedy):
    with pytest.raises(ValueError, match=r"\w") as error:
        remedy.fails()
    assert remedy.advice in str(error.value)
    assert remedy.followed() == close(remedy.value)


class HitsOverHits(ksm.RankingMetric):
    def measure(self, ranking):
        return ranking.hits / ranking.hits


@pytest.mark.parametrize(
    ("cause", "fails"),
    [
        ("a NaN label", lambda: mrr(HOT * [[1], [NAN]], S)),
        ("a NaN label", lambda: mrr([[1, NAN, 0, 0]] * 2, S, ignore_class=0)),
        ("a NaN label", lambda: mrr(np.float32([[[0, 1]], [[2, NAN]]]), S)),
        ("a NaN label", lambda: accuracy([0, NAN], [0.0, 1.0])),
        ("a NaN in `y_pred`", lambda: accuracy([0, 1], [0, NAN])),
        ("`sample_weight`", lambda: mrr(Y, S, weights=[1, NAN])),
        ("from `measure`", lambda: run(HitsOverHits(1), Y, S)),
    ],
)
def test_a_nan_is_still_seen_once_the_update_is_a_graph(cause, fails):
    for _ in range(2):  # TensorFlow traces an update on its second use, and rewrites comparisons.
        with pytest.raises(ValueError, match=cause):
            fails()


def test_multi_hot_labels_are_not_advised_to_be_ids():
    with pytest.raises(ValueError, match="multi-hot") as error:
        mrr(WIDE_HOT, [[6, 8]] * 2, **IDS)
    assert 'label_format="ids"' not in str(error.value)


# These need a TensorFlow graph or 8 GB, and other files have all but the last.
ELSEWHERE = (
    "must have a known width",
    "must have a known class count",
    "is a symbolic tensor",
    "under 2**31 elements",
)


@only_on("torch")
def test_every_message_about_inputs_has_a_case():
    messages, places = [], set()
    for remedy in REMEDIES:
        with pytest.raises(ValueError, match=r"\w") as error:
            remedy.fails()
        messages.append(str(error.value))
        places |= {(x.filename, x.lineno) for x in traceback.extract_tb(error.value.__traceback__)}
    texts = [*FAULTS.values(), *(x.text.removeprefix("{}") for x in SUSPICIONS.values())]
    assert [text for text in texts if not any(text in message for message in messages)] == []

    package = ROOT / "keras_stream_metrics"
    missed = [
        f"{path.name}:{node.lineno}"
        for path in [*package.glob("_inputs/*.py"), *package.glob("_update/*.py")]
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Raise) and not any(x in ast.unparse(node) for x in ELSEWHERE)
        if not any((str(path), line) in places for line in range(node.lineno, node.end_lineno + 1))
    ]
    assert missed == []
