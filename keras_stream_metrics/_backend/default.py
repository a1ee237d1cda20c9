"""The operations and the runtime of a backend that has no module of its own."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

type Tensor = Any
type Lazy = Callable[[], Any]
# Takes the state, the tensors of a batch by name, and a tuple of plain values about them.
# The first of those is the number of leading axes whose sizes vary between batches.
type Program = Callable[[list[Tensor], dict[str, Tensor], Any], Any]


class Patch(NamedTuple):
    """A new state that differs from `base` at a few flat indices, to be written in place."""

    base: Tensor
    indices: Tensor
    values: Tensor


class Ops:
    """`keras.ops`, and a few operations that it lacks.

    A backend replaces those that Keras makes slow, or narrows to 32 bits.
    """

    index_dtype = "int32"

    all = staticmethod(keras.ops.all)
    any = staticmethod(keras.ops.any)
    argsort = staticmethod(keras.ops.argsort)
    broadcast_to = staticmethod(keras.ops.broadcast_to)
    clip = staticmethod(keras.ops.clip)
    concatenate = staticmethod(keras.ops.concatenate)
    cond = staticmethod(keras.ops.cond)
    cumprod = staticmethod(keras.ops.cumprod)
    cumsum = staticmethod(keras.ops.cumsum)
    exp = staticmethod(keras.ops.exp)
    expm1 = staticmethod(keras.ops.expm1)
    floor = staticmethod(keras.ops.floor)
    full = staticmethod(keras.ops.full)
    # Not `abs(x) < inf`: a TensorFlow graph turns its negation into `>=`, which misses NaN.
    isfinite = staticmethod(keras.ops.isfinite)
    log1p = staticmethod(keras.ops.log1p)
    log2 = staticmethod(keras.ops.log2)
    max = staticmethod(keras.ops.max)
    maximum = staticmethod(keras.ops.maximum)
    min = staticmethod(keras.ops.min)
    minimum = staticmethod(keras.ops.minimum)
    moveaxis = staticmethod(keras.ops.moveaxis)
    reshape = staticmethod(keras.ops.reshape)
    sizes = staticmethod(keras.ops.shape)  # With a tensor for each size that is unknown.
    sort = staticmethod(keras.ops.sort)
    stack = staticmethod(keras.ops.stack)
    sum = staticmethod(keras.ops.sum)
    unstack = staticmethod(keras.ops.unstack)
    where = staticmethod(keras.ops.where)

    def dtype(self, x: Tensor) -> str:
        return str(keras.backend.standardize_dtype(x.dtype))

    def shape(self, x: Tensor) -> tuple[Any, ...]:
        """The shape known while tracing, with `None` for an unknown size."""
        return tuple(x.shape)

    def constant(self, make: Callable[..., Any], *arguments: Hashable) -> Tensor:
        """The NumPy array `make(*arguments)`, which a backend may keep on its device."""
        return keras.ops.convert_to_tensor(make(*arguments))

    def arange(self, size: Any) -> Tensor:
        return keras.ops.arange(size, dtype=self.index_dtype)

    def with_axis_last(self, x: Tensor, axis: int) -> Tensor:
        """`moveaxis`, for a tensor that is then read row by row."""
        return self.moveaxis(x, axis, len(x.shape) - 1)

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return keras.ops.cast(self.rounded(x), dtype)

    def rounded(self, x: Tensor) -> Tensor:
        """Makes a compiler round a half float that it has just computed in float32.

        Left alone, it does so for some readers and not for others, and a score then outranks
        itself. An operation on the bits, which here turns -0.0 into 0.0, cannot be skipped.
        """
        if self.dtype(x) not in ("float16", "bfloat16"):
            return x
        bits = self.bitcast(x, "int16")
        return self.bitcast(self.where(bits == -(2**15), bits * 0, bits), self.dtype(x))

    def bitcast(self, x: Tensor, dtype: str) -> Tensor:
        return x.view(dtype)

    def sort_keys(self, scores: Tensor) -> Tensor:
        """Values that compare exactly as the scores do."""
        return scores if self.dtype(scores) == "float64" else self.cast(scores, "float32")

    # Indices must be in range: out of range, every backend does something else.

    def take(self, x: Tensor, columns: Tensor) -> Tensor:
        """`x[row, columns[row]]` for each row."""
        return keras.ops.take_along_axis(x, columns, axis=1)

    def look_up(self, table: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return keras.ops.take(table, indices, axis=axis)

    def mark(self, columns: Tensor, width: Any) -> Tensor:
        """A bool `[rows, width]` that is true at `columns`. The column -1 marks nothing."""
        row = self.broadcast_to(self.arange(len(columns))[:, None], columns.shape)
        places = self.reshape(self.stack([row, columns + 1], axis=-1), (-1, 2))
        marks = self.full((len(places),), 1, "int32")
        return keras.ops.scatter(places, marks, (len(columns), width + 1))[:, 1:] > 0

    def segment_sum(self, values: Tensor, ids: Tensor, size: Any) -> Tensor:
        return keras.ops.segment_sum(values, ids, num_segments=size)

    def search(self, ascending: Tensor, queries: Tensor) -> Tensor:
        """How many entries of each sorted row are less than each query, by binary search."""
        width = self.sizes(ascending)[1]

        def halve(_: Any, bounds: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            low, high = bounds
            middle = (low + high) // 2
            less = self.take(ascending, self.minimum(middle, width - 1)) < queries
            low = self.where(less & (low < high), middle + 1, low)
            return low, self.where(less, high, middle)

        low = self.full(self.sizes(queries), 0, dtype="int32")
        steps = width.bit_length() if isinstance(width, int) else 31
        return keras.ops.fori_loop(0, steps, halve, (low, low + width))[0]

    def product(self, queries: Tensor, items: Tensor, bias: Tensor | None) -> Tensor:
        """`queries @ items.T + bias`, multiplied and summed at no less than float32."""
        scores = self.cast(queries, "float32") @ keras.ops.transpose(self.cast(items, "float32"))
        return scores if bias is None else scores + bias

    def row_products(self, queries: Tensor, items: Tensor) -> Tensor:
        """The product of each query with its own `[rows, count, width]` items, all in float32."""
        return self.sum(queries[:, None, :] * items, axis=2)

    def map(self, function: Callable[[Any], dict[str, Tensor]], count: Any) -> dict[str, Tensor]:
        """The results for each index below `count`, stacked, from a loop that is traced once."""
        results = [function(index) for index in range(count)]
        return {name: self.stack([x[name] for x in results]) for name in results[0]}

    def count_shards(self, x: Tensor) -> int:
        """Into how many equal parts `map_shards` cuts the first axis."""
        return 1

    def map_shards(self, function: Any, sharded: Sequence[Tensor], shared: Sequence[Tensor]) -> Any:
        """Like `map` over `function(index, *parts, *shared)`, with each part on its own device."""
        return self.map(lambda index: function(index, *sharded, *shared), 1)

    def is_known_at_most(self, counts: Tensor, limit: int) -> bool:
        """Whether no count passes the limit, if that can be read now at no cost."""
        return False

    def may_branch(self, sorts: bool = False) -> bool:
        """Whether to choose between two ways by a value, to spare work that perhaps `sorts`.

        A branch makes the host wait for an accelerator. Under XLA that is worth it only in place
        of a sort of whole rows, and under torch never.
        """
        return True

    def shortcut(self, applies: Lazy, fast: Lazy, general: Lazy, sorts: bool = False) -> Any:
        """`general()`, or `fast()` where it `applies()` and so gives the same."""
        return self.cond(applies(), fast, general) if self.may_branch(sorts) else general()


class Runtime:
    """How tensors arrive, how a function is compiled, and how variables are read and written."""

    widest_id_dtype = "int32"
    has_float64 = False

    to_numpy = staticmethod(keras.ops.convert_to_numpy)
    detach = staticmethod(keras.ops.stop_gradient)

    def is_tensor(self, x: object) -> bool:
        return not isinstance(x, np.ndarray | np.generic) and bool(keras.ops.is_tensor(x))

    def is_concrete(self, x: Tensor) -> bool:
        """Whether the values can be read now, as they cannot while tracing."""
        return True

    def is_eager(self) -> bool:
        """Whether no graph is being built. JAX tells that by its tracers alone."""
        return True

    def is_on_cpu(self, x: Tensor) -> bool:
        return True

    def from_host(self, array: np.ndarray) -> Tensor:
        """An argument for a compiled function, in the array's own dtype."""
        return keras.ops.convert_to_tensor(array, array.dtype.name)

    def from_table(self, table: np.ndarray) -> Tensor:
        """As `from_host`, for an array that never changes and so may stay on the device."""
        return self.from_host(table)

    def compile(self, function: Callable[..., Any], plan: Hashable) -> Program:
        """The pure `function(plan, state, tensors, layout)`, compiled where that pays."""
        # NumPy would warn of the 0/0 of an empty row.
        return np.errstate(all="ignore")(functools.partial(function, plan))

    def as_one_call(self, function: Any, options: Hashable, columns: Any) -> Any:
        """`function(options, *tensors)`, which loops, in the form that suits the compiler.

        It returns a dict of `[rows, width]` tensors, and `columns` has the width and dtype of each.
        """
        return functools.partial(function, options)

    def call_host(self, function: Any, shape: tuple[int, ...], *tensors: Tensor) -> Tensor:
        """The float32 result of a NumPy function, from inside a program."""
        return self.from_host(function(*map(self.to_numpy, tensors)))

    def register_container(self, container: type) -> None:
        """Lets compiled functions take a class that has `tree_flatten` and `tree_unflatten`."""

    def finished(self, outputs: Any) -> Any:
        """Waits for a program that reads a host array, which its owner may then change or free."""
        return outputs

    def settled(self, state: list[Tensor]) -> list[Tensor]:
        """A program's new state as plain tensors, which another program can take."""
        return state

    def untransformed(self, function: Any) -> Any:
        """Keeps a tracer from rewriting the source of `function` and its callees."""
        return function

    def read(self, variables: Sequence[keras.Variable]) -> list[Tensor]:
        return [variable.value for variable in variables]

    def assign(self, variables: Sequence[keras.Variable], values: Sequence[Tensor]) -> None:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    def snapshot(self, variables: Sequence[keras.Variable]) -> list[Tensor]:
        """The values of the variables, safe from a later assignment."""
        return self.read(variables)

    def read_local(self, variable: keras.Variable) -> np.ndarray:
        """The sum over this process's replicas, in float64."""
        return np.asarray(self.to_numpy(variable.value), np.float64)

    def write_local(self, variable: keras.Variable, value: np.ndarray) -> None:
        variable.assign(value)

    def read_global(self, variable: keras.Variable) -> np.ndarray:
        """The sum over every process, each of which must make this call."""
        return self.read_local(variable)
