"""Overrides for JAX."""

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
from jax.experimental import multihost_utils
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

from .default import KerasOps, Tensor, aligned_copy, identity_of

_STEPS = {"sum": jnp.add, "max": jnp.maximum, "min": jnp.minimum}


class JaxOps(KerasOps):
    bitcast = staticmethod(jax.lax.bitcast_convert_type)
    # Keras narrows these to 32 bits, even where a call keeps float64.
    concatenate = staticmethod(jnp.concatenate)
    maximum = staticmethod(jnp.maximum)
    minimum = staticmethod(jnp.minimum)
    where = staticmethod(jnp.where)

    @property
    def has_float64(self) -> bool:  # type: ignore[override]
        return bool(jax.config.jax_enable_x64)

    @property
    def widest_id_dtype(self) -> str:  # type: ignore[override]
        return "int64" if self.has_float64 else "int32"

    @property
    def may_shard_rows(self) -> bool:  # type: ignore[override]
        return bool(jax.device_count() > 1)

    @property
    def on_cpu(self) -> bool:  # type: ignore[override]
        return bool(jax.default_backend() == "cpu")

    def is_concrete(self, x: Tensor) -> bool:
        return not isinstance(x, jax.core.Tracer)

    def from_host(self, array: np.ndarray) -> Tensor:
        # JAX reads an argument after the call has returned, when it may have been refilled.
        return aligned_copy(array)

    def take(self, x: Tensor, columns: Tensor) -> Tensor:
        return jnp.take_along_axis(x, columns, axis=1, mode="promise_in_bounds")

    def mark(self, columns: Tensor, width: Any) -> Tensor:
        # A scatter for each row keeps sharded rows on their devices.
        def mark_row(row: Tensor) -> Tensor:
            places = jnp.where(row < 0, width, row)
            return jnp.zeros(width, bool).at[places].set(True, mode="drop")

        return jax.vmap(mark_row)(columns)

    def sort(self, x: Tensor, axis: int) -> Tensor:
        return jnp.sort(x, axis=axis, stable=False)

    def reduce_together(self, kinds: tuple[str, ...], integers: list[Tensor], axis: int) -> Any:
        def step(left: Any, right: Any) -> list[Tensor]:
            return [_STEPS[kind](a, b) for kind, a, b in zip(kinds, left, right, strict=True)]

        starts = [identity_of(kind, self.dtype(integers[0])) for kind in kinds]
        return jax.lax.reduce(integers, starts, step, [axis])

    def float_top_k(self, floats: Tensor, k: int) -> tuple[Tensor, Tensor]:
        if not self.may_shard_rows:
            return super().float_top_k(floats, k)
        values, columns = _row_sharded_top_k(k)(floats)
        return values, columns

    def run(
        self,
        function: Callable[..., Any],
        static: Hashable,
        state: list[Tensor],
        tensors: dict[str, Tensor],
        row_axes: int = 0,
    ) -> Any:
        # Rounding NumPy's float64 would invent ties. This scope is thread-local.
        keep_float64 = (
            any(x.dtype == np.float64 for x in tensors.values())
            and all(map(self.is_concrete, [*state, *tensors.values()]))
            and jax.default_backend() != "tpu"
        )
        with jax.enable_x64(True) if keep_float64 else contextlib.nullcontext():
            return _jit(function, static)(state, tensors)

    def read_global(self, variable: keras.Variable) -> np.ndarray:
        value = variable.value
        if not value.is_fully_addressable:  # A global array holds the global sums.
            return np.asarray(value.addressable_data(0), np.float64)
        copies = multihost_utils.process_allgather(np.asarray(value))
        return np.asarray(np.sum(copies, axis=0, dtype=np.float64))


@functools.lru_cache(maxsize=256)
def _jit(function: Callable[..., Any], static: Hashable) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        bound = functools.partial(function, static)
        for leaf in jax.tree.leaves(arguments):
            mesh = jax.typeof(leaf).sharding.mesh
            if mesh.explicit_axes:  # Leave the layout of each step to the compiler.
                replicated = NamedSharding(mesh, PartitionSpec())
                return jax.sharding.auto_axes(bound, out_sharding=replicated)(*arguments)
        return bound(*arguments)

    return jax.jit(call)


@functools.cache
def _row_sharded_top_k(k: int) -> Callable[[Tensor], Any]:
    """`lax.top_k` on each device's own rows; left alone, XLA gathers them all."""

    def top_k(floats: Tensor) -> Any:
        return tuple(jax.lax.top_k(floats, k))

    def partition(mesh: Any, operands: Any, results: Any) -> Any:
        by_row = NamedSharding(mesh, PartitionSpec(*operands[0].sharding.spec[:1]))
        return mesh, top_k, (by_row, by_row), (by_row,)

    sharded = custom_partitioning(top_k)
    sharded.def_partition(
        partition=partition,
        sharding_rule="rows width -> rows k, rows k",
        need_replication_factors=("width", "k"),
    )
    return jax.custom_batching.sequential_vmap(sharded)
