"""PyTorch.

Here a `keras.ops` call costs 5 to 40 microseconds and narrows 64-bit tensors, so the
operations are torch's own.
"""

import contextlib
import functools
import uuid
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import keras
import ml_dtypes
import numpy as np
import torch
from keras.src.backend.common.stateless_scope import in_stateless_scope
from keras.src.backend.torch.ops.core import get_device
from torch.distributed.tensor import DTensor, Replicate, Shard

from . import containers
from .default import Lazy, Ops, Patch, Program, Runtime, Tensor
from .torch_operators import as_one_call, is_tracing

_NAMES = {
    dtype: str(dtype).removeprefix("torch.")
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype)
}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}


class TorchOps(Ops):
    index_dtype = "int64"

    all = staticmethod(torch.all)
    any = staticmethod(torch.any)
    broadcast_to = staticmethod(torch.broadcast_to)
    clip = staticmethod(torch.clamp)
    concatenate = staticmethod(torch.cat)
    cumprod = staticmethod(torch.cumprod)
    cumsum = staticmethod(torch.cumsum)
    exp = staticmethod(torch.exp)
    expm1 = staticmethod(torch.expm1)
    floor = staticmethod(torch.floor)
    log1p = staticmethod(torch.log1p)
    log2 = staticmethod(torch.log2)
    maximum = staticmethod(torch.clamp_min)
    minimum = staticmethod(torch.clamp_max)
    moveaxis = staticmethod(torch.movedim)
    reshape = staticmethod(torch.reshape)
    stack = staticmethod(torch.stack)
    sum = staticmethod(torch.sum)
    unstack = staticmethod(torch.unbind)

    def dtype(self, x: Tensor) -> str:
        return _NAMES[x.dtype]

    def isfinite(self, x: Tensor) -> Tensor:
        return x.abs() < torch.inf  # Half the operations of `torch.isfinite`.

    def max(self, x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
        return x.max(axis, keepdims).values if _has_slow_amin(x) else x.amax(axis, keepdims)

    def min(self, x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
        return x.min(axis, keepdims).values if _has_slow_amin(x) else x.amin(axis, keepdims)

    def sizes(self, x: Tensor) -> tuple[Any, ...]:
        return tuple(x.shape)

    def constant(self, make: Callable[..., Any], *arguments: Hashable) -> Tensor:
        if is_tracing():
            return _upload(get_device(), make, *arguments)
        found = _upload_once(get_device(), make, *arguments)
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            _CAPTURED[id(found)] = found
        return found

    def where(self, condition: Tensor, x: Any, y: Any) -> Tensor:
        """A Python number would be made into a tensor anew on each call."""
        return torch.where(condition, self._as_tensor(x), self._as_tensor(y))

    def _as_tensor(self, x: Any) -> Tensor:
        kind = {float: np.float32, int: np.int64}.get(type(x))
        return x if kind is None else self.constant(kind, x)

    def full(self, shape: Any, value: Any, dtype: str) -> Tensor:
        return torch.full(shape, value, dtype=_DTYPES[dtype], device=get_device())

    def arange(self, size: Any) -> Tensor:
        return torch.arange(size, device=get_device())

    def with_axis_last(self, x: Tensor, axis: int) -> Tensor:
        """On a CPU, strips that stay in cache and NumPy's huge pages make the copy 4x as fast."""
        moved = x.movedim(axis, -1)
        if not x.is_cpu or is_tracing() or x.numel() < 2**20 or moved.stride(-1) == 1:
            return moved
        copy = torch.from_numpy(np.empty(x.nbytes, np.uint8)).view(x.dtype).view(moved.shape)
        strip = max(64, 2**17 // max(moved.stride(-1), 1))
        torch._foreach_copy_(copy.split(strip, -1), moved.split(strip, -1))
        return copy

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x if x.dtype is _DTYPES[dtype] else self.rounded(x).to(_DTYPES[dtype])

    def rounded(self, x: Tensor) -> Tensor:
        return super().rounded(x) if x.itemsize == 2 and is_tracing() else x

    def bitcast(self, x: Tensor, dtype: str) -> Tensor:
        return x.view(_DTYPES[dtype])

    def sort_keys(self, scores: Tensor) -> Tensor:
        return self.rounded(scores)

    def sort(self, x: Tensor, axis: int) -> Tensor:
        return torch.sort(x, dim=axis).values

    def argsort(self, x: Tensor, axis: int) -> Tensor:
        return torch.argsort(x, dim=axis, stable=True)

    def take(self, x: Tensor, columns: Tensor) -> Tensor:
        return torch.gather(x, 1, columns)

    def look_up(self, table: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        found = table.index_select(axis, indices.reshape(-1))  # Far faster than `table[indices]`.
        return found.view(*table.shape[:axis], *indices.shape, *table.shape[axis + 1 :])

    def mark(self, columns: Tensor, width: Any) -> Tensor:
        # Padding marks the row's last column again, or marks nothing in a row that has none.
        last = columns.amax(1, keepdim=True)
        places = torch.where(columns < 0, last.clamp_min(0), columns)
        blank = self.full((columns.shape[0], width), False, "bool")
        return blank.scatter_(1, places, (last >= 0).expand(columns.shape))

    def segment_sum(self, values: Tensor, ids: Tensor, size: Any) -> Tensor:
        return values.new_zeros(size).index_add_(0, ids, values)

    def search(self, ascending: Tensor, queries: Tensor) -> Tensor:
        return torch.searchsorted(ascending.contiguous(), queries.contiguous())

    def product(self, queries: Tensor, items: Tensor, bias: Tensor | None) -> Tensor:
        with _full_precision(queries):
            if queries.is_cuda and queries.dtype == items.dtype and items.itemsize == 2:
                scores = torch.mm(queries, items.T, out_dtype=torch.float32)
                return scores if bias is None else scores.add_(bias)
            queries, items = queries.float(), items.float()
            if queries.is_cpu and len(queries) and torch.backends.mkldnn.is_available():
                # On AMD chips with AVX-512, oneDNN is twice as fast as torch's own choice.
                return torch.ops.mkldnn._linear_pointwise(queries, items, bias, "none", [], "")
            return torch.nn.functional.linear(queries, items, bias)

    def row_products(self, queries: Tensor, items: Tensor) -> Tensor:
        with _full_precision(queries):
            return torch.bmm(queries[:, None, :], items.mT)[:, 0]

    def map(self, function: Callable[[Any], dict[str, Tensor]], count: Any) -> dict[str, Tensor]:
        """Small results that were kept would split the memory of each freed tile on a CPU."""
        if count == 1 or is_tracing() or get_device() != "cpu":
            return super().map(function, count)
        stacked: dict[str, Tensor] = {}
        for index in range(count):
            for name, x in function(index).items():
                if not index:  # In this layout, parts need no copy to stand side by side.
                    stacked[name] = x.new_empty(len(x), count, *x.shape[1:]).movedim(1, 0)
                stacked[name][index] = x
        return stacked

    def is_known_at_most(self, counts: Tensor, limit: int) -> bool:
        return counts.is_cpu and not is_tracing() and counts.numpy().max(initial=0) <= limit

    def cond(self, predicate: Tensor, then: Lazy, otherwise: Lazy) -> Any:
        return then() if predicate else otherwise()

    def may_branch(self, sorts: bool = False) -> bool:
        return get_device() == "cpu" and not is_tracing()


def _has_slow_amin(x: Tensor) -> bool:
    """On a CPU, `amin` of int64 takes up to eight times as long as `min` with its indices.

    But that always wakes the other threads, which a small tensor is not worth.
    """
    return x.dtype is torch.int64 and x.is_cpu and not is_tracing() and x.numel() > 2**14


@contextlib.contextmanager
def _full_precision(x: Tensor) -> Iterator[None]:
    """Suspends autocast, and the TF32 or bfloat16 products that a user may have allowed."""
    settings = (torch.backends.mkldnn if x.is_cpu else torch.backends.cuda).matmul
    allowed, settings.fp32_precision = settings.fp32_precision, "ieee"
    try:
        with torch._C._DisableAutocast():
            yield
    finally:
        settings.fp32_precision = allowed


def _on_device(x: Tensor) -> Tensor:
    device = get_device()
    return x if x.is_cpu and device == "cpu" else x.to(device)


def _upload(device: Any, make: Callable[..., Any], *arguments: Hashable) -> Tensor:
    return torch.as_tensor(make(*arguments), device=device)


_upload_once = functools.lru_cache(maxsize=256)(_upload)
# A CUDA graph goes on reading its constants after that cache has dropped them.
_CAPTURED: dict[int, Tensor] = {}


class TorchRuntime(Runtime):
    to_numpy = staticmethod(containers.to_numpy)
    as_one_call = staticmethod(as_one_call)

    def __init__(self) -> None:
        self._tables: dict[tuple[int, Any], Tensor] = {}

    @property
    def has_float64(self) -> bool:  # type: ignore[override]
        return "mps" not in str(get_device())

    def detach(self, x: Tensor) -> Tensor:
        return _on_device(x.detach() if x.requires_grad else x)

    def is_tensor(self, x: object) -> bool:
        return isinstance(x, torch.Tensor)

    def is_eager(self) -> bool:
        return not is_tracing()

    def is_concrete(self, x: Tensor) -> bool:
        return not (is_tracing() or x.is_meta)

    def is_on_cpu(self, x: Tensor) -> bool:
        return bool(x.is_cpu)

    def from_host(self, array: np.ndarray) -> Tensor:
        if array.dtype == ml_dtypes.bfloat16:
            return self.from_host(array.view(np.int16)).view(torch.bfloat16)
        if array.dtype.kind == "V" or (array.dtype == np.float64 and not self.has_float64):
            array = array.astype(np.float32)
        return torch.as_tensor(np.require(array, requirements=["C", "W"]), device=get_device())

    def from_table(self, table: np.ndarray) -> Tensor:
        if is_tracing():
            return torch.as_tensor(table, device=get_device())
        key = id(table), get_device()
        if key not in self._tables:
            self._tables[key] = torch.tensor(table, device=get_device())
            weakref.finalize(table, self._tables.pop, key, None)
        return self._tables[key]

    def compile(self, function: Callable[..., Any], plan: Hashable) -> Program:
        return _traceable(function, plan)

    def settled(self, state: list[Tensor]) -> list[Tensor]:
        return [_patched(x) if isinstance(x, tuple) else x for x in state]

    def assign(self, variables: Sequence[keras.Variable], values: Sequence[Tensor]) -> None:
        if in_stateless_scope():
            super().assign(variables, self.settled(list(values)))
            return
        targets = self.read(variables)
        # Copying the base of a patch onto itself costs nothing.
        torch._foreach_copy_(targets, [x[0] if isinstance(x, tuple) else x for x in values])
        for target, patch in zip(targets, values, strict=True):
            if isinstance(patch, tuple):
                target.view(-1).scatter_(0, *(x.to(target.device) for x in patch[1:]))

    def snapshot(self, variables: Sequence[keras.Variable]) -> list[Tensor]:
        return [value.clone() for value in self.read(variables)]

    def read_global(self, variable: keras.Variable) -> np.ndarray:
        if not torch.distributed.is_initialized():
            return self.read_local(variable)
        group, distribution = None, keras.distribution.distribution()
        if isinstance(distribution, keras.distribution.ModelParallel):
            group = distribution.device_mesh.backend_mesh.get_group(distribution.batch_dim_name)
        # The words are added on the host, as some devices have no float64.
        value = variable.value.detach()
        copies = [torch.empty_like(value) for _ in range(torch.distributed.get_world_size(group))]
        torch.distributed.all_gather(copies, value, group)
        return np.asarray(self.to_numpy(torch.stack(copies)).sum(axis=0, dtype=np.float64))


def _own_rows(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Distributed tensors as this process's rows, whole. The sums are then its own, as ever."""
    mesh = next((x.device_mesh for x in tensors.values() if isinstance(x, DTensor)), None)
    if mesh is None:
        return tensors
    # Keras adds the sums up along the batch axis of its mesh alone.
    batch_axis = getattr(keras.distribution.distribution(), "batch_dim_name", None)
    names = mesh.mesh_dim_names or [None] * mesh.ndim
    by_row = [Shard(0) if batch_axis in (None, name) else Replicate() for name in names]
    whole, rows = [Replicate()] * mesh.ndim, tensors["y_pred"].shape[:1]

    def own(name: str, x: Tensor) -> Tensor:
        has_rows = x.shape[:1] == rows and not name.startswith("item")
        x = x if isinstance(x, DTensor) else DTensor.from_local(x, mesh, whole, run_check=False)
        local = x.redistribute(mesh, by_row if has_rows else whole).to_local()
        return local.wait() if hasattr(local, "wait") else local

    return {name: own(name, x) for name, x in tensors.items()}


def _patched(patch: tuple[Tensor, ...]) -> Tensor:
    base, indices, values = patch
    return base.reshape(-1).scatter(0, indices, values).reshape(base.shape)


@functools.lru_cache(maxsize=128)
def _traceable(function: Callable[..., Any], plan: Hashable) -> Program:
    """`torch.compile` records the operations of this function, without reading its Python."""

    @torch.compiler.allow_in_graph
    def run(_: str, state: list[Tensor], tensors: dict[str, Tensor], layout: Any) -> Any:
        outputs = function(plan, [*map(_on_device, state)], _own_rows(tensors), layout)
        return [tuple(x) if isinstance(x, Patch) else x for x in outputs]

    # It tells functions apart by their code and their arguments, and not by what they close over.
    return functools.partial(run, uuid.uuid4().hex)
