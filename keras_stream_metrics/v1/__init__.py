"""TensorFlow 1's top-k and accuracy functions, with their signatures and their values.

They run eagerly on any backend, and each returns `value` and `update_op`. `value()` reads the
metric. `update_op()` adds the batch given at creation, `update_op(labels=..., predictions=...,
weights=...)` adds another, and both return the new value. All take these arguments:

- `labels`: class ids `[rows...]` or `[rows..., labels]`, dense or sparse, whatever their width.
- `weights`: a weight for each row, or a scalar, which then holds for later batches too.
- `metrics_collections`, `updates_collections`: Python lists, to each of which `value` or
  `update_op` is appended.
- `name`: the `__name__` of `value`.
"""

from typing import Any

from .._metrics.accuracy import StreamingAccuracy
from .._metrics.measures import MeanAveragePrecisionAtK, PrecisionAtK, RecallAtK
from ._ids import ORIGINAL_RULES, PrecisionAtTopK, RecallAtTopK, beside_ids, beside_scores
from ._stream import Stream, stream

__all__ = [
    "accuracy",
    "average_precision_at_k",
    "precision_at_k",
    "precision_at_top_k",
    "recall_at_k",
    "recall_at_top_k",
    "streaming_accuracy",
    "streaming_sparse_average_precision_at_k",
    "streaming_sparse_precision_at_k",
    "streaming_sparse_recall_at_k",
]


def precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Stream:
    """`tf.compat.v1.metrics.precision_at_k`: `tp / (tp + fp)`, which is NaN at 0/0.

    Examples:
        >>> value, update_op = ksm.v1.precision_at_k([[1, 2]], [[0.1, 0.4, 0.3, 0.2]], k=2)
        >>> print(value(), update_op(), update_op(labels=[0], predictions=[[1.0, 2.0, 3.0]]))
        nan 1.0 0.5
    """
    metric = PrecisionAtK(k, class_id, name=name, **ORIGINAL_RULES)
    batch = (labels, predictions, weights)
    return stream(metric, beside_scores, batch, metrics_collections, updates_collections)


def recall_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Stream:
    """`tf.compat.v1.metrics.recall_at_k`: `tp / (tp + fn)` over all rows, which is NaN at 0/0.

    A negative id is padding, where the original counts it as a missed label.

    Examples:
        >>> print(ksm.v1.recall_at_k([[1, 0]], [[0.1, 0.4, 0.3, 0.2]], k=2)[1]())
        0.5
    """
    metric = RecallAtK(k, class_id, average="micro", name=name, **ORIGINAL_RULES)
    batch = (labels, predictions, weights)
    return stream(metric, beside_scores, batch, metrics_collections, updates_collections)


def average_precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Stream:
    """`tf.compat.v1.metrics.average_precision_at_k`, which is 0 while nothing is counted.

    Ids out of range are dropped. Unlike in the original, a row with no label is left out, and
    a repeated id counts once.

    Examples:
        >>> print(ksm.v1.average_precision_at_k([[2, 9]], [[0.1, 0.4, 0.3, 0.2]], k=2)[1]())
        0.5
    """
    metric = MeanAveragePrecisionAtK(k, name=name or f"average_precision_at_{k}", **ORIGINAL_RULES)
    batch = (labels, predictions, weights)
    return stream(metric, beside_scores, batch, metrics_collections, updates_collections)


def precision_at_top_k(
    labels: Any,
    predictions_idx: Any,
    k: int | None = None,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Stream:
    """`tf.compat.v1.metrics.precision_at_top_k`, on the set of ids that each row retrieved.

    Every id counts, whatever `k` is: that only names the metric.

    Examples:
        >>> print(ksm.v1.precision_at_top_k([[1, 2]], [[1, 7, 7]])[1]())
        0.5
    """
    metric = PrecisionAtTopK(k, class_id, name=name)
    batch = (labels, predictions_idx, weights)
    return stream(metric, beside_ids, batch, metrics_collections, updates_collections)


def recall_at_top_k(
    labels: Any,
    predictions_idx: Any,
    k: int | None = None,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Stream:
    """`tf.compat.v1.metrics.recall_at_top_k`, on the set of ids that each row retrieved.

    Every id counts, whatever `k` is. A negative label is padding, as in `recall_at_k`.

    Examples:
        >>> print(ksm.v1.recall_at_top_k([[1, 2]], [[7, 8, 1]], k=1)[1]())
        0.5
    """
    metric = RecallAtTopK(k, class_id, name=name)
    batch = (labels, predictions_idx, weights)
    return stream(metric, beside_ids, batch, metrics_collections, updates_collections)


def accuracy(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Stream:
    """`tf.compat.v1.metrics.accuracy`: the share of elements that equal their label, 0 at 0/0.

    Examples:
        >>> value, update_op = ksm.v1.accuracy([1, 2, 3, 4], [1, 2, 3, 0])
        >>> print(value(), update_op(), value())
        0.0 0.75 0.75
    """
    metric = StreamingAccuracy(ignore_class=None, name=name or "accuracy")
    batch = (labels, predictions, weights)
    return stream(metric, None, batch, metrics_collections, updates_collections)


def streaming_accuracy(
    predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Stream:
    """`tf.contrib.metrics.streaming_accuracy`: `accuracy`, with the predictions first."""
    collections = (metrics_collections, updates_collections)
    return accuracy(labels, predictions, weights, *collections, name or "streaming_accuracy")


def streaming_sparse_precision_at_k(
    predictions: Any,
    labels: Any,
    k: int,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Stream:
    """The function of `tf.contrib.metrics`: `precision_at_k`, with the predictions first."""
    collections = (metrics_collections, updates_collections)
    return precision_at_k(labels, predictions, k, class_id, weights, *collections, name)


def streaming_sparse_recall_at_k(
    predictions: Any,
    labels: Any,
    k: int,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Stream:
    """The function of `tf.contrib.metrics`: `recall_at_k`, with the predictions first."""
    collections = (metrics_collections, updates_collections)
    return recall_at_k(labels, predictions, k, class_id, weights, *collections, name)


def streaming_sparse_average_precision_at_k(
    predictions: Any,
    labels: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Stream:
    """The function of `tf.contrib.metrics`: `average_precision_at_k`, predictions first."""
    collections = (metrics_collections, updates_collections)
    return average_precision_at_k(labels, predictions, k, weights, *collections, name)
