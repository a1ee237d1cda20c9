"""Makes code that `torch.compile` cannot read, such as a Numba loop, one operator of its graph."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .default import Tensor

_FAKE = torch._C._TorchDispatchModeKey.FAKE


def is_tracing() -> bool:
    """Whether `torch.compile` is reading the code, or running it on stand-in tensors."""
    return torch.compiler.is_dynamo_compiling() or torch._C._get_dispatch_mode(_FAKE) is not None


def operator(schema: str, allocate: Callable[..., Any]) -> Any:
    """Registers `fill(outputs, *arguments)`, for the outputs that `allocate(*arguments)` makes."""

    def register(fill: Any) -> Any:
        def run(*arguments: Any) -> Any:
            outputs = allocate(*arguments)
            fill(outputs, *arguments)
            return outputs

        name = f"keras_stream_metrics::{fill.__name__.lstrip('_')}"
        registered = torch.library.custom_op(name, run, mutates_args=(), schema=schema)
        registered.register_fake(allocate)
        # On real tensors, torch's dispatch would only add 15 microseconds.
        return lambda x, *rest: (registered if x.is_meta or is_tracing() else run)(x, *rest)

    return register


def empty(rows: Tensor, columns: int | None, *dtypes: Any) -> tuple[Tensor, ...]:
    shape = rows.shape[:1] if columns is None else (rows.shape[0], columns)
    return tuple(rows.new_empty(shape, dtype=dtype) for dtype in dtypes)


_CALLS: dict[str, tuple[Callable[..., Any], Any]] = {}


def as_one_call(function: Any, options: Any, columns: Any) -> Any:
    """`torch.compile` would unroll the loops, and might lower the precision of a product."""
    call = functools.partial(function, options)
    if not is_tracing():
        return call
    key = f"{function.__name__}{options}{columns}"
    _CALLS[key] = call, columns
    return lambda *tensors: dict(zip(columns, _call(tensors[0], tensors[1:], key), strict=True))


@operator(
    "(Tensor first, Tensor?[] rest, str key) -> (Tensor[])",
    lambda first, _, key: [
        empty(first, width, getattr(torch, dtype))[0] for width, dtype in _CALLS[key][1].values()
    ],
)
def _call(outputs: Any, first: Tensor, rest: Any, key: str) -> None:
    call, columns = _CALLS[key]
    found = call(first, *rest)
    torch._foreach_copy_(outputs, [found[name] for name in columns])
