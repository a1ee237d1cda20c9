"""Ids from tensors of any dtype, never rounded and never wrapped."""

from .._backend import Tensor, ops, runtime

# From here on, a float may be a neighbouring id that was rounded to it.
_FIRST_INEXACT_ID = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**31}


def read_ids(values: Tensor, present: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
    """Signed ids, and which of them cannot be trusted. Those, and absent ones, are negative."""
    dtype, inexact = ops.dtype(values), None
    if "float" in dtype:
        floats = values if dtype == "float64" else ops.cast(values, "float32")
        inexact = (floats != ops.floor(floats)) | (floats >= _FIRST_INEXACT_ID.get(dtype, 0))
        ids = ops.cast(ops.where(inexact, -1.0, ops.maximum(floats, -(2.0**31))), ops.index_dtype)
    elif dtype in ("uint32", "uint64"):
        wide = dtype == "uint64" or "int64" in (ops.index_dtype, runtime.widest_id_dtype)
        ids = ops.cast(values, "int64" if wide else "int32")
        inexact = ids < 0
        ids = ops.maximum(ids, -1)
    else:
        ids = values if dtype == "int64" else ops.cast(values, ops.index_dtype)
    return ids if present is None else ops.where(present, ids, -1), inexact


def comparable(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Two tensors of ids in the wider of their dtypes."""
    if ops.dtype(first) == ops.dtype(second):
        return first, second
    return ops.cast(first, "int64"), ops.cast(second, "int64")


def as_columns(ids: Tensor, width: int) -> Tensor:
    """Ids that are safe to index with. The caller masks those out of range."""
    return ops.cast(ops.clip(ids, 0, _like(ids, width) - 1), ops.index_dtype)


def within(ids: Tensor, width: int) -> Tensor:
    return (ids >= 0) & (ids < _like(ids, width))


def _like(ids: Tensor, width: int | Tensor) -> int | Tensor:
    """A size that is unknown while tracing is an int32 tensor."""
    return ops.cast(width, ops.dtype(ids)) if runtime.is_tensor(width) else width


def pad_columns(x: Tensor, count: int, padding: float) -> Tensor:
    blank = ops.full((ops.sizes(x)[0], count), padding, ops.dtype(x))
    return ops.concatenate([x, blank], axis=1)


def with_a_column(x: Tensor, padding: int) -> Tensor:
    """Reductions need a column, and a batch of empty lists has none."""
    return x if ops.shape(x)[1] else pad_columns(x, 1, padding)
