"""Ordinary input under default settings gives the right number, or none."""

import math
import warnings

import keras
import numpy as np
import pytest
import scipy.sparse

import keras_stream_metrics as ksm

from .support import (
    BACKEND,
    COMPILERS,
    as_batch,
    assert_refused,
    close,
    compiled_update,
    evaluate,
    only_on,
    passing_through,
    random_rows,
    slow_on,
    values,
)

pytestmark = slow_on("jax")
INF, NAN = math.inf, math.nan
IDS = {"prediction_format": "ids"}
SCORES = np.float32([[4, 3, 2, 1], [1, 2, 3, 4]])


def value(metric, y_true, y_pred, **more):
    return evaluate(metric, y_true=y_true, y_pred=y_pred, **more)


def accuracy(**options):
    return ksm.StreamingAccuracy(from_scores=True, **options)


# Ties


def test_a_collapsed_model_scores_as_chance():
    assert value(ksm.HitRateAtK(10), [0], np.zeros((1, 100), "float32")) == close(0.1)
    assert value(ksm.HitRateAtK(10, ties="index"), [0], np.zeros((1, 100), "float32")) == 1


def test_ties_are_averaged_wherever_that_is_exact():
    by_index = [
        ksm.PrecisionAtK(1, class_id=0),
        ksm.F1AtK(1, average="macro", num_classes=3),
        ksm.CoverageAtK(1, 3),
        ksm.MeanAveragePrecisionAtK(1, denominator="hits"),
        ksm.NDCGAtK(1, **IDS),
    ]
    assert {metric.ties for metric in by_index} == {"index"}
    assert {ksm.RecallAtK(1, 0).ties, ksm.RPrecision().ties, accuracy().ties} == {"average"}


@pytest.mark.parametrize("ties", [None, "index"])
@pytest.mark.parametrize("one_hot", [False, True])
def test_accuracy_equals_precision_and_hit_rate_at_1(ties, one_hot):
    rng = np.random.default_rng(0)
    scores, labels = rng.choice(np.float32([-INF, 0, 1]), (50, 4)), rng.integers(0, 4, 50)
    names = ["streaming_accuracy", "precision@1", "hit_rate@1"]
    metrics = ksm.MetricCollection(names, from_scores=True, ties=ties)
    found = value(metrics, np.eye(4, dtype="float32")[labels] if one_hot else labels, scores)
    best = (scores == scores.max(axis=1, keepdims=True)) & (scores > -INF)
    shares = (
        best / best.sum(1, keepdims=True).clip(1) if ties is None else best & (best.cumsum(1) == 1)
    )
    assert list(found.values()) == close([shares[np.arange(50), labels].mean()] * 3)


# Minus infinity and exclusion


@pytest.mark.parametrize("ties", [None, "index"])
def test_minus_infinity_is_never_retrieved(ties):
    labels, scores = [[0, 3]], np.float32([[-INF, -INF, -INF, 0.3, 0.2]])
    metrics = ksm.MetricCollection(["precision@3", "recall@5", "map", "r_precision"], ties=ties)
    assert list(value(metrics, labels, scores).values()) == close([1 / 3, 0.5, 0.5, 0.5])


def test_minus_infinity_is_not_served():
    labels, scores = [[0, 3]], np.float32([[-INF, -INF, -INF, 0.3, 0.2]])
    names = ["coverage@3", "precision@3", ksm.PrecisionAtK(3, class_id=0)]
    metrics = ksm.MetricCollection(names, num_classes=5, average="macro")
    assert list(value(metrics, labels, scores).values()) == close([0.4, 0.5, NAN])
    assert ksm.v1.precision_at_k(labels, scores, 3)[1]() == close(1 / 3)


@pytest.mark.parametrize(
    ("labels", "exclude"),
    [
        ([1], [[0]]),
        ([1], scipy.sparse.csr_matrix([[True, False, False]])),
        ([1], np.array([True, False, False])),
        (ksm.pack_labels([[1]], exclude=[[0]]), None),
        (np.float32([[-1, 1, 0]]), None),
        (scipy.sparse.csr_matrix([[-1, 1, 0]]), None),
    ],
)
def test_the_ignored_class_can_be_excluded_and_its_score_may_be_nan(labels, exclude):
    metric = ksm.MeanReciprocalRankAtK(None, ignore_class=0, negative_grades="exclude")
    for first in (9, NAN):
        assert value(metric, labels, np.float32([[first, 5, 1]]), exclude=exclude) == 1


