"""Turns a function or a metric into a call to time, through each interface of a backend."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

BACKEND = keras.backend.backend()
Call = Callable[[], Any]

# "step" is a jitted JAX step, a TensorFlow graph or eager torch.
_ONLY_ON = {"xla": "tensorflow", "unknown batch": "tensorflow", "torch.compile": "torch"}


def exists(interface: str) -> bool:
    return _ONLY_ON.get(interface, BACKEND) == BACKEND


def place(x: Any, interface: str, dtype: str | None = None) -> Any:
    return x if interface == "numpy" or x is None else keras.ops.convert_to_tensor(x, dtype)


def _wait(outputs: Any) -> Any:
    """Copying one small output to the host waits for any device."""
    keras.ops.convert_to_numpy(keras.tree.flatten(outputs)[0])
    return outputs


def of_function(function: Callable[..., Any], interface: str, *arguments: Any) -> Call:
    if interface == "numpy":
        return lambda: _wait(function(*map(keras.ops.convert_to_tensor, arguments)))
    step = _compiled(function, interface, arguments)
    return lambda: _wait(step(*arguments))


def of_metric(metric: Any, interface: str, **arguments: Any) -> Call:
    names = [name for name, x in arguments.items() if x is not None]
    given = [arguments[name] for name in names]
    state = [variable.value for variable in metric.variables]

    def update(*values: Any) -> Any:
        metric.update_state(**dict(zip(names, values, strict=True)))
        return metric.variables[0].value[...]

    def stateless(variables: Any, *values: Any) -> Any:
        return metric.stateless_update_state(variables, **dict(zip(names, values, strict=True)))

    if interface == "numpy":
        return lambda: _wait(update(*given))
    if BACKEND == "jax":
        return of_function(stateless, interface, state, *given)
    return of_function(update, interface, *given)


def _compiled(function: Callable[..., Any], interface: str, arguments: Any) -> Callable[..., Any]:
    if BACKEND == "jax":
        import jax

        return jax.jit(function)
    if BACKEND == "torch":
        import torch

        return torch.compile(function) if interface == "torch.compile" else function
    import tensorflow as tf

    signature = None
    if interface == "unknown batch":
        signature = [tf.TensorSpec((None, *x.shape[1:]), x.dtype) for x in arguments]
    return tf.function(function, signature, autograph=False, jit_compile=interface == "xla")


def of_model(metric: Any, interface: str, labels: np.ndarray, classes: int) -> Call:
    """Four batches through `evaluate` or `fit` of one dense layer."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(classes)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", loss, metrics=[] if metric is None else [metric])
    y = np.tile(labels[:, 0], 4)
    x = np.random.default_rng(0).standard_normal((len(y), 64), np.float32)
    return lambda: getattr(model, interface)(x, y, batch_size=len(labels), verbose=0)
