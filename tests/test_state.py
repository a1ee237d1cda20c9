"""Sums that keep counting, merge exactly and outlive a release."""

import functools
import gc
import pickle
import sys
import tracemalloc
import weakref
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm
from keras_stream_metrics import _storage
from keras_stream_metrics._state import words

from .fixtures import make as fixtures
from .support import BACKEND, COMPILERS, close, compiled_update, evaluate, only_on, slow_on, values

ROW = {"y_true": np.int32([0]), "y_pred": np.float32([[2, 1]])}
FIXTURES = Path(fixtures.__file__).parent


@pytest.mark.parametrize("compiler", [None, *COMPILERS])
@pytest.mark.optimized
def test_single_rows_still_count_past_2_to_the_36(compiler):
    metrics = ksm.MetricCollection(["precision@1", "streaming_accuracy"], from_scores=True)
    metrics.update_state(**ROW, sample_weight=2.0**36)
    update = compiled_update(metrics, compiler, "inductor") if compiler else metrics.update_state
    for _ in range(101):
        update(**ROW)
    assert metrics.totals() == {
        "precision_at_1": {"true_positive_at_1": 2**36 + 101, "false_positive_at_1": 0},
        "streaming_accuracy": {"total": 2**36 + 101, "count": 2**36 + 101},
    }


@pytest.mark.optimized
def test_a_heavy_row_does_not_drown_its_batch():
    metric, rows = ksm.PrecisionAtK(1, average="macro", num_classes=2), 102
    weights = np.float32([2**36] + [1] * 101)
    metric.update_state(np.zeros(rows, "int32"), np.float32([[2, 1]] * rows), weights)
    assert metric.per_class().support.tolist() == [2**36 + 101, 0]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.optimized
def test_one_batch_of_more_than_2_to_the_24_elements(weighted):
    size = 2**24 + 4_099
    labels, metric = np.ones(size, "int8"), ksm.StreamingAccuracy()
    predictions = labels.copy()
    predictions[:2] = 0
    metric.update_state(labels, predictions, np.ones(size, "float32") if weighted else None)
    assert metric.totals() == {"total": size - 2, "count": size}


@pytest.mark.optimized
def test_one_batch_of_more_than_2_to_the_24_picks():
    rows, metric = 2**17 + 1, ksm.PrecisionAtK(129, prediction_format="ids")
    metric.update_state(np.zeros(rows, "int32"), np.tile(np.arange(129, dtype="int16"), (rows, 1)))
    assert metric.totals() == {"true_positive_at_129": rows, "false_positive_at_129": 128 * rows}


@only_on("jax")
@pytest.mark.optimized
def test_a_million_fractional_updates_stay_within_1e_6():
    import jax

    rng, metric = np.random.default_rng(0), ksm.PrecisionAtK(1)
    labels, weights = rng.integers(0, 2, (10**6, 1), "int32"), rng.random((10**6, 1), "float32")

    def step(state, batch):
        return metric.stateless_update_state(state, batch[0], ROW["y_pred"], batch[1]), None

    (state,), _ = jax.lax.scan(step, metric.stateless_reset_state(), (labels, weights))
    metric.variables[0].assign(state)
    weights = weights.astype("float64")
    assert metric.totals()["true_positive_at_1"] == close(weights[labels == 0].sum(), 1e-10)
    assert values(metric) == close(np.average(labels == 0, weights=weights), 1e-7)


@pytest.mark.optimized
def test_the_two_word_sum_does_not_drift():
    """Many lanes of fewer steps, as a million eager updates would take minutes."""
    terms = np.random.default_rng(0).random((300, 1_000)).astype("float32")
    total = keras.ops.convert_to_tensor(words.from_float64(np.full(1_000, 5e5)))
    for term in terms:
        total = words.add(total, keras.ops.convert_to_tensor(np.stack([term, 0 * term])))
    found = keras.ops.convert_to_numpy(total).astype("float64").sum(axis=0)
    np.testing.assert_allclose(found, 5e5 + terms.sum(axis=0, dtype="float64"), rtol=1e-12)


def test_merge_state_is_exact():
    shards = [ksm.HitRateAtK(1, name=f"shard{n}") for n in range(3)]
    for shard, weight in zip(shards, (2.0**40, 1, 0.25), strict=True):
        shard.update_state(**ROW, sample_weight=weight)
    shards[0].merge_state(pickle.loads(pickle.dumps(shards[1:])))
    assert shards[0].totals()["total"] == 2**40 + 1.25


@pytest.mark.parametrize(
    ("metric", "other"),
    [
        (ksm.RecallAtK(1), ksm.RecallAtK(2)),
        (ksm.RecallAtK(1), ksm.RecallAtK(1, ties="index")),
        (ksm.RecallAtK(1), ksm.PrecisionAtK(1)),
        (ksm.RecallAtK(1), keras.metrics.Mean()),
        (ksm.PropensityNDCGAtK(1, [1, 2]), ksm.PropensityNDCGAtK(1, [1, 3])),
        (ksm.MetricCollection(["mrr", "map"]), ksm.MetricCollection(["mrr", "ndcg"])),
    ],
)
def test_unlike_metrics_are_refused_and_nothing_is_merged(metric, other):
    metric.update_state(**ROW)
    before = metric.totals()
    with pytest.raises(ValueError, match="`others` must be configured like"):
        metric.merge_state([pickle.loads(pickle.dumps(metric)), other])
    assert metric.totals() == before


