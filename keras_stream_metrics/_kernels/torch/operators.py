"""Makes a Numba loop or a Triton kernel an operator that `torch.compile` can record."""

from collections.abc import Callable
from typing import Any

import torch

from ..._backend import Tensor
from ..._backend.torch import is_tracing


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
