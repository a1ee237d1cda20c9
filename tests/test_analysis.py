"""Ties, values by class, the long tail, intervals and the plot."""

import math

import numpy as np
import pytest
import scipy.stats

import keras_stream_metrics as ksm
from keras_stream_metrics._state.interval import interval_or_nan
from keras_stream_metrics._state.slots import SLOTS

from .support import (
    as_batch,
    close,
    compiled_update,
    compilers,
    evaluate,
    only_on,
    random_rows,
    slow_on,
)


@slow_on("jax")
@pytest.mark.parametrize("labels", [1, 3, 40])
def test_a_collapsed_model_scores_as_chance_far_past_k(labels):
    classes, k = 20_011, 10
    batch = {"y_true": np.arange(labels)[None], "y_pred": np.ones((1, classes), "float32")}
    ranks = np.arange(1, classes + 1)
    first_hit = scipy.stats.nhypergeom(classes, classes - labels, 1).pmf(ranks - 1)
    precisions = (1 + (ranks - 1) * (labels - 1) / (classes - 1)) / ranks
    discounts = 1 / np.log2(ranks + 1)
    wanted = {
        "precision@10": labels / classes,
        "hit_rate@10": first_hit[:k].sum(),
        "mrr@10": (first_hit / ranks)[:k].sum(),
        "mrr": (first_hit / ranks).sum(),
        "map": precisions.mean(),
        "ndcg": labels * discounts.mean() / discounts[:labels].sum(),
    }
    found = evaluate(ksm.MetricCollection(wanted.keys(), ties="average"), batch)
    assert list(found.values()) == pytest.approx(list(wanted.values()), rel=2e-5)
    assert evaluate(ksm.HitRateAtK(1, ties="index"), batch) == 1


def test_a_deep_tie_keeps_its_precision():
    scores = -np.arange(50_000, dtype="float32")[None]
    scores[0, -1] = scores[0, -2]
    found = evaluate(
        ksm.MeanReciprocalRankAtK(None, ties="average"), y_true=[49_999], y_pred=scores
    )
    assert found == pytest.approx((1 / 49_999 + 1 / 50_000) / 2, rel=1e-6)


@pytest.mark.parametrize("size", [7, 512, 513])
def test_the_first_of_three_hits_in_a_tied_group_deep_in_the_row(size):
    scores = np.zeros((1, 2_000), "float32")
    scores[0, :900], scores[0, 900 : 900 + size] = 2, 1
    chances = [math.comb(size - 1 - place, 2) / math.comb(size, 3) for place in range(size)]
    wanted = sum(chance / (901 + place) for place, chance in enumerate(chances))
    metric = ksm.MeanReciprocalRankAtK(None, ties="average")
    found = evaluate(metric, y_true=[[900, 902, 905, 1_999]], y_pred=scores)
    assert found == pytest.approx(wanted, rel=2e-6)


@slow_on("jax")
@pytest.mark.parametrize("metric_class", [ksm.PrecisionAtK, ksm.RecallAtK])
def test_each_class_equals_its_class_id_metric(metric_class):
    batch = as_batch(random_rows(0, 5, 8, labels=2, excluded=1), "dense")
    macro = metric_class(2, average="macro", num_classes=8)
    mean = evaluate(macro, batch)
    alone = evaluate(ksm.MetricCollection(metric_class(2, c) for c in range(8)), batch)
    value, support = macro.per_class()
    assert np.isnan(value).any()
    assert value.tolist() == close(list(alone.values()))
    assert mean == close(np.nanmean(value))
    wanted = batch["y_true"] * (batch["exclude"] != np.arange(8))
    assert support.tolist() == (batch["sample_weight"] @ wanted).tolist()


