"""The signatures of the kernels, and what they take and return."""

from typing import Any, NamedTuple, Protocol

from .._backend import Tensor, ops
from .gains import Gain


class Exclusion(NamedTuple):
    """The items to leave out. A part that has a single row applies to every row."""

    ids: Tensor = None  # `[rows, ids]`, in which an id out of range leaves nothing out.
    mask: Tensor = None  # Bool `[rows, classes]`.

    def as_mask(self, classes: Any) -> Tensor | None:
        if self.ids is None:
            return self.mask
        columns = ops.where((self.ids >= 0) & (self.ids < classes), self.ids, -1)
        marked = ops.mark(ops.cast(columns, ops.index_dtype), classes)
        return marked if self.mask is None else marked | self.mask


NOTHING = Exclusion()


class TopK(NamedTuple):
    """The best items of each row, `[rows, k]`. Among equal scores the lower id comes first."""

    ids: Tensor  # -1 where there are too few candidates.
    has_nan: Tensor  # `[rows]`. The rest of such a row means nothing, but is in range.
    # As in `Counts`, if ties were asked for.
    ahead: Tensor = None
    tied: Tensor = None


class Counts(NamedTuple):
    """Where given items stand in their rows, `[rows, items]`."""

    has_nan: Tensor  # `[rows]`
    ahead: Tensor  # The candidates that score higher. Without `tied`, equal ones of lower id too.
    tied: Tensor = None  # The candidates with the same score, the item itself included.


class IdSummary(NamedTuple):
    """What each of `[rows, width]` lists of ids holds. The counts are float32."""

    highest: Tensor
    last_place: Tensor  # Of an id that is not padding, from 1, and 1 more if padding comes first.
    zeros: Tensor
    zeros_in_end_runs: Tensor  # In runs of two or more, before or after all positive ids.


def whole_row_limit(classes: int, k: int) -> int:
    """Up to how many labels counting beats the sort of a whole row. 0 unless that is many."""
    return min(512, classes // 8) if k == classes and classes // 8 > 32 else 0


class Kernels(Protocol):
    """`portable.py` says what each one does."""

    def top_k(self, scores: Tensor, excluded: Exclusion, k: int, ties: bool) -> TopK: ...

    def count_ahead(
        self, scores: Tensor, excluded: Exclusion, pivots: Tensor, ids: Tensor, k: int, ties: bool
    ) -> Counts: ...

    def counting_limit(self, classes: int, k: int, ties: bool) -> int: ...

    def match(self, label_ids: Tensor, grades: Tensor | None, ids: Tensor) -> Tensor: ...

    def find_repeats(self, ids: Tensor, grades: Tensor | None) -> Tensor: ...

    def summarize_ids(self, ids: Tensor) -> IdSummary: ...

    def summarize_grades(
        self, grades: Tensor, excluded: Exclusion, min_grade: float
    ) -> tuple[Tensor, Tensor, Tensor]: ...

    def sum_tail(
        self, grades: Tensor, excluded: Exclusion, scores: Tensor, last: Tensor, gain: Gain
    ) -> Tensor: ...

    def sum_elements(
        self, predictions: Tensor, labels: Tensor, right: Tensor, weights: Tensor, ignored: Any
    ) -> dict[str, Tensor]: ...

    def add_rows(self, state: Tensor, values: Tensor, source: Any, whole: bool) -> Tensor: ...

    def segment_add(self, state: Tensor, ids: Tensor, values: Tensor) -> Tensor: ...

    # Only the scan of `embeddings` calls these.

    def block_peaks(self, scores: Tensor, excluded: Exclusion, size: int) -> Any: ...

    def tile_size(self) -> int: ...
