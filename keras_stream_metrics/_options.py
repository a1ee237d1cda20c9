"""Checks of the options that several metrics and helpers take."""

import math
import numbers
from typing import Any


def one_of(argument: str, value: Any, *choices: Any) -> None:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"`{argument}` must be one of {listed}. Received: {value!r}.")


def integer(argument: str, value: Any, minimum: int | None = None, remedy: str = "") -> int:
    """A plain `int`, which a config can store, from any kind of integer."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or (minimum is not None and value < minimum):
        expected = "an integer" if minimum is None else f"an integer of at least {minimum}"
        raise ValueError(f"`{argument}` must be {expected}. Received: {value!r}. {remedy}".strip())
    return int(value)


def class_id(argument: str, value: Any) -> int:
    if not -(2**31) <= integer(argument, value) < 2**31:
        raise ValueError(f"`{argument}` must be within the range of int32. Received: {value}.")
    return int(value)


def real(argument: str, value: Any, above: float = -math.inf, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ValueError(f"`{argument}` must be a number. Received: {value!r}.")
    if not above < float(value) < below:
        raise ValueError(
            f"`{argument}` must be strictly between {above} and {below}. Received: {value!r}."
        )
    return float(value)
