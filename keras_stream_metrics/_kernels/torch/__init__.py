"""Kernels for PyTorch: Numba loops on a CPU, and torch's own operations anywhere else."""

from typing import cast

from ..._backend import Tensor
from ..interface import Kernels
from . import plain

try:
    from . import cpu
except ImportError:  # Without Numba or before torch 2.10, a CPU runs as any other device does.
    cpu = plain  # type: ignore[misc]


def kernels_for(x: Tensor) -> Kernels:
    """The kernels for the device that `x` is on."""
    return cast(Kernels, cpu if x.is_cpu else plain)
