"""`EmbeddingScores` against the full matrix, on whole numbers whose products are exact and tie."""

import contextlib
import importlib
import math
from unittest import mock

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm
from keras_stream_metrics._kernels.embeddings import HostArrays, tiling

from .support import (
    HAS_GPU,
    as_on_an_accelerator,
    assert_refused,
    close,
    compiled_update,
    compilers,
    evaluate,
    everything,
    only_on,
    slow_case,
    slow_on,
    values,
)

scan = importlib.import_module("keras_stream_metrics._kernels.embeddings.scan")
ROWS, ITEMS = 9, 40_003


def whole_numbers(items=ITEMS, width=6, labels=4, seed=0):
    """Queries, items, and labels and exclusions near the top. The first query ties throughout."""
    rng = np.random.default_rng(seed)
    queries, table = (rng.integers(-3, 4, (n, width)).astype("float32") for n in (ROWS, items))
    queries[0] = 0
    near = np.argsort(-queries @ table.T + 2 * rng.standard_normal((ROWS, items)))
    near = near[:, : 6 * labels + 30].astype("int32")
    y_true = near[:, : 3 * labels : 3].copy()
    y_true[1, 1:], y_true[2, -1], y_true[3, -1] = -1, items - 1, 0
    return queries, table, y_true, near[:, 1::3].copy()


def by_numpy(metrics, scores, **batch):
    """The library on a matrix, which the reference holds to the definitions elsewhere."""
    return close(evaluate(metrics, y_pred=scores.astype("float32"), **batch))


@pytest.fixture
def tilings(monkeypatch):
    """Those of the passes that were traced."""
    chosen, choose = [], scan.choose
    monkeypatch.setattr(scan, "choose", lambda *x: chosen.append(choose(*x)) or chosen[-1])
    return chosen


def way_of(chosen, items):
    return "screened" if chosen.block else "one tile" if chosen.items >= items else "tiles"


@slow_on("tensorflow")
@pytest.mark.parametrize(
    ("names", "items", "labels", "exclusion", "way"),
    [
        (["precision@5", "map@10", "mrr", "auc", "gini@4"], ITEMS, 4, "ids", "screened"),
        (["ndcg@7", "mean_rank"], 301, 4, "mask", "one tile"),
        (["recall@150", "map@r"], 4 * ITEMS, 3, None, "tiles"),
        (["hit_rate@5", "mrr"], ITEMS, 1, "shared", "tiles"),
    ],
    ids=str,
)
def test_each_way_through_the_items(names, items, labels, exclusion, way, tilings):
    queries, table, y_true, seen = whole_numbers(items, 48 if "map@r" in names else 6, labels)
    mask = np.zeros((ROWS, items), bool)
    np.put_along_axis(mask, seen, True, axis=1)
    exclude = {"ids": seen, "mask": mask, "shared": np.arange(items) % 9_000 == 77}.get(exclusion)
    options = {"num_classes": items} if "gini@4" in names else {}
    metrics, batch = ksm.MetricCollection(names, **options), {"y_true": y_true, "exclude": exclude}
    with mock.patch.object(tiling, "KEPT", 1):  # Eight rows at a time.
        found = evaluate(metrics, y_pred=ksm.EmbeddingScores(queries, table), **batch)
    assert [way_of(x, items) for x in tilings] == [way] or HAS_GPU  # Its tiles are larger.
    assert found == by_numpy(metrics, queries @ table.T, **batch)
    assert not np.isnan(list(found.values())).any()


