"""A confidence interval for a ratio of weighted sums."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

# A spread below this share of its terms is float32 rounding, not variation.
_ROUNDING = 1e-6


def interval_or_nan(
    sums: Mapping[str, Any] | None, level: float, value_range: tuple[float, float]
) -> tuple[float, float]:
    """Both ends are NaN if there are no sums, or nothing was counted."""
    if sums is None or not 0 < sums["denominator_squared"] < math.inf:
        return math.nan, math.nan
    return _ratio_interval(sums, level, value_range)


def _ratio_interval(
    sums: Mapping[str, Any], level: float, value_range: tuple[float, float]
) -> tuple[float, float]:
    """An interval that stays right near 0 and 1 where mean +- error does not.

    The delta method gives the ratio's variance. A value in [0, 1] then gets Wilson's
    interval for the number of coin flips with that variance. One from 0 up is skewed
    more than coin flips are, and gets an interval on the log scale. Any other gets mean +- error.
    """
    total = float(sums["denominator"])
    value = float(sums["numerator"]) / total
    terms = float(sums["numerator_squared"] + value**2 * sums["denominator_squared"])
    spread = terms - 2 * value * float(sums["cross_product"])
    rows = total**2 / float(sums["denominator_squared"])  # Kish's effective size.
    z = NormalDist().inv_cdf((1 + level) / 2)
    varies = spread > _ROUNDING * terms and rows > 1
    variance = spread / total**2 * rows / (rows - 1) if varies else 0.0

    if value_range not in ((0, 1), (0, math.inf)):
        half = z * math.sqrt(variance) if varies else math.inf
        return max(value - half, value_range[0]), min(value + half, value_range[1])

    if value_range == (0, math.inf):
        if not sums["numerator_squared"]:
            return 0.0, math.inf
        # Its variance is only as sure as the rows that score are many: Student's correction.
        scoring = float(sums["numerator"]) ** 2 / float(sums["numerator_squared"])
        z *= 1 + (z**2 + 1) / (4 * scoring)
        shrink = math.exp(-z * math.sqrt(variance / value**2 if varies else 1 / rows))
        return value * shrink, value / shrink if shrink else math.inf

    value = min(value, 1.0)
    flip_variance = value * (1 - value)
    pull = z**2 * (variance / flip_variance if varies and flip_variance else 1 / rows)
    centre = (value + pull / 2) / (1 + pull)
    half = math.sqrt(pull * flip_variance + pull**2 / 4) / (1 + pull)
    return min(value, max(0.0, centre - half)), max(value, min(1.0, centre + half))
