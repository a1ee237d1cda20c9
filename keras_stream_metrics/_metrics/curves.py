"""Sorts metrics into the lines of a plot against k."""

import re
from collections.abc import Mapping
from typing import Any

from .ranking_metric import RankingMetric


def curves_of(metrics: Mapping[str, Any]) -> dict[str, dict[str, int]]:
    """Under each line's label, the k of each of the metrics that differ in k alone, rising."""
    families: dict[Any, dict[str, int]] = {}
    for key, metric in metrics.items():
        if isinstance(metric, RankingMetric) and metric.k is not None:
            families.setdefault(metric._config_key(ignoring="k"), {})[key] = metric.k
    curves: dict[str, dict[str, int]] = {}
    for cutoffs in families.values():
        first = metrics[next(iter(cutoffs))]
        label = re.sub(rf"(_at_|@|_){first.k}(?!\d)", "", first.name, count=1)
        label = label if label and label not in curves else first.name
        curves[label] = dict(sorted(cutoffs.items(), key=lambda pair: pair[1]))
    return curves
