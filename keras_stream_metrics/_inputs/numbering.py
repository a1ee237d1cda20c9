"""Marks what a conversion made, so that it is not mixed up with what another one made."""

import hashlib
from typing import Any

import numpy as np


def mark(y_true: Any, y_pred: Any, *parts: np.ndarray | list[Any]) -> None:
    """Gives SciPy matrices a digest of all that decides which row and column is which."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, list):
            digest.update("\0".join(map(str, part)).encode(errors="surrogatepass"))
        else:
            digest.update(part.data)
    for matrix in [y_true, *(y_pred.values() if type(y_pred) is dict else [y_pred])]:
        matrix.numbering = digest.digest()


def check_alike(y_true: Any, y_pred: Any) -> None:
    labels, scores = (getattr(x, "numbering", None) for x in (y_true, y_pred))
    if labels and scores and labels != scores:
        raise ValueError(
            "`y_true` and `y_pred` come from two conversions that number their rows or items "
            "differently. Convert them in one call, with several models as `{name: scores}`."
        )
