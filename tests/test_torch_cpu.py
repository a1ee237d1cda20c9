"""The loops, threads, replays and operator that torch uses on a CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import keras_stream_metrics as ksm

from .support import as_batch, evaluate, everything, expected, only_on, random_rows, values

pytestmark = only_on("torch")


@pytest.mark.parametrize(
    ("dtype", "exclusion"),
    [("float32", None), ("float32", "mask"), ("bfloat16", "columns"), ("float64", "columns")],
)
def test_the_loops_agree_with_a_sort_at_any_size(dtype, exclusion):
    from keras_stream_metrics._backend.torch_cpu.numpy_ops import HOST

    rng = np.random.default_rng(0)
    for _ in range(150):
        rows, width = rng.integers(1, 40), int(2 ** rng.uniform(1, 13))
        k = int(width ** rng.random() ** 0.5 + 0.5)
        levels = [*rng.standard_normal(rng.choice([2, 30, 9_000])), 0.0, -0.0, np.inf, -np.inf]
        scores = rng.choice(levels, (rows, width)).astype(dtype, order=rng.choice(["C", "F"]))
        kept = rng.random(scores.shape) < (rng.random() if exclusion else 1)
        excluded = {"mask": ~kept, "columns": np.where(kept, -1, np.arange(width))}.get(exclusion)
        exact = scores.astype("float64")
        demoted = np.where(kept, exact, -np.inf)
        best, columns = HOST.select(scores, excluded, k)
        np.testing.assert_array_equal(columns, np.argsort(-demoted, kind="stable")[:, :k])
        np.testing.assert_array_equal(best.astype("float64"), -np.sort(-demoted)[:, :k])

        limits = rng.integers(-1, width + 1, (rows, 3))
        pivots = np.take_along_axis(exact, rng.integers(0, width, (rows, 3)), 1)
        higher = kept[:, None] & (exact[:, None] > pivots[..., None])
        equal = kept[:, None] & (exact[:, None] == pivots[..., None])
        equal &= np.arange(width) < limits[..., None]
        np.testing.assert_array_equal(
            HOST.count_around(scores, excluded, pivots, limits),
            [0 * limits, higher.sum(-1) * (limits >= 0), equal.sum(-1)],
        )


def test_a_replay_follows_each_batch_down_its_own_branches():
    """One shape, with data that does and does not allow each shortcut."""
    metrics = everything(300, 5, ties="average")
    for seed, (labels, tied) in enumerate([(1, 0), (50, 3), (1, 3), (50, 0)] * 2):
        rows = random_rows(seed, 4, 300, labels, graded=True, excluded=9)
        for row in rows:
            around_k = np.argsort(-row.scores)[4 : 4 + tied]
            row.scores[around_k] = row.scores[around_k[:1]]
        assert evaluate(metrics, as_batch(rows, "packed", width=64)) == expected(metrics, rows)


def test_updates_from_several_threads_do_not_mix():
    def score(seed):
        metrics = ksm.MetricCollection(["ndcg@5", "mrr"])
        rows = random_rows(seed, 24, 50_257)
        return evaluate(metrics, *[as_batch(rows)] * 5), expected(metrics, rows)

    with ThreadPoolExecutor(4) as pool:
        for result, wanted in pool.map(score, range(4)):
            assert result == wanted


def test_an_error_on_one_of_torchs_threads_reaches_the_caller():
    from keras_stream_metrics._backend.torch_cpu import threads

    def task(items):
        if items.stop == 8:
            raise MemoryError

    with pytest.raises(MemoryError):
        threads.share(task, 8, 1)


def test_one_compiled_graph_serves_many_metrics_each_with_its_own_options():
    import torch

    torch.compiler.reset()
    step = torch.compile(lambda m, *batch: m.update_state(*batch), fullgraph=True, backend="eager")
    scores = torch.arange(300.0).flip(0)[None]
    for k in range(1, 13):  # More than torch would recompile for.
        metric = ksm.PrecisionAtK(k)
        step(metric, torch.tensor([0]), scores)
        assert values(metric) == pytest.approx(1 / k)


def test_eight_bit_scores():
    import torch

    scores = torch.tensor([[0.5, 2.0, 1.0]]).to(torch.float8_e4m3fn)
    assert evaluate(ksm.MeanReciprocalRankAtK(3), y_true=[2], y_pred=scores) == 0.5
