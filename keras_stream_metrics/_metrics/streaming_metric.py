"""The base of every single metric: its options, its sums and what can be read from them."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import keras
import numpy as np

from .._backend import Tensor, ops
from .._options import one_of, real, refuse
from .._state import words
from .._state.interval import ratio_interval
from .._state.slots import FAULTS, SLOTS, fault_counts
from .._update.plan import Plan
from .mergeable import MergeableMetric, Reader

Sums = dict[str, Any]


# Options are dataclass fields, so each is declared once, and yet shows in the
# signature and the config of every subclass.
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class StreamingMetric(MergeableMetric):
    """What every metric offers.

    Args:
        uncertainty: Whether to keep the sums that `confidence_interval` needs.
        name: The name in logs.
        dtype: The dtype of `result()`: float32, or float64 where the backend has it.
    """

    uncertainty: bool = False
    name: str | None = None
    dtype: Any = None

    _ranks: ClassVar[bool]
    _bounded: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check_options()
        super().__init__(name=self.name or self._default_name(), dtype=self.dtype)
        asked = keras.dtype_policies.get(self.dtype or keras.config.floatx()).compute_dtype
        if "float" not in asked:
            refuse("dtype", "a float dtype", repr(self.dtype))
        self.dtype = "float64" if asked == "float64" else "float32"
        self._sums = self._add_float32_weight("sums", (2, len(SLOTS)))
        if names := self._class_sums():
            shape = (2, len(names), self._class_count())
            self._sums_by_class = self._add_float32_weight("sums_by_class", shape)
        self._plan = Plan([self])

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "name" and name in self.__dataclass_fields__ and "_plan" in vars(self):
            raise AttributeError(f"`{name}` is fixed once a metric is made. Make another metric.")
        super().__setattr__(name, value)

    def _check_options(self) -> None:
        one_of("uncertainty", self.uncertainty, False, True)
        if self.uncertainty and self._class_sums():
            remedy = "This value is not a mean over rows, so sums cannot give its error."
            refuse("uncertainty", "False for a metric kept by class", True, remedy)

    def _default_name(self) -> str:
        raise NotImplementedError

    def _class_sums(self) -> tuple[str, ...]:
        """Which of "hits", "retrieved" and "relevant" are kept for each class."""
        return ()

    def _class_count(self) -> int:
        raise NotImplementedError

    def _value_from_classes(self, sums: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def _options(self) -> dict[str, Any]:
        fields = (field.name for field in dataclasses.fields(self) if field.init)
        return {name: getattr(self, name) for name in fields if name not in ("name", "dtype")}

    def _likeness(self, but: str = "") -> tuple[Any, ...]:
        options = (value for name, value in self._options().items() if name != but)
        return type(self), *(x.tobytes() if isinstance(x, np.ndarray) else x for x in options)

    def get_config(self) -> dict[str, Any]:
        options = self._options().items()
        plain = {name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in options}
        return {**super().get_config(), **plain}

    @ops.untransformed
    def result(self) -> Tensor:
        """The value so far, or NaN if a bad value was seen; `check` says which."""
        return self._plan.results()[0]

    def totals(self) -> dict[str, Any]:
        """The accumulators by name, at float64 precision on every backend."""
        return self._name_totals(self._read_state(ops.read_local))

    def _name_totals(self, sums: Sums) -> dict[str, Any]:
        return {"total": sums["numerator"], "count": sums["denominator"]}

    def check(self) -> None:
        """Raises a `ValueError` that says why, if bad values made the result NaN."""
        if problems := self._problems(self._read_state(ops.read_local)):
            raise ValueError(
                f"`{self.name}` is NaN until `reset_state()`. It saw: {'; '.join(problems)}."
            )

    def _problems(self, sums: Sums) -> list[str]:
        unit = "row" if self._ranks else "element"
        problems = [
            f"{count} {unit}{'' if count == 1 else 's'} with {FAULTS[name]}"
            for name, count in fault_counts(sums).items()
        ]
        if not problems and not math.isfinite(sums["numerator"] + sums["denominator"]):
            return ["weights or gains whose sum overflows float32 (scale them down)"]
        return problems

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
            refuse(
                "uncertainty", "True for a confidence interval", False, "Set it in the constructor."
            )
        sums = self._read_state(ops.read_local)
        if self._problems(sums) or not 0 < sums["denominator_squared"] < math.inf:
            return math.nan, math.nan
        return ratio_interval(sums, level, self._bounded)

    def _read_state(self, read: Reader) -> Sums:
        sums: Sums = dict(zip(SLOTS, read(self._sums).sum(axis=0).tolist(), strict=True))
        if names := self._class_sums():
            sums.update(zip(names, read(self._sums_by_class).sum(axis=0), strict=True))
        return sums

    def _write_state(self, state: Sums) -> None:
        # A state stored before some kind of fault was counted has seen none.
        sums = np.array([state.get(name, 0.0) for name in SLOTS])
        ops.write_local(self._sums, words.from_float64(sums))
        if names := self._class_sums():
            by_class = np.stack([state[name] for name in names])
            ops.write_local(self._sums_by_class, words.from_float64(by_class))
