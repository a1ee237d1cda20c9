"""`MetricCollection`."""

import copy
import pickle
from unittest import mock

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm
from keras_stream_metrics._ranking import matrix

from .support import as_batch, close, evaluate, random_rows, slow_on, values

pytestmark = slow_on("jax")
BATCH = as_batch(random_rows(0, 6, 9, labels=1))


def test_text_names_and_options():
    names = ["NDCG@10", "precision@5_class3", "hit_rate_at_2", "MRR", "r_precision", "coverage@3"]
    metrics = ksm.MetricCollection(
        names, "val_", gain="exponential", num_classes=9, uncertainty=True
    )
    assert list(metrics.result()) == [f"val_{name.lower().replace('@', '_at_')}" for name in names]
    assert metrics["ndcg@10"] is metrics["val_ndcg_at_10"] is metrics.metrics[0]
    assert (metrics["ndcg_at_10"].gain, metrics["precision_at_5_class3"].class_id) == (
        "exponential",
        3,
    )
    assert list(metrics.confidence_interval()) == list(metrics.result())[:-1]
    with pytest.raises(KeyError, match="The members are"):
        metrics["map"]


@pytest.mark.parametrize(
    ("metrics", "options", "message"),
    [
        (["ndcg@5", ksm.NDCGAtK(5, gain="exponential")], {}, "more than one .*ndcg_at_5"),
        (["ndgc@5"], {}, "named like"),
        (["recall"], {}, "`k` must be"),
        (["r_precision@5"], {}, "named without a k"),
        (["coverage@5"], {}, "`num_classes` must be"),
        (["mrr"], {"gain": "linear"}, r"taken by some member given as text. Received: \['gain'\]"),
        ([ksm.HitRateAtK(1)], {"ties": "average"}, "taken by some member"),
        ([ksm.MetricCollection(["mrr"])], {}, "single metrics"),
        ("mrr", {}, "a list of at least one"),
        (["mrr", "coverage@1"], {"num_classes": 3, "ties": "average"}, "coverage_at_1"),
        ([], {}, "a list of at least one"),
    ],
)
def test_refusals(metrics, options, message):
    with pytest.raises(ValueError, match=message):
        ksm.MetricCollection(metrics, **options)


def test_members_that_share_little_still_give_their_own_values():
    def members():
        return [
            ksm.PrecisionAtK(2),
            ksm.RecallAtK(3, ignore_class=2),
            ksm.NDCGAtK(4, ties="average"),
            ksm.HitRateAtK(1, min_grade=2, empty="zero"),
            ksm.MeanReciprocalRankAtK(None),
            ksm.StreamingAccuracy(from_scores=True),
            keras.metrics.SparseTopKCategoricalAccuracy(2),
        ]

    batch = {name: x[1:] for name, x in BATCH.items()}
    given = members()
    metrics = ksm.MetricCollection(given)
    together = evaluate(metrics, batch)
    assert together == close({metric.name: evaluate(metric, batch) for metric in members()})
    assert together == close({metric.name: values(metric) for metric in given})
    metrics.merge_state([copy.deepcopy(metrics)])
    assert values(metrics) == close(together)
    assert float(given[-1].variables[1].numpy()) == 2 * batch["sample_weight"].sum()


def test_a_batch_is_selected_once(monkeypatch):
    kernels = mock.Mock(wraps=matrix.kernels_for(keras.ops.zeros(1)))
    kernels.counting_limit.return_value = 0
    monkeypatch.setattr(matrix, "kernels_for", lambda _: kernels)
    members = ["precision@1", "coverage@4", "map@7", "streaming_accuracy"]
    members.append(ksm.NDCGAtK(2, ties="average", ignore_class=3))
    evaluate(ksm.MetricCollection(members, from_scores=True, num_classes=9), BATCH)
    assert [call.args[2] for call in kernels.top_k.call_args_list] == [7]


