"""Kernels for PyTorch: Numba on a CPU, Triton on a GPU, and torch's own operations elsewhere."""

import functools
import importlib
from typing import Any, cast

from ..._backend import Tensor
from ..interface import Kernels
from . import plain


def kernels_for(x: Tensor) -> Kernels:
    """The kernels for the device that `x` is on."""
    return cast(Kernels, _kernels_of("cpu" if x.is_cpu else x.device.type))


@functools.cache
def _kernels_of(device: str) -> Any:
    try:
        if device == "cpu":
            return importlib.import_module(".cpu", __name__)
        if device == "cuda" and (gpu := importlib.import_module(".gpu", __name__)).can_build():
            return gpu
    except ImportError:  # Numba or Triton is absent.
        pass
    return plain
