"""Which primitives `ops` stands for on this thread."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..torch import TorchOps

TORCH = TorchOps()


class _Active(threading.local):
    ops: Any = TORCH


current = _Active()


@contextlib.contextmanager
def using(ops: Any) -> Iterator[None]:
    """Runs a block on NumPy arrays, whose settings also belong to a thread."""
    before, current.ops = current.ops, ops
    try:
        with np.errstate(all="ignore"):
            np.setbufsize(256)  # For this block. A larger buffer copies broadcast rows.
            yield
    finally:
        current.ops = before
