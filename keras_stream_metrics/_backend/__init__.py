"""What differs between backends: `ops` for tensors, and `runtime` for compiling and variables."""

import keras

from .default import Ops, Patch, Runtime, Tensor

__all__ = ["BACKEND", "Patch", "Tensor", "ops", "runtime"]

BACKEND: str = keras.backend.backend()

ops: Ops
runtime: Runtime
if BACKEND == "jax":
    from .jax import JaxOps, JaxRuntime

    ops, runtime = JaxOps(), JaxRuntime()
elif BACKEND == "tensorflow":
    from .tensorflow import TensorFlowOps, TensorFlowRuntime

    ops, runtime = TensorFlowOps(), TensorFlowRuntime()
elif BACKEND == "torch":
    from .torch import TorchOps, TorchRuntime

    ops, runtime = TorchOps(), TorchRuntime()
elif BACKEND == "numpy":
    from .numpy import NumpyOps

    ops, runtime = NumpyOps(), Runtime()
elif BACKEND == "openvino":
    raise ImportError(
        "keras-stream-metrics does not run on Keras's OpenVINO backend, which is for inference "
        'only. Set KERAS_BACKEND to "jax", "tensorflow", "torch" or "numpy".'
    )
else:
    ops, runtime = Ops(), Runtime()
