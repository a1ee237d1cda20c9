"""Dense labels are read in place, so each dtype and option is checked on wide rows."""

import numpy as np
import pytest

import keras_stream_metrics as ksm

from .support import as_batch, evaluate, expected, random_rows, slow_on

pytestmark = slow_on("jax")
CLASSES = 2_053
NAMES = ["precision@5", "recall@5", "ndcg@5", "mrr"]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
def test_any_dtype(dtype):
    rows = random_rows(0, 6, CLASSES, labels=8, graded=dtype != "bool")
    batch = as_batch(rows, "dense")
    metrics = ksm.MetricCollection(NAMES, label_format="dense")
    assert evaluate(metrics, batch | {"y_true": batch["y_true"].astype(dtype)}) == expected(
        metrics, rows
    )


@pytest.mark.parametrize("negative_grades", ["exclude", "irrelevant"])
def test_negative_grades_beside_an_ignored_column(negative_grades):
    rows, ignored = random_rows(0, 300, CLASSES, labels=8, graded=True, excluded=5), 7
    batch = as_batch([row._replace(excluded=()) for row in rows], "dense")
    for index, (dense, row) in enumerate(zip(batch["y_true"], rows, strict=True)):
        dense[list(row.excluded)], dense[ignored] = -1, [9, -1][index % 2]
        row.scores[ignored] = batch["y_pred"][index, ignored] = 9
        grades = {i: x for i, x in enumerate(dense.tolist()) if x > 0 and i != ignored}
        excluded = frozenset(np.flatnonzero(dense < 0) if negative_grades == "exclude" else ())
        skipped = dense[ignored] > 0 and not grades
        rows[index] = row._replace(
            grades=grades, excluded=excluded, weight=row.weight * (not skipped)
        )
    metrics = ksm.MetricCollection(NAMES, negative_grades=negative_grades, ignore_class=ignored)
    assert evaluate(metrics, batch) == expected(metrics, rows)


@pytest.mark.parametrize("ignore_class", [None, 0])
def test_one_bad_grade_anywhere_in_a_row(ignore_class):
    bad = np.repeat([np.nan, -np.nan, np.inf, -np.inf, -1], 3)
    labels = np.eye(len(bad), CLASSES, 1, "float32")
    labels[np.arange(len(bad)), [0, 900, -1] * 5] = bad
    metric = ksm.RecallAtK(5, ignore_class=ignore_class)
    metric.update_state(labels, np.ones_like(labels))
    with pytest.raises(ValueError, match=r"12 rows with a NaN label.*; 6 rows with a negative"):
        metric.check()
