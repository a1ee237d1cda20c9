"""One model's pass over all rows."""

import time
from typing import Any, NamedTuple

import keras
import numpy as np

from .._backend import containers
from .._inputs import columns, mixups, numbering
from .._inputs.arguments import NAMES
from .._inputs.pieces import Pieces
from .._metrics.accuracy import StreamingAccuracy
from .._metrics.collection import MetricCollection, Together, is_planned
from .._metrics.curves import curves_of
from .._options import integer, one_of
from .report import Report
from .tallies import Copies, ElementTally, Tally, spread

_SECONDS_BEFORE_PROGRESS = 3


class Groups(NamedTuple):
    labels: list[Any]
    codes: np.ndarray  # For each row, or for each place on the first axis.

    @classmethod
    def of(cls, groups: Any, rows: tuple[int, ...]) -> Groups:
        if groups is None:
            return cls([], np.zeros(rows[0], int))
        is_nested = len(rows) > 1 and (
            len(getattr(groups, "shape", ())) > 1 or isinstance(next(iter(groups), ()), list)
        )
        given = containers.to_numpy(groups) if is_nested else columns.column("groups", groups)
        if given.shape != rows[: given.ndim]:
            raise ValueError(
                f"`groups` must have a label for each of the rows {rows}, in their order. "
                f"Received: shape {given.shape}. After `from_table` or `from_trec`, the rows are "
                "the queries that it returned."
            )
        labels, codes = columns.factorize("groups", given.ravel(), takes_none=True)
        return cls(
            list(labels) if labels.dtype.kind in "mM" else labels.tolist(),
            codes.reshape(given.shape),
        )


class Run:
    """Evaluates at once. It reads the metrics' options, and leaves their state alone.

    Attributes:
        values: With `keeps_rows`, each row's value for the metrics that are a mean over rows.
    """

    def __init__(
        self,
        metrics: MetricCollection,
        batch: tuple[Any, ...],
        groups: Any,
        batch_size: int | None,
        verbose: Any,
        keeps_rows: bool = False,
    ) -> None:
        one_of("verbose", verbose, "auto", 0, 1, 2)
        batch_size = None if batch_size is None else integer("batch_size", batch_size, minimum=1)
        numbering.check_alike(*batch[:2])
        mixups.check_order(**dict(zip(NAMES, batch, strict=True)), groups=groups)
        members = dict(zip(metrics._keys(), metrics.metrics, strict=True))
        planned = {
            name: metric
            for name, metric in members.items()
            if is_planned(metric, "update_state") and is_planned(metric, "result")
        }
        self._together = Together(list(planned.values()))
        plans = [m._plan for m in members.values() if hasattr(m, "_plan") and not m._plan.compares]
        reader = self._together.plan() if planned else next(iter(plans), None)
        self._pieces = Pieces((reader and reader.listed(*batch)) or batch, batch_size, _axis(plans))
        rows = self._pieces.shape
        self.groups = Groups.of(groups, rows)
        count, kept = max(len(self.groups.labels), 1), rows[0] if keeps_rows else None
        tallies: dict[str, Any] = {}
        for name, metric in members.items():
            if name in planned or type(metric) is StreamingAccuracy:
                kind = Tally if name in planned else ElementTally
                tallies[name] = kind(name, metric, count, kept)
            else:
                tallies[name] = Copies(name, metric, count)
        apart = [tally for name, tally in tallies.items() if name not in planned]
        self._add_all([tallies[name] for name in planned], apart, verbose)

        curves, parts = curves_of(members), [x.estimates() for x in tallies.values()]
        whole, *by_group = (
            dict(pair for part in own for pair in part) for own in zip(*parts, strict=True)
        )
        reports = {
            x: Report(own, curves, {}) for x, own in zip(self.groups.labels, by_group, strict=False)
        }
        self.report = Report(whole, curves, reports)
        self.values = {name: x.values for name, x in tallies.items() if x.values is not None}

    def _add_all(self, planned: list[Tally], apart: list[Any], verbose: Any) -> None:
        by_class = [x for x in planned if x.by_class is not None]
        count, *rest = self._pieces.shape
        done, start, bar = 0, time.monotonic(), None
        for piece in self._pieces:
            groups = self.groups.codes[piece.rows]
            if planned:
                of_rows = spread(groups, (len(groups), *rest))
                entries, sums = self._together.plan().entries(
                    [x.by_class for x in by_class],
                    self._together.tables(),
                    piece,
                    of_rows.ravel().astype(np.int32) if self.groups.labels else None,
                )
                for tally, own in zip(planned, entries, strict=True):
                    tally.add(own, piece, of_rows)
                for tally, own in zip(by_class, sums, strict=True):
                    tally.by_class = own
            for other in apart:
                other.update(piece, groups)

            is_first, done = done == 0, done + int(piece.fresh.sum())
            is_long = time.monotonic() - start > _SECONDS_BEFORE_PROGRESS and done < count
            if (
                bar is None
                and count
                and (is_long and not is_first if verbose == "auto" else verbose)
            ):
                bar = keras.utils.Progbar(count, verbose=2 if verbose == 2 else 1, unit_name="row")
            if bar is not None:
                bar.update(done)


def _axis(plans: list[Any]) -> int | None:
    axes = {group.reading.axis for plan in plans for group in plan.groups}
    if len(axes) > 1 or 0 in axes:
        raise ValueError(
            f"The metrics must share one `axis`, and not the first. Received: {sorted(axes)}. "
            "Transpose the inputs so that the classes come last."
        )
    return next(iter(axes), None)
