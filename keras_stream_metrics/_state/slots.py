"""The sums that every metric keeps, and the bad values among them."""

from collections.abc import Mapping
from typing import Any

# Bad values cannot raise inside a compiled step, so each kind has a counter.
FAULTS = {
    "nan_prediction": "a NaN in `y_pred`",
    "bad_label": "a NaN label, or a NaN or infinite grade",
    "bad_weight": "a negative, NaN or infinite `sample_weight`",
    "inexact_id": (
        "an id that is fractional, NaN or too large for its dtype to hold exactly "
        "(pass ids as int32; dense labels must be as wide as the scores)"
    ),
    "multi_hot_ids": (
        "an id list of only 0s and 1s, which looks like a multi-hot row of the wrong "
        'width (match the width of the scores, or pass `label_format="ids"`)'
    ),
    "negative_grade": (
        'a negative grade in dense labels (pass `negative_grades="exclude"` if it marks '
        'padding or seen items, or `"irrelevant"` if it marks plain negatives)'
    ),
    "faint_grades": (
        "a largest grade between 0 and 0.5, as in targets normalised to sum to 1 "
        "(pass `min_grade` to say from which grade an item is relevant)"
    ),
    "short_list": (
        "fewer than k retrieved ids left after exclusion (retrieve more, or end the "
        "list with -1 if there are no more)"
    ),
    "unknown_class": ("an id at or past `num_classes`, or past the end of `inverse_propensity`"),
    "probability": (
        "a fractional prediction against whole labels, which looks like a probability "
        "(pass `threshold` or `from_scores=True`)"
    ),
    "non_binary_label": "a label other than 0 and 1 beside a `threshold`",
}

RATIO = ("numerator", "denominator")
# Weighted by the square of the weight; kept with `uncertainty=True`.
SQUARES = ("numerator_squared", "cross_product", "denominator_squared")
# Fractional predictions are a fault only while all float labels are 0 or 1.
DOUBT = ("fractional_prediction", "real_label")

# Stored states go by these names, so none may change.
SLOTS = (*RATIO, *SQUARES, *DOUBT, *FAULTS)
POSITION = {name: position for position, name in enumerate(SLOTS)}


def fault_counts(sums: Mapping[str, Any]) -> dict[str, int]:
    """The number of rows with each fault that was seen."""
    counts = {name: float(sums[name]) for name in FAULTS}
    if not sums["real_label"]:
        counts["probability"] += float(sums["fractional_prediction"])
    return {name: round(count) for name, count in counts.items() if count}
