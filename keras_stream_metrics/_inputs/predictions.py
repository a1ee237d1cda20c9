"""Refuses predictions that cannot be ranked, with advice that leads to the right value."""

from .._backend import ops
from . import shapes
from .arguments import Layout, Tensors
from .batch import Reading


def check_predictions(tensors: Tensors, layout: Layout, reading: Reading) -> None:
    y_pred, shape = tensors["y_pred"], layout.full_shape(tensors, "y_pred")
    dtype = ops.dtype(y_pred)
    if reading.prediction_format == "ids":
        if layout.similarity or "y_pred" in layout.scipy:
            raise ValueError(
                "`y_pred` holds scores, as `EmbeddingScores` and sparse matrices do, and not "
                "retrieved ids. Leave `prediction_format` out."
            )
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
    if "y_pred" in layout.scipy and shapes.is_float(y_pred):
        return
    if "y_pred_present" in tensors and "y_pred" not in layout.scipy:
        raise ValueError(
            "Sparse or uneven scores must have one axis of rows, and be passed outside a compiled "
            "function. Otherwise make them dense, and give absent items the score -inf. "
            f"If `y_pred` holds ids and not scores, {if_ids}."
        )
    if len(shape) < 2 or shape[-1] in (0, 1):
        raise ValueError(
            "`y_pred` must be scores `[rows..., classes]` with at least two classes. Received: "
            f"shape {shape}. Give a single row a batch axis. For the columns of a table, use "
            "`ksm.from_table`. For one score a row, use "
            "`StreamingAccuracy(threshold=0.5)` on a probability, or "
            "`StreamingAccuracy(threshold=0)` on a logit."
        )
    if shape[-1] is None:
        raise ValueError(
            f"`y_pred` must have a known class count. Received: shape {shape}. Fix it with "
            "`tf.ensure_shape`, or batch with `drop_remainder=True`."
        )
    if not (layout.similarity or shapes.is_float(y_pred)):
        raise ValueError(
            f"`y_pred` must be float scores. Received: dtype {dtype}. If it holds a score for "
            f"each class, such as a count, cast it to float. If it holds ids, {if_ids}."
        )
