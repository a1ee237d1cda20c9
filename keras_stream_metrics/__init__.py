"""Exact, fast top-k and streaming metrics for Keras 3."""

from . import v1
from ._distributed import global_metric, global_result
from ._inputs.padding import pack_labels, pad_labels
from ._metrics.accuracy import StreamingAccuracy
from ._metrics.collection import MetricCollection
from ._metrics.long_tail import (
    CoverageAtK,
    PropensityNDCGAtK,
    PropensityPrecisionAtK,
    inverse_propensity,
)
from ._metrics.measures import (
    DCGAtK,
    F1AtK,
    HitRateAtK,
    MeanAveragePrecisionAtK,
    MeanReciprocalRankAtK,
    NDCGAtK,
    PrecisionAtK,
    RecallAtK,
    RPrecision,
)
from ._metrics.ranking_metric import RankingMetric
from ._plot import plot_at_k
from ._ranking.ranking import Ranking

__version__ = "0.2.0"

__all__ = [
    "CoverageAtK",
    "DCGAtK",
    "F1AtK",
    "HitRateAtK",
    "MeanAveragePrecisionAtK",
    "MeanReciprocalRankAtK",
    "MetricCollection",
    "NDCGAtK",
    "PrecisionAtK",
    "PropensityNDCGAtK",
    "PropensityPrecisionAtK",
    "RPrecision",
    "Ranking",
    "RankingMetric",
    "RecallAtK",
    "StreamingAccuracy",
    "global_metric",
    "global_result",
    "inverse_propensity",
    "pack_labels",
    "pad_labels",
    "plot_at_k",
    "v1",
]
