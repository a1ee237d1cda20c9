"""Batches in every form, a catalogue of metrics, and each backend's ways to compile."""

import contextlib
import os
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm
from keras_stream_metrics._backend import ops
from keras_stream_metrics._metrics.ranking_metric import BuiltInMetric

from . import reference
from .reference import Row

BACKEND = keras.backend.backend()
HAS_GPU = "cpu" not in str(keras.ops.zeros(1).device).lower()
ROOT = Path(__file__).parent.parent


def only_on(*backends):
    return pytest.mark.skipif(BACKEND not in backends, reason=f"only on {' and '.join(backends)}")


def slow_on(*backends):
    """`make test` leaves it out on these backends, where it takes long to repeat other checks."""
    return pytest.mark.slow(here=BACKEND in backends)


def slow_case(*values, on):
    return pytest.param(*values, marks=slow_on(on))


def compilers(*slow):
    """This backend's ways to compile, of which those named are slow."""
    names = {
        "jax": ["jit"],
        "tensorflow": ["graph", "xla", "unknown batch"],
        "torch": ["torch.compile", AS_ON_AN_ACCELERATOR],
    }
    return [slow_case(x, on=BACKEND) if x in slow else x for x in names.get(BACKEND, [])]


AS_ON_AN_ACCELERATOR = "torch.compile, as on an accelerator"
# On a CPU, a graph of known shapes has XLA compile the same update as "xla" does.
COMPILERS = compilers("xla")


