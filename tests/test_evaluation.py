"""`evaluate`, `compare`, their tables and the callback."""

import html.parser
import pickle
from unittest import mock

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats

import keras_stream_metrics as ksm
from keras_stream_metrics._evaluation import run
from keras_stream_metrics._ranking import embedded

from . import reference
from .support import (
    as_batch,
    close,
    evaluate,
    everything,
    expected,
    only_on,
    passing_through,
    random_rows,
    slow_on,
)

CLASSES = 11
ROWS = random_rows(0, 13, CLASSES, levels=6, graded=True)
GROUPS = [("a", 1), None, "z"] * 4 + ["z"]


@slow_on("jax")
@pytest.mark.parametrize("form", ["packed", pytest.param("dense", marks=only_on("torch"))])
def test_every_metric_by_group_in_batches(form):
    metrics, batch = everything(CLASSES), as_batch(ROWS, form)
    metrics.metrics[0].update_state([0], [np.arange(CLASSES, dtype=float)])
    before = pickle.dumps(metrics)
    report = ksm.evaluate(metrics, **batch, groups=GROUPS, batch_size=5)
    assert dict(report) == expected(metrics, ROWS)
    assert list(report.by_group) == [("a", 1), None, "z"]
    for label, part in report.by_group.items():
        own = [row for row, group in zip(ROWS, GROUPS, strict=True) if group == label]
        assert dict(part) == expected(metrics, own)
    assert pickle.dumps(metrics) == before
    assert pickle.loads(pickle.dumps(report)) == report


@only_on("torch")
def test_intervals_and_rows_are_those_of_the_metrics():
    names, batch = ["precision@2", "dcg@3", "mean_rank", "coverage@1"], as_batch(ROWS, "packed")
    batch["sample_weight"][5] = 0
    report = ksm.evaluate(names, **batch, batch_size=4)
    metrics = ksm.MetricCollection(names[:3], uncertainty=True)
    metrics.update_state(**batch)
    for name, interval in metrics.confidence_interval().items():
        assert report.intervals[name] == close(interval, 1e-5)
    assert np.isnan(report.intervals["coverage_at_1"]).all()
    assert list(report.rows.values()) == [12, 11, 11, 11]
    assert type(report["Precision@2"]) is float


@only_on("torch")
@pytest.mark.parametrize("batch_size", [None, 1, 3])
@pytest.mark.parametrize(
    "form",
    ["lists", "column", "matrices", "tensors", "shared mask", "shared ids", "retrieved", "axis"],
)
def test_every_form_is_cut_into_batches(form, batch_size):
    rows = random_rows(1, CLASSES, CLASSES, excluded=3)  # As many rows as classes.
    batch, metric = as_batch(rows), ksm.NDCGAtK(3)
    lists = {"y_true": [list(x.grades) for x in rows], "exclude": [set(x.excluded) for x in rows]}
    if form in ("lists", "column"):
        batch |= {name: pd.Series(x) if form == "column" else x for name, x in lists.items()}
    elif form == "matrices":
        hot = {x: (batch[x][:, :, None] == np.arange(CLASSES)).any(axis=1) for x in lists}
        batch |= {name: scipy.sparse.coo_matrix(x) for name, x in hot.items()}
    elif form == "tensors":
        batch = {name: keras.ops.convert_to_tensor(x) for name, x in batch.items()}
    elif form.startswith("shared"):
        batch["exclude"] = np.arange(CLASSES) < 3 if form == "shared mask" else [[0, 1, 2]]
        batch["sample_weight"] = 2.0
    elif form == "retrieved":
        metric = ksm.NDCGAtK(3, prediction_format="ids")
        batch["y_pred"] = [x[: 7 + n % 3] for n, x in enumerate(np.argsort(-batch["y_pred"]))]
    else:
        metric, scores = ksm.NDCGAtK(3, axis=1), np.stack([batch["y_pred"], -batch["y_pred"]], 2)
        batch = {"y_true": batch["y_true"][:, :2], "y_pred": scores, "sample_weight": np.arange(11)}
    found = ksm.evaluate(metric, **batch, batch_size=batch_size)["ndcg_at_3"]
    assert found == close(evaluate(metric, batch))


