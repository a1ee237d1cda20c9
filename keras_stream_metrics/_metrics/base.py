"""The base of every single metric: sums that each batch adds to, and a value read from them."""

import dataclasses
from typing import Any, ClassVar

import keras
import numpy as np

from .._backend import Tensor, runtime
from .._backend.keras_internals import without_autocast
from .._options import one_of, real
from .._state import slots, words
from .._state.interval import interval_or_nan
from .._update.plan import Plan
from .._update.specs import Spec
from . import variables
from .configurable import ConfigurableMetric
from .mergeable import Reader

type Sums = dict[str, Any]


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class StreamingMetric(ConfigurableMetric):
    """What every metric offers.

    Args:
        uncertainty: Whether to keep the sums that `confidence_interval` needs.
        name: The name in logs.
        dtype: The dtype of `result()`: float32, or float64 where the backend has it.
    """

    uncertainty: bool = False
    name: str | None = None
    dtype: Any = None

    value_range: ClassVar[tuple[float, float]] = (0, 1)
    _unit: ClassVar[str] = "row"  # What the messages about bad values count.

    def __post_init__(self) -> None:
        self._check_options()
        super().__init__(name=self.name or self._default_name(), dtype=self.dtype)
        self.dtype = _result_dtype(self.dtype)
        # Each sum is a high and a low float32 word, which together count far past 2^24.
        sizes = {"sums": len(slots.SLOTS)}
        if names := self._class_sums():
            sizes["sums_by_class"] = len(names) * self._class_count()
        self._weights = tuple(
            without_autocast(self.add_weight((2, size), "zeros", "float32", name))
            for name, size in sizes.items()
        )
        self._make_plan()

    @runtime.untransformed
    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Adds one batch."""
        self._add_batch(y_true, y_pred, sample_weight, None)

    def _add_batch(self, *batch: Any) -> None:
        state = self._plan.update(runtime.read(self._weights), self._tables(), *batch)
        runtime.assign(self._weights, state)
        self._alarm.note_update(state[0])

    @runtime.untransformed
    def result(self) -> Tensor:
        """The value so far. After a bad value it is NaN, and one warning says why."""
        (value,), is_spoilt = self._plan.results(runtime.read(self._weights))
        self._alarm.warn_if(is_spoilt, self.check)
        return value

    def reset_state(self) -> None:
        """Sets every sum to zero."""
        self._alarm.reset(self.check)
        super().reset_state()

    def check(self) -> None:
        """Raises a `ValueError` that says why, if bad values made the result NaN."""
        if problems := slots.problems(self._read_slots(runtime.read_local), self._unit):
            raise ValueError(
                f"`{self.name}` is NaN until `reset_state()`. It saw: {'; '.join(problems)}."
            )

    def totals(self) -> dict[str, Any]:
        """The accumulators by name, at float64 precision on every backend."""
        return self._name_totals(self._read_state(runtime.read_local))

    def confidence_interval(self, level: float = 0.95) -> tuple[float, float]:
        """A `(low, high)` interval for the value, taking rows as independent.

        A weight is read as a row's importance, not as a number of repeats, so scaling
        all weights leaves the interval unchanged. Both ends are NaN if the value is,
        or if nothing was counted.

        Args:
            level: The share of such intervals that hold the true value.

        Raises:
            ValueError: Unless the metric was made with `uncertainty=True`.
        """
        level = real("level", level, above=0, below=1)
        if not self.uncertainty:
            raise ValueError(
                "`uncertainty` must be True for a confidence interval. Pass it to the constructor."
            )
        sums = self._read_slots(runtime.read_local)
        return interval_or_nan(
            None if slots.problems(sums, self._unit) else sums, level, self.value_range
        )

    # What a subclass says of itself

    def _spec(self) -> Spec:
        raise NotImplementedError

    def _default_name(self) -> str:
        raise NotImplementedError

    def _check_options(self) -> None:
        one_of("uncertainty", self.uncertainty, False, True)
        if self.uncertainty and self._class_sums():
            raise ValueError(
                "`uncertainty` must be False for a metric that is kept by class. Its value is "
                "not a mean over rows, so sums cannot give its error."
            )

    def _class_sums(self) -> tuple[str, ...]:
        """Which of "hits", "relevant" and "retrieved" are kept for each class."""
        return ()

    def _pools_rows(self) -> bool:
        """Whether the value is known not to be a mean over rows."""
        return bool(self._class_sums())

    def _class_count(self) -> int:
        raise NotImplementedError

    def _name_totals(self, sums: Sums) -> dict[str, Any]:
        return {"total": sums["numerator"], "count": sums["denominator"]}

    def _make_plan(self) -> None:
        self._plan = Plan([self._spec()])

    # The state as float64 on the host

    def _read_slots(self, read: Reader) -> Sums:
        return dict(zip(slots.SLOTS, read(self._weights[0]).sum(axis=0).tolist(), strict=True))

    def _read_state(self, read: Reader) -> Sums:
        sums = self._read_slots(read)
        if names := self._class_sums():
            by_class = read(self._weights[1]).sum(axis=0).reshape(len(names), -1)
            sums.update(zip(names, by_class, strict=True))
        return sums | {"variables": [read(x) for x in variables.others(self, self._weights)]}

    def _write_state(self, state: Sums) -> None:
        # First, as it may have to run an update. Format 1 did not store a subclass's variables.
        variables.write(self, state.get("variables", []), skip=self._weights)
        # A state stored before some kind of fault was counted has seen none.
        sums = [np.array([state.get(name, 0.0) for name in slots.SLOTS])]
        if names := self._class_sums():
            sums.append(np.concatenate([state[name] for name in names]))
        for weight, values in zip(self._weights, sums, strict=True):
            runtime.write_local(weight, words.from_float64(values))


def _result_dtype(dtype: Any) -> str:
    asked = keras.dtype_policies.get(dtype or keras.config.floatx()).compute_dtype
    if "float" not in asked:
        raise ValueError(f"`dtype` must be a float dtype. Received: {dtype!r}.")
    return "float64" if asked == "float64" else "float32"
