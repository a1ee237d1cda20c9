"""Input as users hold it gives the value of clean input."""

import importlib

import keras
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import keras_stream_metrics as ksm

from .support import BACKEND, assert_refused, close, evaluate, only_on, slow_case, slow_on, values

# Class 0 leads each row, so an absent entry read as 0 would show as a hit.
SCORES = np.float32([[9, 1, 2, 3, 4]] * 3)
LISTS = [[4, 2], [], [0]]
PADDED = ksm.pad_labels(LISTS)
MULTI_HOT = np.float32([[0, 0, 1, 0, 1], [0] * 5, [1, 0, 0, 0, 0]])
PLACES = np.argwhere(PADDED >= 0)
WANTED = {"precision_at_2": 2 / 6, "recall_at_2": (1 / 2 + 1) / 2, "mrr": (1 / 2 + 1) / 2}


def collection(**options):
    return ksm.MetricCollection(["precision@2", "recall@2", "mrr"], **options)


def tensorflow_forms():
    import tensorflow as tf

    return [
        tf.ragged.constant(LISTS),
        tf.SparseTensor(PLACES[::-1], PADDED[PADDED >= 0][::-1], (3, 2)),
        tf.sparse.from_dense(MULTI_HOT),
        tf.constant(PADDED),
        tf.compat.v1.SparseTensorValue(PLACES, PADDED[PADDED >= 0], (3, 2)),
    ]


def jax_forms():
    from jax.experimental import sparse

    return [
        sparse.BCOO((PADDED[PADDED >= 0], PLACES), shape=(3, 2)),
        sparse.BCOO.fromdense(MULTI_HOT, nse=7),
        sparse.BCSR.fromdense(MULTI_HOT),
    ]


def torch_forms():
    import torch

    return [
        torch.sparse_coo_tensor(PLACES.T, PADDED[PADDED >= 0], (3, 2), check_invariants=True),
        torch.tensor(MULTI_HOT).to_sparse_csr(),
        torch.nested.nested_tensor(
            [torch.tensor(x, dtype=int) for x in LISTS], layout=torch.jagged
        ),
        torch.tensor(PADDED).long(),
    ]


def host_forms():
    read_only = PADDED[::-1].copy()[::-1]
    read_only.flags.writeable = False
    return [
        LISTS,
        [set(row) for row in LISTS],
        tuple(map(tuple, LISTS)),
        [np.int64(row) for row in LISTS],
        np.array(LISTS, object),
        [[(i, 1) for i in row] for row in LISTS],
        [[4, 2, 4, 2, 4], [], [0]],  # Uneven, and by chance as wide as the scores.
        read_only,
        *(
            PADDED.astype(dtype)
            for dtype in ("int8", ">i4", "int64", "float16", "float32", "float64")
        ),
        *(MULTI_HOT.astype(dtype) for dtype in ("bool", "float16", "bfloat16", "float64")),
        scipy.sparse.csr_matrix(MULTI_HOT.astype(int)),
        scipy.sparse.coo_array(MULTI_HOT > 0),
        pd.Series(LISTS),
        pd.DataFrame({"items": LISTS}),
        pl.Series(LISTS),
        pl.DataFrame({"items": LISTS}),
        pa.array(LISTS),
        pa.chunked_array([LISTS[:1], LISTS[1:]]),
        keras.Variable(PADDED, dtype="int32", trainable=False),
    ]


@pytest.mark.parametrize(
    "forms", [slow_case(host_forms, on="jax"), tensorflow_forms, jax_forms, torch_forms]
)
def test_every_container_of_every_framework(forms):
    metrics = collection()
    for labels in forms():
        assert evaluate(metrics, y_true=labels, y_pred=SCORES) == close(WANTED), labels


@only_on("tensorflow")
def test_ragged_sparse_and_padded_labels_of_unknown_width_in_a_graph():
    import tensorflow as tf

    ragged, sparse_ids, *_ = tensorflow_forms()
    for labels, spec in [
        (ragged, tf.RaggedTensorSpec((None, None), "int32")),
        (sparse_ids, tf.SparseTensorSpec((None, None), "int32")),
        (PADDED, tf.TensorSpec((None, None), "int32")),
    ]:
        metrics = ksm.MetricCollection(["precision@2", "recall@2", "mrr", "ndcg@4", "r_precision"])
        eager = evaluate(metrics, y_true=PADDED, y_pred=SCORES)
        metrics.reset_state()
        tf.function(metrics.update_state, [spec, tf.TensorSpec((None, 5))])(labels, SCORES)
        assert values(metrics) == close(eager)


