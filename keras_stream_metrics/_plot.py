"""Plots the measures of collections against k."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._metrics.collection import MetricCollection
from ._metrics.ranking_metric import RankingMetric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE_STYLES = ("-", "--", ":", "-.")
_MARKERS = "osD^vP"


def plot_at_k(
    collections: MetricCollection | Mapping[str, MetricCollection],
    ax: "Axes | None" = None,
    level: float = 0.95,
) -> "Axes":
    """Draws each measure against k, with its confidence interval as a band.

    With several models, each has a colour and each measure a line style. Members with
    no k are left out. This needs matplotlib, from the `plot` extra.

    Args:
        collections: An updated collection, or one under each model's name.
        ax: The axes to draw on; by default those of a new figure.
        level: The level of the bands, drawn for members with `uncertainty=True`.

    Returns:
        The axes.
    """
    models = collections if isinstance(collections, Mapping) else {"": collections}
    curves = {model: _curves(collection) for model, collection in models.items()}
    measures = list(dict.fromkeys(measure for found in curves.values() for measure in found))
    if not measures:
        raise ValueError('There is no member with a k to plot. Add some, such as "ndcg@10".')
    if ax is None:
        from matplotlib import pyplot  # An optional dependency.

        ax = pyplot.subplots(layout="constrained")[1]

    all_cutoffs = set()
    for model_index, (model, found) in enumerate(curves.items()):
        for measure, members in found.items():
            index = measures.index(measure)
            colour = f"C{model_index if len(curves) > 1 else index}"
            cutoffs = [metric.k for metric in members]
            all_cutoffs.update(cutoffs)
            ax.plot(
                cutoffs,
                [float(metric.result()) for metric in members],
                color=colour,
                linestyle=_LINE_STYLES[index % len(_LINE_STYLES)],
                marker=_MARKERS[index % len(_MARKERS)],
                markersize=4,
                label=f"{model}: {measure}" if model else measure,
            )
            if all(metric.uncertainty for metric in members):
                low, high = zip(*(m.confidence_interval(level) for m in members), strict=True)
                if len(members) == 1:  # A band needs two points.
                    ax.vlines(cutoffs, low, high, color=colour, alpha=0.3, linewidth=6)
                else:
                    ax.fill_between(cutoffs, low, high, color=colour, alpha=0.15, linewidth=0)

    ticks = sorted(all_cutoffs)
    if len(ticks) <= 12:
        ax.set_xscale("log" if ticks[-1] >= 20 * ticks[0] else "linear")
        ax.set_xticks(ticks, [str(k) for k in ticks])
        ax.minorticks_off()
    ax.set(xlabel="k", ylabel=measures[0] if len(measures) == 1 else "value")
    ax.set_ylim(bottom=0, auto=None)
    ax.legend(frameon=False)
    return ax


def _curves(collection: Any) -> dict[str, list[Any]]:
    """Members that differ in k alone, in order of k, under a label."""
    if not isinstance(collection, MetricCollection):
        raise ValueError(
            "`collections` must be a `MetricCollection` or a dict of them. "
            f"Received: {collection!r}."
        )
    families: dict[Any, list[Any]] = {}
    for metric in collection.metrics:
        if isinstance(metric, RankingMetric) and metric.k is not None:
            families.setdefault(metric._config_key(ignoring="k"), []).append(metric)
    curves: dict[str, list[Any]] = {}
    for members in families.values():
        label = re.sub(rf"(_at_|@|_){members[0].k}(?!\d)", "", members[0].name, count=1)
        label = label if label and label not in curves else members[0].name
        curves[label] = sorted(members, key=lambda metric: metric.k)
    return curves