@only_on("torch")
@pytest.mark.parametrize("device", [contextlib.nullcontext, as_on_an_accelerator])
@pytest.mark.parametrize("form", ["ids", "packed", "shared mask", "dense"])
@pytest.mark.parametrize("options", [{}, {"ties": "index"}], ids=str)
def test_every_metric_in_one_pass(device, form, options, tilings):
    queries, table, y_true, seen = whole_numbers(seed=1)
    bias = np.where(np.arange(ITEMS) % 5_000 == 1, -math.inf, np.arange(ITEMS) % 3)
    batch = {"y_true": y_true, "sample_weight": np.arange(ROWS) % 4 / 2}
    if form == "packed":
        batch["y_true"] = ksm.pack_labels(y_true, 1 + y_true % 3, seen)
    elif form == "shared mask":
        batch["exclude"] = np.arange(ITEMS) % 7 == 3
    elif form == "dense":
        batch["y_true"] = (y_true[:, :, None] == np.arange(ITEMS)).any(axis=1)
    metrics = everything(ITEMS, **options)
    with device():
        found = evaluate(metrics, y_pred=ksm.EmbeddingScores(queries, table, bias=bias), **batch)
    assert len(tilings) == 1
    assert found == by_numpy(metrics, queries @ table.T + bias, **batch)


@only_on("torch")
def test_hundreds_of_labels_and_a_k_past_the_items():
    queries, table, y_true, _ = whole_numbers(labels=300)
    metrics = ksm.MetricCollection(["map", "r_precision", f"recall@{ITEMS + 5}"], ties="index")
    found = evaluate(metrics, y_true=y_true, y_pred=ksm.EmbeddingScores(queries, table))
    assert found == by_numpy(metrics, queries @ table.T, y_true=y_true)


@pytest.mark.parametrize("compiler", compilers("xla", "graph"))
def test_as_an_argument_of_a_compiled_step(compiler):
    queries, table, y_true, seen = whole_numbers()
    metrics = ksm.MetricCollection(["recall@6", "mrr"])
    scores = ksm.EmbeddingScores(queries, table, bias=table[:, 0], similarity="euclidean")
    compiled_update(metrics, compiler)(y_true=y_true, y_pred=scores, exclude=seen)
    found, distances = values(metrics), ((queries[:, None] - table) ** 2).sum(axis=2)
    assert found == by_numpy(metrics, table[:, 0] - distances, y_true=y_true, exclude=seen)


def test_a_language_model_needs_one_pass_and_no_logits(tilings):
    queries, table, y_true, _ = whole_numbers(labels=1)
    states, tokens = queries.reshape(3, 3, -1), y_true.reshape(3, 3)
    tokens[2, 1:] = -100
    metrics = ksm.MetricCollection(["streaming_accuracy", "hit_rate@5", "mrr"], from_scores=True)
    half = keras.ops.convert_to_tensor(states, "bfloat16")
    found = evaluate(metrics, y_true=tokens, y_pred=ksm.EmbeddingScores(half, table))
    assert len(tilings) == 1
    assert found == by_numpy(metrics, states @ table.T, y_true=tokens)


@pytest.mark.parametrize(
    "similarity",
    [slow_case("dot", on="jax"), *(slow_case(x, on="tensorflow") for x in ("cosine", "euclidean"))],
)
@pytest.mark.optimized
def test_a_query_that_is_an_item_ties_with_its_copies_in_other_tiles(similarity):
    """These products do round, and each copy stands at another place in its tile."""
    table = np.random.default_rng(0).standard_normal((ITEMS, 37)).astype("float32")
    table *= 1 if similarity != "dot" else np.where(np.arange(ITEMS) < 50, 9, 1)[:, None]
    copies = np.int32([np.arange(50), 17_001 + 67 * np.arange(50), ITEMS - 1 - np.arange(50)]).T
    table[copies] = table[:50, None] / np.linalg.norm(table[:50], axis=1)[:, None, None] * 50
    scores = ksm.EmbeddingScores(table[:50], table, similarity=similarity)
    counted, selected = ksm.MeanRank(), ksm.RecallAtK(2, label_format="ids")
    for own in copies.T:
        assert counted.per_row(own, scores).tolist() == [2] * 50
        assert selected.per_row(np.stack([own] * 3, axis=1), scores).tolist() == close([2 / 3] * 50)


