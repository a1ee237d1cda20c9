"""Every tuned kernel against `portable.py`, and that against NumPy, on hard rows."""

import contextlib
from unittest import mock

import keras
import numpy as np
import pytest

from keras_stream_metrics._backend import containers, ops, runtime
from keras_stream_metrics._kernels import Exclusion, kernels_for, portable
from keras_stream_metrics._kernels.gains import ProportionalGain, Relevance
from keras_stream_metrics._state import words

from .support import BACKEND, as_on_an_accelerator, hard_rows, only_on, slow_case, slow_on

pytestmark = pytest.mark.optimized
ORDINARY = [
    name for name in hard_rows(100) if name != "subnormal"
]  # XLA's floats take those for 0.


@pytest.fixture(params=["cpu", slow_case("accelerator", on="tensorflow")])
def device(request):
    with as_on_an_accelerator() if request.param == "accelerator" else contextlib.nullcontext():
        yield request.param


def _call(static, _, tensors, __):
    name, tuned, order, _ = static

    def argument(key):
        if key == "excluded":
            return Exclusion(tensors.get("excluded_ids"), tensors.get("excluded_mask"))
        return tensors.get(key) if isinstance(key, str) else key[0]

    kernels = kernels_for(tensors[order[0]]) if tuned else portable
    found = getattr(kernels, name)(*map(argument, order))
    if hasattr(found, "base"):
        return [found.base.reshape(-1).scatter(0, found.indices, found.values).reshape(2, -1)]
    if isinstance(found, dict):
        return [found[key] for key in sorted(found)]
    return [x for x in found if x is not None] if isinstance(found, tuple) else [found]


def run(name, order, tensors, device=None):
    """The kernel of a device, or with none the portable one. A constant stands in a tuple."""
    tensors = {key: runtime.from_host(x) for key, x in tensors.items() if x is not None}
    found = runtime.compile(_call, (name, device is not None, order, device))([], tensors, (0,))
    return [containers.to_numpy(x) for x in found]


def as_ids(x):
    return np.asarray(x, ops.index_dtype)


