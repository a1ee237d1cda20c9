"""Laws that hold for every metric. A new metric joins by being defined."""

import copy
import json
import pickle

import keras
import numpy as np
import pytest
import scipy.sparse

import keras_stream_metrics as ksm

from . import support
from .support import (
    as_batch,
    catalogue,
    close,
    compiled_update,
    compilers,
    everything,
    only_on,
    random_rows,
    slow_case,
    values,
)

CLASSES = 11
ROWS = random_rows(0, 12, CLASSES, levels=6)
BATCH = as_batch(ROWS)
HALVES = [{name: x[part] for name, x in BATCH.items()} for part in (slice(6), slice(6, None))]


@pytest.fixture(scope="module")
def metrics():
    return everything(CLASSES)


def as_embeddings(scores):
    """Whole numbers, whose products are exact and tie as often as the scores did."""
    items = np.tril(np.ones((CLASSES, CLASSES), "float32"))
    is_whole = np.array_equal(scores, np.round(scores), equal_nan=True)
    steps = np.diff(scores, prepend=np.float32(0))
    return ksm.EmbeddingScores(*((steps, items) if is_whole else (scores, np.eye(CLASSES))))


def as_sparse(scores):
    places = np.indices(scores.shape).reshape(scores.ndim, -1)
    return scipy.sparse.coo_array((scores.ravel(), tuple(places))) if scores.ndim == 2 else scores


@pytest.fixture(
    params=[
        slow_case(np.asarray, on="jax"),
        *(pytest.param(x, marks=only_on("torch")) for x in (as_embeddings, as_sparse)),
    ]
)
def evaluate(request):
    """Each law holds for each source of scores. Their own files cover the other backends."""
    return lambda metric, *batches: support.evaluate(
        metric, *(x | {"y_pred": request.param(x["y_pred"])} for x in batches)
    )


def test_each_source_gives_the_values_of_the_matrix(metrics, evaluate):
    assert evaluate(metrics, BATCH) == close(support.evaluate(metrics, BATCH))


def test_every_exported_metric_is_in_the_catalogue():
    exported = {name for name in ksm.__all__ if hasattr(getattr(ksm, name), "update_state")}
    listed = {type(metric).__name__ for metric in catalogue(CLASSES)}
    assert exported - listed == {"MetricCollection", "RankingMetric", "StreamingAccuracy"}


def test_any_split_into_batches_gives_the_same_value(metrics, evaluate):
    whole = evaluate(metrics, BATCH)
    assert not np.isnan(list(whole.values())).any()
    assert evaluate(metrics, *HALVES[::-1]) == close(whole)


def test_an_integer_weight_equals_repetition(metrics, evaluate):
    repeats = np.array([0, 1, 2, 3, 4, 2])
    weighted = HALVES[0] | {"sample_weight": repeats.astype("float32")}
    repeated = {name: np.repeat(x, repeats, axis=0) for name, x in HALVES[0].items()}
    repeated["sample_weight"] = np.ones(12, "float32")
    assert evaluate(metrics, weighted) == close(evaluate(metrics, repeated))


def test_extra_padding_changes_nothing(metrics, evaluate):
    assert evaluate(metrics, as_batch(ROWS, width=40)) == close(evaluate(metrics, BATCH))


@pytest.mark.parametrize("form", ["dense", "packed"])
def test_label_forms_agree(metrics, form, evaluate):
    assert evaluate(metrics, as_batch(ROWS, form)) == close(evaluate(metrics, BATCH))


def test_an_order_preserving_change_of_scores_changes_nothing(metrics, evaluate):
    changed = BATCH | {"y_pred": -np.exp(-3 * BATCH["y_pred"]) - 1e-3}
    assert evaluate(metrics, changed) == evaluate(metrics, BATCH)


