"""`EvaluationCallback`."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from .._options import integer
from .evaluate import as_collection, evaluate
from .report import Report


class EvaluationCallback(keras.callbacks.Callback):
    """Calls `evaluate` at the end of an epoch of `fit`, and adds the values to the logs.

    List it before the callbacks that read them, such as `EarlyStopping`, and give those a `mode`.
    The other arguments are those of `evaluate`.

    Args:
        predict: Takes the model, with that epoch's weights, and returns scores or
            `EmbeddingScores` for the rows of `y_true`.
        prefix: Put before each metric's name in the logs.
        every: Evaluate after every so many epochs.

    Attributes:
        report: That of the latest evaluation, or `None`.
    """

    def __init__(
        self,
        metrics: Any,
        y_true: Any,
        predict: Callable[[keras.Model], Any],
        *,
        exclude: Any = None,
        sample_weight: Any = None,
        prefix: str = "val_",
        every: int = 1,
    ) -> None:
        super().__init__()
        if not callable(predict):
            raise ValueError(
                f"`predict` must be a function of the model. Received: a {type(predict).__name__}. "
                "Scores made in advance would stay those of the untrained model, so pass "
                "`lambda model: ...`."
            )
        self._metrics, self._y_true, self._predict = metrics, y_true, predict
        self._options = {"exclude": exclude, "sample_weight": sample_weight}
        self.prefix, self.every = prefix, integer("every", every, minimum=1)
        self.report: Report | None = None
        as_collection(metrics, np.empty((0, 2)))  # A wrong name should not cost an epoch.

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if (epoch + 1) % self.every:
            return
        scores = self._predict(self.model)
        self.report = evaluate(self._metrics, self._y_true, scores, verbose=0, **self._options)
        values = {self.prefix + name: value for name, value in self.report.items()}
        logs = {} if logs is None else logs
        if clashes := sorted(values.keys() & logs.keys()):
            raise ValueError(
                f"The logs already hold {clashes}, which would be overwritten. Give the callback "
                'another `prefix`, such as "full_".'
            )
        logs.update(values)
