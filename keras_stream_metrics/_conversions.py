"""Tables, TREC runs and class labels as sparse matrices `[queries, items]`."""

import collections
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ._inputs import columns, mixups, numbering


def from_table(queries: Any, grades: Any, scores: Any) -> tuple[Any, Any, np.ndarray]:
    """Labels and scores from a table with a row for each (query, item) pair, in any order.

    A query's items are numbered from 0 in the order of its rows, which is how `ties="index"`
    breaks ties. Columns may come from NumPy, pandas, polars or pyarrow, and go by position.

    Args:
        queries: Each row's query id, of any type.
        grades: Each row's grade, with 0 for an irrelevant item.
        scores: Each row's score, or `{model: scores}`.

    Returns:
        `y_true` and `y_pred` as SciPy matrices, and the query id of each of their rows, in sorted
        order. With several models, `y_pred` is a dict for `compare`.

    Raises:
        ValueError: If a value is missing, or the columns differ in length.

    Examples:
        >>> y_true, y_pred, queries = ksm.from_table(["b", "a", "b"], [0, 1, 2], [0.9, 0.5, 0.1])
        >>> queries.tolist(), ksm.MeanReciprocalRankAtK(None).per_row(y_true, y_pred).tolist()
        (['a', 'b'], [1.0, 0.5])
    """
    ids, rows = columns.factorize("queries", queries)
    mixups.check_query_ids(ids)
    lengths = np.bincount(rows, minlength=len(ids))
    # SciPy groups the rows by counting, which takes a third of the time of a stable sort.
    places = np.arange(len(rows))
    grouped = csr_array((np.ones(len(rows), bool), (rows, places)), (len(ids), len(rows) + 1))
    items = places - np.repeat(grouped.indptr[:-1], lengths)

    def matrix(name: str, column: Any, dtype: str | None = None) -> Any:
        mixups.check_order(queries=queries, **{name: column})
        values = np.asarray(columns.numbers(name, column), dtype)
        if len(values) != len(rows):
            raise ValueError(
                f"`{name}` must be as long as `queries`, which has {len(rows)} rows. Received: "
                f"{len(values)} rows. Take all columns from one table."
            )
        shape = len(ids), int(lengths.max(initial=1))
        parts = items.astype(grouped.indptr.dtype), grouped.indptr.copy()
        return csr_array((values[grouped.indices], *parts), shape)

    y_true = matrix("grades", grades, "float32")
    has_models = isinstance(scores, Mapping)
    named = {f"scores[{x!r}]": y for x, y in scores.items()} if has_models else {"scores": scores}
    scored = [matrix(*pair) for pair in named.items()]
    for name, column in named.items():
        mixups.check_not_swapped(y_true.data, name, columns.column(name, column))
    y_pred = dict(zip(scores, scored, strict=True)) if has_models else scored[0]
    numbering.mark(y_true, y_pred, ids.tolist(), rows, y_true.data)
    return y_true, y_pred, ids


def from_trec(
    qrels: Mapping[Any, Mapping[Any, float]], run: Mapping[Any, Any], judged_only: bool = False
) -> tuple[Any, Any, np.ndarray]:
    """Labels and scores from the dicts that pytrec_eval, BEIR and ranx use.

    There is a row for each query of `qrels`, in its order, and one that the run lacks retrieves
    nothing. Documents are numbered so that `ties="index"` breaks ties as trec_eval does.

    Args:
        qrels: `{query: {document: grade}}`. A negative grade means unjudged.
        run: `{query: {document: score}}`, or `{model: run}`.
        judged_only: Whether to drop unjudged documents from the run, as `trec_eval -J` does.

    Returns:
        `y_true` and `y_pred` as SciPy matrices, and the query id of each of their rows. With
        several models, `y_pred` is a dict for `compare`.

    Raises:
        ValueError: If a value is missing, or the run and `qrels` name their queries differently.

    Examples:
        >>> y_true, y_pred, _ = ksm.from_trec({"q": {"a": 1}}, {"q": {"a": 0.2, "b": 0.7}})
        >>> ksm.evaluate("mrr", y_true, y_pred)["mrr"]
        0.5
    """
    judged = _by_query("qrels", qrels, qrels)
    judged = [
        {name: grade for name, grade in row.items() if not _is_negative(grade)} for row in judged
    ]
    has_models = isinstance(run, Mapping) and any(
        isinstance(x, Mapping)
        for row in run.values()
        if isinstance(row, Mapping)
        for x in itertools.islice(row.values(), 1)
    )
    names = {f"run[{model!r}]": x for model, x in run.items()} if has_models else {"run": run}
    runs = {name: _by_query(name, x, qrels) for name, x in names.items()}
    if judged_only:
        runs = {
            name: [
                {x: row[x] for x in row.keys() & own} for row, own in zip(rows, judged, strict=True)
            ]
            for name, rows in runs.items()
        }
    tables = {"qrels": judged} | runs
    documents, items = _numbered(tables.values())

    def matrix(name: str, rows: list[Mapping[Any, float]], items: np.ndarray) -> Any:
        values = columns.numbers(name, [x for row in rows for x in row.values()])
        starts = np.cumsum([0, *map(len, rows)])
        found = csr_array((values, items, starts), (len(rows), max(len(documents), 1)))
        found.sort_indices()
        return found

    y_true, *scored = map(matrix, tables, tables.values(), items, strict=True)
    for name, rows in runs.items():
        first = [x for row in rows[:10] for x in row.values()]
        mixups.check_not_swapped(y_true.data, name, columns.column(name, first))
    y_pred = dict(zip(run, scored, strict=True)) if has_models else scored[0]
    numbering.mark(y_true, y_pred, list(qrels), documents)
    return y_true, y_pred, np.fromiter(qrels, object, len(qrels))


