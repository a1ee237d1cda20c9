"""The XLA kernels, called from a TensorFlow graph that XLA does not compile as a whole."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._backend import Tensor
from .._backend.tensorflow import allows_xla, xla_kernel
from . import portable, xla
from .interface import Counts, Exclusion, TopK
from .tails import summing_tails
from .xla import add_rows, find_repeats, match, segment_add, summarize_ids, tile_size
from .xla.reductions import ops

# Below this width XLA, which compiles anew for each batch size, has little to save.
_NARROWEST_FUSED_ROW = 256
_POWERS_OF_16 = 16 ** np.arange(8, dtype=np.int64)


def top_k(scores: Tensor, excluded: Exclusion, k: int, ties: bool) -> TopK:
    return _call("top_k", (scores, excluded), k=k, ties=ties)


def count_ahead(
    scores: Tensor, excluded: Exclusion, pivots: Tensor, ids: Tensor, k: int, ties: bool
) -> Counts:
    return _call("count_ahead", (scores, excluded, pivots, ids), k=k, ties=ties)


def block_peaks(scores: Tensor, excluded: Exclusion, size: int) -> Any:
    return (xla if ops.is_fused() or ops.targets_cpu() else portable).block_peaks(
        scores, excluded, size
    )


def counting_limit(classes: int, k: int, ties: bool) -> int:
    """Op by op, one label is cheaper than any selection, and a few than a sort."""
    if ops.is_fused() or _is_worth_xla(classes):
        return xla.counting_limit(classes, k, ties)
    return max(1, min(32, k // 100))


def summarize_grades(grades: Tensor, excluded: Exclusion, min_grade: float) -> Any:
    return _call("summarize_grades", (grades, excluded), min_grade=min_grade)


sum_tail = summing_tails(summarize_grades)


def sum_elements(
    predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor, ignored: int | None
) -> Any:
    return _call("sum_elements", (predictions, labels, right, weights), ignored=ignored)


def _is_worth_xla(width: int | None) -> bool:
    return (width or 0) >= _NARROWEST_FUSED_ROW and allows_xla()


def _call(name: str, arguments: Sequence[Any], **options: Any) -> Any:
    """Calls a kernel that works row by row, under XLA if its first argument is wide."""
    flat = tf.nest.flatten(arguments)
    tensors = [x for x in flat if x is not None]
    kernel = getattr(xla, name)
    if not (ops.is_fused() or allows_xla() or ops.targets_cpu()) and _suits_portable(
        name, tensors, options
    ):
        return getattr(portable, name)(*arguments, **options)
    if ops.is_fused() or not _is_worth_xla(tensors[0].shape[1]):
        return kernel(*arguments, **options)
    compiled = xla_kernel(kernel, (), arguments, **options)

    def call(parts: Sequence[Tensor]) -> Any:
        given = iter(parts)
        filled = [x if x is None else next(given) for x in flat]
        return compiled(*tf.nest.pack_sequence_as(tuple(arguments), filled))

    if tensors[0].shape[0] is None and {x.shape[0] for x in tensors} <= {None, 1}:
        return _in_round_pieces(call, tensors)
    return call(tensors)


def _suits_portable(name: str, tensors: list[Tensor], options: dict[str, Any]) -> bool:
    """Without XLA, TensorFlow would compute the int32 sort keys of a GPU's scores on the host."""
    return tensors[0].shape[1] is not None and (name != "top_k" or options["k"] <= 256)


def _in_round_pieces(kernel: Callable[..., Any], tensors: Sequence[Tensor]) -> Any:
    """Runs the kernel on a piece for each hexadecimal digit of the row count.

    XLA takes 0.2 s for each new size, and sequences of any length would bring hundreds.
    A flat slice of 16 rows is aligned, so it is not copied.
    """
    rows = tf.shape(tensors[0], "int64")[0]

    def piece(start: Tensor) -> tuple[Tensor, Any]:
        left = rows - start
        rounded = left // _POWERS_OF_16 * _POWERS_OF_16
        size = tf.reduce_min(tf.where(rounded > 0, rounded, left))

        def part(x: Tensor) -> Tensor:
            if x.shape[0] == 1:
                return x
            shape = tf.shape(x, "int64")
            step = tf.reduce_prod(shape[1:])
            # Naming the row count makes sizes that differ at run time fail.
            flat = tf.reshape(x, [rows * step])[start * step : (start + size) * step]
            return tf.ensure_shape(tf.reshape(flat, tf.concat([[size], shape[1:]], 0)), x.shape)

        return start + size, kernel([part(x) for x in tensors])

    def present(outputs: Any) -> list[Tensor]:
        return [x for x in tf.nest.flatten(outputs) if x is not None]

    def extend(start: Tensor, done: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        stop, more = piece(start)
        return stop, [tf.concat(pair, 0) for pair in zip(done, present(more), strict=True)]

    stop, first = piece(tf.constant(0, "int64"))
    shapes = (tf.TensorShape(()), [tf.TensorShape([None, *x.shape[1:]]) for x in present(first)])
    _, whole = tf.while_loop(lambda start, _: start < rows, extend, (stop, present(first)), shapes)
    outputs = iter(whole)
    return tf.nest.map_structure(lambda x: x if x is None else next(outputs), first)
