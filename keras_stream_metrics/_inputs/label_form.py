"""Tells the form of labels from their shape, dtype and container."""

from collections.abc import Mapping
from typing import Literal

from .._backend import Tensor, ops
from .._options import refuse
from . import shapes
from .arguments import Containers


def label_form(
    tensors: Mapping[str, Tensor],
    containers: Containers,
    rows: shapes.Rows,
    classes: int | None,
    asked: str | None,
) -> Literal["ids", "dense", "packed", "matrix"]:
    """`classes` is `None` for retrieved ids. A "matrix" is dense labels, listed by SciPy."""
    y_true = tensors["y_true"]
    shape, dtype, rank = ops.shape(y_true), ops.dtype(y_true), len(rows.shape)
    matrix_width, ragged = containers.matrix_width, "y_true" in containers.ragged
    if matrix_width is not None:
        shape = (shape[0], matrix_width)
    rest = shape[rank:]
    received = f"{dtype} of shape {shape} for predictions {ops.shape(tensors['y_pred'])}"
    if not shapes.agree(shape[:rank], rows.shape) or rest[1:] not in ((), (2,)):
        refuse(
            "y_true",
            "ids `[rows...]` or `[rows..., labels]`, dense `[rows..., classes]` or packed "
            "`[rows..., labels, 2]`",
            received,
            "Give labels and predictions the same leading axes.",
        )
    if matrix_width is not None or asked == "dense" or dtype == "bool":
        wide_enough = classes is None or shapes.agree(rest, (classes,))
        if len(rest) != 1 or not wide_enough or ragged:
            expected = "`[rows..., classes]`, as wide as the scores, to be dense labels"
            refuse("y_true", expected, received, "Pass ids as integers.")
        return "dense" if matrix_width is None else "matrix"
    if len(rest) == 2:
        return "packed"
    if asked == "ids" or ragged or classes is None:
        return "ids"
    if rest == (classes,) and shapes.is_float(y_true):
        return "dense"
    if rest == (classes,) or (rest == (None,) and shapes.is_float(y_true)):
        refuse(
            "y_true",
            "told apart from dense labels when it may be as wide as the scores",
            received,
            'Pass `label_format="ids"` or `label_format="dense"`.',
        )
    return "ids"
