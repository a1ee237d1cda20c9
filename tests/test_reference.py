"""Every metric against the plain reference on one small shape, and each way of ranking."""

import contextlib
import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_stream_metrics as ksm
from keras_stream_metrics._ranking import rank

from .reference import Row
from .support import (
    BACKEND,
    COMPILERS,
    HAS_GPU,
    as_batch,
    as_on_an_accelerator,
    catalogue,
    close,
    compiled_update,
    evaluate,
    everything,
    expected,
    only_on,
    random_rows,
    slow_case,
    slow_on,
    values,
    with_ties,
)

CLASSES = 5
SCORES = st.sampled_from([-np.inf, -1.0, -0.0, 0.0, 1e-42, 0.5, 2.0, np.inf])


def drawn_rows(grades, beyond):
    ids = st.integers(0, CLASSES - 1 + beyond)
    row = st.builds(
        Row,
        st.lists(SCORES, min_size=CLASSES, max_size=CLASSES).map(np.float32),
        st.dictionaries(ids, st.sampled_from(grades), max_size=4),
        st.frozensets(ids, max_size=3),
        st.sampled_from([0.0, 0.25, 1.0, 3.0]),
    )
    return st.lists(row, min_size=3, max_size=3)


@functools.cache
def collection(**options):
    return everything(CLASSES, out_of_range="miss", **options)


@pytest.mark.parametrize(
    ("form", "grades", "options"),
    [
        slow_case("ids", [1], {"ties": "index"}, on="jax"),
        slow_case("ids", [1], {}, on="tensorflow"),
        ("packed", [1, 2, 3], {"min_grade": 2, "empty": "zero"}),
        slow_case("dense", [0.5, 1, 2.5], {"empty": "skip"}, on="tensorflow"),
    ],
    ids=str,
)
@given(data=st.data())
def test_any_rows(form, grades, options, data):
    rows = data.draw(drawn_rows(grades, beyond=0 if form == "dense" else 2))
    batch = as_batch(rows, form, width=4 if form == "ids" else 7)
    if form != "packed":
        batch["exclude"] = ksm.pad_labels([sorted(row.excluded) for row in rows], 4)
    metrics = collection(**options)
    assert evaluate(metrics, batch) == expected(metrics, rows)


@pytest.fixture
def ways(monkeypatch):
    """The ways of ranking that ran, or under a compiler that were traced."""
    taken = set()

    def spy(name, way):
        function = getattr(rank, name)
        monkeypatch.setattr(rank, name, lambda *x: taken.add(way) or function(*x))

    spy("_order_labels", "counted")
    spy("_order_head", "selected")
    spy("best_labels", "shortened")
    spy("_find_labels", "found")
    return taken


AT_K = ["recall@{}", "mrr@{}", "map@{}", "ndcg@{}"]
BY_LABEL = ["psndcg@{}", "recall@{}"]


@pytest.mark.parametrize(
    ("form", "classes", "names", "k", "rows", "wanted"),
    [
        ("ids", 9_001, AT_K, 40, {"labels": 1}, {"counted"}),
        ("ids", 700, AT_K, 300, {"labels": 2, "excluded": 5}, {"counted"}),
        ("ids", 9_001, AT_K, 5, {"labels": 12, "excluded": 40, "beyond": 2}, {"selected"}),
        ("ids", 400, AT_K, 130, {"labels": 140, "excluded": 140}, {"selected"}),
        ("packed", 5_000, AT_K, 5, {"graded": True, "excluded": 90}, {"selected", "shortened"}),
        ("packed", 400, AT_K, 130, {"graded": True, "labels": 140}, {"selected", "shortened"}),
        ("dense", 9_001, AT_K, 5, {"graded": True, "excluded": 5}, {"selected"}),
        ("dense", 3_001, BY_LABEL, 5, {"excluded": 5}, {"selected", "shortened"}),
        ("dense", 301, BY_LABEL, 5, {"labels": 50}, {"selected", "shortened"}),
    ],
    ids=lambda x: str(sorted(x) if isinstance(x, set) else x),
)
@slow_on("tensorflow")
@pytest.mark.parametrize("device", ["cpu", "accelerator"] if BACKEND == "torch" else ["cpu"])
def test_each_way_of_ranking(form, classes, names, k, rows, wanted, device, ways):
    rows = with_ties(random_rows(0, 5, classes, **rows), 0, k - 2)
    options = {
        "inverse_propensity": 1 + np.arange(classes) % 5,
        "average": "macro",
        "num_classes": classes,
    }
    metrics = ksm.MetricCollection(
        [x.format(k) for x in names], out_of_range="miss", **(options if names is BY_LABEL else {})
    )
    with as_on_an_accelerator() if device == "accelerator" else contextlib.nullcontext():
        assert evaluate(metrics, as_batch(rows, form)) == expected(metrics, rows)
    assert ways == wanted or device == "accelerator" or HAS_GPU


