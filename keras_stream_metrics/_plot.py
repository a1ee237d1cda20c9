"""Plots the measures of reports and collections against k."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ._evaluation.report import Report
from ._evaluation.tables import printable
from ._metrics.collection import MetricCollection
from ._metrics.curves import curves_of
from ._options import real

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE_STYLES = ("-", "--", ":", "-.")
_MARKERS = "osD^vP"


class _Point(NamedTuple):
    k: int
    value: float
    low: float
    high: float


def plot_at_k(
    collections: Report | MetricCollection | Mapping[Any, Report | MetricCollection],
    ax: Axes | None = None,
    level: float = 0.95,
) -> Axes:
    """Draws each measure against k, with its confidence interval as a band.

    With several models, each has a colour and each measure a line style. Members with
    no k are left out. This needs matplotlib, from the `plot` extra.

    Args:
        collections: A report or an updated collection, or one under each model's name, as
            `compare` and `by_group` give.
        ax: The axes to draw on; by default those of a new figure.
        level: The level of the bands. A collection has them for members with `uncertainty=True`.

    Returns:
        The axes.
    """
    level = real("level", level, above=0, below=1)
    has_names = isinstance(collections, Mapping) and not isinstance(collections, Report)
    models: Any = collections if has_names else {"": collections}
    curves = {str(model): _curves(results, level) for model, results in models.items()}
    measures = list(dict.fromkeys(measure for found in curves.values() for measure in found))
    if not measures:
        raise ValueError('There is no member with a k to plot. Add some, such as "ndcg@10".')
    if ax is None:
        from matplotlib import pyplot  # An optional dependency.

        ax = pyplot.subplots(layout="constrained")[1]

    all_cutoffs: set[int] = set()
    lines = []
    for model_index, (model, found) in enumerate(curves.items()):
        for measure, points in found.items():
            index = measures.index(measure)
            colour = f"C{model_index if len(curves) > 1 else index}"
            cutoffs, values, low, high = zip(*points, strict=True)
            all_cutoffs.update(cutoffs)
            lines += ax.plot(
                cutoffs,
                values,
                color=colour,
                linestyle=_LINE_STYLES[index % len(_LINE_STYLES)],
                marker=_MARKERS[index % len(_MARKERS)],
                markersize=4,
                label=_as_text(f"{model}: {measure}" if model else measure),
            )
            if not all(map(math.isnan, low)):
                if len(points) == 1:  # A band needs two points.
                    ax.vlines(cutoffs, low, high, color=colour, alpha=0.3, linewidth=6)
                else:
                    ax.fill_between(cutoffs, low, high, color=colour, alpha=0.15, linewidth=0)

    ticks = sorted(all_cutoffs)
    if len(ticks) <= 12:
        ax.set_xscale("log" if ticks[-1] >= 20 * ticks[0] else "linear")
        ax.set_xticks(ticks, [str(k) for k in ticks])
        ax.minorticks_off()
    ax.set(xlabel="k", ylabel=_as_text(measures[0]) if len(measures) == 1 else "value")
    ax.set_ylim(bottom=min(0.0, ax.dataLim.ymin), auto=None)
    # Left to itself, a legend drops a label that starts with an underscore.
    handles = list(dict.fromkeys([*ax.get_legend_handles_labels()[0], *lines]))
    legend = ax.legend(handles, ["label"] * len(handles), frameon=False)
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())
    return ax


def _as_text(name: str) -> str:
    """Matplotlib reads what stands between dollar signs as mathematics."""
    return printable(name).replace("$", r"\$")


def _curves(results: Any, level: float) -> dict[str, list[_Point]]:
    if not isinstance(results, Report | MetricCollection):
        raise ValueError(
            "`collections` must be a `Report`, a `MetricCollection` or a dict of them. "
            f"Received: {results!r}."
        )

    def point(name: str, k: int) -> _Point:
        if isinstance(results, Report):
            return _Point(k, results[name], *results._estimates[name].interval(level))
        metric = results[name]
        interval = metric.confidence_interval(level) if metric.uncertainty else (math.nan,) * 2
        return _Point(k, float(metric.result()), *interval)

    if isinstance(results, Report):
        curves = results._curves
    else:
        curves = curves_of({metric.name: metric for metric in results.metrics})
    return {label: [point(*pair) for pair in cutoffs.items()] for label, cutoffs in curves.items()}
