"""JAX on two devices, or in two processes when given a rank and a port."""

import re
import sys

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

if len(sys.argv) > 1:
    jax.distributed.initialize(f"localhost:{sys.argv[2]}", 2, int(sys.argv[1]))
else:
    jax.config.update("jax_num_cpu_devices", 2)

import keras

import keras_stream_metrics as ksm

from ..support import close, evaluate
from . import common


def placed(arrays, mesh, *axes):
    def place(x):
        sharding = NamedSharding(mesh, PartitionSpec(*axes[: np.ndim(x)]))
        return jax.make_array_from_callback(np.shape(x), sharding, np.asarray(x).__getitem__)

    return [place(x) for x in arrays]


def sharded_loop(metrics, axis_type, *axes):
    """The state after a hand-sharded step, and its compiled program."""
    mesh = jax.make_mesh((2,), ("x",), axis_types=(axis_type,))
    labels, scores, weights = common.part(0, 12)
    labels, weights = placed([labels, weights], mesh, *axes[:1])
    arguments = (
        placed(metrics.stateless_reset_state(), mesh),
        labels,
        *placed([scores], mesh, *axes),
        weights,
    )
    program = jax.jit(metrics.stateless_update_state).lower(*arguments).compile()
    return program(*arguments), program.as_text()


def assert_only_sums_travel(program):
    assert "all-reduce" in program
    moved = re.findall(r"\S+ (?:all-gather|all-to-all|collective-permute)(?:-start)?\(", program)
    assert not moved, moved


def sharded_items():
    """No tensor that moves between devices is as large as a shard's part of a row of scores."""
    rng = np.random.default_rng(0)
    queries, items = (rng.integers(-3, 4, (n, 6)).astype("float32") for n in (5, 80_002))
    labels = np.argsort(-queries @ items.T)[:, :12:3].astype("int32")
    metrics = ksm.MetricCollection(["recall@5", "mrr"])
    wanted = evaluate(
        metrics, y_true=labels, y_pred=queries @ items.T + items[:, 0], exclude=labels[:, :1]
    )
    for axis_type in (AxisType.Auto, AxisType.Explicit):
        mesh = jax.make_mesh((1, 2), ("batch", "model"), axis_types=(axis_type,) * 2)
        table, bias = placed([items, items[:, 0]], mesh, "model")
        scores = ksm.EmbeddingScores(queries, table, bias=bias)
        arguments = metrics.stateless_reset_state(), labels, scores, None, labels[:, :1]
        program = jax.jit(metrics.stateless_update_state).lower(*arguments).compile()
        found = metrics.stateless_result(program(*arguments))
        assert {name: float(x) for name, x in found.items()} == close(wanted)
        moved = re.findall(
            r"= (.*) (?:all-\w+|all-to-all|collective-permute)(?:-start)?\(", program.as_text()
        )
        assert 0 < max(int(x) for x in re.findall(r"\d+", " ".join(moved))) < 20_000, moved


def two_devices():
    sharded_items()
    metrics = common.each_kind()
    state, program = sharded_loop(metrics, AxisType.Auto, "x")
    common.assert_right(metrics, metrics.stateless_result(state))
    assert_only_sums_travel(program)

    # Sequences of half floats, with exclusion and arg-max accuracy.
    metrics = ksm.MetricCollection(["ndcg@5", "streaming_accuracy"], from_scores=True)
    ids = np.zeros((4, 3, 50), "int32")
    batch = [ids[..., 0], np.zeros((4, 3, common.CLASSES), "float16"), np.ones(4), ids + 2]
    batch = placed(batch, jax.make_mesh((2,), ("x",), axis_types=(AxisType.Auto,)), "x")
    step = jax.jit(metrics.stateless_update_state)
    assert_only_sums_travel(step.lower(metrics.stateless_reset_state(), *batch).compile().as_text())

    for platform in ("cuda", "tpu"):
        jax.export.export(step, platforms=[platform])(metrics.stateless_reset_state(), *batch)
    # A Python callback in the program would make every step miss the persistent cache.
    assert "custom_call" not in step.lower(metrics.stateless_reset_state(), *batch).as_text()

    few = ksm.MetricCollection(["coverage@3", "ndcg@3", "mrr"], num_classes=common.CLASSES)
    for axis_type, axes in [(AxisType.Explicit, ["x"]), (AxisType.Auto, [None, "x"])]:
        common.assert_right(few, few.stateless_result(sharded_loop(few, axis_type, *axes)[0]))

    keras.distribution.set_distribution(keras.distribution.DataParallel())
    common.assert_right_through_keras()
    common.assert_keras_cannot_evaluate(rows=7)


def two_processes(rank):
    common.assert_global_result_is_right(rank, lambda metric: metric.update_state)
    # One program over both processes: its state is already global, and is not summed again.
    metrics = ksm.MetricCollection(["precision@3"])
    state, _ = sharded_loop(metrics, AxisType.Auto, "x")
    common.assert_right(metrics, ksm.global_result(metrics, state))
    totals = ksm.global_metric(metrics, state).totals()["precision_at_3"]
    assert sum(totals.values()) == 3 * common.BATCH["sample_weight"].sum()

    keras.distribution.set_distribution(keras.distribution.DataParallel())
    metrics = ksm.MetricCollection(["precision@3"])
    for rows in [(0, 7), (7, 9)] if rank else [(9, 12)]:
        metrics.update_state(*common.part(*rows))
    common.assert_right(metrics, ksm.global_result(metrics))


two_processes(int(sys.argv[1])) if len(sys.argv) > 1 else two_devices()
