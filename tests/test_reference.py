"""Every metric against the plain reference, on each way of ranking."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_stream_metrics as ksm

from .reference import Row
from .support import (
    BACKEND,
    as_batch,
    close,
    compiled_update,
    evaluate,
    everything,
    expected,
    only_on,
    random_rows,
    run_python,
    values,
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
    return everything(CLASSES, **options)


@pytest.mark.parametrize(
    ("form", "grades", "options"),
    [
        ("ids", [1], {}),
        ("ids", [1], {"ties": "average"}),
        ("packed", [1, 2, 3], {"min_grade": 2, "empty": "zero"}),
        ("dense", [0.5, 1, 2.5], {"ties": "average", "empty": "skip"}),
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


@pytest.mark.parametrize(
    ("form", "classes", "k", "rows"),
    [
        pytest.param("ids", 9_001, 5, {"labels": 1}, id="one label is counted"),
        pytest.param("ids", 9_001, 5, {"excluded": 40, "beyond": 2}, id="blocks"),
        pytest.param("ids", 700, 300, {"labels": 2, "levels": 9}, id="a deep k is counted"),
        pytest.param("ids", 400, 130, {"labels": 140, "excluded": 140}, id="long lists are sorted"),
        pytest.param("packed", 5_000, 5, {"graded": True, "excluded": 90}, id="few among packed"),
        pytest.param("packed", 300, 50, {"graded": True, "labels": 70, "excluded": 9}, id="many"),
        pytest.param("packed", 400, 130, {"graded": True, "labels": 140}, id="long graded lists"),
        pytest.param("dense", 9_001, 5, {"graded": True, "excluded": 5}, id="few among dense"),
    ],
)
def test_each_strategy(form, classes, k, rows):
    rows, metrics = random_rows(0, 6, classes, **rows), everything(classes, k)
    assert evaluate(metrics, as_batch(rows, form)) == expected(metrics, rows)


@pytest.mark.parametrize("form", ["ids", "dense", "packed"])
@pytest.mark.parametrize("compiler", [None, "unknown batch"] if BACKEND == "tensorflow" else [None])
def test_the_whole_row_with_few_labels_dozens_and_hundreds(form, compiler):
    metrics = ksm.MetricCollection(["mrr", "map", "ndcg"])
    update = metrics.update_state if compiler is None else compiled_update(metrics, compiler)
    for labels in (3, 70, 300):
        rows = random_rows(0, 4, 2_053, labels, form == "packed", excluded=9, levels=300)
        batch = as_batch(rows, form, width=320)
        if form != "packed":
            batch["exclude"] = ksm.pad_labels([sorted(row.excluded) for row in rows], 9)
        metrics.reset_state()
        update(**batch)
        assert values(metrics) == expected(metrics, rows)


@pytest.mark.parametrize("form", ["ids", "dense"])
@pytest.mark.parametrize("compiler", [None, "unknown batch"] if BACKEND == "tensorflow" else [None])
def test_dozens_of_labels_and_hundreds_with_averaged_ties(form, compiler):
    metrics = ksm.MetricCollection(["mrr", "map", "ndcg", "r_precision"], ties="average")
    update = metrics.update_state if compiler is None else compiled_update(metrics, compiler)
    for labels in (70, 200):
        rows = random_rows(0, 4, 701, labels)
        for row in rows:
            order = np.argsort(-row.scores)
            for group in (order[:3], order[20:23], order[len(row.grades) + 23 :][:2]):
                row.scores[group] = row.scores[group[0]]
        metrics.reset_state()
        update(**as_batch(rows, form, width=200))
        assert values(metrics) == expected(metrics, rows)


@only_on("torch")
def test_each_strategy_on_torch_without_numba_which_is_how_accelerators_run():
    script = "import sys, pytest; sys.modules['numba'] = None; sys.exit(pytest.main(sys.argv[1:]))"
    run_python("-c", script, f"{__file__}::test_each_strategy")


@only_on("torch")
def test_the_default_primitives_on_a_backend_with_no_overrides():
    run_python("-m", "pytest", f"{__file__}::test_each_strategy", KERAS_BACKEND="numpy")


@pytest.mark.parametrize("width", [6, 50, 150])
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
    metrics = ksm.MetricCollection(["precision@40", "recall@40", "map@40", "ndcg@40", "ndcg"])
    labels = ksm.pack_labels(ids, grades) if graded else ids
    assert evaluate(metrics, y_true=labels, y_pred=scores) == expected(metrics, rows)


@pytest.mark.parametrize(
    ("classes", "k", "excluded"), [(12, 3, 0), (12, 3, 4), (90, 40, 35), (150, 9, 0)]
)
def test_retrieved_ids_equal_the_scores_behind_them(classes, k, excluded):
    rows = random_rows(1, 6, classes, labels=k, graded=True, excluded=excluded)
    batch = as_batch(rows, "packed")
    batch["y_pred"] = np.argsort(-batch["y_pred"])
    metrics = everything(classes, k, prediction_format="ids")
    assert evaluate(metrics, batch) == expected(metrics, rows)


@pytest.mark.parametrize("padding", [0, 40, 140])
def test_an_empty_slot_and_a_repeat_are_misses_that_keep_their_place(padding):
    metric = ksm.MeanAveragePrecisionAtK(None, prediction_format="ids")
    retrieved = [[7, -1, 7, 9] + [-1] * padding]
    assert evaluate(metric, y_true=[[7, 9]], y_pred=retrieved) == close((1 + 2 / 4) / 2)


def test_k_past_the_class_count_reads_the_whole_row():
    rows = random_rows(2, 6, 4, labels=5, beyond=3)
    names = ["recall@9", "hit_rate@9", "mrr@9", "map@9", "ndcg@9", "r_precision"]
    metrics = ksm.MetricCollection(names)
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
