"""The update and the result of one metric, or of many, as pure functions of their state."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from .._backend import Tensor, ops, runtime
from .._inputs.arguments import Layout, Tensors, to_tensors
from .._state.slots import FAULTS, SUSPICIONS, WEIGHTED
from . import ledger
from .comparison import Comparison
from .groups import reading_groups
from .measuring import measure_batch
from .specs import ComparisonSpec, RankingSpec, Spec


class Plan:
    """What some ranking metrics share, worked out once. A comparison is updated alone.

    The state is a list of tensors: for each member its sums, then its sums by class if it
    keeps any. `tables` are those of the members that have one. Plans of like metrics are equal,
    so that they share compiled programs.
    """

    def __init__(self, specs: Sequence[Spec]) -> None:
        self.specs = tuple(specs)
        self.compares = any(isinstance(spec, ComparisonSpec) for spec in specs)
        self.groups = [] if self.compares else reading_groups(cast(list[RankingSpec], specs))
        self._key = tuple(spec.key for spec in specs)
        self._hash = hash(self._key)
        self._update, self._per_row, self._results = (
            runtime.compile(function, self) for function in (_update, _per_row, _results)
        )

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._key == other._key

    def update(self, state: list[Tensor], tables: Sequence[np.ndarray], *batch: Any) -> Any:
        """The state after a batch of `y_true`, `y_pred`, `sample_weight` and `exclude`."""
        return self._update([*state, *map(runtime.from_table, tables)], *self._convert(*batch))

    def per_row(self, tables: Sequence[np.ndarray], y_true: Any, y_pred: Any, exclude: Any) -> Any:
        batch = self._convert(y_true, y_pred, None, exclude)
        values = self._per_row([*map(runtime.from_table, tables)], *batch)
        return [runtime.to_numpy(x) if runtime.is_concrete(x) else x for x in values]

    def results(self, state: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Each member's value, and whether bad values made any of them NaN."""
        *values, is_spoilt = self._results(state, {}, tuple(Layout()))
        return values, is_spoilt

    def _convert(self, y_true: Any, y_pred: Any, weights: Any, exclude: Any) -> tuple[Any, Any]:
        tensors, layout = to_tensors(y_true, y_pred, weights, exclude, ranked=not self.compares)
        # The class count must stay known, and so must the sizes that say `exclude` is shared.
        moves_axis = any(x.reading.axis not in (-1, layout.batch_axes) for x in self.groups)
        shape = ops.shape(tensors["exclude"]) if "exclude" in tensors else (None, None)
        if moves_axis or len(shape) < 2 or shape[0] == 1:
            layout = layout._replace(batch_axes=0)
        return tensors, tuple(layout)

    def split(self, state: Iterator[Tensor]) -> tuple[list[Tensor], dict[int, Tensor]]:
        """Each member's sums, and the sums by class of those that keep any."""
        sums, by_class = [], {}
        for member, spec in enumerate(self.specs):
            sums.append(next(state))
            if spec.class_sums:
                by_class[member] = next(state)
        return sums, by_class

    def tables(self, tables: Iterator[Tensor]) -> dict[int, Tensor]:
        return {member: next(tables) for member, spec in enumerate(self.specs) if spec.table_size}


def _update(plan: Plan, state: list[Tensor], tensors: Tensors, layout: Any) -> list[Tensor]:
    rest = iter(state)
    (sums, by_class), tables = plan.split(rest), plan.tables(rest)
    if isinstance(plan.specs[0], ComparisonSpec):
        return [Comparison(plan.specs[0], tensors, Layout(*layout)).add_to(sums[0])]
    for rows in measure_batch(plan.groups, tensors, Layout(*layout), tables, by_class):
        members, batch = list(rows.group.specs), rows.batch
        added = ledger.add_rows(
            [sums[i] for i in members], members, rows.entries, batch.weights, batch.counted
        )
        for member, new_sums in zip(members, added, strict=True):
            sums[member] = new_sums
    updated = []
    for member, new_sums in enumerate(sums):
        updated += [new_sums, by_class[member]] if member in by_class else [new_sums]
    return updated


def _per_row(plan: Plan, tables: list[Tensor], tensors: Tensors, layout: Any) -> list[Tensor]:
    if isinstance(plan.specs[0], ComparisonSpec):
        return [Comparison(plan.specs[0], tensors, Layout(*layout)).per_element()]
    values: dict[int, Tensor] = {}
    for measured in measure_batch(
        plan.groups, tensors, Layout(*layout), plan.tables(iter(tables)), {}
    ):
        values |= {member: measured.per_row(member) for member in measured.group.specs}
    return [values[member] for member in range(len(values))]


def _results(plan: Plan, state: list[Tensor], *_: Any) -> list[Tensor]:
    dtypes = [spec.dtype if runtime.has_float64 else "float32" for spec in plan.specs]
    widest = max(dtypes)

    def joined(pair: Tensor) -> Tensor:
        return ops.sum(ops.cast(pair, widest), axis=0)

    pairs, by_class = plan.split(iter(state))
    sums = joined(ops.stack(pairs, axis=2))
    numerator, denominator = sums[0], sums[1]
    start, count = len(WEIGHTED) + len(FAULTS), len(SUSPICIONS)
    shares = ops.constant(np.array, tuple((x.share,) for x in SUSPICIONS.values()), widest)
    suspect = sums[start : start + count] > sums[start + count :] * shares
    faulty = ops.any(sums[len(WEIGHTED) : start] != 0, axis=0) | ops.any(suspect, axis=0)
    spoilt = faulty | ~ops.isfinite(abs(numerator) + denominator)

    values = numerator / denominator
    if by_class:
        values = list(ops.unstack(values))
        for member, pair in by_class.items():
            spec = plan.specs[member]
            by_name = ops.reshape(joined(pair), (len(spec.class_sums), -1))
            values[member] = spec.value_from_classes(ops.unstack(by_name))  # type: ignore[misc]
        values = ops.stack(values)
    without_rows = ops.constant(np.array, tuple(s.value_without_rows for s in plan.specs), widest)
    values = ops.where(spoilt, math.nan, ops.where(denominator == 0, without_rows, values))
    typed = [ops.cast(x, dtype) for x, dtype in zip(ops.unstack(values), dtypes, strict=True)]
    return [*typed, ops.any(spoilt)]
