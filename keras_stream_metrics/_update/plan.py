"""The update and the result of one metric, or of many, as pure functions of their state."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from .._backend import Tensor, containers, ops, runtime
from .._inputs import mixups
from .._inputs.arguments import Layout, Tensors, to_tensors
from .._inputs.listed_scores import as_listed
from .._inputs.pieces import Piece, Pieces
from . import ledger
from .comparison import Comparison
from .groups import reading_groups
from .measuring import measure_batch
from .results import results_of
from .specs import ComparisonSpec, RankingSpec, Spec, split_state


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
        readings = [x.reading for x in self.groups if x.reading.prediction_format == "scores"]
        self._label_formats = {reading.label_format for reading in readings}
        self._update, self._per_row, self._entries = (
            runtime.compile(function, self) for function in (_update, _per_row, _entries)
        )
        self.results = results_of(specs)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._key == other._key

    def update(self, state: list[Tensor], tables: Sequence[np.ndarray], *batch: Any) -> Any:
        """The state after a batch of `y_true`, `y_pred`, `sample_weight` and `exclude`."""
        on_device = [*map(runtime.from_table, tables)]
        if (listed := self.listed(*batch)) is None:
            return self._run(self._update, [*state, *on_device], batch)
        for piece in Pieces(listed, None):
            state = [*runtime.settled(state), *on_device]
            state = self._run(self._update, state, piece.batch, piece.kept)
        return state

    def per_row(self, tables: Sequence[np.ndarray], y_true: Any, y_pred: Any, exclude: Any) -> Any:
        on_device, batch = [*map(runtime.from_table, tables)], (y_true, y_pred, None, exclude)
        if (listed := self.listed(*batch)) is None:
            values = self._run(self._per_row, on_device, batch)
            return [runtime.to_numpy(x) if runtime.is_concrete(x) else x for x in values]
        pieces = Pieces(listed, None)
        values = np.empty((len(self.specs), *pieces.shape), np.float32)
        for piece in pieces:
            found = self._run(self._per_row, on_device, piece.batch, piece.kept)
            values[:, piece.rows[piece.fresh]] = [runtime.to_numpy(x)[piece.fresh] for x in found]
        return list(values)

    def entries(
        self, by_class: list[Tensor], tables: Sequence[np.ndarray], piece: Piece, groups: Any
    ) -> tuple[list[dict[str, np.ndarray]], list[Tensor]]:
        """What each row of a piece adds to each member, and the new sums by group and class."""
        state = [*by_class, *map(runtime.from_table, tables)]
        more = {"group": runtime.from_host(groups)} if by_class and groups is not None else {}
        found = self._run(self._entries, state, piece.batch, piece.kept, **more)
        rows, by_class = found[: len(self.specs)], runtime.settled(found[len(self.specs) :])
        return [{k: containers.to_numpy(x) for k, x in own.items()} for own in rows], by_class

    def listed(self, y_true: Any, y_pred: Any, weights: Any, exclude: Any) -> Any:
        """The batch with sparse or uneven scores in one form, or `None` if it has no such."""
        if not self._label_formats:  # Nothing reads scores.
            return None
        mixups.check_batch(y_true, y_pred, exclude)
        found = as_listed(y_true, y_pred, exclude, self._label_formats)
        return found and (*found[:2], weights, found[2])

    def _run(self, program: Any, state: Any, batch: Any, kept: Any = None, **more: Tensor) -> Any:
        tensors, layout = to_tensors(batch, not self.compares, bool(self._label_formats), kept)
        # The class count must stay known, and so must the sizes that say `exclude` is shared.
        moves_axis = any(x.reading.axis not in (-1, layout.batch_axes) for x in self.groups)
        shape = ops.shape(tensors["exclude"]) if "exclude" in tensors else (None, None)
        if moves_axis or len(shape) < 2 or shape[0] == 1 or layout.similarity or more:
            layout = layout._replace(batch_axes=0)
        outputs = program(state, tensors | more, tuple(layout))
        return runtime.finished(outputs) if "item_handle" in tensors else outputs

    def tables(self, tables: Iterator[Tensor]) -> dict[int, Tensor]:
        return {member: next(tables) for member, spec in enumerate(self.specs) if spec.table_size}


def _update(plan: Plan, state: list[Tensor], tensors: Tensors, layout: Any) -> list[Tensor]:
    rest = iter(state)
    (sums, by_class), tables = split_state(plan.specs, rest), plan.tables(rest)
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


def _entries(plan: Plan, state: list[Tensor], tensors: Tensors, layout: Any) -> list[Any]:
    rest = iter(state)
    found: dict[int, Any] = {}
    by_class = {member: next(rest) for member, spec in enumerate(plan.specs) if spec.class_sums}
    for rows in measure_batch(plan.groups, tensors, Layout(*layout), plan.tables(rest), by_class):
        shared = {"weight": rows.batch.weights, "counted": rows.batch.counted}
        shared = {name: x for name, x in shared.items() if x is not None}
        found |= {member: rows.of_member(member) | shared for member in rows.group.specs}
    return [*(found[member] for member in range(len(found))), *by_class.values()]
