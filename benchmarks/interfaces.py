"""Turns a function or a metric into a call to time, through each interface of a backend."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np

BACKEND = keras.backend.backend()
Call = Callable[[], Any]

# "step" is a jitted JAX step, a TensorFlow graph or eager torch.
_ONLY_ON = {"xla": "tensorflow", "unknown batch": "tensorflow", "torch.compile": "torch"}


class Entrant(NamedTuple):
    call: Call
    # The metric's value on the batch, if it should equal ours.
    value: Callable[[], Any] | None = None


def exists(interface: str) -> bool:
    return _ONLY_ON.get(interface, BACKEND) == BACKEND


def has_gpu() -> bool:
    """Keras puts tensors on a GPU if there is one, and every case then runs there."""
    return "cpu" not in str(keras.ops.zeros(1).device).lower()


def place(x: Any, interface: str, dtype: str | None = None) -> Any:
    return x if interface == "numpy" or x is None else keras.ops.convert_to_tensor(x, dtype)


def wait(outputs: list[Any]) -> None:
    """Returns once the calls that gave `outputs` have finished, on any device."""
    if BACKEND == "jax":
        import jax

        jax.block_until_ready(outputs)
    elif keras.ops.is_tensor(last := keras.tree.flatten(outputs[-1])[-1]):
        keras.ops.convert_to_numpy(last)  # These run their calls in order.


def of_function(function: Callable[..., Any], interface: str, *arguments: Any) -> Call:
    if interface == "numpy":
        return lambda: function(*map(keras.ops.convert_to_tensor, arguments))
    step = compiled(function, interface, arguments)
    return lambda: step(*arguments)


def of_metric(metric: Any, interface: str, **arguments: Any) -> Call:
    names = [name for name, x in arguments.items() if x is not None]
    given = [arguments[name] for name in names]
    state = [variable.value for variable in metric.variables]

    def update(*values: Any) -> Any:
        metric.update_state(**dict(zip(names, values, strict=True)))
        return state[0]

    def stateless(variables: Any, *values: Any) -> Any:
        return metric.stateless_update_state(variables, **dict(zip(names, values, strict=True)))

    if interface == "numpy":
        variable = metric.variables[0]  # On JAX, an update replaces its value.
        return lambda: (update(*given), variable.value)[1]
    if BACKEND == "jax":
        return of_function(stateless, interface, state, *given)
    return of_function(update, interface, *given)


def compiled(function: Callable[..., Any], interface: str, arguments: Any) -> Callable[..., Any]:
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

    def call() -> Any:
        getattr(model, interface)(x, y, batch_size=len(labels), verbose=0)
        return model.layers[0].bias.value

    return call
