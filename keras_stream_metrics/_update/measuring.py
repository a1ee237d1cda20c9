"""Measures the rows of a batch for every ranking metric, sharing all that can be shared."""

import functools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._backend import Tensor, ops
from .._inputs.arguments import Layout, Tensors
from .._inputs.batch import DEFAULT_MIN_GRADE, Batch, IdLists, ListedScores
from .._inputs.reader import read_batch
from .._ranking.discounts import Cutoffs
from .._ranking.guarded import GuardedRanking
from .._ranking.labels import POSITIVE
from .._ranking.order import Order
from .._ranking.rank import count_candidates, rank
from .._ranking.ranking import Ranking
from .._ranking.scores import Scores
from .._ranking.sources import sources_of
from .._state.slots import FAULTS, SUSPICIONS
from . import per_class
from .groups import OrderGroup, ReadingGroup
from .ledger import Entry
from .specs import RankingSpec


def measure_batch(
    groups: Sequence[ReadingGroup],
    tensors: Tensors,
    layout: Layout,
    tables: Mapping[int, Tensor],
    by_class: dict[int, Tensor],
) -> Iterator[MeasuredRows]:
    """`by_class` holds the members' sums by class, and is brought up to date."""
    readings = [group.reading for group in groups]
    batches = [read_batch(tensors, layout, reading) for reading in readings]
    for group, batch in zip(groups, batches, strict=True):
        for spec in group.specs.values():
            _check_fit(spec, batch)
    requests = [[order.request for order in group.orders] for group in groups]
    for read in zip(groups, batches, sources_of(batches, readings, requests), strict=True):
        yield MeasuredRows(*read, tables, by_class, tensors.get("group"))