@slow_on("tensorflow")
@pytest.mark.parametrize("compiler", [None, *compilers("torch.compile")])
@pytest.mark.parametrize("form", ["ids", "dense"])
def test_sums_by_class_over_batches_that_touch_few_classes_and_many(compiler, form):
    classes, rng = 100_003, np.random.default_rng(0)
    metric = ksm.RecallAtK(2, average="macro", num_classes=classes, label_format=form)
    update = metric.update_state if compiler is None else compiled_update(metric, compiler)
    scores = np.zeros((5, classes), "float32")
    scores[:, [0, 3, 9]] = 1, 2, 1
    wanted, chance = np.zeros(classes), np.zeros(classes)
    chance[[0, 3, 9]] = 0.5, 1, 0.5
    for rows, labels in [(5, 4), (0, 4), (5, 4 if form == "ids" else 60), (5, 4)]:
        ids = rng.integers(-1, 3 * labels, (rows, labels), "int32")
        dense = (ids[:, :, None] == np.arange(classes)).any(axis=1)
        weights = rng.random(rows, "float32") * 1e6
        update(y_true=ids if form == "ids" else dense, y_pred=scores[:rows], sample_weight=weights)
        wanted += weights.astype("float64") @ dense
    value, support = metric.per_class()
    np.testing.assert_allclose(support, wanted, rtol=1e-12)
    np.testing.assert_allclose(value, np.where(wanted > 0, chance, np.nan), rtol=1e-7)


def test_sums_of_few_classes_outlast_a_stateless_update_and_a_refused_one():
    classes = 100_003
    macro = ksm.RecallAtK(1, average="macro", num_classes=classes, ties="index")
    scores = np.zeros((2, classes), "float32")
    state = [variable.value for variable in macro.variables]
    updated = macro.stateless_update_state(state, np.int32([0, 1]), scores)
    assert float(macro.stateless_result(updated)) == 0.5
    # The second member refuses only once the first has been measured.
    both = ksm.MetricCollection([macro, ksm.StreamingAccuracy()])
    with pytest.raises(ValueError, match="shaped like `y_true`"):
        both.update_state(np.int32([0, 1]), scores)
    assert not any(variable.numpy().any() for variable in macro.variables)


def test_a_million_classes():
    classes = 1_000_003
    scores = np.zeros((2, classes), "float32")
    scores[:, -1] = 1
    metrics = ksm.MetricCollection(["f1@1", "coverage@2"], average="macro", num_classes=classes)
    found = evaluate(metrics, y_true=[classes - 1, 5], y_pred=scores)
    assert found == pytest.approx({"f1_at_1": (2 / 3 + 0) / 2, "coverage_at_2": 2 / classes})
    assert metrics.per_class()["f1_at_1"].value[[5, 6, -1]].tolist() == close([0, np.nan, 2 / 3])


def test_inverse_propensity_follows_the_formula():
    counts = np.array([0, 1, 70])
    wanted = 1 + (math.log(500) - 1) * 3.6**0.6 * (counts + 2.6) ** -0.6
    np.testing.assert_allclose(ksm.inverse_propensity(counts[None], 500, a=0.6, b=2.6), wanted)


def sums_of(numerators, denominators, weights):
    top, bottom = weights * numerators, weights * denominators
    return dict(
        zip(SLOTS, map(np.sum, (top, bottom, top**2, top * bottom, bottom**2)), strict=False)
    )


def simulated_rows(kind, rate, rng):
    """A thousand rows' numerators and denominators, and the true ratio."""
    relevant = rng.integers(1, 9, 1_000)
    if kind.endswith("hit or miss"):
        return rng.random(1_000) < rate, np.ones(1_000), rate
    if kind == "unbounded":
        return (rng.random(1_000) < rate) * rng.exponential(3, 1_000), np.ones(1_000), 3 * rate
    hits = rng.binomial(relevant, rng.beta(2 * rate, 2 * (1 - rate), 1_000))
    return (hits, relevant, rate) if kind == "pooled" else (hits / relevant, np.ones(1_000), rate)


