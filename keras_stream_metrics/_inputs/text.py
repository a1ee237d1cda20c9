"""Strings as integer codes, as only TensorFlow has tensors of text."""

from typing import Any

import numpy as np

from .._backend import containers, runtime
from .host import refuse_masked

IGNORED = -1


def is_text(x: Any) -> bool:
    while isinstance(x, list | tuple) and x:
        x = x[0]
    if containers.is_string_tensor(x):
        return True
    if runtime.is_tensor(x) or not hasattr(getattr(x, "dtype", None), "kind"):
        return isinstance(x, str | bytes)
    if x.dtype.kind == "O":
        return is_text(np.asarray(x).ravel()[:1].tolist())
    return x.dtype.kind in "UST"


def to_codes(y_true: Any, y_pred: Any, ignored: Any) -> tuple[Any, Any]:
    """Codes that are equal where the strings are, and `IGNORED` for the string `ignored`."""
    if not (is_text(y_true) and is_text(y_pred)):
        raise ValueError(
            "`y_true` and `y_pred` hold strings on one side only. Map the strings to ids, or "
            "the ids to strings."
        )
    refuse_masked("y_true", y_true)
    refuse_masked("y_pred", y_pred)
    first = [] if ignored is None else [ignored]
    if runtime.is_tensor(y_true) or runtime.is_tensor(y_pred):
        *marker, true_codes, pred_codes = containers.string_tensor_codes(*first, y_true, y_pred)
    else:
        *marker, true_codes, pred_codes = _host_codes(*first, y_true, y_pred)
    return true_codes - len(marker), pred_codes - len(marker)


def _host_codes(*texts: Any) -> list[np.ndarray]:
    """Numbers the strings from 0, in order of first appearance."""
    codes: dict[Any, int] = {}

    def code(item: Any) -> int:
        if not isinstance(item, str | bytes):
            raise ValueError(f"Text must be strings throughout, in even rows. Received: {item!r}.")
        return codes.setdefault(item.encode() if isinstance(item, str) else item, len(codes))

    arrays = (np.array(x.numpy() if hasattr(x, "numpy") else x, object) for x in texts)
    return [np.array([*map(code, x.flat)], np.int32).reshape(x.shape) for x in arrays]
