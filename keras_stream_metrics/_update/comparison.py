"""Compares predictions with labels element by element, and sums the outcome."""

import math
from collections.abc import Iterator
from typing import Any

from .._backend import Tensor, ops
from .._inputs import elements, shapes
from .._inputs.arguments import Layout, Tensors
from .._kernels import kernels_for
from .._kernels.elements import is_bad_weight, outcomes, widened
from .._state import words
from .._state.slots import SLOTS
from .specs import ComparisonSpec

_RUN = 1024  # Elements that are summed plainly, before the exact sum of those sums.


class Comparison:
    """Which elements of one batch are right."""

    def __init__(self, spec: ComparisonSpec, tensors: Tensors, layout: Layout) -> None:
        predictions, labels, predicted, labelled = elements.paired(tensors, layout)
        self._spec, self._elements = spec, shapes.Rows(labels, len(labels.shape))
        self._weights = self._elements.weights(tensors)
        if labelled is not None:
            self._weights = ops.where(
                labelled, 1.0 if self._weights is None else self._weights, 0.0
            )
        real_predictions, real_labels = shapes.is_float(predictions), shapes.is_float(labels)

        right, dtypes = None, {ops.dtype(predictions), ops.dtype(labels)}
        if spec.threshold is not None:
            threshold = spec.threshold if real_predictions else math.floor(spec.threshold)
            right = (widened(predictions) > threshold) == (widened(labels) == 1)
        elif predicted is not None or not (
            len(dtypes) == 1 or all(x.startswith("int") for x in dtypes)
        ):
            right = elements.equal(predictions, labels)
        self._operands = [predictions, labels, right if predicted is None else right & predicted]

        # The slot that each outcome adds to.
        self._slots = {"kept": "denominator", "right": "numerator", "bad_weight": "bad_weight"}
        self._slots["nan_prediction"] = "nan_prediction"
        if spec.threshold is not None:
            self._slots["non_binary"] = "non_binary_label"
        elif real_predictions and real_labels:
            self._slots |= {"fractional": "fractional_prediction", "non_binary": "real_label"}
        else:
            self._slots["fractional"] = "probability"
        if spec.threshold is None:
            self._slots["nan_label"] = "bad_label"

    def add_to(self, state: Tensor) -> Tensor:
        sums = self._sums(self._weights)
        if self._spec.uncertainty:
            squares = sums if self._weights is None else self._sums(self._weights * self._weights)
            sums["numerator_squared"] = sums["cross_product"] = squares["numerator"]
            sums["denominator_squared"] = squares["denominator"]
        source = tuple(list(sums).index(slot) if slot in sums else -1 for slot in SLOTS)
        values = ops.stack(list(sums.values()))
        return kernels_for(values).add_rows(state, values, source, ops.shape(values)[1] == 1)

    def _by_slot(self, found: dict[str, Tensor]) -> dict[str, Tensor]:
        return {slot: found[name] for name, slot in self._slots.items() if name in found}

    def _sums(self, weights: Tensor) -> dict[str, Tensor]:
        """For each slot, a few terms that add up to it."""
        parts = []
        for operands, run_weights in self._runs(weights):
            sums = kernels_for(operands[0]).sum_elements(*operands, self._spec.ignored)  # type: ignore[call-arg]
            parts.append(
                self._by_slot(sums if run_weights is None else _weighted(sums, run_weights))
            )
        if len(parts) == 1:
            return parts[0]
        return {slot: ops.concatenate([part[slot] for part in parts], axis=0) for slot in parts[0]}

    def _runs(self, weights: Tensor) -> Iterator[tuple[list[Tensor], Tensor]]:
        """The elements as `[runs, length]`, and a weight for each run if its elements share one."""
        shape, sizes = self._elements.shape, self._elements.sizes
        varies = [size != 1 for size in (() if weights is None else ops.shape(weights))]
        longest = words.LONGEST_RUN if any(varies[-1:]) else 2**24
        by_last_axis = len(shape) > 1 and 16 <= (shape[-1] or 0) <= longest
        one_by_one = any(varies[-1:] if by_last_axis else varies)
        operands = [*self._operands, ops.broadcast_to(weights, sizes) if one_by_one else None]
        shared = None if one_by_one else weights
        if by_last_axis:
            shared = shared if shared is None else ops.broadcast_to(shared, (*sizes[:-1], 1))
            yield _reshaped(operands, (-1, shape[-1])), _reshaped([shared], (-1,))[0]
            return
        operands, (shared,) = _reshaped(operands, (-1,)), _reshaped([shared], (1,))
        if None in shape or self._elements.count >= 4 * _RUN:
            whole = self._elements.count // _RUN * _RUN
            yield _reshaped([x if x is None else x[:whole] for x in operands], (-1, _RUN)), shared
            operands = [x if x is None else x[whole:] for x in operands]
        count = ops.sizes(operands[0])[0]
        yield _reshaped(operands, (count, 1) if one_by_one else (1, count)), shared

    def per_element(self) -> Tensor:
        masks = self._by_slot(outcomes(*self._operands, None, self._spec.ignored))  # type: ignore[call-arg]
        values, unknown = ops.cast(masks.pop("numerator"), "float32"), ~masks.pop("denominator")
        if "real_label" in masks:
            masks["fractional_prediction"] &= ~ops.any(masks.pop("real_label"))
        for mask in [*masks.values(), *([] if self._weights is None else [self._weights == 0])]:
            unknown = unknown | mask
        return ops.where(unknown, math.nan, values)


def _reshaped(tensors: list[Tensor], shape: Any) -> list[Tensor]:
    return [x if x is None else ops.reshape(x, shape) for x in tensors]


def _weighted(counts: dict[str, Tensor], weights: Tensor) -> dict[str, Tensor]:
    seen = counts["kept"]
    weights = ops.where(seen > 0, weights, 0.0)
    sums = {
        slot: count * weights if slot in ("kept", "right") else ops.where(weights != 0, count, 0.0)
        for slot, count in counts.items()
    }
    return sums | {"bad_weight": ops.where(is_bad_weight(weights), seen, 0.0)}
