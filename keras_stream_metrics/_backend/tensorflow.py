"""TensorFlow."""

import functools
import itertools
import platform
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.python.framework.config import is_op_determinism_enabled
from tensorflow.python.ops import control_flow_util

from .default import Program, Runtime, Tensor
from .xla import Step, XlaOps, aligned_copy


def _under_xla() -> bool:
    return bool(control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()))


def allows_xla() -> bool:
    """Keras never turns XLA on under op determinism, nor on an Apple GPU."""
    is_apple_gpu = platform.system() == "Darwin" and not _has_only_cpus()
    return not (is_apple_gpu or is_op_determinism_enabled())


def _has_only_cpus() -> bool:
    return all(device.device_type == "CPU" for device in tf.config.list_logical_devices())


class TensorFlowOps(XlaOps):
    bitcast = staticmethod(tf.bitcast)
    is_fused = staticmethod(_under_xla)
    targets_cpu = staticmethod(_has_only_cpus)
    segment_sum = staticmethod(tf.math.unsorted_segment_sum)
    # The Keras versions lose the static shape beside an unknown batch size.
    broadcast_to = staticmethod(tf.broadcast_to)
    reshape = staticmethod(tf.reshape)
    # And these assert, on every call, that the tensor is not empty.
    max = staticmethod(tf.reduce_max)
    min = staticmethod(tf.reduce_min)

    def dtype(self, x: Tensor) -> str:
        return str(x.dtype.name)

    def full(self, shape: Any, value: Any, dtype: str) -> Tensor:
        return tf.fill(shape, tf.constant(value, dtype))

    def moveaxis(self, x: Tensor, source: int, destination: int) -> Tensor:
        order = list(range(x.shape.rank))
        order.insert(destination, order.pop(source))
        return tf.transpose(x, order)

    def take(self, x: Tensor, columns: Tensor) -> Tensor:
        return tf.gather(x, columns, batch_dims=1)

    def look_up(self, table: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return tf.gather(table, indices, axis=axis)

    def mark(self, columns: Tensor, width: Any) -> Tensor:
        rows = self.sizes(columns)[0]
        row = tf.broadcast_to(tf.range(rows)[:, None], tf.shape(columns))
        places = tf.stack([row, tf.maximum(columns, 0)], axis=-1)
        blank = tf.zeros((rows, width), "uint8")
        return tf.tensor_scatter_nd_max(blank, places, tf.cast(columns >= 0, "uint8")) > 0

    def search(self, ascending: Tensor, queries: Tensor) -> Tensor:
        if _under_xla():  # XLA's version compares every pair: 493 ms against 5 ms.
            return super().search(ascending, queries)
        return tf.searchsorted(ascending, queries)

    def product(self, queries: Tensor, items: Tensor, bias: Tensor | None) -> Tensor:
        queries, items = self._product_operands(queries, items)
        if _under_xla():
            scores = _exact_dot(queries, items)
        else:  # Only a process-wide switch turns TF32 off, and float64 is never lowered.
            lowers = tf.test.is_built_with_cuda() and not self.targets_cpu()
            wide = [tf.cast(x, "float64" if lowers else "float32") for x in (queries, items)]
            scores = tf.cast(tf.matmul(*wide, transpose_b=True), "float32")
        return scores if bias is None else scores + bias

    def map(self, function: Callable[[Any], dict[str, Tensor]], count: Any) -> dict[str, Tensor]:
        if tf.executing_eagerly() or (isinstance(count, int) and count == 1):
            return super().map(function, int(count))
        step = tf.function(function, autograph=False).get_concrete_function(
            tf.TensorSpec((), "int32")
        )
        specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, step.structured_outputs)
        results: dict[str, Tensor] = tf.map_fn(
            step, tf.range(count), fn_output_signature=specs, parallel_iterations=1
        )
        return results

    def reduce(self, step: Step, integers: list[Tensor], starts: list[int]) -> Any:
        dtype, shape = integers[0].dtype, integers[0].shape
        typed, reducer = [tf.constant(x, dtype) for x in starts], _reducer(step, len(starts), dtype)
        results = xla.variadic_reduce(integers, typed, [shape.rank - 1], reducer)
        return [tf.ensure_shape(x, shape[:-1]) for x in results]


def _exact_dot(queries: Tensor, items: Tensor) -> Tensor:
    """`tf.matmul` would use TF32 on a GPU."""
    axes = xla_data_pb2.DotDimensionNumbers(
        lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[1]
    )
    exact = xla_data_pb2.PrecisionConfig(operand_precision=["HIGHEST"] * 2)
    scores = xla.dot_general(queries, items, axes, exact, tf.float32, use_v2=True)
    return tf.ensure_shape(scores, (queries.shape[0], items.shape[0]))


@functools.cache
def _reducer(step: Step, count: int, dtype: Any) -> Any:
    function = tf.function(lambda *x: tuple(step(x[:count], x[count:])), autograph=False)
    return function.get_concrete_function(*[tf.TensorSpec((), dtype)] * (2 * count))


