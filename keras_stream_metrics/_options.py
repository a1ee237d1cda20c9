"""Checks that options and arguments share, so that all refusals read alike."""

import math
import numbers
from typing import Any, NoReturn


def refuse(argument: str, expected: str, received: object, remedy: str = "") -> NoReturn:
    raise ValueError(f"`{argument}` must be {expected}. Received: {received}. {remedy}".strip())


def one_of(argument: str, value: Any, *choices: Any) -> None:
    if value not in choices:
        refuse(argument, "one of " + ", ".join(map(repr, choices)), repr(value))


def integer(argument: str, value: Any, minimum: int | None = None, remedy: str = "") -> int:
    """A plain `int`, which a config can store, from any kind of integer."""
    expected = "an integer" if minimum is None else f"an integer of at least {minimum}"
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or (minimum is not None and value < minimum):
        refuse(argument, expected, repr(value), remedy)
    return int(value)


def class_id(argument: str, value: Any) -> int:
    if not -(2**31) <= integer(argument, value) < 2**31:
        refuse(argument, "within the range of int32", value)
    return int(value)


def real(argument: str, value: Any, above: float = -math.inf, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        refuse(argument, "a number", repr(value))
    if not above < float(value) < below:
        refuse(argument, f"strictly between {above} and {below}", repr(value))
    return float(value)