@only_on("torch")
def test_groups_of_sequences_and_of_their_steps():
    labels = np.int32([[0, 1, -100], [1, 1, 0], [0, 0, 0]])
    scores = np.broadcast_to(np.float32([2, 1]), (3, 3, 2))
    for groups, wanted in [
        (["x", "y", "x"], {"x": 4 / 5, "y": 1 / 3}),
        (np.broadcast_to(np.arange(3), (3, 3)), {0: 2 / 3, 1: 1 / 3, 2: 1}),
    ]:
        report = ksm.evaluate("hit_rate@1", labels, scores, groups=groups, batch_size=2)
        assert {x: own["hit_rate_at_1"] for x, own in report.by_group.items()} == close(wanted)


class Doubled(ksm.HitRateAtK):
    def result(self):
        return 2 * super().result()


def test_subclasses_other_metrics_and_plain_accuracy():
    labels, scores = np.int32([0, 1, 1, 0, 0]), np.float32([[2, 1]] * 5)
    metrics = [Doubled(1), keras.metrics.SparseCategoricalAccuracy(name="keras"), "mrr"]
    options = {"groups": list("aabbb"), "sample_weight": [1, 3, 1, 1, 2], "batch_size": 3}
    report = ksm.evaluate(metrics, labels, scores, **options)
    found = [list(x.values()) for x in (report, *report.by_group.values())]
    assert found == [[1, 0.5, 0.75], [0.5, 0.25, 0.625], [1.5, 0.75, 0.875]]
    assert list(report.rows.values()) == [None, None, 5]

    report = ksm.evaluate("streaming_accuracy", list("xyyxx"), list("xxxxx"), **options)
    found = [(x["streaming_accuracy"], *x.rows.values()) for x in (report, report.by_group["a"])]
    assert found == [(0.5, 5), (0.25, 2)]


@only_on("torch")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_pred": [[1.0, np.nan]] * 3}, "`mrr` cannot be computed. It saw: 3 rows with a NaN"),
        ({"y_true": [0, 1, 2]}, "1 row with a label past the last class"),
        ({"y_true": [0, 1]}, "`y_true` must have an entry for each of the rows"),
        ({"sample_weight": [1, 1]}, "`sample_weight` must have an entry for each"),
        ({"sample_weight": [1, -1, 1]}, "1 row with a negative"),
        ({"groups": [1, 2]}, "`groups` must have a label for each"),
        ({"groups": [1, np.nan, 2]}, "`groups` has a missing value in row 1"),
        ({"y_pred": {"old": np.ones((3, 2))}}, "use `ksm.compare`"),
        ({"y_pred": np.ones(3)}, "at least two classes"),
        ({"metrics": ksm.RecallAtK(1, axis=0)}, "Transpose the inputs"),
        ({"metrics": "streaming_accuracy", "y_pred": [0.2, 0.9, 0.4]}, "threshold=0.5"),
        ({"batch_size": 0}, "`batch_size` must be"),
    ],
)
def test_bad_input_raises(arguments, message):
    good = {"metrics": "mrr", "y_true": [0, 1, 0], "y_pred": np.ones((3, 2)), "batch_size": 2}
    with pytest.raises(ValueError, match=message):
        ksm.evaluate(**good | arguments)


@only_on("torch")
def test_no_rows_and_progress(capsys, monkeypatch):
    report = ksm.evaluate("mrr", np.zeros(0, int), np.zeros((0, 3)), verbose=1)
    assert (np.isnan(report["mrr"]), report.rows["mrr"]) == (True, 0)
    for verbose, seconds, shows in [
        ("auto", 99, False),
        ("auto", 0, True),
        (0, 0, False),
        (1, 99, True),
    ]:
        monkeypatch.setattr(run, "_SECONDS_BEFORE_PROGRESS", seconds)
        ksm.evaluate("mrr", [0] * 9, np.eye(9), batch_size=2, verbose=verbose)
        assert ("9/9" in capsys.readouterr().out) == shows


def three_models(rows=200):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 20, (rows, 2))
    labels[:5], labels[5:80, 1] = -1, -1
    hot = (labels[:, :, None] == np.arange(20)).any(axis=1)
    skills = {"old": 1.0, "same": 1.1, "new": 1.6}
    return labels, {name: rng.standard_normal(hot.shape) + x * hot for name, x in skills.items()}


