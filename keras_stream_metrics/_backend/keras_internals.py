"""What Keras offers no public name for."""

import inspect
from typing import Any, NamedTuple

import keras
from keras.src.backend.common.masking import get_keras_mask
from keras.src.backend.common.symbolic_scope import in_symbolic_scope

__all__ = [
    "METRIC_ATTRIBUTES",
    "Compilation",
    "DirectedMetric",
    "compilation_in_progress",
    "get_keras_mask",
    "in_symbolic_scope",
    "without_autocast",
]

METRIC_ATTRIBUTES = frozenset(vars(keras.metrics.Metric(name="metric")))


class DirectedMetric(keras.metrics.Metric):
    """A metric that tells callbacks in `mode="auto"` which way is better."""

    lower_is_better = False
    _direction = "up"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "lower_is_better" in vars(cls):
            cls._direction = "down" if cls.lower_is_better else "up"


def without_autocast(weight: keras.Variable) -> keras.Variable:
    """Stops a mixed-precision layer from reading the weight as float16."""
    weight._autocast = False
    return weight


class Compilation(NamedTuple):
    metrics: list[Any]
    prefixes_by_output: bool


def compilation_in_progress() -> Compilation | None:
    """What was given to `model.compile`, if Keras is now setting those metrics up.

    Keras tells a metric nothing of its model, so the call stack is the only source. Should
    Keras rename any of this, nothing is found and nothing fails.
    """
    frame = inspect.currentframe()
    while frame is not None:
        owner = frame.f_locals.get("self") if frame.f_code.co_name == "build" else None
        if type(owner).__name__ == "CompileMetrics":
            given = [getattr(owner, f"_user_{x}", None) for x in ("metrics", "weighted_metrics")]
            outputs = getattr(owner, "output_names", None) or ()
            return Compilation(keras.tree.flatten(given), len(outputs) > 1)
        frame = frame.f_back
    return None