@pytest.mark.parametrize("rows", [(5,), (2, 5)])
@pytest.mark.parametrize("form", ["ids", "dense", "retrieved"])
def test_one_exclusion_for_every_row(rows, form):
    rng = np.random.default_rng(0)
    scores, labels = rng.random((*rows, 5), "float32"), rng.integers(0, 5, rows)
    metric = ksm.MeanReciprocalRankAtK(2, **(IDS if form == "retrieved" else {}))
    banned = np.isin(np.arange(5), [1, 3])
    ranks = (
        np.where(banned, -INF, scores) >= np.take_along_axis(scores, labels[..., None], -1)
    ).sum(-1)
    wanted = np.mean([(rank <= 2) / rank for rank in ranks[~banned[labels]]])
    given = np.eye(5, dtype="float32")[labels] if form == "dense" else labels
    predictions = np.argsort(-scores) if form == "retrieved" else scores
    for exclude in (banned, [[1, 3]]):
        for _ in range(2):  # TensorFlow traces a graph for the second call.
            assert value(metric, given, predictions, exclude=exclude) == close(wanted)


# Rows without a label, and ids out of range


@pytest.mark.parametrize(
    ("metric", "labels", "predictions", "wanted"),
    [
        (ksm.PrecisionAtK(1), [1, -100], [[0.0, 1.0]] * 2, 1),
        (ksm.PrecisionAtK(1), [1, -1], [[0.0, 1.0], [NAN, NAN]], 1),
        (ksm.PrecisionAtK(1), [[1], [-100]], [[0.0, 1.0]] * 2, 1),
        (ksm.PrecisionAtK(1), [[1], [-1]], [[0.0, 1.0]] * 2, 0.5),
        (ksm.PrecisionAtK(1, ignore_class=None), [[1], [-100]], [[0.0, 1.0]] * 2, 0.5),
        (ksm.PrecisionAtK(1, ignore_class=None), [1, -100], [[0.0, 1.0]] * 2, 1),
        (ksm.PrecisionAtK(1, **IDS), [1, -1], [[1], [1]], 1),
        (ksm.PrecisionAtK(1, ignore_class=-(2**31)), [1, -(2**31)], [[0.0, 1.0]] * 2, 1),
        (ksm.PrecisionAtK(1), [1, 7], [[0.0, 1.0]] * 2, 0.5),
        (ksm.PrecisionAtK(1, out_of_range="refuse"), [1, 7], [[0.0, 1.0]] * 2, NAN),
        (ksm.RecallAtK(1, ignore_class=255), np.uint8([1, 255]), [[0.0, 1.0]] * 2, 1),
        (ksm.StreamingAccuracy(), [1, -100], [1, 1], 1),
        (ksm.StreamingAccuracy(), [1, -1, -20_000], [1, 1, -20_000], 2 / 3),
        (ksm.StreamingAccuracy(), np.uint8([1, 156]), np.uint8([1, 1]), 0.5),
        (ksm.StreamingAccuracy(), np.uint32([1, 2]), np.uint32([1, 1]), 0.5),
        (ksm.StreamingAccuracy(ignore_class=None), [1, -100], [1, 1], 0.5),
        (ksm.StreamingAccuracy(threshold=0), [1.0, -100.0], [2.0, 2.0], 1),
        (accuracy(), [[1], [-100]], [[0.0, 1.0]] * 2, 1),
        (accuracy(), [1, 2], [[0.0, 1.0]] * 2, NAN),
        (accuracy(out_of_range="miss"), [1, 2], [[0.0, 1.0]] * 2, 0.5),
        (accuracy(), [[0.5, 0.5, 0.0]] * 2, [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], 0.5),
    ],
)
def test_unlabelled_rows_and_odd_ids(metric, labels, predictions, wanted):
    assert value(metric, labels, predictions) == close(wanted)


