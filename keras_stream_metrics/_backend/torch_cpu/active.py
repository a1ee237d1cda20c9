"""Which primitives `ops` stands for on this thread."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ..torch import TorchOps

TORCH = TorchOps()


class _Active(threading.local):
    ops: Any = TORCH


current = _Active()


@np.errstate(all="ignore")
def call(ops: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Runs `function` on NumPy arrays, whose settings also belong to a thread."""
    np.setbufsize(256)  # Until `errstate` ends. A larger buffer copies broadcast rows.
    before, current.ops = current.ops, ops
    try:
        return function(*arguments)
    finally:
        current.ops = before
