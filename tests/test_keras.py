"""Inside `compile`, `fit` and `evaluate`."""

import contextlib

import keras
import numpy as np
import pytest
import scipy.sparse

import keras_stream_metrics as ksm

from .support import (
    BACKEND,
    as_on_an_accelerator,
    close,
    evaluate,
    no_loss,
    only_on,
    passing_through,
    shared_path,
    slow_on,
    values,
)

RNG = np.random.default_rng(0)
SCORES = RNG.integers(-99, 99, (21, 7)).astype("float32")  # Exact in every float dtype.
LABELS = np.argsort(-SCORES)[np.arange(21), RNG.integers(0, 4, 21)].astype("int32")
WEIGHTS = RNG.integers(0, 4, 21).astype("float32")


def collection(prefix=""):
    names = ["precision@2", "ndcg@3", "mrr", "streaming_accuracy"]
    return ksm.MetricCollection(names, prefix, from_scores=True)


def logs_of(model, *arguments, **keywords):
    logs = model.evaluate(*arguments, **keywords, verbose=0, return_dict=True)
    return {name: x for name, x in logs.items() if "loss" not in name}


@pytest.mark.parametrize(
    "options",
    [{"steps_per_execution": 2}, {"run_eagerly": True}, {"jit_compile": BACKEND != "jax"}],
    ids=str,
)
def test_fit_and_evaluate_with_weights_and_a_short_last_batch(options):
    model = passing_through(
        metrics=[collection()], weighted_metrics=[collection("w_"), ksm.RecallAtK(2)], **options
    )
    batch = {"y_true": LABELS, "y_pred": SCORES}
    wanted = evaluate(collection(), batch) | evaluate(
        collection("w_"), **batch, sample_weight=WEIGHTS
    )
    wanted["recall_at_2"] = evaluate(ksm.RecallAtK(2), **batch, sample_weight=WEIGHTS)
    data = {"x": SCORES, "y": LABELS, "sample_weight": WEIGHTS, "batch_size": 8}
    assert logs_of(model, **data) == close(wanted)
    if not options.get("jit_compile"):
        history = model.fit(**data, epochs=2, verbose=0).history
        assert {name: history[name][1] for name in wanted} == close(wanted)


@contextlib.contextmanager
def precision(policy, floatx):
    keras.config.set_floatx(floatx)
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_floatx("float32")
        keras.config.set_dtype_policy("float32")


@only_on("jax", "tensorflow")
@pytest.mark.parametrize("classes", [100, 3_001])
@pytest.mark.optimized
def test_half_floats_that_a_compiled_model_computes_rank_as_its_outputs_do(classes):
    """A compiler may hand some readers the float32 that it has not yet rounded."""
    x = RNG.standard_normal((256, classes)).astype("float32")
    with precision("mixed_bfloat16", "float32"):
        scaled = keras.layers.Rescaling(RNG.random(classes).tolist(), RNG.random(classes).tolist())
        model = keras.Sequential([keras.Input((classes,)), scaled])
    metrics = ksm.MetricCollection(["mrr", "hit_rate@1"], ties="index")
    listing = ksm.CoverageAtK(1, classes)
    model.compile(loss=no_loss, metrics=[metrics, listing], jit_compile=True)
    outputs = model.predict(x, batch_size=256, verbose=0).astype("float32")
    best = outputs.argmax(axis=1)
    logs = logs_of(model, x, best, batch_size=256)
    assert logs == close({"mrr": 1, "hit_rate_at_1": 1, "coverage_at_1": len(set(best)) / classes})


@only_on("torch")
def test_half_floats_that_inductor_computes_rank_as_its_outputs_do():
    import torch

    x, scale, shift = torch.tensor(RNG.standard_normal((3, 256, 300))).bfloat16()
    outputs = torch.compile(lambda: x * scale + shift)()
    best = outputs.float().argsort(descending=True, stable=True)[:, :2]
    metric = ksm.PrecisionAtK(2, ties="index")
    with as_on_an_accelerator():
        torch.compile(lambda: metric.update_state(best, x * scale + shift), fullgraph=True)()
    assert values(metric) == 1


