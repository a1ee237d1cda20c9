"""Against trec_eval, scikit-learn, keras-rs and torchmetrics, as `docs/other-tools.md` says."""

from collections import defaultdict

import numpy as np
import pytest

import keras_stream_metrics as ksm

from .support import as_batch, close, evaluate, only_on, random_rows, shared_path, slow_on

pytestmark = slow_on("jax")


def like_trec_eval(cutoffs, **options):
    """A collection under trec_eval's names."""
    options |= {"empty": "zero", "out_of_range": "miss"}
    relevant = options | {"denominator": "relevant"}
    members = [
        ksm.MeanAveragePrecisionAtK(None, name="map", **relevant),
        ksm.MeanReciprocalRankAtK(None, name="recip_rank", **options),
        ksm.NDCGAtK(None, name="ndcg", **options),
        ksm.RPrecision(name="Rprec", **options),
        *(ksm.HitRateAtK(k, name=f"success_{k}", **options) for k in (1, 5, 10)),
    ]
    for k in cutoffs:
        members += [
            ksm.PrecisionAtK(k, name=f"P_{k}", **options),
            ksm.RecallAtK(k, name=f"recall_{k}", **options),
            ksm.MeanAveragePrecisionAtK(k, name=f"map_cut_{k}", **relevant),
            ksm.NDCGAtK(k, name=f"ndcg_cut_{k}", **options),
        ]
    return ksm.MetricCollection(members)


def trec_run(qrels):
    """The topics, their packed judgments, and their runs in trec_eval's order."""

    def lines(name):
        return map(str.split, shared_path(f"data/trec_eval/{name}").read_text().splitlines())

    ids = defaultdict(lambda: len(ids))
    judged, found = defaultdict(dict), defaultdict(list)
    for topic, _, document, grade in lines(qrels):
        judged[topic][ids[document]] = int(grade)
    for topic, _, document, _, score, _ in lines("results.test"):
        found[topic].append((float(score), document))
    labels = ksm.pack_labels(
        *([list(part(x)) for x in judged.values()] for part in (dict.keys, dict.values))
    )
    runs = [[ids[document] for _, document in sorted(found[topic])[::-1]] for topic in judged]
    return list(judged), labels, ksm.pad_labels(runs, 1000)


@pytest.mark.parametrize(
    ("qrels", "output", "level"),
    [("qrels.test", "out.test.aq", 1), ("qrels.rel_level", "out.test.aql", 2)],
)
def test_trec_eval_to_four_decimals(qrels, output, level):
    topics, labels, runs = trec_run(qrels)
    cutoffs = (5, 10, 15, 20, 30, 100, 200, 500, 1000)
    metrics = like_trec_eval(cutoffs, prediction_format="ids", min_grade=level)
    ours = {(name, "all"): x for name, x in evaluate(metrics, y_true=labels, y_pred=runs).items()}
    for name, row_values in metrics.per_row(labels, runs).items():
        ours |= {(name, topic): x for topic, x in zip(topics, row_values, strict=True)}
    lines = map(str.split, shared_path(f"data/trec_eval/{output}").read_text().splitlines())
    theirs = {(name, topic): float(x) for name, topic, x in lines if (name, topic) in ours}
    assert ours == pytest.approx(theirs, abs=5.1e-5)


def test_the_three_average_precisions_of_one_trec_topic():
    topics, labels, runs = trec_run("qrels.test")
    metrics = ksm.MetricCollection(
        ksm.MeanAveragePrecisionAtK(10, denominator=name, prediction_format="ids", name=name)
        for name in ("relevant", "min", "hits")
    )
    found = metrics.per_row(labels, runs)
    assert [round(float(x[topics.index("302")]), 2) for x in found.values()] == [0.08, 0.59, 0.84]


@pytest.mark.parametrize("level", [1, 2])
def test_pytrec_eval(level):
    import pytrec_eval

    rows = [row._replace(weight=1) for row in random_rows(level, 30, 40, 8, graded=True, beyond=2)]
    rows = rows[1:]  # trec_eval does not know of a topic with no judgment at all.
    qrels = {str(n): {str(i): int(g) for i, g in row.grades.items()} for n, row in enumerate(rows)}
    run = {
        str(n): {str(i): float(s) for i, s in enumerate(row.scores)} for n, row in enumerate(rows)
    }
    measures = {
        "P",
        "recall",
        "map",
        "map_cut",
        "ndcg",
        "ndcg_cut",
        "recip_rank",
        "success",
        "Rprec",
    }
    theirs = pytrec_eval.RelevanceEvaluator(qrels, measures, level).evaluate(run)
    ours = evaluate(like_trec_eval((5, 10, 30), min_grade=level), as_batch(rows, "packed"))
    assert ours == close({name: np.mean([x[name] for x in theirs.values()]) for name in ours})


