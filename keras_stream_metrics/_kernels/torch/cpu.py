"""The kernels for a CPU: Numba loops, as custom operators that `torch.compile` can record."""

from typing import Any

import numpy as np
import torch

from ..._backend import Tensor, ops
from ..._backend.torch_operators import empty, is_tracing, operator
from ..elements import OUTCOMES, outcome_names
from ..interface import Counts, Exclusion, IdSummary, TopK, whole_row_limit
from ..tails import summing_tails
from . import loops, plain, threads
from .plain import segment_add

_WORK_OF_A_PLACE = 600  # Finding and sorting one of the top k takes as long as reading this many.
_WORK_OF_AN_ID = 30


def top_k(scores: Tensor, excluded: Exclusion, k: int, ties: bool) -> TopK:
    if k * k > 128 * scores.shape[1]:  # The loop compares all pairs of the top k.
        return plain.top_k(scores, excluded, k, ties)
    ids, ahead, tied, has_nan = _top_k(scores, *excluded, k, ties)
    return TopK(ids, has_nan, ahead, tied) if ties else TopK(ids, has_nan)


def count_ahead(
    scores: Tensor, excluded: Exclusion, pivots: Tensor, ids: Tensor, k: int, ties: bool
) -> Counts:
    ahead, tied, has_nan = _count_ahead(scores, *excluded, pivots, ids, ties)
    return Counts(has_nan, ahead, tied if ties else None)


