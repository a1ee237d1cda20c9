"""`pad_labels` and `pack_labels`."""

import numpy as np
import pytest
import scipy.sparse

import keras_stream_metrics as ksm

from .support import BACKEND

MATRIX = scipy.sparse.csr_matrix(([2.0, 0.0, 0.5], ([0, 1, 1], [3, 0, 2])), shape=(3, 4))


@pytest.mark.parametrize(
    ("rows", "padded"),
    [
        ([[3], [2], []], [[3], [2], [-1]]),
        (MATRIX, [[3], [2], [-1]]),
        (np.float32([3, 2]), [[3], [2]]),
        ([3, [2, 0]], [[3, -1], [2, 0]]),
        ((range(n) for n in (1, 2)), [[0, -1], [0, 1]]),
        ([[], []], [[-1], [-1]]),
    ],
)
def test_pad_labels(rows, padded):
    np.testing.assert_array_equal(ksm.pad_labels(rows), np.int32(padded), strict=True)


def test_pad_labels_to_a_width():
    assert ksm.pad_labels([[1], [2, 3]], width=3).tolist() == [[1, -1, -1], [2, 3, -1]]


def test_pack_labels_keeps_whole_grades_and_large_ids_in_int32():
    packed = ksm.pack_labels([[2**24 + 1, 5], [7, -1]], [[2.0, -1], [1, np.nan]], [[-1], [8]])
    wanted = [[[2**24 + 1, 2], [5, 0], [-1, 0]], [[7, 1], [-1, 0], [8, -1]]]
    np.testing.assert_array_equal(packed, np.int32(wanted), strict=True)


def test_pack_labels_takes_grades_and_exclusions_from_matrices():
    wanted = [[[3, 2], [3, -1]], [[2, 0.5], [2, -1]], [[-1, 0], [-1, 0]]]
    packed = ksm.pack_labels(MATRIX, exclude=MATRIX)
    np.testing.assert_array_equal(packed, np.float32(wanted), strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ksm.pad_labels([[1, 2]], width=1), "at least the longest row's 2 ids"),
        (lambda: ksm.pad_labels([[1.5]]), "whole ids"),
        (lambda: ksm.pad_labels(np.float32([2**24 + 1])), "holds exactly"),
        (lambda: ksm.pad_labels([["cat"]]), "integer ids"),
        (lambda: ksm.pad_labels(np.eye(2, dtype=bool)), "integer ids"),
        (lambda: ksm.pad_labels(-MATRIX), "positive entries"),
        (lambda: ksm.pack_labels([[1, 2]], [[1]]), "one grade for each"),
        (lambda: ksm.pack_labels([[1]], [[np.nan]]), "finite"),
        (lambda: ksm.pack_labels([[1]], exclude=[[1], [2]]), "each of the 1 rows"),
        (lambda: ksm.pack_labels([[2**24 + 1]], [[0.5]]), "beside fractional grades"),
    ],
)
def test_nothing_is_truncated_or_rounded(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_ids_past_int32_are_kept_or_refused():
    if BACKEND == "tensorflow":
        assert ksm.pack_labels([[2**40]]).tolist() == [[[2**40, 1]]]
    else:
        with pytest.raises(ValueError, match="int32 range"):
            ksm.pad_labels([[2**40]])
