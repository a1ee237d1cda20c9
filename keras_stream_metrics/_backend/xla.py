"""What JAX and TensorFlow share, as XLA compiles both."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .default import Ops, Tensor

# The sort key of +inf. That of -inf is its negative, and NaN's is higher.
INFINITY_KEY = {"int32": 0x7F80_0000, "int64": 0x7FF0_0000_0000_0000}
# Joins two partial results, each a scalar for every tensor.
type Step = Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]


class XlaOps(Ops):
    """Adds the operations that the XLA kernels need, and that each backend spells its own way."""

    def sort_keys(self, scores: Tensor) -> Tensor:
        """Integers in the order of the scores, with one zero, and NaN on top.

        XLA's float maximum drops NaN, its top-k tells -0.0 from 0.0, and its comparisons
        take subnormal numbers for zero.
        """
        dtype = self.dtype(scores)
        if dtype in INFINITY_KEY:
            return scores
        width = "64" if dtype == "float64" else "32"
        bits = self.bitcast(self.cast(scores, f"float{width}"), f"int{width}")
        sign = -(2 ** (int(width) - 1))
        magnitude = bits & ~sign
        # As integers, the negative numbers come first, up to -inf. NaNs of that sign follow.
        return self.where(bits <= INFINITY_KEY[f"int{width}"] + sign, -magnitude, magnitude)

    def from_sort_keys(self, keys: Tensor) -> Tensor:
        width = self.dtype(keys)[-2:]
        sign = -(2 ** (int(width) - 1))
        return self.bitcast(self.where(keys < 0, -keys | sign, keys), f"float{width}")

    def may_branch(self, sorts: bool = False) -> bool:
        return sorts or self.targets_cpu()

    def if_floats_compare_exactly(self, then: Callable[[], Any], general: Callable[[], Any]) -> Any:
        """Only an NVIDIA GPU is known to tell subnormal numbers from zero."""
        return general()

    def reduce(self, step: Step, integers: list[Tensor], starts: list[int]) -> Any:
        """Reduces the last axis of several tensors of one shape and dtype together."""
        raise NotImplementedError

    def is_fused(self) -> bool:
        """Whether XLA compiles the operations that are being traced."""
        return True

    def targets_cpu(self) -> bool:
        raise NotImplementedError

    def _product_operands(self, queries: Tensor, items: Tensor) -> list[Tensor]:
        """An accelerator multiplies half floats exactly, and far faster than float32."""
        same_half = self.dtype(queries) == self.dtype(items) and self.dtype(items).endswith("16")
        if same_half and self.is_fused() and not self.targets_cpu():
            return [queries, items]
        return [self.cast(x, "float32") for x in (queries, items)]

    def may_shard_rows(self) -> bool:
        """Whether one tensor may span several devices."""
        return False


def aligned_copy(array: np.ndarray) -> np.ndarray:
    """A copy that JAX and TensorFlow take as it is. Their own takes five times as long."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    return copy
