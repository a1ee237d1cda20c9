"""Overrides for TensorFlow."""

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .default import KerasOps, Tensor, aligned_copy
from .tensorflow_xla import call_under_xla, run_under_xla, under_xla, variadic_reduce

# Below this width XLA, which compiles anew for each batch size, has little to save.
# At 1,000 classes an update takes 2.9 ms without it.
_NARROWEST_FUSED_ROW = 256


class TensorFlowOps(KerasOps):
    widest_id_dtype = "int64"
    has_float64 = True

    bitcast = staticmethod(tf.bitcast)
    # The Keras versions lose the static shape beside an unknown batch size.
    broadcast_to = staticmethod(tf.broadcast_to)
    reshape = staticmethod(tf.reshape)
    # And these assert, on every call, that the tensor is not empty.
    max = staticmethod(tf.reduce_max)
    min = staticmethod(tf.reduce_min)
    untransformed = staticmethod(tf.autograph.experimental.do_not_convert)

    @property
    def on_cpu(self) -> bool:  # type: ignore[override]
        return all(device.device_type == "CPU" for device in tf.config.list_logical_devices())

    def dtype(self, x: Tensor) -> str:
        return str(x.dtype.name)

    def is_concrete(self, x: Tensor) -> bool:
        return not tf.is_symbolic_tensor(x)

    def from_host(self, array: np.ndarray) -> Tensor:
        if array.dtype.kind == "f" and array.nbytes >= 2**20 and tf.executing_eagerly():
            return tf.experimental.dlpack.from_dlpack(aligned_copy(array).__dlpack__())
        return tf.convert_to_tensor(array)

    def full(self, shape: Any, value: Any, dtype: str) -> Tensor:
        return tf.fill(shape, tf.constant(value, dtype))

    def take(self, x: Tensor, columns: Tensor) -> Tensor:
        return tf.gather(x, columns, batch_dims=1)

    def look_up(self, table: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return tf.gather(table, indices, axis=axis)

    def mark(self, columns: Tensor, width: Any) -> Tensor:
        if isinstance(width, int) and self.fuses(width) and not under_xla():
            return call_under_xla(self.mark, columns, width=width)
        rows = tf.shape(columns)[0]
        row = tf.broadcast_to(tf.range(rows)[:, None], tf.shape(columns))
        places = tf.stack([row, tf.maximum(columns, 0)], axis=-1)
        blank = tf.zeros((rows, width), "uint8")  # A quarter of the default's size.
        return tf.tensor_scatter_nd_max(blank, places, tf.cast(columns >= 0, "uint8")) > 0

    def scatter_add(self, indices: Tensor, values: Tensor, size: int) -> Tensor:
        return tf.math.unsorted_segment_sum(values, indices, size)

    def search(self, ascending: Tensor, queries: Tensor) -> Tensor:
        if under_xla():  # XLA compares every pair: 493 ms against 5 ms.
            return super().search(ascending, queries)
        return tf.searchsorted(ascending, queries)

    def count(self, masks: Sequence[Tensor], axes: tuple[int, ...]) -> list[Tensor]:
        if under_xla():
            return super().count(masks, axes)
        return [tf.reduce_sum(tf.cast(mask, "int32"), axes) for mask in masks]

    def block_maxima(self, keys: Tensor) -> Tensor:
        return super().block_maxima(keys) if under_xla() else self.max(keys, axis=2)

    def reduce_together(self, kinds: tuple[str, ...], integers: list[Tensor], axis: int) -> Any:
        reduce = variadic_reduce if under_xla() else super().reduce_together
        return reduce(kinds, integers, axis)

    def top_k(self, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
        if under_xla():
            return super().top_k(keys, k)
        values, columns = keras.ops.top_k(keys, k)
        return values, columns

    def run(
        self,
        function: Callable[..., Any],
        static: Hashable,
        state: list[Tensor],
        tensors: dict[str, Tensor],
        row_axes: int = 0,
    ) -> Any:
        if self._compiles_whole(tensors):
            return run_under_xla(function, static, state, tensors)
        if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
            return function(static, state, tensors)
        shapes = {name: x.shape.as_list() for name, x in tensors.items()}
        for axis in range(row_axes):
            spanning = [shape for shape in shapes.values() if len(shape) > axis]
            # Sizes that disagree stay known, so that they can be refused.
            if len({shape[axis] for shape in spanning}) == 1:
                for shape in spanning:
                    shape[axis] = None
        signature = tuple((name, tuple(shapes[name]), x.dtype) for name, x in tensors.items())
        return _traced_on_reuse(function, static, signature)(state, tensors)

    def _compiles_whole(self, tensors: dict[str, Tensor]) -> bool:
        """One kernel saves a graph 0.05 to 0.3 ms an update, and takes 0.3 s for each shape."""
        if tf.executing_eagerly() or under_xla() or not (tensors and self.on_cpu):
            return False
        return all(x.shape.is_fully_defined() for x in tensors.values())

    def fuses(self, width: int) -> bool:
        return width >= _NARROWEST_FUSED_ROW or under_xla()

    def fused(self, kernel: Callable[..., Any], *tensors: Tensor, **static: Any) -> Any:
        if under_xla() or not self.fuses(tensors[0].shape[-1] or 0):
            return kernel(*tensors, **static)
        return call_under_xla(kernel, *tensors, **static)

    def values(self, variables: Sequence[keras.Variable]) -> list[Tensor]:
        return [tf.convert_to_tensor(variable.value) for variable in variables]

    def read_local(self, variable: keras.Variable) -> np.ndarray:
        return np.asarray(np.sum(_replicas(variable), axis=0, dtype=np.float64))

    def write_local(self, variable: keras.Variable, value: np.ndarray) -> None:
        # Assigning across replicas would divide by their number, and round.
        for index, replica in enumerate(_replicas(variable)):
            replica.assign(np.zeros_like(value) if index else value)

    def read_global(self, variable: keras.Variable) -> np.ndarray:
        value = variable.value
        if not isinstance(value, tf.distribute.DistributedValues):
            return self.read_local(variable)
        strategy, replicas = value.distribute_strategy, iter(_replicas(variable))
        widened = strategy.experimental_distribute_values_from_function(
            lambda _: tf.cast(next(replicas), "float64")
        )
        return np.asarray(strategy.reduce("sum", widened, axis=None))


def _replicas(variable: keras.Variable) -> Sequence[tf.Variable]:
    value = variable.value
    return value.values if isinstance(value, tf.distribute.DistributedValues) else [value]


@functools.lru_cache(maxsize=256)
def _traced_on_reuse(
    function: Callable[..., Any], static: Hashable, signature: tuple[Any, ...]
) -> Callable[..., Any]:
    """Runs op by op once, then as a graph: a trace costs some forty such runs."""
    calls = itertools.count()

    def eager(state: list[Tensor], tensors: dict[str, Tensor]) -> Any:
        return function(static, state, tensors)

    @functools.cache
    def graph(*state_shapes: tuple[int, ...]) -> Any:
        return tf.function(eager, autograph=False).get_concrete_function(
            [tf.TensorSpec(shape) for shape in state_shapes],
            {name: tf.TensorSpec(shape, dtype) for name, shape, dtype in signature},
        )

    def call(state: list[Tensor], tensors: dict[str, Tensor]) -> Any:
        if next(calls) == 0:
            return eager(state, tensors)
        return graph(*(tuple(value.shape) for value in state))(state, tensors)

    return call
