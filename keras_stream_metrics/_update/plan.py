"""Runs the update and the result of one metric, or of many, as a single step."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._backend import Tensor, ops
from .._inputs import shapes
from .._inputs.arguments import Containers, to_tensors
from .._inputs.batch import Batch
from .._ranking.selection import Scores
from .._state.ledger import Ledger
from .._state.slots import DOUBT, FAULTS, POSITION
from .matches import Matches
from .rankings import ScoredRows, batch_groups

if TYPE_CHECKING:
    from .._metrics.streaming_metric import StreamingMetric

Tensors = Mapping[str, Tensor]


class Plan:
    """What a set of metrics shares, worked out once.

    Plans of like metrics are equal, so that they share compiled programs.
    """

    def __init__(self, members: Sequence["StreamingMetric"]) -> None:
        self.members = tuple(members)
        numbered: dict[int, Any] = dict(enumerate(members))
        self.accuracies = {i: m for i, m in numbered.items() if not m._ranks}
        self.batch_groups = batch_groups({i: m for i, m in numbered.items() if m._ranks})
        # The state is each member's sums, then the class sums of these members.
        self.with_classes = [i for i, m in numbered.items() if m._class_sums()]
        self._variables = [m._sums for m in members]
        self._variables += [members[i]._sums_by_class for i in self.with_classes]
        self._key = tuple((m._likeness(), m.dtype) for m in members)
        self._hash = hash(self._key)
        self._plain_update = ops.sealed(_update, (self, Containers()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._key == other._key

    def update(self, y_true: Any, y_pred: Any, sample_weight: Any, exclude: Any) -> None:
        state = ops.values(self._variables)
        ops.assign(
            self._variables, self._run(_update, state, y_true, y_pred, sample_weight, exclude)
        )

    def per_row(self, y_true: Any, y_pred: Any, exclude: Any) -> list[Any]:
        values = self._run(_per_row, [], y_true, y_pred, None, exclude)
        return [ops.to_numpy(x) if ops.is_concrete(x) else x for x in values]

    def results(self) -> list[Tensor]:
        return list(ops.run(_results, self, ops.values(self._variables), {}))

    def _run(self, function: Any, state: list[Tensor], *arguments: Any) -> Any:
        y_true, y_pred, sample_weight, exclude = arguments
        tensors, containers = to_tensors(
            y_true, y_pred, sample_weight, exclude, not self.accuracies
        )
        row_axes = max(len(tensors["y_pred"].shape) - 1, 1)
        if function is _update and containers == Containers():
            function = self._plain_update
        return ops.run(function, (self, containers), state, tensors, row_axes)


def _score(
    plan: Plan, containers: Containers, tensors: Tensors, by_class: dict[int, Tensor]
) -> Iterator[tuple[Sequence[int], ScoredRows | Matches]]:
    scores = None  # One selection serves every member that excludes nothing.
    for group in plan.batch_groups:
        batch = Batch(tensors, containers, group.reading)
        if batch.scores is not None:
            scores = scores or Scores(batch.scores)
        yield group.members, group.score(batch, None if batch.scores is None else scores, by_class)
    for index, metric in plan.accuracies.items():
        if metric.from_scores and scores is None:
            y_pred = tensors["y_pred"]
            shapes.check_scores(tensors, "Leave `from_scores` out to compare ids.")
            scores = Scores(shapes.Rows(y_pred, len(y_pred.shape) - 1).flatten(y_pred))
        yield (index,), Matches(metric, tensors, containers, scores if metric.from_scores else None)


def _update(static: tuple[Plan, Containers], state: list[Tensor], tensors: Tensors) -> list[Tensor]:
    plan = static[0]
    count = len(plan.members)
    ledger, by_class = Ledger(count), dict(zip(plan.with_classes, state[count:], strict=True))
    for members, scored in _score(*static, tensors, by_class):
        if isinstance(scored, Matches):
            scored.record(members[0], ledger)
        else:
            scored.record(ledger)
    return [*ledger.add_to(state[:count]), *by_class.values()]


def _per_row(static: tuple[Plan, Containers], _: list[Tensor], tensors: Tensors) -> list[Tensor]:
    values = {}
    for members, scored in _score(*static, tensors, {}):
        for member in members:
            values[member] = (
                scored.per_row() if isinstance(scored, Matches) else scored.per_row(member)
            )
    return [values[member] for member in range(len(values))]


def _results(plan: Plan, state: list[Tensor], _: Tensors) -> list[Tensor]:
    count = len(plan.members)
    dtypes = [m.dtype if ops.has_float64 else "float32" for m in plan.members]
    widest = max(dtypes)

    def joined(pair: Tensor) -> Tensor:
        return ops.sum(ops.cast(pair, widest), axis=0)

    sums = joined(ops.stack(state[:count], axis=1))
    numerator, denominator = sums[:, 0], sums[:, 1]
    faults = ops.sum(sums[:, -len(FAULTS) :], axis=1)
    if plan.accuracies:
        fractional, real = (sums[:, POSITION[name]] for name in DOUBT)
        faults = faults + ops.where(real == 0, fractional, 0.0)
    # Zero, or NaN after a fault or an overflow.
    poison = ops.where(faults == 0, 0 * denominator, math.nan)
    values = list(ops.unstack(numerator / denominator + poison))
    for index in plan.accuracies:
        values[index] = ops.where(denominator[index] == 0, poison[index], values[index])
    for index, pair in zip(plan.with_classes, state[count:], strict=True):
        value = plan.members[index]._value_from_classes(ops.unstack(joined(pair)))
        values[index] = ops.where(denominator[index] > 0, value + poison[index], math.nan)
    return [
        x if dtype == widest else ops.cast(x, dtype)
        for x, dtype in zip(values, dtypes, strict=True)
    ]
