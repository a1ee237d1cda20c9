"""Rows of different lengths on the host, of which any can be taken as a padded rectangle."""

import dataclasses
import functools
from typing import Any

import numpy as np

from .._backend import containers
from .._backend.containers import Filled
from . import host


@dataclasses.dataclass(frozen=True)
class Uneven:
    """Entries end to end. With `columns` they are a sparse matrix, and otherwise lists."""

    values: np.ndarray
    lengths: np.ndarray
    columns: np.ndarray | None = None  # Rising within each row.
    width: int | None = None

    @classmethod
    def of(cls, name: str, x: Any) -> Uneven | None:
        """A SciPy matrix, uneven lists or a ragged tensor. `None` for anything else."""
        if containers.is_scipy_matrix(x):
            columns, values, lengths = host.matrix_rows(name, x, keep_zeros=name == "y_pred")
            return cls(values, lengths, columns, x.shape[1])
        if containers.is_ragged(x) and not containers.is_symbolic(x):
            values, present = map(containers.to_numpy, containers.fill(x)[:2])  # type: ignore[index]
            return cls(values[present], present.sum(axis=1)) if present.ndim == 2 else None
        if host.is_uneven(x := host.without_frame(x)):
            return cls(*host.flatten_rows(name, x))
        return None

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    def as_matrix(self, width: int) -> Uneven:
        """With each entry's place in its list as its column."""
        columns = np.arange(len(self.values)) - np.repeat(self.starts, self.lengths)
        return Uneven(self.values, self.lengths, columns.astype(np.int32), width)

    def padded(self, rows: np.ndarray, width: int) -> Filled:
        lengths = self.lengths[rows]
        offsets = np.repeat(self.starts[rows] - (np.cumsum(lengths) - lengths), lengths)
        places = np.arange(len(offsets)) + offsets
        values = host.spread(self.values[places], lengths, width, np.zeros((), self.values.dtype))
        if self.columns is None:
            present = host.spread(
                np.ones((len(places), *values.shape[2:]), bool), lengths, width, 0
            )
            return Filled(values, present, ragged=True)
        columns = host.spread(self.columns[places], lengths, width, -1)
        return Filled(values, columns >= 0, columns=columns, width=self.width, is_matrix=True)
