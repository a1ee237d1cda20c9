"""The two TensorFlow 1 functions, with their signatures, running eagerly on any backend."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ._backend import ops
from ._metrics.accuracy import StreamingAccuracy
from ._metrics.measures import PrecisionAtK
from ._options import refuse

__all__ = ["precision_at_k", "streaming_accuracy"]


class UpdateOp(Protocol):
    def __call__(
        self, *, labels: Any = None, predictions: Any = None, weights: Any = None
    ) -> np.float64: ...


def precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    class_id: int | None = None,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> tuple[Callable[[], np.float64], UpdateOp]:
    """`tf.compat.v1.metrics.precision_at_k`, over a `PrecisionAtK`.

    Args:
        labels: Class ids `[rows...]` or `[rows..., labels]`, dense or sparse, whatever
            their width.
        predictions: Scores `[rows..., classes]`.
        k: How many of each row's best classes count.
        class_id: Count only this class, over the rows whose top k holds it.
        weights: A scalar, or a weight for each row.
        metrics_collections: Python lists, to each of which `value` is appended.
        updates_collections: Python lists, to each of which `update_op` is appended.
        name: The `__name__` of `value`.

    Returns:
        `value` and `update_op`. `value()` reads the precision, which is NaN at 0/0.
        `update_op()` adds the batch given here, `update_op(labels=..., predictions=...,
        weights=...)` adds another, and both return the new value.

    Raises:
        ValueError: If the shapes do not fit, or collections are not a list or tuple.

    Example:
        >>> value, update_op = ksm.v1.precision_at_k([[1, 2]], [[0.1, 0.4, 0.3, 0.2]], k=2)
        >>> print(value(), update_op(), update_op(labels=[0], predictions=[[1.0, 2.0, 3.0]]))
        nan 1.0 0.5
    """
    metric = PrecisionAtK(k, class_id, label_format="ids", name=name)
    batch = (labels, predictions, weights)
    return _value_and_update(metric, batch, math.nan, metrics_collections, updates_collections)


def streaming_accuracy(
    predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> tuple[Callable[[], np.float64], UpdateOp]:
    """`tf.contrib.metrics.streaming_accuracy`, over a `StreamingAccuracy`.

    Args:
        predictions: Values of any rank. They come first, as in the original.
        labels: Values of the same shape.
        weights: A scalar, or the labels' rank with any axis 1.
        metrics_collections: Python lists, to each of which `value` is appended.
        updates_collections: Python lists, to each of which `update_op` is appended.
        name: The `__name__` of `value`.

    Returns:
        `value` and `update_op`, as `precision_at_k` does. The value is 0 at 0/0.

    Raises:
        ValueError: If the shapes do not fit, or collections are not a list or tuple.

    Example:
        >>> value, update_op = ksm.v1.streaming_accuracy([1, 2, 3, 0], [1, 2, 3, 4])
        >>> print(value(), update_op(), value())
        0.0 0.75 0.75
    """
    metric = StreamingAccuracy(name=name)
    batch = (labels, predictions, weights)
    return _value_and_update(metric, batch, 0.0, metrics_collections, updates_collections)


def _value_and_update(
    metric: PrecisionAtK | StreamingAccuracy,
    batch: tuple[Any, Any, Any],
    without_rows: float,
    metrics_collections: Any,
    updates_collections: Any,
) -> tuple[Callable[[], np.float64], UpdateOp]:
    value_lists = _collections("metrics_collections", metrics_collections)
    update_lists = _collections("updates_collections", updates_collections)
    metric.stateless_update_state(metric.variables, *batch)  # Bad shapes fail now, as they did.

    def value() -> np.float64:
        sums = metric._read_state(ops.read_local)
        if metric._problems(sums):
            return np.float64(math.nan)
        total = sums["denominator"]
        return np.float64(sums["numerator"] / total if total else without_rows)

    def update_op(
        *, labels: Any = None, predictions: Any = None, weights: Any = None
    ) -> np.float64:
        given = (labels, predictions, weights)
        if all(argument is None for argument in given):
            given = batch
        elif labels is None or predictions is None:
            missing = "labels" if labels is None else "predictions"
            refuse(missing, "given for another batch", None, "Pass no argument for the first one.")
        metric.update_state(*given)
        return value()

    value.__name__, update_op.__name__ = str(metric.name), f"{metric.name}/update"
    # So that a NaN can be explained, and the local variables read or reset.
    vars(value)["metric"] = vars(update_op)["metric"] = metric
    for collection in value_lists:
        collection.append(value)
    for collection in update_lists:
        collection.append(update_op)
    return value, update_op


def _collections(argument: str, given: Any) -> list[list[Any]]:
    if given is None:
        return []
    if isinstance(given, list) and all(map(callable, given)):  # One collection, given bare.
        return [given]
    if not isinstance(given, list | tuple) or not all(isinstance(item, list) for item in given):
        remedy = "There is no registry of named collections."
        refuse(argument, "a list or tuple of Python lists", repr(given), remedy)
    return list(given)
