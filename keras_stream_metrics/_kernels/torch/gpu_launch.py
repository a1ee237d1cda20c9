"""Launches a Triton kernel, and tells it where the scores are and what is excluded."""

from typing import Any

import torch
import triton

from ..._backend import Tensor
from ..._backend.torch_operators import operator
from ..interface import Exclusion
from . import triton_scores as kernels

SOURCE = "Tensor scores, Tensor? mask, Tensor? bits"


def launch(kernel: Any, programs: int, first: Tensor, *arguments: Any, warps: int = 4) -> None:
    """Runs a Triton kernel on the device of its first argument."""
    if programs:
        with torch.cuda.device_of(first):
            kernel[programs,](first, *arguments, num_warps=warps)


def contiguous(*tensors: Tensor) -> list[Tensor]:
    return [x if x is None else x.contiguous() for x in tensors]


def source_of(excluded: Exclusion, width: int) -> tuple[Tensor, Tensor]:
    """A mask of bytes and one of bits. Either may be `None`."""
    return excluded.mask, None if excluded.ids is None else _mark_bits(excluded.ids, width)[0]


def where_to_read(scores: Tensor, mask: Tensor, bits: Tensor) -> tuple[Any, ...]:
    return scores, *scores.stride(), *where_excluded(mask, bits, *scores.shape)


def where_excluded(mask: Tensor, bits: Tensor, rows: int, width: int) -> tuple[Any, ...]:
    """A single row of exclusions serves every row, with a stride of 0."""
    if mask is not None:
        mask = mask.view(torch.int8).expand(rows, width)
    mask_strides = (0, 0) if mask is None else mask.stride()
    bits_stride = 0 if bits is None or len(bits) == 1 else bits.stride(0)
    return mask, *mask_strides, bits, bits_stride, width


@operator(
    "(Tensor ids, SymInt width) -> (Tensor[])",
    lambda ids, width: [ids.new_zeros((ids.shape[0], (width + 31) // 32), dtype=torch.int32)],
)
def _mark_bits(outputs: Any, ids: Tensor, width: int) -> None:
    """A mask of bytes would be half as large as half-float scores."""
    (bits,), (rows, count) = outputs, ids.shape
    arguments = ids, *ids.stride(), count, bits, bits.stride(0), width, 256
    launch(kernels.mark_bits, rows * triton.cdiv(count, 256), *arguments)
