"""`evaluate` and `compare`."""

from collections.abc import Mapping
from typing import Any, Literal

import keras
import numpy as np

from .._backend import containers
from .._inputs import host
from .._metrics.collection import MetricCollection
from .report import Comparison, Report
from .run import Run
from .significance import holm, paired_p_value
from .tallies import spread


def evaluate(
    metrics: Any,
    y_true: Any,
    y_pred: Any,
    *,
    exclude: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    batch_size: int | None = None,
    verbose: Literal["auto", 0, 1, 2] = "auto",
) -> Report:
    """Evaluates all rows, in batches that fit in memory. Each is ranked once for all metrics.

    Args:
        metrics: Names such as `"ndcg@10"` or metric objects, one or a list, or a
            `MetricCollection`. Their own state is neither read nor changed.
        y_true: Labels, in any form that the metrics take.
        y_pred: Scores, `EmbeddingScores`, sparse or uneven scores, or retrieved ids.
        exclude: Items to leave out, as in `RankingMetric.update_state`.
        sample_weight: A scalar, or a weight for each row.
        groups: A label of any type for each row. `report.by_group[label]` reports on its rows.
        batch_size: The most rows to take at once, along the first axis.
        verbose: 1 shows a progress bar, 2 one line and 0 nothing. `"auto"` shows the bar once
            the work has taken a few seconds.

    Returns:
        A `Report`: each metric's value by its name, with its interval and the rows it counted.

    Raises:
        ValueError: If the shapes do not fit, or there is a bad value such as a NaN score.

    Examples:
        >>> report = ksm.evaluate(["hit_rate@1", "mrr"], [0, 1], [[2.0, 1.0], [2.0, 1.0]])
        >>> dict(report)
        {'hit_rate_at_1': 0.5, 'mrr': 0.75}
    """
    if isinstance(y_pred, Mapping) and not containers.is_scipy_matrix(y_pred):
        raise ValueError(
            f"`y_pred` must be one model's predictions. Received: a dict of {list(y_pred)[:5]}. "
            "For several models, use `ksm.compare`. For a TREC run, use `ksm.from_trec` first."
        )
    batch = (y_true, y_pred, sample_weight, exclude)
    return Run(as_collection(metrics, y_pred), batch, groups, batch_size, verbose).report


def compare(
    metrics: Any,
    y_true: Any,
    y_pred: Mapping[Any, Any],
    *,
    exclude: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    batch_size: int | None = None,
    verbose: Literal["auto", 0, 1, 2] = "auto",
) -> Comparison:
    """Evaluates several models on the same rows, and tests each against the first.

    The test is the paired t-test of SciPy on the rows' own values, times their weights, with
    Holm's correction over the models. Models that agree on every row get a p-value of 1. The
    other arguments are those of `evaluate`.

    Args:
        y_pred: Each model's predictions under its name, the baseline first.

    Returns:
        A `Comparison`: each model's `Report` by its name, and `p_values[model][metric]`.

    Examples:
        >>> old, new = [[2.0, 1.0]] * 4, [[1.0, 2.0]] * 4
        >>> table = ksm.compare("hit_rate@1", [0, 1, 1, 1], {"old": old, "new": new})
        >>> table["new"]["hit_rate_at_1"], round(table.p_values["new"]["hit_rate_at_1"], 3)
        (0.75, 0.391)
    """
    if not isinstance(y_pred, Mapping) or containers.is_scipy_matrix(y_pred) or not y_pred:
        raise ValueError(
            f"`y_pred` must be `{{name: predictions}}`. Received: a {type(y_pred).__name__} with "
            "no named models. For one model, use `ksm.evaluate`."
        )
    runs = {}
    for model, predictions in y_pred.items():
        batch = (y_true, predictions, sample_weight, exclude)
        try:
            collection = as_collection(metrics, predictions)
            runs[model] = Run(collection, batch, groups, batch_size, verbose, keeps_rows=True)
        except ValueError as error:
            raise ValueError(f"For the model {model!r}: {error}") from error
    weights = containers.to_numpy(host.without_frame(1 if sample_weight is None else sample_weight))
    labels, codes = next(iter(runs.values())).groups
    whole, *by_group = _p_values(runs, weights, codes, len(labels))
    comparisons = {
        label: Comparison({model: run.report.by_group[label] for model, run in runs.items()}, p, {})
        for label, p in zip(labels, by_group, strict=True)
    }
    return Comparison({model: run.report for model, run in runs.items()}, whole, comparisons)


def _p_values(
    runs: dict[Any, Run], weights: np.ndarray, codes: np.ndarray, groups: int
) -> list[dict[Any, dict[str, float]]]:
    """For all rows, and then for each group."""
    (_, first), *others = runs.items()
    found: list[Any] = [{model: {} for model, _ in others} for _ in range(1 + groups)]
    for name, baseline in first.values.items():
        if not all(name in run.values for _, run in others):
            continue
        own_weights, own_codes = (spread(x, baseline.shape).ravel() for x in (weights, codes))
        selections: list[Any] = [slice(None)]
        if groups:
            ends = np.cumsum(np.bincount(own_codes, minlength=groups))
            selections += np.split(np.argsort(own_codes, kind="stable"), ends[:-1])
        for rows, by_model in zip(selections, found, strict=True):
            raw = [
                paired_p_value(
                    baseline.ravel()[rows], run.values[name].ravel()[rows], own_weights[rows]
                )
                for _, run in others
            ]
            for p_values, p in zip(by_model.values(), holm(raw), strict=True):
                p_values[name] = p
    return found


def as_collection(metrics: Any, y_pred: Any) -> MetricCollection:
    if isinstance(metrics, MetricCollection):
        return metrics
    given = [metrics] if isinstance(metrics, str | type | keras.metrics.Metric) else metrics
    # These need the class count in advance, which here is at hand.
    stems = ("coverage", "gini")
    needs_count = isinstance(given, list | tuple) and any(
        isinstance(x, str) and x.strip().lower().startswith(stems) for x in given
    )
    shape = getattr(y_pred, "shape", ())
    return MetricCollection(given, **({"num_classes": shape[-1]} if needs_count and shape else {}))
