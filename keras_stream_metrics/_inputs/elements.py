"""Labels and predictions to compare element by element, as the values that they are."""

import math
import operator

from .._backend import Tensor, ops
from .._kernels.elements import widened
from . import shapes
from .arguments import Layout, Tensors
from .ids import comparable, read_ids


def paired(tensors: Tensors, layout: Layout) -> tuple[Tensor, ...]:
    """Predictions and labels in one shape, and then which of each are present."""
    sides: list[list[Tensor]] = []
    for name in ("y_true", "y_pred"):
        if f"{name}_present" in tensors and name not in layout.ragged:
            raise ValueError(
                f"`{name}` must be dense or ragged to be compared. Received: a sparse tensor. "
                "Make it dense, so that it says what an absent entry means."
            )
        sides.append([tensors[name], tensors.get(f"{name}_present")])
    true_shape, pred_shape = (ops.shape(values) for values, _ in sides)
    for side, other in (sides, sides[::-1]):
        shape = ops.shape(side[0])
        if len(shape) == len(other[0].shape) + 1 and shape[-1] in (1, None):
            side[:] = [x if x is None else ops.reshape(x, ops.sizes(x)[:-1]) for x in side]
    (labels, labelled), (predictions, predicted) = sides
    if not shapes.agree(ops.shape(labels), ops.shape(predictions)):
        raise ValueError(
            f"`y_pred` must be shaped like `y_true`, {true_shape}. Received: shape {pred_shape}. "
            "Pass `from_scores=True` if it holds a score for each class."
        )
    # The reshape makes sizes that differ at run time fail, not broadcast.
    sizes = ops.sizes(predictions) or (1,)
    if None not in ops.shape(predictions) and math.prod(sizes) >= 2**31:
        raise ValueError(
            f"`y_pred` must have under 2**31 elements. Received: shape {pred_shape}. Use "
            "smaller batches."
        )
    operands = (predictions, labels, predicted, labelled)
    return tuple(x if x is None else ops.reshape(x, sizes) for x in operands)


def equal(a: Tensor, b: Tensor) -> Tensor:
    """Whether two values are the same number, whatever their dtypes."""
    a, b = widened(a), widened(b)
    if ops.dtype(a) == ops.dtype(b):
        return a == b
    if shapes.is_float(a) and shapes.is_float(b):
        return ops.cast(a, "float64") == ops.cast(b, "float64")
    if shapes.is_float(a) or shapes.is_float(b):
        floats, integers = (a, b) if shapes.is_float(a) else (b, a)
        dtype = ops.dtype(integers)
        # Each cast alone may round or saturate; both agree only on equal values.
        return (
            (ops.cast(integers, ops.dtype(floats)) == floats)
            & (ops.cast(floats, dtype) == integers)
            & (floats < 2.0 ** (int(dtype[-2:]) - dtype.startswith("int")))
        )
    (a, a_wrapped), (b, b_wrapped) = read_ids(a), read_ids(b)
    same = operator.eq(*comparable(a, b))
    for wrapped in (a_wrapped, b_wrapped):
        same = same if wrapped is None else same & ~wrapped
    return same
