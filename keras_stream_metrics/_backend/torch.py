"""Overrides for PyTorch.

Here a `keras.ops` call costs 5 to 40 microseconds and narrows 64-bit tensors, and
`keras.ops.top_k` sorts the whole row, so most primitives are torch's own.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import torch
from keras.src.backend.common.stateless_scope import in_stateless_scope
from keras.src.backend.torch.random import get_device  # Its own module moved in Keras.

from .default import KerasOps, Tensor

_NAMES = {
    dtype: str(dtype).removeprefix("torch.")
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype)
}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}


class TorchOps(KerasOps):
    # `amax` runs at memory speed from 32 elements, and four times slower at 16.
    block_sizes = (64, 32)
    narrowest_blocked_row = 2048

    index_dtype = "int64"

    all = staticmethod(torch.all)
    any = staticmethod(torch.any)
    broadcast_to = staticmethod(torch.broadcast_to)
    clip = staticmethod(torch.clamp)
    concatenate = staticmethod(torch.cat)
    cumprod = staticmethod(torch.cumprod)
    cumsum = staticmethod(torch.cumsum)
    expm1 = staticmethod(torch.expm1)
    floor = staticmethod(torch.floor)
    log2 = staticmethod(torch.log2)
    max = staticmethod(torch.amax)
    maximum = staticmethod(torch.clamp_min)
    min = staticmethod(torch.amin)
    minimum = staticmethod(torch.clamp_max)
    reshape = staticmethod(torch.reshape)
    stack = staticmethod(torch.stack)
    sum = staticmethod(torch.sum)
    unstack = staticmethod(torch.unbind)
    where = staticmethod(torch.where)

    @property
    def has_float64(self) -> bool:  # type: ignore[override]
        return "mps" not in str(get_device())

    def dtype(self, x: Tensor) -> str:
        return _NAMES[x.dtype]

    def sizes(self, x: Tensor) -> tuple[Any, ...]:
        return tuple(x.shape)

    def is_tensor(self, x: object) -> bool:
        return isinstance(x, torch.Tensor)

    def is_concrete(self, x: Tensor) -> bool:
        return not (torch.compiler.is_compiling() or x.is_meta)

    def stop_gradient(self, x: Tensor) -> Tensor:
        return x.detach().to(get_device())

    def from_host(self, array: np.ndarray) -> Tensor:
        if array.dtype.kind == "V" or (array.dtype == np.float64 and not self.has_float64):
            array = array.astype(np.float32)  # Kind "V" is bfloat16.
        return torch.as_tensor(np.require(array, requirements=["C", "W"]), device=get_device())

    def constant(self, values: Any, dtype: str) -> Tensor:
        return torch.as_tensor(values, dtype=_DTYPES[dtype], device=get_device())

    def full(self, shape: Any, value: Any, dtype: str) -> Tensor:
        return torch.full(shape, value, dtype=_DTYPES[dtype], device=get_device())

    def arange(self, size: Any) -> Tensor:
        return torch.arange(size, device=get_device())

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return (self.rounded(x) if torch.compiler.is_compiling() else x).to(_DTYPES[dtype])

    def bitcast(self, x: Tensor, dtype: str) -> Tensor:
        return x.view(_DTYPES[dtype])

    def sort(self, x: Tensor, axis: int) -> Tensor:
        return torch.sort(x, dim=axis).values

    def argsort(self, x: Tensor, axis: int) -> Tensor:
        return torch.argsort(x, dim=axis, stable=True)

    def take(self, x: Tensor, columns: Tensor) -> Tensor:
        return torch.gather(x, 1, columns)

    def look_up(self, table: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return table[:, indices] if axis else table[indices]

    def mark(self, columns: Tensor, width: Any) -> Tensor:
        blank = self.full((columns.shape[0], width + 1), False, "bool")
        return blank.scatter_(1, columns + 1, True)[:, 1:]

    def scatter_add(self, indices: Tensor, values: Tensor, size: int) -> Tensor:
        return values.new_zeros(size).index_add_(0, indices, values)

    def put(self, table: Tensor, indices: Tensor, values: Tensor) -> Tensor:
        return table.reshape(-1).scatter(0, indices, values).reshape(table.shape)

    def search(self, ascending: Tensor, queries: Tensor) -> Tensor:
        return torch.searchsorted(ascending.contiguous(), queries.contiguous())

    def count(self, masks: Sequence[Tensor], axes: tuple[int, ...]) -> list[Tensor]:
        return [mask.sum(axes, dtype=torch.int32) for mask in masks]

    def block_maxima(self, keys: Tensor) -> Tensor:
        return self.max(keys, axis=2)

    def bounds(self, floats: Tensor) -> list[Tensor]:
        return [self.min(floats, axis=1), self.max(floats, axis=1)]

    def keys(self, scores: Tensor) -> Tensor:
        # Floats serve: torch keeps NaN in a maximum and has one zero.
        return scores if self.dtype(scores) == "float64" else self.cast(scores, "float32")

    def is_nan(self, keys: Tensor) -> Tensor:
        return keys != keys

    def outranks(self, keys: Tensor, pivot: Tensor, wins_tie: Tensor) -> Tensor:
        return (keys > pivot) | ((keys == pivot) & wins_tie)

    def demote(self, keys: Tensor, mask: Tensor) -> Tensor:
        return torch.where(mask & (keys == keys), -math.inf, keys)

    def top_k(self, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
        if keys.dtype == torch.float64 or k == keys.shape[1]:
            columns = torch.argsort(keys, dim=1, descending=True, stable=True)[:, :k]
        else:
            # `torch.topk` breaks ties at random. The score's order in the high word
            # and the column in the low one leave it none.
            order = KerasOps.keys(self, keys).long()
            places = torch.arange(keys.shape[1], device=keys.device)
            columns = torch.topk(order * 2**32 - places, k).indices
        return torch.gather(keys, 1, columns), columns

    def shortcut(self, applies: Tensor, fast: Callable[[], Any], general: Callable[[], Any]) -> Any:
        return fast() if self.is_concrete(applies) and applies else general()

    def repeat(self, times: int, step: Callable[[Any], Any], state: Any) -> Any:
        for _ in range(times):
            state = step(state)
        return state

    def fuses(self, width: int) -> bool:
        return False

    def assign(self, variables: Sequence[keras.Variable], values: Sequence[Tensor]) -> None:
        if in_stateless_scope():
            super().assign(variables, values)
        else:
            torch._foreach_copy_(self.values(variables), list(values))

    def read_global(self, variable: keras.Variable) -> np.ndarray:
        if not torch.distributed.is_initialized():
            return self.read_local(variable)
        total = variable.value.to(torch.float64, copy=True)
        torch.distributed.all_reduce(total)
        return np.asarray(total.cpu().numpy())
