"""The top k of integer keys by comparing and reducing alone, which XLA vectorises."""

from .._backend import Tensor, ops


def top_k(keys: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """As `ops.top_k`. For a k above 1 it compares all pairs, so the rows must be narrow."""
    width = keys.shape[1]
    columns = ops.cast(ops.arange(width), "int32")
    if k == 1:
        best = ops.block_maxima(keys[:, None, :])
        return best, -ops.block_maxima(ops.where(keys == best, -columns, -width)[:, None, :])
    ahead = ops.outranks(keys[:, None, :], keys[:, :, None], columns < columns[:, None])
    (ranks,) = ops.count([ahead], (2,))
    found = ops.block_maxima(ops.where(ranks[:, None, :] == columns[:k, None], columns, 0))
    return ops.take(keys, found), found