class TensorFlowRuntime(Runtime):
    widest_id_dtype = "int64"
    has_float64 = True

    is_eager = staticmethod(tf.executing_eagerly)
    untransformed = staticmethod(tf.autograph.experimental.do_not_convert)

    def is_concrete(self, x: Tensor) -> bool:
        return not tf.is_symbolic_tensor(x)

    def is_on_cpu(self, x: Tensor) -> bool:
        return "CPU" in x.device

    def from_host(self, array: np.ndarray) -> Tensor:
        if array.dtype.kind == "f" and array.nbytes >= 2**20 and tf.executing_eagerly():
            return tf.experimental.dlpack.from_dlpack(aligned_copy(array).__dlpack__())
        return tf.convert_to_tensor(array)

    def compile(self, function: Callable[..., Any], plan: Hashable) -> Program:
        def run(state: list[Tensor], tensors: dict[str, Tensor], layout: Any) -> Any:
            if tf.executing_eagerly() and not tf.config.functions_run_eagerly():
                signature = _signature(tensors, batch_axes=layout[0])
                return _traced_on_reuse(function, plan, layout, signature, allows_xla())(
                    state, tensors
                )
            if not _is_worth_one_kernel(tensors):
                return function(plan, state, tensors, layout)
            return xla_kernel(function, (plan,), (state, tensors), layout=layout)(state, tensors)

        return run

    def as_one_call(self, function: Any, options: Hashable, columns: Any) -> Any:
        def call(*tensors: Tensor) -> Any:
            if _under_xla() or not allows_xla():
                return function(options, *tensors)
            return xla_kernel(function, (options,), tensors)(*tensors)

        return call

    def call_host(self, function: Any, shape: tuple[int, ...], *tensors: Tensor) -> Tensor:
        return tf.ensure_shape(tf.numpy_function(function, tensors, tf.float32), shape)

    def register_container(self, container: Any) -> None:
        container.__tf_flatten__ = lambda x: x.tree_flatten()[::-1]
        container.__tf_unflatten__ = container.tree_unflatten

    def read(self, variables: Sequence[keras.Variable]) -> list[Tensor]:
        if not tf.compat.v1.executing_eagerly_outside_functions():
            raise ValueError(
                "These metrics cannot run in a TensorFlow 1 `Graph`, as they have no update "
                "op for a `Session` to run. Fetch the labels and predictions with "
                "`session.run`, and make and call the metric outside the graph."
            )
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


def _is_worth_one_kernel(tensors: dict[str, Tensor]) -> bool:
    """One XLA kernel saves a graph 0.05 to 0.3 ms an update, and takes 0.3 s for each shape."""
    if (
        tf.executing_eagerly()
        or _under_xla()
        or not (tensors and _has_only_cpus() and allows_xla())
    ):
        return False
    return all(x.shape.is_fully_defined() for x in tensors.values())


def xla_kernel(function: Any, first: tuple[Any, ...], like: Sequence[Any], **last: Any) -> Any:
    """`function(*first, *tensors, **last)` under XLA, for tensors `like` those."""
    specs = tf.nest.map_structure(
        lambda x: x if x is None else tf.TensorSpec(x.shape, x.dtype), like
    )
    # Called directly, it would warn of retracing in a model with five metrics.
    return _xla_function(function, *first, **last).get_concrete_function(*specs)


@functools.lru_cache(maxsize=128)
def _xla_function(function: Any, *first: Hashable, **last: Hashable) -> Any:
    """Kept, so that `fit`, `evaluate` and every replica share what XLA has compiled."""
    return tf.function(lambda *x: function(*first, *x, **last), jit_compile=True, autograph=False)


def _signature(tensors: dict[str, Tensor], batch_axes: int) -> tuple[Any, ...]:
    """Names, shapes and dtypes, with the sizes that vary between batches left unknown."""
    shapes = {name: x.shape.as_list() for name, x in tensors.items()}
    for axis in range(batch_axes):
        spanning = [shape for shape in shapes.values() if len(shape) > axis]
        # Sizes that disagree stay known so that they can be refused, and 1 so that it broadcasts.
        if len(sizes := {shape[axis] for shape in spanning}) == 1 and sizes != {1}:
            for shape in spanning:
                shape[axis] = None
    return tuple((name, tuple(shapes[name]), x.dtype) for name, x in tensors.items())


@functools.lru_cache(maxsize=128)
def _traced_on_reuse(
    function: Callable[..., Any], plan: Hashable, layout: Any, signature: tuple[Any, ...], xla: bool
) -> Callable[..., Any]:
    """Runs op by op once, then as a graph: a trace costs some forty such runs."""
    calls = itertools.count()

    def eager(state: list[Tensor], tensors: dict[str, Tensor]) -> Any:
        return function(plan, state, tensors, layout)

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
