"""The Triton kernels: on a GPU if there is one, and otherwise in Triton's interpreter.

`make test-triton` chooses between them and runs this file.
"""

import os
from unittest import mock

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm
from keras_stream_metrics._backend import ops
from keras_stream_metrics._kernels import Exclusion, portable

from .support import (
    ROOT,
    as_batch,
    as_on_an_accelerator,
    close,
    compiled_update,
    evaluate,
    expected,
    hard_rows,
    only_on,
    random_rows,
    run_python,
    slow_case,
    values,
    with_ties,
)
from .test_accelerators import FIFTEEN, operations_of
from .test_embeddings import whole_numbers
from .test_kernels import TAILS, assert_same_top, exclusion, sorted_by_numpy, tails

pytestmark = only_on("torch")
torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if "TRITON_INTERPRET" not in os.environ:
    pytest.skip("`make test-triton` runs these", allow_module_level=True)
pytest.importorskip("triton", reason="Triton is built for Linux alone")


@pytest.fixture
def gpu():
    from keras_stream_metrics._kernels.torch import gpu

    with as_on_an_accelerator(gpu):
        yield gpu


def on_device(width, dtype, excluded, layout):
    """Hard rows with NaN for some excluded scores, their exclusion, and both as NumPy has them."""
    scores = torch.tensor(np.stack(list(hard_rows(width).values()))).to(DEVICE, dtype)
    parts, left_out = exclusion(excluded, *scores.shape)
    scores[torch.tensor(left_out & (np.arange(width) % 7 == 0))] = torch.nan
    if layout == "transposed":
        scores = scores.T.contiguous().T
    elif layout == "every other":
        scores = scores.repeat_interleave(2, 1)[:, ::2]
    parts = [parts.get(f"excluded_{name}") for name in ("ids", "mask")]
    excluded = Exclusion(*(x if x is None else torch.tensor(x, device=DEVICE) for x in parts))
    return scores, excluded, scores.double().cpu().numpy(), left_out


CASES = [
    (9_001, torch.float32, None, "plain"),
    (4_096, torch.float16, "ids", "transposed"),
    (5_003, torch.bfloat16, "mask", "every other"),
    (4_500, torch.float32, "shared", "plain"),
]
NARROW = (150, torch.float32, "mask", "plain")


@pytest.mark.parametrize(
    ("case", "k"), [*zip([*CASES, NARROW], (6, 1, 6, 34, 7), strict=True)], ids=str
)
def test_selection(case, k, gpu):
    scores, excluded, exact, left_out = on_device(*case)
    found = [x.cpu().numpy() for x in gpu.top_k(scores, excluded, k, True)]
    assert_same_top(found, sorted_by_numpy(exact, left_out, k))
    assert_same_top(
        found,
        [
            x.cpu().numpy()
            for i, x in enumerate(portable.top_k(scores, excluded, k, True))
            if i != 1
        ],
    )


@pytest.mark.parametrize(
    ("case", "items", "k", "ties"),
    [*zip(CASES, (1, 3, 6, 20), (5, 5, 5, 4_500), (True, False, True, True), strict=True)],
    ids=str,
)
def test_counting(case, items, k, ties, gpu):
    scores, excluded, exact, left_out = on_device(*case)
    ids = torch.tensor(sorted_by_numpy(exact, left_out, 2 * items)[0][:, ::2].copy(), device=DEVICE)
    arguments = scores, excluded, scores.gather(1, ids.clamp_min(0)), ids, k, ties
    found, wanted = gpu.count_ahead(*arguments), portable.count_ahead(*arguments)
    assert not found.has_nan.any()
    assert (
        found.ahead.clamp_max(k)[ids >= 0].tolist() == wanted.ahead.clamp_max(k)[ids >= 0].tolist()
    )
    placed = (ids >= 0) & (wanted.ahead < k)
    assert not ties or found.tied[placed].tolist() == wanted.tied[placed].tolist()