@pytest.mark.parametrize(
    ("metric", "arguments", "cause"),
    [
        (ksm.RecallAtK(2), {"y_true": [900, 1200]}, "2 rows with a label past the last"),
        (ksm.RecallAtK(2), {"y_true": [[1, 4], [2, 3]]}, "past the last"),
        (ksm.NDCGAtK(2), {"y_true": ksm.pack_labels([[4], [1]])}, "past the last"),
        (ksm.RecallAtK(1, average="macro", num_classes=4), {"y_true": [0, 4]}, "past the last"),
        (
            ksm.RecallAtK(1, average="macro", num_classes=4, **IDS),
            {"y_true": [0, 4], "y_pred": [[0], [1]]},
            "past the last",
        ),
        (ksm.HitRateAtK(1), {"y_true": [0, -10_001]}, "below -10,000"),
        (ksm.HitRateAtK(1), {"y_true": np.float32([0, -3e9])}, "below -10,000"),
        (ksm.HitRateAtK(1), {"y_true": [[0, 1], [1, -(2**30)]]}, "below -10,000"),
        (ksm.HitRateAtK(1), {"y_true": ksm.pack_labels([[0], [-(2**30)]])}, "below -10,000"),
        (ksm.HitRateAtK(1), {"exclude": [[2], [-(2**30)]]}, "below -10,000"),
        (ksm.HitRateAtK(1, **IDS), {"y_pred": [[0], [-(2**30)]]}, "below -10,000"),
        (accuracy(), {"y_true": [0, -(2**30)]}, "below -10,000"),
        (ksm.RecallAtK(2), {"y_true": [[0, 0, 2], [1, 2, 3]]}, "padded with 0"),
        (ksm.RecallAtK(2), {"y_true": ksm.pad_labels([[2, 0, 0], [1]], 6)}, "padded with 0"),
        (ksm.NDCGAtK(2), {"y_true": ksm.pack_labels([[2, 0, 0], [1, 2, 3]])}, "padded with 0"),
        (ksm.NDCGAtK(2), {"y_true": [[2, 0, 0], [0, 3]]}, "like grades"),
        (ksm.NDCGAtK(2), {"y_true": [[0, 1, 0], [1, 0]]}, "multi-hot"),
        (ksm.NDCGAtK(2), {"y_true": [[2, 0, 0, 3, 0, 0, 0, 1]] * 2}, "like grades"),
        (ksm.NDCGAtK(2), {"y_true": np.float32([[1, 2, 3, 1, 2]] * 2)}, "one column wider"),
        (ksm.NDCGAtK(2), {"y_true": [[-1, 1, -1, -1, -1]] * 2}, "multi-hot"),
        (
            ksm.NDCGAtK(2, **IDS),
            {"y_true": [[-1.0, -1, 1]] * 2, "y_pred": [[2, 0]] * 2},
            "multi-hot",
        ),
        (ksm.RecallAtK(2, label_format="ids"), {"exclude": np.eye(2, 4, 2, "int32")}, "a mask"),
        (ksm.RecallAtK(2, ignore_class=0), {"exclude": np.eye(2, 4, 2, "int32")}, "a mask"),
    ],
)
def test_ids_that_cannot_be_what_they_claim(metric, arguments, cause):
    batch = {"y_true": [0, 1], "y_pred": SCORES} | arguments
    assert math.isnan(evaluate(metric, batch))
    with pytest.raises(ValueError, match=cause):
        metric.check()
    if not metric._class_sums():
        assert np.isnan(metric.per_row(**batch)).any()


@pytest.mark.parametrize("classes", [5, 2_000])
def test_sparse_one_hot_labels_that_are_one_column_too_wide(classes):
    import tensorflow as tf

    labels = tf.sparse.from_dense(np.eye(3, classes + 1, 2, "int32"))
    metric = ksm.HitRateAtK(1)
    assert math.isnan(value(metric, labels, np.ones((3, classes), "float32")))
    with pytest.raises(ValueError, match="as wide as the scores"):
        metric.check()


@pytest.mark.parametrize(
    "labels",
    [
        np.random.default_rng(0).zipf(1.3, (300, 5)).clip(max=20) - 1,
        np.sort(np.argsort(np.random.default_rng(0).random((50, 20)))[:, :9]),
        np.zeros((9, 1), "int32"),
        np.int32([[1, 1, 1], [0, 1, 1]]),
        ksm.pad_labels([[0, 1], [0], [1]], 30),
    ],
    ids=["0 is the commonest", "sorted", "width 1", "other repeats", "wide padding"],
)
def test_lists_in_which_0_is_an_id_stay_good(labels):
    scores = np.ones((len(labels), 20), "float32")
    assert value(ksm.RecallAtK(5), labels, scores) == close(0.25)


def test_zeros_are_judged_over_the_stream_in_any_order():
    odd = {"y_true": [[2, 0, 0]], "y_pred": SCORES[:1]}
    usual = {"y_true": [[2, 0, 3]] * 3, "y_pred": SCORES[[0, 0, 0]]}
    metric = ksm.HitRateAtK(1)
    assert math.isnan(evaluate(metric, odd))
    assert evaluate(metric, odd, usual) == evaluate(metric, usual, odd) == 1
    assert evaluate(metric, odd | {"sample_weight": 0}, usual) == 1


# The class axis


