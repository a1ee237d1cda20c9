"""Each metric from its definition, one row at a time, sharing no code with the library."""

import itertools
import math
from typing import NamedTuple

import numpy as np


class Row(NamedTuple):
    scores: np.ndarray
    grades: dict  # By id.
    excluded: frozenset = frozenset()
    weight: float = 1.0


def orders(row, ties):
    """The served list, or all lists that a tie allows."""
    items = np.argsort(-row.scores, kind="stable")[: (row.scores > -math.inf).sum()]
    items = items[~np.isin(items, list(row.excluded))].tolist()
    if ties == "index":
        return [items]
    scores, movable = row.scores[items], []
    for score in {row.scores[i] for i in row.grades.keys() & items}:
        places = np.flatnonzero(scores == score)
        if len(places) > 1:
            movable.append(slice(places[0], places[-1] + 1))
    lists = []
    for shuffle in itertools.product(*(placements(items[x], row.grades) for x in movable)):
        lists.append(list(items))
        for places, group in zip(movable, shuffle, strict=True):
            lists[-1][places] = group
    return lists


def placements(group, judged):
    """Each way to place the judged items of a group. The order of the others cannot matter."""
    moving, others = [i for i in group if i in judged], [i for i in group if i not in judged]
    for places in itertools.permutations(range(len(group)), len(moving)):
        placed, rest = dict(zip(places, moving, strict=True)), iter(others)
        yield [placed[place] if place in placed else next(rest) for place in range(len(group))]


def dcg(gains):
    return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains))


def judged(config, row):
    grades = {i: g for i, g in row.grades.items() if i not in row.excluded and g > 0}
    return grades, {i for i, g in grades.items() if g >= (config["min_grade"] or 0.5)}


def row_ratio(kind, config, row, served):
    """The row's numerator and denominator."""
    grades, relevant = judged(config, row)
    k = len(relevant) if kind in ("RPrecision", "MeanAveragePrecisionAtR") else config.get("k")
    top = served[:k]
    flags = [i in relevant for i in top]
    hits, count, class_id = sum(flags), len(relevant), config.get("class_id")
    pooled = config.get("average", "samples") != "samples"
    if class_id is not None:
        hit = class_id in top and class_id in relevant
        return hit, class_id in (top if kind == "PrecisionAtK" else relevant)
    if kind == "PrecisionAtK":
        return hits, k
    if kind == "RecallAtK" and pooled:
        return hits, count
    if kind == "F1AtK" and pooled:
        return 2 * hits, k + count
    if kind == "AveragePopularityAtK":
        return (np.mean([config["popularity"][i] for i in top]), 1) if top else (0, 0)
    if kind == "MeanRank":
        return flags.index(True) + 1 if hits else math.nan, 1
    if kind == "RowAUC":
        won = sum(flags[place:].count(False) for place, flag in enumerate(flags) if flag)
        return won / (count * flags.count(False) or 1), False in flags
    if kind.startswith("Propensity"):
        worth = config["inverse_propensity"]
        gains = [worth[i] if i in relevant else 0 for i in top]
        best = sorted((worth[i] for i in relevant), reverse=True)[:k]
        if kind == "PropensityPrecisionAtK":
            return sum(gains) / k, sum(best) / k
        if kind == "PropensityRecallAtK":
            return sum(gains) / (count or 1), sum(best) / (count or 1)
        binary = dcg([1] * min(k, count)) or 1
        return dcg(gains) / binary, dcg(best) / binary
    if kind.endswith("DCGAtK"):
        linear = config["gain"] == "linear"
        gains = {i: g if linear else math.expm1(g * math.log(2)) for i, g in grades.items()}
        ideal = dcg(sorted(gains.values(), reverse=True)[:k]) if kind == "NDCGAtK" else 1
        return dcg([gains.get(i, 0) for i in top]) / (ideal or 1), 1
    if not hits:
        return 0, 1
    if kind.startswith("MeanAveragePrecision"):
        ranks = [rank + 1 for rank, flag in enumerate(flags) if flag]
        denominators = {"min": min(k or count, count), "relevant": count, "hits": hits}
        total = sum((index + 1) / rank for index, rank in enumerate(ranks))
        return total / denominators[config.get("denominator", "relevant")], 1
    return {
        "RecallAtK": hits / count,
        "RPrecision": hits / count,
        "F1AtK": 2 * hits / ((k or 0) + count),
        "HitRateAtK": 1,
        "MeanReciprocalRankAtK": 1 / (flags.index(True) + 1),
    }[kind], 1


def counted_rows(kind, config, rows):
    for row in rows:
        grades, relevant = judged(config, row)
        filled = grades if kind in ("DCGAtK", "NDCGAtK") else relevant
        if row.weight and (filled or config["empty"] == "zero"):
            yield row


def class_counts(kind, config, rows):
    hits, retrieved, wanted = np.zeros((3, config["num_classes"]))
    for row in counted_rows(kind, config, rows):
        relevant, lists = judged(config, row)[1], orders(row, config["ties"])
        wanted[[i for i in relevant if i < len(wanted)]] += row.weight
        for served in lists:
            top = served[: config["k"]]
            retrieved[top] += row.weight / len(lists)
            hits[[i for i in top if i in relevant]] += row.weight / len(lists)
    return hits, retrieved, wanted


def value(metric, rows):
    kind, config = type(metric).__name__, metric.get_config()
    if kind == "CoverageAtK":
        retrieved = class_counts(kind, config, rows)[1]
        return np.mean(retrieved > 0) if any(counted_rows(kind, config, rows)) else math.nan
    if kind == "GiniAtK":  # By its other definition: half the relative mean difference.
        x = class_counts(kind, config, rows)[1]
        values, counts = np.unique(x, return_counts=True)
        difference = counts @ abs(values[:, None] - values) @ counts
        return difference / (2 * len(x) * x.sum()) if x.any() else math.nan
    if config.get("average") == "macro":
        hits, retrieved, wanted = class_counts(kind, config, rows)
        bottom = {"PrecisionAtK": retrieved, "RecallAtK": wanted, "F1AtK": (retrieved + wanted) / 2}
        known = bottom[kind] > 0
        return np.mean(hits[known] / bottom[kind][known]) if known.any() else math.nan
    sums = np.zeros(2)
    for row in counted_rows(kind, config, rows):
        ratios = [row_ratio(kind, config, row, served) for served in orders(row, config["ties"])]
        sums += row.weight * np.mean(ratios, axis=0)
    return sums[0] / sums[1] if sums[1] else math.nan