@pytest.mark.parametrize(("classes", "levels"), [(30, None), (30, 4), (9_001, 40)])
def test_scikit_learn_dcg_and_ndcg_with_ties(classes, levels):
    from sklearn.metrics import dcg_score, ndcg_score

    batch = as_batch(random_rows(0, 8, classes, 12, graded=True, levels=levels), "dense")
    metrics = ksm.MetricCollection(["dcg@5", "ndcg@5", "dcg", "ndcg"], ties="average", empty="zero")
    arguments = {
        "y_true": batch["y_true"],
        "y_score": batch["y_pred"],
        "sample_weight": batch["sample_weight"],
    }
    theirs = [score(**arguments, k=k) for k in (5, None) for score in (dcg_score, ndcg_score)]
    assert list(evaluate(metrics, batch).values()) == close(theirs)


def test_scikit_learn_label_ranking_and_top_k_accuracy():
    from sklearn.metrics import label_ranking_average_precision_score, top_k_accuracy_score

    batch = as_batch(random_rows(0, 21, 9)[1:], "dense")
    labels, scores = batch["y_true"], batch["y_pred"]
    assert evaluate(ksm.MeanAveragePrecisionAtK(None), y_true=labels, y_pred=scores) == close(
        label_ranking_average_precision_score(labels, scores)
    )
    assert evaluate(ksm.HitRateAtK(2), y_true=labels.argmax(1), y_pred=scores) == close(
        top_k_accuracy_score(labels.argmax(1), scores, k=2, labels=range(9))
    )


@pytest.mark.parametrize("average", ["samples", "micro", "macro"])
def test_scikit_learn_precision_recall_and_f1(average):
    from sklearn.metrics import precision_recall_fscore_support

    batch = as_batch(random_rows(0, 20, 30, 4)[1:], "dense")
    served = batch["y_pred"] >= np.sort(batch["y_pred"])[:, -3:-2]
    theirs = precision_recall_fscore_support(
        batch["y_true"],
        served,
        average=average,
        sample_weight=batch["sample_weight"],
        zero_division=np.nan,
    )
    metrics = ksm.MetricCollection(
        ["precision@3", "recall@3", "f1@3"], average=average, num_classes=30
    )
    assert list(evaluate(metrics, batch).values()) == close(theirs[:3])


def test_keras_rs():
    from keras_rs import metrics as rs

    options = {"empty": "zero", "negative_grades": "exclude"}
    pairs = [
        (rs.PrecisionAtK, ksm.PrecisionAtK(3, **options)),
        (rs.RecallAtK, ksm.RecallAtK(3, **options)),
        (rs.MeanReciprocalRank, ksm.MeanReciprocalRankAtK(3, **options)),
        (
            rs.MeanAveragePrecision,
            ksm.MeanAveragePrecisionAtK(3, denominator="relevant", **options),
        ),
        (rs.DCG, ksm.DCGAtK(3, gain="exponential", **options)),
        (rs.NDCG, ksm.NDCGAtK(3, gain="exponential", **options)),
    ]
    batch = as_batch(random_rows(0, 12, 9, 4), "dense")
    labels, scores = batch["y_true"], batch["y_pred"]
    labels[:, -1] = -1
    ours = evaluate(ksm.MetricCollection(m for _, m in pairs), y_true=labels, y_pred=scores)
    assert list(ours.values()) == close([float(theirs(k=3)(labels, scores)) for theirs, _ in pairs])


@only_on("torch")
def test_torchmetrics_on_positive_scores():
    import torch
    from torchmetrics import retrieval

    pairs = [
        (retrieval.RetrievalPrecision(top_k=3), "precision@3"),
        (retrieval.RetrievalRecall(top_k=3), "recall@3"),
        (retrieval.RetrievalHitRate(top_k=3), "hit_rate@3"),
        (retrieval.RetrievalMRR(top_k=3), "mrr@3"),
        (retrieval.RetrievalMAP(top_k=3), "map@3"),
        (retrieval.RetrievalNormalizedDCG(top_k=3), "ndcg@3"),
        (retrieval.RetrievalRPrecision(), "r_precision"),
    ]
    batch = as_batch(random_rows(0, 12, 9, 4), "dense")
    labels, scores = torch.tensor(batch["y_true"] > 0), torch.tensor(batch["y_pred"]).exp()
    queries = torch.arange(12)[:, None].expand(12, 9)
    metrics = ksm.MetricCollection([text for _, text in pairs], empty="zero", denominator="hits")
    assert list(evaluate(metrics, y_true=labels, y_pred=scores).values()) == close(
        [float(theirs(scores, labels, queries)) for theirs, _ in pairs]
    )


