"""Queries and items, on the device or the host, and the parts of them that a tile needs."""

import math
import weakref
from collections.abc import Callable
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
    # `similarity.py` sets these two.
    centre: Tensor = None
    scale: Tensor = None
    similarity: str = "dot"

    def at(self, ids: Tensor) -> Embeddings:
        """With these items alone. For an id out of range, the nearest stands in."""
        ids = ops.clip(ids, 0, self.items.shape[0] - 1)
        return self._with_items(
            lambda x: x.at(ids) if isinstance(x, HostItems) else ops.look_up(x, ids)
        )

    def padded_at(self, ids: Tensor) -> Embeddings:
        """As `at`, but an id out of range scores -inf."""
        found, is_real = self.at(ids), (ids >= 0) & (ids < self.items.shape[0])
        bias = 0.0 if found.bias is None else ops.cast(found.bias, "float32")
        # The item that stands in may be an excluded NaN.
        return self._replace(
            items=ops.where(is_real[:, None], found.items, ops.full((), 0, ops.dtype(found.items))),
            bias=ops.where(is_real, bias, -math.inf),
            scale=None if found.scale is None else ops.where(is_real, found.scale, 0.0),
        )

    def span(self, start: int | Tensor, count: int) -> Embeddings:
        """`padded_at` for consecutive ids, which need no copy if they are known and in range."""
        known = isinstance(start, int) and not isinstance(self.items, HostItems)
        if known and start + count <= self.items.shape[0]:
            return self._with_items(lambda x: x[start : start + count])
        return self.padded_at(ops.arange(count) + start)

    def _with_items(self, take: Callable[[Any], Tensor]) -> Embeddings:
        parts = {name: getattr(self, name) for name in ("items", "bias", "scale")}
        return self._replace(**{name: take(x) for name, x in parts.items() if x is not None})

    def factors(self) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of the `ops.product` that gives the scores."""
        items = self.centred_items()
        items = items if self.scale is None else ops.cast(items, "float32") * self.scale[:, None]
        return self.queries, items, self.bias

    def centred_items(self) -> Tensor:
        return self.items if self.centre is None else ops.cast(self.items, "float32") - self.centre
