"""The arguments of one update as plain tensors, ready to enter a compiled function."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from .._backend import Tensor, containers, ops, runtime
from .._backend.containers import Filled
from .._backend.keras_internals import get_keras_mask
from .._kernels.embeddings import HostArrays, is_worth_streaming
from . import host
from .embeddings import EmbeddingScores

NAMES = ("y_true", "y_pred", "sample_weight", "exclude")

# Each argument under its own name. A sparse or ragged one adds `<name>_present`, and one that
# is read as lists of entries adds `<name>_columns`. `mask` and `rows` say which rows exist.
# Beside `items` or an `item_handle`, and perhaps `item_bias`, `y_pred` holds the queries.
type Tensors = Mapping[str, Tensor]


class Layout(NamedTuple):
    """What the tensors came in, as far as that changes how they are read."""

    batch_axes: int = 0  # How many leading axes may change size between batches.
    ragged: tuple[str, ...] = ()
    scipy: tuple[str, ...] = ()
    widths: tuple[tuple[str, int], ...] = ()  # Of the matrices that are not stored whole.
    similarity: str | None = None  # Of embeddings.

    def full_shape(self, tensors: Tensors, name: str) -> tuple[Any, ...]:
        shape, width = ops.shape(tensors[name]), dict(self.widths).get(name)
        return shape if width is None else (*shape[:-1], width)


def to_tensors(
    batch: Sequence[Any], ranked: bool, scored: bool, kept: Any = None
) -> tuple[dict[str, Tensor], Layout]:
    """Converts each of `NAMES` that was given. Unless `ranked`, they keep their shapes.

    `scored` says that `y_pred` holds scores, and `kept` which rows count, in place of a Keras mask.
    """
    given = {"y_pred": batch[1]} | dict(zip(NAMES, batch, strict=True))
    mask = mask_of(batch[1]) if kept is None else kept  # First: any conversion drops it.
    tensors: dict[str, Tensor] = {} if mask is None else {"mask": _to_tensor("mask", mask)}
    layout = Layout(batch_axes=1)
    for name, x in given.items():
        if x is None and name in ("exclude", "sample_weight"):
            continue
        if ranked and name == "y_pred" and isinstance(x, EmbeddingScores):
            tensors |= _embeddings(x)
            widths = (("y_pred", x.items.shape[0]),)
            layout = Layout(len(x.queries.shape) - 1, widths=widths, similarity=x.similarity)
            continue
        filled = unpack(name, x, layout.batch_axes, ranked and name != "sample_weight")
        tensors[name] = _to_tensor(name, filled.values)
        if name == "y_pred":
            layout = Layout(batch_axes=max(len(tensors[name].shape) - 1, 1))
        if ranked and name != "sample_weight" and _is_narrow_float(filled.values):
            _refuse_narrow_ids(name, tensors, layout, scored)
        if filled.present is None or name == "sample_weight":
            continue
        tensors[f"{name}_present"] = _to_tensor(name, filled.present)
        if filled.rows is not None and name == "y_true":
            tensors["rows"] = _to_tensor(name, filled.rows)
        if filled.ragged:
            layout = layout._replace(ragged=(*layout.ragged, name))
        if filled.width is not None:
            tensors[f"{name}_columns"] = _to_tensor(name, filled.columns)
            layout = layout._replace(widths=(*layout.widths, (name, filled.width)))
        if filled.is_matrix:
            layout = layout._replace(scipy=(*layout.scipy, name))
    return tensors, layout


def mask_of(y_pred: Any) -> Any:
    return get_keras_mask(y_pred.queries if isinstance(y_pred, EmbeddingScores) else y_pred)


def _embeddings(scores: EmbeddingScores) -> dict[str, Tensor]:
    parts = {"y_pred": scores.queries, "items": scores.items, "item_bias": scores.bias}
    is_on_host = isinstance(scores.items, np.ndarray) and scores.items.dtype.kind in "biufV"
    tensors = {}
    if is_on_host and is_worth_streaming(scores.items.shape) and runtime.is_eager():
        tensors["item_handle"] = runtime.from_host(HostArrays.handle_of(parts.pop("items")))
    for name, x in parts.items():
        if isinstance(x, np.ndarray) and x.dtype.kind in "biuf" and x.dtype != np.float16:
            x = x.astype(np.float32, copy=False)
        if x is not None:
            tensors[name] = _to_tensor(name, x)
    return tensors


def unpack(name: str, x: Any, row_axes: int, as_lists: bool) -> Filled:
    """One argument as a rectangle. With `as_lists`, its last axis may change width."""
    if containers.is_strided(x):
        return Filled(x)
    if isinstance(x, Filled):
        return x
    _refuse_structure(name, x)
    if containers.is_scipy_matrix(x):
        if not as_lists:
            return Filled(x.toarray())
        return host.list_entries(*host.matrix_rows(name, x), x.shape)._replace(is_matrix=True)
    if (entries := containers.sparse_entries(x)) is not None:
        is_wide = entries.shape[-1] >= containers.NARROWEST_LISTED
        return host.fill_sparse(
            entries, as_lists and is_wide and len(entries.shape) == row_axes + 1
        )
    if (filled := containers.fill(x, row_axes if as_lists else None)) is not None:
        return filled
    if _is_native(x):
        return Filled(x)
    if containers.is_symbolic(x):
        raise ValueError(
            f"`{name}` is a symbolic tensor of a framework that is not Keras's backend, so it "
            "has no value to read. Compute its value first, or set KERAS_BACKEND to match."
        )
    x = host.without_frame(x)
    array = host.to_array(name, x)
    return host.fill_uneven(name, x, row_axes, as_lists) if array is None else Filled(array)


def _refuse_structure(name: str, x: Any) -> None:
    if isinstance(x, EmbeddingScores):
        raise ValueError(
            "`EmbeddingScores` must be the `y_pred` of a metric that reads scores. Pass the "
            "labels first, and give `StreamingAccuracy` `from_scores=True`."
        )
    holds_tensors = type(x) is tuple and any(getattr(item, "shape", ()) for item in x)
    if x is None or isinstance(x, Mapping) or (holds_tensors and name != "sample_weight"):
        received = "None" if x is None else f"a {type(x).__name__} of tensors"
        remedy = {
            "y_pred": "Pass the one output that holds the scores. In `compile`, give each "
            'output its own metrics, as in `metrics={"logits": [...]}`.',
            "y_true": "Pass a list with one entry for each row, in the order of `y_pred`. "
            "`ksm.pack_labels` puts ids, grades and exclusions into one tensor of labels.",
        }.get(name, "Pass a list with one entry for each row, in the order of `y_pred`.")
        raise ValueError(f"`{name}` must be one tensor. Received: {received}. {remedy}")


def _is_native(x: Any) -> bool:
    return runtime.is_tensor(x) or isinstance(x, keras.Variable)


def _to_tensor(name: str, x: Any) -> Tensor:
    if _is_native(x):
        tensor = runtime.detach(containers.value_of(x))
        if ops.dtype(tensor).startswith(("string", "complex")):
            raise _dtype_error(name, ops.dtype(tensor))
        return ops.cast(tensor, "bfloat16") if _is_narrow_float(tensor) else tensor
    array = containers.to_numpy(x)
    if _is_narrow_float(array):
        array = array.astype(np.float32)
    if array.dtype.kind not in "biufV" or array.itemsize > 8:
        raise _dtype_error(name, array.dtype)
    if name == "sample_weight":
        with np.errstate(over="ignore"):  # An infinite weight is counted as a fault.
            array = array.astype(np.float32, copy=False)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    return runtime.from_host(host.narrow_integers(name, array))


def _is_narrow_float(x: Any) -> bool:
    """Few operations take floats of 8 bits or fewer, and most of those floats have no -inf."""
    dtype = str(x.dtype.type if isinstance(x, np.ndarray) else x.dtype)
    return "float8_" in dtype or "float6_" in dtype or "float4_" in dtype


def _refuse_narrow_ids(name: str, tensors: Tensors, layout: Layout, scored: bool) -> None:
    if not scored or ops.shape(tensors[name]) != layout.full_shape(tensors, "y_pred"):
        raise ValueError(
            f"`{name}` holds floats of 8 bits or fewer, which round all but the smallest ids. Keep "
            "ids as integers from the start. If these are grades, cast them to float32."
        )


def _dtype_error(name: str, dtype: object) -> ValueError:
    return ValueError(
        f"`{name}` must hold booleans or real numbers of up to 64 bits. Received: dtype {dtype}. "
        "Only a plain `StreamingAccuracy` compares text; for any other metric, map it to ids."
    )
