"""What an accelerator needs of an update, as far as that can be checked without one."""

import re
import weakref
from unittest import mock

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm
from keras_stream_metrics._backend import ops

from .support import (
    as_batch,
    as_on_an_accelerator,
    compiled_update,
    evaluate,
    expected,
    only_on,
    random_rows,
    values,
    with_ties,
)

FIFTEEN = [
    f"{x}@{k}" for x in ("precision", "recall", "hit_rate", "map", "ndcg") for k in (1, 5, 10)
]


def operations_of(update):
    """The name and the bytes written of each torch operation of a second call, views aside."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    found = []

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            inputs = [x for x in keras.tree.flatten(args) if isinstance(x, torch.Tensor)]
            assert all(x.is_meta for x in inputs), f"{function} takes a tensor from the host"
            if not function.is_view:
                outputs = [x for x in keras.tree.flatten(result) if isinstance(x, torch.Tensor)]
                found.append((str(function), max((x.nbytes for x in outputs), default=0)))
            return result

    update()
    with Recording():
        update()
    return found


@only_on("torch")
@pytest.mark.parametrize(
    ("names", "labels", "most"),
    [
        (["precision@10"], (10,), 90),
        (["hit_rate@5"], (), 65),
        (["ndcg@10"], (), 90),
        (["mrr"], (), 90),
        (["mrr", "mean_rank"], (10,), 220),
        (["streaming_accuracy"], (), 65),
        (FIFTEEN, (10,), 220),
    ],
)
@pytest.mark.parametrize(
    ("rows", "classes", "dtype"), [(8_192, 128_256, "bfloat16"), (256, 50_257, "float32")]
)
def test_an_eager_torch_update_is_few_small_operations(names, labels, most, rows, classes, dtype):
    """On the meta device, reading any value fails."""
    import torch

    with keras.device("meta"):
        options = {"from_scores": True} if names == ["streaming_accuracy"] else {}
        metric = ksm.MetricCollection(names, **options)
        y_true = torch.empty((rows, *labels), dtype=torch.int64, device="meta")
        y_pred = torch.empty((rows, classes), dtype=getattr(torch, dtype), device="meta")
        found = operations_of(lambda: metric.update_state(y_true, y_pred))
    assert len(found) <= most
    assert max(size for _, size in found) <= y_pred.nbytes / 2


@only_on("torch")
@pytest.mark.parametrize("form", ["excluded ids", "excluded mask", "multi-hot", "bool"])
@pytest.mark.parametrize("name", ["recall@10", "ndcg@10"])
def test_exclusions_and_dense_labels_make_no_large_temporary_either(form, name):
    import torch

    with keras.device("meta"):
        metric, scores = (
            ksm.MetricCollection([name]),
            torch.empty(255, 50_257, dtype=torch.bfloat16, device="meta"),
        )
        ids = torch.empty(255, 100, dtype=torch.int64, device="meta")
        labels = {"multi-hot": scores.float(), "bool": scores > 0}.get(form, ids[:, :10])
        exclude = {"excluded ids": ids, "excluded mask": scores > 0}.get(form)
        found = operations_of(lambda: metric.update_state(labels, scores, exclude=exclude))
    assert max(size for _, size in found) <= scores.nbytes / 2


@only_on("torch")
def test_no_form_or_option_makes_torch_read_a_value_or_upload_again():
    import torch

    names = ["mrr", "map", "r_precision", "psndcg@3", "coverage@3", "recall@3"]
    options = {"num_classes": 3_001, "average": "macro", "inverse_propensity": np.ones(3_001)}
    for form in ("ids", "dense", "packed"):
        batch = as_batch(random_rows(0, 4, 3_001, excluded=40), form)
        with keras.device("meta"):
            metric = ksm.MetricCollection(names, **options)
            tensors = {name: torch.as_tensor(x, device="meta") for name, x in batch.items()}
            assert operations_of(lambda metric=metric, tensors=tensors: metric(**tensors))


@only_on("torch")
@pytest.mark.parametrize("is_captured", [False, True])
def test_a_constant_outlives_its_cache_if_a_cuda_graph_reads_it(is_captured):
    with mock.patch.multiple(
        "torch.cuda", is_initialized=lambda: True, is_current_stream_capturing=lambda: is_captured
    ):
        constant = weakref.ref(ops.constant(np.float32, 0.123))
    for other in range(1_000):
        ops.constant(np.float32, other)
    assert (constant() is not None) == is_captured


@only_on("torch")
def test_the_state_may_be_on_another_device_than_the_batch():
    metric = ksm.RecallAtK(1)
    with keras.device("meta"):
        (state,) = metric.stateless_update_state(
            [x.value for x in metric.variables], [0], [[1.0, 0.0]]
        )
    assert state.is_meta


@only_on("jax", "tensorflow")
@pytest.mark.parametrize("form", ["ids", "dense"])
def test_an_accelerators_choices_under_xla_give_the_right_values(form):
    rows = with_ties(random_rows(0, 4, 6_007, labels=20, excluded=5), 1, 5)
    # Its name is no part of a compiled program, but `min_grade` is, and only this test has it.
    metrics = ksm.MetricCollection(["recall@7", "mrr@7", "ndcg@3"], min_grade=0.625)
    with as_on_an_accelerator():
        compiled_update(metrics, "jit" if keras.backend.backend() == "jax" else "xla")(
            **as_batch(rows, form)
        )
    assert values(metrics) == expected(metrics, rows)


@only_on("jax")
@pytest.mark.parametrize(("platform", "k"), [("cuda", 10), ("tpu", 20)])
def test_for_an_accelerator_there_is_no_branch_no_top_k_and_no_sort_of_a_row(platform, k):
    import jax

    metrics = ksm.MetricCollection([f"ndcg@{k}", f"hit_rate@{k}"], min_grade=0.375)
    shapes = (
        jax.ShapeDtypeStruct((512, 20), "int32"),
        jax.ShapeDtypeStruct((512, 128_256), "bfloat16"),
    )
    with as_on_an_accelerator():
        export = jax.export.export(jax.jit(metrics.stateless_update_state), platforms=[platform])
        text = export(metrics.stateless_reset_state(), *shapes).mlir_module()
    # JAX exports a cumulative sum as one operation, with a loop for compilers that lack it.
    text = re.sub(r"func.func private @chlo\.scan\.impl.*?\n  }", "", text, flags=re.DOTALL)
    assert re.findall(r"stablehlo\.(?:case|if|while|custom_call)|chlo\.top_k", text) == []
    assert set(re.findall(r"call @sort\w*\(.*?tensor<512x(\d+)x", text)) == {str(k)}


@only_on("jax")
def test_strict_jax_settings():
    import jax

    rows = random_rows(0, 5, 9)
    metrics = ksm.MetricCollection(["map@4", "mrr"], min_grade=0.875)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert evaluate(metrics, as_batch(rows)) == expected(metrics, rows)


@only_on("tensorflow")
@pytest.mark.parametrize("compiler", ["graph", "unknown batch"])
def test_no_xla_under_op_determinism(compiler):
    import tensorflow as tf
    from tensorflow.python.framework import config

    rows, metrics = random_rows(0, 5, 3_001), ksm.MetricCollection(["ndcg@6", "mrr"])
    batch = as_batch(rows)
    specs = {
        name: tf.TensorSpec([None if "unknown" in compiler else 5, *x.shape[1:]], x.dtype)
        for name, x in batch.items()
    }

    def traced():
        return tf.function(lambda x: metrics.update_state(**x)).get_concrete_function(specs).graph

    def uses_xla():
        return "_XlaMustCompile" in str(traced().as_graph_def())

    assert uses_xla()
    config.enable_op_determinism()
    try:
        assert not uses_xla()
        compiled_update(metrics, compiler)(**batch)
        with as_on_an_accelerator():  # There, TensorFlow would keep int32 tensors on the host.
            compiled_update(metrics, compiler)(**batch)
            outputs = [x for operation in traced().get_operations() for x in operation.outputs]
        assert [
            x for x in outputs if x.dtype == "int32" and x.shape.rank and x.shape[-1] == 3_001
        ] == []
    finally:
        config.disable_op_determinism()
    assert values(metrics) == expected(metrics, rows)
