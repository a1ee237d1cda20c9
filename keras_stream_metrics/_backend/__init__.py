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
    from .torch_cpu import TorchOrHostOps

    ops = cast(KerasOps, TorchOrHostOps())
else:
    ops = KerasOps()
