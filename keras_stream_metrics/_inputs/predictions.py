"""Refuses predictions that cannot be ranked, with advice that leads to the right value."""

from .._backend import ops
from . import shapes
from .arguments import Layout, Tensors
from .batch import Reading


def check_predictions(tensors: Tensors, layout: Layout, reading: Reading) -> None:
    y_pred = tensors["y_pred"]
    shape, dtype = ops.shape(y_pred), ops.dtype(y_pred)
    if reading.prediction_format == "ids":
        if len(shape) < 2 or dtype == "bool":
            raise ValueError(
                f"`y_pred` must be retrieved ids `[rows..., slots]`. Received: {dtype} of shape "
                f"{shape}. For one id a row, add a last axis: `y_pred[..., None]`."
            )
        return
    if_ids = (
        "leave `from_scores` out"
        if reading.label_format == "one"
        else 'pass `prediction_format="ids"`'
    )
    if "y_pred_present" in tensors:
        kind = "uneven rows" if "y_pred" in layout.ragged else "a sparse tensor"
        raise ValueError(
            f"`y_pred` must be dense scores. Received: {kind}. Give absent items the score -inf. "
            "If the labels are grades, pad them with 0 to the same width and pass them as floats. "
            f"If `y_pred` holds ids and not scores, {if_ids}."
        )
    if len(shape) < 2 or shape[-1] in (0, 1):
        raise ValueError(
            "`y_pred` must be scores `[rows..., classes]` with at least two classes. Received: "
            f"shape {shape}. Give a single row a batch axis. For one score a row, use "
            "`StreamingAccuracy(threshold=0.5)` on a probability, or "
            "`StreamingAccuracy(threshold=0)` on a logit."
        )
    if shape[-1] is None:
        raise ValueError(
            f"`y_pred` must have a known class count. Received: shape {shape}. Fix it with "
            "`tf.ensure_shape`, or batch with `drop_remainder=True`."
        )
    if not shapes.is_float(y_pred):
        raise ValueError(
            f"`y_pred` must be float scores. Received: dtype {dtype}. If it holds a score for "
            f"each class, such as a count, cast it to float. If it holds ids, {if_ids}."
        )
