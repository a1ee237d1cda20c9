"""Compares predictions with labels element by element, for `StreamingAccuracy`."""

import functools
import math
import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._backend import Tensor, ops
from .._inputs import shapes, text
from .._inputs.arguments import Containers
from .._inputs.ids import comparable, read_ids
from .._inputs.shapes import Rows
from .._options import refuse
from .._ranking.selection import Scores
from .._state import words
from .._state.ledger import Ledger
from .._state.slots import DOUBT, RATIO, SQUARES

if TYPE_CHECKING:
    from .._metrics.accuracy import StreamingAccuracy

# Masks over the elements: "equal", "kept" if some are skipped, and any faults.
Masks = dict[str, Tensor]


class Matches:
    """Which elements of one batch are right."""

    def __init__(
        self,
        metric: "StreamingAccuracy",
        tensors: Mapping[str, Tensor],
        containers: Containers,
        scores: Scores | None,
    ) -> None:
        self._metric = metric
        ignored = text.IGNORED if isinstance(metric.ignore_class, str) else metric.ignore_class
        self._compare: Any
        self._options: dict[str, Any]
        if scores is not None:
            self._rows = Rows(tensors["y_pred"], len(tensors["y_pred"].shape) - 1)
            self._operands = _top_matches(tensors, self._rows, scores, ignored)
            self._compare, self._options = _name_masks, {}
        else:
            self._operands = _paired(tensors, containers)
            self._rows = Rows(self._operands[0], len(self._operands[0].shape))
            self._compare = _compare_values
            self._options = {"threshold": metric.threshold, "ignored": ignored}
        self._weights = self._rows.weights(tensors)

    def record(self, member: int, ledger: Ledger) -> None:
        weights, rank = self._weights, len(self._rows.shape)
        shape = (1,) * rank if weights is None else ops.shape(weights)
        terms = ops.scan(
            _terms,
            *self._operands,
            weights,
            compare=self._compare,
            shared_axes=tuple(axis for axis in range(rank) if shape[axis] == 1),
            squares=self._metric.uncertainty,
            **self._options,
        )
        sums = {name: terms.pop(name) for name in RATIO + SQUARES if name in terms}
        ledger.record_terms(member, sums)
        ledger.record_terms(member, terms)

    def per_row(self) -> Tensor:
        masks = self._compare(*self._operands, **self._options)
        values = ops.cast(masks.pop("equal"), "float32")
        unknown = [~masks.pop("kept")] if "kept" in masks else []
        if DOUBT[0] in masks:
            unknown.append(masks.pop(DOUBT[0]) & ~ops.any(masks.pop(DOUBT[1])))
        if self._weights is not None:
            unknown.append(self._weights == 0)
        for mask in [*unknown, *masks.values()]:
            values = ops.where(mask, math.nan, values)
        return values


def _terms(
    *operands: Tensor, compare: Any, shared_axes: tuple[int, ...], squares: bool, **options: Any
) -> dict[str, Tensor]:
    """For each slot, a few terms that add up to it."""
    *sides, weights = operands
    masks = compare(*sides, **options)
    if shared_axes:
        right, seen, weights, faults = _counted_along(shared_axes, masks, weights)
    else:
        right, seen, weights, faults = _weighted_one_by_one(masks, weights)
    terms = dict(zip(RATIO, (right, seen), strict=True))
    if squares:
        plain = (right, right, seen)
        terms |= {
            name: x if weights is None else x * weights
            for name, x in zip(SQUARES, plain, strict=True)
        }
    return {name: words.partial_sums(x) for name, x in terms.items()} | {
        name: ops.reshape(ops.cast(count, "float32"), (1,)) for name, count in faults.items()
    }