@pytest.mark.parametrize(
    ("form", "ties"),
    [
        slow_case("ids", "index", on="jax"),
        *(slow_case(x, "average", on="tensorflow") for x in ("dense", "packed")),
    ],
)
def test_the_whole_row_with_few_labels_dozens_and_hundreds(form, ties):
    names = ["r_precision"] if form == "packed" else ["mrr", "map", "ndcg"]
    metrics = ksm.MetricCollection(names, ties=ties)
    unknown_batch = BACKEND == "tensorflow" and form == "ids"
    update = compiled_update(metrics, "unknown batch") if unknown_batch else metrics.update_state
    for labels in (3, 70, 200):
        rows = with_ties(
            random_rows(0, 4, 701, labels, form == "packed", excluded=9), 0, 20, labels + 23
        )
        batch = as_batch(rows, form, width=220)
        if form != "packed":
            batch["exclude"] = ksm.pad_labels([sorted(row.excluded) for row in rows], 9)
        metrics.reset_state()
        update(**batch)
        assert values(metrics) == expected(metrics, rows)


@only_on("torch")
def test_smoothed_labels_are_counted_as_one_hot_ones_are(ways):
    rows, metrics = random_rows(0, 5, 3_001, labels=1)[1:], ksm.MetricCollection(["mrr", "map"])
    batch = as_batch(rows, "dense")
    assert evaluate(metrics, batch | {"y_true": batch["y_true"] * 0.9 + 1e-5}) == expected(
        metrics, rows
    )
    assert ways == {"counted", "shortened"} or HAS_GPU


@slow_on("tensorflow")
@pytest.mark.parametrize("size", [3, 20])
def test_half_floats_that_tie_at_the_cutoff_against_dense_labels(size):
    rows = random_rows(0, 4, 600, labels=2)
    for row in rows:
        row.scores[:] = -np.argsort(np.argsort(-row.scores)).clip(max=1 + size)
        row.scores[(row.scores < 0) & (row.scores > -1 - size)] = -1
    rows = [row._replace(grades={i: 1 for i in row.grades if row.scores[i] >= -1}) for row in rows]
    batch, metrics = as_batch(rows, "dense"), ksm.MetricCollection(["recall@2", "ndcg@2"])
    assert evaluate(metrics, batch | {"y_pred": batch["y_pred"].astype("float16")}) == expected(
        metrics, rows
    )