def test_one_nan_is_found_wherever_it_is(gpu):
    scores = torch.zeros(4, 20_011, device=DEVICE)
    scores[:, :9_000], scores[0, 0], scores[1, 17_000], scores[2, -1] = (
        torch.inf,
        torch.nan,
        -torch.nan,
        torch.nan,
    )
    ids = torch.ones(4, 1, dtype=torch.int64, device=DEVICE)
    selected = gpu.top_k(scores, Exclusion(), 3, False)
    counted = gpu.count_ahead(scores, Exclusion(), scores[:, 1:2], ids, 3, False)
    padding = gpu.count_ahead(scores, Exclusion(), scores[:, 1:2], -ids, 3, True)
    among_best = gpu.count_ahead(scores, Exclusion(), scores[:, 1:9], ids.expand(4, 8), 3, True)
    for found in selected, counted, padding, among_best:
        assert found.has_nan.tolist() == [True, True, True, False]


def test_offsets_past_2_to_the_31(gpu):
    """Only the pages that are touched take memory."""
    memory = torch.empty(2**31 + 2**20, dtype=torch.float16, device=DEVICE)
    scores = memory.as_strided((3, 2_500), (2**30 + 8, 1))
    scores[:] = 0
    scores[2, 77] = 1
    assert gpu.top_k(scores, Exclusion(), 1, False).ids[:, 0].tolist() == [0, 0, 77]
    assert gpu.top_k(scores.T.new_zeros(0, 2_500), Exclusion(), 1, True).ids.shape == (0, 1)


@pytest.mark.parametrize("compiler", [None, "torch.compile"])
def test_whole_updates(compiler, gpu):
    rows = with_ties(random_rows(0, 3, 2_503, labels=5, excluded=4), 0, 4)
    metrics = ksm.MetricCollection(["ndcg@5", "mrr", "coverage@2"], num_classes=2_503)
    (metrics.update_state if compiler is None else compiled_update(metrics, compiler))(
        **as_batch(rows)
    )
    assert values(metrics) == expected(metrics, rows)


@pytest.mark.parametrize(
    "form", ["one id", "ids", "long lists", "excluded", "one id, excluded", "packed", "dense"]
)
@pytest.mark.parametrize(
    "name", ["precision", "recall", "f1", "hit_rate", "mrr", "map", "dcg", "ndcg", "fifteen"]
)
def test_an_update_is_few_operations_with_no_temporary_over_a_tenth(name, form, gpu):
    shape = {"one id": (), "long lists": (100,), "packed": (10, 2), "dense": (50_257,)}
    with keras.device("meta"), torch.device("meta"):
        metric = ksm.MetricCollection(FIFTEEN if name == "fifteen" else [f"{name}@10"])
        scores = torch.empty(4_096, 50_257, dtype=torch.bfloat16)
        dtype = torch.float32 if form == "dense" else torch.int64
        y_true = torch.empty(4_096, *shape.get(form.removesuffix(", excluded"), (10,)), dtype=dtype)
        exclude = torch.empty(4_096, 200, dtype=torch.int64) if "excluded" in form else None
        found = operations_of(lambda: metric.update_state(y_true, scores, exclude=exclude))
    assert max(size for _, size in found) <= scores.nbytes / 10
    is_simplest = name in ("precision", "recall", "f1", "dcg") and form in ("one id", "ids")
    most = 220 if name == "fifteen" else 95 if (name, form) == ("map", "packed") else 90
    assert len(found) <= (45 if is_simplest else most)


@pytest.mark.parametrize(
    ("size", "excluded", "dtype", "width"),
    [
        (32, None, torch.float16, 512),
        (256, "ids", torch.float32, 2_304),
        (64, "shared", torch.float16, 512),
    ],
    ids=str,
)
def test_the_peaks_of_a_product(size, excluded, dtype, width, gpu):
    queries, items = (torch.randint(-2, 3, (n, 37), device=DEVICE).to(dtype) for n in (131, width))
    bias = None if excluded is None else torch.arange(width, device=DEVICE) % 3.0
    queries[1], items[300, 36] = 0, torch.nan
    parts = [exclusion(excluded, 131, width)[0].get(f"excluded_{x}") for x in ("ids", "mask")]
    left_out = Exclusion(*(x if x is None else torch.tensor(x, device=DEVICE) for x in parts))
    scores = queries.float() @ items.float().T + (0 if bias is None else bias)
    peaks, reach = portable.block_peaks(scores, left_out, size)
    for found in (
        gpu.product_peaks(queries, items, bias, left_out, size),
        gpu.block_peaks(scores, left_out, size),
    ):
        torch.testing.assert_close(found[0], peaks, rtol=0, atol=0, equal_nan=True)
        assert (found[1] == reach)[~peaks.isnan()].all()


