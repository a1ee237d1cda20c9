"""Tables, TREC runs and classes, against scikit-learn and pytrec_eval."""

import collections
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import keras_stream_metrics as ksm

from .support import close, only_on, shared_path, slow_on
from .test_oracles import like_trec_eval


def long_table(rows=600):
    rng = np.random.default_rng(0)
    grades = rng.integers(0, 4, rows) * (rng.random(rows) < 0.6)
    return {
        "query": [f"q{x}" for x in rng.zipf(1.3, rows) % 25],
        "grade": grades,
        "score": np.round(grades - 3 + 2 * rng.standard_normal(rows)),  # Negative, zero and tied.
    }


@slow_on("tensorflow")
@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_long_table_against_scikit_learn(frame):
    from sklearn.metrics import ndcg_score, roc_auc_score

    table = frame(long_table())
    y_true, y_pred, queries = ksm.from_table(table["query"], table["grade"], table["score"])
    parts = dict(iter(pd.DataFrame(long_table()).groupby("query")))
    assert queries.tolist() == sorted(parts)
    metrics = ksm.MetricCollection([ksm.NDCGAtK(5, empty="zero"), "auc"])
    found = metrics.per_row(y_true, y_pred)
    ndcg = [ndcg_score([x.grade], [x.score], k=5) for x in parts.values()]
    auc = [
        roc_auc_score(x.grade > 0, x.score) if (x.grade > 0).nunique() == 2 else np.nan
        for x in parts.values()
    ]
    assert [x.tolist() for x in found.values()] == [close(ndcg), close(auc)]
    report = ksm.evaluate(metrics, y_true, y_pred)
    assert list(report.values()) == close([np.mean(ndcg), np.nanmean(auc)])


@only_on("torch")
@pytest.mark.parametrize(
    "ids",
    [
        [2**62, -5, 2**62],
        [("u", 2), ("u", 1), ("u", 2)],
        [1, "1", 1],
        np.array(["2027-01-02", "2027-01-01", "2027-01-02"], "datetime64[D]"),
        pd.Series(["b", "a", "b"], dtype="category"),
        pd.Series([7, 3, 7], index=[2, 0, 1], dtype="Int64"),
    ],
    ids=str,
)
def test_query_ids_of_any_type(ids):
    y_true, y_pred, queries = ksm.from_table(ids, [False, True, True], [9, 5, 1])
    found = dict(zip(queries, ksm.MeanRank().per_row(y_true, y_pred), strict=True))
    first, second = list(ids)[:2]
    assert found == {first: 2, second: 1}


@only_on("torch")
@pytest.mark.parametrize(
    ("name", "column", "message"),
    [
        ("queries", [1, None, 2], "`queries` has a missing value in row 1"),
        ("queries", pd.Series(["a", "b", None]), "`queries` has a missing value in row 2"),
        ("queries", pl.Series([1, None, 2]), "`queries` has a missing value in row 1"),
        ("queries", pd.Series([1, pd.NA, 2], dtype="string"), "`queries` has a missing"),
        ("queries", np.array(["NaT", "2027", "2027"], "datetime64[Y]"), "`queries` has a missing"),
        ("queries", pd.DataFrame(np.ones((3, 2))), "`queries` must be one column"),
        ("grades", pa.array([1, 0, None]), "`grades` has a missing value in row 2"),
        ("grades", pd.Series([True, None, False], dtype="boolean"), "`grades` has a missing"),
        ("grades", ["1", "0", "1"], "`grades` must hold numbers"),
        ("grades", [1, 0], "`grades` must be as long as `queries`"),
        ("scores", [0.5, np.nan, 1], "`scores` has a missing value in row 1"),
        ("scores", {"new": [1, 2, 3, 4]}, r"`scores\['new'\]` must be as long"),
    ],
)
def test_a_bad_column_is_named(name, column, message):
    with pytest.raises(ValueError, match=message):
        ksm.from_table(
            **{"queries": [1, 1, 2], "grades": [1, 0, 1], "scores": [1, 2, 3], name: column}
        )


def test_swapped_arguments_are_refused():
    queries, grades, scores = [1, 1, 2], [1, 0, 1], [0.75, 0.5, 0.25]
    with pytest.raises(ValueError, match="`queries` must be ids"):
        ksm.from_table(scores, grades, queries)
    with pytest.raises(ValueError, match="look swapped"):
        ksm.from_table(queries, scores, grades)
    with pytest.raises(ValueError, match="look swapped"):
        ksm.from_trec({"q": {"a": 0.75}}, {"q": {"a": 1}})
    assert ksm.from_table(queries, scores, np.float32(grades))[0].data.tolist() == scores


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_of_pairs_is_not_read_as_lists_of_ids(frame):
    pairs, scores = frame({"user": [0, 1], "item": [2, 2]}), np.eye(3, dtype="float32")[:2]
    with pytest.raises(ValueError, match="`y_true` is a table with the columns"):
        ksm.evaluate("mrr", pairs, scores)
    with pytest.raises(ValueError, match="`exclude` is a table with the columns"):
        ksm.RecallAtK(1)([0, 1], scores, exclude=pairs)
    multi_hot = frame({"a": [1.0, 0.0], "b": [0.0, 1.0], "c": [1.0, 1.0]})
    assert [float(ksm.RecallAtK(1)(x, scores)) for x in (np.asarray(pairs), multi_hot)] == [0.5] * 2