@slow_on("jax")
@pytest.mark.parametrize("width", [6, 150])
@pytest.mark.parametrize("graded", [False, True])
def test_a_repeated_label_counts_once_at_its_highest_grade(width, graded):
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((5, 45)).astype("float32")
    ids = rng.integers(0, width // 2, (5, width))
    grades = rng.integers(1, 4, ids.shape) if graded else np.ones_like(ids)
    pairs = [
        sorted(zip(i, g, strict=True)) for i, g in zip(ids.tolist(), grades.tolist(), strict=True)
    ]
    rows = [Row(s, dict(p)) for s, p in zip(scores, pairs, strict=True)]
    metrics = ksm.MetricCollection(
        ["recall@40", "ndcg@40"], label_format="ids", out_of_range="miss"
    )
    labels = ksm.pack_labels(ids, grades) if graded else ids
    assert evaluate(metrics, y_true=labels, y_pred=scores) == expected(metrics, rows)


@slow_on("jax")
@pytest.mark.parametrize(("classes", "k", "excluded"), [(12, 3, 4), (150, 9, 0)])
def test_retrieved_ids_equal_the_scores_behind_them(classes, k, excluded):
    rows = random_rows(1, 6, classes, labels=k, graded=True, excluded=excluded)
    batch = as_batch(rows, "packed")
    batch["y_pred"] = np.argsort(-batch["y_pred"])
    metrics = everything(classes, k, prediction_format="ids")
    assert evaluate(metrics, batch) == expected(metrics, rows)


@pytest.mark.parametrize(
    ("form", "rows"),
    [("ids", {"labels": 1}), ("ids", {"excluded": 9, "beyond": 2}), ("packed", {"graded": True})],
    ids=str,
)
def test_a_few_labels_are_found_among_many_retrieved_ids(form, rows, ways):
    rows = random_rows(1, 9, 60, **rows)
    names = [*(x.format(k) for x in AT_K for k in (2, 40)), "map", "auc", "r_precision"]
    metrics, batch = ksm.MetricCollection(names, prediction_format="ids"), as_batch(rows, form)
    batch["y_pred"] = np.argsort(-batch["y_pred"])
    assert evaluate(metrics, batch) == expected(metrics, rows)
    assert "found" in ways


@only_on("torch")
@pytest.mark.parametrize(
    "member", catalogue(60, 30, prediction_format="ids"), ids=lambda metric: metric.name
)
def test_each_metric_alone_beside_many_retrieved_ids(member):
    """In a collection, one member that reads the whole list would have it made for all."""
    rows, metrics = random_rows(1, 9, 60, excluded=5), ksm.MetricCollection([member])
    batch = as_batch(rows)
    assert evaluate(metrics, batch | {"y_pred": np.argsort(-batch["y_pred"])}) == expected(
        metrics, rows
    )


@pytest.mark.parametrize("compiler", COMPILERS)
def test_labels_are_found_in_a_compiled_step(compiler, ways):
    metric = ksm.MeanReciprocalRankAtK(None, prediction_format="ids", min_grade=0.75)
    update = compiled_update(metric, compiler)
    for rows, slots in (2, 20), (3, 30):  # The second shape makes torch trace sizes as symbols.
        update(y_true=np.int32([[3, 9]] * rows), y_pred=np.tile(np.arange(slots), (rows, 1)))
    assert (values(metric), ways) == (0.25, {"found"})


@pytest.mark.parametrize(("labels", "slots"), [(2, 4), (2, 44), (40, 44), (40, 144)])
def test_an_empty_slot_and_a_repeat_are_misses_that_keep_their_place(labels, slots, ways):
    metric = ksm.MeanAveragePrecisionAtK(None, prediction_format="ids")
    y_true, y_pred = ksm.pad_labels([[7, 9]], labels), ksm.pad_labels([[7, -1, 7, 9]], slots)
    assert evaluate(metric, y_true=y_true, y_pred=y_pred) == close((1 + 2 / 4) / 2)
    assert ("found" in ways) == (8 * labels <= slots)


def test_k_past_the_class_count_reads_the_whole_row():
    rows = random_rows(2, 6, 4, labels=5, beyond=3)
    names = ["recall@9", "hit_rate@9", "mrr@9", "map@9", "ndcg@9", "r_precision"]
    metrics = ksm.MetricCollection(names, out_of_range="miss")
    assert evaluate(metrics, as_batch(rows)) == expected(metrics, rows)


@pytest.mark.parametrize("form", ["dense", "packed"])
@pytest.mark.parametrize(
    ("gain", "grades"),
    [
        ("linear", [3e38, 2e38, 3e38]),
        ("linear", [2e-38, 3e-38, 2e-38]),
        ("exponential", [127, 126, 127]),
        ("exponential", [900, 3, 901]),
        ("exponential", [31, 29, 1]),
        ("exponential", [2e-38, 3e-38, 2e-38]),
    ],
)
def test_ndcg_of_gains_at_the_limits_of_float32(form, gain, grades):
    rows = [Row(np.float32([4, 3, 2, 1, 0]), dict(zip([2, 3, 4], grades, strict=True)))]
    metrics = ksm.MetricCollection(["ndcg@3", "ndcg"], gain=gain)
    assert evaluate(metrics, as_batch(rows, form)) == expected(metrics, rows)


def test_a_gain_that_overflows_past_the_cutoff_does_no_harm():
    metrics = ksm.MetricCollection(["dcg@2", "dcg@4"], gain="exponential")
    rows = [Row(np.float32([4, 3, 2, 1, 0]), {0: 2, 3: 200})]
    assert evaluate(metrics, as_batch(rows, "packed")) == close({"dcg_at_2": 3, "dcg_at_4": np.nan})


@pytest.mark.parametrize("form", ["ids", "dense"])
def test_a_min_grade_that_float32_rounds_to_zero_leaves_zeros_irrelevant(form):
    rows = random_rows(0, 4, 9)
    metrics = ksm.MetricCollection(["precision@3", "recall@3"], min_grade=1e-300)
    assert evaluate(metrics, as_batch(rows, form)) == expected(metrics, rows)
