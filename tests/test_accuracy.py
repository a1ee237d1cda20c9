"""`StreamingAccuracy`."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import keras_stream_metrics as ksm

from .support import COMPILERS, close, compiled_update, evaluate, only_on, values

SCORES = np.float32([[1, 3, 3], [2, 1, 0], [0, 1, 2], [0, 1, 2]])


@given(
    arrays("int32", (2, 3, 2, 2), elements=st.integers(0, 2)),
    st.sampled_from([(3, 2, 2), (3, 1, 2), (1, 2, 1)]).flatmap(
        lambda shape: arrays("float32", shape, elements=st.sampled_from([0, 0.125, 1, 3]))
    ),
)
def test_against_numpy(sides, weights):
    labels, predictions = sides
    metric = ksm.StreamingAccuracy(ignore_class=2)
    value = evaluate(metric, y_true=labels, y_pred=predictions, sample_weight=weights)
    counted = weights * (labels != 2)
    total, count = (counted * (labels == predictions)).sum(), counted.sum()
    assert metric.totals() == {"total": total, "count": count}
    assert value == close(total / count if count else 0)


@pytest.mark.parametrize(
    ("labels", "predictions"),
    [
        (np.int32([2**24 + 1, 3]), np.float32([2**24, 3])),
        (np.int32([2**31 - 1, 3]), np.float32([2**31, 3])),
        (np.float32([1.5, 3]), np.int32([1, 3])),
        (np.int32([2049, 3]), np.float16([2048, 3])),
        (np.int32([259, 3]), np.uint8([3, 3])),
        (np.int8([-1, 3]), np.uint8([255, 3])),
        (np.int32([2, 1]), np.array([True, True])),
        (np.float64([2.1, 2.5]), np.float32([2.1, 2.5])),
        (np.float64([2 + 1e-12, 3]), np.float64([2, 3])),
        (np.float32([np.inf, -0.0]), np.float32([-np.inf, 0.0])),
        ([2.0**24 + 1, 3.0], np.float32([2**24, 3])),
        ([2.1, 2.2], np.float32([2.3, 2.2])),
        (np.int32([[1], [3]]), np.int32([0, 3])),
        (np.int32([1, 3]), np.int32([[0], [3]])),
        (np.array(["cat", "dög"]), np.array([b"cow", "dög".encode()])),
        (np.array([["cat", "dog"]], object), [["dog", "dog"]]),
    ],
)
def test_only_the_second_pair_is_the_same_value(labels, predictions):
    metric = ksm.StreamingAccuracy()
    assert metric.per_row(labels, predictions).ravel().tolist() == [0, 1]
    assert evaluate(metric, y_true=labels, y_pred=predictions) == 0.5


def test_a_scalar_and_uneven_sequences():
    assert evaluate(ksm.StreamingAccuracy(), y_true=3, y_pred=3) == 1
    batch = {"y_true": [[0, 1, 2], [0]], "y_pred": [[0, 1], [0, 0, 0]]}
    assert evaluate(ksm.StreamingAccuracy(), batch) == 3 / 4


def test_a_string_can_be_ignored():
    batch = {"y_true": ["a", "<pad>", "b"], "y_pred": ["a", "<pad>", "<pad>"]}
    assert evaluate(ksm.StreamingAccuracy(ignore_class="<pad>"), batch) == 0.5


@only_on("tensorflow")
def test_string_tensors_in_a_graph():
    import tensorflow as tf

    metric = ksm.StreamingAccuracy(ignore_class="")
    step = tf.function(metric.update_state, [tf.TensorSpec([None, 2], "string")] * 2)
    step([["a", "b"], ["c", ""]], [["a", "x"], ["c", ""]])
    assert values(metric) == close(2 / 3)


def test_fractional_predictions_stand_once_a_label_is_not_0_or_1():
    first, second = ({"y_true": [x], "y_pred": [2.5]} for x in (1.0, 2.5))
    assert np.isnan(evaluate(ksm.StreamingAccuracy(), first))
    assert evaluate(ksm.StreamingAccuracy(), first, second) == 0.5


def test_threshold_is_strict():
    batch = {"y_true": [0, 1, 1], "y_pred": np.float32([[0.3], [0.31], [0.1]])}
    assert evaluate(ksm.StreamingAccuracy(threshold=0.3), batch) == close(2 / 3)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([1, 1, 2, -1], {}),
        (np.float32([[1], [1], [2], [-100]]), {}),
        ([1, 1, 2, 0], {"ignore_class": 0}),
        (np.eye(4, 3, dtype="int32")[[1, 1, 2, 3]], {}),
        (np.eye(3)[[1, 1, 2, 0]] * 0.7 + 0.1, {"ignore_class": 0}),
    ],
)
def test_from_scores_skips_padding(labels, options):
    metric = ksm.StreamingAccuracy(from_scores=True, ties="index", **options)
    assert evaluate(metric, y_true=labels, y_pred=SCORES) == close(2 / 3)
    np.testing.assert_array_equal(metric.per_row(labels, SCORES), [1, 0, 1, np.nan])


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("weights", [(5,), (5, 300)])
def test_compiled_equals_eager(compiler, weights):
    rng = np.random.default_rng(0)
    labels, predictions = rng.integers(0, 3, (2, 5, 300)).astype("float32")
    batch = {
        "y_true": labels,
        "y_pred": predictions,
        "sample_weight": rng.random(weights, "float32"),
    }
    metric = ksm.StreamingAccuracy(ignore_class=0, uncertainty=True)
    eager = evaluate(metric, batch), *metric.confidence_interval()
    metric.reset_state()
    compiled_update(metric, compiler)(**batch)
    assert (values(metric), *metric.confidence_interval()) == close(eager)


def test_it_equals_the_built_in_on_a_large_weighted_batch():
    rng = np.random.default_rng(0)
    labels, predictions = rng.integers(0, 3, (2, 700, 1_001))
    for weights in (rng.random(700), rng.random((700, 1_001))):
        theirs = keras.metrics.Accuracy()(labels, predictions, weights)
        ours = evaluate(
            ksm.StreamingAccuracy(), y_true=labels, y_pred=predictions, sample_weight=weights
        )
        assert ours == close(float(theirs), 1e-5)


@pytest.mark.parametrize("shape", [(70, 8_191), (600_001,)])
def test_a_weight_for_each_of_many_elements(shape):
    rng = np.random.default_rng(0)
    labels, predictions = rng.integers(0, 3, (2, *shape))
    metric, batch = ksm.StreamingAccuracy(), {"y_true": labels, "y_pred": predictions}
    for weights, tolerance in [
        (rng.integers(0, 9, shape), 0),
        (np.full(shape, 0.1), 3e-7),
        (np.exp(rng.normal(0, 8, shape)), 3e-7),
        (rng.random(shape) * 1e-20, 3e-7),
    ]:
        exact = weights.astype("float32").astype("float64")
        evaluate(metric, **batch, sample_weight=weights)
        wanted = {"total": exact[labels == predictions].sum(), "count": exact.sum()}
        assert metric.totals() == pytest.approx(wanted, rel=tolerance, abs=0)
    assert evaluate(metric, y_true=labels, y_pred=labels, sample_weight=weights) == 1

    weights.flat[[0, 77_777, -1]] = -1, np.nan, np.inf
    assert np.isnan(evaluate(metric, **batch, sample_weight=weights))
    with pytest.raises(ValueError, match="3 elements with a negative"):
        metric.check()
    assert np.isnan(evaluate(metric, **batch, sample_weight=np.full(shape, 1e37)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_bad_value_is_found_among_many_elements(dtype):
    labels, predictions = np.random.default_rng(0).integers(0, 2, (2, 600, 1_001)).astype(dtype)
    predictions[0, 0], predictions[300, 7], predictions[-1, -1] = np.nan, -0.5, np.inf
    labels[1, :2] = np.nan
    for metric, problems in [
        (ksm.StreamingAccuracy(), "1 element with a NaN in .*2 elements with a NaN label"),
        (ksm.StreamingAccuracy(threshold=0.5), "2 elements with a label other than 0 and 1"),
    ]:
        metric.update_state(labels, predictions)
        with pytest.raises(ValueError, match=problems):
            metric.check()
    metric = ksm.StreamingAccuracy()
    metric.update_state(labels[2:], predictions[2:])
    with pytest.raises(ValueError, match="saw: 1 element with a fractional"):
        metric.check()
