"""What a single metric and a collection share: state that adds up and can be stored."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import keras
import numpy as np

from .. import _storage
from .._backend import ops
from .._backend.keras_internals import MaximisedMetric
from .._options import refuse

Reader: TypeAlias = Callable[[keras.Variable], np.ndarray]


class MergeableMetric(MaximisedMetric):
    """A metric whose state, as float64 on the host, merges by addition."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable(cls.__module__.partition(".")[0])(cls)

    def _likeness(self) -> tuple[Any, ...]:
        """Equal for metrics whose sums mean the same."""
        raise NotImplementedError

    def _read_state(self, read: Reader) -> Any:
        raise NotImplementedError

    def _write_state(self, state: Any) -> None:
        raise NotImplementedError

    def merge_state(self, others: Iterable["MergeableMetric"]) -> None:
        """Adds the state of like metrics to this one, and leaves them unchanged.

        Args:
            others: Metrics of this class with the same options, name and dtype aside.

        Raises:
            ValueError: If one is configured differently. Nothing is then merged.
        """
        if isinstance(others, keras.metrics.Metric):
            refuse("others", "a list of metrics", others, "Pass `[other]`.")
        state = self._read_state(ops.read_local)
        for other in others:
            if not isinstance(other, MergeableMetric) or other._likeness() != self._likeness():
                refuse("others", f"configured like {_describe(self)}", _describe(other))
            state = keras.tree.map_structure(operator.add, state, other._read_state(ops.read_local))
        self._write_state(state)

    def __reduce__(self) -> tuple[Any, ...]:
        # Keras's own version keeps the options and silently drops the state.
        serialized = keras.saving.serialize_keras_object(self)
        state = self._read_state(ops.read_local)
        return _storage.restore, (_storage.FORMAT_VERSION, serialized, state)


def _describe(metric: Any) -> str:
    if not isinstance(metric, MergeableMetric):
        return repr(metric)
    return f"{type(metric).__name__}({str(metric.get_config())[:600]})"