@only_on("torch")
@pytest.mark.parametrize("weighted", [False, True])
def test_p_values_are_scipys_with_holms_correction(weighted):
    labels, models = three_models()
    weights, groups = np.arange(200) % 4 if weighted else np.ones(200), np.arange(200) // 150
    pooled = ksm.RecallAtK(3, average="micro")
    metrics = ksm.MetricCollection(["ndcg@5", "precision@2", "auc", pooled, ksm.CoverageAtK(1, 20)])
    options = {"sample_weight": weights if weighted else None, "groups": groups, "batch_size": 64}
    table = ksm.compare(metrics, labels, models, **options)
    rows = {model: metrics.per_row(labels, x) for model, x in models.items()}
    for part, own in [(table, weights > 0), (table.by_group[1], (weights > 0) & (groups == 1))]:
        assert list(part.p_values) == ["same", "new"]
        assert list(part.p_values["new"]) == ["ndcg_at_5", "precision_at_2", "auc"]
        for name in part.p_values["new"]:
            old, same, new = ((x[name] * weights)[own] for x in rows.values())
            same, new = (
                scipy.stats.ttest_rel(x, old, nan_policy="omit").pvalue for x in (same, new)
            )
            assert new < same
            wanted = {"same": min(1, max(same, 2 * new)), "new": min(1, 2 * new)}
            assert {x: p[name] for x, p in part.p_values.items()} == pytest.approx(wanted, rel=1e-5)
    assert table["new"] == ksm.evaluate(metrics, labels, models["new"], **options)


@only_on("torch")
def test_comparing_identical_models_plain_predictions_and_a_bad_one():
    labels, models = three_models()
    table = ksm.compare("mrr", labels, {"a": models["old"], "b": models["old"]})
    assert table.p_values == {"b": {"mrr": 1}}
    right = np.arange(40) % 2, np.arange(40) % 5 > 0
    table = ksm.compare("streaming_accuracy", [1] * 40, dict(enumerate(right)), batch_size=7)
    wanted = scipy.stats.ttest_rel(*np.float64(right)).pvalue
    assert table.p_values[1]["streaming_accuracy"] == close(wanted)
    with pytest.raises(ValueError, match=r"For the model 'b'.* NaN"):
        ksm.compare("mrr", labels, {"a": models["old"], "b": models["old"] * np.nan})
    with pytest.raises(ValueError, match=r"use `ksm.evaluate`"):
        ksm.compare("mrr", labels, models["old"])


@only_on("torch")
def test_groups_and_metrics_on_embeddings_take_one_pass_for_each_model():
    rng = np.random.default_rng(0)
    queries, *tables = (rng.integers(-3, 4, (n, 4)).astype("float32") for n in (30, 900, 900))
    names = ["ndcg@10", "mrr", "auc", "coverage@5", "map@r"]
    labels, groups = rng.integers(0, 900, (30, 3)), np.arange(30) % 7
    with mock.patch.object(embedded, "scan", wraps=embedded.scan) as scan:
        scores = {n: ksm.EmbeddingScores(queries, x) for n, x in enumerate(tables)}
        table = ksm.compare(names, labels, scores, groups=groups)
    assert scan.call_count == 2
    own = groups == 3
    assert table.by_group[3][1] == close(
        dict(ksm.evaluate(names, labels[own], queries[own] @ tables[1].T))
    )


