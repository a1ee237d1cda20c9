"""What a rank is worth, at one rank or summed over a span of them."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import Tensor, ops
from .._state.words import from_float64, unit_of

# From float32 ranks, which start at 1. `None` is worth 1 at every rank.
type Discount = Callable[[Tensor], Tensor] | None


class Cutoffs(NamedTuple):
    k: Tensor  # Float32 `[cutoffs, 1]`, or `[1, rows]` for a cutoff in each row.
    known: tuple[tuple[float], ...] | None  # The same values, unless they depend on the batch.


def reciprocal(ranks: Tensor) -> Tensor:
    return 1 / ranks


def linear(ranks: Tensor) -> Tensor:
    return ranks


def logarithmic(ranks: Tensor) -> Tensor:
    return 1 / ops.log2(ranks + 1)


# The discounts that NumPy can compute, so that their tables are constants.
_ON_HOST: dict[Discount, Callable[[np.ndarray], np.ndarray]] = {
    None: np.ones_like,
    reciprocal: np.reciprocal,
    logarithmic: lambda ranks: 1 / np.log2(ranks + 1),
}
_DEEPEST_CONSTANT = 2**10


def first_ranks(count: int | Tensor) -> Tensor:
    """`[1, count]`: the ranks from 1."""
    if isinstance(count, int) and count <= _DEEPEST_CONSTANT:
        return ops.constant(np.arange, 1, count + 1, 1, "float32")[None]
    return ops.cast(ops.arange(count)[None] + 1, "float32")


def within_cutoff(ranks: Tensor, discount: Discount, k: Tensor) -> Tensor:
    """`[cutoffs, rows, slots]`: the discount at each rank, and 0 past the cutoff."""
    counted = ranks <= k[:, :, None]
    if discount is None:
        return ops.cast(counted, "float32")
    return ops.where(counted, discount(ranks), 0.0)


def leading_within_cutoff(count: int | Tensor, discount: Discount, cutoffs: Cutoffs) -> Tensor:
    """`within_cutoff` for the first `count` ranks."""
    if (
        isinstance(count, int)
        and count <= _DEEPEST_CONSTANT
        and cutoffs.known
        and discount in _ON_HOST
    ):
        return ops.constant(_leading_on_host, count, discount, cutoffs.known)
    return within_cutoff(first_ranks(count), discount, cutoffs.k)


def _leading_on_host(
    count: int, discount: Discount, cutoffs: tuple[tuple[float], ...]
) -> np.ndarray:
    ranks = np.arange(1.0, count + 1)
    return (_ON_HOST[discount](ranks) * (ranks <= np.array(cutoffs)[:, None])).astype(np.float32)


def summed_between(start: Tensor, stop: Tensor, discount: Discount, depth: int) -> Tensor:
    """The sum of the discount over the ranks after `start`, up to and with `stop`.

    Its prefix sums are kept in two words. In one, the discount of a deep rank would drown.
    """
    if discount is linear:
        return ops.cast(stop - start, "float32") * (ops.cast(start + stop + 1, "float32") / 2)
    if discount in _ON_HOST:
        table = ops.constant(_prefix_sums_on_host, discount, int(depth))
    else:
        values = ops.cast(discount(first_ranks(depth)), "float32")  # type: ignore[misc]
        unit = unit_of(values) * 2.0**7  # Whole units then add up exactly in float32.
        coarse = ops.floor(values / unit) * unit
        parts = ops.concatenate([coarse, values - coarse], axis=0)
        table = ops.cumsum(ops.concatenate([0 * parts[:, :1], parts], axis=1), axis=1)
    return ops.sum(ops.look_up(table, stop, 1) - ops.look_up(table, start, 1), axis=0)


@functools.lru_cache(maxsize=4)
def _prefix_sums_on_host(discount: Discount, depth: int) -> np.ndarray:
    values = _ON_HOST[discount](np.arange(1.0, depth + 1))
    return from_float64(np.concatenate([[0.0], np.cumsum(values)]))
