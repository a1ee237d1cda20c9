"""Sums the outcome of comparing elements, for `StreamingAccuracy`."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._backend import Tensor, ops
from .._inputs import shapes, text
from .._inputs.arguments import Containers
from .._inputs.shapes import Rows
from .._ranking.selection import Scores
from .._state import words
from .._state.ledger import Ledger
from .._state.slots import DOUBT, RATIO, SQUARES
from .comparison import Masks, compare_values, name_masks, paired, top_matches

if TYPE_CHECKING:
    from .._metrics.accuracy import StreamingAccuracy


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
            self._operands = top_matches(tensors, self._rows, scores, ignored)
            self._compare, self._options = name_masks, {}
        else:
            self._operands = paired(tensors, containers)
            self._rows = Rows(self._operands[0], len(self._operands[0].shape))
            self._compare = compare_values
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
        right, seen, weights, counts = _counted_along(shared_axes, masks, weights)
        flags = {}
    else:
        right, seen, weights, flags = _weighted_one_by_one(masks, weights)
        counts = {}
    terms = _shortened({RATIO[1]: seen, RATIO[0]: right, **flags})
    if squares:
        if weights is not None:
            right, seen = right * weights, seen * weights
        terms |= _shortened({SQUARES[2]: seen, SQUARES[1]: right})
        terms[SQUARES[0]] = terms[SQUARES[1]]
    return terms | {
        name: ops.reshape(ops.cast(count, "float32"), (1,)) for name, count in counts.items()
    }


def _shortened(terms: dict[str, Tensor]) -> dict[str, Tensor]:
    return dict(zip(terms, words.partial_sums(list(terms.values())), strict=True))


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
    counted = weights != 0 if masks else None
    faults = {name: mask & counted for name, mask in masks.items()}
    faults["bad_weight"] = shapes.is_bad_weight(weights)
    return ops.cast(equal, "float32") * weights, weights, weights, faults
