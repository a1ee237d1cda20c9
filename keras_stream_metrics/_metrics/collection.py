"""`MetricCollection`."""

import collections
import dataclasses
import re
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from .._backend import Tensor, ops
from .._backend.keras_internals import compilation_in_progress
from .._options import refuse
from .._update.plan import Plan
from .accuracy import StreamingAccuracy
from .by_class import PerClass
from .long_tail import CoverageAtK
from .mergeable import MergeableMetric, Reader
from .ranking_metric import BY_STEM
from .streaming_metric import StreamingMetric

_TEXT = re.compile(r"(?P<stem>.+?)(?:(?:@|_at_)(?P<k>\d+))?(?:_class(?P<class_id>\d+))?")


class MetricCollection(MergeableMetric):
    """Many metrics from one ranking of each batch.

    Members stay live: `collection["ndcg_at_10"]` is a metric like any other. In
    `model.compile`, give collections that share member names a `prefix` each.

    Args:
        metrics: Metric objects, or text such as `"ndcg@10"`: a default name with `@`, in
            any letter case. Other Keras metrics are welcome, and are updated on their own.
        prefix: Put before each member's name in the results.
        name: The collection's own name, which logs do not show.
        **options: Passed to every member given as text that takes them.

    Raises:
        ValueError: For duplicate names, unknown text, or an option that no member takes.

    Example:
        >>> metrics = ksm.MetricCollection(["precision@1", "Recall@2", "mrr"], prefix="test_")
        >>> results = metrics([[1, 3]], [[4.0, 3.0, 2.0, 1.0]])
        >>> {name: float(value) for name, value in results.items()}
        {'test_precision_at_1': 0.0, 'test_recall_at_2': 0.5, 'test_mrr': 0.5}
    """

    def __init__(
        self,
        metrics: Iterable[keras.metrics.Metric | str],
        prefix: str = "",
        *,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name=name or "metric_collection", dtype="float32")
        if not isinstance(prefix, str):
            refuse("prefix", "a string", repr(prefix))
        self.prefix = prefix
        self.metrics = tuple(_members(metrics, options))
        if repeated := _repeated(self._keys()):
            refuse("metrics", "named apart", f"more than one {repeated}", "Give each a `name`.")
        own = [m for m in self.metrics if isinstance(m, StreamingMetric)]
        self._plan = Plan(own) if own else None

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # Keras sets each metric's name as it builds them: the one sign of being compiled.
        if name == "name" and "_plan" in vars(self):
            self._refuse_clashing_logs()

    def _keys(self) -> list[str]:
        return [self.prefix + metric.name for metric in self.metrics]

    def _refuse_clashing_logs(self) -> None:
        """Keras flattens a dict result into its logs as it is, and the last one wins."""
        if (compilation := compilation_in_progress()) is None:
            return
        keys = []
        for metric in compilation.metrics:
            if isinstance(metric, MetricCollection):
                keys += metric._keys()
            elif isinstance(metric, keras.metrics.Metric) and not compilation.prefixes_by_output:
                keys.append(metric.name)
        if clashes := [key for key in _repeated(keys) if key in self._keys()]:
            received = f"more than one {clashes}, which would overwrite each other"
            remedy = 'Give each collection its own, as in `prefix="tags_"`.'
            refuse("prefix", "set so that the logs of a model are named apart", received, remedy)

    def __getitem__(self, name: str) -> Any:
        """The member of that name, with or without the prefix, or written with `@`."""
        for wanted in (name, name.removeprefix(self.prefix), name.lower().replace("@", "_at_")):
            for metric in self.metrics:
                if metric.name == wanted:
                    return metric
        raise KeyError(f"No member is named {name!r}. The members are {self._keys()}.")

    def _own(self) -> dict[str, Any]:
        members = zip(self._keys(), self.metrics, strict=True)
        return {key: metric for key, metric in members if isinstance(metric, StreamingMetric)}

    @ops.untransformed
    def update_state(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None, exclude: Any = None
    ) -> None:
        """Adds one batch to every member. `exclude` applies to the ranking metrics."""
        if self._plan is not None:
            self._plan.update(y_true, y_pred, sample_weight, exclude)
        for metric in self.metrics:
            if not isinstance(metric, StreamingMetric):
                metric.update_state(y_true, y_pred, sample_weight=sample_weight)

    @ops.untransformed
    def result(self) -> dict[str, Tensor]:
        """Each member's value, under `prefix + name`."""
        planned = iter([] if self._plan is None else self._plan.results())
        return {
            key: next(planned) if isinstance(metric, StreamingMetric) else metric.result()
            for key, metric in zip(self._keys(), self.metrics, strict=True)
        }

    def totals(self) -> dict[str, dict[str, Any]]:
        """Each member's accumulators."""
        return {key: metric.totals() for key, metric in self._own().items()}

    def check(self) -> None:
        """Raises the `ValueError` of the first member that saw a bad value."""
        for metric in self._own().values():
            metric.check()

    @ops.untransformed
    def per_row(self, y_true: Any, y_pred: Any, exclude: Any = None) -> dict[str, Any]:
        """Each row's value, for the members that are not kept by class."""
        members = {key: metric for key, metric in self._own().items() if not metric._class_sums()}
        members = self._some(members, "a value for each row")
        values = Plan(list(members.values())).per_row(y_true, y_pred, exclude)
        return dict(zip(members, values, strict=True))

    def per_class(self) -> dict[str, PerClass]:
        """Each class's value and support, for the members with `average="macro"`."""
        members = {key: m for key, m in self._own().items() if getattr(m, "average", "") == "macro"}
        return {key: m.per_class() for key, m in self._some(members, '`average="macro"`').items()}

    def confidence_interval(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """An interval for each member with `uncertainty=True`."""
        members = {key: metric for key, metric in self._own().items() if metric.uncertainty}
        members = self._some(members, "`uncertainty=True`")
        return {key: metric.confidence_interval(level) for key, metric in members.items()}

    def _some(self, members: dict[str, Any], needed: str) -> dict[str, Any]:
        if not members:
            refuse("metrics", f"such that some member has {needed}", self._keys())
        return members

    def get_config(self) -> dict[str, Any]:
        metrics = [keras.saving.serialize_keras_object(metric) for metric in self.metrics]
        return {"metrics": metrics, "prefix": self.prefix, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "MetricCollection":
        metrics = [keras.saving.deserialize_keras_object(metric) for metric in config["metrics"]]
        return cls(**{**config, "metrics": metrics})

    def _likeness(self) -> tuple[Any, ...]:
        return tuple(
            m._likeness()
            if isinstance(m, StreamingMetric)
            else (type(m), repr({**m.get_config(), "name": None}))
            for m in self.metrics
        )

    def _read_state(self, read: Reader) -> list[Any]:
        return [
            m._read_state(read) if isinstance(m, StreamingMetric) else [*map(read, m.variables)]
            for m in self.metrics
        ]

    def _write_state(self, state: list[Any]) -> None:
        for metric, sums in zip(self.metrics, state, strict=True):
            if isinstance(metric, StreamingMetric):
                metric._write_state(sums)
            else:
                for variable, value in zip(metric.variables, sums, strict=True):
                    ops.write_local(variable, np.asarray(value, variable.dtype))


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in collections.Counter(names).items() if count > 1]


def _members(metrics: Any, options: dict[str, Any]) -> list[keras.metrics.Metric]:
    given = [] if isinstance(metrics, str | dict | keras.metrics.Metric) else list(metrics)
    if not given:
        refuse("metrics", "a list of at least one metric", repr(metrics))
    members, unused = [], set(options)
    for metric in given:
        if isinstance(metric, str):
            metric_class, arguments = _parse(metric, options)
            unused -= arguments.keys()
            members.append(metric_class(**arguments))
        elif isinstance(metric, keras.metrics.Metric) and not isinstance(metric, MetricCollection):
            members.append(metric)
        else:
            refuse("metrics", "single metrics or their names", repr(metric))
    if unused:
        remedy = "Check the spelling, and give metric objects their options directly."
        refuse("options", "taken by some member given as text", sorted(unused), remedy)
    return members


def _parse(text: str, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The class that `text` names, and its arguments."""
    classes: dict[str, Any] = {**BY_STEM, "streaming_accuracy": StreamingAccuracy}
    match = _TEXT.fullmatch(text.strip().lower())
    if match is None or match["stem"] not in classes:
        refuse("metrics", f'named like "ndcg@10", from {sorted(classes)}', repr(text))
    metric_class = classes[match["stem"]]
    fields = {field.name: field for field in dataclasses.fields(metric_class) if field.init}
    written = {name: int(match[name]) for name in ("k", "class_id") if match[name]}
    if not written.keys() <= fields.keys():
        refuse("metrics", f"named without a {' or '.join(written.keys() - fields)}", repr(text))
    # What has no default is left for the class to refuse, in its own words.
    arguments: dict[str, Any] = {
        name: None for name, f in fields.items() if f.default is dataclasses.MISSING
    }
    arguments |= {name: value for name, value in options.items() if name in fields} | written
    if metric_class is CoverageAtK:
        arguments.pop("uncertainty", None)  # It has no interval, and should not bar the rest.
    return metric_class, arguments