@only_on("torch")
def test_pytorch_metric_learning():
    import torch
    from pytorch_metric_learning.distances import LpDistance
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
    from pytorch_metric_learning.utils.inference import CustomKNN

    rng = np.random.default_rng(0)
    classes = np.append(rng.integers(0, 6, 79), 6)  # The last has no other of its class.
    vectors = np.float32(rng.standard_normal((80, 7)) + np.eye(7)[classes])
    names = {
        "precision_at_1": "hit_rate@1",
        "r_precision": "r_precision",
        "mean_average_precision_at_r": "map@r",
        "mean_average_precision": "map",
    }
    search = CustomKNN(LpDistance(normalize_embeddings=False))
    theirs = AccuracyCalculator(include=tuple(names), knn_func=search).get_accuracy(
        torch.tensor(vectors), torch.tensor(classes)
    )
    ours = ksm.evaluate(
        list(names.values()),
        ksm.labels_by_class(classes, classes),
        ksm.EmbeddingScores(vectors, vectors, similarity="euclidean"),
        exclude=np.arange(80),
    )
    assert list(ours.values()) == close([theirs[name] for name in names])


CELLS = np.arange(600).reshape(30, 20)
SCORES = np.float32(CELLS * 7919 % 10_007) / 10_007
GRADES = np.where(CELLS * 31 % 11 < 3, 1 + CELLS % 3, 0).astype("float32")
TABLE = 1 + np.arange(20) % 5 / 2
# What each tool gave for these rows. They bring too many dependencies to be run here.
RECORDED = {
    "ranx 0.3.21": [
        (ksm.PrecisionAtK, {}, 0.266667),
        (ksm.RecallAtK, {}, 0.24),
        (ksm.F1AtK, {}, 0.252121),
        (ksm.HitRateAtK, {}, 0.7),
        (ksm.MeanReciprocalRankAtK, {}, 0.391111),
        (ksm.MeanAveragePrecisionAtK, {"denominator": "relevant"}, 0.151519),
        (ksm.NDCGAtK, {}, 0.224518),
        (ksm.NDCGAtK, {"gain": "exponential"}, 0.206538),
        (ksm.DCGAtK, {}, 1.565029),
        (ksm.RPrecision, {}, 0.262222),
    ],
    "RecBole 1.2.1": [
        (ksm.PrecisionAtK, {}, 0.266667),
        (ksm.RecallAtK, {}, 0.24),
        (ksm.HitRateAtK, {}, 0.7),
        (ksm.MeanReciprocalRankAtK, {}, 0.391111),
        (ksm.MeanAveragePrecisionAtK, {}, 0.170111),
        (ksm.NDCGAtK, {}, 0.265254),
        (ksm.RowAUC, {}, 0.491057),
        (ksm.CoverageAtK, {"num_classes": 20}, 1.0),
        (ksm.AveragePopularityAtK, {"popularity": np.arange(20) ** 2 % 13 + 1}, 6.753333),
        (ksm.GiniAtK, {"num_classes": 20}, 0.039333),
    ],
    # It is not on PyPI, so the functions of its `xc_metrics.py` were run on their own.
    "pyxclib 07eefca": [
        (ksm.PrecisionAtK, {}, 0.213333),
        (ksm.NDCGAtK, {}, 0.207829),
        (ksm.RecallAtK, {}, 0.192222),
        (ksm.PropensityPrecisionAtK, {"inverse_propensity": TABLE}, 0.28373),
        (ksm.PropensityNDCGAtK, {"inverse_propensity": TABLE}, 0.256193),
        (ksm.PropensityRecallAtK, {"inverse_propensity": TABLE}, 0.279228),
    ],
}


@only_on("torch")
@pytest.mark.parametrize("tool", RECORDED)
def test_recorded_values(tool):
    labels = GRADES if "ranx" in tool else GRADES > 0
    labels = labels * (np.arange(30)[:, None] % 7 > 0) if "pyxclib" in tool else labels
    for metric_class, options, theirs in RECORDED[tool]:
        cutoff = () if metric_class in (ksm.RPrecision, ksm.RowAUC) else (5,)
        weights = labels.sum(axis=1) if metric_class is ksm.RowAUC else None
        metric = metric_class(*cutoff, **options, empty="zero")
        assert float(metric(labels, SCORES, weights)) == close(theirs), metric.name
