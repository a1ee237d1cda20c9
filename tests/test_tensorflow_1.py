"""Against the originals, run live in a graph, and the `v1` call form."""

import inspect

import numpy as np
import pytest
import tensorflow.compat.v1 as tf1

import keras_stream_metrics as ksm

from .support import close, evaluate


def original(function, *arguments, **keywords):
    """The value after one update, and the local variables by name."""
    with tf1.Graph().as_default(), tf1.Session() as session:
        arguments = [x() if callable(x) else tf1.constant(x) for x in arguments]
        value, update = function(*arguments, **keywords)
        session.run(tf1.local_variables_initializer())
        session.run(update)
        variables = {v.op.name.split("/")[-1]: v for v in tf1.local_variables()}
        return session.run((value, variables))


def sparse(ids):
    places = np.argwhere(ids >= 0)
    return lambda: tf1.SparseTensor(places, ids[ids >= 0], ids.shape)


@pytest.mark.parametrize("seed", range(12))
def test_precision_at_k_on_random_cases(seed):
    rng = np.random.default_rng(seed)
    rows, classes = [(7,), (3, 4), (2, 3, 2)][seed % 3], 9_001 if seed == 11 else 6
    scores = rng.integers(0, 5, (*rows, classes)).astype("float32")
    labels = rng.integers(-2, 8, (*rows, *[(), (1,), (4,), (6,)][seed % 4]))
    k, class_id = int(rng.integers(1, 6)), {2: 2, 3: 0, 4: classes, 5: -1, 8: 1}.get(seed)
    weight_shape = [size if rng.random() < 0.6 else 1 for size in rows] if seed % 5 else []
    weights = rng.integers(0, 5, weight_shape).astype("float32") / 4
    value, variables = original(
        tf1.metrics.precision_at_k, labels, scores, k=k, class_id=class_id, weights=weights
    )
    ours, update = ksm.v1.precision_at_k(labels, scores, k, class_id, weights)
    assert [update(), ours()] == close([value] * 2, 1e-12)
    assert ours.metric.totals() == variables
    assert float(ours.metric.result()) == close(value)


@pytest.mark.parametrize("seed", range(6))
def test_accuracy_on_random_cases(seed):
    rng = np.random.default_rng(seed)
    shape = [(9,), (3, 4), (2, 3, 2)][seed % 3]
    dtype = ["int64", "bool", "float32", "str"][seed % 4]
    labels, predictions = rng.integers(0, 3, (2, *shape)).astype(dtype)
    weights = rng.integers(0, 5, [size if rng.random() < 0.6 else 1 for size in shape]) / 4
    value, variables = original(tf1.metrics.accuracy, labels, predictions, weights)
    ours, update = ksm.v1.streaming_accuracy(predictions, labels, weights)
    assert update() == close(value)
    assert ours.metric.totals() == variables


@pytest.mark.parametrize("seed", range(3))
def test_the_siblings_on_random_cases(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.standard_normal((9, 8)).astype("float32"), rng.random(9, "float32")
    labels = np.array([rng.permutation(8)[:4] for _ in scores])
    labels[np.arange(4) > rng.integers(0, 4, (9, 1))] = -1
    top = np.argsort(-scores)[:, :3]
    by_ids = {"prediction_format": "ids"}
    for function, metric, predictions, more in [
        (tf1.metrics.recall_at_k, ksm.RecallAtK(3, average="micro"), scores, {}),
        (tf1.metrics.recall_at_k, ksm.RecallAtK(3, class_id=2), scores, {"class_id": 2}),
        (tf1.metrics.average_precision_at_k, ksm.MeanAveragePrecisionAtK(3), scores, {}),
        (tf1.metrics.precision_at_top_k, ksm.PrecisionAtK(3, **by_ids), top, {}),
        (tf1.metrics.recall_at_top_k, ksm.RecallAtK(3, average="micro", **by_ids), top, {}),
    ]:
        value, variables = original(
            function, sparse(labels), predictions, k=3, weights=weights, **more
        )
        assert evaluate(metric, y_true=labels, y_pred=predictions, sample_weight=weights) == close(
            value
        )
        if function is not tf1.metrics.average_precision_at_k:
            assert metric.totals() == close(variables)


@pytest.mark.parametrize(
    ("function", "metric", "labels", "theirs", "ours"),
    [
        pytest.param("recall_at_k", ksm.RecallAtK, [[0, -1], [0, 1]], 3 / 4, 1, id="padding"),
        pytest.param(
            "average_precision_at_k",
            ksm.MeanAveragePrecisionAtK,
            [[0, 0], [0, 1]],
            3 / 4,
            1,
            id="repeat",
        ),
        pytest.param(
            "average_precision_at_k",
            ksm.MeanAveragePrecisionAtK,
            [[-1, -1], [0, 1]],
            np.nan,
            1,
            id="empty",
        ),
        pytest.param(
            "average_precision_at_k",
            ksm.MeanAveragePrecisionAtK,
            [[0, 9], [0, 1]],
            1,
            3 / 4,
            id="beyond",
        ),
    ],
)
def test_the_deliberate_differences(function, metric, labels, theirs, ours):
    labels, scores = np.int64(labels), np.float32([[3, 2, 1]] * 2)
    assert original(getattr(tf1.metrics, function), labels, scores, k=2)[0] == close(theirs)
    assert evaluate(metric(2), y_true=labels, y_pred=scores) == close(ours)


def test_accuracy_does_not_truncate_as_the_original_does():
    assert original(tf1.metrics.accuracy, [0, 1], [0.9, 1.0])[0] == 1
    assert np.isnan(ksm.v1.streaming_accuracy([0.9, 1.0], [0, 1])[1]())


def test_the_signatures_are_the_originals():
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert parameters(ksm.v1.precision_at_k) == parameters(tf1.metrics.precision_at_k)
    labels, predictions, *rest = parameters(tf1.metrics.accuracy)
    assert parameters(ksm.v1.streaming_accuracy) == [predictions, labels, *rest]


def test_value_is_idempotent_and_update_op_takes_another_batch():
    value, update = ksm.v1.streaming_accuracy([1, 0], [1, 1], weights=3)
    assert value() == 0
    assert update() == value() == value() == 3 / 6
    assert update(labels=[1], predictions=[1]) == 4 / 7
    assert update(labels=[1], predictions=[0], weights=2) == 4 / 9
    assert type(value()) is np.float64
    with pytest.raises(ValueError, match="`predictions` must be given"):
        update(labels=[1])


def test_collections_and_name():
    first, second, updates = [], [], []
    value, update = ksm.v1.precision_at_k(
        [0], [[1.0, 0.0]], 1, None, None, (first, second), updates, "p"
    )
    assert (first, second, updates) == ([value], [value], [update])
    assert value.__name__ == "p"
    assert ksm.v1.precision_at_k([0], [[1.0, 0.0]], 1, 0)[0].__name__ == "precision_at_1_class0"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metrics_collections": "metrics"}, "`metrics_collections` must be a list or tuple"),
        ({"updates_collections": ["updates"]}, "`updates_collections` must be a list or tuple"),
        ({"weights": [1, 1, 1]}, "`sample_weight` must be"),
        ({"labels": [1, 1, 1]}, "shaped like"),
    ],
)
def test_bad_arguments_fail_at_creation(arguments, message):
    with pytest.raises(ValueError, match=message):
        ksm.v1.streaming_accuracy(**{"predictions": [1, 0], "labels": [1, 1]} | arguments)
