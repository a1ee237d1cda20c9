"""`MetricCollection`."""

import copy

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm
from keras_stream_metrics._ranking import selection

from .support import as_batch, close, evaluate, random_rows, values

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
    depths, top_k = [], selection.top_k
    monkeypatch.setattr(selection, "top_k", lambda *a: depths.append(a[1]) or top_k(*a))
    members = ["precision@1", "coverage@4", "map@7", "streaming_accuracy"]
    members.append(ksm.NDCGAtK(2, ties="average", ignore_class=3))
    evaluate(ksm.MetricCollection(members, from_scores=True, num_classes=9), BATCH)
    assert depths == [7]


def test_a_bad_value_spoils_only_the_members_that_it_is_bad_for():
    metrics = ksm.MetricCollection(["dcg@1", "recall@1"])
    found = evaluate(metrics, y_true=np.float32([[0.25, 0.25]]), y_pred=np.float32([[2, 1]]))
    assert found == close({"dcg_at_1": 0.25, "recall_at_1": np.nan})
    with pytest.raises(ValueError, match="`recall_at_1` is NaN"):
        metrics.check()
