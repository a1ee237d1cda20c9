"""Compares predictions with labels element by element, for `StreamingAccuracy`."""

import functools
import math
import operator
from collections.abc import Mapping
from typing import Any

from .._backend import Tensor, ops
from .._inputs import shapes
from .._inputs.arguments import Containers
from .._inputs.dense import DenseGrades, is_bad_grade
from .._inputs.ids import comparable, read_ids
from .._inputs.shapes import Rows
from .._options import refuse
from .._ranking.selection import Scores
from .._state.slots import DOUBT

# Masks over the elements: "equal", "kept" if some are skipped, and any faults.
Masks = dict[str, Tensor]


def paired(tensors: Mapping[str, Tensor], containers: Containers) -> tuple[Tensor, ...]:
    """Labels and predictions in one shape, and which of each are present."""
    sides: list[list[Tensor]] = []
    for name in ("y_true", "y_pred"):
        if f"{name}_present" in tensors and name not in containers.ragged:
            remedy = "Make it dense, so that it says what an absent entry means."
            refuse(name, "dense or ragged to be compared", "a sparse tensor", remedy)
        sides.append([tensors[name], tensors.get(f"{name}_present")])
    true_shape, pred_shape = (ops.shape(values) for values, _ in sides)
    for side, other in (sides, sides[::-1]):
        shape = ops.shape(side[0])
        if len(shape) == len(other[0].shape) + 1 and shape[-1] in (1, None):
            side[:] = [x if x is None else ops.reshape(x, ops.sizes(x)[:-1]) for x in side]
    (labels, labelled), (predictions, predicted) = sides
    if not shapes.agree(ops.shape(labels), ops.shape(predictions)):
        refuse(
            "y_pred",
            f"shaped like `y_true`, {true_shape}",
            f"shape {pred_shape}",
            "Pass `from_scores=True` if it holds a score for each class.",
        )
    # The reshape makes sizes that differ at run time fail, not broadcast.
    sizes = ops.sizes(predictions) or (1,)
    if None not in ops.shape(predictions) and math.prod(sizes) >= 2**31:
        refuse("y_pred", "under 2**31 elements", f"shape {pred_shape}", "Use smaller batches.")
    operands = (predictions, labels, predicted, labelled)
    return tuple(x if x is None else ops.reshape(x, sizes) for x in operands)


def compare_values(
    predictions: Tensor,
    labels: Tensor,
    predicted: Tensor,
    labelled: Tensor,
    threshold: float | None,
    ignored: int | None,
) -> Masks:
    masks: Masks = {}
    predictions, labels = _widened(predictions), _widened(labels)
    real_predictions, real_labels = shapes.is_float(predictions), shapes.is_float(labels)
    if real_predictions:
        masks["nan_prediction"], fractional = ops.mask_pair(_nan_and_fractional, predictions)
    if threshold is not None:
        above = predictions > (threshold if real_predictions else math.floor(threshold))
        masks["equal"] = above == (labels == 1)
        masks["non_binary_label"] = ops.mask_pair(_nan_and_non_binary, labels)[1]
    else:
        masks["equal"] = _equal(predictions, labels)
        if real_labels:
            masks["bad_label"], non_binary = ops.mask_pair(_nan_and_non_binary, labels)
        if real_predictions:
            masks[DOUBT[0] if real_labels else "probability"] = fractional
        if real_predictions and real_labels:
            masks[DOUBT[1]] = non_binary
    if predicted is not None:
        masks["equal"] = masks["equal"] & predicted
    kept = [] if labelled is None else [labelled]
    if ignored is not None:
        kept.append(labels != ignored)
    return _only(masks, functools.reduce(operator.and_, kept)) if kept else masks


def _nan_and_fractional(x: Tensor, floor: Any) -> tuple[Tensor, Tensor]:
    return x != x, x > floor(x)


def _nan_and_non_binary(x: Tensor, floor: Any) -> tuple[Tensor, Tensor]:
    return x != x, (x != 0) & (x != 1)


def _only(masks: Masks, kept: Tensor) -> Masks:
    return {"kept": kept, **{name: mask & kept for name, mask in masks.items()}}


def _widened(x: Tensor) -> Tensor:
    """In at least 32 bits, which changes no value."""
    if ops.dtype(x).endswith(("32", "64")):
        return x
    return ops.cast(x, "float32" if shapes.is_float(x) else "int32")


def _equal(a: Tensor, b: Tensor) -> Tensor:
    """Whether two values are the same number, whatever their dtypes."""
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
    equal = operator.eq(*comparable(a, b))
    for wrapped in (a_wrapped, b_wrapped):
        equal = equal if wrapped is None else equal & ~wrapped
    return equal


def top_matches(
    tensors: Mapping[str, Tensor], rows: Rows, scores: Scores, ignored: int | None
) -> tuple[Tensor, ...]:
    """The operands of `name_masks`, from each row's arg-max against an id or one-hot label."""
    labels, present = tensors["y_true"], tensors.get("y_true_present")
    shape, rank = ops.shape(labels), len(rows.shape)
    if not shapes.agree(shape[:rank], rows.shape) or shape[rank:] not in (
        (),
        (1,),
        (None,),
        (scores.classes,),
    ):
        refuse(
            "y_true",
            f"one id for each of the rows {rows.shape}, or one-hot over {scores.classes} classes",
            f"shape {shape}",
            "For lists of ids, use `HitRateAtK(1)`.",
        )
    top = scores.top(1)
    bad_label = inexact = None
    if shape[rank:] == (scores.classes,):
        dense = DenseGrades(rows.flatten(labels), None)
        largest, extremes = dense.extremes()
        equal = dense.at(top.ids)[:, 0] == largest
        bad_label = ops.any(is_bad_grade(extremes), axis=1)
        kept = largest > 0
        if ignored is not None and 0 <= ignored < scores.classes:
            kept = kept & (ops.cast(dense.values[:, ignored], "float32") < largest)
        kept = kept | bad_label
    else:
        flat = (x if x is None else ops.reshape(x, (rows.count,)) for x in (labels, present))
        ids, inexact = read_ids(*flat)
        equal = operator.eq(*comparable(ids, top.ids[:, 0]))
        kept = ids >= 0 if ignored is None else (ids >= 0) & (ids != ignored)
        kept = kept if inexact is None else kept | inexact
    masks = (equal, kept, top.has_nan(), bad_label, inexact)
    return tuple(x if x is None else ops.reshape(x, rows.sizes) for x in masks)


def name_masks(equal: Tensor, kept: Tensor, *faults: Tensor) -> Masks:
    named = zip(("nan_prediction", "bad_label", "inexact_id"), faults, strict=True)
    return _only({"equal": equal, **{name: x for name, x in named if x is not None}}, kept)
