"""The rows that every scenario evaluates, and the value that it must reach."""

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm

from ..support import as_batch, close, expected, random_rows, values

CLASSES = 6_002  # Wide enough for block maxima, and even, so that it can be sharded.
ROWS = random_rows(0, 12, CLASSES, labels=3)
BATCH = as_batch(ROWS)
FIELDS = ("y_true", "y_pred", "sample_weight")


def part(start, stop):
    return tuple(BATCH[name][start:stop] for name in FIELDS)


def spoilt(start, stop):
    labels, scores, weights = part(start, stop)
    return labels, np.where(np.arange(CLASSES) == 77, np.float32("nan"), scores), weights


def each_kind():
    """One of each kind of state and of each way to rank."""
    return ksm.MetricCollection(
        [
            ksm.PropensityNDCGAtK(3, 1 + np.arange(CLASSES) % 5),
            ksm.F1AtK(3, average="macro", num_classes=CLASSES),
            ksm.NDCGAtK(3, uncertainty=True),
            ksm.RowAUC(),
        ]
    )


def assert_right(metrics, results, rows=ROWS):
    found = {metric.name: float(results[metric.name]) for metric in metrics.metrics}
    assert found == expected(metrics, rows), found


def assert_right_through_keras(rows=(0, 12), batch_size=4):
    """A model whose one layer changes nothing, so that its logs are known."""
    metrics = each_kind()
    scale = keras.layers.PReLU("ones")
    model = keras.Sequential([keras.Input((CLASSES,)), scale])
    model.compile("sgd", lambda _, y: 0 * keras.ops.sum(y, axis=-1), weighted_metrics=[metrics])
    labels, scores, weights = part(*rows)
    data = {
        "x": scores,
        "y": labels,
        "sample_weight": weights,
        "batch_size": batch_size,
        "verbose": 0,
    }
    assert_right(metrics, model.evaluate(**data, return_dict=True))
    assert_right(metrics, {name: x[0] for name, x in model.fit(**data).history.items()})

    accuracy = ksm.StreamingAccuracy(from_scores=True, name="right")
    model.compile("sgd", model.loss, weighted_metrics=[accuracy])
    best, right = BATCH["y_pred"].argmax(1), np.arange(12) % 3 == 0
    logs = model.evaluate(**data | {"y": (best + ~right)[slice(*rows)]}, return_dict=True)
    assert logs["right"] == close(np.average(right, weights=BATCH["sample_weight"]))


def assert_keras_cannot_evaluate(rows):
    """A limit of Keras itself, which the manual names: it fails with a built-in metric."""
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    model.compile("sgd", "mse", metrics=[keras.metrics.CategoricalAccuracy()])
    with pytest.raises(ValueError, match=r"PerReplica|is partitioned 2 times"):
        model.evaluate(np.ones((rows, 2)), np.ones((rows, 2)), batch_size=4, verbose=0)


def assert_global_result_is_right(rank, updater):
    """`updater(metric)` gives a function that adds a batch to this process's metric."""
    metrics, accuracy = each_kind(), ksm.StreamingAccuracy()
    update = updater(metrics)
    for shards in [((0, 7), (7, 9)), ((9, 12), (12, 12))]:  # Uneven, then one with no rows.
        update(*part(*shards[rank]))
    local = metrics.totals()["ndcg_at_3"]
    for _ in range(2):
        assert_right(metrics, ksm.global_result(metrics))
    assert metrics.totals()["ndcg_at_3"] == local
    assert local["count"] == sum(
        row.weight for row in (ROWS[7:9] if rank else ROWS[1:7] + ROWS[9:])
    )

    updater(accuracy)(np.int32([1]), np.int32([rank]), np.float32([1 if rank else 2**36]))
    assert ksm.global_metric(accuracy).totals() == {"total": 1, "count": 2**36 + 1}
    assert float(ksm.global_result(accuracy)) == close(0)

    update(*(spoilt if rank else part)(7, 9))
    merged = ksm.global_metric(metrics)
    assert np.isnan(list(values(merged).values())).all()
    with pytest.raises(ValueError, match="2 rows with a NaN"):
        merged.check()