def exclusion(kind, rows, width):
    rng = np.random.default_rng(1)
    ids = as_ids(rng.integers(-5, width + 5, (1 if kind == "shared" else rows, width // 3)))
    mask = rng.random((len(ids), width)) < 0.3
    mask[0, 4:] |= kind == "mask"
    parts = {
        "excluded_ids": ids * (kind in ("ids", "shared")) - (kind == "mask"),
        "excluded_mask": mask,
    }
    keep = {None: [], "ids": ["excluded_ids"], "mask": ["excluded_mask"], "shared": list(parts)}[
        kind
    ]
    left_out = np.zeros((rows, width), bool) | (mask if "excluded_mask" in keep else False)
    if "excluded_ids" in keep:
        left_out |= np.array([np.isin(np.arange(width), row) for row in ids])
    return {name: parts[name] for name in keep}, left_out


def sorted_by_numpy(scores, left_out, k):
    exact = np.where(left_out, -np.inf, scores.astype("float64"))
    ids = np.argsort(-exact, kind="stable")[:, :k]
    best = np.take_along_axis(exact, ids, 1)
    rising = np.sort(exact)
    below, through = (
        np.array([np.searchsorted(*pair, side) for pair in zip(rising, best, strict=True)])
        for side in ("left", "right")
    )
    return np.where(best > -np.inf, ids, -1), scores.shape[1] - through, through - below


def assert_same_top(found, wanted):
    ids, has_nan, *groups = found
    np.testing.assert_array_equal(ids, wanted[0])
    assert not has_nan.any()
    for mine, theirs in zip(groups, wanted[1:], strict=True):
        np.testing.assert_array_equal(mine[ids >= 0], theirs[ids >= 0])


@slow_on("tensorflow")
@pytest.mark.parametrize(
    ("width", "k", "dtype", "excluded"),
    [
        (40, 40, "float32", "ids"),
        (200, 1, "float16", None),
        (200, 7, "float64", "mask"),
        (4_096, 5, "float32", "shared"),
        (50_257, 10, "float32", None),
        (50_257, 10, "bfloat16", "ids"),
        (20_011, 60, "float32", "mask"),
        (9_001, 200, "float32", None),
        (1_100_003, 3, "float32", None),
    ],
)
def test_top_k(width, k, dtype, excluded, device):
    rows = hard_rows(width)
    scores = np.stack(list(rows.values())).astype("float32").astype(dtype)
    if dtype == "float64":
        scores[0] = 1 + 1e-13 * np.random.default_rng(0).permutation(width)
    parts, left_out = exclusion(excluded, *scores.shape)
    scores[left_out & (np.arange(width) % 7 == 0)] = np.nan
    order, tensors = ("scores", "excluded", (k,), (True,)), {"scores": scores, **parts}
    wanted = sorted_by_numpy(scores, left_out, k)
    assert_same_top(run("top_k", order, tensors, device), wanted)
    if width < 5_000 and dtype != "float64" and device == "cpu":
        plain = [list(rows).index(name) for name in ORDINARY]
        found = run("top_k", order, tensors)
        assert_same_top([x[plain] for x in found], [x[plain] for x in wanted])


@slow_on("tensorflow")
@pytest.mark.parametrize("others", [0, 1, 8, 9])
def test_the_last_group_is_counted_in_blocks_that_were_not_chosen(others, device):
    scores = -np.arange(42 * 50_257, dtype="float32").reshape(42, -1) - 1
    scores[1, np.arange(10 + others) * 2_000 + 5], scores[1, 2_000 * (9 + others) + 6] = 0, 0
    found = run("top_k", ("scores", "excluded", (10,), (True,)), {"scores": scores}, device)
    assert found[3][:, -1].tolist() == [1, 11 + others, *[1] * 40]


@pytest.mark.parametrize("width", [100, 50_257])
def test_one_nan_is_found_wherever_it_is(width, device):
    """Of either sign, behind k blocks of +inf, and in the columns left over."""
    scores = np.zeros((14, width), "float32")
    scores[:, : width // 2] = np.inf
    columns = np.linspace(0, width - 1, 13).astype(int)
    scores[np.arange(13), columns] = np.copysign(np.nan, columns % 2 - 0.5)
    ids, has_nan = run("top_k", ("scores", "excluded", (10,), (False,)), {"scores": scores}, device)
    assert has_nan.tolist() == [True] * 13 + [False]
    assert ((ids >= -1) & (ids < width)).all()
    tensors = {"scores": scores, "pivots": scores[:, 1:2], "ids": as_ids(np.ones((14, 1)))}
    order = ("scores", "excluded", "pivots", "ids", (10,), (False,))
    assert run("count_ahead", order, tensors, device)[0].tolist() == has_nan.tolist()


@pytest.mark.skipif(BACKEND == "tensorflow", reason="the same code as on JAX")
def test_a_top_k_that_breaks_ties_the_other_way_changes_nothing():
    """torch promises no order among equal values, and so neither does Keras."""
    top_k = keras.ops.top_k

    def backwards(x, k, sorted=True):
        values, places = top_k(keras.ops.flip(x, -1), k)
        return values, x.shape[-1] - 1 - places

    scores = np.stack([hard_rows(4_001)[name] for name in ORDINARY]).astype("float32")
    wanted = sorted_by_numpy(scores, False, 6)
    order = ("scores", "excluded", (6,), (True,))
    with mock.patch.object(keras.ops, "top_k", backwards):
        assert_same_top(run("top_k", order, {"scores": scores}), wanted)
    if BACKEND == "torch":
        import torch

        def method(x, k, sorted=True):
            values, places = torch.topk(x.flip(-1), k)
            return torch.return_types.topk((values, x.shape[-1] - 1 - places))

        with mock.patch.object(torch.Tensor, "topk", method), as_on_an_accelerator():
            ids = as_ids(wanted[0].clip(0))
            tensors = {"scores": scores, "pivots": np.take_along_axis(scores, ids, 1), "ids": ids}
            found = run(
                "count_ahead",
                ("scores", "excluded", "pivots", "ids", (6,), (True,)),
                tensors,
                "hostile",
            )
        assert_same_top([wanted[0], *found], wanted)


@pytest.mark.parametrize(
    ("width", "items", "k", "ties", "dtype", "excluded"),
    [
        (300, 1, 300, False, "float16", None),
        (3_001, 3, 3_001, True, "bfloat16", "ids"),
        (3_001, 20, 9, False, "float32", "mask"),
        (20_011, 6, 9, True, "bfloat16", "ids"),
        (701, 40, 50, True, "float32", "shared"),
    ],
)
def test_count_ahead(width, items, k, ties, dtype, excluded, device):
    scores = np.stack([hard_rows(width)[name] for name in ORDINARY]).astype("float32").astype(dtype)
    parts, left_out = exclusion(excluded, *scores.shape)
    ids = as_ids(np.random.default_rng(0).integers(0, width, (len(scores), items)))
    ids[:, ::2] = sorted_by_numpy(scores, left_out, 2 * items)[0][:, : 2 * items : 4].clip(0)
    pivots = np.take_along_axis(scores, ids, 1)
    known = ~np.take_along_axis(left_out, ids, 1) & (pivots > -np.inf)
    known[:, 12:19] = False
    tensors = {"scores": scores, "pivots": pivots, "ids": np.where(known, ids, -1), **parts}
    order = ("scores", "excluded", "pivots", "ids", (k,), (ties,))
    found, wanted = (run("count_ahead", order, tensors, x) for x in (device, None))
    assert not found[0].any()
    np.testing.assert_array_equal(found[1].clip(max=k)[known], wanted[1].clip(max=k)[known])
    np.testing.assert_array_equal(*(x[-1][known & (wanted[1] < k)] for x in (found, wanted)))
    higher = (scores[:, None] > pivots[:, :, None]) & ~left_out[:, None]
    assert not ties or (wanted[1] == higher.sum(-1))[known].all()


@only_on("jax")
@pytest.mark.parametrize(("ties", "dtype"), [(False, "float32"), (True, "bfloat16")])
def test_counting_by_floats_as_on_a_gpu(ties, dtype):
    with mock.patch.object(ops, "if_floats_compare_exactly", side_effect=lambda x, _: x()) as used:
        test_count_ahead(1_001, 3, 1_001, ties, dtype, "ids", "gpu")
        test_one_nan_is_found_wherever_it_is(100, f"gpu, {dtype}")
    assert used.call_count == 2


@pytest.mark.parametrize(("size", "excluded"), [(32, None), (256, "shared")])
def test_block_peaks(size, excluded, device):
    scores = np.stack([hard_rows(1_024)[name] for name in ORDINARY]).astype("float32")
    scores[0, 300], scores[1, :256], scores[1, 5] = -np.nan, np.inf, np.nan
    tensors = {"scores": scores, **exclusion(excluded, *scores.shape)[0]}
    order = ("scores", "excluded", (size,))
    found, wanted = (run("block_peaks", order, tensors, x) for x in (device, None))
    np.testing.assert_array_equal(found[0], wanted[0])
    np.testing.assert_array_equal(*(x[1][~np.isnan(wanted[0])] for x in (found, wanted)))


@pytest.mark.parametrize("width", [5, 40, 150])
@pytest.mark.parametrize("graded", [False, True])
def test_match_and_find_repeats(width, graded, device):
    rng = np.random.default_rng(0)
    labels, ids = as_ids(rng.integers(-3, width, (2, 6, width)) * 1_000_003)
    grades = rng.integers(0, 4, labels.shape).astype("float32") if graded else None
    tensors = {"labels": labels, "grades": grades, "ids": ids}
    for name, order in [
        ("match", ("labels", "grades", "ids")),
        ("find_repeats", ("labels", "grades")),
    ]:
        (found,), (wanted,) = (run(name, order, tensors, x) for x in (device, None))
        real = labels >= 0 if name == "find_repeats" else ...
        np.testing.assert_array_equal(found[real], wanted[real])
        assert 0 < np.count_nonzero(wanted) < wanted.size


def test_summarize_ids(device):
    lists = [
        [2, 0, 0, -1, -1],
        [0, 0, 3, 0, 4],
        [-1, 1, 0, 0, 0],
        [0] * 5,
        [-1] * 5,
        [0, 7, 0, 0, 1],
    ]
    wanted = [[2, 4, 1, 0, -1, 7], [3, 5, 6, 5, 0, 5], [2, 3, 3, 5, 0, 3], [2, 2, 3, 5, 0, 0]]
    for kernels in (device, None):
        found = run("summarize_ids", ("ids",), {"ids": as_ids(lists)}, kernels)
        assert [x.tolist() for x in found] == wanted


@pytest.mark.parametrize(
    ("kind", "excluded"), [("float32", None), ("float16", "ids"), ("bool", "mask"), ("int32", None)]
)
def test_summarize_grades(kind, excluded, device):
    grades = np.random.default_rng(0).integers(-2, 4, (5, 700)).astype(kind)
    grades[1], grades[2, -1], grades[3, 77] = 1, *((np.nan, -np.inf) if "float" in kind else (0, 0))
    tensors = {"grades": grades, **exclusion(excluded, *grades.shape)[0]}
    order = ("grades", "excluded", (1.5 if kind != "bool" else 0.5,))
    found, wanted = (run("summarize_grades", order, tensors, x) for x in (device, None))
    np.testing.assert_array_equal(found[1:], wanted[1:])
    clean = ~np.isnan(wanted[1])
    np.testing.assert_array_equal(found[0][clean], wanted[0][clean])


def by_id(ids, grades):
    return grades * grades * ops.cast(ids % 3, "float32")


TAILS = [
    ("bool", None, Relevance(0.5)),
    ("int32", "ids", Relevance(2)),
    ("float32", "mask", ProportionalGain()),
    ("float16", "shared", by_id),
]


def tails(kind, excluded, gain):
    """Each row's best item is its last, but for the first row, which has none. And the sums."""
    scores = np.stack([hard_rows(701)[name] for name in ORDINARY]).astype("float32")
    grades = np.random.default_rng(0).integers(-2, 4, scores.shape).astype(kind)
    parts, left_out = exclusion(excluded, *scores.shape)
    scores[0], last, ids = 1, as_ids(scores.argmax(1)[:, None]), np.arange(701)
    last[0] = -1
    in_tail = (scores == scores.max(1)[:, None]) & (ids > last) & (last >= 0) & ~left_out
    own = grades.clip(0) * in_tail
    gains = own >= gain.min_grade if isinstance(gain, Relevance) else own
    sums = (own * own * (ids % 3) if gain is by_id else gains).sum(1, "float64", keepdims=True)
    return {"grades": grades, "scores": scores, "last": last, **parts}, sums.tolist()


@pytest.mark.parametrize(("kind", "excluded", "gain"), TAILS)
def test_sum_tail(kind, excluded, gain, device):
    tensors, wanted = tails(kind, excluded, gain)
    for kernels in (device, None):
        (found,) = run(
            "sum_tail", ("grades", "excluded", "scores", "last", (gain,)), tensors, kernels
        )
        assert found.tolist() == wanted


@pytest.mark.parametrize(
    ("kinds", "weighted", "ignored"),
    [
        (("float32", "float32"), True, 2),
        (("int32", "int8"), False, None),
        (("float32", "bool"), False, -1),
    ],
)
def test_sum_elements(kinds, weighted, ignored, device):
    rng = np.random.default_rng(0)
    values = rng.choice([0, 1, 2, 0.5, np.nan], (2, 4, 1_000))
    predictions, labels = (
        (x if "float" in kind else np.nan_to_num(x)).astype(kind)
        for x, kind in zip(values, kinds, strict=True)
    )
    tensors = {"predictions": predictions, "labels": labels}
    tensors["right"] = predictions == labels if "bool" in kinds else None
    tensors["weights"] = (
        rng.choice([0, 0.1, 3, 1e4], labels.shape).astype("float32") if weighted else None
    )
    order = (*tensors, (ignored,))
    found, wanted = (run("sum_elements", order, tensors, x) for x in (device, None))
    np.testing.assert_allclose(found, wanted, rtol=1e-6)


@pytest.mark.parametrize(("rows", "whole"), [(7, True), (7, False), (3_000, True), (20_011, False)])
def test_add_rows(rows, whole, device):
    values = np.random.default_rng(0).integers(-9, 99, (3, rows)).astype("float32")
    values[0, 0] *= 1 if whole else 2.0**30
    start, source = np.float64([2**36, 1, 0, 5]), (2, 0, -1, 2)
    tensors = {"values": values, "state": words.from_float64(start)}
    sums = np.append(values.sum(axis=1, dtype="float64"), 0)
    for kernels in (device, None):
        (found,) = run("add_rows", ("state", "values", (source,), (whole,)), tensors, kernels)
        assert found.sum(axis=0, dtype="float64").tolist() == (start + sums[list(source)]).tolist()


@pytest.mark.parametrize("size", [9, 100_003])
def test_segment_add(size, device):
    rng = np.random.default_rng(0)
    ids, values = as_ids(rng.integers(size - 9, size, (6, 4))), rng.random((6, 4), "float32")
    start = rng.integers(0, 2**20, size).astype("float64")
    tensors = {"state": words.from_float64(start), "ids": ids, "values": values}
    wanted = start + np.bincount(ids.ravel(), values.ravel(), size)
    for kernels in (device, None):
        (found,) = run("segment_add", tuple(tensors), tensors, kernels)
        np.testing.assert_allclose(found.sum(axis=0, dtype="float64"), wanted, rtol=1e-11)