def test_shuffling_the_columns_changes_nothing(evaluate):
    rows = random_rows(0, 12, CLASSES, levels=2)
    batch, order = as_batch(rows), np.random.default_rng(0).permutation(CLASSES)
    new_id = np.append(np.argsort(order), -1)
    shuffled = batch | {
        "y_pred": batch["y_pred"][:, order],
        "y_true": new_id[batch["y_true"]].astype("int32"),
    }

    def own_ids(metric):
        config = metric.get_config()
        if config.get("class_id") is not None:
            config["class_id"] = new_id[config["class_id"]]
        for table in config.keys() & {"inverse_propensity", "popularity"}:
            config[table] = getattr(metric, table)[order]
        return type(metric).from_config(config)

    before = evaluate(everything(CLASSES), batch)
    after = evaluate(ksm.MetricCollection(map(own_ids, catalogue(CLASSES))), shuffled)
    averaged = [metric.name for metric in catalogue(CLASSES, ties="average")]
    assert len(before) - len(averaged) == 7
    assert [after[name] for name in averaged] == close([before[name] for name in averaged])
    assert after != close(before)


def test_a_row_of_weight_zero_may_hold_anything(metrics, evaluate):
    spoilt = {name: x.copy() for name, x in BATCH.items()}
    spoilt["sample_weight"][6:], spoilt["y_pred"][6:], spoilt["y_true"][6:] = 0, np.nan, 2**30
    assert evaluate(metrics, spoilt) == close(evaluate(metrics, HALVES[0]))


def test_sequences_are_rows(metrics, evaluate):
    sequences = {name: x.reshape(3, 4, *x.shape[1:]) for name, x in BATCH.items()}
    assert evaluate(metrics, sequences) == close(evaluate(metrics, BATCH))


@only_on("torch")
@pytest.mark.parametrize("member", catalogue(CLASSES), ids=lambda metric: metric.name)
def test_a_member_of_a_collection_behaves_as_it_does_alone(metrics, member, evaluate):
    assert evaluate(metrics, BATCH)[member.name] == close(evaluate(member, BATCH))


@pytest.mark.parametrize("compiler", compilers("xla", "graph"))
def test_compiled_equals_eager(metrics, compiler):
    batch = as_batch(random_rows(1, 12, CLASSES, graded=True, excluded=3, levels=6), "packed")
    eager = support.evaluate(metrics, batch)
    metrics.reset_state()
    compiled_update(metrics, compiler)(**batch)
    assert values(metrics) == close(eager)


def test_nothing_counted_is_nan_and_a_bad_value_is_nan_until_reset(metrics, evaluate):
    metrics.reset_state()
    assert np.isnan(list(values(metrics).values())).all()
    scores = BATCH["y_pred"].copy()
    scores[3, 5] = np.nan
    assert np.isnan(list(evaluate(metrics, BATCH | {"y_pred": scores}, BATCH).values())).all()
    for metric in metrics.metrics:
        with pytest.raises(ValueError, match="1 row with a NaN"):
            metric.check()
    metrics.reset_state()
    metrics.check()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_resumes_and_merges(metrics, clone, evaluate):
    whole, first_half = evaluate(metrics, BATCH), evaluate(metrics, HALVES[0])
    resumed, stored = clone(metrics), clone(metrics)
    resumed.update_state(**HALVES[1])
    assert values(resumed) == close(whole)
    assert values(metrics) == first_half

    evaluate(metrics, HALVES[1])
    metrics.merge_state([stored])
    assert values(metrics) == close(whole)
    assert values(stored) == first_half


def test_the_config_holds_every_option():
    options = {"label_format": "ids", "ignore_class": 0, "min_grade": 0.75, "empty": "zero"}
    options |= {"axis": 1, "out_of_range": "miss", "ties": "index"}
    for metric in catalogue(CLASSES, negative_grades="exclude", dtype="float64", **options):
        stored = json.dumps(keras.saving.serialize_keras_object(metric))
        restored = keras.saving.deserialize_keras_object(json.loads(stored))
        assert type(restored) is type(metric)
        assert restored.get_config() == metric.get_config()
        assert options.items() <= restored.get_config().items()


def test_the_weighted_mean_of_per_row_values_is_the_value(metrics, evaluate):
    whole = evaluate(metrics, BATCH)
    rows = metrics.per_row(BATCH["y_true"], BATCH["y_pred"])
    assert values(metrics) == whole
    means = {}
    for name, row_values in rows.items():
        if not any(word in name for word in ("micro", "Propensity")):
            known = ~np.isnan(row_values)
            means[name] = np.average(row_values[known], weights=BATCH["sample_weight"][known])
    assert len(means) > 12
    assert means == close({name: whole[name] for name in means})
