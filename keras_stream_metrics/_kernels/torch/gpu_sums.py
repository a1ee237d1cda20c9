"""Launches the kernels of `triton_sums.py`."""

from typing import Any

import numpy as np
import torch
import triton

from ..._backend import Tensor, ops
from ..._backend.torch_operators import empty, is_tracing, operator
from ..elements import OUTCOMES, outcome_names
from ..interface import IdSummary
from . import plain
from . import triton_sums as kernels
from .gpu_launch import contiguous, launch

# One program goes through a list of ids, and one through the rows of a sum.
_MOST_IDS, _MOST_ROWS = 2**12, 2**17
_MOST_PAIRS = 2**17  # Of a row's labels and ids. Past this, sorting them is cheaper.


def match(label_ids: Tensor, grades: Tensor | None, ids: Tensor) -> Tensor:
    if _matches_plainly(label_ids, ids):
        return plain.match(label_ids, grades, ids)
    return _match_on_gpu(label_ids, grades, ids)[0]


def find_repeats(ids: Tensor, grades: Tensor | None) -> Tensor:
    if _matches_plainly(ids, ids):
        return plain.find_repeats(ids, grades)
    return _match_on_gpu(ids, grades, ids)[1]


def _matches_plainly(label_ids: Tensor, ids: Tensor) -> bool:
    pairs = label_ids.shape[1] * ids.shape[1]
    return plain.is_fused_by_compiler(label_ids, ids) or pairs > _MOST_PAIRS


def summarize_ids(ids: Tensor) -> IdSummary:
    if is_tracing() or ids.shape[1] > _MOST_IDS:  # The compiler fuses the plain operations itself.
        return plain.summarize_ids(ids)
    highest, counts = _ids_on_gpu(ids.long().contiguous())
    return IdSummary(highest, *counts.unbind(1))


def add_rows(state: Tensor, values: Tensor, source: Any, whole: bool) -> Tensor:
    if is_tracing() or values.shape[1] > _MOST_ROWS:
        return plain.add_rows(state, values, source, whole)
    return _add_on_gpu(state.contiguous(), ops.constant(np.array, source), values.contiguous())[0]


def sum_elements(
    predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor, ignored: int | None
) -> dict[str, Tensor]:
    operands = predictions, labels, right, weights
    is_usual = predictions.dtype == labels.dtype or right is not None
    if is_tracing() or not is_usual or "uint" in ops.dtype(labels) or labels.shape[1] < 256:
        return plain.sum_elements(*operands, ignored)
    (sums,) = _elements_on_gpu(*contiguous(*operands), ignored)
    return {name: sums[OUTCOMES.index(name)] for name in outcome_names(*operands)}


@operator(
    "(Tensor label_ids, Tensor? grades, Tensor ids) -> (Tensor, Tensor)",
    lambda label_ids, _, ids: empty(ids, ids.shape[1], torch.float32, torch.bool),
)
def _match_on_gpu(outputs: Any, label_ids: Tensor, grades: Tensor, ids: Tensor) -> None:
    (rows, width), labels = ids.shape, label_ids.shape[1]
    span, step = (16 if size <= 16 else 32 for size in (width, labels))
    arguments = *contiguous(label_ids, grades), labels, ids.contiguous(), width, *outputs
    launch(kernels.match, rows * triton.cdiv(width, span), *arguments, span, step, warps=1)


@operator(
    "(Tensor ids) -> (Tensor, Tensor)",
    lambda ids: (*empty(ids, None, torch.int64), *empty(ids, 3, torch.float32)),
)
def _ids_on_gpu(outputs: Any, ids: Tensor) -> None:
    rows, width = ids.shape
    launch(kernels.summarize_ids, rows, ids, width, *outputs, triton.next_power_of_2(width))


@operator(
    "(Tensor state, Tensor source, Tensor values) -> (Tensor[])",
    lambda state, *_: [torch.empty_like(state)],
)
def _add_on_gpu(outputs: Any, state: Tensor, source: Tensor, values: Tensor) -> None:
    slots = source.numel()
    launch(kernels.add_rows, slots, state, slots, source, values, values.shape[1], *outputs, 1024)


@operator(
    "(Tensor predictions, Tensor labels, Tensor? right, Tensor? weights, int? ignored)"
    " -> (Tensor[])",
    lambda x, *_: [x.new_zeros((len(OUTCOMES), x.shape[0]), dtype=torch.float32)],
)
def _elements_on_gpu(outputs: Any, *arguments: Any) -> None:
    rows, width = arguments[0].shape
    step = min(4096, triton.next_power_of_2(width))
    programs = rows * triton.cdiv(width, step)
    launch(kernels.sum_elements, programs, *arguments, width, *outputs, rows, step)
