"""Options as dataclass fields, so that each is declared once for the signature and the config."""

import dataclasses
import hashlib
import inspect
import re
from collections.abc import Hashable
from typing import Any, ClassVar, Self

import keras
import numpy as np

from .._backend.keras_internals import METRIC_ATTRIBUTES
from .mergeable import MergeableMetric

_NOT_THE_USERS = METRIC_ATTRIBUTES | {"dtype", "_weights", "_plan", "_alarm", "_arguments"}


class ConfigurableMetric(MergeableMetric):
    """A metric whose options are fixed once it is made."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    _arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Notes what a subclass's own `__init__` is given, which its config needs too."""
        metric: Self = super().__new__(cls)
        arguments = {}
        if not cls._is_built_in():
            bound = inspect.signature(cls.__init__).bind_partial(None, *args, **kwargs)
            for name, value in list(bound.arguments.items())[1:]:
                is_named = "VAR" not in bound.signature.parameters[name].kind.name
                if is_named and name not in cls.__dataclass_fields__:
                    arguments[name] = value
        metric._arguments = arguments
        return metric

    def __setattr__(self, name: str, value: Any) -> None:
        is_made = "_plan" in vars(self)
        if is_made and name != "name" and name in self.__dataclass_fields__:
            raise AttributeError(f"`{name}` is fixed once a metric is made. Make another metric.")
        if name in vars(self) and vars(self)[name] is self._arguments.get(name, self):
            self._arguments[name] = value  # It held the argument as given, so the config follows.
        super().__setattr__(name, value)
        if is_made and name in self._own_attributes():
            self._make_plan()

    def _make_plan(self) -> None:
        raise NotImplementedError

    def _tables(self) -> list[np.ndarray]:
        """A table of a number for each class, if the measure looks ids up in one."""
        return []

    def _options(self) -> dict[str, Any]:
        names = (field.name for field in dataclasses.fields(self) if field.init)
        return {name: getattr(self, name) for name in names if name not in ("name", "dtype")}

    def _own_attributes(self) -> dict[str, Any]:
        """What a subclass has set for its own `measure` to read."""
        if type(self)._is_built_in("measure"):
            return {}
        return {
            name: value
            for name, value in vars(self).items()
            if name not in _NOT_THE_USERS
            and name not in self.__dataclass_fields__
            and not isinstance(value, keras.Variable | keras.metrics.Metric)
        }

    def _without_state(self) -> Self:
        """A copy of the options alone, so that compiled code keeps no variable or table alive."""
        copy: Self = object.__new__(type(self))
        for name, value in (self._options() | self._own_attributes() | {"name": self.name}).items():
            if not any(value is table for table in self._tables()):
                object.__setattr__(copy, name, value)
        return copy

    def _config_key(self, ignoring: str = "") -> tuple[Any, ...]:
        config = self._options() if type(self)._is_built_in() else self.get_config()
        return type(self), frozen(
            {k: x for k, x in config.items() if k not in ("name", "dtype", ignoring)}
        )

    def get_config(self) -> dict[str, Any]:
        options = (self._options() | self._arguments).items()
        plain = {name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in options}
        return {**super().get_config(), **plain}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        if {"uncertainty", "ignore_class"} <= config.keys() and "out_of_range" not in config:
            config = {"ties": "index", "out_of_range": "miss", **config}  # Stored in format 1.
        while True:
            try:
                return cls(**config)
            except TypeError as error:  # A subclass's `__init__` may set some options itself.
                found = re.search(
                    r"(?:values for|unexpected)(?: keyword)? argument '(\w+)'", str(error)
                )
                if found is None or found[1] not in cls.__dataclass_fields__.keys() & config.keys():
                    raise
                config = {name: value for name, value in config.items() if name != found[1]}


def frozen(value: Any) -> Hashable:
    """Equal for equal options. What has no value to compare stands for itself alone."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, dict):
        return tuple((name, frozen(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    return value if isinstance(value, str | int | float | np.generic | None) else id(value)