@only_on("tensorflow")
def test_row_counts_that_differ_at_run_time_do_not_broadcast():
    import tensorflow as tf

    metric = ksm.HitRateAtK(1)
    step = tf.function(
        metric.update_state, [tf.TensorSpec([None], "int32"), tf.TensorSpec((None, 5))]
    )
    with pytest.raises(tf.errors.InvalidArgumentError):
        step([0], SCORES)
    assert metric.totals()["count"] == 0


@only_on("jax")
def test_bcoo_labels_under_jit():
    import jax

    metrics = collection()
    state = jax.jit(metrics.stateless_update_state)(
        metrics.stateless_reset_state(), jax_forms()[0], SCORES
    )
    assert {name: float(x) for name, x in metrics.stateless_result(state).items()} == close(WANTED)


@pytest.mark.parametrize("labels", [[[0, 0], [1]], [[[0], [0]], [[1]]]])
def test_the_missing_steps_of_ragged_sequences_are_not_empty_rows(labels):
    import tensorflow as tf

    scores = np.float32([[[2, 1, 0]] * 2] * 2)
    value = evaluate(ksm.PrecisionAtK(1), y_true=tf.ragged.constant(labels), y_pred=scores)
    assert value == close(2 / 3)


@pytest.mark.parametrize(
    "column", [pd.Series, pl.Series, pa.array, lambda x: pd.DataFrame({"a": x})]
)
def test_columns_of_tables(column):
    assert evaluate(ksm.StreamingAccuracy(), y_true=column(["a", "b"]), y_pred=["a", "a"]) == 0.5
    batch = {"y_true": [4, 0, 0], "y_pred": SCORES.tolist(), "sample_weight": [2, 1, 1]}
    assert evaluate(ksm.HitRateAtK(1), {name: column(x) for name, x in batch.items()}) == 0.5
    assert ksm.pad_labels(column(LISTS)).tolist() == PADDED.tolist()
    assert (
        ksm.inverse_propensity(column([1, 5]), 9).tolist()
        == ksm.inverse_propensity([1, 5], 9).tolist()
    )


@pytest.mark.parametrize("framework", ["torch", "tensorflow", "jax"])
def test_a_wide_sparse_tensor_is_not_made_dense(framework):
    import tensorflow as tf
    import torch
    from jax.experimental.sparse import BCOO

    places, shape = np.int32([[0, 7], [0, 2**30], [2, 5]]), (3, 2**30 + 1)
    grades = np.float32([1, 1, 1])
    labels = {
        "torch": lambda: torch.sparse_coo_tensor(places.T, grades, shape, check_invariants=True),
        "tensorflow": lambda: tf.SparseTensor(places, grades, shape),
        "jax": lambda: BCOO((grades, places), shape=shape),
    }[framework]()
    metric = ksm.RecallAtK(1, prediction_format="ids", label_format="dense")
    assert evaluate(metric, y_true=labels, y_pred=[[2**30], [1], [5]]) == 0.75


@only_on("tensorflow")
def test_wide_sparse_labels_in_a_graph():
    import tensorflow as tf

    labels, scores = np.eye(3, 2_000, 4, "float32"), np.eye(3, 2_000, 4, "float32")[[0, 1, 1]]
    metrics = ksm.MetricCollection(["recall@1", "streaming_accuracy"], from_scores=True)
    specs = [tf.SparseTensorSpec((None, 2_000)), tf.TensorSpec((None, 2_000))]
    tf.function(metrics.update_state, specs)(tf.sparse.from_dense(labels), scores)
    assert list(values(metrics).values()) == close([2 / 3] * 2)


def test_a_graph_that_cannot_be_served_is_refused():
    import tensorflow as tf

    metric = ksm.HitRateAtK(1)
    with tf.Graph().as_default(), pytest.raises(ValueError, match=r"`Session`|symbolic tensor"):
        metric.update_state([0], tf.constant([[1.0, 2.0]]))
    if BACKEND == "tensorflow":
        step = tf.function(lambda x: metric.update_state([0], x), [tf.TensorSpec((1, None))])
        with pytest.raises(ValueError, match="ensure_shape"):
            step([[2.0, 1.0]])
        tf.function(
            lambda x: step.python_function(tf.ensure_shape(x, (1, 2))), step.input_signature
        )([[2.0, 1.0]])
        assert values(metric) == 1