def test_float32_products_keep_their_precision(gpu):
    """Plain TF32 would be off by 1e-2."""
    queries, items = torch.randn(2, 256, 100, generator=torch.manual_seed(0)).to(DEVICE)
    exact = (queries.double() @ items.double().T).unflatten(1, (-1, 32)).amax(2)
    found = gpu.product_peaks(queries, items, None, Exclusion(), 32)[0]
    torch.testing.assert_close(found.double(), exact, rtol=0, atol=5e-5)


@pytest.mark.parametrize(
    ("dtype", "similarity"),
    [slow_case(torch.float16, "dot", on="torch"), (torch.float32, "euclidean")],
    ids=str,
)
def test_embeddings_store_no_product(dtype, similarity, gpu):
    queries, items, labels, seen = whole_numbers(33_000)
    vectors = (torch.tensor(x.T.copy(), device=DEVICE, dtype=dtype).T for x in (queries, items))
    metric, batch = ksm.NDCGAtK(5), {"y_true": labels, "exclude": seen}
    with mock.patch.multiple(ops, product=None, row_products=None):
        found = evaluate(
            metric, y_pred=ksm.EmbeddingScores(*vectors, similarity=similarity), **batch
        )
    distances = ((queries[:, None] - items) ** 2).sum(axis=2)
    scores = queries @ items.T if similarity == "dot" else -distances
    assert found == close(evaluate(metric, y_pred=scores, **batch))


@pytest.mark.parametrize(("labels", "width", "graded"), [(5, 70, False), (70, 9, True)])
def test_match_and_find_repeats(labels, width, graded, gpu):
    seed = torch.manual_seed(0)
    label_ids, ids = (torch.randint(-2, 9, (4, n), generator=seed) << 32 for n in (labels, width))
    label_ids, ids = label_ids.to(DEVICE), ids.to(DEVICE)
    grades = torch.randint(3, label_ids.shape, generator=seed).to(DEVICE) / 2 if graded else None
    small = label_ids >> 32, grades, ids >> 32  # Keras would narrow the large ids.
    assert gpu.match(label_ids, grades, ids).tolist() == portable.match(*small).tolist()
    found, wanted = gpu.find_repeats(label_ids, grades), portable.find_repeats(*small[:2])
    assert found[label_ids >= 0].tolist() == wanted[label_ids >= 0].tolist()


def test_summarize_ids_and_add_rows(gpu):
    ids = torch.randint(-2, 3, (60, 5), generator=torch.manual_seed(0)).to(DEVICE)
    ids[0], ids[1] = 0, -7
    assert [x.tolist() for x in gpu.summarize_ids(ids)] == [
        x.tolist() for x in portable.summarize_ids(ids)
    ]
    state = torch.tensor([[2.0**36, 1, 0, 5], [1, 0, 0, 0]], device=DEVICE)
    terms = torch.randint(-9, 99, (3, 1_500), device=DEVICE).float()
    found, wanted = (x.add_rows(state, terms, (2, 0, -1, 2), True) for x in (gpu, portable))
    assert found.double().sum(0).tolist() == wanted.double().sum(0).tolist()