@only_on("torch")
def test_the_tables_and_the_plot():
    labels, models = three_models()
    odd = "_<b>$x$</b>\x1b[2J"
    table = ksm.compare(["ndcg@1", "ndcg@5"], labels, {"old": models["old"], odd: models["new"]})
    lines = str(table).splitlines()
    assert lines[0].split() == [
        "metric",
        "model",
        "value",
        "95%",
        "interval",
        "rows",
        "change",
        "p",
    ]
    low, high = table["old"].intervals["ndcg_at_1"]
    cells = [f"{table['old']['ndcg_at_1']:.4f}", f"{low:.4f}", "to", f"{high:.4f}", "195"]
    assert lines[2].split() == ["ndcg_at_1", "old", *cells]
    assert [line.endswith("*") for line in lines[2:6]] == [False, True] * 2
    assert "\x1b" not in str(table)

    parser, tags, texts = html.parser.HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(table._repr_html_())
    assert "b" not in tags
    assert r"_<b>$x$</b>\x1b[2J" in texts

    ax = ksm.plot_at_k(table)
    ax.figure.canvas.draw()
    assert ax.get_legend().get_texts()[1].get_text() == r"_<b>\$x\$</b>\x1b[2J: ndcg"
    assert [list(line.get_ydata()) for line in ax.lines] == [
        list(x.values()) for x in table.values()
    ]
    assert len(ax.collections) == 2
    many = ksm.evaluate("mrr", labels, models["old"], groups=np.arange(200) % 50)
    assert str(many).endswith("20 more groups are in `by_group`.")


@slow_on("tensorflow")
def test_the_callback_sees_each_epochs_weights_and_others_see_its_values(tmp_path):
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    users, labels, seen = np.arange(24), *rng.permutation(48).reshape(2, 24)
    layers = [keras.layers.Embedding(24, 4), keras.layers.Dense(48, use_bias=False)]
    model = keras.Sequential([keras.Input((), dtype="int32"), *layers])
    model.compile(keras.optimizers.Adam(0.1), keras.losses.SparseCategoricalCrossentropy(True))
    wanted, metric = [], ksm.NDCGAtK(5)

    def predict(model):
        queries, kernel = (x.weights[0] for x in model.layers)
        return ksm.EmbeddingScores(queries, keras.ops.transpose(kernel))

    def by_hand(*_):
        scores = np.matmul(*model.get_weights())
        rows = [reference.Row(s, {i: 1}, {j}) for s, i, j in zip(scores, labels, seen, strict=True)]
        wanted.append(reference.value(metric, rows))

    path = str(tmp_path / "{val_ndcg_at_5:.3f}.weights.h5")
    callbacks = [
        ksm.EvaluationCallback(metric, labels, predict, exclude=seen),
        ksm.EvaluationCallback("ndcg@5", labels, predict, exclude=seen, prefix="rare_", every=2),
        keras.callbacks.LambdaCallback(on_epoch_end=by_hand),
        keras.callbacks.ModelCheckpoint(path, save_weights_only=True),
        keras.callbacks.EarlyStopping("val_ndcg_at_5", mode="max", patience=2),
    ]
    history = model.fit(
        users, labels, batch_size=8, epochs=60, callbacks=callbacks, verbose=0
    ).history
    assert history["val_ndcg_at_5"] == close(wanted)
    assert history["rare_ndcg_at_5"] == close(wanted[1::2])
    assert wanted[0] < 0.7 < 0.9 < wanted[-1]
    assert len(wanted) < 60
    assert (tmp_path / f"{wanted[-1]:.3f}.weights.h5").exists()


@only_on("torch")
def test_the_callback_refuses_early_what_it_can():
    with pytest.raises(ValueError, match="must be a function"):
        ksm.EvaluationCallback("mrr", [0], np.ones((1, 2)))
    with pytest.raises(ValueError, match="named like"):
        ksm.EvaluationCallback("mmr", [0], print)
    callback = ksm.EvaluationCallback("mrr", [0], lambda _: np.ones((1, 2)))
    with pytest.raises(ValueError, match="another `prefix`"):
        callback.on_epoch_end(0, {"val_mrr": 1.0})


@only_on("torch")
@pytest.mark.parametrize(
    ("metric", "better"), [(ksm.MeanRank(), 1), (ksm.GiniAtK(1, 2), 1), (ksm.RowAUC(), 3)]
)
def test_callbacks_know_which_way_is_better(metric, better):
    stopping = keras.callbacks.EarlyStopping(f"val_{metric.name}")
    model = passing_through(classes=2, metrics=[metric], run_eagerly=True)
    model.test_on_batch(np.eye(2), np.arange(2))
    stopping.set_model(model)
    for epoch, value in enumerate([2, 1, 3]):
        stopping.on_epoch_end(epoch, {f"val_{metric.name}": value})
    assert stopping.best == better
