"""Records the NumPy calls of a pure function, to repeat them without the code around them.

That code checks shapes and picks strategies, with the same outcome for every batch of one
shape, and is about half of a small update. Each `shortcut` forks the record.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import active
from .numpy_ops import HOST

# A replay holds every intermediate array to its end, and beside large ones saves nothing.
_MOST_BYTES_HELD = 2**23


class _Stretch:
    """The calls up to a fork, or to the end.

    Values live in a list of slots: the inputs, then for each stretch its constants and the
    result of each call.
    """

    def __init__(self) -> None:
        self.blanks: list[Any] = []  # The constants, and `None` where a result will go.
        self.calls: list[tuple[int, Callable[..., Any], Callable[[list[Any]], Any]]] = []
        self.outputs: list[int] = []  # Or, before a fork, its condition alone.
        self.branches: dict[bool, _Stretch] = {}


class Replayed:
    """`function(arrays) -> arrays`, for arrays that always have the same shapes and dtypes."""

    def __init__(self, function: Callable[[list[Any]], Sequence[Any]]) -> None:
        self._function = function
        self._first: _Stretch | None = None
        self._too_large = False

    def __call__(self, arrays: list[np.ndarray]) -> Sequence[Any]:
        if self._too_large:
            return self._function(arrays)
        slots, stretch = list(arrays), self._first
        while stretch is not None:
            slots += stretch.blanks
            for slot, function, arguments in stretch.calls:
                slots[slot] = function(*arguments(slots))
            if not stretch.branches:
                return [slots[slot] for slot in stretch.outputs]
            stretch = stretch.branches.get(bool(slots[stretch.outputs[0]]))
        return self._record(arrays)

    def _record(self, arrays: list[np.ndarray]) -> Sequence[Any]:
        recorder = _Recorder(len(arrays))
        inputs = [_Traced(recorder, *pair) for pair in enumerate(arrays)]
        outputs = active.call(recorder, self._function, inputs)
        recorder.stretch.outputs = [recorder.slot_of(x) for x in outputs]
        self._too_large = recorder.bytes_held > _MOST_BYTES_HELD
        self._first = None if self._too_large else _merged(self._first, recorder.first)
        return [_value_of(x) for x in outputs]


def _merged(known: _Stretch | None, new: _Stretch) -> _Stretch:
    """Adds one path to those known, which it follows up to some fork."""
    if known is None:
        return new
    for condition, branch in new.branches.items():
        known.branches[condition] = _merged(known.branches.get(condition), branch)
    return known


class _Recorder:
    """`HOST`, with each call on a traced value noted. Any other call gives a constant."""

    def __init__(self, inputs: int) -> None:
        self.first = self.stretch = _Stretch()
        self.bytes_held = 0
        self._slots = inputs

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(HOST, name)
        if name in ("dtype", "shape", "sizes", "fused", "repeat") or not callable(attribute):
            return attribute
        return functools.partial(self.call, attribute)

    def scan(self, kernel: Callable[..., Any], *tensors: Any, **static: Any) -> Any:
        if HOST.is_one_chunk(_value_of(tensors[0])):
            return kernel(*tensors, **static)
        return self.call(HOST.scan, kernel, *tensors, **static)

    def shortcut(self, applies: Any, fast: Callable[[], Any], general: Callable[[], Any]) -> Any:
        self.stretch.outputs = [self.slot_of(applies)]
        condition = bool(_value_of(applies))
        self.stretch = self.stretch.branches.setdefault(condition, _Stretch())
        return fast() if condition else general()

    def call(self, function: Callable[..., Any], *arguments: Any, **static: Any) -> Any:
        function = functools.partial(function, **static) if static else function
        result = function(*map(_value_of, arguments))
        if isinstance(result, np.ndarray) and result.base is None:
            self.bytes_held += result.nbytes
        if not any(map(_is_traced, arguments)):
            return result
        if isinstance(result, np.ndarray) and result is _value_of(arguments[0]):
            return arguments[0]  # A cast to the dtype that it has.
        return self._traced(self._note(function, arguments), result)

    def _traced(self, slot: int, result: Any) -> Any:
        if isinstance(result, np.ndarray | np.generic):
            return _Traced(self, slot, result)
        whole: Any = _Traced(self, slot, result)
        if isinstance(result, dict):
            return {name: whole[name] for name in result}
        return [whole[index] for index in range(len(result))]

    def _note(self, function: Callable[..., Any], arguments: Sequence[Any]) -> int:
        slots = [self.slot_of(x) for x in arguments]
        # Given one index, `itemgetter` would not return a sequence.
        picks: Any = slots if len(slots) > 1 else [slice(slots[0], slots[0] + 1)]
        slot = self._new_slot(None)
        self.stretch.calls.append((slot, function, operator.itemgetter(*picks)))
        return slot

    def slot_of(self, x: Any) -> int:
        if isinstance(x, _Traced):
            return x.slot
        return self._note(_as_tuple, x) if _is_traced(x) else self._new_slot(x)

    def _new_slot(self, constant: Any) -> int:
        self.stretch.blanks.append(constant)
        self._slots += 1
        return self._slots - 1


def _as_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def _is_traced(x: Any) -> bool:
    return isinstance(x, _Traced) or (isinstance(x, list | tuple) and any(map(_is_traced, x)))


def _value_of(x: Any) -> Any:
    if isinstance(x, _Traced):
        return x.value
    return tuple(map(_value_of, x)) if _is_traced(x) else x


def _noted(operation: Callable[..., Any], reflected: bool = False) -> Any:
    if reflected:
        return lambda self, other: self.recorder.call(operation, other, self)
    return lambda self, *other: self.recorder.call(operation, self, *other)


class _Traced:
    """An array that depends on the inputs. Its values can only be read through `ops`."""

    __array_ufunc__ = None  # Makes `array + traced` call `__radd__`.

    def __init__(self, recorder: _Recorder, slot: int, value: Any) -> None:
        self.recorder, self.slot, self.value = recorder, slot, value

    shape = property(lambda self: self.value.shape)
    dtype = property(lambda self: self.value.dtype)

    def __bool__(self) -> bool:
        raise TypeError("A replay would not repeat this choice. Use `ops.shortcut`.")


for _name in ("abs", "invert", "neg", "getitem", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_Traced, f"__{_name}__", _noted(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or"):
    _operation = getattr(operator, f"__{_name}__")
    setattr(_Traced, f"__{_name}__", _noted(_operation))
    setattr(_Traced, f"__r{_name}__", _noted(_operation, reflected=True))
