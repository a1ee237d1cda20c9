"""A stable top-k in NumPy, which may use shapes that depend on the data.

The k-th best of any group maxima bounds a row's k-th best key from below, and few keys
reach it. The results are keys and columns, or `None` if ties let too many through.
"""

import math

import numpy as np
import torch

Top = tuple[np.ndarray, np.ndarray]


def by_sorting(keys: np.ndarray, k: int) -> np.ndarray:
    """The first k columns of a stable descending sort, with NaN in front."""
    width = keys.shape[1]
    if keys.dtype == np.float64:
        return width - 1 - np.argsort(keys[:, ::-1], kind="stable")[:, : -k - 1 : -1]
    # NumPy's vectorised sort is not stable, so the column rides in the low word.
    magnitude = np.abs(keys).view(np.int32)
    unique = np.where(keys < 0, magnitude, -magnitude) * np.int64(2**32) + np.arange(width)
    unique.sort()
    return np.asarray(unique[:, :k] & 0xFFFF_FFFF)


def among_keys(keys: np.ndarray, k: int) -> Top | None:
    rows, columns = _reaching(keys, _bound(keys, k))
    if len(rows) > keys.size // 3:
        return None
    return _best(rows, columns, keys[rows, columns], len(keys), k)


def among_blocks(scores: torch.Tensor, maxima: np.ndarray, size: int, k: int) -> Top | None:
    bound, dtype = _bound(maxima, k), torch.from_numpy(maxima).dtype
    rows, blocks = _reaching(maxima, bound)
    if len(rows) > 4 * k * len(maxima):
        return None
    # A view of every run of `size` scores, as selecting rows is the fastest gather.
    (count, width), (row_step, step) = scores.shape, scores.stride()
    runs = scores.as_strided(((count - 1) * row_step + (width - size) * step + 1, size), (1, step))
    starts = torch.from_numpy(rows * row_step + blocks * (size * step))
    keys = runs.index_select(0, starts).to(dtype).numpy()
    taken, offsets = _reaching(keys, bound[rows])
    if len(taken) > 8 * k * len(maxima):
        return None
    leftover = maxima.shape[1] * size
    late = scores[:, leftover:].to(dtype).numpy()
    late_rows, late_offsets = _reaching(late, bound)
    rows = np.concatenate([rows[taken], late_rows])
    columns = np.concatenate([blocks[taken] * size + offsets, leftover + late_offsets])
    keys = np.concatenate([keys[taken, offsets], late[late_rows, late_offsets]])
    order = np.argsort(rows, kind="stable")
    return _best(rows[order], columns[order], keys[order], len(maxima), k)


def _bound(keys: np.ndarray, k: int) -> np.ndarray:
    rows, width = keys.shape
    groups = 32 * math.ceil(k / 12)
    if width >= 3 * groups:
        grouped = keys[:, : width // groups * groups].reshape(rows, -1, groups)
        keys = torch.from_numpy(grouped).amax(1).numpy()
    return np.sort(keys)[:, -k, None]


def _reaching(keys: np.ndarray, bound: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    below = keys < bound
    (places,) = np.logical_not(below, out=below).ravel().nonzero()  # NaN gets through.
    rows = places // (keys.shape[1] or 1)
    return rows, places - rows * keys.shape[1]


def _best(rows: np.ndarray, columns: np.ndarray, keys: np.ndarray, row_count: int, k: int) -> Top:
    """The best k entries of each row, from entries in order of row and column."""
    starts = np.searchsorted(rows, np.arange(row_count + 1))[:, None]
    slots = starts[:-1] + np.arange((starts[1:] - starts[:-1]).max())
    padded = np.where(slots < starts[1:], keys.take(slots, mode="clip"), -math.inf)
    best = starts[:-1] + by_sorting(padded, k)
    return keys.take(best), columns.take(best)
