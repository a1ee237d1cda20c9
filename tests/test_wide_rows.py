"""Whole updates at widths where the tuned kernels do their work."""

import numpy as np
import pytest

import keras_stream_metrics as ksm

from .support import (
    COMPILERS,
    close,
    compiled_update,
    compilers,
    evaluate,
    hard_rows,
    only_on,
    values,
)

WIDTH, K = 50_257, 10


@pytest.mark.parametrize("compiler", compilers("xla", "unknown batch"))
@pytest.mark.parametrize(("width", "k"), [(40, 40), (129, K)])
@pytest.mark.optimized
def test_narrow_hard_rows_keep_their_order_in_a_compiled_step(compiler, width, k):
    scores = np.stack([row[:: -(WIDTH // width)][:width] for row in hard_rows(WIDTH).values()])
    scores = np.maximum(scores, -1e30).astype("float32")
    order = np.argsort(-scores, kind="stable")[:, :k]
    # Only the right order gives these grades an NDCG of 1.
    labels = ksm.pack_labels(order, np.broadcast_to(np.arange(k, 0, -1), order.shape))
    metrics = ksm.MetricCollection([f"ndcg@{k}", f"coverage@{k}"], num_classes=width, ties="index")
    compiled_update(metrics, compiler)(y_true=labels, y_pred=scores)
    assert list(values(metrics).values()) == close([1, len(np.unique(order)) / width])


@pytest.mark.parametrize(("width", "k"), [(1_000, K), (4_001, 60)])
@pytest.mark.optimized
def test_float64_scores_are_not_rounded_into_ties(width, k):
    scores = 1 + 1e-13 * np.random.default_rng(0).permutation(width)[None]
    scores = np.concatenate([scores, np.stack(list(hard_rows(width).values()))])
    wanted = np.argsort(-scores, kind="stable")[:, :k]
    metric = ksm.HitRateAtK(k, ties="index")
    inside = np.take_along_axis(scores, wanted[:, -1:], 1)[:, 0] > -np.inf
    assert metric.per_row(wanted[:, -1], scores).tolist() == inside.tolist()
    assert evaluate(ksm.HitRateAtK(1), y_true=wanted[:1, 0], y_pred=scores[:1]) == 1


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("labels", [1, K])
@pytest.mark.optimized
def test_hard_rows_and_a_single_nan_in_a_compiled_step(compiler, labels):
    scores = np.stack(list(hard_rows(WIDTH).values())).clip(-1e30).astype("float32")
    best = np.argsort(-scores, kind="stable")[:, K - labels : K].astype("int32")
    metric = ksm.PrecisionAtK(K, ties="index")
    update = compiled_update(metric, compiler)
    update(y_true=best, y_pred=scores)
    assert values(metric) == close(labels / K)

    # One in each row: of either sign, behind k blocks of +inf, and in the leftover.
    scores[:, : 200 * K] = np.inf
    columns = np.linspace(0, WIDTH - 1, len(scores)).astype(int)
    scores[np.arange(len(scores)), columns] = np.copysign(np.nan, columns % 2 - 0.5)
    update(y_true=best, y_pred=scores)
    with pytest.raises(ValueError, match=f"{len(scores)} rows with a NaN in `y_pred`"):
        metric.check()


@pytest.mark.parametrize("width", [20, WIDTH])
def test_an_empty_batch_changes_nothing(width):
    metrics = ksm.MetricCollection(
        ["precision@10", "ndcg@10", "mrr", "streaming_accuracy"], from_scores=True
    )
    full = {"y_true": np.int32([0, 3]), "y_pred": np.zeros((2, width), "float32")}
    empty = {name: x[:0] for name, x in full.items()}
    assert evaluate(metrics, empty, full, empty) == evaluate(metrics, full)


@only_on("torch")
def test_scores_that_are_a_view():
    import torch

    scores = torch.tensor(np.random.default_rng(0).standard_normal((WIDTH, 8), "float32"))
    for view in (scores.T, scores.T.contiguous()[1:, 3::2], scores[:, 0].expand(2, -1)):
        best = torch.topk(view, 2 * K).indices
        assert evaluate(ksm.PrecisionAtK(K), y_true=best[:, ::2], y_pred=view) == 0.5


@pytest.mark.optimized
def test_more_rows_than_one_chunk():
    scores = np.random.default_rng(0).standard_normal((50, WIDTH)).astype("float16")
    order = np.argsort(-scores.astype("float32"), kind="stable")
    metrics = ksm.MetricCollection(["precision@2", "mrr"], ties="index")
    results = evaluate(metrics, y_true=order[:, 2], y_pred=scores, exclude=order[:, :1])
    assert results == {"precision_at_2": 0.5, "mrr": 0.5}


@only_on("jax")
@pytest.mark.parametrize(
    ("text", "labels", "classes", "share"),
    [
        ("precision@20", 10, WIDTH, 0.25),
        ("mrr", 1, WIDTH, 0.25),
        ("map", 4, WIDTH, 0.25),
        ("ndcg@1000", 1_000, WIDTH, 2),
        ("f1@10", 10, 1_000_003, 0.5),
    ],
)
def test_an_update_allocates_a_small_share_of_the_scores(text, labels, classes, share):
    import jax

    options = {"average": "macro", "num_classes": classes} if text.startswith("f1") else {}
    metric = ksm.MetricCollection([text], **options)
    arguments = (
        jax.ShapeDtypeStruct((256, labels), "int32"),
        jax.ShapeDtypeStruct((256, classes), "float32"),
    )
    state = [variable.value for variable in metric.variables]
    program = jax.jit(metric.stateless_update_state).lower(state, *arguments).compile()
    assert program.memory_analysis().temp_size_in_bytes < share * 256 * classes * 4


@only_on("tensorflow")
def test_a_graph_takes_any_row_count_in_pieces():
    metrics = ksm.MetricCollection(["precision@2", "mrr"], label_format="ids")
    accuracy, rng = ksm.StreamingAccuracy(), np.random.default_rng(0)
    update, compare = (compiled_update(x, "unknown batch") for x in (metrics, accuracy))
    for rows in (0, 3, 256 + 16 + 3):
        scores = rng.integers(0, 50, (rows, 301)).astype("float32")
        ids = np.argsort(-scores)[:, rng.integers(0, 9, 4)]
        batch = {"y_true": ids[:, :3], "y_pred": scores, "exclude": ids[:, 3:]}
        whole = compiled_update(metrics, "graph")
        metrics.reset_state()
        whole(**batch)
        wanted = values(metrics)
        metrics.reset_state()
        update(**batch)
        assert values(metrics) == close(wanted)
        for weights in (rng.random(rows), rng.random(1), rng.random((rows, 301))):
            batch = {"y_true": scores // 2 * 2, "y_pred": scores, "sample_weight": weights}
            accuracy.reset_state()
            compare(**batch)
            cells = np.broadcast_to(weights.T, scores.T.shape).T
            assert accuracy.totals() == close(
                {"total": cells[scores % 2 == 0].sum(), "count": cells.sum()}
            )


@only_on("tensorflow")
def test_pieces_take_weights_of_a_known_size_and_no_misfit():
    import tensorflow as tf

    metric, ids = ksm.StreamingAccuracy(), np.zeros((19, 301), "int32")
    update = compiled_update(metric, "unknown batch")
    for count in (17, 25):
        with pytest.raises(tf.errors.InvalidArgumentError):
            update(y_true=ids, y_pred=ids, sample_weight=np.ones(count))
    spec = tf.TensorSpec((None, 301), "int32")
    tf.function(lambda x: metric.update_state(x, x, np.full(19, 2)), [spec])(ids)
    assert metric.totals() == {"total": 2 * ids.size, "count": 2 * ids.size}
