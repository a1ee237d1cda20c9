"""A user's own measure, in plain `keras.ops`."""

import dataclasses
import itertools
import math
import pickle

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm

from .reference import Row, orders
from .support import (
    COMPILERS,
    as_batch,
    close,
    compiled_update,
    evaluate,
    passing_through,
    random_rows,
    slow_on,
    values,
)


@dataclasses.dataclass(eq=False, repr=False)
class RankBiasedPrecision(ksm.RankingMetric):
    persistence: float = 0.8

    linear = True
    value_range = (0, 1)

    def measure(self, ranking):
        p = self.persistence
        return (1 - p) * ranking.total(discount=lambda rank: keras.ops.power(p, rank - 1))


class EnoughHits(ksm.RankingMetric):
    def __init__(self, k, enough=1, **options):
        super().__init__(k, **options)
        self.enough = enough

    def measure(self, ranking):
        return keras.ops.greater_equal(ranking.hits, self.enough)


class OwnNDCG(ksm.RankingMetric):
    linear = True

    def measure(self, ranking):
        parts = (lambda _, grades: grades), (lambda rank: 1 / keras.ops.log2(rank + 1))
        return ranking.total(*parts) / ranking.ideal(*parts)


class OwnRecall(ksm.RankingMetric):
    linear = True

    def measure(self, ranking):
        return ranking.hits, ranking.relevant


class OwnPrecision(ksm.RankingMetric):
    linear = True

    def measure(self, ranking):
        return ranking.hits / self.k


class Reads(ksm.RankingMetric):
    """Squares a quantity, which no mean over tied orders survives."""

    def __init__(self, k, quantity, **options):
        self.quantity = quantity
        super().__init__(k, **options)

    def measure(self, ranking):
        return keras.ops.square(QUANTITIES[self.quantity](ranking))


QUANTITIES = {
    "hits": lambda ranking: ranking.hits,
    "any hit": lambda ranking: ranking.first_hit(),
    "first rank": lambda ranking: ranking.first_hit(lambda rank: rank),
    "precision_sum": lambda ranking: ranking.precision_sum,
}


@pytest.mark.parametrize("compiler", [None, *COMPILERS])
def test_own_measures_equal_the_built_in_ones_in_one_pass(compiler):
    batch = as_batch(random_rows(0, 9, 12, 4, graded=True, excluded=2, levels=5), "packed")
    own = [
        OwnNDCG(3),
        OwnNDCG(None),
        OwnRecall(3),
        OwnPrecision(2, empty="zero"),
        OwnPrecision(4, empty="zero"),
    ]
    built_in = ["ndcg@3", "ndcg", ksm.RecallAtK(3, average="micro"), "precision@2", "precision@4"]
    metrics = ksm.MetricCollection([*own, *built_in])
    (metrics.update_state if compiler is None else compiled_update(metrics, compiler))(**batch)
    found = values(metrics)
    assert list(found)[:3] == ["own_ndcg_at_3", "own_ndcg", "own_recall_at_3"]
    assert list(found.values())[:5] == close(list(found.values())[5:], 1e-5)


@pytest.mark.parametrize("form", ["ids", "dense"])
def test_a_linear_measure_is_the_mean_over_tied_orders(form):
    rows = [row._replace(weight=1) for row in random_rows(0, 9, 7, levels=3)[1:]]
    wanted = [
        np.mean(
            [
                sum(0.5**rank for rank, i in enumerate(served[:4], 1) if i in row.grades)
                for served in orders(row, "average")
            ]
        )
        for row in rows
    ]
    metric, batch = RankBiasedPrecision(4, 0.5), as_batch(rows, form)
    assert evaluate(metric, batch) == close(np.mean(wanted))
    assert metric.per_row(batch["y_true"], batch["y_pred"]).tolist() == close(wanted)


def test_an_own_discount_keeps_its_precision_deep_in_a_row():
    scores = -np.arange(50_000, dtype="float32")[None]
    scores[0, -1] = scores[0, -2]
    batch = {"y_true": [49_999], "y_pred": scores}
    assert evaluate(OwnNDCG(None), batch) == pytest.approx(evaluate(ksm.NDCGAtK(None), batch), 1e-4)


