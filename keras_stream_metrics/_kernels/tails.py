"""`sum_tail` from a mask of the tail, on any backend."""

from typing import Any

from .._backend import Tensor, ops
from .gains import Gain, Relevance
from .interface import Exclusion


def summing_tails(summarize_grades: Any, pieces: int = 1) -> Any:
    """The kernel. A gain is computed for so many `pieces` of the columns, to keep copies small."""

    def sum_tail(
        grades: Tensor, excluded: Exclusion, scores: Tensor, last: Tensor, gain: Gain
    ) -> Tensor:
        width = scores.shape[1]
        ids, tied_with = ops.arange(width)[None], ops.take(scores, ops.maximum(last, 0))
        others = ops.sort_keys(scores) != ops.sort_keys(tied_with)
        others |= ids <= ops.where(last >= 0, last, width)
        others = others if excluded.mask is None else others | excluded.mask
        excluded = excluded._replace(mask=others)
        if isinstance(gain, Relevance):
            count = summarize_grades(grades, excluded, gain.min_grade)[2]
            return ops.cast(count, "float32")[:, None]
        left_out: Tensor = excluded.as_mask(width)
        total, step = 0.0, -(-width // pieces)
        for part in (slice(start, start + step) for start in range(0, width, step)):
            own = ops.maximum(ops.cast(grades[:, part], "float32"), 0.0)
            gains = gain(ids[:, part], ops.where(left_out[:, part], 0.0, own))
            total += ops.sum(gains, axis=1, keepdims=True)
        return total

    return sum_tail
