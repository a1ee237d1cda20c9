"""The sums of one metric for each group of rows, in float64 on the host."""

import collections
import math
from typing import Any

import keras
import numpy as np

from .._backend import containers, ops, runtime
from .._backend.containers import Filled
from .._inputs.embeddings import EmbeddingScores
from .._inputs.pieces import Piece
from .._metrics.base import StreamingMetric
from .._metrics.collection import exclude_for
from .._state import slots
from .report import Estimate


class Tally:
    """For a metric of this library, from what each row adds to it.

    Attributes:
        values: Each row's value or NaN, if they are kept and the metric is their mean.
    """

    def __init__(self, name: str, metric: Any, groups: int, kept_rows: int | None) -> None:
        """`kept_rows` is the size of the first axis, if `values` are wanted."""
        self._name, self._metric, self._spec = name, metric, metric._plan.specs[0]
        self._sums = {slot: np.zeros(groups) for slot in (*slots.WEIGHTED, "rows")}
        self._evidence: dict[str, float] = collections.defaultdict(float)
        self._denominators: set[float] = set()
        self._kept_rows = None if metric._pools_rows() else kept_rows
        self.values: np.ndarray | None = None
        self.by_class: Any = None
        if names := self._spec.class_sums:
            size = groups * len(names) * metric.num_classes
            if size > 2**28:
                raise ValueError(
                    f"`{name}` is kept by class, and its sums for {groups:,} groups would not fit "
                    "in memory. Use fewer groups, or leave it out."
                )
            self.by_class = ops.full((2, size), 0.0, "float32")

    def add(self, entries: dict[str, np.ndarray], piece: Piece, groups: np.ndarray) -> None:
        """The entries are flat, and `groups` has the shape of the piece's rows."""
        counted = entries.pop("counted", slice(None))
        own = {slot: x[counted] for slot, x in entries.items()}
        weights, numerator, denominator = (
            np.asarray(own.pop(slot, 1.0), np.float64)
            for slot in ("weight", "numerator", "denominator")
        )
        with np.errstate(invalid="ignore", divide="ignore"):  # Bad values are reported at the end.
            top, bottom = numerator * weights, denominator * weights
            terms: Any = top, bottom, top * top, top * bottom, bottom * bottom, denominator > 0
            if self._kept_rows is not None:
                values = np.full(groups.size, np.nan, np.float32)
                values[counted] = np.where(denominator > 0, numerator / denominator, np.nan)
                self._keep(values.reshape(groups.shape), piece, denominator)
        for sums, term in zip(self._sums.values(), terms, strict=True):
            sums += np.bincount(groups.ravel()[counted], term, len(sums))
        for slot in own.keys() - slots.WEIGHTED:
            self._evidence[slot] += float(own[slot].sum(dtype=np.float64))

    def _keep(self, values: np.ndarray, piece: Piece, denominators: np.ndarray) -> None:
        if self.values is None:
            self.values = np.empty((self._kept_rows or 0, *values.shape[1:]), np.float32)
        self.values[piece.rows[piece.fresh]] = values[piece.fresh]
        self._denominators |= {*np.unique(denominators[denominators > 0])[:2].tolist()}
        if len(self._denominators) > 1:  # It is a ratio of sums, which no row has a part of.
            self.values = self._kept_rows = None

    def estimates(self) -> list[list[tuple[str, Estimate]]]:
        """For all rows, and then for each group."""
        total = {slot: float(x.sum()) for slot, x in self._sums.items()}
        evidence = collections.defaultdict(float, self._evidence | total)
        if problems := slots.problems(evidence, self._metric._unit):
            raise ValueError(f"`{self._name}` cannot be computed. It saw: {'; '.join(problems)}.")
        columns = zip(*(x.tolist() for x in self._sums.values()), strict=True)
        sums = [total, *(dict(zip(self._sums, x, strict=True)) for x in columns)]
        if self.by_class is None:
            estimates = map(self._from_rows, sums)
        else:
            joined = containers.to_numpy(self.by_class).sum(axis=0, dtype=np.float64)
            by_group = joined.reshape(len(sums) - 1, len(self._spec.class_sums), -1)
            estimates = map(
                self._from_classes, sums, [by_group.sum(axis=0), *by_group], strict=True
            )
        return [[(self._name, estimate)] for estimate in estimates]

    def _from_rows(self, sums: dict[str, float]) -> Estimate:
        total, count = sums["numerator"], sums["denominator"]
        value = total / count if count else self._spec.value_without_rows
        return Estimate(value, round(sums["rows"]), sums, self._metric.value_range)

    def _from_classes(self, sums: dict[str, float], by_class: np.ndarray) -> Estimate:
        parts = [keras.ops.convert_to_tensor(x, "float32") for x in by_class]
        value = float(self._spec.value_from_classes(parts)) if sums["denominator"] else math.nan
        return Estimate(value, round(sums["rows"]))


