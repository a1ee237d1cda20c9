"""What `evaluate` and `compare` return."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._state.interval import interval_or_nan
from .tables import Table

SIGNIFICANT = 0.05
_MOST_GROUPS_SHOWN = 30


class Estimate(NamedTuple):
    """One metric over some rows."""

    value: float
    rows: int | None = None  # That it counted, where that is known.
    sums: Mapping[str, float] | None = None  # Those that give an interval.
    value_range: tuple[float, float] = (0, 1)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return interval_or_nan(self.sums, level, self.value_range)

    def cells(self) -> list[str]:
        low, high = self.interval()
        interval = "" if math.isnan(low) else f"{_number(low)} to {_number(high)}"
        return [_number(self.value), interval, "" if self.rows is None else f"{self.rows:,}"]


class _Tabular[Value](Mapping[Any, Value]):
    """A mapping that prints as a table, with a section for each group."""

    by_group: Mapping[Any, Any]

    def __init__(self, items: Mapping[Any, Value]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Any) -> Value:
        return self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def _own_table(self) -> Table:
        raise NotImplementedError

    def _table(self) -> Table:
        table = self._own_table()
        if not self.by_group:
            return table
        shown = list(self.by_group.items())[:_MOST_GROUPS_SHOWN]
        sections = [("(all)", table), *((label, part._own_table()) for label, part in shown)]
        rows = [
            ["" if place else str(label), *row]
            for label, section in sections
            for place, row in enumerate(section.rows)
        ]
        hidden = len(self.by_group) - len(shown)
        notes = [*table.notes, *([f"{hidden:,} more groups are in `by_group`."] if hidden else [])]
        return Table(["group", *table.headings], rows, table.text_columns + 1, notes)

    def __repr__(self) -> str:
        return self._table().as_text()

    def _repr_html_(self) -> str:
        return self._table().as_html()


class Report(_Tabular[float]):
    """Each metric's value by its name. It prints as a table, in a terminal and in a notebook.

    Attributes:
        by_group: A report for each label of `groups`.
    """

    def __init__(
        self,
        estimates: Mapping[str, Estimate],
        curves: Mapping[str, Mapping[str, int]],
        by_group: Mapping[Any, Report],
    ) -> None:
        super().__init__({name: estimate.value for name, estimate in estimates.items()})
        self._estimates, self._curves, self.by_group = estimates, curves, by_group

    def __getitem__(self, name: str) -> float:
        is_text = isinstance(name, str) and name not in self._items
        if (key := name.lower().replace("@", "_at_") if is_text else name) not in self._items:
            raise KeyError(f"No metric is named {name!r}. The metrics are {list(self)}.")
        return self._items[key]

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """Each 95% confidence interval, or two NaNs for a metric that has none."""
        return {name: estimate.interval() for name, estimate in self._estimates.items()}

    @property
    def rows(self) -> dict[str, int | None]:
        """How many rows each metric counted. It is `None` for a metric from elsewhere."""
        return {name: estimate.rows for name, estimate in self._estimates.items()}

    def _own_table(self) -> Table:
        rows = [[name, *estimate.cells()] for name, estimate in self._estimates.items()]
        return Table(["metric", "value", "95% interval", "rows"], rows, 1, [])


class Comparison(_Tabular[Report]):
    """Each model's report by its name. It prints as one table.

    Attributes:
        p_values: `p_values[model][metric]` tests each later model against the first. Only the
            metrics that are a mean over rows are there.
        by_group: A comparison for each label of `groups`.
    """

    def __init__(
        self,
        reports: Mapping[Any, Report],
        p_values: Mapping[Any, Mapping[str, float]],
        by_group: Mapping[Any, Comparison],
    ) -> None:
        super().__init__(reports)
        self.p_values, self.by_group = p_values, by_group

    def _own_table(self) -> Table:
        first, rows = next(iter(self)), []
        for metric, baseline in self[first].items():
            for place, (model, report) in enumerate(self.items()):
                p = self.p_values.get(model, {}).get(metric, math.nan)
                rows.append([
                    "" if place else metric,
                    str(model),
                    *report._estimates[metric].cells(),
                    _number(report[metric] - baseline, "+") if place else "",
                    "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}",
                    "*" if p < SIGNIFICANT else "",
                ])  # fmt: skip
        headings = ["metric", "model", "value", "95% interval", "rows", "change", "p", ""]
        test = "paired t-test, Holm-corrected" if len(self) > 2 else "paired t-test"
        return Table(headings, rows, 2, [f"* differs from {first} at p < {SIGNIFICANT} ({test})"])


def _number(x: float, sign: str = "") -> str:
    """Four decimals, as papers print them, unless that hides a small value or pads a large one."""
    if 0 < abs(x) < 0.001:
        return f"{x:{sign}.2e}"
    return f"{x:{sign},.{4 if not abs(x) >= 100 else 1}f}"
