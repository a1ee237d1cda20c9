"""The value over every process of a custom loop."""

from collections.abc import Sequence
from typing import Any

import keras

from . import _storage
from ._backend import Tensor, runtime
from ._metrics.mergeable import MergeableMetric


def global_metric[AnyMetric: MergeableMetric](
    metric: AnyMetric, variables: Sequence[Tensor] | None = None
) -> AnyMetric:
    """A new metric that holds the sums of every process.

    Use it for a global `check`, `totals`, `per_class` or `confidence_interval`. Every
    process must call it, outside any compiled step. The local state is unchanged.

    Args:
        metric: A metric or a collection.
        variables: The state of a loop that uses `stateless_update_state`; by default,
            the metric's own.
    """
    if not isinstance(metric, MergeableMetric):
        raise ValueError(
            f"`metric` must be a metric of this library. Received: {metric}. Put it in a "
            "`MetricCollection`."
        )
    if variables is not None and len(variables) != len(metric.variables):
        raise ValueError(
            f"`variables` must be the metric's {len(metric.variables)} variables. "
            f"Received: {len(variables)}."
        )
    mapping = [] if variables is None else list(zip(metric.variables, variables, strict=True))
    with keras.StatelessScope(mapping):
        stored = metric._stored(runtime.read_global)
    merged: AnyMetric = _storage.restore(*stored)
    return merged


def global_result(metric: MergeableMetric, variables: Sequence[Tensor] | None = None) -> Any:
    """`result()` over the rows of every process, on any backend.

    Every process must call it, outside any compiled step. The local state is unchanged,
    so calling it again is safe. In a single process it is the metric's own result.

    Args:
        metric: A metric or a collection.
        variables: The state of a loop that uses `stateless_update_state`; by default,
            the metric's own.

    Examples:
        >>> metric = ksm.HitRateAtK(1)
        >>> metric.update_state([0, 1], [[2.0, 1.0], [2.0, 1.0]])
        >>> float(ksm.global_result(metric))
        0.5
    """
    return global_metric(metric, variables).result()
