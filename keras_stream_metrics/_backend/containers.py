"""Sparse and ragged tensors of every framework, whichever backend is active.

A framework is looked up among the loaded modules: if the caller holds one of its
tensors it is there, and nothing else needs importing.
"""

import sys
from typing import Any, NamedTuple

import numpy as np


class Filled(NamedTuple):
    """A container as a rectangle, with zeros where it has no entry."""

    values: Any
    present: Any
    ragged: bool
    # Which rows exist, where a ragged tensor is uneven above its rows.
    rows: Any = None


def _is_instance(x: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(x, getattr(sys.modules[module], name))


def is_scipy_matrix(x: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


def fill(x: Any, row_axes: int | None = None) -> Filled | None:
    """Fills a sparse or ragged tensor in its own framework; `None` for any other."""
    if _is_instance(x, "tensorflow", "SparseTensor"):
        tf = sys.modules["tensorflow"]
        marks = x.with_values(tf.ones_like(x.values, "bool"))
        values, present = (
            tf.ensure_shape(tf.sparse.to_dense(sparse, validate_indices=False), x.shape)
            for sparse in (x, marks)
        )
        return Filled(values, present, ragged=False)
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
        return Filled(bcoo.todense(), marks.todense() > 0, ragged=False)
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
            return Filled(coo.to_dense(), present, ragged=False)
    return None


def foreign_to_numpy(x: Any) -> np.ndarray:
    """Any array-like on the host, a tensor of an inactive framework included."""
    if _is_instance(x, "torch", "Tensor"):
        x = x.detach().cpu()
        x = x.float() if x.dtype == sys.modules["torch"].bfloat16 else x
    return np.asarray(x)


def is_string_tensor(x: object) -> bool:
    return _is_instance(getattr(x, "dtype", None), "tensorflow", "DType") and x.dtype == "string"  # type: ignore[attr-defined]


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
