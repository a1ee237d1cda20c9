"""Cuts a batch along its first axis, into pieces of few shapes that fit in memory."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._backend import containers
from .._backend.containers import Filled
from .arguments import NAMES, mask_of, unpack
from .embeddings import EmbeddingScores
from .host import roomy_width
from .uneven import Uneven

_DENSE_ELEMENTS, _LISTED_ELEMENTS = 2**24, 2**21
_MOST_ROWS, _MOST_QUERIES = 2**16, 2**13


class Piece(NamedTuple):
    rows: np.ndarray  # Its places on the first axis.
    fresh: np.ndarray  # False for a row that stands in another piece, or twice, to fill this up.
    batch: tuple[Any, ...]  # `y_true`, `y_pred`, `sample_weight` and `exclude`.
    kept: Any  # Which rows count, or `None` for all.
    has_rows: list[bool]  # Whether each argument has an entry for each row, and is not shared.

    def where(self, mask: np.ndarray) -> list[Any]:
        """The arguments for the rows of a mask over their leading axes, on the host."""

        def select(x: Any) -> Any:
            array = containers.to_numpy(x)
            array = array.reshape(array.shape + (1,) * (mask.ndim - array.ndim))
            return np.broadcast_to(array, mask.shape + array.shape[mask.ndim :])[mask]

        pairs = zip(self.batch, self.has_rows, strict=True)
        return [_with_rows(x, select) if has_rows else x for x, has_rows in pairs]


class Pieces:
    """The pieces of `y_true`, `y_pred`, `sample_weight` and `exclude`.

    Attributes:
        shape: That of the rows.
    """

    def __init__(self, batch: tuple[Any, ...], size: int | None, axis: int | None = -1) -> None:
        """`axis` is that of the classes, or `None` if nothing is ranked."""
        self._mask, self._size, ranked = mask_of(batch[1]), size, axis is not None
        y_pred = _held("y_pred", batch[1], 1, ranked)
        shape = _shape(y_pred)
        self.shape = shape[:1]
        if axis is not None and -len(shape) < axis < len(shape) and len(shape) > 1:
            self.shape = (*shape[:axis], *shape[axis:][1:])
        self._held = [
            y_pred if name == "y_pred" else _held(name, x, len(self.shape), ranked)
            for name, x in zip(NAMES, batch, strict=True)
        ]
        self._has_rows = [self._is_cut(*pair) for pair in zip(NAMES, self._held, strict=True)]

    def _is_cut(self, name: str, x: Any) -> bool:
        shape = () if x is None else _shape(x)
        is_mask = isinstance(x, Filled) and "bool" in str(x.values.dtype)
        if name == "exclude" and is_mask and len(shape) == 1:
            return False
        if shape[:1] == self.shape[:1] and shape:
            return True
        if name in ("y_true", "y_pred") or shape[:1] not in ((), (1,)):
            raise ValueError(
                f"`{name}` must have an entry for each of the rows {self.shape} of `y_pred`. "
                f"Received: shape {shape}. Give both the same first axis."
            )
        return False

    def __iter__(self) -> Iterator[Piece]:
        y_pred = self._held[1]
        is_listed = isinstance(y_pred, Uneven) and y_pred.columns is not None
        for rows in self._by_length() if is_listed else [np.arange(self.shape[0])]:
            widths = [self._width(x, rows if cut else None) for x, cut in self._parts()]
            size = self._rows_at_once(widths, len(rows), is_listed)
            for start in range(0, max(len(rows), 1), max(size, 1)):
                # The last piece goes back over some rows, or repeats one, to keep the shape.
                places = np.arange(size) + max(0, min(start, len(rows) - size))
                fresh = (places >= start) & (places < len(rows))
                own = rows[np.minimum(places, len(rows) - 1)]
                index = own if is_listed else slice(own[0], own[-1] + 1) if size else slice(0)
                yield self._piece(own, index, fresh, widths, is_listed)

    def _parts(self) -> Iterator[tuple[Any, bool]]:
        return zip(self._held, self._has_rows, strict=True)

    def _by_length(self) -> list[np.ndarray]:
        """Groups of rows that padding to their longest makes a few times larger at most."""
        lengths = np.max(
            [x.lengths for x, cut in self._parts() if cut and isinstance(x, Uneven)], 0
        )
        shortest = max(2 * lengths.sum(), 2**16) / max(len(lengths), 1)
        levels = np.ceil(np.log2(np.maximum(lengths / shortest, 1)) / 2)
        return [np.flatnonzero(levels == level) for level in np.unique(levels)] or [lengths[:0]]

    def _width(self, x: Any, rows: np.ndarray | None) -> int:
        """The elements for each place on the first axis."""
        if isinstance(x, Uneven):
            return roomy_width(x.lengths if rows is None else x.lengths[rows])
        if x is None or rows is None:
            return 0
        return math.prod((x.values if isinstance(x, Filled) else x.queries).shape[1:])

    def _rows_at_once(self, widths: list[int], count: int, is_listed: bool) -> int:
        if is_listed:
            most = self._size or max(1, min(_LISTED_ELEMENTS // max(widths), _MOST_ROWS))
            return count and min(most, roomy_width(np.array(count)))
        is_embedded = isinstance(self._held[1], EmbeddingScores)
        most_rows = (_MOST_QUERIES if is_embedded else _MOST_ROWS) // (
            math.prod(self.shape[1:]) or 1
        )
        elements = _DENSE_ELEMENTS * (4 if is_embedded else 1)
        most = self._size or max(1, min(elements // max(*widths, 1), most_rows))
        return count and math.ceil(count / math.ceil(count / most))

    def _piece(
        self, rows: np.ndarray, index: Any, fresh: np.ndarray, widths: list[int], is_listed: bool
    ) -> Piece:
        batch = []
        for (x, cut), width in zip(self._parts(), widths, strict=True):
            if isinstance(x, Uneven):
                x = x.padded(rows if cut else np.zeros(1, int), width)
            elif cut:
                x = _with_rows(
                    x, lambda own: (containers.to_numpy(own) if is_listed else own)[index]
                )
            batch.append(x)
        kept = fresh if is_listed or not fresh.all() else None
        if self._mask is not None:
            kept = (containers.to_numpy(self._mask)[rows].T.astype(bool) & fresh).T
        return Piece(rows, fresh, tuple(batch), kept, self._has_rows)


def _with_rows(x: Filled | EmbeddingScores, take: Callable[[Any], Any]) -> Any:
    if isinstance(x, EmbeddingScores):
        x = copy.copy(x)
        x.queries = take(containers.value_of(x.queries))
        return x
    parts = {name: getattr(x, name) for name in ("values", "present", "rows", "columns")}
    return x._replace(**{name: take(part) for name, part in parts.items() if part is not None})


def _held(name: str, x: Any, row_axes: int, ranked: bool) -> Any:
    """In a form whose rows can be taken, with none of them padded yet."""
    if isinstance(x, EmbeddingScores | Uneven) or (x is None and name not in NAMES[:2]):
        return x
    as_lists = ranked and name != "sample_weight"
    uneven = Uneven.of(name, x) if as_lists and row_axes == 1 else None
    return uneven or unpack(name, x, row_axes, as_lists)


def _shape(x: Any) -> tuple[Any, ...]:
    if isinstance(x, Uneven):
        return len(x.lengths), x.width
    return tuple((x.values if isinstance(x, Filled) else x).shape)