def test_a_bad_value_survives_a_merge():
    clean, spoilt = ksm.HitRateAtK(1), ksm.HitRateAtK(1)
    clean.update_state(**ROW)
    spoilt.update_state(**ROW, sample_weight=-1)
    clean.merge_state([spoilt])
    assert np.isnan(values(clean))


def test_a_result_is_not_a_view_of_the_state():
    metric = ksm.StreamingAccuracy()
    first = metric([1], [1])
    metric.update_state([1], [0])
    assert float(first) == 1


@pytest.mark.parametrize(
    ("asked", "given"),
    [("float16", "float32"), ("float64", "float32" if BACKEND == "jax" else "float64")],
)
def test_the_dtype_of_the_result(asked, given):
    result = ksm.StreamingAccuracy(dtype=asked)([1, 1, 1], [1, 0, 0])
    assert keras.backend.standardize_dtype(result.dtype) == given
    assert float(result) == np.asarray(1 / 3, given)


@slow_on("tensorflow")
@pytest.mark.parametrize("stored", fixtures.STORED)
def test_a_stored_state_resumes(stored):
    """It was pickled on JAX, after the first half of the rows."""
    resumed = pickle.loads((FIXTURES / f"state_{stored}.pkl").read_bytes())
    resumed.update_state(**fixtures.HALVES[1])
    assert values(resumed) == close(evaluate(fixtures.collection(stored), *fixtures.HALVES))
    assert resumed.get_config()["metrics"] == fixtures.collection(stored).get_config()["metrics"]


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade"):
        _storage.restore(_storage.FORMAT_VERSION + 1, {}, {})


@slow_on("tensorflow")
@pytest.mark.parametrize("stored", fixtures.STORED)
def test_a_stored_model_opens_with_every_option(stored):
    """It was saved on JAX."""
    loaded, batch = (
        keras.saving.load_model(FIXTURES / f"model_{stored}.keras"),
        fixtures.BATCH,
    )
    found = loaded.evaluate(batch["y_pred"], batch["y_true"], verbose=0, return_dict=True)
    wanted = evaluate(fixtures.collection(stored), batch | {"sample_weight": None})
    assert {name: found[name] for name in wanted} == close(wanted)
    (collection,) = loaded.metrics[1].metrics
    assert collection.get_config() == fixtures.collection(stored).get_config()


def test_what_was_stored_under_the_defaults_of_format_1_goes_on_under_them():
    """The values are those of release 0.2.0, which stored these files."""
    stored = pickle.loads((FIXTURES / "defaults_format_1.pkl").read_bytes())
    tied = {"y_true": np.int32([0, 7]), "y_pred": np.ones((2, 3), "float32")}
    stored["defaults"].update_state(**tied)
    assert list(values(stored["defaults"]).values()) == [0.5, 0.75, 0.5]
    stored["plain"].update_state([-100], [1])
    assert values(stored["plain"]) == close(1 / 3)
    assert values(stored["lazy"]) == close({"hit_rate_at_1": 2 / 3, "f1_score": (2 / 3 + 1) / 3})
    model = keras.saving.load_model(FIXTURES / "defaults_format_1.keras")
    assert model.evaluate(tied["y_pred"], np.int32([0, 1]), verbose=0)[1:] == [0.5, 0.5]


def test_a_deleted_metric_is_freed_with_its_variables_and_table():
    macro, table = (
        ksm.RecallAtK(1, average="macro", num_classes=2),
        ksm.PropensityNDCGAtK(1, [1, 2]),
    )
    metrics = ksm.MetricCollection([macro, table])
    for metric in (metrics, metrics, macro, table):
        metric(**ROW)
    alive = [weakref.ref(x) for x in (metrics, macro, table.inverse_propensity, *metrics.variables)]
    del metrics, metric, macro, table
    gc.collect()
    assert [x() for x in alive] == [None] * len(alive)


@only_on("jax")
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_machine_code_of_old_shapes_is_freed(monkeypatch):
    from keras_stream_metrics._backend import jax as backend

    assert backend._jit.cache_info().maxsize <= 256
    monkeypatch.setattr(backend, "_jit", functools.lru_cache(2)(backend._jit.__wrapped__))
    metric, maps = ksm.HitRateAtK(1), []
    for rows in range(1, 13):
        metric.update_state(np.zeros(rows, "int32"), np.ones((rows, 3), "float32"))
        metric.totals()
        gc.collect()
        maps.append(len(Path("/proc/self/maps").read_text().splitlines()))
    assert maps[-1] - maps[3] < 40  # Each shape needs about that many.


def test_updates_keep_nothing():
    metric = ksm.NDCGAtK(1)

    def traced_bytes_after(updates):
        for _ in range(updates):
            metric.update_state(**ROW)
        sys._clear_internal_caches()  # They hold up to 4,096 attribute names that callers built.
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    traced_bytes_after(5)
    tracemalloc.start()
    try:
        settled, later = traced_bytes_after(200), traced_bytes_after(1_000)
    finally:
        tracemalloc.stop()
    assert later - settled < 24 * 1_000


@only_on("torch")
@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_update_keeps_no_scores_and_no_autograd_graph(requires_grad):
    import torch

    metric, scores = ksm.NDCGAtK(None), torch.ones(1, 2, requires_grad=requires_grad) * 2
    alive = weakref.ref(scores)
    result = metric(ROW["y_true"], scores, scores[:, 0])
    del scores  # With no cycle to collect, a batch is freed at once.
    assert alive() is None
    assert not result.requires_grad
