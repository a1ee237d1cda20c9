"""PyTorch on a CPU, where an update runs in NumPy and Numba on views of the tensors.

An update is one pass over the scores and then small operations, which NumPy starts in a
third of torch's time. `torch.compile` sees the whole update as one operator: tracing it
takes 26 s for 15 metrics, and gives slower code for wide rows.
"""

import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from keras.src.backend.common.stateless_scope import in_stateless_scope

from ..default import Tensor
from . import active
from .numpy_ops import HOST, to_array
from .replay import Replayed


class TorchOrHostOps:
    """`TorchOps`, except inside a `run` on plain CPU tensors, where it is `HostOps`."""

    def __init__(self) -> None:
        # These are called around every run and never inside one, so they skip the look-up.
        for name in ("is_tensor", "stop_gradient", "values", "assign"):
            setattr(self, name, getattr(active.TORCH, name))

    def __getattr__(self, name: str) -> Any:
        ops = active.TORCH if torch.compiler.is_dynamo_compiling() else active.current.ops
        return getattr(ops, name)

    def run(
        self,
        function: Callable[..., Any],
        static: Hashable,
        state: list[Tensor],
        tensors: dict[str, Tensor],
        row_axes: int = 0,
    ) -> Any:
        inputs = [*state, *tensors.values()]
        on_host = _on_host(inputs)
        if isinstance(function, _Sealed):
            if on_host and torch.compiler.is_dynamo_compiling() and not _is_slight(state, tensors):
                names = " ".join(tensors)
                return torch.ops.keras_stream_metrics.update(function.ticket, names, inputs)
            function = function.function
        if torch.compiler.is_compiling() or not on_host:
            return function(static, state, tensors)
        return _run_on_host(function, static, tuple(tensors), inputs, pure=False)

    def sealed(self, update: Callable[..., Any], static: Hashable) -> Any:
        return update if torch.compiler.is_compiling() else _Sealed(update, static)


def _on_host(tensors: Iterable[Tensor]) -> bool:
    return all(x.is_cpu and type(x) in (torch.Tensor, torch.nn.Parameter) for x in tensors)


def _is_slight(state: list[Tensor], tensors: dict[str, Tensor]) -> bool:
    """One metric on narrow rows is quick to trace, and then takes 0.16 ms in place of 0.29."""
    return len(state) == 1 and all(x.ndim < 2 or x.shape[-1] < 256 for x in tensors.values())


@torch.compiler.disable  # After a graph break, it would be traced as a frame of its own.
def _run_on_host(
    function: Callable[..., Any],
    static: Hashable,
    names: tuple[str, ...],
    inputs: Sequence[Tensor],
    pure: bool,
) -> list[Tensor]:
    """`inputs` are the state, then a tensor for each name."""
    arrays = [to_array(x) for x in inputs]
    program = _program(function, static, names, *[(x.shape, x.dtype) for x in arrays])
    return [
        torch.from_numpy(_put(pure, *x) if isinstance(x, tuple) else np.asarray(x))
        for x in active.call(HOST, program, arrays)
    ]


def _put(pure: bool, table: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Carries out what `HostOps.put` has left until nothing else can fail."""
    table = table.copy() if pure or in_stateless_scope() else table
    table.put(indices, values)
    return table


@functools.lru_cache(maxsize=256)
def _program(
    function: Callable[..., Any], static: Hashable, names: tuple[str, ...], *signature: Any
) -> Replayed:
    states = len(signature) - len(names)
    return Replayed(
        lambda arrays: function(
            static, arrays[:states], dict(zip(names, arrays[states:], strict=True))
        )
    )


class _Sealed:
    """An update that a graph calls by its ticket. That is an input, so metrics share graphs."""

    def __init__(self, function: Callable[..., Any], static: Hashable) -> None:
        self.function, self.static = function, static
        self.ticket = torch.tensor(id(self), device="cpu")
        _BY_TICKET[id(self)] = self


_BY_TICKET: weakref.WeakValueDictionary[int, _Sealed] = weakref.WeakValueDictionary()


def _update(ticket: Tensor, names: str, inputs: list[Tensor]) -> list[Tensor]:
    sealed = _BY_TICKET[int(ticket)]
    state = _run_on_host(sealed.function, sealed.static, tuple(names.split()), inputs, pure=True)
    return [x.clone(memory_format=torch.contiguous_format) for x in state]


def _update_shapes(ticket: Tensor, names: str, inputs: list[Tensor]) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in inputs[: -len(names.split())]]


_OPERATOR = "keras_stream_metrics::update"
torch.library.define(_OPERATOR, "(Tensor ticket, str names, Tensor[] inputs) -> Tensor[]")
torch.library.impl(_OPERATOR, "cpu", _update)
torch.library.register_fake(_OPERATOR, _update_shapes)
