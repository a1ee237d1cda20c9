"""What a single metric and a collection share: state that adds up and can be stored."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np

from .. import _storage
from .._backend import runtime
from .._backend.keras_internals import DirectedMetric
from .alarm import Alarm

type Reader = Callable[[keras.Variable], np.ndarray]


class MergeableMetric(DirectedMetric):
    """A metric whose state, as float64 on the host, merges by addition."""

    def __init__(self, name: str, dtype: Any) -> None:
        super().__init__(name=name, dtype=dtype)
        self._alarm = Alarm()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable(cls.__module__.partition(".")[0])(cls)

    @classmethod
    def _is_built_in(cls, method: str | None = None) -> bool:
        """Whether the class, or that method of it, is this library's and not a subclass's."""
        owner = next((base for base in cls.__mro__ if method is None or method in vars(base)), None)
        return owner is None or owner.__module__.partition(".")[0] in (
            "keras_stream_metrics",
            "keras",
        )

    def _config_key(self) -> tuple[Any, ...]:
        """Equal for metrics whose sums mean the same."""
        raise NotImplementedError

    def _unregistered_classes(self) -> list[type]:
        """The classes in the config that Keras could not find by name."""
        return []

    def _read_state(self, read: Reader) -> Any:
        raise NotImplementedError

    def _write_state(self, state: Any) -> None:
        raise NotImplementedError

    def merge_state(self, others: Iterable[MergeableMetric]) -> None:
        """Adds the state of like metrics to this one, and leaves them unchanged.

        Args:
            others: Metrics of this class with the same options, name and dtype aside.

        Raises:
            ValueError: If one is configured differently. Nothing is then merged.
        """
        if isinstance(others, keras.metrics.Metric):
            raise ValueError("`others` must be a list of metrics. For one, pass `[other]`.")
        state = self._read_state(runtime.read_local)
        for other in others:
            if not isinstance(other, MergeableMetric) or other._config_key() != self._config_key():
                raise ValueError(
                    f"`others` must be configured like {_describe(self)}. "
                    f"Received: {_describe(other)}."
                )
            state = _added(state, other._read_state(runtime.read_local))
        self._write_state(state)

    def __reduce__(self) -> tuple[Any, ...]:
        # Keras's own version keeps the options and silently drops the state.
        return _storage.restore, self._stored(runtime.read_local)

    def _stored(self, read: Reader) -> tuple[Any, ...]:
        serialized = keras.saving.serialize_keras_object(self)
        return (
            _storage.FORMAT_VERSION,
            serialized,
            self._read_state(read),
            self._unregistered_classes(),
        )


def _added(first: Any, second: Any) -> Any:
    """The sum of two states. One may lack the variables that a metric makes on first use."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {name: _added(value, second[name]) for name, value in first.items()}
    if isinstance(first, list):
        return [_added(*pair) for pair in itertools.zip_longest(first, second)]
    if np.shape(first) != np.shape(second):
        raise ValueError(
            f"Variables of shapes {np.shape(first)} and {np.shape(second)} cannot be merged. "
            "The metrics saw different numbers of classes."
        )
    return first + second


def _describe(metric: Any) -> str:
    if not isinstance(metric, MergeableMetric):
        return repr(metric)
    return f"{type(metric).__name__}({str(metric.get_config())[:600]})"