def _numbered(tables: Iterable[list[Mapping[Any, float]]]) -> tuple[list[Any], list[np.ndarray]]:
    """The documents in falling order of their names as text, and each entry's place in that."""
    seen: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    entries = (itertools.chain.from_iterable(rows) for rows in tables)
    arrivals = [np.fromiter(map(seen.__getitem__, x), np.int32) for x in entries]
    if len({issubclass(kind, str) for kind in set(map(type, seen))}) > 1:
        raise ValueError(
            "`qrels` and `run` name some documents by text and some by number, so they would "
            "never match. Convert every id with `str`."
        )
    names = np.array(list(map(str, seen)), np.dtypes.StringDType())
    order, places = np.argsort(names)[::-1], np.empty(len(names), np.int32)
    places[order] = np.arange(len(names))
    return names[order].tolist(), [places[x] for x in arrivals]


def _is_negative(grade: Any) -> bool:
    return isinstance(grade, int | float | np.number) and bool(grade < 0)


def _by_query(name: str, rows: Any, qrels: Any) -> list[Mapping[Any, float]]:
    if not isinstance(rows, Mapping) or not all(isinstance(x, Mapping) for x in rows.values()):
        raise ValueError(
            f"`{name}` must be `{{query: {{document: number}}}}`. Received: {str(rows)[:100]}. "
            "For a ranked list of documents, pass `{x: -rank for rank, x in enumerate(ranked)}`."
        )
    if rows and qrels and rows.keys().isdisjoint(qrels):
        raise ValueError(
            f"`{name}` has none of the queries of `qrels`. Received: ids such as "
            f"{next(iter(rows))!r} and {next(iter(qrels))!r}. Convert every id with `str`."
        )
    return [rows.get(query, {}) for query in qrels]


def labels_by_class(query_classes: Any, item_classes: Any) -> Any:
    """Labels that make every item of a query's own class relevant, as in metric learning.

    Where the queries are the items, also pass `exclude=np.arange(len(queries))`.

    Args:
        query_classes: Each query's class, of any type.
        item_classes: Each item's class.

    Returns:
        A SciPy matrix `[queries, items]`, with an entry for each relevant pair.

    Raises:
        ValueError: If a class is missing, or no query has the class of any item.

    Examples:
        >>> ksm.labels_by_class(["cat", "dog"], ["dog", "cat", "dog"]).toarray().astype(int)
        array([[0, 1, 0],
               [1, 0, 1]])
    """
    wanted, queries = columns.factorize("query_classes", query_classes)
    held, items = columns.factorize("item_classes", item_classes)
    number = dict(zip(held.tolist(), itertools.count()))
    rows = np.array([number.get(x, len(held)) for x in wanted.tolist()], int)  # The last is empty.
    if len(rows) and (rows == len(held)).all():
        raise ValueError(
            "No query has the class of any item. Received: classes such as "
            f"{wanted[:2].tolist()} and {held[:2].tolist()}. Name the classes alike in both."
        )
    places = np.arange(len(items), dtype=np.int32)
    members = (np.ones(len(items), bool), (items.astype(np.int32), places))
    return csr_array(members, (len(held) + 1, len(items)))[rows[queries]]
