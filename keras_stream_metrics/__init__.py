"""Exact, fast top-k and streaming metrics for Keras 3."""

from . import v1
from ._conversions import from_table, from_trec, labels_by_class
from ._distributed import global_metric, global_result
from ._evaluation.callback import EvaluationCallback
from ._evaluation.evaluate import compare, evaluate
from ._evaluation.report import Comparison, Report
from ._inputs.embeddings import EmbeddingScores
from ._inputs.padding import pack_labels, pad_labels
from ._metrics.accuracy import StreamingAccuracy
from ._metrics.collection import MetricCollection
from ._metrics.long_tail import (
    AveragePopularityAtK,
    CoverageAtK,
    GiniAtK,
    PropensityNDCGAtK,
    PropensityPrecisionAtK,
    PropensityRecallAtK,
    inverse_propensity,
)
from ._metrics.measures import (
    DCGAtK,
    F1AtK,
    HitRateAtK,
    MeanAveragePrecisionAtK,
    MeanAveragePrecisionAtR,
    MeanRank,
    MeanReciprocalRankAtK,
    NDCGAtK,
    PrecisionAtK,
    RecallAtK,
    RowAUC,
    RPrecision,
)
from ._metrics.ranking_metric import RankingMetric
from ._plot import plot_at_k
from ._ranking.ranking import Ranking

__version__ = "0.3.0"

__all__ = [
    "AveragePopularityAtK",
    "Comparison",
    "CoverageAtK",
    "DCGAtK",
    "EmbeddingScores",
    "EvaluationCallback",
    "F1AtK",
    "GiniAtK",
    "HitRateAtK",
    "MeanAveragePrecisionAtK",
    "MeanAveragePrecisionAtR",
    "MeanRank",
    "MeanReciprocalRankAtK",
    "MetricCollection",
    "NDCGAtK",
    "PrecisionAtK",
    "PropensityNDCGAtK",
    "PropensityPrecisionAtK",
    "PropensityRecallAtK",
    "RPrecision",
    "Ranking",
    "RankingMetric",
    "RecallAtK",
    "Report",
    "RowAUC",
    "StreamingAccuracy",
    "compare",
    "evaluate",
    "from_table",
    "from_trec",
    "global_metric",
    "global_result",
    "inverse_propensity",
    "labels_by_class",
    "pack_labels",
    "pad_labels",
    "plot_at_k",
    "v1",
]