@only_on("torch")
def test_a_label_whose_products_round_differently_does_not_outrank_itself():
    (queries, table, _, _), y_true, pivots = whole_numbers(), np.arange(ROWS), scan._pivots
    table[:ROWS] = 9 * queries + np.random.default_rng(0).random(queries.shape)
    metrics = ksm.MetricCollection([ksm.MeanRank(), ksm.MeanRank(ties="index", name="index")])
    batch = {"y_true": y_true[4:], "y_pred": ksm.EmbeddingScores(queries[4:], table)}
    wanted = evaluate(metrics, batch)
    for error in (-1e-4, 1e-4):
        with mock.patch.object(
            scan, "_pivots", lambda *x, e=error: {"scores": pivots(*x)["scores"] + e}
        ):
            assert evaluate(metrics, batch) == wanted


@only_on("torch")
@pytest.mark.parametrize("size", [1e-25, 1, 1e25])
def test_cosines_at_any_length_and_of_a_zero_vector(size):
    table = np.float32([[3, 4], [0, 0], [-1, 0], [1, 0.1], [-5, 1]]) * np.float32(size)
    scores = ksm.EmbeddingScores(np.float32([[size, 0]] * 5 + [[0, 0]]), table, similarity="cosine")
    assert ksm.MeanRank().per_row([0, 1, 2, 3, 4, 0], scores).tolist() == [2, 3, 5, 1, 4, 3]


@only_on("torch")
def test_distances_far_from_the_origin():
    rng = np.random.default_rng(0)
    queries, table = ((3_000 + rng.standard_normal((n, 8))).astype("float32") for n in (200, 500))
    table[0] = 0  # A padding item.
    nearest = ((queries[:, None].astype(float) - table) ** 2).sum(axis=2).argmin(axis=1)
    scores = ksm.EmbeddingScores(queries, table, similarity="euclidean")
    assert evaluate(ksm.HitRateAtK(1), y_true=nearest, y_pred=scores) == 1


@only_on("torch")
def test_autocast_and_a_lower_precision_for_products_change_nothing():
    import torch

    table = 1 + torch.arange(300.0)[:, None].expand(300, 64) * 2.0**-16
    scores = ksm.EmbeddingScores(torch.ones(40, 64), table)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu", torch.bfloat16):
            assert evaluate(ksm.MeanRank(), y_true=[290] * 40, y_pred=scores) == 10
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@only_on("jax")
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_for_an_accelerator_there_is_no_branch_and_no_product_in_tf32(platform):
    import jax

    metrics = ksm.MetricCollection(["ndcg@10", "recall@20"], min_grade=0.375)
    labels, *vectors = (
        jax.ShapeDtypeStruct(*x)
        for x in [((4_096, 9), "int32"), ((4_096, 64), "float32"), ((2_000_003, 64), "float32")]
    )
    scores = ksm.EmbeddingScores.tree_unflatten(("dot",), (*vectors, None))
    with as_on_an_accelerator():
        export = jax.export.export(jax.jit(metrics.stateless_update_state), platforms=[platform])
        text = export(metrics.stateless_reset_state(), labels, scores).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert len(products) == sum("HIGHEST, HIGHEST" in line for line in products) > 0
    assert "stablehlo.case" not in text


@only_on("jax")
def test_memory_does_not_grow_with_the_queries():
    import jax

    metrics = ksm.MetricCollection(["recall@20", "mrr"])
    for rows in (4_096, 40_960):
        labels, *vectors = (
            jax.ShapeDtypeStruct(*x)
            for x in [((rows, 1), "int32"), ((rows, 32), "float32"), ((2_000_003, 32), "float32")]
        )
        scores = ksm.EmbeddingScores.tree_unflatten(("dot",), (*vectors, None))
        step = jax.jit(metrics.stateless_update_state)
        program = step.lower(metrics.stateless_reset_state(), labels, scores).compile()
        assert program.memory_analysis().temp_size_in_bytes < (2**30 if HAS_GPU else 2**27)


