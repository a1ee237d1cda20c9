"""JAX."""

import contextlib
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec
from keras.src.backend.common.stateless_scope import in_stateless_scope

from .default import Program, Runtime, Tensor
from .xla import Step, XlaOps, aligned_copy


class JaxOps(XlaOps):
    bitcast = staticmethod(jax.lax.bitcast_convert_type)
    # Keras narrows these to 32 bits, even where a call keeps float64.
    concatenate = staticmethod(jnp.concatenate)
    maximum = staticmethod(jnp.maximum)
    minimum = staticmethod(jnp.minimum)
    where = staticmethod(jnp.where)

    def shape(self, x: Tensor) -> tuple[Any, ...]:
        return tuple(size if isinstance(size, int) else None for size in x.shape)

    def take(self, x: Tensor, columns: Tensor) -> Tensor:
        return jnp.take_along_axis(x, columns, axis=1, mode="promise_in_bounds")

    def look_up(self, table: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return jnp.take(table, indices, axis, mode="clip")  # The default checks every element.

    def mark(self, columns: Tensor, width: Any) -> Tensor:
        # A scatter for each row keeps sharded rows on their devices.
        def mark_row(row: Tensor) -> Tensor:
            places = jnp.where(row < 0, width, row)
            return jnp.zeros(width, bool).at[places].set(True, mode="drop")

        return jax.vmap(mark_row)(columns)

    def sort(self, x: Tensor, axis: int) -> Tensor:
        return jnp.sort(x, axis=axis, stable=False)

    def if_floats_compare_exactly(self, then: Callable[[], Any], general: Callable[[], Any]) -> Any:
        if self.targets_cpu():  # This spares tracing both.
            return general()
        return jax.lax.platform_dependent(cuda=then, default=general)

    def reduce(self, step: Step, integers: list[Tensor], starts: list[int]) -> Any:
        typed = [np.array(start, integers[0].dtype) for start in starts]
        return jax.lax.reduce(integers, typed, step, [integers[0].ndim - 1])

    def product(self, queries: Tensor, items: Tensor, bias: Tensor | None) -> Tensor:
        queries, items = self._product_operands(queries, items)
        scores = jnp.matmul(queries, items.T, precision="highest", preferred_element_type="float32")
        return scores if bias is None else scores + bias

    def map(self, function: Callable[[Any], dict[str, Tensor]], count: Any) -> dict[str, Tensor]:
        if count == 1:
            return super().map(function, count)
        results: dict[str, Tensor] = jax.lax.map(function, self.arange(count))
        return results

    def count_shards(self, x: Tensor) -> int:
        return math.prod(_axes_that_divide(x).values())

    def map_shards(self, function: Any, sharded: Sequence[Tensor], shared: Sequence[Tensor]) -> Any:
        if not (axes := tuple(_axes_that_divide(sharded[0]))):
            return super().map_shards(function, sharded, shared)

        def on_device(parts: Any, shared: Any) -> Any:
            return self.map(lambda _: function(jax.lax.axis_index(axes), *parts, *shared), 1)

        mesh, split = jax.typeof(sharded[0]).sharding.mesh, PartitionSpec(axes)
        specs = {"in_specs": (split, PartitionSpec()), "out_specs": split}
        found = jax.shard_map(on_device, mesh=mesh, check_vma=False, **specs)(sharded, shared)
        return jax.lax.with_sharding_constraint(found, NamedSharding(mesh, PartitionSpec()))

    def targets_cpu(self) -> bool:
        return bool(jax.default_backend() == "cpu")

    def may_shard_rows(self) -> bool:
        return bool(jax.device_count() > 1)


def _axes_that_divide(x: Tensor) -> dict[str, int]:
    """Axes of its mesh to spread the rows of `x` over.

    A tracer does not say how it is sharded. The model's axis is a mesh's last, so that goes
    first: cutting those shards further, or cutting a replicated array, moves no data.
    """
    mesh, rows, axes = jax.typeof(x).sharding.mesh, x.shape[0], {}
    for name in reversed(() if mesh.manual_axes else mesh.axis_names):
        if mesh.shape[name] > 1 and rows % mesh.shape[name] == 0:
            axes[name], rows = mesh.shape[name], rows // mesh.shape[name]
    return axes


class JaxRuntime(Runtime):
    finished = staticmethod(jax.block_until_ready)

    @property
    def has_float64(self) -> bool:  # type: ignore[override]
        return bool(jax.config.jax_enable_x64)

    @property
    def widest_id_dtype(self) -> str:  # type: ignore[override]
        return "int64" if self.has_float64 else "int32"

    def detach(self, x: Tensor) -> Tensor:
        return x if self.is_concrete(x) else jax.lax.stop_gradient(x)

    def is_concrete(self, x: Tensor) -> bool:
        return not isinstance(x, jax.core.Tracer)

    def is_on_cpu(self, x: Tensor) -> bool:
        return all(device.platform == "cpu" for device in x.devices())

    def from_host(self, array: np.ndarray) -> Tensor:
        # JAX reads an argument after the call has returned, when it may have been refilled.
        return aligned_copy(array)

    def compile(self, function: Callable[..., Any], plan: Hashable) -> Program:
        def run(state: list[Tensor], tensors: dict[str, Tensor], layout: Any) -> Any:
            if tensors and jax.process_count() > 1 and all(map(self._is_local, tensors.values())):
                state = [_share_of_this_process(x) if self.is_concrete(x) else x for x in state]
            # Rounding NumPy's float64 would invent ties. This scope is thread-local.
            keep_float64 = (
                any(x.dtype == np.float64 for x in tensors.values())
                and all(map(self.is_concrete, [*state, *tensors.values()]))
                and jax.default_backend() != "tpu"
            )
            shapes = tuple((x.shape, x.dtype) for x in tensors.values())
            with jax.enable_x64(True) if keep_float64 else contextlib.nullcontext():
                return _jit(function, plan, layout, shapes)(state, tensors)

        return run

    def call_host(self, function: Any, shape: tuple[int, ...], *tensors: Tensor) -> Tensor:
        result = jax.ShapeDtypeStruct(shape, "float32")
        return jax.pure_callback(lambda *x: function(*map(np.asarray, x)), result, *tensors)

    def register_container(self, container: type) -> None:
        jax.tree_util.register_pytree_node_class(container)

    def _is_local(self, x: Tensor) -> bool:
        return self.is_concrete(x) and getattr(x, "is_fully_addressable", True)

    def assign(self, variables: Sequence[keras.Variable], values: Sequence[Tensor]) -> None:
        for variable, value in zip(variables, values, strict=True):
            if jax.process_count() > 1 and self._is_local(value) and not in_stateless_scope():
                # Under a distribution, Keras would take these sums for those of every process.
                variable._value = jnp.asarray(value)
            else:
                variable.assign(value)

    def write_local(self, variable: keras.Variable, value: np.ndarray) -> None:
        self.assign([variable], [value])

    def read_global(self, variable: keras.Variable) -> np.ndarray:
        value = variable.value
        if not value.is_fully_addressable:  # A global array holds the global sums.
            return np.asarray(value.addressable_data(0), np.float64)
        copies = multihost_utils.process_allgather(np.asarray(value))
        return np.asarray(np.sum(copies, axis=0, dtype=np.float64))


def _share_of_this_process(sums: Tensor) -> Tensor:
    """Global sums, before this process adds rows of its own. The first process keeps them."""
    if getattr(sums, "is_fully_addressable", True):
        return sums
    return np.asarray(sums.addressable_data(0)) * np.float32(jax.process_index() == 0)


@functools.lru_cache(maxsize=128)
def _jit(function: Callable[..., Any], plan: Hashable, layout: Any, shapes: Any) -> Any:
    """A function for each shape, as JAX frees machine code only along with its function."""

    def run(state: list[Tensor], tensors: dict[str, Tensor]) -> Any:
        # Whatever the caller has set for their own code, ours broadcasts as NumPy does.
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return function(plan, state, tensors, layout)

    def run_on_any_mesh(*arguments: Any) -> Any:
        for leaf in jax.tree.leaves(arguments):
            mesh = jax.typeof(leaf).sharding.mesh
            if mesh.explicit_axes:  # Leave the layout of each step to the compiler.
                replicated = NamedSharding(mesh, PartitionSpec())
                return jax.sharding.auto_axes(run, out_sharding=replicated)(*arguments)
        return run(*arguments)

    return jax.jit(run_on_any_mesh)