@pytest.mark.parametrize(
    ("dtype", "given", "weighted", "ignored"),
    [
        (torch.float32, False, True, 2),
        (torch.int64, False, False, -100),
        (torch.float16, True, False, None),
        (torch.bool, False, True, 1),
    ],
    ids=str,
)
def test_sum_elements(dtype, given, weighted, ignored, gpu):
    rng = np.random.default_rng(0)
    pair = torch.tensor(rng.choice([0, 1, 2, 0.5, np.nan], (2, 3, 5_000)), device=DEVICE)
    predictions, labels = (pair if dtype.is_floating_point else pair.nan_to_num()).to(dtype)
    weights = torch.tensor(rng.choice([0, 0.5, 3, -1], (3, 5_000)), device=DEVICE).float()
    arguments = predictions, labels, pair[0] > 0 if given else None, weights if weighted else None
    found, wanted = (x.sum_elements(*arguments, ignored) for x in (gpu, portable))
    assert {x: own.tolist() for x, own in found.items()} == {
        x: own.tolist() for x, own in wanted.items()
    }


@pytest.mark.parametrize(
    ("dtype", "excluded"),
    [(torch.float32, None), (torch.bool, "mask"), (torch.int64, "ids"), (torch.float16, "shared")],
    ids=str,
)
def test_summarize_grades(dtype, excluded, gpu):
    scores, excluded, *_ = on_device(4_500, torch.float32, excluded, "transposed")
    scores[0] = scores[0].abs() + 1
    scores[1, 4_321] = torch.nan
    grades = (scores if dtype.is_floating_point else scores.nan_to_num(0, 9, -9)).to(dtype)
    found, wanted = (x.summarize_grades(grades, excluded, 0.7) for x in (gpu, portable))
    np.testing.assert_array_equal(*(torch.stack(x[1:]).cpu() for x in (found, wanted)))
    clean = ~wanted[1].isnan()
    assert found[0][clean].tolist() == wanted[0][clean].tolist()


@pytest.mark.parametrize(("kind", "excluded", "gain"), TAILS)
def test_sum_tail(kind, excluded, gain, gpu):
    arrays, wanted = tails(kind, excluded, gain)
    x = {name: torch.tensor(array, device=DEVICE) for name, array in arrays.items()}
    left_out = Exclusion(x.get("excluded_ids"), x.get("excluded_mask"))
    assert gpu.sum_tail(x["grades"], left_out, x["scores"], x["last"], gain).tolist() == wanted


@pytest.mark.parametrize(
    ("scores_dtype", "labels_dtype", "scale", "compiler"),
    [
        (torch.bfloat16, torch.bool, 1, None),
        (torch.float64, torch.int64, 1, None),
        (torch.float32, torch.float32, 1e38, None),
        (torch.float16, torch.float16, 1, "torch.compile"),
    ],
    ids=str,
)
def test_dense_labels_that_tie_past_the_cutoff(scores_dtype, labels_dtype, scale, compiler, gpu):
    """The first row has no such tie, and the second too few candidates."""
    seed, shape = torch.manual_seed(0), (4, 4_500)
    scores = torch.randint(40, shape, generator=seed).double()
    scores[0, :30], scores[1, 3:] = 50 + torch.arange(30), -torch.inf
    scores[2, ::2] += 1e-10  # Only float64 tells these from their neighbours.
    batch = {
        "y_true": (scale * torch.randint(4, shape, generator=seed)).to(DEVICE, labels_dtype),
        "y_pred": scores.to(DEVICE, scores_dtype).T.contiguous().T,
        "exclude": torch.randint(4_500, (4, 900), generator=seed).to(DEVICE),
    }
    metrics = ksm.MetricCollection(["precision@5", "ndcg@5"], label_format="dense")
    with as_on_an_accelerator():
        wanted = evaluate(metrics, batch)
    metrics.reset_state()
    with mock.patch.object(gpu.plain, "sum_tail", None):
        (compiled_update(metrics, compiler) if compiler else metrics.update_state)(**batch)
    assert np.isfinite(list(wanted.values())).all()
    assert values(metrics) == close(wanted)


def test_without_a_driver_a_gpu_gets_the_plain_kernels():
    from keras_stream_metrics._kernels import torch as kernels

    assert kernels._kernels_of("cuda").__name__.endswith("gpu" if DEVICE == "cuda" else "plain")


def test_the_kernels_compile_for_real_chips():
    run_python(ROOT / "tests" / "compile_triton.py", TRITON_INTERPRET="0")
