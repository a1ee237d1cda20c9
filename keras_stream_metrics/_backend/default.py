"""Every primitive that the library uses, written in `keras.ops`."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import keras
import numpy as np

Tensor: TypeAlias = Any

# For each key dtype: the float it encodes, its magnitude bits, the key of +inf.
_KEY_LAYOUT = {
    "int32": ("float32", 2**31 - 1, 0x7F80_0000),
    "int64": ("float64", 2**63 - 1, 0x7FF0_0000_0000_0000),
}


def identity_of(kind: str, dtype: str) -> np.ndarray:
    """The integer from which a "sum", "max" or "min" starts."""
    limits = np.iinfo(dtype)
    return np.array({"sum": 0, "max": limits.min, "min": limits.max}[kind], dtype)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    """A copy that JAX and TensorFlow take as it is. Their own takes five times as long."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    return copy


class KerasOps:
    """The portable default. A backend overrides what is measured to pay."""

    # Costs that `_ranking/strategy.py` weighs.
    block_sizes: tuple[int, ...] = (256, 128, 64, 32, 16, 8, 4)
    narrowest_blocked_row = 256
    has_row_loops = False

    index_dtype = "int32"
    widest_id_dtype = "int32"
    has_float64 = False
    on_cpu = False  # Whether XLA compiles for a CPU.
    may_shard_rows = False  # Whether one tensor may span several devices.

    all = staticmethod(keras.ops.all)
    any = staticmethod(keras.ops.any)
    argsort = staticmethod(keras.ops.argsort)
    broadcast_to = staticmethod(keras.ops.broadcast_to)
    clip = staticmethod(keras.ops.clip)
    concatenate = staticmethod(keras.ops.concatenate)
    cumprod = staticmethod(keras.ops.cumprod)
    cumsum = staticmethod(keras.ops.cumsum)
    expm1 = staticmethod(keras.ops.expm1)
    floor = staticmethod(keras.ops.floor)
    full = staticmethod(keras.ops.full)
    log2 = staticmethod(keras.ops.log2)
    max = staticmethod(keras.ops.max)
    maximum = staticmethod(keras.ops.maximum)
    min = staticmethod(keras.ops.min)
    minimum = staticmethod(keras.ops.minimum)
    reshape = staticmethod(keras.ops.reshape)
    sizes = staticmethod(keras.ops.shape)
    sort = staticmethod(keras.ops.sort)
    stack = staticmethod(keras.ops.stack)
    stop_gradient = staticmethod(keras.ops.stop_gradient)
    sum = staticmethod(keras.ops.sum)
    to_numpy = staticmethod(keras.ops.convert_to_numpy)
    unstack = staticmethod(keras.ops.unstack)
    where = staticmethod(keras.ops.where)

    # Tensors

    def dtype(self, x: Tensor) -> str:
        return str(keras.backend.standardize_dtype(x.dtype))

    def shape(self, x: Tensor) -> tuple[Any, ...]:
        """The shape known while tracing, with `None` for an unknown size."""
        return tuple(x.shape)

    def is_tensor(self, x: object) -> bool:
        return bool(keras.ops.is_tensor(x))

    def is_concrete(self, x: Tensor) -> bool:
        """Whether the values can be read now, as they cannot while tracing."""
        return True

    def from_host(self, array: np.ndarray) -> Tensor:
        """An argument for `run`, keeping the array's dtype."""
        return keras.ops.convert_to_tensor(array)

    def constant(self, values: Any, dtype: str) -> Tensor:
        return keras.ops.convert_to_tensor(values, dtype)

    def arange(self, size: Any) -> Tensor:
        return keras.ops.arange(size, dtype=self.index_dtype)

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
        return keras.ops.view(x, dtype)

    # Indexing. Indices are in range: out of range, every backend differs.

    def take(self, x: Tensor, columns: Tensor) -> Tensor:
        """`x[row, columns[row]]` for each row."""
        return keras.ops.take_along_axis(x, columns, axis=1)

    def look_up(self, table: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return keras.ops.take(table, indices, axis=axis)

    def mark(self, columns: Tensor, width: Any) -> Tensor:
        """A bool `[rows, width]` that is true at `columns`; -1 marks nothing."""
        rows = self.sizes(columns)[0]
        row = self.broadcast_to(self.arange(rows)[:, None], self.sizes(columns))
        places = self.stack([row, self.maximum(columns, 0)], axis=-1)
        marks = self.reshape(self.cast(columns >= 0, "int32"), (-1,))
        places = self.reshape(places, (-1, 2))
        return keras.ops.scatter(places, marks, (rows, width)) > 0

    def as_mask(self, marks: Tensor, width: Any) -> Tensor:
        """From either a mask or columns."""
        return marks if self.dtype(marks) == "bool" else self.mark(marks, width)

    def scatter_add(self, indices: Tensor, values: Tensor, size: int) -> Tensor:
        return keras.ops.segment_sum(values, indices, num_segments=size)

    def put(self, table: Tensor, indices: Tensor, values: Tensor) -> Tensor:
        """State with `values` at flat `indices`, for `run` to return and nothing to read."""
        flat = keras.ops.scatter_update(self.reshape(table, (-1,)), indices[:, None], values)
        return self.reshape(flat, self.shape(table))

    def among(self, queries: Tensor, ids: Tensor) -> Tensor:
        """Whether each query is one of its row's few ids, by a one-hot mask."""
        return self.any(queries[:, :, None] == ids[:, None, :], axis=2)

    def search(self, ascending: Tensor, queries: Tensor) -> Tensor:
        """How many entries of each sorted row are less than each query."""
        width = self.sizes(ascending)[1]

        def halve(bounds: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            low, high = bounds
            middle = (low + high) // 2
            less = self.take(ascending, self.minimum(middle, width - 1)) < queries
            low = self.where(less & (low < high), middle + 1, low)
            return low, self.where(less, high, middle)

        low = self.full(self.sizes(queries), 0, dtype="int32")
        steps = width.bit_length() if isinstance(width, int) else 31
        return self.repeat(steps, halve, (low, low + width))[0]

    # Reductions in one read

    def reduce_together(self, kinds: tuple[str, ...], integers: list[Tensor], axis: int) -> Any:
        """The "sum", "max" or "min" of each of several tensors of one shape and dtype.

        XLA fuses a reduction of several operands with what computes them, and vectorises it
        along the axis. A lone operand of over 32 elements is stored first: 26 ms against 3.
        """
        return [getattr(self, kind)(x, axis=axis) for kind, x in zip(kinds, integers, strict=True)]

    def count(self, masks: Sequence[Tensor], axes: tuple[int, ...]) -> list[Tensor]:
        """The number of true entries of each mask, all of one shape."""
        # A lone mask gets a companion, which must be used.
        operands = [*masks, ~masks[0]] if len(masks) == 1 else masks
        integers = [self.cast(mask, "int32") for mask in operands]
        counts = self.reduce_together(("sum",) * len(integers), integers, axes[-1])
        if len(masks) == 1:
            counts = [self.where(counts[1] >= 0, counts[0], 0)]
        # One axis first, as a reduction to a scalar runs on one thread.
        return [self.sum(count, axis=axes[:-1]) if axes[:-1] else count for count in counts]

    def block_maxima(self, keys: Tensor) -> Tensor:
        """Of `[rows, blocks, size]` keys. With a companion, 0.9 ms against 3.3 at a size of 32."""
        if (keys.shape[2] or 0) < 32:
            return self.max(keys, axis=2)
        return self.maximum(*self.reduce_together(("max", "min"), [keys, keys], 2))

    def bounds(self, floats: Tensor) -> list[Tensor]:
        """Each row's minimum and maximum. The maximum is NaN if any entry is."""
        keys = self.keys(floats)
        return [self._floats_of(x) for x in self.reduce_together(("min", "max"), [keys, keys], 1)]

    def mask_pair(self, test: Callable[[Any, Any], Any], x: Tensor) -> Any:
        """The two masks of `test(x, floor)`, which must suit a single number as well."""
        return test(x, self.floor)

    # Order

    def keys(self, scores: Tensor) -> Tensor:
        """Values that order as the scores do, with one zero and NaN on top.

        They are integers because XLA's float maximum drops NaN, its top-k parts
        -0.0 from 0.0, and its comparisons flush subnormal numbers to zero.
        """
        dtype = self.dtype(scores)
        if dtype in _KEY_LAYOUT:
            return scores
        key_dtype = "int64" if dtype == "float64" else "int32"
        float_dtype, magnitude_bits, infinity = _KEY_LAYOUT[key_dtype]
        bits = self.bitcast(self.cast(scores, float_dtype), key_dtype)
        magnitude = bits & magnitude_bits
        # As integers, the negative numbers come first, up to -inf. NaNs of that sign follow.
        return self.where(bits <= infinity + ~magnitude_bits, -magnitude, magnitude)

    def _floats_of(self, keys: Tensor) -> Tensor:
        float_dtype, magnitude_bits, _ = _KEY_LAYOUT[self.dtype(keys)]
        return self.bitcast(self.where(keys < 0, -keys | ~magnitude_bits, keys), float_dtype)

    def is_nan(self, keys: Tensor) -> Tensor:
        return keys > _KEY_LAYOUT[self.dtype(keys)][2]

    def outranks(self, keys: Tensor, pivot: Tensor, wins_tie: Tensor) -> Tensor:
        return keys > pivot - self.cast(wins_tie, self.dtype(keys))

    def demote(self, keys: Tensor, mask: Tensor) -> Tensor:
        """Gives the masked keys that of -inf, unless they are NaN."""
        lowest = -_KEY_LAYOUT[self.dtype(keys)][2]
        return self.where(mask & ~self.is_nan(keys), lowest, keys)

    def top_k(self, keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The k largest keys of each row and their columns, lower column first."""
        # XLA has a top-k for float32 alone, and sorts the row for other dtypes.
        floats, width = self._floats_of(keys), self.shape(keys)[1]
        if self.dtype(floats) == "float32" or width is None or width <= 8 * k:
            values, columns = self.float_top_k(floats, k)
            return self.keys(values), columns
        rounded, first = self.float_top_k(self.cast(floats, "float32"), k + 1)
        columns = self.shortcut(
            self.all(rounded[:, :-1] > rounded[:, 1:]),
            lambda: first[:, :k],
            lambda: self.float_top_k(floats, k)[1],
        )
        return self.take(keys, columns), columns

    def float_top_k(self, floats: Tensor, k: int) -> tuple[Tensor, Tensor]:
        values, columns = keras.ops.top_k(floats, k)
        return values, self.cast(columns, "int32")

    # Loops over each row, for a backend that `has_row_loops`. They read the scores once, in
    # their own dtype, and leave out what is `excluded`: a mask, columns as for `mark`, or `None`.

    def select(self, scores: Tensor, excluded: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The top k and their columns. NaN comes first, and an excluded score counts as -inf."""
        raise NotImplementedError

    def count_around(
        self, scores: Tensor, excluded: Tensor, pivots: Tensor, limits: Tensor
    ) -> Tensor:
        """`[3, rows, pivots]`: 1 for a NaN, the higher scores, the equal ones before `limits`.

        Nothing is counted for a pivot whose limit is negative.
        """
        raise NotImplementedError

    # Control flow

    def shortcut(self, applies: Tensor, fast: Callable[[], Any], general: Callable[[], Any]) -> Any:
        """`general()`, or `fast()` where it `applies` and so gives the same."""
        return keras.ops.cond(applies, fast, general)

    def repeat(self, times: int, step: Callable[[Any], Any], state: Any) -> Any:
        return keras.ops.fori_loop(0, times, lambda _, state: step(state), state)

    # Execution

    def run(
        self,
        function: Callable[..., Any],
        static: Hashable,
        state: list[Tensor],
        tensors: dict[str, Tensor],
        row_axes: int = 0,
    ) -> Any:
        """Calls the pure `function(static, state, tensors)`, compiled if that pays.

        The first `row_axes` axes of `tensors` are those that vary between batches. Outside a
        stateless scope, a `put` may change `state` itself once `function` has returned.
        """
        return function(static, state, tensors)

    def sealed(self, update: Callable[..., Any], static: Hashable) -> Callable[..., Any]:
        """`update`, for `run` with this `static` alone, in a form that need not be traced."""
        return update

    def fuses(self, width: int) -> bool:
        """Whether `fused` turns many operations on rows this wide into a single pass."""
        return True

    def fused(self, kernel: Callable[..., Any], *tensors: Tensor, **static: Any) -> Any:
        """Calls a kernel on a wide matrix, under a compiler if none is active."""
        return kernel(*tensors, **static)

    def scan(self, kernel: Callable[..., Any], *tensors: Tensor, **static: Any) -> Any:
        """As `fused`, for a row-by-row kernel whose temporaries are full-sized."""
        return self.fused(kernel, *tensors, **static)

    def untransformed(self, function: Any) -> Any:
        """Keeps a tracer from rewriting the source of `function` and its callees."""
        return function

    # State

    def values(self, variables: Sequence[keras.Variable]) -> list[Tensor]:
        return [variable.value for variable in variables]

    def assign(self, variables: Sequence[keras.Variable], values: Sequence[Tensor]) -> None:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    def read_local(self, variable: keras.Variable) -> np.ndarray:
        """The sum over this process's replicas, in float64."""
        return np.asarray(self.to_numpy(variable.value), np.float64)

    def write_local(self, variable: keras.Variable, value: np.ndarray) -> None:
        variable.assign(value)

    def read_global(self, variable: keras.Variable) -> np.ndarray:
        """The sum over every process, each of which must make this call."""
        return self.read_local(variable)
