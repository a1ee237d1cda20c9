"""Queries and items, and each similarity as a plain product plus a bias."""

import math
import weakref
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..._backend import Tensor, ops, runtime


class HostItems(NamedTuple):
    """Items that stay in a host array. The program gets a handle, so it serves any such array."""

    handle: Tensor
    shape: tuple[int, int]

    def at(self, ids: Tensor) -> Tensor:
        return runtime.call_host(HostArrays.read, (*ids.shape, self.shape[1]), self.handle, ids)


class HostArrays:
    """The arrays that handles stand for, while their owners keep them."""

    _by_handle: ClassVar[weakref.WeakValueDictionary[bytes, Any]] = weakref.WeakValueDictionary()

    @classmethod
    def handle_of(cls, array: np.ndarray) -> np.ndarray:
        handle = np.array([id(array)], np.uint64).view(np.int32)
        cls._by_handle[handle.tobytes()] = array
        return handle

    @classmethod
    def read(cls, handle: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return np.asarray(cls._by_handle[handle.tobytes()][ids], np.float32)


class Embeddings(NamedTuple):
    queries: Tensor  # `[rows, width]`
    items: Tensor | HostItems  # `[classes, width]`
    bias: Tensor  # `[classes]`, or `None`.
    similarity: str
    centre: Tensor = None  # Set by `prepared`, for the Euclidean distance.

    def prepared(self) -> "Embeddings":
        """With the queries that `vectors_at` are to be multiplied by."""
        if self.similarity == "dot":
            return self
        queries = ops.cast(self.queries, "float32")
        if self.similarity == "cosine":
            return self._replace(queries=_unit_length(queries))
        # Far from the origin, the product and the squared length would cancel. The median of a
        # few items is near them, and keeps whole numbers whole.
        spread = ops.arange(9) * ((self.items.shape[0] - 1) // 8)
        sample = ops.cast(self._look_up(spread), "float32")
        centre = ops.sort(ops.where(ops.isfinite(sample), sample, 0.0), axis=0)[4]
        return self._replace(queries=2 * (queries - centre), centre=centre)

    def _look_up(self, ids: Tensor) -> Tensor:
        if isinstance(self.items, HostItems):
            return self.items.at(ids)
        return ops.look_up(self.items, ids)

    def at(self, ids: Tensor) -> "Embeddings":
        """With these items alone. One that is out of range scores -inf."""
        inside = ops.clip(ids, 0, self.items.shape[0] - 1)
        bias = 0.0 if self.bias is None else ops.cast(ops.look_up(self.bias, inside), "float32")
        vectors, is_real = self._look_up(inside), ids == inside
        # The item that stands in for it may be an excluded NaN.
        vectors = ops.where(is_real[..., None], vectors, ops.full((), 0, ops.dtype(vectors)))
        return self._replace(items=vectors, bias=ops.where(is_real, bias, -math.inf))

    def span(self, start: int | Tensor, count: int) -> "Embeddings":
        """`at` for consecutive ids, which need no copy if they are known and in range."""
        known = isinstance(start, int) and not isinstance(self.items, HostItems)
        if not known or start + count > self.items.shape[0]:
            return self.at(ops.arange(count) + start)
        bias = None if self.bias is None else ops.cast(self.bias[start : start + count], "float32")
        return self._replace(items=self.items[start : start + count], bias=bias)

    def factors(self) -> tuple[Tensor, Tensor]:
        """Vectors and a bias with which a product gives the scores, less a constant in each row."""
        if self.similarity == "dot":
            return self.items, self.bias
        items = ops.cast(self.items, "float32")
        if self.similarity == "cosine":
            return _unit_length(items), self.bias
        offsets = items - self.centre
        squares = ops.sum(offsets * offsets, axis=-1)
        return offsets, -squares if self.bias is None else self.bias - squares


def _unit_length(vectors: Tensor) -> Tensor:
    """A zero vector stays zero. The first division keeps the squares within float32."""
    largest = ops.max(abs(vectors), axis=-1, keepdims=True)
    vectors = vectors / ops.where(largest == 0, 1.0, largest)
    squares = ops.sum(vectors * vectors, axis=-1, keepdims=True)
    return vectors * ops.where(largest == 0, 1.0, squares**-0.5)
