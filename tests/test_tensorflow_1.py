"""Against the originals, run live in a graph, and the `v1` call form."""

import inspect
import pickle

import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf1

import keras_stream_metrics as ksm

from .support import close, evaluate, only_on, slow_case, slow_on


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


@pytest.mark.parametrize("seed", [0, 1, 2, 11, *(slow_case(x, on="jax") for x in range(3, 11))])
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
    labels, predictions = rng.choice([0, 1, -100], (2, *shape)).astype(dtype)
    weights = rng.integers(0, 5, [size if rng.random() < 0.6 else 1 for size in shape]) / 4
    value, variables = original(tf1.metrics.accuracy, labels, predictions, weights)
    ours, update = ksm.v1.streaming_accuracy(predictions, labels, weights)
    assert update() == close(value)
    assert ours.metric.totals() == variables


WITH_SCORES = ("precision_at_k", "recall_at_k", "average_precision_at_k")
WITH_IDS = ("precision_at_top_k", "recall_at_top_k")


@slow_on("jax")
@pytest.mark.parametrize("name", WITH_SCORES + WITH_IDS)
@pytest.mark.parametrize("form", ["one id", "lists", "sparse"])
def test_every_function_on_ties_and_on_any_id(name, form):
    rng = np.random.default_rng(len(form))
    # Recall's padding, and the empty rows and repeats of average precision, differ on purpose.
    odd = [6, 2**40, 2**40 + 1, *([] if "recall" in name else [-1, -100, -(2**35)])]
    labels = np.array(
        [
            [i, *rng.permutation([x for x in [*range(6), *odd] if x != i])[:5]]
            for i in rng.integers(0, 6, 20)
        ]
    )
    if "average" not in name:
        labels = rng.permuted(labels, axis=1)
        labels[:9, :3] = 0
    if form == "one id":
        labels = labels[:, 0]
    elif form == "sparse":
        stored = (rng.random(labels.shape) < 0.7) | (np.arange(6) == 0)
        stored &= (labels >= 0) & (labels < 6) if "average" in name else True
        labels = tf1.SparseTensorValue(np.argwhere(stored), labels[stored], np.int64(labels.shape))
    predictions = rng.integers(0, 3, (20, 6)).astype("float32")
    if name in WITH_IDS:
        predictions = rng.choice([*range(6), *odd, -1], (20, 4))
    for more in [
        {"k": 2},
        *[{"k": 2, "class_id": 0}] * ("average" not in name),
        *[{}] * (name in WITH_IDS),
    ]:
        more["weights"] = rng.integers(0, 5, 20) / 4
        theirs = (lambda: tf1.SparseTensor.from_value(labels)) if form == "sparse" else labels
        value, variables = original(getattr(tf1.metrics, name), theirs, predictions, **more)
        ours, update = getattr(ksm.v1, name)(labels, predictions, **more)
        assert [update(), update(), ours()] == close([value] * 3)
        if "average" not in name:
            assert pickle.loads(pickle.dumps(ours.metric)).totals() == {
                key: 2 * x for key, x in variables.items()
            }
        if name in WITH_SCORES:
            assert getattr(ksm.v1, f"streaming_sparse_{name}")(predictions, labels, **more)[
                1
            ]() == close(value)


def test_before_any_update_each_value_is_the_originals():
    labels, scores = np.int64([0]), np.float32([[2, 1]])
    for name in WITH_SCORES:
        theirs = original(getattr(tf1.metrics, name), labels, scores, k=1, weights=0.0)[0]
        assert getattr(ksm.v1, name)(labels, scores, 1)[0]() == close(theirs)


@only_on("jax", "tensorflow")
def test_a_compiled_function_is_refused_and_loses_no_state():
    import jax
    import tensorflow as tf

    value, update = ksm.v1.recall_at_k([0], [[2.0, 1.0]], 1)
    compiled = jax.jit if keras.backend.backend() == "jax" else tf.function
    for step in (lambda x: update(), lambda x: update(labels=[0], predictions=x)):
        with pytest.raises(ValueError, match="run eagerly"):
            compiled(step)(np.float32([[1, 2]]))
    assert np.isnan(value())
    assert update() == 1


@slow_on("jax")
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
    assert evaluate(
        metric(2, label_format="ids", out_of_range="miss"), y_true=labels, y_pred=scores
    ) == close(ours)
    in_v1 = getattr(ksm.v1, function)(labels, scores, 2)[1]()
    assert in_v1 == close(theirs if 9 in labels else ours)


def test_accuracy_does_not_truncate_as_the_original_does():
    assert original(tf1.metrics.accuracy, [0, 1], [0.9, 1.0])[0] == 1
    with pytest.warns(RuntimeWarning, match="a fractional prediction"):
        assert np.isnan(ksm.v1.streaming_accuracy([0.9, 1.0], [0, 1])[1]())


def test_the_signatures_are_the_originals():
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    for name in (*WITH_SCORES, *WITH_IDS, "accuracy"):
        assert parameters(getattr(ksm.v1, name)) == parameters(getattr(tf1.metrics, name))
    for name in (*WITH_SCORES, "accuracy"):
        labels, predictions, *rest = parameters(getattr(tf1.metrics, name))
        contrib = f"streaming_{name}" if name == "accuracy" else f"streaming_sparse_{name}"
        assert parameters(getattr(ksm.v1, contrib)) == [predictions, labels, *rest]


def test_value_is_idempotent_and_a_scalar_weight_holds_for_later_batches():
    value, update = ksm.v1.streaming_accuracy([1, 0], [1, 1], weights=3)
    assert value() == 0
    assert update() == value() == value() == 3 / 6
    assert update(labels=[1], predictions=[1]) == 6 / 9
    assert update(labels=[1], predictions=[0], weights=2) == 6 / 11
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


def test_every_id_of_a_long_list_counts_towards_precision():
    labels, retrieved = np.int64([[3], [99]]), np.arange(40).reshape(2, 20)
    wanted = original(tf1.metrics.precision_at_top_k, labels, retrieved)[0]
    assert ksm.v1.precision_at_top_k(labels, retrieved)[1]() == wanted == 1 / 40
