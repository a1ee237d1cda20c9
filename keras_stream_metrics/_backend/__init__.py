"""The only package that names a backend or a private Keras name.

`ops` is `keras.ops` plus a few primitives, with the active backend's overrides.
"""

from typing import Any, TypeAlias, cast

import keras

from .default import KerasOps

Tensor: TypeAlias = Any

ops: KerasOps
if keras.backend.backend() == "jax":
    from .jax import JaxOps

    ops = JaxOps()
elif keras.backend.backend() == "tensorflow":
    from .tensorflow import TensorFlowOps

    ops = TensorFlowOps()
elif keras.backend.backend() == "torch":
    try:
        from .torch_cpu import TorchOrHostOps
    except ImportError:  # Without Numba or before torch 2.10, a CPU runs as a GPU does.
        from .torch import TorchOps

        ops = TorchOps()
    else:
        ops = cast(KerasOps, TorchOrHostOps())
else:
    ops = KerasOps()
