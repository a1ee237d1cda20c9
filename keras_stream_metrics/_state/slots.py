"""The sums that every metric keeps, and the bad values among them.

A compiled step cannot raise, so each kind of bad value has a counter.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

_USE_A_THRESHOLD = (
    "a fractional prediction against whole labels, which looks like a probability or a logit "
    "(pass `threshold=0.5` for probabilities, `threshold=0` for logits, or `from_scores=True` "
    "for a score for each class)"
)

# One row with any of these makes the result NaN.
FAULTS = {
    "nan_prediction": "a NaN in `y_pred`",
    "bad_label": "a NaN label, or a NaN or infinite grade",
    "bad_weight": "a negative, NaN or infinite `sample_weight`",
    "inexact_id": (
        "an id that is fractional, NaN or too large for its dtype to hold exactly (pass ids as "
        'int32; dense labels must be as wide as the scores, and need `label_format="dense"` '
        "beside retrieved ids)"
    ),
    "hashed_id": (
        "an id below -10,000, which looks like a signed hash and not like padding (number the "
        "ids from 0, as `np.unique(ids, return_inverse=True)` does; if it is padding, use -1)"
    ),
    "out_of_range": (
        "a label past the last class (ids start at 0, `y_pred` must be scores and not embeddings, "
        "and a padding id needs `ignore_class`; if the model cannot score that item, pass "
        '`out_of_range="miss"`)'
    ),
    "one_too_wide": (
        "float labels that are one column wider than the scores (dense labels must match the "
        "scores; pass ids as integers)"
    ),
    "several_labels": (
        "several 1s in a one-hot label (pass `axis` if the classes are not on the last axis; "
        "for rows that do have several labels, use `HitRateAtK(1)`)"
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
    "unknown_class": (
        "an id at or past `num_classes`, or past the end of `inverse_propensity` or `popularity` "
        "(make them cover every id)"
    ),
    "tied_scores": (
        "tied scores whose order could change its value (declare `linear = True` on the class "
        'if `measure` is linear in what it reads, or pass `ties="index"` to let the lower id win)'
    ),
    "no_rank": (
        "no relevant item among its candidates, and so no rank (score every relevant item, give "
        "such rows a weight of 0, or use `MeanReciprocalRankAtK`, in which they count as 0)"
    ),
    "bad_measure": "a NaN or infinite value from `measure`",
    "probability": _USE_A_THRESHOLD,
    "non_binary_label": "a label other than 0 and 1 beside a `threshold` (map them to 0 and 1)",
}


class Suspicion(NamedTuple):
    """A pattern that is judged over the whole stream, so that a later batch may clear it.

    It is a bad value while the sum under its name is over `share` times the sum `against`.
    """

    against: str
    share: float
    text: str


_ANY_CLEARS = 2.0**60
_ZEROS_ARE_NOT_IDS = (
    "lists of ids with so many zeros that they look padded with 0, or like grades (for padding, "
    "pass `ignore_class=0`, or pad with -1 if 0 is also a class; grades must be floats as wide "
    'as the scores, or need `label_format="dense"` beside retrieved ids; if every 0 does mean '
    'class 0, pass `label_format="ids"`)'
)
SUSPICIONS = {
    "fractional_prediction": Suspicion("real_label", _ANY_CLEARS, "{} with " + _USE_A_THRESHOLD),
    "multi_hot_ids": Suspicion(
        "id_above_1",
        _ANY_CLEARS,
        "{} with a list of ids that looks like a multi-hot row, and no id above 1 (dense labels "
        'must be as wide as the scores, and need `label_format="dense"` beside retrieved ids; '
        "if 0 pads lists of ids, pass `ignore_class=0`)",
    ),
    "zeros_in_end_runs": Suspicion("zeros", 0.5, _ZEROS_ARE_NOT_IDS),
    "zeros_in_wide_lists": Suspicion("entries_in_wide_lists", 0.5, _ZEROS_ARE_NOT_IDS),
    "exclude_like_mask": Suspicion(
        "exclude_unlike_mask",
        _ANY_CLEARS,
        "{} with a multi-hot `exclude` of integers, which is read as ids (cast a mask to bool)",
    ),
    "exclude_ends_in_zeros": Suspicion(
        "exclude_ends_in_zero",
        0.5,
        "{} with an `exclude` that looks padded with 0 (pad it with -1, or pass "
        "`ignore_class=0` if 0 is not an item)",
    ),
}
# Where the first holds, it is the better account of the rest.
_EXPLAINS = {
    "multi_hot_ids": ("zeros_in_end_runs", "zeros_in_wide_lists"),
    "exclude_like_mask": ("exclude_ends_in_zeros",),
}

# The sums of weighted rows. The last three, weighted twice, are kept with `uncertainty=True`.
WEIGHTED = ("numerator", "denominator", "numerator_squared", "cross_product", "denominator_squared")

# Stored states go by these names, so none may change.
SLOTS = (*WEIGHTED, *FAULTS, *SUSPICIONS, *(x.against for x in SUSPICIONS.values()))
POSITION = {name: position for position, name in enumerate(SLOTS)}


def problems(sums: Mapping[str, Any], unit: str) -> list[str]:
    """Why these sums give NaN, in words. `unit` is what was counted, such as "row"."""

    def counted(name: str) -> str:
        return f"{round(sums[name])} {unit}{'' if round(sums[name]) == 1 else 's'}"

    held = [name for name, x in SUSPICIONS.items() if sums[name] > x.share * sums[x.against]]
    explained = {other for name in held for other in _EXPLAINS.get(name, ())}
    found = [f"{counted(name)} with {text}" for name, text in FAULTS.items() if sums[name]]
    found += [SUSPICIONS[name].text.format(counted(name)) for name in held if name not in explained]
    if not found and not math.isfinite(sums["numerator"] + sums["denominator"]):
        return ["weights or gains whose sum overflows float32 (scale them down)"]
    return list(dict.fromkeys(found))