def shared_path(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path


def run_python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=240,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout


def catalogue(classes, k=3, **options):
    """One of every ranking metric, found from the classes, and one for each own option."""
    needs = {
        "num_classes": classes,
        "inverse_propensity": 1 + np.arange(classes + 3) % 5,
        "popularity": np.arange(classes) % 7 - 2.0,
        "k": k,
    }
    makes = []
    for metric_class in BuiltInMetric.by_stem.values():
        fields = metric_class.__dataclass_fields__
        required = {name: x for name, x in needs.items() if name in fields and fields[name].init}
        makes.append((metric_class, required))
        if metric_class._whole_row and "k" in required:
            makes.append((metric_class, {"k": None}))
        for name, choices in {
            "average": ["micro", "macro"],
            "class_id": [1],
            "denominator": ["relevant", "hits"],
            "gain": ["exponential"],
        }.items():
            makes += [(metric_class, required | {name: x}) for x in choices if name in fields]
    metrics = []
    for metric_class, arguments in makes:
        shown = [f"{name}_{x}" for name, x in arguments.items() if name not in list(needs)[:3]]
        try:
            name = "-".join([metric_class.__name__, *shown])
            metrics.append(metric_class(**arguments, **options, name=name))
        except ValueError as error:
            if "`ties`" not in str(error):
                raise
    return metrics


def everything(classes, k=3, **options):
    return ksm.MetricCollection(catalogue(classes, k, **options))


def values(metric):
    """The result as floats. The warning about a NaN has tests of its own."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is NaN until", RuntimeWarning)
        result = metric.result()
        if HAS_GPU:  # There, the first result after an update puts the warning off.
            metric.result()
    return (
        {name: float(x) for name, x in result.items()}
        if isinstance(result, dict)
        else float(result)
    )


def evaluate(metric, *batches, **arguments):
    """The value after the given batches of arguments, or after one batch of keywords."""
    metric.reset_state()
    for batch in batches or [arguments]:
        metric.update_state(**batch)
    return values(metric)


def close(expected, tolerance=2e-6):
    return pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=True)


def expected(collection, rows):
    return close({metric.name: reference.value(metric, rows) for metric in collection.metrics})


def random_rows(seed, count, classes, labels=3, graded=False, excluded=0, levels=None, beyond=0):
    """Weighted rows whose labels lie near the top. The first row has none."""
    rng, rows = np.random.default_rng(seed), []
    for index in range(count):
        scores = rng.integers(0, levels, classes) if levels else rng.standard_normal(classes)
        scores = scores.astype("float32")
        near = np.argsort(-scores + rng.standard_normal(classes) / 2)[: 2 * (labels + excluded)]
        pool = [*near.tolist(), *range(classes, classes + beyond), int(rng.integers(classes))]
        size = labels if index == 1 else rng.integers(1, labels + 1) if index else 0
        ids = rng.permutation(sorted(set(pool)))[:size].tolist()
        grades = {i: float(rng.integers(1, 4)) if graded else 1.0 for i in ids}
        left_out = frozenset(rng.permutation(pool)[: rng.integers(excluded + 1)].tolist())
        rows.append(Row(scores, grades, left_out, float(rng.choice([0.5, 1, 2.25]))))
    return rows


def with_ties(rows, *places):
    """Makes three scores equal from each of these ranks. The reference tries all their orders."""
    for row in rows:
        order = np.argsort(-row.scores)
        for place in places:
            row.scores[order[place : place + 3]] = row.scores[order[place]]
    return rows


def as_batch(rows, form="ids", width=None):
    """The arguments of `update_state`, with labels in the given form."""
    ids, excluded = [list(row.grades) for row in rows], [sorted(row.excluded) for row in rows]
    batch = {
        "y_pred": np.stack([row.scores for row in rows]),
        "sample_weight": np.array([row.weight for row in rows], "float32"),
    }
    if form == "packed":
        packed = ksm.pack_labels(ids, [list(row.grades.values()) for row in rows], excluded)
        extra = 0 if width is None else width - packed.shape[1]
        return batch | {"y_true": np.pad(packed, [(0, 0), (0, extra), (0, 0)], constant_values=-1)}
    if any(excluded):
        batch["exclude"] = ksm.pad_labels(excluded)
    if form == "ids":
        return batch | {"y_true": ksm.pad_labels(ids, width)}
    dense = np.zeros(batch["y_pred"].shape, "float32")
    for dense_row, row in zip(dense, rows, strict=True):
        dense_row[list(row.grades)] = list(row.grades.values())
    return batch | {"y_true": dense}


@contextlib.contextmanager
def as_on_an_accelerator(torch_kernels=None):
    """Within this, an update makes an accelerator's choices on CPU tensors.

    On JAX and TensorFlow, only for what is traced within it.
    """
    if BACKEND != "torch":
        with mock.patch.object(ops, "targets_cpu", return_value=False, create=True):
            yield
        return
    from keras_stream_metrics._kernels import torch as kernels

    with (
        mock.patch.object(kernels, "_kernels_of", return_value=torch_kernels or kernels.plain),
        mock.patch.object(ops, "may_branch", return_value=False),
        mock.patch.object(ops, "is_known_at_most", return_value=False),
    ):
        yield


def hard_rows(width, k=10):
    rng = np.random.default_rng(0)
    noise = lambda: rng.standard_normal(width)  # noqa: E731
    ramp = np.arange(width, dtype="float64")

    def planted(base, places, scores):
        base[places] = scores
        return base

    spread = np.linspace(0, width - 1, 3 * k).astype(int)
    return {
        "random": noise(),
        "ties across blocks and the k-th place": planted(noise(), spread, 9.0),
        "ties below better scores": planted(np.round(noise()), spread[-4:], 9.0),
        "a block's second best ties with another's best": planted(
            np.zeros(width), [5, width * 7 // 8, width * 7 // 8 + 1], [1.0, 1.0, 2.0]
        ),
        "all in one block": planted(
            noise(), slice(width // 512 * 256, width // 512 * 256 + 2 * k), 9.0
        ),
        "constant": np.ones(width),
        "rising": ramp,
        "falling": -ramp,
        "best in the leftover columns": planted(noise(), [width - 1, width - 3], [9.0, 9.0]),
        "both infinities": planted(noise(), spread[:6], [np.inf, -np.inf] * 3),
        "almost all -inf": planted(np.full(width, -np.inf), spread[-3:], -1e4),
        "signed zeros": np.where(noise() > 0, 0.0, -0.0),
        "subnormal": planted(np.zeros(width), spread[:5], [1e-44, -1e-44, 3e-44, 2e-44, 1e-44]),
    }


def no_loss(y_true, y_pred):
    return 0 * keras.ops.sum(y_pred, axis=-1)


def passing_through(outputs=1, classes=7, **compile_arguments):
    """A model whose outputs are its input, and stay so under `fit`."""
    inputs = keras.Input((classes,))
    layers = [
        keras.layers.Dense(classes, kernel_initializer="identity", name=f"head{n}")(inputs)
        for n in range(outputs)
    ]
    model = keras.Model(inputs, layers if outputs > 1 else layers[0])
    model.compile("sgd", [no_loss] * outputs if outputs > 1 else no_loss, **compile_arguments)
    return model


def converted(batch, convert, items=None):
    """Each array of the batch, those of embeddings too. `items` may convert what has no rows."""

    def one(x):
        if not isinstance(x, ksm.EmbeddingScores):
            return convert(x)
        (queries, *rest), options = x.tree_flatten()
        rest = [y if y is None else (items or convert)(y) for y in rest]
        return x.tree_unflatten(options, (convert(queries), *rest))

    return {name: one(x) for name, x in batch.items()}


def compiled_update(metric, compiler, torch_backend="aot_eager"):
    """`metric.update_state`, through one compiled function."""
    if compiler == "jit":
        import jax

        step = jax.jit(metric.stateless_update_state)

        def update(**batch):
            state = step([variable.value for variable in metric.variables], **batch)
            for variable, value in zip(metric.variables, state, strict=True):
                variable.assign(value)

        return update
    if compiler.startswith("torch.compile"):
        import torch

        torch.compiler.reset()
        step = torch.compile(metric.update_state, fullgraph=True, backend=torch_backend)

        def update(**batch):
            with as_on_an_accelerator() if "accelerator" in compiler else contextlib.nullcontext():
                step(**converted(batch, torch.as_tensor))

        return update
    import tensorflow as tf

    step = tf.function(lambda batch: metric.update_state(**batch), jit_compile=compiler == "xla")

    def update(**batch):
        tensors = converted(batch, tf.constant)

        def of_unknown_batch(x):
            return tf.TensorSpec([None, *x.shape[1:]][: x.shape.rank], x.dtype)

        specs = converted(tensors, of_unknown_batch, items=tf.TensorSpec.from_tensor)
        (step.get_concrete_function(specs) if compiler == "unknown batch" else step)(tensors)

    return update


def assert_refused(metric, message, *arguments, **keywords):
    """The update raises with that message, and leaves the state alone."""
    for variable in metric.variables:
        variable.assign(np.arange(np.prod(variable.shape)).reshape(variable.shape))
    before = [variable.numpy().copy() for variable in metric.variables]
    with pytest.raises(ValueError, match=message):
        metric.update_state(*arguments, **keywords)
    for variable, value in zip(metric.variables, before, strict=True):
        np.testing.assert_array_equal(variable.numpy(), value)
