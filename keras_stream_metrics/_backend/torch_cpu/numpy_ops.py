"""Every primitive on NumPy arrays. torch keeps the wide reductions, for its threads."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import torch

from ..default import Tensor
from ..torch import TorchOps
from . import active, kernels, threads

# Elements that `scan` works on at a time. Temporaries this small are reused by the
# allocator and stay in cache; a fresh 50 MB one costs ten reads of it.
_CHUNK = 10**6


def _is_wide(x: np.ndarray) -> bool:
    """Whether torch's threads are worth its overhead, and it can view the array."""
    return x.size >= 2**14 and x.flags.writeable


def to_array(x: torch.Tensor) -> Any:
    if x.itemsize > 2 or not x.is_floating_point() or x.dtype == torch.float16:
        return x.numpy()
    if x.dtype == torch.bfloat16:  # NumPy knows the name through Keras's ml_dtypes.
        return x.view(torch.int16).numpy().view("bfloat16")
    return x.float().numpy()


def _to_tensor(x: np.ndarray) -> torch.Tensor:
    if x.dtype.kind == "V":
        return torch.from_numpy(x.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(x if x.flags.writeable else x.copy())


def _reduction(small: np.ufunc, wide: Callable[..., torch.Tensor]) -> Any:
    def reduce(x: np.ndarray, axis: Any = None, keepdims: bool = False) -> Any:
        if x.size >= 2**10 and axis == x.ndim - 1 and x.shape[axis] <= 16 and not keepdims:
            return small.reduce(x.T.copy(), 0).T  # NumPy starts its loop anew for each row.
        if axis is not None and x.dtype.kind == "f" and _is_wide(x):
            return wide(torch.from_numpy(x), axis, keepdims).numpy()
        return small.reduce(x, axis, keepdims=keepdims)

    return staticmethod(reduce)


class HostOps(TorchOps):
    has_row_loops = True

    all = _reduction(np.logical_and, torch.all)
    any = _reduction(np.logical_or, torch.any)
    max = _reduction(np.maximum, torch.amax)
    min = _reduction(np.minimum, torch.amin)
    sum = _reduction(np.add, torch.sum)
    arange: Any = staticmethod(np.arange)
    argsort = staticmethod(functools.partial(np.argsort, kind="stable"))
    bitcast: Any = staticmethod(np.ndarray.view)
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

    def broadcast_to(self, x: Tensor, shape: Any) -> Tensor:
        return x if x.shape == tuple(shape) else np.broadcast_to(x, shape)  # That is read-only.

    def clip(self, x: Tensor, low: Any, high: Any) -> Tensor:
        return np.minimum(np.maximum(x, low), high)  # A third of `np.clip`'s overhead.

    def stack(self, arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
        return np.stack(arrays, axis) if axis else np.array(arrays)

    def unstack(self, x: Tensor, axis: int = 0) -> Any:
        x = x.swapaxes(0, axis) if axis else x
        return (x[0], x[1]) if len(x) == 2 else tuple(x)  # Iterating ends in an exception.

    def take(self, x: Tensor, columns: Tensor) -> Tensor:
        return x[np.arange(len(x))[:, None], columns]

    def mark(self, columns: Tensor, width: Any) -> Tensor:
        mask = np.zeros((len(columns), width + 1), bool)
        mask[np.arange(len(columns))[:, None], columns] = True
        return mask[:, :-1]

    def scatter_add(self, indices: Tensor, values: Tensor, size: int) -> Tensor:
        sums = np.zeros(size, values.dtype)
        np.add.at(sums, indices, values)
        return sums

    def put(self, table: Tensor, indices: Tensor, values: Tensor) -> Tensor:
        return table, indices, values  # A copy of a million classes' sums takes 4 to 50 ms.

    def among(self, queries: Tensor, ids: Tensor) -> Tensor:
        # With the rows innermost, NumPy's loops are long.
        queries, ids = queries.T.copy(), ids.T.copy()
        return np.logical_or.reduce(ids[:, None] == queries).T

    def search(self, ascending: Tensor, queries: Tensor) -> Tensor:
        return active.TORCH.search(_to_tensor(ascending), _to_tensor(queries)).numpy()

    def count(self, masks: Sequence[Tensor], axes: tuple[int, ...]) -> list[Tensor]:
        if len(axes) == masks[0].ndim:
            return [np.array(np.count_nonzero(mask)) for mask in masks]
        if masks[0].shape[axes[-1]] >= 64:
            masks = [np.bitwise_count(np.packbits(mask, axes[-1])) for mask in masks]
        return [np.add.reduce(mask, axes, "int32") for mask in masks]

    def mask_pair(self, test: Callable[[Any, Any], Any], x: Tensor) -> Any:
        return kernels.mask_pair(test, x) if x.size >= 2**16 else test(x, np.floor)

    def demote(self, keys: Tensor, mask: Tensor) -> Tensor:
        return np.minimum(keys, -math.inf, out=keys.copy(), where=mask)

    def select(self, scores: Tensor, excluded: Tensor, k: int) -> Any:
        if k <= 256 or scores.shape[1] >= 16 * k:
            return kernels.select(scores, excluded, k)
        return self.scan(self._select_by_sorting, scores, excluded, k=k)

    def _select_by_sorting(self, scores: Tensor, excluded: Tensor, k: int) -> list[Tensor]:
        """A sort beats a heap that holds much of the row."""
        keys, width = self.keys(scores), scores.shape[1]
        if excluded is not None:
            keys = self.demote(keys, self.as_mask(excluded, width))
        if keys.dtype == np.float64:
            columns = width - 1 - np.argsort(keys[:, ::-1], kind="stable")[:, : -k - 1 : -1]
        else:  # NumPy's vectorised sort is not stable, so the column rides in the low word.
            magnitude = np.abs(keys).view(np.int32)
            unique = np.where(keys < 0, magnitude, -magnitude) * np.int64(2**32) + np.arange(width)
            unique.sort()
            columns = unique[:, :k] & 0xFFFF_FFFF
        return [self.take(keys, columns), columns]

    count_around: Any = staticmethod(kernels.count_around)

    def is_one_chunk(self, wide: Tensor) -> bool:
        return bool(wide.size <= _CHUNK)

    def scan(self, kernel: Callable[..., Any], *tensors: Tensor, **static: Any) -> Any:
        wide = tensors[0]
        if self.is_one_chunk(wide):
            return kernel(*tensors, **static)
        workers = torch.get_num_threads()  # Each gets as many pieces as the others.
        step = math.ceil(len(wide) / (math.ceil(wide.size / _CHUNK / workers) * workers))
        pieces = [None] * math.ceil(len(wide) / step)

        def work_through(chunks: slice) -> None:
            for chunk in range(chunks.start, chunks.stop):
                rows = slice(chunk * step, chunk * step + step)
                parts = (x if x is None or len(x) == 1 else x[rows] for x in tensors)
                pieces[chunk] = kernel(*parts, **static)

        threads.share(functools.partial(active.call, self, work_through), len(pieces), 1)
        return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *pieces)


HOST = HostOps()
