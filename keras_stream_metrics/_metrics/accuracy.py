"""`StreamingAccuracy`."""

import dataclasses
from typing import Any

import numpy as np

from .._backend import ops
from .._inputs import host, text
from .._options import class_id, one_of, real, refuse
from .streaming_metric import StreamingMetric


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class StreamingAccuracy(StreamingMetric):
    """The weighted share of elements that equal their label: `total / count`.

    This is `tf.contrib.metrics.streaming_accuracy`. Every element counts, not every
    row, and the value is 0 while nothing is counted. Numbers, booleans and strings are
    compared as values: neither side is rounded into the other's type.

    Args:
        from_scores: Compare the arg-max of the last axis with ids (negative ones are
            skipped) or with one-hot labels.
        threshold: Compare `y_pred > threshold` with labels of 0 and 1.
        ignore_class: A label whose elements are skipped.

    Example:
        >>> metric = ksm.StreamingAccuracy()
        >>> float(metric([[1, 2], [3, 4]], [[1, 2], [3, 0]]))
        0.75
        >>> float(ksm.StreamingAccuracy(threshold=0.5)([1, 0], [0.9, 0.7]))
        0.5
    """

    from_scores: bool = False
    threshold: float | None = None
    ignore_class: int | str | None = None

    _ranks = False

    def _check_options(self) -> None:
        super()._check_options()
        one_of("from_scores", self.from_scores, False, True)
        if self.threshold is not None:
            self.threshold = real("threshold", self.threshold)
            if self.from_scores:
                refuse("threshold", "None with `from_scores=True`", self.threshold, "Pick one.")
        if self.ignore_class is not None and not isinstance(self.ignore_class, str):
            self.ignore_class = class_id("ignore_class", self.ignore_class)

    def _default_name(self) -> str:
        return "streaming_accuracy"

    @ops.untransformed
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
        self._plan.update(*self._as_numbers(y_true, y_pred), sample_weight, None)

    @ops.untransformed
    def per_row(self, y_true: Any, y_pred: Any) -> Any:
        """1 or 0 for each element, and NaN where it is skipped, without touching the state."""
        return self._plan.per_row(*self._as_numbers(y_true, y_pred), None)[0]

    def _as_numbers(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        ignores_text = isinstance(self.ignore_class, str)
        if not (text.is_text(y_true) or text.is_text(y_pred)):
            if ignores_text:
                refuse("ignore_class", "an integer for numeric labels", repr(self.ignore_class))
            return _typed_like(y_true, y_pred), _typed_like(y_pred, y_true)
        for option in ("from_scores", "threshold", "ignore_class"):
            value = getattr(self, option)
            if value is not None and value is not False and not isinstance(value, str):
                refuse(option, "left out when the inputs are strings", value)
        return text.to_codes(y_true, y_pred, self.ignore_class)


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
