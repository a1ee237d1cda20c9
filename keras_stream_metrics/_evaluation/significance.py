"""Whether models differ on the same rows by more than chance."""

import math

import numpy as np
import scipy


def paired_p_value(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """SciPy's paired t-test of weighted values, on the rows that both models counted."""
    differences = (second.astype(np.float64) - first) * weights
    differences = differences[~np.isnan(differences)]
    if len(differences) < 2:
        return math.nan
    if differences.std() <= 1e-12 * abs(differences[0]):  # Every row differs alike, if at all.
        return float(differences[0] == 0)
    return float(scipy.stats.ttest_1samp(differences, 0.0).pvalue)


def holm(p_values: list[float]) -> list[float]:
    """Corrects for having made several tests. One that could not be made does not count."""
    raw = np.array(p_values)
    order = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]
    scaled = raw[order] * np.arange(len(order), 0, -1)
    raw[order] = np.minimum(np.maximum.accumulate(scaled), 1.0)
    return list(raw.tolist())
