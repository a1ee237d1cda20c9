"""Sparse and ragged tensors of every framework, whichever backend is active.

A framework is looked up among the loaded modules: if the caller holds one of its
tensors it is there, and nothing else needs importing.
"""

import sys
from typing import Any, NamedTuple

import keras
import ml_dtypes
import numpy as np

# From this width, a sparse tensor is read as lists of its entries and is not made dense.
NARROWEST_LISTED = 1024


class Filled(NamedTuple):
    """A container as a rectangle, with zeros where it has no entry."""

    values: Any
    present: Any = None
    ragged: bool = False
    rows: Any = None  # Which rows exist, where a ragged tensor is uneven above its rows.
    # For a sparse tensor read as lists: each entry's column or -1, and the full width.
    columns: Any = None
    width: int | None = None
    is_matrix: bool = False  # Its entries are values by class, and never ids.


class Entries(NamedTuple):
    """A sparse tensor on the host."""

    indices: np.ndarray  # `[entries, axes]`
    values: np.ndarray
    shape: tuple[int, ...]


def _is_instance(x: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(x, getattr(sys.modules[module], name))


def is_strided(x: Any) -> bool:
    """Whether it is an ordinary torch tensor, the one case in which a few microseconds matter."""
    torch = sys.modules.get("torch")
    return bool(torch and type(x) is torch.Tensor and x.layout is torch.strided and not x.is_nested)


def is_scipy_matrix(x: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


def is_ragged(x: Any) -> bool:
    is_nested = _is_instance(x, "torch", "Tensor") and x.is_nested
    return is_nested or _is_instance(x, "tensorflow", "RaggedTensor")


def value_of(x: Any) -> Any:
    return x.value if isinstance(x, keras.Variable) else x


def sparse_entries(x: Any) -> Entries | None:
    """The entries of a sparse tensor whose values can be read now; `None` for any other."""
    tf = sys.modules.get("tensorflow")
    if tf and isinstance(x, tf.SparseTensor | tf.compat.v1.SparseTensorValue):
        if any(map(tf.is_symbolic_tensor, (x.indices, x.values, x.dense_shape))):
            return None
        shape = tuple(np.asarray(x.dense_shape).tolist())
        indices = np.asarray(x.indices, np.int64).reshape(-1, len(shape))
        return Entries(indices, np.asarray(x.values), shape)
    if _is_instance(x, "torch", "Tensor") and "sparse" in str(x.layout):
        coo = x.to_sparse_coo().coalesce()
        if not coo.dense_dim():
            return Entries(to_numpy(coo.indices().T), to_numpy(coo.values()), tuple(x.shape))
    if _is_instance(x, "jax.experimental.sparse", "JAXSparse"):
        if _is_instance(x.data, "jax.core", "Tracer"):
            return None
        bcoo = x.to_bcoo() if hasattr(x, "to_bcoo") else x
        if not bcoo.n_batch and not bcoo.n_dense:
            stored = (np.asarray(bcoo.indices) < x.shape).all(axis=1)
            return Entries(np.asarray(bcoo.indices)[stored], np.asarray(bcoo.data)[stored], x.shape)
    return None


def fill(x: Any, row_axes: int | None = None) -> Filled | None:
    """Fills a sparse or ragged tensor in its own framework; `None` for any other."""
    if _is_instance(x, "tensorflow", "SparseTensor"):
        return _fill_sparse_tensor(x, row_axes)
    if _is_instance(x, "tensorflow", "RaggedTensor"):
        tf = sys.modules["tensorflow"]
        rows = None
        if row_axes is not None and None in x.shape.as_list()[1:row_axes]:
            lengths = x.row_lengths(row_axes) if x.shape.rank > row_axes else x
            rows = tf.ones_like(lengths, "bool").to_tensor()
        return Filled(x.to_tensor(), tf.ones_like(x, "bool").to_tensor(), True, rows)
    if _is_instance(x, "jax.experimental.sparse", "JAXSparse"):
        bcoo = x.to_bcoo() if hasattr(x, "to_bcoo") else x
        marks = type(bcoo)((np.ones(bcoo.data.shape, "int32"), bcoo.indices), shape=x.shape)
        return Filled(bcoo.todense(), marks.todense() > 0)
    if _is_instance(x, "torch", "Tensor"):
        torch = sys.modules["torch"]
        if x.is_nested:
            rows = x.unbind()
            pad = torch.nn.utils.rnn.pad_sequence
            marks = [torch.ones_like(row, dtype=torch.bool) for row in rows]
            return Filled(pad(rows, batch_first=True), pad(marks, batch_first=True), True)
        if x.layout != torch.strided:
            coo = x.to_sparse_coo().coalesce()
            present = torch.zeros(x.shape, dtype=torch.bool, device=x.device)
            present[tuple(coo.indices())] = True
            return Filled(coo.to_dense(), present)
    return None


def _fill_sparse_tensor(x: Any, row_axes: int | None) -> Filled:
    tf = sys.modules["tensorflow"]
    if row_axes == 1 and x.shape.rank == 2 and (x.shape[1] or 0) >= NARROWEST_LISTED:
        ordered = tf.sparse.reorder(x)
        row, column = tf.unstack(ordered.indices, axis=1)
        values, columns = (
            tf.RaggedTensor.from_value_rowids(entries, row, x.dense_shape[0]).to_tensor()
            for entries in (ordered.values, tf.cast(column + 1, "int32"))
        )
        return Filled(values, columns > 0, columns=columns - 1, width=x.shape[1])
    values, present = (
        tf.ensure_shape(tf.sparse.to_dense(sparse, validate_indices=False), x.shape)
        for sparse in (x, x.with_values(tf.ones_like(x.values, "bool")))
    )
    return Filled(values, present)


def to_numpy(x: Any) -> np.ndarray:
    """Any array-like on the host, a tensor of an inactive framework included."""
    if _is_instance(x, "torch", "Tensor"):
        x = x.detach().cpu()
        torch = sys.modules["torch"]
        if x.dtype == torch.bfloat16:  # Its dtype must stay, as that says which ids were rounded.
            return x.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return np.asarray(x)


def is_symbolic(x: object) -> bool:
    """Whether it is part of a TensorFlow graph or of a JAX trace, and so has no value yet."""
    tf = sys.modules.get("tensorflow")
    if tf and isinstance(x, tf.SparseTensor | tf.RaggedTensor):
        return is_symbolic(x.values)
    return _is_instance(x, "jax.core", "Tracer") or bool(tf and tf.is_symbolic_tensor(x))


def is_string_tensor(x: Any) -> bool:
    return _is_instance(getattr(x, "dtype", None), "tensorflow", "DType") and x.dtype == "string"


def string_tensor_codes(*texts: Any) -> list[Any]:
    """Numbers the strings of `tf.string` tensors from 0, in order of first appearance."""
    tf = sys.modules["tensorflow"]
    tensors = [x if tf.is_tensor(x) else tf.constant(x) for x in texts]
    flat = [
        x.flat_values if isinstance(x, tf.RaggedTensor) else tf.reshape(x, [-1]) for x in tensors
    ]
    codes = tf.split(
        tf.unique(tf.concat(flat, 0)).idx, tf.stack([tf.size(x) for x in flat]), num=len(flat)
    )
    return [
        x.with_flat_values(code)
        if isinstance(x, tf.RaggedTensor)
        else tf.ensure_shape(tf.reshape(code, tf.shape(x)), x.shape)
        for x, code in zip(tensors, codes, strict=True)
    ]
