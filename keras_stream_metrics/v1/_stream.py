"""A metric as TensorFlow 1's pair of `value` and `update_op`."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .._backend import containers, runtime
from .._metrics.accuracy import StreamingAccuracy
from .._metrics.base import StreamingMetric
from .._metrics.measures import MeanAveragePrecisionAtK
from .._state import slots


class UpdateOp(Protocol):
    def __call__(
        self, *, labels: Any = None, predictions: Any = None, weights: Any = None
    ) -> np.float64: ...


type Stream = tuple[Callable[[], np.float64], UpdateOp]


def stream(
    metric: StreamingMetric,
    prepare: Callable[..., tuple[Any, Any]] | None,
    first_batch: tuple[Any, Any, Any],
    metrics_collections: Any,
    updates_collections: Any,
) -> Stream:
    """`prepare(metric, labels, predictions)` gives them as the metric must get them."""
    value_lists = _collections("metrics_collections", metrics_collections)
    update_lists = _collections("updates_collections", updates_collections)
    first_weights = first_batch[2]
    is_scalar = np.isscalar(first_weights) or tuple(getattr(first_weights, "shape", [1])) == ()
    without_rows = (
        0.0 if isinstance(metric, StreamingAccuracy | MeanAveragePrecisionAtK) else math.nan
    )

    def state_after(labels: Any, predictions: Any, weights: Any) -> list[Any]:
        state = runtime.read(metric.variables)
        if not any(map(containers.is_symbolic, (labels, predictions, weights))):
            pair = (
                (labels, predictions) if prepare is None else prepare(metric, labels, predictions)
            )
            state = metric.stateless_update_state(state, *pair, weights)
            if runtime.is_concrete(state[0]):
                return state
        raise ValueError(
            "The `ksm.v1` functions run eagerly, and cannot be part of a graph or a compiled "
            "function. Call them on the values that it returns, or use a metric class such as "
            f"`{type(metric).__name__.replace('Top', '')}` inside `tf.function` or `jax.jit`."
        )

    def value() -> np.float64:
        sums = metric._read_slots(runtime.read_local)
        if slots.problems(sums, metric._unit):
            metric.result()  # It warns of the cause.
            return np.float64(math.nan)
        total = sums["denominator"]
        return np.float64(sums["numerator"] / total if total else without_rows)

    def update_op(
        *,
        labels: Any = None,
        predictions: Any = None,
        weights: Any = None,
        predictions_idx: Any = None,
    ) -> np.float64:
        predictions = predictions_idx if predictions is None else predictions
        if labels is None and predictions is None and weights is None:
            labels, predictions, weights = first_batch
        elif labels is None or predictions is None:
            raise ValueError(
                f"`{'labels' if labels is None else 'predictions'}` must be given for another "
                "batch. To add the first batch again, pass no argument."
            )
        weights = first_weights if weights is None and is_scalar else weights
        runtime.assign(metric.variables, state_after(labels, predictions, weights))
        return value()

    state_after(*first_batch)  # Bad shapes fail now, as they did in a graph.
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
        raise ValueError(
            f"`{argument}` must be a list or tuple of Python lists, as there is no registry of "
            f"named collections. Received: {given!r}."
        )
    return list(given)