@only_on("torch")
@pytest.mark.parametrize(
    "kind", ["hit or miss", "mean", "pooled", "unbounded", "unbounded hit or miss"]
)
@pytest.mark.parametrize("rate", [0.02, 0.4])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_95_percent_interval_covers_93_to_97(kind, rate, weighted):
    rng, covered = np.random.default_rng(0), []
    for _ in range(2_000):
        numerators, denominators, truth = simulated_rows(kind, rate, rng)
        weights = rng.uniform(0.2, 3, 1_000) if weighted else 1.0
        sums = sums_of(numerators, denominators, weights)
        low, high = interval_or_nan(sums, 0.95, (0, math.inf if "unbounded" in kind else 1))
        covered.append(low <= truth <= high)
    assert 0.93 <= np.mean(covered) <= 0.97


def test_one_dominant_row_leaves_dcg_unbounded():
    sums = sums_of(np.array([0.0, 1.0]), np.ones(2), np.array([1, 1e-6]))
    assert interval_or_nan(sums, 0.95, (0, math.inf)) == (0, math.inf)


def test_the_metrics_keep_the_sums_that_were_simulated():
    batch = as_batch(random_rows(0, 40, 9, labels=4)[1:])
    pooled = ksm.RecallAtK(2, average="micro", uncertainty=True)
    metrics = ksm.MetricCollection(["ndcg@2", "dcg@2", pooled], uncertainty=True)
    metrics.update_state(**batch)
    relevant = (batch["y_true"] >= 0).sum(axis=1)
    for name, row_values in metrics.per_row(batch["y_true"], batch["y_pred"]).items():
        denominators = relevant if name == pooled.name else np.ones(39)
        sums = sums_of(row_values * denominators, denominators, batch["sample_weight"])
        wanted = interval_or_nan(sums, 0.9, (0, math.inf if name == "dcg_at_2" else 1))
        assert metrics.confidence_interval(0.9)[name] == close(wanted)


@pytest.mark.parametrize("right", [0, 20, 1_000])
@pytest.mark.parametrize("weights", [None, 7.0, np.full(1_000, 0.01)])
def test_accuracy_gets_wilsons_interval_at_any_scale_of_weights(right, weights):
    metric = ksm.StreamingAccuracy(uncertainty=True)
    assert np.isnan(metric.confidence_interval()).all()
    metric.update_state(np.arange(1_000) < right, np.ones(1_000, bool), weights)
    wilson = scipy.stats.binomtest(right, 1_000).proportion_ci(method="wilson")
    assert metric.confidence_interval() == pytest.approx(tuple(wilson), abs=1e-5)


def test_per_row_marks_skipped_and_bad_rows_and_feeds_a_paired_test():
    scores = np.float32([[[3, 2, 1], [3, 2, 1]], [[3, 2, np.nan], [1, 2, 3]]])
    metric = ksm.MeanReciprocalRankAtK(3)
    first, second = (metric.per_row([[0, -1], [0, 1]], x) for x in (scores, -scores))
    np.testing.assert_array_equal(first, [[1, np.nan], [np.nan, 0.5]])
    test = scipy.stats.ttest_rel(first, second, axis=None, nan_policy="omit")
    assert test.statistic == close(1)


def test_the_plot_draws_each_model_and_measure_with_its_band():
    from matplotlib.figure import Figure

    models = {}
    for seed, name in enumerate(["old", "new"]):
        models[name] = ksm.MetricCollection(
            ["f1@5", "f1@1", "ndcg@1", "ndcg@5", "mrr"], uncertainty=True
        )
        models[name].update_state(**as_batch(random_rows(seed, 20, 9), width=3))
    given = Figure().subplots()
    assert ksm.plot_at_k(models, given) is given
    assert [line.get_label() for line in given.lines] == [
        "old: f1",
        "old: ndcg",
        "new: f1",
        "new: ndcg",
    ]
    members = [models["new"][f"f1@{k}"] for k in (1, 5)]
    assert given.lines[2].get_xydata().tolist() == [[m.k, float(m.result())] for m in members]
    band = given.collections[2].get_paths()[0].vertices[:, 1]
    assert set(band) == {end for m in members for end in m.confidence_interval()}
    with pytest.raises(ValueError, match="no member with a k"):
        ksm.plot_at_k(ksm.MetricCollection(["mrr"]))