def block_peaks(scores: Tensor, excluded: Exclusion, size: int) -> Any:
    outputs = empty(scores, scores.shape[1] // size, torch.float32, torch.int32)
    loop = loops.block_peaks(any(x is not None for x in excluded))
    threads.run(loop, 4 * scores.shape[1], scores, *excluded, *outputs)
    return outputs


def tile_size() -> int:
    return 2**22  # Each costs 0.25 ms of Python.


def counting_limit(classes: int, k: int, ties: bool) -> int:
    """At 50,257 classes a label adds up to 0.3 ms, a step of k 0.013, and a whole sort 600.

    A label's cost falls with the width and a step's hardly does, so narrow rows count more labels.
    """
    return whole_row_limit(classes, k) or min(32, max(1, k // 20, 50 * k // classes))


def match(label_ids: Tensor, grades: Tensor | None, ids: Tensor) -> Tensor:
    if plain.is_fused_by_compiler(label_ids, ids):
        return plain.match(label_ids, grades, ids)
    return _match(label_ids.long(), grades, ids.long())[0]


def find_repeats(ids: Tensor, grades: Tensor | None) -> Tensor:
    if plain.is_fused_by_compiler(ids):
        return plain.find_repeats(ids, grades)
    return _match(ids.long(), grades, ids.long())[1]


def summarize_ids(ids: Tensor) -> IdSummary:
    if plain.is_fused_by_compiler(ids):
        return plain.summarize_ids(ids)
    highest, counts = _summarize_ids(ids.long())
    return IdSummary(highest, *counts.unbind(1))


def summarize_grades(grades: Tensor, excluded: Exclusion, min_grade: float) -> Any:
    return _summarize_grades(_for_arithmetic(grades), *excluded, min_grade)


sum_tail = summing_tails(summarize_grades, pieces=5)


def sum_elements(
    predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor, ignored: int | None
) -> dict[str, Tensor]:
    if is_tracing():  # The compiler fuses the plain operations into one loop itself.
        return plain.sum_elements(predictions, labels, right, weights, ignored)
    names = outcome_names(predictions, labels, right, weights)
    predictions, labels = (_for_arithmetic(x) for x in (predictions, labels))
    (sums,) = empty(labels, len(OUTCOMES), torch.float32)
    given = (right is not None, weights is not None, ignored is not None)
    loop = loops.sum_elements(ops.dtype(predictions), ops.dtype(labels), *given)
    threads.run(loop, 2 * labels.shape[1], predictions, labels, right, weights, sums, ignored)
    return {name: x for name, x in zip(OUTCOMES, sums.unbind(1), strict=True) if name in names}


def add_rows(state: Tensor, values: Tensor, source: Any, whole: bool) -> Tensor:
    if is_tracing():
        return plain.add_rows(state, values, source, whole)
    sums, indices = state.new_empty(state.shape), ops.constant(_in_one_row, source)
    pairs = [x if x.ndim == 2 else x.flatten(1) for x in (state, sums)]
    threads.run(loops.add_rows(), 0, indices, values, values.shape[0], *pairs)
    return sums


def _in_one_row(source: Any) -> np.ndarray:
    return np.array(source, np.int64).reshape(1, -1)


def _for_arithmetic(x: Tensor) -> Tensor:
    """The loops order the bits of a 16-bit float, but cannot compute with one."""
    return x.float() if x.is_floating_point() and x.itemsize == 2 else x


_EXCLUDED = "Tensor? excluded_ids, Tensor? excluded_mask"


@operator(
    f"(Tensor scores, {_EXCLUDED}, int k, bool ties) -> (Tensor, Tensor, Tensor, Tensor)",
    lambda scores, _, __, k, ties: (
        *empty(scores, k, torch.int64, torch.int64, torch.int64),
        *empty(scores, None, torch.bool),
    ),
)
def _top_k(outputs: Any, scores: Tensor, ids: Tensor, mask: Tensor, k: int, ties: bool) -> None:
    loop = loops.top_k(ops.dtype(scores), ids is not None or mask is not None)
    work = scores.shape[1] + _WORK_OF_A_PLACE * k
    threads.run(loop, work, scores, ids, mask, *outputs, ties)


@operator(
    f"(Tensor scores, {_EXCLUDED}, Tensor pivots, Tensor ids, bool ties)"
    " -> (Tensor, Tensor, Tensor)",
    lambda scores, _, __, pivots, ids, ties: (
        *empty(scores, ids.shape[1], torch.int64, torch.int64),
        *empty(scores, None, torch.bool),
    ),
)
def _count_ahead(outputs: Any, scores: Tensor, ids: Tensor, mask: Tensor, *items: Any) -> None:
    loop = loops.count_ahead(ops.dtype(scores), ids is not None or mask is not None)
    work = scores.shape[1] * (1 + items[0].shape[1] // 2)
    threads.run(loop, work, scores, ids, mask, *outputs, *items)


@operator(
    "(Tensor label_ids, Tensor? grades, Tensor ids) -> (Tensor, Tensor)",
    lambda label_ids, _, ids: empty(ids, ids.shape[1], torch.float32, torch.bool),
)
def _match(outputs: Any, label_ids: Tensor, grades: Tensor, ids: Tensor) -> None:
    work = _WORK_OF_AN_ID * (label_ids.shape[1] + ids.shape[1])
    threads.run(loops.match(), work, ids, label_ids, grades, *outputs)


@operator(
    f"(Tensor grades, {_EXCLUDED}, float min_grade) -> (Tensor, Tensor, Tensor)",
    lambda grades, *_: empty(grades, None, torch.float32, torch.float32, torch.int64),
)
def _summarize_grades(
    outputs: Any, grades: Tensor, ids: Tensor, mask: Tensor, least: float
) -> None:
    loop = loops.summarize_grades(ops.dtype(grades), ids is not None or mask is not None)
    threshold = torch.tensor([least], dtype=torch.float32, device="cpu")
    threads.run(loop, grades.shape[1], grades, ids, mask, *outputs, threshold)


@operator(
    "(Tensor ids) -> (Tensor, Tensor)",
    lambda ids: (*empty(ids, None, torch.int64), *empty(ids, 3, torch.float32)),
)
def _summarize_ids(outputs: Any, ids: Tensor) -> None:
    threads.run(loops.summarize_ids(), 4 * ids.shape[1], ids, *outputs)
