"""Lines tensors up with the rows of a batch, and refuses those that do not fit."""

import math
from typing import Any

from .._backend import Tensor, ops
from .arguments import Layout, Tensors

Shape = tuple[Any, ...]


def agree(first: Shape, second: Shape) -> bool:
    """Whether two shapes may be equal, given sizes that are not yet known."""
    return len(first) == len(second) and all(
        a is None or b is None or a == b for a, b in zip(first, second, strict=True)
    )


def broadcasts(shape: Shape, target: Shape) -> bool:
    """Whether each leading size is 1 or may be the target's."""
    return all(a == 1 or agree((a,), (b,)) for a, b in zip(shape, target, strict=False))


def is_float(x: Tensor) -> bool:
    return "float" in ops.dtype(x)


def with_classes_last(tensors: Tensors, layout: Layout, axis: int) -> Tensors:
    """Moves the class axis of the predictions, and of what has its classes or ids there too."""
    shape = ops.shape(tensors["y_pred"])
    last = len(shape) - 1
    if axis in (-1, last):
        return tensors
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"`axis={axis}` is not an axis of `y_pred`, which has shape {shape}.")
    if layout.widths or "y_pred" in layout.ragged:
        raise ValueError(
            f"`axis={axis}` cannot be applied to a sparse matrix, embeddings or uneven lists. "
            "Transpose the inputs so that the classes come last, and leave `axis` out."
        )
    axis %= len(shape)
    rows, moved = shape[:axis] + shape[axis + 1 :], dict(tensors)
    for name in ("y_pred", "y_true", "exclude"):
        own = ops.shape(tensors[name]) if name in tensors else ()
        if len(own) != len(shape) or name in layout.ragged:
            continue
        fits = broadcasts if name == "exclude" else agree
        on_axis, at_end = fits(own[:axis] + own[axis + 1 :], rows), fits(own[:-1], rows)
        if on_axis and at_end and own[axis] != shape[axis]:
            if None not in (own[axis], own[-1]) and own[axis] == own[-1] > 1:
                raise ValueError(
                    f"`{name}` has shape {own}, so its lists of ids could be on axis {axis} or "
                    "on the last axis. Pad the lists with -1 to another width."
                )
            on_axis = own[axis] is not None and own[axis] >= (own[-1] or 0)
        for key in {name, f"{name}_present"} & tensors.keys() if on_axis else ():
            moved[key] = ops.with_axis_last(tensors[key], axis)
    return moved


class Rows:
    """The leading axes of a batch, each position of which is scored once."""

    def __init__(self, like: Tensor, axes: int) -> None:
        self.shape = ops.shape(like)[:axes]
        self.sizes = tuple(ops.sizes(like))[:axes]
        self.count = math.prod(self.sizes)

    def flatten(self, x: Tensor) -> Tensor:
        """`[rows..., rest...]` as `[rows, rest...]`."""
        if x is None or (len(self.shape) == 1 and None not in (self.shape[0], ops.shape(x)[0])):
            return x
        # Naming the row count makes sizes that differ at run time fail, not broadcast.
        return ops.reshape(x, (self.count, *tuple(ops.sizes(x))[len(self.shape) :]))

    def lists(self, x: Tensor) -> Tensor:
        """As `flatten`, with one value a row as a list of one."""
        if x is None or len(x.shape) > len(self.shape):
            return self.flatten(x)
        return self.flatten(x)[:, None]

    def align(self, name: str, x: Tensor) -> Tensor:
        """Gives `x` the rows' rank, lining it up with the leading axes."""
        shape, rank = ops.shape(x), len(self.shape)
        if not broadcasts(shape, self.shape) or any(size not in (1, None) for size in shape[rank:]):
            raise ValueError(
                f"`{name}` must be a scalar, or shaped like the rows {self.shape}, where any axis "
                f"may be 1 or left off the end. Received: shape {shape}. Give one value to "
                "each row."
            )
        if len(shape) == rank:
            return x
        return ops.reshape(x, (*tuple(ops.sizes(x))[:rank], *[1] * (rank - len(shape))))

    def weights(self, tensors: Tensors) -> Tensor | None:
        """The sample weights, aligned, and 0 where a row is masked."""
        weights = tensors.get("sample_weight")
        if weights is not None:
            weights = ops.cast(self.align("sample_weight", weights), "float32")
        for name in sorted({"mask", "rows"} & tensors.keys()):
            # Masking by selecting makes a masked NaN weight harmless.
            kept = ops.cast(self.align(name, tensors[name]), "bool")
            weights = (
                ops.cast(kept, "float32") if weights is None else ops.where(kept, weights, 0.0)
            )
        return weights

    def spread(self, aligned: Tensor) -> Tensor:
        """A tensor whose leading axes broadcast to the rows, as `[rows, rest...]`."""
        rest = tuple(ops.sizes(aligned))[len(self.shape) :]
        return self.flatten(ops.broadcast_to(aligned, (*self.sizes, *rest)))