class MeasuredRows:
    """What each row of a batch adds to the sums of the members of one `ReadingGroup`."""

    def __init__(
        self,
        group: ReadingGroup,
        batch: Batch,
        scores: Scores | None,
        tables: Mapping[int, Tensor],
        by_class: dict[int, Tensor],
        row_groups: Tensor,
    ) -> None:
        self._scores, self._row_groups = scores, row_groups
        self.group, self.batch, self._tables, self._by_class = group, batch, tables, by_class
        self.entries = [Entry(tuple(group.specs), *found) for found in batch.evidence.items()]
        self._check_labels()
        for orders in group.orders:
            shared, by_family = rank(
                batch, scores, orders.request, functools.partial(self._measure, orders)
            )
            self.entries += [Entry(orders.members, *found) for found in shared.items()]
            for family, rows in zip(orders.families, by_family, strict=True):
                rows = dict(rows)
                if family.spec.class_sums:
                    by_class[family.members[0]] = rows.pop("by_class")
                self.entries += [Entry(family.members, *found) for found in rows.items()]

    def _check_labels(self) -> None:
        """Notes the labels that are bad for some members only."""
        labels, specs = self.batch.labels, self.group.specs
        unsure = [i for i, spec in specs.items() if spec.min_grade is None and not spec.graded]
        if labels.largest_grade is not None and unsure:
            faint = (labels.largest_grade > 0) & (labels.largest_grade < DEFAULT_MIN_GRADE)
            self.entries.append(Entry(unsure, "faint_grades", faint))
        if not isinstance(labels, IdLists) or labels.highest_id is None:
            return
        if (lengths := self.batch.lengths) is not None:
            members = [member for member, spec in specs.items() if spec.refuses_out_of_range]
            highest = ops.cast(labels.highest_id, ops.dtype(lengths))
            self.entries += [Entry(members, "out_of_range", highest >= lengths)] if members else []
            return
        by_limit: dict[int, list[int]] = {}
        for member, spec in specs.items():
            if spec.refuses_out_of_range and (limit := self.batch.classes or spec.num_classes):
                by_limit.setdefault(int(limit), []).append(member)
        for limit, members in by_limit.items():
            self.entries.append(Entry(members, "out_of_range", labels.highest_id >= limit))

    def _measure(self, orders: OrderGroup, order: Order, has_nan: Tensor, available: Tensor) -> Any:
        rankings: dict[Any, Ranking] = {}
        filled: dict[bool, tuple[Tensor, Tensor]] = {}
        candidates = functools.partial(count_candidates, self.batch, self._scores)

        def not_empty(graded: bool) -> tuple[Tensor, Tensor]:
            """`[1, rows]`, as a mask and as floats."""
            if graded not in filled:
                mask = order.labels.any_from(POSITIVE if graded else order.min_grade)[None]
                filled[graded] = mask, ops.cast(mask, "float32")
            return filled[graded]

        by_family = []
        for spec, members, cutoffs in orders.families:
            key = (cutoffs, members[0] if spec.table_size else None)
            context = orders.request.depth, self._tables.get(members[0]), candidates
            if key not in rankings:
                if orders.request.to_relevant:
                    k = Cutoffs(order.labels.count_from(order.min_grade)[None], None)
                else:
                    k = Cutoffs(ops.constant(np.float32, cutoffs), cutoffs)
                rankings[key] = Ranking(order, k, *context)
            ranking = rankings[key]
            if spec.built_in:
                value, rows = spec.measure(ranking), {}
            else:
                guarded = GuardedRanking(order, ranking.cutoffs, *context)
                value, rows = self._measure_guarded(spec, guarded, not_empty(spec.graded)[0])
            if isinstance(value, tuple):
                numerator, denominator = value
                if spec.skips_empty_rows:
                    denominator = denominator * not_empty(spec.graded)[1]
            else:  # An empty row's value may be 0/0.
                numerator = ops.where(not_empty(spec.graded)[0], value, 0.0)
                denominator = not_empty(spec.graded)[1] if spec.skips_empty_rows else None
            rows |= self._ratio(spec, numerator, denominator)
            if spec.undefined:
                rows[spec.undefined] = (rows["numerator"] == 0) & (rows["denominator"] > 0)
            if available is not None and spec.k is not None:
                rows["short_list"] = available < ranking.k
            if (unknown := per_class.has_unknown_class(spec, ranking, self.batch)) is not None:
                rows["unknown_class"] = unknown
            if spec.class_sums:
                counted = not_empty(spec.graded)[0][0] if spec.skips_empty_rows else None
                state = self._by_class[members[0]]
                rows["by_class"] = per_class.add(
                    state, spec, ranking, self.batch, counted, self._row_groups
                )
            by_family.append(rows)
        return {} if has_nan is None else {"nan_prediction": has_nan}, by_family

    def _measure_guarded(self, spec: RankingSpec, ranking: GuardedRanking, judged: Tensor) -> Any:
        """A user's measure, in the shape and dtype of a built-in one, and its faults."""

        def as_row(x: Any) -> Tensor:
            x = ops.cast(x, "float32") if hasattr(x, "shape") else ops.full((), x, "float32")
            shape = ops.shape(x)
            if shape[:-1] not in ((), (1,)):
                raise ValueError(
                    "`measure` must return one value for each row, as arithmetic on the "
                    f"quantities of `ranking` does. Received: shape {shape}."
                )
            return ops.broadcast_to(x, (1, self.batch.rows.count))

        value = spec.measure(ranking)
        parts = [as_row(x) for x in (value if isinstance(value, tuple) else [value])]
        faults = {"bad_measure": ~ops.isfinite(sum(parts)) & judged}
        if ranking.varies and not spec.linear:
            faults["tied_scores"] = functools.reduce(operator.or_, ranking.varies)
        if isinstance(value, tuple):
            return (ops.where(judged, parts[0], 0.0), parts[1]), faults
        return parts[0], faults

    def _ratio(
        self, spec: RankingSpec, numerator: Tensor, denominator: Tensor
    ) -> dict[str, Tensor]:
        count = self.batch.rows.count
        if denominator is None:
            denominator = ops.full((1, count), 1.0, "float32")
        elif denominator.shape[1] == 1:
            denominator = ops.broadcast_to(denominator, (denominator.shape[0], count))
        rows = {"numerator": numerator, "denominator": denominator}
        if spec.uncertainty:  # These are weighted here, and again as they are summed.
            weights = 1.0 if self.batch.weights is None else self.batch.weights
            rows["numerator_squared"] = numerator * numerator * weights
            rows["cross_product"] = numerator * denominator * weights
            rows["denominator_squared"] = denominator * denominator * weights
        return rows

    def of_member(self, member: int) -> dict[str, Tensor]:
        """What each row adds to each slot of a member, if it is counted and before its weight."""
        return {
            slot: x if len(x.shape) == 1 else x[members.index(member) % x.shape[0]]
            for members, slot, x in self.entries
            if member in members
        }

    def per_row(self, member: int) -> Tensor:
        """NaN where a row is skipped or bad. A suspicion that holds spoils every row."""
        own = self.of_member(member)
        valid = own["denominator"] > 0
        counted = 1.0
        if self.batch.counted is not None:
            valid, counted = valid & self.batch.counted, ops.cast(self.batch.counted, "float32")
        sums = {slot: ops.cast(x, "float32") * counted for slot, x in own.items()}
        for slot in sorted(FAULTS.keys() & own.keys()):
            valid = valid & (sums[slot] == 0)
        for slot in sorted(SUSPICIONS.keys() & own.keys()):
            against, share, _ = SUSPICIONS[slot]
            valid = valid & (ops.sum(sums[slot]) <= share * ops.sum(sums[against]))
        values = ops.where(valid, own["numerator"] / own["denominator"], math.nan)
        return ops.reshape(values, self.batch.rows.sizes)


def _check_fit(spec: RankingSpec, batch: Batch) -> None:
    """Refuses predictions that are too narrow or too wide for this metric."""
    classes = batch.classes
    if spec.k is not None and batch.slots is not None and batch.slots < spec.k:
        raise ValueError(
            f"`y_pred` must have at least k={spec.k} retrieved ids a row. Received: "
            f"{batch.slots}. Retrieve more, or pad with -1 if there are no more."
        )
    if classes is None:
        return
    is_listed = isinstance(batch.scores, ListedScores)  # Short lists are the rule there.
    if spec.divides_by_k and spec.k is not None and classes < spec.k and not is_listed:
        raise ValueError(
            f"`k` must be at most the {classes} classes of `y_pred`. Received: {spec.k}. Lower k, "
            "or pass `axis` if the classes are not on the last axis."
        )
    if spec.num_classes not in (None, classes):
        raise ValueError(
            f"`num_classes` must be the {classes} classes of `y_pred`. "
            f"Received: {spec.num_classes}."
        )
    if 0 < spec.table_size < classes:
        raise ValueError(
            f"`{spec.table_name}` must have a number for each of the {classes} classes of "
            f"`y_pred`. Received: {spec.table_size} numbers."
        )