class ElementTally(Tally):
    """For a plain `StreamingAccuracy`, which is in no plan with other metrics."""

    def update(self, piece: Piece, groups: np.ndarray) -> None:
        y_true, y_pred, weights, _ = map(_unwrapped, piece.batch)
        # A copy says what is wrong with any input, and `per_row` says which elements are right.
        checked = type(self._metric).from_config(self._metric.get_config())
        checked.update_state(y_true, y_pred, weights)
        values = self._metric.per_row(y_true, y_pred)
        for slot, total in checked._read_slots(runtime.read_local).items():
            self._evidence[slot] += total
        counted = ~np.isnan(values) & spread(
            True if piece.kept is None else piece.kept, values.shape
        )
        entries = {"numerator": values, "denominator": counted}
        entries["weight"] = spread(1 if weights is None else weights, values.shape)
        entries["counted"] = counted & (entries["weight"] != 0)
        flat = {slot: x.ravel() for slot, x in entries.items()}
        self.add(flat, piece, spread(groups, values.shape))


class Copies:
    """For a metric that must be updated itself: a fresh copy for all rows, and one a group."""

    values = None

    def __init__(self, name: str, metric: keras.metrics.Metric, groups: int) -> None:
        self._name, config = name, metric.get_config()
        count = 1 + groups if groups > 1 else 1
        self._copies = [type(metric).from_config(config) for _ in range(count)]

    def update(self, piece: Piece, groups: np.ndarray) -> None:
        kept = np.ones(len(groups), bool) if piece.kept is None else piece.kept
        self._update(self._copies[0], piece.batch if piece.kept is None else piece.where(kept))
        for group in np.unique(groups) if self._copies[1:] else ():
            if (mask := (kept.T & (groups == group).T).T).any():
                self._update(self._copies[1 + group], piece.where(mask))

    def _update(self, metric: keras.metrics.Metric, batch: Any) -> None:
        *arguments, exclude = map(_unwrapped, batch)
        if not isinstance(metric, StreamingMetric):
            if any(isinstance(x, Filled | EmbeddingScores) for x in arguments):
                raise ValueError(
                    f"`{self._name}` is not a metric of this library, so it needs dense labels "
                    "and predictions. Leave it out."
                )
            arguments = [x if x is None else keras.ops.convert_to_tensor(x) for x in arguments]
        y_true, y_pred, weights = arguments
        metric.update_state(y_true, y_pred, sample_weight=weights, **exclude_for(metric, exclude))

    def estimates(self) -> list[list[tuple[str, Estimate]]]:
        if isinstance(self._copies[0], StreamingMetric):
            self._copies[0].check()
        return [*map(self._estimate, self._copies if self._copies[1:] else self._copies * 2)]

    def _estimate(self, metric: keras.metrics.Metric) -> list[tuple[str, Estimate]]:
        """A result that has several values, such as one for each threshold, gives several."""
        result = metric.result()
        results = result if isinstance(result, dict) else {self._name: result}
        arrays = {name: containers.to_numpy(x).ravel() for name, x in results.items()}
        return [
            (f"{name}_{place}" if len(values) > 1 else name, Estimate(value))
            for name, values in arrays.items()
            for place, value in enumerate(values.tolist())
        ]


def _unwrapped(x: Any) -> Any:
    return x.values if isinstance(x, Filled) and x.present is None else x


def spread(x: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A value for each row, from values that line up with the leading axes."""
    array = containers.to_numpy(x)
    return np.broadcast_to(array.reshape((array.shape + (1,) * len(shape))[: len(shape)]), shape)
