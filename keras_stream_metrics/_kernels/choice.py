"""Picks the kernels of the backend and the device."""

from typing import cast

from .._backend import BACKEND, Tensor
from .interface import Kernels

__all__ = ["kernels_for"]

if BACKEND == "torch":
    from .torch import kernels_for
else:
    if BACKEND == "jax":
        from . import xla as _kernels
    elif BACKEND == "tensorflow":
        from . import tensorflow as _kernels  # type: ignore[no-redef]
    else:
        from . import portable as _kernels  # type: ignore[no-redef]

    def kernels_for(x: Tensor) -> Kernels:
        """The kernels for the device that `x` is on."""
        return cast(Kernels, _kernels)