@pytest.mark.parametrize(
    ("policy", "floatx"),
    [("mixed_float16", "float32"), ("mixed_bfloat16", "float32"), ("float16", "float16")],
)
def test_half_precision_in_compile_and_inside_a_layer(policy, floatx):
    class Counting(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.metric = ksm.HitRateAtK(1)

        def call(self, scores):
            self.metric.update_state(LABELS[:1], scores)
            return scores

    scores, labels = np.tile(SCORES, (200, 1)), np.tile(LABELS, 200)
    wanted = evaluate(collection(), y_true=LABELS, y_pred=SCORES)
    with precision(policy, floatx):
        assert logs_of(
            passing_through(metrics=[collection()]), scores, labels, batch_size=2_100
        ) == close(wanted)
        layer = Counting()
        layer.metric.update_state(LABELS[:1], SCORES[:1], 4_097)
        layer(SCORES[:1])
    assert layer.metric.totals()["count"] == 4_098


def masked_model(metric):
    table = np.float32([[9, 0, 0], [0, 9, 0], [0, 0, 9]])
    embedding = keras.layers.Embedding(3, 3, keras.initializers.Constant(table), mask_zero=True)
    model = keras.Sequential([keras.Input((3,), dtype="int32"), embedding])
    model.compile("sgd", no_loss, weighted_metrics=[metric])
    return model


@pytest.mark.parametrize("method", ["direct", "evaluate", "fit"])
def test_a_mask_is_honoured_wherever_a_built_in_gets_it(method):
    tokens, labels = np.int32([[1, 2, 0], [1, 0, 0]]), np.int32([[1, 1, 0], [1, 0, 0]])
    weights = np.float32([[1, 1, 1], [2, 2, 2]])

    def value(metric):
        model = masked_model(metric)
        if method == "direct":
            return float(metric(labels, model(tokens), weights))
        if method == "evaluate":
            return logs_of(model, tokens, labels, sample_weight=weights)[metric.name]
        return model.fit(tokens, labels, sample_weight=weights, verbose=0).history[metric.name][0]

    masked, unmasked = 3 / 4, 8 / 9
    built_in = value(keras.metrics.SparseCategoricalAccuracy())
    delivered = built_in != close(unmasked)
    assert delivered or (BACKEND, method) == ("jax", "fit")
    for metric in (ksm.PrecisionAtK(1), ksm.StreamingAccuracy(from_scores=True)):
        assert value(metric) == close(masked if delivered else unmasked)
    assert value(ksm.PrecisionAtK(1, ignore_class=0)) == close(masked)


def test_several_outputs():
    metrics = [[ksm.HitRateAtK(1), collection("a_")], [ksm.HitRateAtK(1), collection("b_")]]
    other = (LABELS + 1) % 7
    logs = logs_of(passing_through(2, metrics=metrics), SCORES, [LABELS, other])
    wanted = evaluate(collection("a_"), y_true=LABELS, y_pred=SCORES)
    wanted |= evaluate(collection("b_"), y_true=other, y_pred=SCORES)
    wanted |= {
        f"head{n}_hit_rate_at_1": wanted[f"{x}_streaming_accuracy"] for n, x in enumerate("ab")
    }
    assert logs == close(wanted)


@pytest.mark.parametrize(
    ("outputs", "arguments"),
    [
        (2, lambda: {"metrics": [[collection()], [collection()]]}),
        (2, lambda: {"metrics": {"head0": collection(), "head1": collection()}}),
        (1, lambda: {"metrics": [collection()], "weighted_metrics": [collection()]}),
        (1, lambda: {"metrics": [collection(), ksm.NDCGAtK(3, gain="exponential")]}),
    ],
)
def test_logs_that_would_overwrite_each_other_are_refused(outputs, arguments):
    model = passing_through(outputs, **arguments())
    with pytest.raises(ValueError, match="overwrite each other"):
        model.evaluate(SCORES, [LABELS] * 2 if outputs > 1 else LABELS, verbose=0)


def test_callbacks_maximise_in_auto_mode(tmp_path):
    model = passing_through(metrics=[ksm.NDCGAtK(3)])
    callbacks = [
        keras.callbacks.EarlyStopping("val_ndcg_at_3"),
        keras.callbacks.ModelCheckpoint(tmp_path / "m.keras", "val_ndcg_at_3", save_best_only=True),
    ]
    model.fit(SCORES, LABELS, validation_data=(SCORES, LABELS), callbacks=callbacks, verbose=0)
    assert [bool(callback.monitor_op(1.0, 0.0)) for callback in callbacks] == [True, True]


def _label_containers():
    import tensorflow as tf

    lists = [[4, 2], [], [0], [3]]
    multi_hot = np.float32([[i in row for i in range(5)] for row in lists])
    return {
        "padded": ksm.pad_labels(lists),
        "packed": ksm.pack_labels(lists),
        "scipy": scipy.sparse.csr_matrix(multi_hot),
        "sparse multi-hot": tf.sparse.from_dense(multi_hot),
        "ragged": tf.ragged.constant(lists),
        "sparse ids": tf.ragged.constant(lists).to_sparse(),
    }


@pytest.mark.parametrize(
    "form", ["padded", "packed", "scipy", "sparse multi-hot", "ragged", "sparse ids"]
)
def test_which_labels_survive_fit(form):
    """The table in `docs/inputs.md`. Class 0 leads, so padding with it shows."""
    scores, right, padded_with_0 = np.float32([[9, 1, 2, 3, 4]] * 4), 1 / 4, 3 / 4
    asked = "ids" if form in ("ragged", "sparse ids") else None
    model = passing_through(classes=5, metrics=[ksm.PrecisionAtK(1, label_format=asked)])
    history = model.fit(scores, _label_containers()[form], verbose=0, shuffle=False).history
    lost = (form == "ragged" and BACKEND != "tensorflow") or (form, BACKEND) == (
        "sparse ids",
        "torch",
    )
    assert history["precision_at_1"] == [padded_with_0 if lost else right]


@only_on("torch")
@pytest.mark.parametrize("device", [contextlib.nullcontext, as_on_an_accelerator])
def test_one_graph_under_torch_compile_for_changing_batch_sizes(device):
    import torch

    metrics, graphs = collection(), []

    def counting_backend(graph, _):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    step = torch.compile(metrics.__call__, fullgraph=True, backend=counting_backend)
    for rows in (slice(0, 8), slice(8, 13), slice(13, 17), slice(17, 21)):
        with device():
            step(torch.tensor(LABELS[rows]), torch.tensor(SCORES[rows]))
    assert len(graphs) == 2  # One for the first size, and one for any other.
    assert values(metrics) == close(evaluate(collection(), y_true=LABELS, y_pred=SCORES))


@only_on("jax", "tensorflow")
def test_metrics_that_divide_one_sum_by_another_share_their_compiled_result(monkeypatch):
    from keras_stream_metrics._update import results

    assert np.isnan([values(ksm.NDCGAtK(4)) for _ in range(2)]).all()
    assert values(ksm.StreamingAccuracy()) == 0
    monkeypatch.setattr(results, "split_state", None)
    assert evaluate(ksm.PrecisionAtK(7), y_true=LABELS, y_pred=SCORES) == close(1 / 7)


@only_on("jax", "tensorflow")
def test_direct_calls_do_not_retrace_a_shape(monkeypatch):
    from keras_stream_metrics._update import plan

    traces, measure = [], plan.measure_batch
    monkeypatch.setattr(plan, "measure_batch", lambda *x: traces.append(1) or measure(*x))
    for metric in (ksm.F1AtK(6), ksm.F1AtK(6)):
        for _ in range(4):
            metric.update_state(LABELS, SCORES)
    assert len(traces) == 1 + (BACKEND == "tensorflow")  # It first runs op by op.


def test_a_propensity_metric_made_in_a_layers_build():
    class Scoring(keras.layers.Layer):
        def build(self, shape):
            self.metric = ksm.PropensityPrecisionAtK(1, np.arange(1, 8))

        def call(self, scores):
            return scores

    class Ranker(keras.Model):
        def __init__(self):
            super().__init__()
            self.scoring = Scoring()

        def call(self, scores):
            return self.scoring(scores)

        def compute_metrics(self, x, y, y_pred, sample_weight=None):
            self.scoring.metric.update_state(y, y_pred)
            return self.get_metrics_result()

    model = Ranker()
    model.compile(loss=no_loss)
    scores = RNG.permutation(28).reshape(4, 7).astype("float32")
    assert logs_of(model, scores, scores.argmax(1)) == {"psp_at_1": 1}
    fresh = ksm.PropensityPrecisionAtK(1, np.arange(1, 8))
    assert evaluate(fresh, y_true=scores.argmax(1), y_pred=scores) == 1


def test_a_metric_in_a_layer_of_a_functional_model():
    """Its batch size is unknown as the model is built, which on JAX is a symbol."""

    class Counting(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.metric = collection()

        def call(self, scores):
            self.metric.update_state(keras.ops.argmax(scores, axis=1), scores)
            return scores

    layer = Counting()
    keras.Sequential([keras.Input((7,)), layer])(np.eye(7, dtype="float32"))
    assert values(layer.metric)["mrr"] == 1


def read_bibtex(part):
    rows = (
        shared_path(f"data/bibtex/bibtex-{part}.arff").read_text().split("@data")[1].split("}")[:-1]
    )
    dense = np.zeros((len(rows), 1_836 + 159), "float32")
    for dense_row, row in zip(dense, rows, strict=True):
        dense_row[[int(entry.split()[0]) for entry in row.strip().lstrip("{").split(",")]] = 1
    return dense[:, :1_836], dense[:, 1_836:]


@slow_on("jax", "tensorflow")
@pytest.mark.optimized
def test_a_tagger_on_bibtex():
    keras.utils.set_random_seed(0)
    (x, y), (test_x, test_y) = read_bibtex("train"), read_bibtex("test")
    model = keras.Sequential(
        [
            keras.Input((1_836,)),
            keras.layers.Dropout(0.3),
            keras.layers.Dense(159, bias_initializer=keras.initializers.Constant(-5)),
        ]
    )
    metrics = ksm.MetricCollection(["precision@1", "precision@3", "precision@5", "ndcg@5"])
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-2), loss, metrics=[metrics])
    model.fit(x, y, batch_size=128, epochs=6, verbose=0)
    logs = logs_of(model, test_x, test_y, batch_size=503)
    order = np.argsort(-model.predict(test_x, batch_size=503, verbose=0), kind="stable")
    for k in (1, 3, 5):
        assert logs[f"precision_at_{k}"] == close(
            np.take_along_axis(test_y, order[:, :k], 1).mean()
        )
    assert 0.55 < logs["precision_at_1"] < 0.68
