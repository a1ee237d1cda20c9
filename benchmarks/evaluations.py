"""Whole evaluations from host arrays, tables and runs, against what users write without them."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd
import scipy

import keras_stream_metrics as ksm

from . import data, interfaces
from .cases import BATCHED_TOP_K, ONE_EVALUATION, PANDAS, PYTREC_EVAL, UPDATE_LOOP, Case
from .interfaces import Entrant, place

Calls = dict[str, Callable[[], Any]]
_BATCH = 256  # Rows at once in a user's loop.


def entrants(case: Case, rng: np.random.Generator) -> dict[str, Entrant]:
    """A call that returns a float gives the metric's value, which is checked against ours."""
    calls = {"table": _table, "trec": _trec, "sparse": _sparse}.get(case.form, _matrix)(case, rng)
    checked = (PANDAS, PYTREC_EVAL, UPDATE_LOOP, "ours")
    return {
        x: Entrant(calls[x], calls[x] if x in checked else None) for x in ("ours", *case.rivals)
    }


def _first_value(case: Case, y_true: Any, y_pred: Any, **options: Any) -> float:
    return next(iter(ksm.evaluate(case.names(), y_true, y_pred, verbose=0, **options).values()))


def _matrix(case: Case, rng: np.random.Generator) -> Calls:
    labels, scores, *_ = data.make(case, rng)
    batches = [slice(start, start + _BATCH) for start in range(0, case.rows, _BATCH)]
    metrics = ksm.MetricCollection(case.names())

    def top(scores: Any) -> Any:
        is_torch = interfaces.BACKEND == "torch"
        return (scores.topk(case.k) if is_torch else keras.ops.top_k(scores, case.k))[1]

    def update_loop() -> float:
        metrics.reset_state()
        for rows in batches:
            metrics.update_state(labels[rows], scores[rows])
        return float(next(iter(metrics.result().values())))

    step, groups = interfaces.compiled(top, "step", ()), rng.integers(0, 100, case.rows)
    models = {"old": scores, "new": np.roll(scores, 1, axis=0)}
    callback = ksm.EvaluationCallback(case.names(), labels, lambda _: scores)
    doors = {
        "ksm.evaluate": lambda: _first_value(case, labels, scores),
        "groups": lambda: _first_value(case, labels, scores, groups=groups),
        "compare": lambda: len(ksm.compare(case.names(), labels, models, verbose=0)),
        "callback": lambda: callback.on_epoch_end(0, {}) or 0,
    }
    return {
        "ours": doors[case.interface],
        ONE_EVALUATION: doors["ksm.evaluate"],
        UPDATE_LOOP: update_loop,
        BATCHED_TOP_K: lambda: [step(place(scores[rows], "step")) for rows in batches],
    }


def _columns(case: Case, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """About `classes` items a query. If `long_tailed`, one query has a fifth of all rows."""
    queries = rng.integers(0, case.rows, case.rows * case.classes)
    if case.long_tailed:
        queries[::5] = 0
    grades = rng.choice(4, len(queries), p=[0.7, 0.15, 0.1, 0.05])
    return queries, grades, grades + 2 * rng.standard_normal(len(queries), np.float32)


def _table(case: Case, rng: np.random.Generator) -> Calls:
    table = pd.DataFrame(dict(zip(("query", "grade", "score"), _columns(case, rng), strict=True)))

    def dcg(order: str) -> pd.Series:
        ranked = table.sort_values(order, ascending=False).groupby("query").head(case.k)
        discount = np.log2(ranked.groupby("query").cumcount() + 2)
        return (ranked["grade"] / discount).groupby(ranked["query"]).sum()

    def ours() -> float:
        return _first_value(
            case, *ksm.from_table(table["query"], table["grade"], table["score"])[:2]
        )

    return {"ours": ours, PANDAS: lambda: (dcg("score") / dcg("grade")).mean()}


def _trec(case: Case, rng: np.random.Generator) -> Calls:
    import pytrec_eval

    qrels, run = {}, {}
    for query in map(str, range(case.rows)):
        names = [f"d{x}" for x in rng.choice(10**6, case.classes, replace=False)]
        run[query] = dict(zip(names, np.sort(rng.random(case.classes)).tolist(), strict=True))
        qrels[query] = {x: int(rng.integers(1, 4)) for x in names[-30:][rng.integers(3) :: 3]}

    def theirs() -> float:
        name = f"ndcg_cut_{case.k}"
        found = pytrec_eval.RelevanceEvaluator(qrels, {name}).evaluate(run)
        return np.mean([x[name] for x in found.values()])

    return {"ours": lambda: _first_value(case, *ksm.from_trec(qrels, run)[:2]), PYTREC_EVAL: theirs}


def _sparse(case: Case, rng: np.random.Generator) -> Calls:
    """A hundred stored scores a row, as an extreme classifier gives."""
    ids = np.cumsum(rng.integers(1, case.classes // 100, (case.rows, 100)), axis=1)
    parts = rng.random(ids.size, np.float32), ids.ravel(), np.arange(0, ids.size + 1, 100)
    scores = scipy.sparse.csr_array(parts, (case.rows, case.classes))
    return {"ours": lambda: _first_value(case, ids[:, : case.labels], scores)}
