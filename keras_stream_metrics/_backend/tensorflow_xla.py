"""XLA from TensorFlow: its reductions, and its kernels in a graph that it does not compile."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.ops import control_flow_util

from .default import Tensor, identity_of

_HEX_PLACES = 16 ** np.arange(8, dtype=np.int64)
_STEPS = {"sum": tf.add, "max": tf.maximum, "min": tf.minimum}


def under_xla() -> bool:
    graph = tf.compat.v1.get_default_graph()
    return bool(control_flow_util.GraphOrParentsInXlaContext(graph))


def variadic_reduce(kinds: tuple[str, ...], integers: list[Tensor], axis: int) -> list[Tensor]:
    dtype, shape = integers[0].dtype.name, integers[0].shape
    starts = [tf.constant(identity_of(kind, dtype)) for kind in kinds]
    results = xla.variadic_reduce(integers, starts, [axis], _reducer(kinds, dtype))
    return [tf.ensure_shape(x, shape[:axis] + shape[axis + 1 :]) for x in results]


@functools.cache
def _reducer(kinds: tuple[str, ...], dtype: str) -> Any:
    def step(*terms: Tensor) -> tuple[Tensor, ...]:
        return tuple(_STEPS[kind](*terms[i :: len(kinds)]) for i, kind in enumerate(kinds))

    scalars = [tf.TensorSpec((), dtype)] * (2 * len(kinds))
    return tf.function(step, autograph=False).get_concrete_function(*scalars)


def run_under_xla(function: Callable[..., Any], static: Hashable, *arguments: Any) -> Any:
    # Called directly, it would warn of retracing in a model with five metrics.
    return _xla_function(function, static).get_concrete_function(*arguments)(*arguments)


@functools.lru_cache(maxsize=256)
def _xla_function(function: Callable[..., Any], static: Hashable) -> Any:
    """Kept, so that `fit`, `evaluate` and every replica share what XLA has compiled."""
    return tf.function(
        lambda *arguments: function(static, *arguments), jit_compile=True, autograph=False
    )


def call_under_xla(kernel: Callable[..., Any], *tensors: Tensor, **static: Any) -> Any:
    specs = tuple(x if x is None else tf.TensorSpec(x.shape, x.dtype) for x in tensors)
    compiled = _xla_kernel(kernel, tuple(static.items()), specs)
    rows = {x.shape[0] for x in tensors if x is not None}
    if tensors[0].shape[0] is None and rows <= {None, 1}:
        return _in_round_pieces(compiled, tensors)
    return compiled(*tensors)


def _in_round_pieces(kernel: Callable[..., Any], tensors: Sequence[Tensor]) -> Any:
    """Runs the kernel on a piece for each hexadecimal digit of the row count.

    XLA takes 0.2 s for each new size, and sequences of any length would bring hundreds.
    A flat slice of 16 rows is aligned, so it is not copied.
    """
    rows = tf.shape(tensors[0], "int64")[0]

    def piece(start: Tensor) -> tuple[Tensor, Any]:
        left = rows - start
        rounded = left // _HEX_PLACES * _HEX_PLACES
        size = tf.reduce_min(tf.where(rounded > 0, rounded, left))

        def part(x: Tensor) -> Tensor:
            if x is None or x.shape[0] == 1:
                return x
            shape = tf.shape(x, "int64")
            # A size that is unknown may yet be a shared 1. Any other misfit fails to reshape.
            total, first, count = tf.unstack(
                tf.where(
                    shape[0] == 1, np.array([1, 0, 1], np.int64), tf.stack([rows, start, size])
                )
            )
            step = tf.reduce_prod(shape[1:])
            flat = tf.reshape(x, [total * step])[first * step : (first + count) * step]
            return tf.ensure_shape(tf.reshape(flat, tf.concat([[count], shape[1:]], 0)), x.shape)

        return start + size, kernel(*map(part, tensors))

    def extend(start: Tensor, done: Any) -> tuple[Tensor, Any]:
        stop, more = piece(start)
        return stop, tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), done, more)

    stop, first = piece(tf.constant(0, "int64"))
    shapes = tf.nest.map_structure(lambda x: tf.TensorShape([None, *x.shape[1:]]), first)
    return tf.while_loop(
        lambda start, _: start < rows, extend, (stop, first), (tf.TensorShape(()), shapes)
    )[1]


@functools.lru_cache(maxsize=256)
def _xla_kernel(
    kernel: Callable[..., Any], static: tuple[tuple[str, Any], ...], specs: tuple[Any, ...]
) -> Any:
    def call(*tensors: Tensor) -> Any:
        return kernel(*tensors, **dict(static))

    return tf.function(call, jit_compile=True, autograph=False).get_concrete_function(*specs)
