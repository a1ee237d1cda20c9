"""Which keys are the top k, without their order, by counting alone."""

from collections.abc import Callable

import numpy as np

from .._backend import Tensor, ops


def best_set(keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k-th best of each row's integer keys, and the columns of the top k in rising order."""
    width = keys.shape[1]
    columns = ops.cast(ops.arange(width), "int32")

    def count(mask: Tensor) -> Tensor:
        return ops.count([mask], (1,))[0][:, None]

    def filled(value: int, dtype: str) -> Tensor:
        return ops.full((ops.sizes(keys)[0], 1), value, dtype)

    # Not the keys' own range: XLA would merge that reduction with the one that made them.
    dtype = ops.dtype(keys)
    limits = np.iinfo(dtype)
    lowest, highest = filled(limits.min, dtype), filled(limits.max, dtype)
    last = _largest(lambda key: count(keys >= key) >= k, lowest, highest, limits.bits)

    def chosen(stop: Tensor) -> Tensor:
        return ops.outranks(keys, last, columns < stop)

    zero = filled(0, "int32")
    stop = _largest(lambda stop: count(chosen(stop)) <= k, zero, zero + width, width.bit_length())
    taken = ops.cumsum(ops.cast(chosen(stop), "int32"), axis=1)
    return last, ops.search(taken, zero + columns[:k] + 1)


def _largest(holds: Callable[[Tensor], Tensor], low: Tensor, high: Tensor, steps: int) -> Tensor:
    """The largest integer up to `high` at which `holds` is still true, as it is at `low`."""

    def halve(bounds: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        low, high = bounds
        middle = low // 2 + high // 2 + ((low | high) & 1)  # Rounded up, with no overflow.
        held = holds(middle)
        return ops.where(held, middle, low), ops.where(held, high, middle - 1)

    return ops.repeat(steps, halve, (low, high))[0]
