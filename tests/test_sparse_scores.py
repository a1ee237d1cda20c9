"""Sparse and uneven scores, against the reference with -inf for what is absent."""

import itertools
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import keras_stream_metrics as ksm
from keras_stream_metrics._inputs.uneven import Uneven

from .reference import Row
from .support import (
    as_batch,
    assert_refused,
    close,
    evaluate,
    everything,
    expected,
    only_on,
    random_rows,
    slow_on,
)

CLASSES = 23


def stored(scores):
    rows, columns = np.nonzero(scores > -np.inf)
    return scipy.sparse.coo_array((scores[rows, columns], (rows, columns)), scores.shape)


def sparse_rows(**options):
    """Scores from -3 to 3, a stored 0 among them. One row has none."""
    rows = random_rows(0, 9, CLASSES, levels=7, excluded=3, **options)
    absent = np.random.default_rng(0).random((9, CLASSES)) < 0.5
    absent[5] = True
    return [
        row._replace(scores=np.where(gone, -np.inf, row.scores - 3).astype("float32"))
        for row, gone in zip(rows, absent, strict=True)
    ]


@slow_on("jax")
@pytest.mark.parametrize(
    "form", ["packed", *(pytest.param(x, marks=only_on("torch")) for x in ("ids", "dense"))]
)
def test_every_metric(form):
    rows, metrics = sparse_rows(graded=form != "ids"), everything(CLASSES)
    batch = as_batch(rows, form)
    assert evaluate(metrics, batch | {"y_pred": stored(batch["y_pred"])}) == expected(metrics, rows)


@only_on("torch")
@pytest.mark.parametrize("kind", ["csr", "csc", "lil", "dok", "torch", "tensorflow"])
def test_every_container(kind):
    import tensorflow as tf
    import torch

    rows, metrics = sparse_rows(graded=True), ksm.MetricCollection(["ndcg@4", "auc"])
    rows = [row._replace(scores=row.scores + np.float32(0.5)) for row in rows]
    batch = as_batch(rows, "dense")
    coo = stored(batch["y_pred"])
    if kind == "torch":
        scores = torch.sparse_coo_tensor(
            np.stack(coo.coords), coo.data, coo.shape, check_invariants=True
        )
    elif kind == "tensorflow":
        scores = tf.SparseTensor(np.stack(coo.coords, axis=1), coo.data, coo.shape)
    else:
        scores = coo.asformat(kind)
    before = pickle.dumps(coo)
    batch |= {"y_true": scipy.sparse.csr_matrix(batch["y_true"]), "y_pred": scores}
    assert evaluate(metrics, batch) == expected(metrics, rows)
    assert pickle.dumps(coo) == before


GRADES = [[0, 0, 2], [3, 1], [], [0, 1, 0, 0, 1]]
SCORES = [[0.1, 0.2, -0.9], [0.1, 0.1], [], [5.0, 4.0, 3.0, 2.0, 1.0]]
UNEVEN = [Row(np.float32(s), dict(enumerate(g))) for g, s in zip(GRADES, SCORES, strict=True)]


@pytest.mark.parametrize("container", ["lists", "arrays", "column", "ragged", "padded grades"])
def test_uneven_labels_of_the_same_lengths_are_grades(container):
    import tensorflow as tf

    convert = {
        "arrays": lambda x: [np.array(row) for row in x],
        "column": pd.Series,
        "ragged": tf.ragged.constant,
    }.get(container, list)
    labels = convert(GRADES)
    if container == "padded grades":
        labels = np.float32([row + [0] * (5 - len(row)) for row in GRADES])
    metrics = ksm.MetricCollection(["ndcg@3", "precision@9", "auc"])
    assert evaluate(metrics, y_true=labels, y_pred=convert(SCORES)) == expected(metrics, UNEVEN)


@only_on("torch")
def test_other_labels_beside_uneven_scores_are_positions():
    metric, scores = ksm.MeanReciprocalRankAtK(None), [[1.0, 2.0, 3.0], [2.0, 1.0]]
    assert metric.per_row([0, 1], scores).tolist() == close([1 / 3, 1 / 2])
    assert metric.per_row([[0, 1], [1]], scores, [[2], []]).tolist() == [1, 1 / 2]
    assert metric.per_row([0, 1], scores, [[False, True, True], [True, False]]).tolist() == [1, 1]
    assert evaluate(ksm.StreamingAccuracy(from_scores=True), y_true=[2, 1], y_pred=scores) == 0.5
    metric.update_state([0, 2], scores)
    with pytest.raises(ValueError, match="1 row with a label past the last class"):
        metric.check()


def test_one_long_row_pads_no_other_and_the_classes_cost_nothing():
    rng = np.random.default_rng(0)
    lengths = np.where(np.arange(5_001) == 777, 200_000, 10)
    starts = np.cumsum([0, *lengths])
    columns = np.concatenate([np.arange(n) * (2**30 // 200_001) + 5 for n in lengths])
    scores = scipy.sparse.csr_array((rng.random(starts[-1]), columns, starts), (5_001, 2**30 - 1))
    best = [columns[a + scores.data[a:b].argmax()] for a, b in itertools.pairwise(starts)]
    labels = np.where(np.arange(5_001) % 3 == 0, best, 4)
    with mock.patch.object(Uneven, "padded", autospec=True, side_effect=Uneven.padded) as padded:
        found = ksm.HitRateAtK(1).per_row(labels, scores)
    np.testing.assert_array_equal(found, np.arange(5_001) % 3 == 0)
    assert sum(len(call.args[1]) * call.args[2] for call in padded.mock_calls) < 2 * scores.nnz


@only_on("torch")
def test_sums_by_class_run_through_the_pieces():
    lengths = [3] * 30_000 + [40_000]
    scores = [np.arange(n, dtype="float32") for n in lengths]
    metric = ksm.CoverageAtK(1, 2_000_000)
    metric.update_state([0] * len(lengths), scores)
    retrieved = metric.totals()["retrieved_at_1"]
    assert {x: retrieved[x] for x in np.flatnonzero(retrieved)} == {2: 30_000, 39_999: 1}


@only_on("torch")
def test_bad_values_and_shapes():
    scores, metric = stored(np.float32([[1, np.inf, 2], [0, -np.inf, 1]])), ksm.RecallAtK(1)
    assert_refused(metric, "an entry for each of the rows", [0, 1, 2], scores)
    assert_refused(metric, "an entry for each of the rows", [0, 1], scores, [1, 1, 1])
    assert_refused(metric, "as wide as the scores", scipy.sparse.eye(2, 4), scores)
    scores.data[1] = np.nan
    assert metric.per_row([0, 2], scores).tolist() == close([np.nan, 1])
    assert metric.per_row([2, 2], scores, [[1]]).tolist() == [1, 1]
    metric.reset_state()
    metric.update_state(np.zeros(0, int), scipy.sparse.csr_array((0, 3)))
    metric.update_state([0], scipy.sparse.csr_array((1, 3)))
    assert metric.totals() == {"total": 0, "count": 1}
