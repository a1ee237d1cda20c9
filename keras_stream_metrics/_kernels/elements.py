"""What `sum_elements` sums, element by element."""

from .._backend import Tensor, ops

# The first two are weighted. The rest count the kept elements of a weight other than 0.
OUTCOMES = (
    "kept",
    "right",
    "non_binary",
    "nan_prediction",
    "fractional",
    "nan_label",
    "bad_weight",
)


def outcome_names(predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor) -> list[str]:
    """The outcomes that can matter for these arguments."""
    real_predictions, real_labels = ("float" in ops.dtype(x) for x in (predictions, labels))
    matters = {
        "non_binary": right is not None or (real_predictions and real_labels),
        "nan_prediction": real_predictions,
        "fractional": real_predictions,
        "nan_label": real_labels,
        "bad_weight": weights is not None,
    }
    return [name for name in OUTCOMES if matters.get(name, True)]


def outcomes(
    predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor, ignored: int | None
) -> dict[str, Tensor]:
    """Without `right`, the two sides are of one dtype or both signed integers, and are compared."""
    names = outcome_names(predictions, labels, right, weights)
    predictions, labels = widened(predictions), widened(labels)
    if right is None:
        dtype = max(ops.dtype(predictions), ops.dtype(labels))
        right = (
            predictions == labels
            if ops.dtype(predictions) == ops.dtype(labels)
            else ops.cast(predictions, dtype) == ops.cast(labels, dtype)
        )
    kept = counted = is_kept(labels, ignored)
    if weights is None:
        found = {"kept": kept, "right": right & kept}
    else:
        weights = ops.where(kept, weights, 0.0)
        found, counted = {"kept": weights, "right": ops.where(right, weights, 0.0)}, weights != 0
    tests = {
        "non_binary": lambda: (labels != 0) & (labels != 1),
        "nan_prediction": lambda: predictions != predictions,
        "fractional": lambda: predictions > ops.floor(predictions),
        "nan_label": lambda: labels != labels,
        "bad_weight": lambda: is_bad_weight(weights),
    }
    return found | {name: tests[name]() & counted for name in names[2:]}


def is_kept(labels: Tensor, ignored: int | None) -> Tensor:
    labels = widened(labels)
    if ignored is None or (ignored < 0 and "uint" in ops.dtype(labels)):
        return ops.full(ops.sizes(labels), True, "bool")
    return labels != ignored


def is_bad_weight(weights: Tensor) -> Tensor:
    return ~((weights >= 0) & (weights < float("inf")))


def widened(x: Tensor) -> Tensor:
    """In at least 32 bits, which changes no value."""
    dtype = ops.dtype(x)
    return (
        x
        if dtype.endswith(("32", "64"))
        else ops.cast(x, "float32" if "float" in dtype else "int32")
    )