@pytest.mark.parametrize(
    "form", ["one id", "one id on the axis", "lists", "lists on the axis", "dense", "packed"]
)
def test_classes_on_another_axis(form):
    batch = as_batch(
        random_rows(0, 6, 7, labels=1 if "one" in form else 4, levels=4),
        "dense" if form == "dense" else "packed" if form == "packed" else "ids",
    )
    batch["exclude"] = np.random.default_rng(0).random((6, 7)) < 0.2
    batch = {name: x.reshape(2, 3, *x.shape[1:]) for name, x in batch.items()}
    batch["y_true"] = batch["y_true"][..., 0] if form == "one id" else batch["y_true"]
    moved = ["y_pred", "exclude", *(["y_true"] if form == "dense" or "axis" in form else [])]
    transposed = batch | {name: np.moveaxis(batch[name], 2, 1) for name in moved}
    last, middle = (ksm.MetricCollection(["ndcg@2", "mrr"], axis=axis) for axis in (-1, 1))
    assert evaluate(middle, transposed, transposed) == close(evaluate(last, batch))


@pytest.mark.parametrize("compiler", [None, *COMPILERS])
def test_accuracy_of_a_segmentation(compiler):
    rng = np.random.default_rng(0)
    scores, labels = rng.random((2, 3, 4, 5), "float32"), rng.integers(0, 3, (2, 4, 5), "int32")
    metric = accuracy(axis=-3)
    update = metric.update_state if compiler is None else compiled_update(metric, compiler)
    update(y_true=np.moveaxis(np.eye(3, dtype="float32")[labels], -1, 1), y_pred=scores)
    assert values(metric) == close((scores.argmax(1) == labels).mean())
    assert_refused(accuracy(), "pass `axis`", labels, scores)


# The warning

BAD = {"y_true": np.int32([0, 9]), "y_pred": SCORES}


@pytest.mark.parametrize(
    "make", [lambda: ksm.RecallAtK(1), lambda: ksm.MetricCollection(["mrr", "map"])]
)
def test_one_warning_between_resets_says_what_check_would(make):
    metric = make()
    for _ in range(2):
        with pytest.warns(RuntimeWarning) as caught:
            [metric(**BAD), metric.result(), metric(**BAD), metric.result()]
        metric.reset_state()
        metric.update_state(**BAD)
        with pytest.raises(ValueError, match="past the last class") as error:
            metric.check()
        assert [str(x.message) for x in caught if x.category is RuntimeWarning] == [
            str(error.value)
        ]
        metric.reset_state()


def test_no_warning_if_merely_nothing_was_counted():
    with warnings.catch_warnings(action="error"):
        assert math.isnan(float(ksm.RecallAtK(1)([-1], SCORES[:1])))


@pytest.mark.parametrize("method", ["fit", "evaluate"])
def test_one_warning_from_fit_and_evaluate(method):
    model = passing_through(classes=4, metrics=[ksm.MetricCollection(["mrr", "recall@1"])])
    with pytest.warns(RuntimeWarning) as caught:
        getattr(model, method)(
            np.tile(SCORES, (3, 1)), np.int32([0, 1, 2, 3, 0, 9]), batch_size=2, verbose=0
        )
    assert sum("past the last class" in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize("ending", ["result", "reset_state"])
def test_off_the_cpu_a_step_does_not_read_the_verdict(ending, monkeypatch):
    from keras_stream_metrics._backend import runtime

    monkeypatch.setattr(runtime, "is_on_cpu", lambda _: False)
    metric = ksm.RecallAtK(1)
    with warnings.catch_warnings(action="error"):
        metric(**BAD)
        metric(**BAD)
    with pytest.warns(RuntimeWarning, match="2 rows with a label past"):
        getattr(metric, ending)()


@only_on("torch")
def test_no_warning_about_the_made_up_labels_of_a_build():
    class Unbuildable(keras.layers.Layer):
        def call(self, x):
            return x * bool(x.abs().sum() > 0)  # Meta tensors fail here, so Keras feeds ones.

    model = keras.Sequential([Unbuildable()])
    model.compile(loss=lambda _, y: y.sum(-1), metrics=[ksm.RecallAtK(1)])
    labels = ksm.pad_labels([[0], [3]], 8)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert model.evaluate(SCORES, labels, verbose=0)[1] == 1


@pytest.mark.skipif(BACKEND == "tensorflow", reason="it keeps the labels ragged")
def test_ragged_labels_that_fit_pads_with_0_are_refused():
    import tensorflow as tf

    model = passing_through(classes=4, metrics=[ksm.RecallAtK(2)])
    with pytest.warns(RuntimeWarning, match="padded with 0"):
        history = model.fit(SCORES, tf.ragged.constant([[2], [1, 2, 3]]), verbose=0).history
    assert math.isnan(history["recall_at_2"][0])
