"""`MetricCollection`."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable
from typing import Any

import keras

from .._backend import Tensor, runtime
from .._backend.keras_internals import compilation_in_progress
from .._update.plan import Plan
from . import variables
from .accuracy import StreamingAccuracy
from .base import StreamingMetric
from .by_class import PerClass
from .long_tail import CatalogueMetric
from .mergeable import MergeableMetric, Reader
from .ranking_metric import BuiltInMetric, RankingMetric

_TEXT = re.compile(r"(?P<stem>.+?)(?:_at_(?P<k>\d+))?(?:_class(?P<class_id>\d+))?")


class MetricCollection(MergeableMetric):
    """Many metrics from one ranking of each batch.

    Members stay live: `collection["ndcg_at_10"]` is a metric like any other. In
    `model.compile`, give collections that share member names a `prefix` each.

    Args:
        metrics: Metric objects, or text such as `"ndcg@10"`: a default name with `@`, in
            any letter case. Subclasses and other Keras metrics behave as they do alone.
        prefix: Put before each member's name in the results.
        name: The collection's own name, which logs do not show.
        **options: Passed to every member given as text that takes them.

    Raises:
        ValueError: For duplicate names, unknown text, or an option that no member takes.

    Examples:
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
            raise ValueError(f"`prefix` must be a string. Received: {prefix!r}.")
        self.prefix = prefix
        self.metrics = tuple(_members(metrics, options))
        if repeated := _repeated(self._keys()):
            raise ValueError(
                f"Metric names must be unique. Received: more than one {repeated}. Give each "
                "metric its own `name`."
            )
        self._updated, self._read = (
            Together([m for m in self.metrics if is_planned(m, method)])
            for method in ("update_state", "result")
        )

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # Keras sets each metric's name as it builds them: the one sign of being compiled.
        if name == "name" and "_read" in vars(self):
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
            raise ValueError(
                f"The model's logs would hold more than one {clashes}, which would overwrite each "
                'other. Give each collection its own `prefix`, as in `prefix="tags_"`.'
            )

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

    @runtime.untransformed
    def update_state(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None, exclude: Any = None
    ) -> None:
        """Adds one batch to every member, or to none. `exclude` applies to the ranking metrics."""
        together, batch = self._updated, (y_true, y_pred, sample_weight, exclude)
        if together.members:
            state = together.plan().update(together.state(), together.tables(), *batch)
        apart = [metric for metric in self.metrics if metric not in together.members]
        with variables.restored_on_error(apart):
            for metric in apart:
                more = exclude_for(metric, exclude)
                metric.update_state(y_true, y_pred, sample_weight=sample_weight, **more)
        if together.members:
            runtime.assign(together.weights, state)
        if self._read.members:
            self._alarm.note_update(runtime.read(self._read.weights[:1])[0])

    @runtime.untransformed
    def result(self) -> dict[str, Tensor]:
        """Each member's value, under `prefix + name`."""
        together, values = self._read, iter(())
        if together.members:
            planned, is_spoilt = together.plan().results(together.state())
            self._alarm.warn_if(is_spoilt, together.check)
            values = iter(planned)
        return {
            key: next(values) if metric in together.members else metric.result()
            for key, metric in zip(self._keys(), self.metrics, strict=True)
        }

    def reset_state(self) -> None:
        """Resets every member."""
        self._alarm.reset(self._read.check)
        for metric in self.metrics:
            metric.reset_state()

    def totals(self) -> dict[str, dict[str, Any]]:
        """Each member's accumulators."""
        return {key: metric.totals() for key, metric in self._own().items()}

    def check(self) -> None:
        """Raises the `ValueError` of the first member that saw a bad value."""
        for metric in self._own().values():
            metric.check()

    @runtime.untransformed
    def per_row(self, y_true: Any, y_pred: Any, exclude: Any = None) -> dict[str, Any]:
        """Each row's value, for the members that are not kept by class."""
        members = {key: metric for key, metric in self._own().items() if not metric._class_sums()}
        members = self._some(members, "a value for each row")
        together, values = Together([m for m in members.values() if is_planned(m, "per_row")]), []
        if together.members:
            values = together.plan().per_row(together.tables(), y_true, y_pred, exclude)
        return {
            key: values.pop(0)
            if metric in together.members
            else metric.per_row(y_true, y_pred, **exclude_for(metric, exclude))
            for key, metric in members.items()
        }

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
            raise ValueError(f"No member has {needed}. The members are {self._keys()}.")
        return members

    def get_config(self) -> dict[str, Any]:
        metrics = [keras.saving.serialize_keras_object(metric) for metric in self.metrics]
        return {"metrics": metrics, "prefix": self.prefix, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> MetricCollection:
        metrics = [keras.saving.deserialize_keras_object(metric) for metric in config["metrics"]]
        return cls(**{**config, "metrics": metrics})

    def _unregistered_classes(self) -> list[type]:
        classes = [type(metric) for metric in self.metrics]
        return [
            x
            for x in classes
            if keras.saving.get_registered_name(x) == x.__name__
            and not x.__module__.startswith("keras.")
        ]

    def _config_key(self) -> tuple[Any, ...]:
        return tuple(
            m._config_key()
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
                variables.write(metric, sums)


class Together:
    """The members for which one plan does the work of a method."""

    def __init__(self, members: list[StreamingMetric]) -> None:
        self.members = members
        self.weights = [weight for metric in members for weight in metric._weights]
        self._plans: list[Plan] = []
        if members:
            self.plan()

    def plan(self) -> Plan:
        """Made anew if a member's was, as it is when a subclass sets an attribute."""
        plans = [metric._plan for metric in self.members]
        if any(new is not old for new, old in itertools.zip_longest(plans, self._plans)):
            self._plans, self._plan = plans, Plan([plan.specs[0] for plan in plans])
        return self._plan

    def state(self) -> list[Tensor]:
        return runtime.read(self.weights)

    def tables(self) -> list[Any]:
        return [table for metric in self.members for table in metric._tables()]

    def check(self) -> None:
        for metric in self.members:
            metric.check()


def is_planned(metric: keras.metrics.Metric, method: str) -> bool:
    """Whether a plan can stand in for the method: a subclass's own version must be called."""
    if not isinstance(metric, StreamingMetric) or not metric._is_built_in(method):
        return False
    return method == "result" or not metric._plan.compares


def exclude_for(metric: keras.metrics.Metric, exclude: Any) -> dict[str, Any]:
    return {"exclude": exclude} if exclude is not None and isinstance(metric, RankingMetric) else {}


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in collections.Counter(names).items() if count > 1]


def _members(metrics: Any, options: dict[str, Any]) -> list[keras.metrics.Metric]:
    given = [] if isinstance(metrics, str | dict | keras.metrics.Metric) else list(metrics)
    if not given:
        raise ValueError(f"`metrics` must be a list of at least one metric. Received: {metrics!r}.")
    members, unused = [], set(options)
    for metric in given:
        if isinstance(metric, str):
            metric_class, arguments = _parse(metric, options)
            unused -= arguments.keys()
            try:
                members.append(metric_class(**arguments))
            except ValueError as error:
                raise ValueError(f'The member "{metric}" cannot be made. {error}') from None
        elif isinstance(metric, keras.metrics.Metric) and not isinstance(metric, MetricCollection):
            members.append(metric)
        else:
            raise ValueError(
                f"`metrics` must hold single metrics or their names. Received: {metric!r}."
            )
    if unused:
        raise ValueError(
            f"Options must be taken by some member given as text. Received: {sorted(unused)}. "
            "Check the spelling, and give metric objects their options directly."
        )
    return members


def _parse(text: str, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The class that `text` names, and its arguments."""
    classes: dict[str, Any] = {**BuiltInMetric.by_stem, "streaming_accuracy": StreamingAccuracy}
    match = _TEXT.fullmatch(text.strip().lower().replace("@", "_at_"))
    if match is None or match["stem"] not in classes:
        raise ValueError(
            f'Metrics must be named like "ndcg@10", from {sorted(classes)}. Received: {text!r}.'
        )
    metric_class = classes[match["stem"]]
    fields = {field.name: field for field in dataclasses.fields(metric_class) if field.init}
    written = {name: int(match[name]) for name in ("k", "class_id") if match[name]}
    if not written.keys() <= fields.keys():
        extra = " or ".join(written.keys() - fields)
        raise ValueError(f"This metric must be named without a {extra}. Received: {text!r}.")
    # What has no default is left for the class to refuse, in its own words.
    arguments: dict[str, Any] = {
        name: None for name, f in fields.items() if f.default is dataclasses.MISSING
    }
    arguments |= {name: value for name, value in options.items() if name in fields} | written
    if issubclass(metric_class, CatalogueMetric):
        arguments.pop("uncertainty", None)  # It has no interval, and should not bar the rest.
    return metric_class, arguments