@only_on("torch")
def test_a_query_finds_itself_only_if_asked_to():
    vectors, labels = np.float32([[0], [1], [3], [7]]), ksm.labels_by_class(*[[0, 1, 0, 1]] * 2)
    scores = ksm.EmbeddingScores(vectors, vectors, similarity="euclidean")
    with pytest.raises(ValueError, match="find itself first"):
        ksm.evaluate("hit_rate@1", labels, scores)
    found = (ksm.evaluate("hit_rate@1", labels, scores, exclude=x) for x in (np.arange(4), [[-1]]))
    assert [report["hit_rate_at_1"] for report in found] == [0, 1]


def test_columns_whose_index_is_in_another_order_are_refused():
    table = pd.DataFrame({"query": [1, 1, 2], "grade": [1, 0, 1], "score": [3.0, 1.0, 2.0]})
    shuffled = table.score.sort_values()
    with pytest.raises(ValueError, match="`queries` and `scores` have the same pandas index"):
        ksm.from_table(table["query"], table.grade, shuffled)
    with pytest.raises(ValueError, match="`y_true` and `sample_weight` have the same"):
        ksm.evaluate("mrr", table.grade, np.eye(3), sample_weight=shuffled)
    for scores in (shuffled.reindex(table.index), table.score.set_axis([7, 8, 9])):
        assert ksm.from_table(table["query"], table.grade, scores)[1].data.tolist() == [3, 1, 2]


@only_on("torch")
def test_conversions_that_number_differently_are_refused():
    table = pd.DataFrame(long_table()).sort_values("query")
    y_true, y_pred, _ = ksm.from_table(table["query"], table.grade, table.score)
    again = ksm.from_table(table["query"], table.grade, -table.score)[1]
    assert ksm.evaluate("auc", y_true, again)["auc"] == close(
        1 - float(ksm.RowAUC()(y_true, y_pred))
    )
    table = table.sort_values(["query", "score"])  # The column of queries is as it was.
    resorted = pickle.loads(pickle.dumps(ksm.from_table(table["query"], table.grade, table.score)))
    qrels = {"q": {"a": 1}}
    first, second = (ksm.from_trec(qrels, {"q": {"a": 1.0, x: 2.0}}) for x in ("b", "0"))
    for labels, scores in [(y_true, resorted[1]), (first[0], second[1])]:
        for call in (ksm.RowAUC(), lambda *x: ksm.evaluate("auc", *x)):
            with pytest.raises(ValueError, match="two conversions"):
                call(labels, scores)


def trec_dict(name, column, kind):
    found = collections.defaultdict(dict)
    for line in shared_path(f"data/trec_eval/{name}").read_text().splitlines():
        found[line.split()[0]][line.split()[2]] = kind(line.split()[column])
    return dict(found)


@slow_on("jax")
@pytest.mark.parametrize(
    ("qrels", "level", "decimals", "judged_only"),
    [
        ("qrels.rel_level", 2, 1, False),
        *(
            pytest.param(*x, marks=only_on("torch"))
            for x in [
                ("qrels.test", 1, 9, False),
                ("qrels.test", 1, 0, True),
                ("qrels.rel_level", 1, 1, True),
            ]
        ),
    ],
)
def test_a_trec_run_against_pytrec_eval(qrels, level, decimals, judged_only):
    import pytrec_eval

    qrels = trec_dict(qrels, 3, int)
    run = trec_dict("results.test", 4, lambda x: round(float(x), decimals))
    measures = {
        "P",
        "recall",
        "map",
        "map_cut",
        "ndcg",
        "ndcg_cut",
        "recip_rank",
        "success",
        "Rprec",
    }
    theirs = pytrec_eval.RelevanceEvaluator(qrels, measures, level, judged_only).evaluate(run)
    y_true, y_pred, topics = ksm.from_trec(qrels, run, judged_only)
    metrics = like_trec_eval((5, 100, 1000), ties="index", min_grade=level)
    report = ksm.evaluate(metrics, y_true, y_pred, groups=topics)
    for topic in qrels:
        wanted = {name: theirs[topic][name] for name in report}
        assert dict(report.by_group[topic]) == pytest.approx(wanted, abs=1e-6)


@only_on("torch")
def test_several_runs_and_the_queries_that_they_lack():
    qrels = {"b": {"x": 1, "y": -1}, "a": {"z": 2}}
    runs = {"old": {"b": {"y": 2, "x": 1}, "other": {"z": 1}}, "new": {"b": {}, "a": {"z": 0}}}
    y_true, y_pred, queries = ksm.from_trec(qrels, runs)
    metric = ksm.MeanReciprocalRankAtK(None)
    assert queries.tolist() == ["b", "a"]
    assert {x: metric.per_row(y_true, y_pred[x]).tolist() for x in runs} == {
        "old": [0.5, 0],
        "new": [0, 1],
    }
    assert metric.per_row(*ksm.from_trec(qrels, runs["old"], judged_only=True)[:2])[0] == 1


@only_on("torch")
@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({1: {"7": 1.0}}, "none of the queries"),
        ({"1": {7: 1.0}}, "some documents by text and some by number"),
        ({"1": ["7", "8"]}, "For a ranked list"),
        ({"1": {"7": None}}, "`run` has a missing value"),
    ],
)
def test_a_run_that_would_score_zero_by_mistake_is_refused(run, message):
    with pytest.raises(ValueError, match=message):
        ksm.from_trec({"1": {"7": 1}}, run)


@only_on("torch")
def test_labels_by_class():
    rng = np.random.default_rng(0)
    queries, items = rng.choice(list("abcde"), 20), rng.choice(list("bcdef"), 50)
    labels = ksm.labels_by_class(pd.Series(queries), items.tolist())
    np.testing.assert_array_equal(labels.toarray(), queries[:, None] == items)
    with pytest.raises(ValueError, match="No query has the class"):
        ksm.labels_by_class([1, 2], ["1", "2"])