@slow_on("jax")
@pytest.mark.parametrize("quantity", QUANTITIES)
def test_a_row_is_bad_exactly_if_a_tie_could_change_its_value(quantity):
    rows = random_rows(0, 60, 5, levels=4)[1:]
    scores, labels = np.stack([row.scores for row in rows]), as_batch(rows)["y_true"]
    found = Reads(3, quantity).per_row(labels, scores)

    # Every order that the ties allow, as scores with no tie.
    nudges = np.float32(list(itertools.permutations(range(5))))[:, None] / 8
    apart = Reads(3, quantity, ties="index").per_row(np.stack([labels] * 120), scores + nudges)
    varies = np.ptp(apart, axis=0) > 1e-5
    assert 0 < varies.sum() < len(rows)
    assert found.tolist() == close(np.where(varies, math.nan, apart[0]).tolist(), 1e-5)


def test_a_subclass_of_a_built_in_metric_is_not_taken_to_be_linear():
    class AnyHit(ksm.HitRateAtK):
        def measure(self, ranking):
            return ranking.hits > 0

    assert math.isnan(evaluate(AnyHit(1), y_true=[0], y_pred=np.zeros((1, 9), "float32")))


ROW = as_batch([Row(np.float32([3, 2, 1]), {0: 1, 2: 1})])


def test_attributes_are_not_shared_between_metrics_and_may_change():
    one, two = EnoughHits(2, name="one"), EnoughHits(2, 2, name="two")
    metrics = ksm.MetricCollection([one, two])
    assert [evaluate(one, ROW), evaluate(two, ROW), evaluate(metrics, ROW)] == [
        1,
        0,
        {"one": 1, "two": 0},
    ]
    two.enough = 1
    assert two.get_config()["enough"] == 1
    assert [evaluate(two, ROW), evaluate(metrics, ROW)] == [1, {"one": 1, "two": 1}]


@slow_on("tensorflow")
@pytest.mark.parametrize(
    ("metric", "unlike"),
    [(EnoughHits(2, 2), EnoughHits(2)), (RankBiasedPrecision(2, 0.5), RankBiasedPrecision(2))],
)
def test_it_is_saved_and_merged_with_its_own_options(metric, unlike, tmp_path):
    wanted = evaluate(metric, ROW)
    copy = pickle.loads(pickle.dumps(metric))
    copy.update_state(**ROW)
    copy.merge_state([metric])
    assert (values(copy), copy.totals()["count"]) == close((wanted, 3))
    with pytest.raises(ValueError, match="configured like"):
        copy.merge_state([unlike])

    model = passing_through(classes=3, metrics=[metric])
    model.compile(loss="sparse_categorical_crossentropy", metrics=[metric])
    model.save(tmp_path / "model.keras")
    logs = keras.saving.load_model(tmp_path / "model.keras").evaluate(
        ROW["y_pred"], np.int32([0]), verbose=0
    )
    assert logs[1] == close(wanted)


def test_the_config_holds_an_argument_as_it_was_given():
    class Halved(EnoughHits):
        def __init__(self, k, enough, **options):
            super().__init__(k, enough / 2, **options)

    assert pickle.loads(pickle.dumps(Halved(2, 4))).enough == 2


def test_a_subclass_that_sets_options_itself_can_be_copied():
    class HitsAt2(ksm.HitRateAtK):
        def __init__(self, **options):
            super().__init__(2, ties="index", **options)

    assert (
        pickle.loads(pickle.dumps(HitsAt2(min_grade=2))).get_config()
        == HitsAt2(min_grade=2).get_config()
    )


def test_negative_values_are_summed_and_get_an_interval_around_them():
    class Lead(ksm.RankingMetric):
        def measure(self, ranking):
            return 3 * ranking.hits - 2

    metric = Lead(1, uncertainty=True)
    scores, labels = np.float32([[2, 1]] * 2_000), np.arange(2_000) % 2
    assert evaluate(metric, y_true=labels, y_pred=scores, sample_weight=2.5) == -0.5
    half = 1.96 * 1.5 / math.sqrt(2_000)
    assert metric.confidence_interval() == pytest.approx((-0.5 - half, -0.5 + half), 1e-3)
