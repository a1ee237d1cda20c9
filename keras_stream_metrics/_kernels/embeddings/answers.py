"""What one pass over the items finds, in a form that merges across parts of the items."""

import math
from typing import NamedTuple

from ..._backend import Tensor, ops
from ..choice import kernels_for
from ..interface import NOTHING, Exclusion

# Each is `[rows, columns]`:
# - "has_nan".
# - "values" and "ids" of the top k, in falling order. With ties, "spill" counts the further
#   items that equal the k-th, and "listed" is each label's score, rounded as the values are.
# - "own" is each label's score as it was counted. "higher" and "equal" count the items around it
#   for averaged ties, and "ahead" for ties by index.
type Answers = dict[str, Tensor]


class Questions(NamedTuple):
    depth: int  # Of the top k, or 0 for none.
    ties: bool  # Whether the top k must say which of its scores tie.
    counted: tuple[bool, ...]  # Count ahead of each label with ties averaged, by index, or both.

    def columns(self, labels: int) -> dict[str, tuple[int, str]]:
        """The width and dtype of each answer."""
        found = {"has_nan": (1, "bool")}
        if self.depth:
            found |= {"values": (self.depth, "float32"), "ids": (self.depth, ops.index_dtype)}
        if self.depth and self.ties:
            found |= {"spill": (1, ops.index_dtype), "listed": (labels, "float32")}
        for ties in self.counted:
            found["own"] = labels, "float32"
            found |= dict.fromkeys(count_names(ties), (labels, ops.index_dtype))
        return found


def count_names(ties: bool) -> tuple[str, ...]:
    return ("higher", "equal") if ties else ("ahead",)


def best_of(scores: Tensor, excluded: Exclusion, questions: Questions) -> Answers:
    """The top k, with columns for ids."""
    depth = min(questions.depth, scores.shape[1])
    top = kernels_for(scores).top_k(scores, excluded, depth, questions.ties)
    ids = ops.cast(ops.maximum(top.ids, 0), ops.index_dtype)
    values = ops.where(top.ids >= 0, ops.take(scores, ids), -math.inf)
    found = {"values": values, "ids": ids, "has_nan": top.has_nan[:, None]}
    if questions.ties:
        found["spill"] = ops.cast(top.ahead[:, -1:] + top.tied[:, -1:], ops.index_dtype) - depth
    return found


def side_by_side(stacked: Tensor) -> Tensor:
    """`[parts, rows, columns]` as `[rows, parts * columns]`."""
    parts, rows, columns = ops.sizes(stacked)
    return ops.reshape(ops.moveaxis(stacked, 0, 1), (rows, parts * columns))


def merged(parts: Answers, questions: Questions) -> Answers:
    """From answers with a first axis over parts of the items, in order of id."""
    if next(iter(parts.values())).shape[0] == 1:
        return {name: x[0] for name, x in parts.items()}
    found = {}
    if "values" in parts:
        found = best_of(side_by_side(parts["values"]), NOTHING, questions)
        found["ids"] = ops.take(side_by_side(parts["ids"]), found["ids"])
    if "spill" in parts:
        reaches_last = parts["values"][:, :, -1:] == found["values"][:, -1:]
        found["spill"] += ops.sum(ops.where(reaches_last, parts["spill"], 0), axis=0)
    rules = {"has_nan": ops.any, "own": ops.max, "listed": ops.max}
    for name in parts.keys() - {"values", "ids", "spill"}:
        found[name] = rules.get(name, ops.sum)(parts[name], axis=0)
    return dict(sorted(found.items()))