def test_a_bad_value_spoils_only_the_members_that_it_is_bad_for():
    metrics = ksm.MetricCollection(["dcg@1", "recall@1"])
    found = evaluate(metrics, y_true=np.float32([[0.25, 0.25]]), y_pred=np.float32([[2, 1]]))
    assert found == close({"dcg_at_1": 0.25, "recall_at_1": np.nan})
    with pytest.raises(ValueError, match="`recall_at_1` is NaN"):
        metrics.check()


class Negated(ksm.HitRateAtK):
    """Takes distances, counts its batches in a weight of its own, and gives a percentage."""

    def __init__(self, k, scale=100, **options):
        super().__init__(k, **options)
        self.scale, self.batches = scale, self.add_weight((), "zeros", name="batches")

    def update_state(self, y_true, y_pred, sample_weight=None, exclude=None):
        super().update_state(y_true, -y_pred, sample_weight, exclude)
        self.batches.assign_add(1.0)

    def result(self):
        return self.scale * super().result() + self.batches


class Percent(ksm.RecallAtK):
    def result(self):
        return 100 * super().result()


class Batches(keras.metrics.Metric):
    """Its reset is not to zero, and it refuses a batch of one row once it has counted it."""

    def __init__(self, name="batches", dtype=None):
        super().__init__(name=name, dtype=dtype)
        self.count = self.add_weight((), "zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.count.assign_add(1.0)
        if len(y_true) == 1:
            raise ValueError("Too few rows.")

    def result(self):
        return self.count + 0

    def reset_state(self):
        self.count.assign(10.0)


HOT = {
    "y_true": np.eye(3, dtype="float32"),
    "y_pred": np.float32([[3, 2, 1], [1, 3, 2], [3, 2, 1]]),
}
GUESTS = {
    "overrides both": lambda: Negated(1, scale=10),
    "overrides result": lambda: Percent(2),
    "own reset": Batches,
    "lazy variables": lambda: keras.metrics.F1Score(average="macro"),
    "plain accuracy": lambda: ksm.StreamingAccuracy(threshold=2.5),
}


@pytest.mark.parametrize("guest", GUESTS)
def test_a_subclass_or_another_metric_behaves_as_it_does_alone(guest):
    alone, metrics = GUESTS[guest](), ksm.MetricCollection(["ndcg@2", GUESTS[guest]()])
    empty = pickle.loads(pickle.dumps(metrics))
    twice = evaluate(alone, HOT, HOT)
    assert evaluate(metrics, HOT, HOT)[alone.name] == close(twice)

    evaluate(metrics, HOT)
    resumed = pickle.loads(pickle.dumps(metrics))
    resumed.update_state(**HOT)
    assert values(resumed)[alone.name] == close(twice)
    empty.merge_state([resumed, copy.copy(empty)])
    assert values(empty) == values(ksm.global_metric(resumed)) == values(resumed)


def test_a_subclass_gets_the_exclusions():
    metrics = ksm.MetricCollection([Negated(1, scale=1), "mrr"])
    batch = {"y_true": [1], "y_pred": np.float32([[3, 2, 1]]), "exclude": [[2]]}
    assert evaluate(metrics, batch) == {"hit_rate_at_1": 1 + 1, "mrr": 0.5}


def test_if_one_member_refuses_a_batch_none_counts_it():
    members = ["mrr", ksm.StreamingAccuracy(threshold=2.5), GUESTS["lazy variables"](), Batches()]
    metrics = ksm.MetricCollection(members)
    with pytest.raises(ValueError, match="Too few rows"):
        metrics.update_state(**{name: x[:1] for name, x in HOT.items()})
    assert len(metrics.variables) == 7
    assert not any(variable.numpy().any() for variable in metrics.variables)


def test_text_is_compared_in_a_collection_too():
    metrics = ksm.MetricCollection(["streaming_accuracy"])
    assert evaluate(metrics, y_true=["a", "b"], y_pred=["a", "a"]) == {"streaming_accuracy": 0.5}
