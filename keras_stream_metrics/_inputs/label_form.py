"""Tells the form of labels from their shape, dtype and container."""

from typing import Literal

from .._backend import ops
from . import shapes
from .arguments import Layout, Tensors


def label_form(
    tensors: Tensors, layout: Layout, rows: shapes.Rows, classes: int | None, asked: str | None
) -> Literal["one id", "ids", "dense", "packed"]:
    """`classes` is `None` beside retrieved ids, and `asked` is the `label_format`."""
    y_true, ragged = tensors["y_true"], "y_true" in layout.ragged
    shape, rank = layout.full_shape(tensors, "y_true"), len(rows.shape)
    rest = shape[rank:]

    def error(problem: str, remedy: str) -> ValueError:
        received = f"{ops.dtype(y_true)} labels of shape {shape}"
        predictions = f"predictions of shape {layout.full_shape(tensors, 'y_pred')}"
        return ValueError(f"{problem} Received: {received} for {predictions}. {remedy}")

    if not shapes.agree(shape[:rank], rows.shape) or rest[1:] not in ((), (2,)):
        raise error(
            "`y_true` must be ids `[rows...]` or `[rows..., labels]`, dense `[rows..., classes]` "
            "or packed `[rows..., labels, 2]`.",
            "Give labels and predictions the same leading axes, or pass `axis` if the classes "
            "are not on the last one.",
        )
    if asked == "one":
        if rest not in ((), (1,), (None,), (classes,)):
            raise error(
                "`y_true` must be one id for each row, or one-hot over the classes.",
                "For lists of ids, use `HitRateAtK(1)`.",
            )
        return "dense" if rest == (classes,) else "one id"
    if asked == "dense" or "y_true" in layout.scipy or ops.dtype(y_true) == "bool":
        if len(rest) != 1 or ragged or not shapes.agree(rest, (classes,)):
            raise error(
                "Dense labels must be `[rows..., classes]`, as wide as the scores.",
                "Give every class a column, with 0 for padding. If these are ids, pass them as "
                "integers in lists or an array, and leave `label_format` out.",
            )
        return "dense"
    if len(rest) != 1:
        return "packed" if rest else "one id"
    if asked == "ids" or ragged or classes is None:
        return "ids"
    if rest == (classes,) and shapes.is_float(y_true):
        return "dense"
    if rest == (classes,) or (rest == (None,) and shapes.is_float(y_true)):
        raise error(
            "`y_true` may be as wide as the scores, so it could be dense labels or lists of ids.",
            'Pass `label_format="dense"` for multi-hot labels or grades, or `label_format="ids"` '
            "for lists of ids.",
        )
    return "ids"
