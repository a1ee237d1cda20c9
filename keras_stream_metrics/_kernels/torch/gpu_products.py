"""Launches the kernels of `triton_products.py`."""

import torch
import triton

from ..._backend import Tensor
from ..interface import Exclusion
from . import triton_products as kernels
from .gpu_launch import contiguous, launch, source_of, where_excluded

_ROWS, _SPAN, _WARPS = 128, 2048, 8  # For each program.
_STEP_BYTES = 128  # Of each vector at once. More would not fit the shared memory of small chips.


def fuses_products(x: Tensor) -> bool:
    """Without NVIDIA's tensor cores for TF32, the vendor's own product is the faster one."""
    if not x.is_cuda:  # Triton's interpreter.
        return True
    return torch.version.hip is None and torch.cuda.get_device_capability(x.device) >= (8, 0)


def product_peaks(
    queries: Tensor, items: Tensor, bias: Tensor, excluded: Exclusion, size: int
) -> tuple[Tensor, Tensor]:
    """`block_peaks` of a product that is never stored."""
    if queries.dtype != items.dtype or items.itemsize != 2:
        queries, items = queries.float(), items.float()
    (rows, depth), width = queries.shape, len(items)
    outputs = [items.new_empty((width // size, rows), dtype=x) for x in (torch.float, torch.int32)]
    left_out = where_excluded(*source_of(excluded, width), rows, width)
    step = max(16, min(_STEP_BYTES // items.itemsize, triton.next_power_of_2(depth)))
    sizes = depth, size, _SPAN, _ROWS, min(size, 128), step
    arguments = *contiguous(queries, items, bias), rows, *left_out, *outputs, *sizes
    programs = triton.cdiv(rows, _ROWS) * triton.cdiv(width, _SPAN)
    launch(kernels.product_peaks, programs, *arguments, warps=_WARPS)
    return outputs[0].T, outputs[1].T


def row_products(queries: Tensor, items: Tensor, centre: Tensor, ids: Tensor) -> Tensor:
    """Each query's products with its own items, less `centre`. The ids are in range."""
    (rows, count), depth = ids.shape, items.shape[1]
    scores = ids.new_empty(ids.shape, dtype=torch.float32)
    sizes = depth, 64, min(64, triton.next_power_of_2(depth))
    arguments = items, *items.stride(), *contiguous(queries, centre, ids), count, scores, *sizes
    launch(kernels.row_products, rows * triton.cdiv(count, 64), *arguments)
    return scores