def test_sparse_integers_as_wide_as_the_scores_need_a_format():
    import tensorflow as tf

    labels = tf.sparse.from_dense(MULTI_HOT.astype("int32"))
    assert_refused(collection(), "label_format", labels, SCORES)
    assert evaluate(collection(label_format="dense"), y_true=labels, y_pred=SCORES) == close(WANTED)


@slow_on("jax")
def test_every_form_of_exclusion():
    mask = np.zeros((3, 5), bool)
    mask[0, [0, 2]] = mask[2, 4] = True
    lists = [[0, 2], [], [4]]
    wanted = close({"precision_at_2": 2 / 6, "recall_at_2": 1, "mrr": 1})
    for exclude in (lists, ksm.pad_labels(lists), mask, scipy.sparse.csr_matrix(mask)):
        assert evaluate(collection(), y_true=PADDED, y_pred=SCORES, exclude=exclude) == wanted
    marked = np.where(mask, -1, MULTI_HOT)
    for labels in (marked, scipy.sparse.csr_matrix(marked), ksm.pack_labels(LISTS, exclude=lists)):
        assert (
            evaluate(collection(negative_grades="exclude"), y_true=labels, y_pred=SCORES) == wanted
        )


def test_retrieved_ids_in_uneven_lists_against_any_labels():
    for labels in (LISTS, MULTI_HOT > 0, scipy.sparse.csr_matrix(MULTI_HOT)):
        batch = {"y_true": labels, "y_pred": [[7, 4, 2], [], [0]]}
        assert evaluate(collection(prediction_format="ids"), batch) == close(WANTED)


@pytest.mark.parametrize(
    ("ignored", "labels"),
    [
        (-100, [[4, -100], [-100, -100], [3, -1]]),
        (0, [[4, 0], [0, 0], [3, -1]]),
        (0, [[[4, 1], [0, 0]], [[0, 0], [0, 0]], [[3, 1], [0, 0]]]),
        (0, np.float32([[1, 0, 0, 0, 1], [1, 0, 0, 0, 0], [0, 0, 0, 1, 0]])),
    ],
)
def test_ignore_class_is_padding_and_skips_its_rows(ignored, labels):
    scores = SCORES.copy()
    scores[1] = np.nan
    assert (
        evaluate(ksm.PrecisionAtK(2, ignore_class=ignored), y_true=labels, y_pred=scores) == 1 / 4
    )


@slow_on("jax")
@pytest.mark.parametrize("shape", [(), (2,), (2, 1), (1, 2), (2, 2), (2, 2, 1)])
def test_weights_line_up_with_the_leading_axes(shape):
    weights = 1 + np.arange(np.prod(shape, dtype=int)).reshape(shape)
    full = np.broadcast_to(weights.reshape((*shape, 1, 1)[:2]), (2, 2))
    labels = np.int32([[0, 0], [1, 0]])
    metrics = ksm.MetricCollection(["precision@1", "streaming_accuracy"], from_scores=True)
    found = evaluate(
        metrics, y_true=labels, y_pred=np.float32([[[2, 1, 0]] * 2] * 2), sample_weight=weights
    )
    found["plain"] = evaluate(
        ksm.StreamingAccuracy(), y_true=labels, y_pred=0 * labels, sample_weight=weights
    )
    assert list(found.values()) == close([np.average(labels == 0, weights=full)] * 3)


def test_a_batch_with_no_label_at_all():
    for labels in ([[], [], []], np.zeros((3, 0), "int32"), scipy.sparse.csr_matrix((3, 5))):
        found = evaluate(collection(), y_true=labels, y_pred=SCORES)
        assert found == close({"precision_at_2": 0, "recall_at_2": np.nan, "mrr": np.nan})


@only_on("torch", "tensorflow")
def test_int64_tensors_are_not_wrapped():
    tensor = __import__(BACKEND).as_tensor if BACKEND == "torch" else __import__(BACKEND).constant
    labels = tensor(np.int64([2**32, 0]))
    assert evaluate(ksm.HitRateAtK(1, out_of_range="miss"), y_true=labels, y_pred=SCORES[:2]) == 0.5
    assert evaluate(ksm.StreamingAccuracy(), y_true=labels, y_pred=np.int32([0, 0])) == 0.5


