"""Bad options and shapes raise; bad values give NaN and a cause."""

import keras
import numpy as np
import pytest

import keras_stream_metrics as ksm

from .support import BACKEND, assert_refused, close, evaluate, slow_on

SCORES = np.float32([[4, 3, 2, 1], [1, 2, 3, 4]])
WIDE = np.float32([np.arange(12)] * 2)
IDS = {"prediction_format": "ids"}
NAN = np.nan


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ksm.PrecisionAtK(0), "`k` must be an integer of at least 1. Received: 0"),
        (lambda: ksm.PrecisionAtK(2.5), "`k` must be an integer"),
        (lambda: ksm.PrecisionAtK(True), "`k` must be an integer"),
        (lambda: ksm.RecallAtK(None), "Only MRR, MAP, DCG and NDCG"),
        (lambda: ksm.RecallAtK(1, class_id="cat"), "`class_id` must be an integer"),
        (lambda: ksm.RecallAtK(1, class_id=2**40), "within the range of int32"),
        (lambda: ksm.RecallAtK(1, average="weighted"), "`average` must be one of"),
        (lambda: ksm.RecallAtK(1, average="macro"), "`num_classes` must be"),
        (lambda: ksm.RecallAtK(1, 0, average="macro", num_classes=3), "`class_id` must be None"),
        (lambda: ksm.NDCGAtK(1, gain="log"), "`gain` must be one of"),
        (lambda: ksm.MeanAveragePrecisionAtK(1, denominator="k"), "`denominator` must be one of"),
        *(
            (lambda name=name: ksm.HitRateAtK(1, **{name: "other"}), f"`{name}` must be")
            for name in (
                "label_format",
                "prediction_format",
                "negative_grades",
                "ties",
                "empty",
                "ignore_class",
                "min_grade",
                "uncertainty",
            )
        ),
        (lambda: ksm.HitRateAtK(1, min_grade=0), "`min_grade` must be strictly between 0"),
        (lambda: ksm.HitRateAtK(1, dtype="int32"), "`dtype` must be a float"),
        (lambda: ksm.HitRateAtK(1, ties="average", **IDS), "no scores to tie"),
        (lambda: ksm.PrecisionAtK(1, 0, ties="average"), "`ties` must be"),
        (lambda: ksm.F1AtK(1, average="macro", num_classes=3, ties="average"), "`ties` must be"),
        (lambda: ksm.CoverageAtK(1, 3, ties="average"), "`ties` must be"),
        (lambda: ksm.MeanAveragePrecisionAtK(1, denominator="hits", ties="average"), "`ties`"),
        (lambda: ksm.CoverageAtK(1, 3, uncertainty=True), "`uncertainty` must be False"),
        (lambda: ksm.PropensityNDCGAtK(1, [1, NAN]), "finite and not negative"),
        (lambda: ksm.PropensityNDCGAtK(1, 2.0), "a number for each class"),
        (lambda: ksm.StreamingAccuracy(from_scores=True, threshold=0.5), "Pick one"),
        (lambda: ksm.StreamingAccuracy(threshold=NAN), "`threshold` must be"),
        (lambda: ksm.HitRateAtK(1).confidence_interval(), "`uncertainty` must be True"),
        (lambda: ksm.HitRateAtK(1, uncertainty=True).confidence_interval(95), "`level` must be"),
        (lambda: ksm.RecallAtK(1).per_class(), '`average` must be "macro"'),
        (lambda: ksm.CoverageAtK(1, 4).per_row([0, 0], SCORES), "kept by class"),
        (lambda: ksm.inverse_propensity([5, 50], 10), "`label_counts` must be"),
        (lambda: ksm.global_result(keras.metrics.Mean()), "a metric of this library"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_option_cannot_change_behind_the_sums():
    with pytest.raises(AttributeError, match="`k` is fixed"):
        ksm.PrecisionAtK(1).k = 2


@pytest.mark.parametrize(
    ("metric", "arguments", "message"),
    [
        (ksm.PrecisionAtK(5), {}, "`k` must be at most the 4 classes"),
        (ksm.F1AtK(5), {}, "`k` must be at most the 4 classes"),
        (ksm.RecallAtK(3, **IDS), {"y_pred": [[0, 1], [2, 3]]}, "at least k=3 retrieved ids"),
        (ksm.RecallAtK(1, **IDS), {"y_pred": [0, 1]}, "`y_pred` must be retrieved ids"),
        (ksm.CoverageAtK(1, 5), {}, "`num_classes` must be the 4 classes"),
        (ksm.PropensityPrecisionAtK(1, [1, 2]), {}, "each of the 4 classes"),
        (ksm.RecallAtK(1, label_format="dense"), {"y_true": [[0, 1]] * 2}, "as wide as the scores"),
        (ksm.StreamingAccuracy(), {}, "from_scores=True"),
        (ksm.StreamingAccuracy(), {"y_pred": [0]}, r"shaped like `y_true`, \(2,\)"),
        (ksm.StreamingAccuracy(), {"y_pred": ["a", "b"]}, "strings on one side only"),
        (ksm.StreamingAccuracy(), {"y_pred": [0, 1], "sample_weight": [1] * 3}, "`sample_weight`"),
        (ksm.StreamingAccuracy(ignore_class="a"), {"y_pred": [0, 1]}, "an integer for numeric"),
        (ksm.StreamingAccuracy(threshold=0), {"y_true": ["a"], "y_pred": ["a"]}, "left out"),
        (ksm.StreamingAccuracy(from_scores=True), {"y_pred": SCORES[:, :1]}, "threshold=0.5"),
        (ksm.StreamingAccuracy(from_scores=True), {"y_true": [[0, 1]] * 2}, "HitRateAtK"),
        *(
            (ksm.MetricCollection(["recall@1", "ndcg@2"]), arguments, message)
            for arguments, message in [
                ({"y_pred": SCORES[:, :1]}, "at least two classes"),
                ({"y_pred": SCORES[0]}, "a batch axis"),
                ({"y_pred": SCORES.astype("int32")}, 'prediction_format="ids"'),
                ({"y_pred": [[1, 2], [1]]}, "float scores"),
                ({"y_true": [0, 1, 2]}, "the same leading axes"),
                ({"y_true": [0]}, "the same leading axes"),
                ({"y_true": np.zeros((2, 2, 3), "int32")}, "packed"),
                ({"y_true": np.eye(2, 4, dtype="int32")}, 'label_format="ids"'),
                ({"y_true": np.eye(2, 3, dtype=bool)}, "as wide as the scores"),
                ({"y_true": {"ids": [0, 1]}}, "pack_labels"),
                ({"y_true": (np.zeros(2), np.ones(2))}, "a tuple of tensors"),
                ({"y_pred": SCORES.astype("complex64")}, "real numbers"),
                ({"y_true": None}, "`y_true` must be one tensor"),
                ({"y_true": ["cat", "dog"]}, "map it to ids"),
                ({"y_true": np.uint64([0, 2**63])}, "range of this backend's ids"),
                ({"y_true": [0, 2**70]}, "fit in 64 bits"),
                ({"sample_weight": [1, 1, 1]}, r"shaped like the rows \(2,\)"),
                ({"sample_weight": np.ones((2, 4))}, "one value to each row"),
                ({"exclude": [[0]] * 3}, "`exclude` must be"),
                ({"exclude": np.eye(2, 4)}, "Cast a mask to bool"),
            ]
        ),
    ],
)
def test_bad_shapes_leave_the_state_alone(metric, arguments, message):
    assert_refused(metric, message, **{"y_true": [0, 1], "y_pred": SCORES} | arguments)


def test_large_numpy_ids_are_exact_or_refused():
    metric, big = ksm.HitRateAtK(1, **IDS), 2**32 + 7
    batch = {"y_true": np.int64([big, big]), "y_pred": np.int64([[big], [7]])}
    if BACKEND == "tensorflow":
        assert evaluate(metric, batch) == 0.5
    else:
        assert_refused(metric, "int32 range of this backend's ids", **batch)


@slow_on("jax")
@pytest.mark.parametrize(
    ("metric", "arguments", "cause"),
    [
        *(
            (ksm.RecallAtK(2), arguments, cause)
            for arguments, cause in [
                ({"y_pred": np.float32([[4, 3, 2, NAN], [1, 2, 3, 4]])}, "1 row with a NaN in"),
                ({"y_true": np.float32([[1, 0, 0, NAN], [1, 0, 0, 0]])}, "1 row with a NaN label"),
                ({"y_true": np.float32([[[0, np.inf]], [[0, 1]]])}, "infinite grade"),
                ({"sample_weight": [-1, 1]}, "1 row with a negative, NaN or infinite"),
                ({"sample_weight": [NAN, 1]}, "1 row with a negative, NaN or infinite"),
                ({"sample_weight": [np.inf, 1]}, "1 row with a negative, NaN or infinite"),
                ({"y_true": np.float32([0.5, 1])}, "1 row with an id that is fractional"),
                ({"y_true": np.float32([NAN, 1])}, "fractional, NaN"),
                ({"y_true": np.float32([2**24 + 1, 1])}, "too large for its dtype"),
                ({"y_true": np.float16([2049, 1])}, "too large for its dtype"),
                ({"y_true": [[1] + [0] * 7, [1] + [-1] * 7], "y_pred": WIDE}, "1 row .* multi-hot"),
                ({"y_true": np.float32([[1, -1, -1, -1], [1, 0, 0, 0]])}, "negative_grades="),
                ({"y_true": np.float32([[0.25] * 4, [1, 0, 0, 0]])}, "min_grade"),
            ]
        ),
        (
            ksm.RecallAtK(2, **IDS),
            {"y_pred": [[0, 1], [2, 3]], "exclude": [[1], [1]]},
            "1 row with fewer than k",
        ),
        (ksm.RecallAtK(2, **IDS), {"y_pred": np.float32([[0.9, 0.1], [0, 1]])}, "fractional"),
        (ksm.CoverageAtK(1, 4, **IDS), {"y_pred": [[4], [0]]}, "past `num_classes`"),
        (ksm.PropensityPrecisionAtK(1, [1] * 4), {"y_true": [4, 0]}, "`inverse_propensity`"),
        (
            ksm.DCGAtK(1, gain="exponential"),
            {"y_true": np.float32([[200, 0, 0, 0], [0] * 4])},
            "overflows",
        ),
        (ksm.StreamingAccuracy(), {"y_pred": [0.9, 1.0]}, "1 element with a fractional prediction"),
        (ksm.StreamingAccuracy(), {"y_true": [False, True], "y_pred": [0.9, 1.0]}, "probability"),
        (ksm.StreamingAccuracy(), {"y_true": [0.0, 1.0], "y_pred": [0.9, 1.0]}, "probability"),
        (ksm.StreamingAccuracy(), {"y_pred": [NAN, 1.0]}, "a NaN in `y_pred`"),
        (ksm.StreamingAccuracy(), {"y_true": [NAN, 1.0], "y_pred": [0, 1]}, "a NaN label"),
        (
            ksm.StreamingAccuracy(),
            {"y_pred": [0, 1], "sample_weight": [-1, 1]},
            "1 element with a neg",
        ),
        (
            ksm.StreamingAccuracy(threshold=0),
            {"y_true": [-1, 1], "y_pred": [-2.0, 2.0]},
            "other than 0",
        ),
        (ksm.StreamingAccuracy(from_scores=True), {"y_true": [0.5, 1.0]}, "fractional"),
        (ksm.StreamingAccuracy(from_scores=True), {"y_pred": SCORES * [[NAN], [1]]}, "a NaN in"),
    ],
)
def test_a_bad_value_in_the_first_row(metric, arguments, cause):
    batch = {"y_true": [0, 1], "y_pred": SCORES} | arguments
    assert np.isnan(evaluate(metric, batch))
    with pytest.raises(ValueError, match=cause):
        metric.check()

    assert not np.isinf(evaluate(metric, batch | {"sample_weight": [0, 1]}))
    metric.check()


@slow_on("jax")
@pytest.mark.parametrize(
    ("metric", "labels", "scores", "value"),
    [
        (ksm.RecallAtK(11, label_format="ids"), [[1] + [0] * 7] * 2, WIDE, 0.5),
        (ksm.RecallAtK(11, ignore_class=0), [[1] + [0] * 7] * 2, WIDE, 1),
        (ksm.RecallAtK(2, min_grade=0.2), [[0.25] * 4] * 2, SCORES, 0.5),
        (ksm.DCGAtK(1), [[0.25] * 4] * 2, SCORES, 0.25),
        (ksm.HitRateAtK(1, negative_grades="exclude"), [[-1.0, 1, 0, 0]] * 2, SCORES, 0.5),
        (ksm.HitRateAtK(1, negative_grades="irrelevant"), [[-1.0, 1, 0, 0]] * 2, SCORES, 0),
        (ksm.NDCGAtK(4, negative_grades="irrelevant"), [[1.0, -1, -1, -1]], SCORES[:1], 1),
        (ksm.HitRateAtK(1, label_format="dense"), [[0, 0, 0, 1]] * 2, SCORES, 0.5),
    ],
)
def test_the_remedy_that_a_message_names_works(metric, labels, scores, value):
    assert evaluate(metric, y_true=labels, y_pred=scores) == close(value)


def test_an_empty_slot_says_that_a_short_list_is_complete():
    batch = {"y_true": [2], "y_pred": [[1, 2, -1]], "exclude": [[1]]}
    assert evaluate(ksm.MeanReciprocalRankAtK(3, **IDS), batch) == 1


MASKED = np.ma.masked_equal([[0, 1], [2, 3]], 1)


@pytest.mark.parametrize(
    "rows",
    [
        MASKED,
        list(MASKED),
        [list(row) for row in MASKED],
        [MASKED[0], [2]],
        np.array([MASKED[0], MASKED[1, :1]], object),
    ],
)
def test_a_mask_is_never_dropped(rows):
    assert_refused(ksm.RecallAtK(1), "`y_true`.*a masked array", rows, SCORES)
    assert_refused(ksm.RecallAtK(1), "`exclude`.*a masked array", [0, 1], SCORES, exclude=rows)
    assert_refused(ksm.StreamingAccuracy(), "a masked array", MASKED.data, rows)
    with pytest.raises(ValueError, match="a masked array"):
        ksm.pad_labels(rows)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ksm.StreamingAccuracy()(np.ma.masked_equal(["a", "b"], "b"), ["a", "b"]),
        lambda: ksm.PropensityPrecisionAtK(1, MASKED[0]),
        lambda: ksm.inverse_propensity(MASKED[0], num_rows=5),
        lambda: ksm.v1.precision_at_k(list(MASKED), SCORES, 1)[1](),
    ],
)
def test_masked_text_and_tables_are_refused_too(call):
    with pytest.raises(ValueError, match="a masked array"):
        call()
