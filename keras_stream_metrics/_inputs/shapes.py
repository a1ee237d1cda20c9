"""Lines tensors up with the rows of a batch, and refuses those that do not fit."""

import math
from collections.abc import Mapping
from typing import Any

from .._backend import Tensor, ops
from .._options import refuse

Shape = tuple[Any, ...]


def agree(first: Shape, second: Shape) -> bool:
    """Whether two shapes may be equal, given sizes that are not yet known."""
    return len(first) == len(second) and all(
        a is None or b is None or a == b for a, b in zip(first, second, strict=True)
    )


def is_float(x: Tensor) -> bool:
    return "float" in ops.dtype(x)


def check_scores(tensors: Mapping[str, Tensor], remedy_for_ids: str) -> None:
    scores = tensors["y_pred"]
    shape = ops.shape(scores)
    if "y_pred_present" in tensors:
        remedy = f"Pad the scores with -inf. {remedy_for_ids}"
        refuse("y_pred", "dense scores", "a ragged or sparse tensor", remedy)
    if len(shape) < 2 or shape[-1] in (0, 1):
        refuse(
            "y_pred",
            "scores `[rows..., classes]` with at least two classes",
            f"shape {shape}",
            "Give a single row a batch axis; for one sigmoid column, use "
            "`StreamingAccuracy(threshold=0.5)`.",
        )
    if shape[-1] is None:
        remedy = "Fix it with `tf.ensure_shape`, or batch with `drop_remainder=True`."
        refuse("y_pred", "scores with a known class count", f"shape {shape}", remedy)
    if not is_float(scores):
        refuse("y_pred", "float scores", f"dtype {ops.dtype(scores)}", remedy_for_ids)


class Rows:
    """The leading axes of a batch, each position of which is scored once."""

    def __init__(self, like: Tensor, axes: int) -> None:
        self.shape = ops.shape(like)[:axes]
        self.sizes = tuple(ops.sizes(like))[:axes]
        self.count = math.prod(self.sizes)

    def flatten(self, x: Tensor) -> Tensor:
        """`[rows..., rest...]` as `[rows, rest...]`."""
        if len(self.shape) == 1 and None not in (self.shape[0], ops.shape(x)[0]):
            return x
        # Naming the row count makes sizes that differ at run time fail, not broadcast.
        return ops.reshape(x, (self.count, *tuple(ops.sizes(x))[len(self.shape) :]))

    def align(self, name: str, x: Tensor) -> Tensor:
        """Gives `x` the rows' rank, lining it up with the leading axes."""
        shape, rank = ops.shape(x), len(self.shape)
        lined_up = all(
            size == 1 or agree((size,), (row,))
            for size, row in zip(shape, self.shape, strict=False)
        )
        if not lined_up or any(size not in (1, None) for size in shape[rank:]):
            refuse(
                name,
                f"a scalar, or shaped like the rows {self.shape} with any axis 1 or left off "
                "the end",
                f"shape {shape}",
                "Give one value to each row.",
            )
        if len(shape) == rank:
            return x
        return ops.reshape(x, (*tuple(ops.sizes(x))[:rank], *[1] * (rank - len(shape))))

    def weights(self, tensors: Mapping[str, Tensor]) -> Tensor | None:
        """The sample weights, aligned, and 0 where a row is masked."""
        weights = tensors.get("sample_weight")
        if weights is not None:
            weights = ops.cast(self.align("sample_weight", weights), "float32")
        for name in ("mask", "rows"):
            if name in tensors:
                weights = keep(weights, ops.cast(self.align(name, tensors[name]), "bool"))
        return weights

    def spread(self, aligned: Tensor) -> Tensor:
        """An aligned tensor as one value for each row, `[rows]`."""
        return self.flatten(ops.broadcast_to(aligned, self.sizes))


def keep(weights: Tensor | None, kept: Tensor) -> Tensor:
    """Masks by selecting, so that a masked NaN weight is harmless."""
    return ops.cast(kept, "float32") if weights is None else ops.where(kept, weights, 0.0)


def is_bad_weight(weights: Tensor) -> Tensor:
    return ~((weights >= 0) & (weights < math.inf))