@pytest.mark.parametrize("classes", [5_000, 200_003])
def test_a_numpy_buffer_may_be_refilled_as_soon_as_the_call_returns(classes):
    metric, scores, labels = (
        ksm.HitRateAtK(1),
        np.zeros((32, classes), "float32"),
        np.zeros(32, "i"),
    )
    for best in range(30):
        scores[:, best], labels[:] = best + 1, best
        metric.update_state(labels, scores)
    assert float(metric.result()) == 1


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("on_host", [False, True])
def test_eight_bit_floats_are_scores_grades_and_weights_but_never_ids(dtype, on_host):
    """The first of these dtypes turns -inf into NaN."""

    def narrow(x):
        if on_host:
            return np.float32(x).astype(getattr(ml_dtypes, dtype))
        x = keras.ops.convert_to_tensor(np.float32(x))
        if BACKEND == "torch":
            import torch

            return x.to(getattr(torch, dtype))
        return keras.ops.cast(x, dtype)

    scores, metrics = [[0.5, 2, 1, 0.25]], ksm.MetricCollection(["recall@2", "mrr", "auc"])
    embeddings = ksm.EmbeddingScores(narrow([[1]]), narrow(np.transpose(scores)))
    for y_pred in narrow(scores), embeddings:
        found = evaluate(metrics, y_true=[2], y_pred=y_pred, sample_weight=narrow([2]))
        assert found == close({"recall_at_2": 1, "mrr": 1 / 2, "auc": 2 / 3})
    assert evaluate(metrics, y_true=narrow([[0, 0, 1, 0]]), y_pred=scores) == found
    assert evaluate(ksm.StreamingAccuracy(), y_true=narrow([1, 2]), y_pred=narrow([1, 1])) == 0.5
    assert_refused(metrics, "`y_true` holds floats of 8 bits", narrow([2]), scores)
    of_ids = ksm.HitRateAtK(1, prediction_format="ids")
    assert_refused(of_ids, "`y_pred` holds floats of 8 bits", [2], narrow([[2]]))


@slow_on("tensorflow")
@pytest.mark.parametrize(("dtype", "inexact"), [("bfloat16", 257), ("float16", 2_049)])
@pytest.mark.parametrize("framework", ["numpy", "jax", "tensorflow", "torch"])
def test_an_id_that_its_dtype_rounded_is_never_a_hit(dtype, inexact, framework):
    """It has become the id before it, which scores highest."""

    def held(ids):
        array = np.array(ids).astype(np.dtype(getattr(ml_dtypes, dtype, dtype)))
        if framework == "torch":
            import torch

            return torch.tensor(ids).to(getattr(torch, dtype))
        if framework == "tensorflow":
            import tensorflow as tf

            return tf.constant(array)
        return importlib.import_module("jax.numpy").array(array) if framework == "jax" else array

    scores, metric = np.eye(2, 3_000, inexact - 1, "float32"), ksm.HitRateAtK(1)
    for labels in held([inexact, 3]), [held([inexact, 3]), held([3])]:
        assert np.isnan(evaluate(metric, y_true=labels, y_pred=scores))
        with pytest.raises(ValueError, match="too large for its dtype"):
            ksm.evaluate(metric, labels, scores)
        with pytest.raises(ValueError, match="holds exactly"):
            ksm.pad_labels(labels)
    with pytest.warns(RuntimeWarning, match="too large for its dtype"):
        assert np.isnan(ksm.v1.precision_at_k(held([inexact, 3]), scores, 1)[1]())
    packed = ksm.pack_labels(held([[3, 7]]), held([[2, 0.5]]))
    assert packed.tolist() == [[[3, 2], [7, 0.5]]]
    assert evaluate(ksm.NDCGAtK(1), y_true=held([[0, 1, 2]]), y_pred=held([[1, 3, 2]])) == 0.5


def test_a_record_array_is_not_taken_for_bfloat16():
    records = np.zeros(3, [("item", "int32"), ("count", "float32")])
    with pytest.raises(ValueError, match="must hold integer ids"):
        ksm.pad_labels(records)
    with pytest.raises(ValueError, match="a number for each class"):
        ksm.AveragePopularityAtK(1, records)
    with pytest.raises(ValueError, match="one count for each class"):
        ksm.inverse_propensity(records, 5)
