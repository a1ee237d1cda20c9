"""Evidence that lists of ids are really something else: padded with 0, grades, or a mask.

Each function gives `[rows]` counts under the names in `SUSPICIONS`, which weighs them.
"""

from typing import Any

import numpy as np

from .._backend import Tensor, ops
from .._kernels import IdSummary

_NARROWEST_WIDE_LIST = 8


def in_lists(summary: IdSummary) -> dict[str, Tensor]:
    """Zeros in runs at either end of their list are padding, or empty cells."""
    return {"zeros": summary.zeros, "zeros_in_end_runs": summary.zeros_in_end_runs}


def in_matrix(
    summary: IdSummary, width: Any, columns: Tensor, classes: int | None, floats: bool
) -> dict[str, Tensor]:
    """Signs of dense labels. A sparse tensor of that `width` has its entries at `columns`."""
    zeros, is_wide = summary.zeros, width is not None and width >= _NARROWEST_WIDE_LIST
    evidence: dict[str, Tensor] = {}
    if is_wide:
        entries = ops.broadcast_to(ops.constant(np.float32, int(width)), ops.sizes(zeros))
        evidence |= {"zeros_in_wide_lists": zeros, "entries_in_wide_lists": entries}
    if floats and classes is not None and width == classes + 1:
        evidence["one_too_wide"] = zeros >= 0
    if classes == 2:  # Then every list holds only 0s and 1s.
        return evidence
    # A list of the ids 0 and 1 has no need of a third place, nor of padding before them.
    if columns is not None:
        misplaced = ops.max(columns, axis=1) > 1
    elif is_wide or floats or (width or 0) > (classes or _NARROWEST_WIDE_LIST):
        misplaced = summary.last_place > 2
    else:
        misplaced = zeros > 1
    return evidence | {"multi_hot_ids": misplaced, "id_above_1": summary.highest > 1}


def in_exclude(
    ids: Tensor, lowest: Tensor, width: Any, classes: int | None, zero_pads: bool
) -> dict[str, Tensor]:
    """Exclusions are long, so only their extremes and their ends are read."""
    evidence: dict[str, Tensor] = {}
    if (width or 0) >= (3 if width == classes else _NARROWEST_WIDE_LIST):
        highest = ops.max(ids, axis=1)
        evidence |= {"exclude_like_mask": highest == 1, "exclude_unlike_mask": highest > 1}
        if ops.shape(ids)[1] == width:  # Unlike a sparse mask, a dense one has no padding.
            evidence["exclude_unlike_mask"] |= lowest < 0
    if (ops.shape(ids)[1] or 0) >= 3 and not zero_pads:
        start, end = ids[:, :3] == 0, ids[:, -3:] == 0
        evidence["exclude_ends_in_zeros"] = ops.all(start, axis=1) | ops.all(end, axis=1)
        evidence["exclude_ends_in_zero"] = start[:, 0] | end[:, -1]
    return evidence
