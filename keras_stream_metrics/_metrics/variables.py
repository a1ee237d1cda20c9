"""Variables that this library did not make: a subclass's own, or those of another metric."""

import contextlib
from collections.abc import Iterator, Sequence

import keras
import numpy as np

from .._backend import runtime


def others(
    metric: keras.metrics.Metric, skip: Sequence[keras.Variable] = ()
) -> list[keras.Variable]:
    return [x for x in metric.variables if not any(x is known for known in skip)]


def write(
    metric: keras.metrics.Metric, values: list[np.ndarray], skip: Sequence[keras.Variable] = ()
) -> None:
    """Restores the variables. Those that the values do not reach were not yet made."""
    if len(values) > len(others(metric, skip)):
        _build(metric, classes=max(x.shape[-1] if x.ndim else 2 for x in values))
    variables = others(metric, skip)
    if [x.shape for x in values] != [tuple(x.shape) for x in variables[: len(values)]]:
        raise ValueError(
            f"The state of `{metric.name}` cannot be restored, as it makes its variables on first "
            "use. Make them in its `__init__`."
        )
    for variable, value in zip(variables, values, strict=False):
        runtime.write_local(variable, np.asarray(value, variable.dtype))


def _build(metric: keras.metrics.Metric, classes: int) -> None:
    """A metric such as `F1Score` makes a variable for each class on its first update."""
    scores, count = np.eye(1, classes, dtype="float32"), len(metric.variables)
    for labels in (scores, np.zeros(1, "int32")):
        if len(metric.variables) == count:
            with contextlib.suppress(Exception):  # It may take the other form of labels.
                metric.update_state(*map(keras.ops.convert_to_tensor, (labels, scores)))


@contextlib.contextmanager
def restored_on_error(metrics: Sequence[keras.metrics.Metric]) -> Iterator[None]:
    """Undoes what the block did to the variables of these metrics, if it raises."""
    before = [runtime.snapshot(metric.variables) for metric in metrics]
    try:
        yield
    except BaseException:
        for metric, values in zip(metrics, before, strict=True):
            for index, variable in enumerate(metric.variables):
                variable.assign(values[index] if index < len(values) else 0 * variable.value)
        raise
