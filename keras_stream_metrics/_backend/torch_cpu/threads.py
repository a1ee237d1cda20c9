"""Work on torch's own threads.

They spin for a while after each torch operation, so threads of another pool find no free
core: a selection takes 5.6 ms on two of those, and 2.4 ms on torch's.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import torch

if torch.__version__ < "2.10":
    raise ImportError("`torch_parallel_for` joined torch's stable C interface in 2.10.")

_Task = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_library = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)
_parallel_for = _library.torch_parallel_for
_parallel_for.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, _Task, ctypes.c_void_p]


def share(task: Callable[[slice], Any], count: int, grain: int) -> None:
    """Calls `task` on slices that cover `range(count)`, of about `grain` items or more."""
    if count <= grain:
        task(slice(0, count))
        return
    done: list[int] = []
    errors: list[BaseException] = []

    def call(start: int, stop: int, _: Any) -> None:
        try:
            task(slice(start, stop))
            done.append(stop - start)
        except BaseException as error:  # ctypes would print it and go on.
            errors.append(error)

    _parallel_for(0, count, grain, _Task(call), None)
    if errors:
        raise errors[0]
    if sum(done) != count:
        raise RuntimeError("The update was interrupted on one of torch's threads.")
