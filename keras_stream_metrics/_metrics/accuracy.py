"""`StreamingAccuracy`."""

import dataclasses
from typing import Any, Literal

import numpy as np

from .._backend import Tensor, runtime
from .._inputs import host, text
from .._inputs.batch import Reading
from .._options import class_id, integer, one_of, real
from .._ranking.ranking import Ranking
from .._update.specs import ComparisonSpec, RankingSpec, Spec
from .base import StreamingMetric

_IGNORED_BY_DEFAULT = -100


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class StreamingAccuracy(StreamingMetric):
    """The weighted share of elements that equal their label: `total / count`.

    This is `tf.contrib.metrics.streaming_accuracy`. Every element counts, not every
    row, and the value is 0 while nothing is counted. Numbers, booleans and strings are
    compared as values: neither side is rounded into the other's type.

    Args:
        from_scores: Compare the best-scoring class with ids (negative ones are skipped) or
            with one-hot labels. This is hit rate@1.
        threshold: Compare `y_pred > threshold` with labels of 0 and 1. Pass 0.5 for
            probabilities, and 0 for logits.
        ignore_class: A label whose elements are skipped.
        axis: With `from_scores`, the class axis.
        ties: With `from_scores`, as for `RankingMetric`. They are averaged by default.
        out_of_range: With `from_scores`, `"miss"` counts a label past the last class as wrong.
            By default it is a bad value.

    Examples:
        >>> metric = ksm.StreamingAccuracy()
        >>> float(metric([[1, 2], [3, 4]], [[1, 2], [3, 0]]))
        0.75
        >>> float(ksm.StreamingAccuracy(threshold=0.5)([1, 0], [0.9, 0.7]))
        0.5
    """

    from_scores: bool = False
    threshold: float | None = None
    ignore_class: int | str | None = _IGNORED_BY_DEFAULT
    axis: int = -1
    ties: Literal["average", "index"] | None = None
    out_of_range: Literal["refuse", "miss"] | None = None

    _unit = "element"

    @runtime.untransformed
    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Adds one batch.

        Args:
            y_true: Labels of any rank.
            y_pred: Predictions of the same shape, give or take a last axis of 1.
            sample_weight: A scalar, or weights lined up with the leading axes. An
                element of weight 0 may hold anything.

        Raises:
            ValueError: If the shapes do not fit. The state is then unchanged.
        """
        self._add_batch(*self._as_numbers(y_true, y_pred), sample_weight, None)

    @runtime.untransformed
    def per_row(self, y_true: Any, y_pred: Any) -> Any:
        """Each element's value, and NaN where it is skipped, without touching the state."""
        return self._plan.per_row([], *self._as_numbers(y_true, y_pred), None)[0]

    def _check_options(self) -> None:
        super()._check_options()
        one_of("from_scores", self.from_scores, False, True)
        one_of("ties", self.ties, None, "average", "index")
        one_of("out_of_range", self.out_of_range, None, "refuse", "miss")
        self.ties, self.out_of_range = self.ties or "average", self.out_of_range or "refuse"
        self.axis = integer("axis", self.axis)
        if self.threshold is not None:
            self.threshold = real("threshold", self.threshold)
            if self.from_scores:
                raise ValueError("`threshold` cannot be given with `from_scores=True`. Pick one.")
        if self.ignore_class is not None and (self.from_scores or not self._ignores_text()):
            self.ignore_class = class_id("ignore_class", self.ignore_class)

    def _ignores_text(self) -> bool:
        return isinstance(self.ignore_class, str)

    def _default_name(self) -> str:
        return "streaming_accuracy"

    def _config_key(self, ignoring: str = "") -> tuple[Any, ...]:
        if self.from_scores or not self._is_built_in():
            return super()._config_key(ignoring)
        return type(self), self.threshold, self.ignore_class, self.uncertainty

    def _spec(self) -> Spec:
        ignored: Any = text.IGNORED if self._ignores_text() else self.ignore_class
        options = (
            self.from_scores,
            self.threshold,
            ignored,
            self.axis,
            self.ties,
            self.out_of_range,
        )
        shared: dict[str, Any] = {"dtype": self.dtype, "uncertainty": self.uncertainty}
        shared |= {"key": ("accuracy", *options, *shared.values()), "value_without_rows": 0.0}
        if not self.from_scores:
            return ComparisonSpec(threshold=self.threshold, ignored=ignored, **shared)
        return RankingSpec(
            measure=_is_first,
            k=1,
            reading=Reading(self.axis, "one", "scores", ignored, None),
            averages_ties=self.ties == "average",
            refuses_out_of_range=self.out_of_range == "refuse",
            skips_empty_rows=False,
            **shared,
        )

    def _as_numbers(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        if self.from_scores:
            return y_true, y_pred
        y_true, y_pred = host.without_frame(y_true), host.without_frame(y_pred)
        if not (text.is_text(y_true) or text.is_text(y_pred)):
            if self._ignores_text():
                raise ValueError(
                    "`ignore_class` must be an integer for numeric labels. "
                    f"Received: {self.ignore_class!r}."
                )
            return _typed_like(y_true, y_pred), _typed_like(y_pred, y_true)
        if self.threshold is not None:
            raise ValueError("`threshold` must be left out when the inputs are strings.")
        if not self._ignores_text() and self.ignore_class not in (None, _IGNORED_BY_DEFAULT):
            raise ValueError(
                "`ignore_class` must be a string, or left out, when the inputs are strings. "
                f"Received: {self.ignore_class}."
            )
        return text.to_codes(y_true, y_pred, self.ignore_class if self._ignores_text() else None)


def _is_first(ranking: Ranking) -> Tensor:
    return ranking.hits


def _typed_like(x: Any, other: Any) -> Any:
    """A list's floats have no dtype yet, so 0.1 is the 0.1 of a float32 tensor."""
    if isinstance(x, list) and "float32" in str(getattr(other, "dtype", "")):
        array = host.to_array("y_true", x)
        if array is not None and array.dtype == np.float64:
            with np.errstate(over="ignore"):
                rounded = array.astype(np.float32)
            # A whole number means itself, and must not become its neighbour.
            if ((rounded == array) | (array != np.floor(array))).all():
                return rounded
    return x
