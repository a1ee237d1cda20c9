"""What Keras offers no public name for."""

import inspect
from typing import Any, NamedTuple

import keras
from keras.src.backend.common.masking import get_keras_mask
from keras.src.trainers.compile_utils import CompileMetrics

__all__ = ["Compilation", "MaximisedMetric", "compilation_in_progress", "get_keras_mask"]


class MaximisedMetric(keras.metrics.Metric):
    """A metric for which higher is better, with float32 state under any policy."""

    _direction = "up"  # Read by callbacks in `mode="auto"`.

    def _add_float32_weight(self, name: str, shape: tuple[int, ...]) -> keras.Variable:
        weight = self.add_weight(shape, initializer="zeros", dtype="float32", name=name)
        weight._autocast = False  # A mixed-precision layer would read it as float16.
        return weight


class Compilation(NamedTuple):
    metrics: list[Any]
    prefixes_by_output: bool


def compilation_in_progress() -> Compilation | None:
    """What was given to `model.compile`, if Keras is now setting those metrics up.

    Keras tells a metric nothing of its model, so the call stack is the only source.
    """
    frame = inspect.currentframe()
    while frame is not None:
        owner = frame.f_locals.get("self") if frame.f_code.co_name == "build" else None
        if isinstance(owner, CompileMetrics):
            given = keras.tree.flatten([owner._user_metrics, owner._user_weighted_metrics])
            return Compilation(given, len(owner.output_names or ()) > 1)
        frame = frame.f_back
    return None