def test_a_memory_map_is_read_once_for_all_queries(tmp_path, monkeypatch):
    queries, table, y_true, seen = whole_numbers(3_001)
    stored = np.lib.format.open_memmap(tmp_path / "items.npy", "w+", "float16", table.shape)
    stored[:] = table
    sizes, read = [], HostArrays.read
    monkeypatch.setattr(tiling, "STREAMED_ELEMENTS", 6 * 512)
    monkeypatch.setattr(tiling, "KEPT", 1)
    monkeypatch.setattr(HostArrays, "read", lambda *x: sizes.append(x[1].size) or read(*x))
    metrics, batch = ksm.MetricCollection(["ndcg@5", "mrr"]), {"y_true": y_true, "exclude": seen}
    scores = ksm.EmbeddingScores(queries, np.load(stored.filename, "r"), similarity="euclidean")
    found, distances = evaluate(metrics, y_pred=scores, **batch), (queries[:, None] - table) ** 2
    assert found == by_numpy(metrics, -distances.sum(axis=2), **batch)
    assert sizes == [9, 512, 512, *[501] * 6]  # The centre, two chunks' labels, and six parts.


@slow_on("tensorflow")
@pytest.mark.parametrize("labels", [1, 4])
def test_a_nan_is_a_bad_value_unless_it_is_excluded(labels):
    queries, table, y_true, _ = whole_numbers(labels=labels)
    metric, nothing = ksm.RecallAtK(5), np.full((ROWS, 1), -1, "int32")

    def rows(queries, table, exclude):
        return np.isnan(metric.per_row(y_true, ksm.EmbeddingScores(queries, table), exclude))

    bad_query, bad_item = queries.copy(), table.copy()
    bad_query[4, 2], bad_item[-1, 0], y_true[2] = np.nan, np.nan, 5
    assert np.flatnonzero(rows(bad_query, table, nothing)).tolist() == [4]
    assert rows(queries, bad_item, nothing).all()
    assert not rows(queries, bad_item, nothing + ITEMS).any()


def test_a_variable_is_read_at_each_call_and_no_rows_add_nothing():
    items = keras.Variable(np.eye(2, dtype="float32"))
    scores, metric = ksm.EmbeddingScores([[1.0, 0.0]], items), ksm.HitRateAtK(1)
    metric.update_state([0], scores)
    items.assign(1 - np.eye(2, dtype="float32"))
    metric.update_state([0], scores)
    metric.update_state(np.zeros(0, int), ksm.EmbeddingScores(np.zeros((0, 2)), items))
    assert metric.totals() == {"total": 1, "count": 2}


def test_the_mask_of_the_queries_is_honoured():
    embedding = keras.layers.Embedding(3, 3, mask_zero=True, weights=[np.eye(3)])
    scores = ksm.EmbeddingScores(embedding(np.int32([[1, 2, 0, 0]] * 3)), np.eye(3))
    labels = np.int32([[1, 1, 1, 1]] * 3)
    assert evaluate(ksm.HitRateAtK(1), y_true=labels, y_pred=scores) == 0.5
    assert ksm.evaluate("hit_rate@1", labels, scores, batch_size=2).rows["hit_rate_at_1"] == 6


@only_on("tensorflow")
def test_lists_of_unknown_width_in_a_graph_are_refused():
    import tensorflow as tf

    scores, metric = ksm.EmbeddingScores(np.eye(2), np.eye(2)), ksm.RecallAtK(1)
    step = tf.function(lambda labels: metric.update_state(labels, scores))
    with pytest.raises(ValueError, match="must have a known width"):
        step.get_concrete_function(tf.TensorSpec((2, None), "int32"))


def test_what_cannot_apply_to_embeddings_is_refused():
    scores = ksm.EmbeddingScores(np.ones((2, 3, 4)), np.ones((5, 4)))
    assert_refused(ksm.RecallAtK(1, axis=1), "embeddings", np.zeros((2, 4), int), scores)
    assert_refused(ksm.RecallAtK(1), r"predictions of shape \(2, 3, 5\)", [0, 1, 2], scores)
    assert_refused(ksm.PrecisionAtK(6), "at most the 5 classes", np.zeros((2, 3), int), scores)
