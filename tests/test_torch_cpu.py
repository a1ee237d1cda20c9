"""The loops, threads and operators that torch uses on a CPU."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm
from keras_stream_metrics._backend import ops

from .support import (
    as_batch,
    evaluate,
    expected,
    only_on,
    random_rows,
    run_python,
    values,
)
from .test_kernels import assert_same_top, sorted_by_numpy

pytestmark = only_on("torch")


@pytest.fixture(autouse=True)
def on_the_cpu():
    with keras.device("cpu"):
        yield


@pytest.mark.parametrize(
    ("dtype", "excluded"), [("float32", None), ("bfloat16", "ids"), ("float32", "mask")]
)
def test_the_loops_agree_with_a_sort_at_any_size(dtype, excluded):
    import torch

    from keras_stream_metrics._kernels import Exclusion
    from keras_stream_metrics._kernels.torch import cpu, plain

    rng = np.random.default_rng(0)
    for _ in range(150):
        rows, width = rng.integers(1, 40), int(2 ** rng.uniform(1, 13))
        k = int(width ** rng.random() + 0.5)
        levels = [*rng.standard_normal(rng.choice([2, 30, 9_000])), 0.0, -0.0, np.inf, -np.inf]
        scores = torch.tensor(rng.choice(levels, (rows, width)).copy(rng.choice(["C", "F"])))
        scores = scores.to(getattr(torch, dtype))
        out = torch.tensor(rng.random(scores.shape) < (rng.random() if excluded else 0))
        exclusion = {
            "mask": Exclusion(mask=out),
            "ids": Exclusion(torch.where(out, torch.arange(width), -1)),
        }.get(excluded, Exclusion())
        wanted = sorted_by_numpy(scores.double().numpy(), out.numpy(), k)
        for kernels in (cpu, plain):
            ids, has_nan, ahead, tied = kernels.top_k(scores, exclusion, k, True)
            if tied is None:
                ahead, tied = torch.arange(k).expand(ids.shape), torch.ones_like(ids)
            assert_same_top([x.numpy() for x in (ids, has_nan, ahead, tied)], wanted)


def test_updates_from_several_threads_do_not_mix():
    def score(seed):
        metrics = ksm.MetricCollection(["ndcg@5", "mrr"])
        rows = random_rows(seed, 24, 50_257)
        return evaluate(metrics, *[as_batch(rows)] * 5), expected(metrics, rows)

    with ThreadPoolExecutor(4) as pool:
        for result, wanted in pool.map(score, range(4)):
            assert result == wanted


def test_ctrl_c_arrives_as_itself():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    metric, batch = ksm.RecallAtK(10), as_batch(random_rows(0, 200, 50_257))
    metric.update_state(**batch)

    def update_until_interrupted(delay):
        threading.Timer(delay, signal.raise_signal, [signal.SIGINT]).start()
        for _ in range(1_000):
            metric.update_state(**batch)

    for attempt in range(30):
        with pytest.raises(KeyboardInterrupt):
            update_until_interrupted(0.005 + attempt / 10_000)


def test_a_compiled_step_calls_the_loops_as_operators_for_metrics_of_any_options():
    import torch
    from functorch.compile import make_boxed_func
    from torch._dynamo.backends.common import aot_autograd

    calls = []

    def record(graph, _):
        calls.append([str(x.target) for x in graph.graph.nodes if "keras_stream" in str(x.target)])
        return make_boxed_func(graph)

    recording = aot_autograd(fw_compiler=record)
    torch.compiler.reset()
    step = torch.compile(
        lambda m, *batch: m.update_state(*batch), fullgraph=True, backend=recording
    )
    scores = torch.arange(300.0).flip(0)[None]
    for k in (1, 2, 3, 3, 2):  # Like metrics share a graph.
        metric = ksm.PrecisionAtK(k)
        step(metric, torch.tensor([0]), scores)
        assert values(metric) == pytest.approx(1 / k)
    assert calls == [["keras_stream_metrics.count_ahead.default"]] * 3
    torch.compiler.reset()
    metric = ksm.PrecisionAtK(40)  # So many labels are selected, and matched by a loop too.
    step(metric, 2 * torch.arange(40)[None], scores)
    assert values(metric) == pytest.approx(0.5)
    assert {f"keras_stream_metrics.{x}.default" for x in ("top_k", "match")} <= set(calls[-1])


def test_without_numba_the_plain_kernels_run():
    script = "import sys; sys.modules['numba'] = None; import keras_stream_metrics as ksm; "
    assert (
        run_python("-c", script + "print(float(ksm.HitRateAtK(1)([0], [[1.0, 1.0]])))") == "0.5\n"
    )


@pytest.mark.parametrize("can_write", [True, False])
def test_a_loop_is_compiled_once_if_it_can_be_kept_on_disk(can_write, tmp_path, monkeypatch):
    import numba

    from keras_stream_metrics._kernels.torch import loops

    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / ("x" if can_write else "file/x")))
    assert [loops.block_peaks.__wrapped__(False).cache_hits for _ in range(2)] == [0, can_write]


@pytest.mark.parametrize("dtype", ["bfloat16", "bool"])
def test_a_large_tensor_is_transposed_in_strips(dtype):
    import torch

    x = (torch.arange(2 * 5_003 * 117).view(2, 5_003, 9, 13) % 251).to(getattr(torch, dtype))
    found = ops.with_axis_last(x, 1)
    assert found.is_contiguous()
    assert torch.equal(found, x.movedim(1, -1))


@pytest.mark.parametrize("rows", [3, 5_000])
def test_extremes_of_int64_rows(rows):
    import torch

    ids = torch.randint(-(2**40), 2**40, (rows, 7), generator=torch.manual_seed(0))
    assert torch.equal(ops.min(ids, axis=1), ids.amin(1))
    assert torch.equal(ops.max(ids, axis=1, keepdims=True), ids.amax(1, keepdim=True))