def _counted_along(axes: tuple[int, ...], masks: Masks, weights: Tensor) -> tuple[Any, ...]:
    """Counts in integers along the axes that share a weight, then weights the counts."""
    sizes = ops.sizes(masks["equal"])
    flat = (ops.reshape(count, (-1,)) for count in ops.count(list(masks.values()), axes))
    counts = dict(zip(masks, flat, strict=True))
    right, cell = counts.pop("equal"), math.prod([sizes[axis] for axis in axes])
    seen = counts.pop("kept") if "kept" in counts else 0 * right + cell
    if weights is not None:  # An unknown size may yet be 1.
        cells = [1 if axis in axes else size for axis, size in enumerate(sizes)]
        weights = ops.where(seen > 0, ops.reshape(ops.broadcast_to(weights, cells), (-1,)), 0.0)
        counts["bad_weight"] = ops.where(shapes.is_bad_weight(weights), seen, 0)
        counts = {name: ops.sum(ops.where(weights != 0, n, 0)) for name, n in counts.items()}
    if not (isinstance(cell, int) and cell <= 2**24):
        right, seen = (ops.concatenate(words.split_count(n), axis=0) for n in (right, seen))
        weights = weights if weights is None else ops.concatenate([weights, weights], axis=0)
    right, seen = ops.cast(right, "float32"), ops.cast(seen, "float32")
    if weights is None:
        return right, seen, None, counts
    return right * weights, seen * weights, weights, counts


def _weighted_one_by_one(masks: Masks, weights: Tensor) -> tuple[Any, ...]:
    equal = masks.pop("equal")
    weights = ops.broadcast_to(weights, ops.sizes(equal))
    if "kept" in masks:
        weights = ops.where(masks.pop("kept"), weights, 0.0)
    faults = {name: mask & (weights != 0) for name, mask in masks.items()}
    faults["bad_weight"] = shapes.is_bad_weight(weights)
    counts = ops.count(list(faults.values()), tuple(range(len(equal.shape))))
    return (
        ops.cast(equal, "float32") * weights,
        weights,
        weights,
        dict(zip(faults, counts, strict=True)),
    )


def _paired(tensors: Mapping[str, Tensor], containers: Containers) -> tuple[Tensor, ...]:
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


def _compare_values(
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
        masks["nan_prediction"] = predictions != predictions
    if threshold is not None:
        above = predictions > (threshold if real_predictions else math.floor(threshold))
        masks["equal"] = above == (labels == 1)
        masks["non_binary_label"] = (labels != 0) & (labels != 1)
    else:
        masks["equal"] = _equal(predictions, labels)
        if real_labels:
            masks["bad_label"] = labels != labels
        if real_predictions:
            fractional = predictions > ops.floor(predictions)
            masks[DOUBT[0] if real_labels else "probability"] = fractional
        if real_predictions and real_labels:
            masks[DOUBT[1]] = (labels != 0) & (labels != 1)
    if predicted is not None:
        masks["equal"] = masks["equal"] & predicted
    kept = [] if labelled is None else [labelled]
    if ignored is not None:
        kept.append(labels != ignored)
    return _only(masks, functools.reduce(operator.and_, kept)) if kept else masks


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


def _top_matches(
    tensors: Mapping[str, Tensor], rows: Rows, scores: Scores, ignored: int | None
) -> tuple[Tensor, ...]:
    """The operands of `_name_masks`, from each row's arg-max against an id or one-hot label."""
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
        grades = ops.cast(rows.flatten(labels), "float32")
        largest = ops.max(grades, axis=1)
        equal = ops.take(grades, top.ids)[:, 0] == largest
        bad_label = ~(abs(ops.sum(grades, axis=1)) < math.inf)
        kept = largest > 0
        if ignored is not None and 0 <= ignored < scores.classes:
            kept = kept & (grades[:, ignored] < largest)
        kept = kept | bad_label
    else:
        flat = (x if x is None else ops.reshape(x, (rows.count,)) for x in (labels, present))
        ids, inexact = read_ids(*flat)
        equal = operator.eq(*comparable(ids, top.ids[:, 0]))
        kept = ids >= 0 if ignored is None else (ids >= 0) & (ids != ignored)
        kept = kept if inexact is None else kept | inexact
    masks = (equal, kept, top.has_nan, bad_label, inexact)
    return tuple(x if x is None else ops.reshape(x, rows.sizes) for x in masks)


def _name_masks(equal: Tensor, kept: Tensor, *faults: Tensor) -> Masks:
    named = zip(("nan_prediction", "bad_label", "inexact_id"), faults, strict=True)
    return _only({"equal": equal, **{name: x for name, x in named if x is not None}}, kept)
