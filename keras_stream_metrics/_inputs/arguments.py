"""The arguments of one update as plain tensors, ready to enter a compiled function."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np

from .._backend import Tensor, containers, ops
from .._backend.keras_internals import get_keras_mask
from .._options import refuse
from . import host


class Containers(NamedTuple):
    """What the tensors came in, as far as that changes how they are read."""

    ragged: tuple[str, ...] = ()
    matrix_width: int | None = None  # Of labels that were a SciPy matrix.


def to_tensors(
    y_true: Any, y_pred: Any, sample_weight: Any, exclude: Any, ranked: bool
) -> tuple[dict[str, Tensor], Containers]:
    """Converts each argument that was given, under its own name.

    A sparse or ragged one adds `<name>_present`, and a SciPy `y_true` becomes its
    entries beside `y_true_columns`. `mask` and `rows` say which rows exist.
    `ranked` says that ranking metrics alone will read the tensors.
    """
    tensors: dict[str, Tensor] = {}
    ragged: list[str] = []
    matrix_width = None
    if (mask := get_keras_mask(y_pred)) is not None:  # First: any conversion drops it.
        tensors["mask"] = _to_tensor("mask", mask)

    given = {"y_pred": y_pred, "y_true": y_true, "exclude": exclude}
    for name, x in given.items():
        if x is None and name == "exclude":
            continue
        _refuse_structure(name, x)
        row_axes = max(len(tensors["y_pred"].shape) - 1, 1) if name != "y_pred" else 1
        if containers.is_scipy_matrix(x):
            if name == "y_pred":
                refuse(name, "dense", "a SciPy matrix", "Use `toarray()`, or pass retrieved ids.")
            if name == "y_true" and not ranked:
                tensors[name] = _to_tensor(name, x.toarray())
                continue
            columns, values, lengths = host.matrix_rows(x)
            width = host.roomy_width(lengths)
            columns = _to_tensor(name, host.spread(columns, lengths, width, -1))
            if name == "exclude":
                tensors[name] = columns
                ragged.append(name)
            else:
                tensors[name] = _to_tensor(name, host.spread(values, lengths, width, 0))
                tensors["y_true_columns"], matrix_width = columns, x.shape[1]
            continue
        filled = containers.fill(x, row_axes)
        if filled is None and not _is_native(x):
            array = host.to_array(name, x)
            if array is None:
                filled = host.fill_uneven(name, x, row_axes, roomy=ranked)
            x = array
        if filled is None:
            tensors[name] = _to_tensor(name, x)
            continue
        tensors[name] = _to_tensor(name, filled.values)
        tensors[f"{name}_present"] = _to_tensor(name, filled.present)
        if filled.rows is not None and name == "y_true":
            tensors["rows"] = _to_tensor(name, filled.rows)
        if filled.ragged:
            ragged.append(name)

    if sample_weight is not None:
        tensors["sample_weight"] = _to_weights(sample_weight)
    return tensors, Containers(tuple(ragged), matrix_width)


def _refuse_structure(name: str, x: Any) -> None:
    holds_tensors = isinstance(x, tuple) and any(getattr(item, "shape", ()) for item in x)
    if x is None or isinstance(x, Mapping) or holds_tensors:
        refuse(
            name,
            "one tensor",
            "None" if x is None else f"a {type(x).__name__} of tensors",
            "`ksm.pack_labels` puts ids, grades and exclusions into one tensor of labels.",
        )


def _is_native(x: Any) -> bool:
    return ops.is_tensor(x) or isinstance(x, keras.Variable)


def _to_tensor(name: str, x: Any) -> Tensor:
    if _is_native(x):
        tensor = ops.stop_gradient(x.value if isinstance(x, keras.Variable) else x)
        if ops.dtype(tensor).startswith(("string", "complex")):
            _refuse_dtype(name, ops.dtype(tensor))
        return tensor
    array = containers.foreign_to_numpy(x)
    if array.dtype.kind not in "biufV" or array.itemsize > 8:
        _refuse_dtype(name, array.dtype)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    return ops.from_host(host.narrow_integers(name, array))


def _refuse_dtype(name: str, dtype: object) -> None:
    remedy = "Only a `StreamingAccuracy` on its own compares text; map it to ids."
    refuse(name, "booleans or real numbers of up to 64 bits", f"dtype {dtype}", remedy)


def _to_weights(weights: Any) -> Tensor:
    if _is_native(weights) and containers.fill(weights) is None:
        return _to_tensor("sample_weight", weights)
    if (filled := containers.fill(weights)) is not None:
        return _to_tensor("sample_weight", filled.values)
    array = host.to_array("sample_weight", weights)
    if array is None:
        array = host.fill_uneven("sample_weight", weights, 1, roomy=False).values
    if array.dtype.kind in "iuf":
        with np.errstate(over="ignore"):  # An infinite weight is counted as a fault.
            array = array.astype(np.float32, copy=False)
    return _to_tensor("sample_weight", array)
