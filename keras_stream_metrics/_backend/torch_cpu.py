"""Eager PyTorch on a CPU, where an update runs in NumPy on views of the tensors.

An update is mostly small operations and comparisons. NumPy starts the first in a third
of torch's time and runs the second five times as fast; torch keeps the wide reductions.
"""

import functools
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import keras
import numpy as np
import torch

from . import sieve
from .default import Tensor
from .torch import TorchOps

# Elements that `scan` works on at a time. Temporaries this small are reused by the
# allocator and stay in cache; a fresh 50 MB one costs ten reads of it.
_CHUNK = 2**20


def _is_wide(x: np.ndarray) -> bool:
    """Whether torch's threads are worth its overhead, and it can view the array."""
    return x.size >= 2**14 and x.flags.writeable


def _to_array(x: torch.Tensor) -> np.ndarray:
    if x.dtype == torch.bfloat16:  # NumPy knows the name through Keras's ml_dtypes.
        return np.asarray(x.view(torch.int16).numpy().view("bfloat16"))
    return np.asarray(x.numpy())


def _to_tensor(x: np.ndarray) -> torch.Tensor:
    if x.dtype.kind == "V":
        return torch.from_numpy(x.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(x if x.flags.writeable else x.copy())


def _reduction(small: np.ufunc, wide: Callable[..., torch.Tensor]) -> Any:
    def reduce(x: np.ndarray, axis: Any = None, keepdims: bool = False) -> Any:
        if axis is not None and x.dtype.kind == "f" and _is_wide(x):
            return wide(torch.from_numpy(x), axis, keepdims).numpy()
        return small.reduce(x, axis, keepdims=keepdims)

    return staticmethod(reduce)


class HostOps(TorchOps):
    narrowest_blocked_row = 6_000  # `top_k` itself takes two passes, which win in cache.

    all = _reduction(np.logical_and, torch.all)
    any = _reduction(np.logical_or, torch.any)
    max = _reduction(np.maximum, torch.amax)
    min = _reduction(np.minimum, torch.amin)
    sum = _reduction(np.add, torch.sum)
    arange: Any = staticmethod(np.arange)
    argsort = staticmethod(functools.partial(np.argsort, kind="stable"))
    bitcast: Any = staticmethod(np.ndarray.view)
    broadcast_to = staticmethod(np.broadcast_to)
    clip = staticmethod(np.clip)
    concatenate = staticmethod(np.concatenate)
    constant: Any = staticmethod(np.asarray)
    cumprod = staticmethod(np.cumprod)
    cumsum = staticmethod(np.cumsum)
    expm1 = staticmethod(np.expm1)
    floor = staticmethod(np.floor)
    full: Any = staticmethod(np.full)
    log2 = staticmethod(np.log2)
    maximum = staticmethod(np.maximum)
    minimum = staticmethod(np.minimum)
    reshape = staticmethod(np.reshape)
    sort: Any = staticmethod(np.sort)
    where = staticmethod(np.where)

    _dtype_name = staticmethod(functools.cache(str))

    def dtype(self, x: Tensor) -> str:
        return self._dtype_name(x.dtype)

    def is_concrete(self, x: Tensor) -> bool:
        return True

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        if x.itemsize == 2 and dtype == "float32" and _is_wide(x):
            widened = np.empty(x.shape, dtype)  # torch's own allocations are not reused.
            torch.from_numpy(widened).copy_(_to_tensor(x))
            return widened
        return x.astype(dtype, copy=False)

    def stack(self, arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
        return np.stack(arrays, axis) if axis else np.array(arrays)

    def unstack(self, x: Tensor, axis: int = 0) -> Any:
        return tuple(x.swapaxes(0, axis))

    def take(self, x: Tensor, columns: Tensor) -> Tensor:
        return x[np.arange(len(x))[:, None], columns]

    def take_blocks(self, x: Tensor, blocks: Tensor, size: int) -> Tensor:
        whole = x[:, : x.shape[1] // size * size].reshape(len(x), x.shape[1] // size, size)
        return self.take(whole, blocks).reshape(len(x), blocks.shape[1] * size)

    def mark(self, columns: Tensor, width: Any) -> Tensor:
        mask = np.zeros((len(columns), width + 1), bool)
        mask[np.arange(len(columns))[:, None], columns] = True
        return mask[:, :-1]

    def scatter_add(self, indices: Tensor, values: Tensor, size: int) -> Tensor:
        sums = np.zeros(size, values.dtype)
        np.add.at(sums, indices, values)
        return sums

    def among(self, queries: Tensor, ids: Tensor) -> Tensor:
        # With the rows innermost, NumPy's loops are long.
        queries, ids = queries.T.copy(), ids.T.copy()
        return np.logical_or.reduce(ids[:, None] == queries).T

    def search(self, ascending: Tensor, queries: Tensor) -> Tensor:
        return _TORCH.search(_to_tensor(ascending), _to_tensor(queries)).numpy()

    def count(self, masks: Sequence[Tensor], axes: tuple[int, ...]) -> list[Tensor]:
        if len(axes) == masks[0].ndim:
            return [np.array(np.count_nonzero(mask)) for mask in masks]
        if masks[0].shape[axes[-1]] >= 64:
            masks = [np.bitwise_count(np.packbits(mask, axes[-1])) for mask in masks]
        return [np.add.reduce(mask, axes, "int32") for mask in masks]

    def keys(self, scores: Tensor) -> Tensor:
        return scores if scores.dtype == np.float64 else self.cast(scores, "float32")

    def demote(self, keys: Tensor, mask: Tensor) -> Tensor:
        return np.minimum(keys, -math.inf, out=keys.copy(), where=mask)

    def top_k(self, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
        def select(part: np.ndarray) -> sieve.Top:
            if part.shape[1] < 8 * k or part.size < 2**12:
                columns = sieve.by_sorting(part, k)
                return self.take(part, columns), columns
            if top := sieve.among_keys(part, k):
                return top
            values, places = _TORCH.top_k(_to_tensor(part), k)
            return values.numpy(), places.numpy()

        values, columns = self.scan(select, keys)
        return values, columns

    def sift(self, scores: Tensor, maxima: Tensor, size: int, k: int) -> sieve.Top | None:
        return sieve.among_blocks(_to_tensor(scores), maxima, size, k) if len(scores) else None

    def scan(self, kernel: Callable[..., Any], *tensors: Tensor, **static: Any) -> Any:
        wide = tensors[0]
        if wide.size <= _CHUNK:
            return kernel(*tensors, **static)
        step = _CHUNK // wide[0].size or 1

        def rows_from(start: int, x: Tensor) -> Tensor:
            return x if x is None or len(x) == 1 else x[start : start + step]

        pieces = [
            kernel(*(rows_from(start, x) for x in tensors), **static)
            for start in range(0, len(wide), step)
        ]
        return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *pieces)


class _Active(threading.local):
    ops: TorchOps = TorchOps()


_HOST, _ACTIVE, _TORCH = HostOps(), _Active(), _Active.ops


class TorchOrHostOps:
    """`TorchOps`, except inside a `run` on plain CPU tensors, where it is `HostOps`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(_TORCH if torch.compiler.is_dynamo_compiling() else _ACTIVE.ops, name)

    def run(
        self,
        function: Callable[..., Any],
        static: Hashable,
        state: list[Tensor],
        tensors: dict[str, Tensor],
        row_axes: int = 0,
    ) -> Any:
        if torch.compiler.is_compiling() or not all(
            x.is_cpu and type(x) in (torch.Tensor, torch.nn.Parameter)
            for x in (*state, *tensors.values())
        ):
            return function(static, state, tensors)
        arrays = {name: _to_array(x) for name, x in tensors.items()}
        _ACTIVE.ops = _HOST
        try:
            with np.errstate(all="ignore"):
                np.setbufsize(256)  # For this block. A larger buffer copies broadcast rows.
                outputs = function(static, [x.numpy() for x in state], arrays)
        finally:
            _ACTIVE.ops = _TORCH
        return [torch.from_numpy(np.asarray(x)) for x in outputs]
