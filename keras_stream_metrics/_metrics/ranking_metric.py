"""The base of the ranking metrics: the options that they share, and the update."""

import dataclasses
from collections.abc import Hashable
from typing import Any, ClassVar, Literal

from .._backend import Tensor, ops
from .._inputs.batch import Batch, Reading
from .._options import class_id, integer, one_of, real, refuse
from .._ranking.ranking import Ranking
from .._update.rankings import Pooled
from .streaming_metric import StreamingMetric

# The class for each name that text such as "ndcg@10" may start with.
BY_STEM: dict[str, type["RankingMetric"]] = {}


@dataclasses.dataclass(eq=False, repr=False)
class RankingMetric(StreamingMetric):
    """The options and methods of every ranking metric.

    For scores `[rows..., classes]`, labels are one id `[rows...]`, lists of ids padded
    with -1 `[rows..., labels]`, dense grades `[rows..., classes]`, or the (id, grade)
    pairs of `pack_labels`.

    Args:
        k: How many of each row's best items count.
        label_format: `"ids"` or `"dense"`, for integer labels as wide as the scores.
        prediction_format: `"ids"` for ids that were already retrieved, best first.
        ignore_class: One more padding id. A row that holds it and no real id is skipped.
        negative_grades: What a negative dense label means: `"exclude"` the item, or
            merely `"irrelevant"`. By default it is a bad value.
        min_grade: The grade from which an item is relevant; 0.5 by default.
        ties: `"index"` lets the lower index win. `"average"` gives the exact mean over
            all orders of tied items.
        empty: Whether a row with nothing relevant counts as `"zero"` or is left out
            (`"skip"`). Precision and pooled F1 count it by default, and the rest skip it.
    """

    k: int | None
    _: dataclasses.KW_ONLY
    label_format: Literal["ids", "dense"] | None = None
    prediction_format: Literal["scores", "ids"] = "scores"
    ignore_class: int | None = None
    negative_grades: Literal["exclude", "irrelevant"] | None = None
    min_grade: float | None = None
    ties: Literal["index", "average"] = "index"
    empty: Literal["zero", "skip"] | None = None

    _ranks = True
    _stem: ClassVar[str]  # The default name, less "_at_<k>".
    _whole_row: ClassVar[bool] = False  # Whether k may be `None`.
    _cut_at_relevant: ClassVar[bool] = False  # Whether each row's label count stands for k.
    _divides_by_k: ClassVar[bool] = False  # If so, k may not pass the class count.
    _graded: ClassVar[bool] = False  # Whether any positive grade counts, not `min_grade`.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_stem" in vars(cls):
            BY_STEM[cls._stem] = cls

    def _measure(self, ranking: Ranking) -> Tensor | Pooled:
        """Each row's value, to be averaged, or the two sums of a pooled ratio."""
        raise NotImplementedError

    @ops.untransformed
    def update_state(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None, exclude: Any = None
    ) -> None:
        """Adds one batch.

        Args:
            y_true: Labels, in any of the forms above. A direct call also takes uneven
                lists and sparse or ragged tensors.
            y_pred: Scores `[rows..., classes]`, or ids with `prediction_format="ids"`.
            sample_weight: A scalar, or a weight for each row, lined up with the leading
                axes. A row of weight 0 may hold anything.
            exclude: Ids `[rows..., ids]`, or a bool mask shaped like the scores, of
                items that are neither ranked nor relevant.

        Raises:
            ValueError: If the shapes do not fit. The state is then unchanged.
        """
        self._plan.update(y_true, y_pred, sample_weight, exclude)

    @ops.untransformed
    def per_row(self, y_true: Any, y_pred: Any, exclude: Any = None) -> Any:
        """Each row's own value, without touching the state.

        Returns:
            A NumPy array `[rows...]` (a tensor, inside a compiled function) that is NaN
            where a row is skipped or holds a bad value.

        Raises:
            ValueError: For a metric kept by class, in which a row has no value.
        """
        if self._class_sums():
            raise ValueError(f"`{self.name}` is kept by class, so a row has no value of its own.")
        return self._plan.per_row(y_true, y_pred, exclude)[0]

    def _check_options(self) -> None:
        if self.k is not None or not (self._whole_row or self._cut_at_relevant):
            remedy = "Only MRR, MAP, DCG and NDCG take `k=None`." if self.k is None else ""
            self.k = integer("k", self.k, minimum=1, remedy=remedy)
        one_of("label_format", self.label_format, None, "ids", "dense")
        one_of("prediction_format", self.prediction_format, "scores", "ids")
        one_of("negative_grades", self.negative_grades, None, "exclude", "irrelevant")
        one_of("ties", self.ties, "index", "average")
        one_of("empty", self.empty, None, "zero", "skip")
        self.empty = self.empty or self._default_empty()
        if self.ignore_class is not None:
            self.ignore_class = class_id("ignore_class", self.ignore_class)
        if self.min_grade is not None:
            self.min_grade = real("min_grade", self.min_grade, above=0)
        if self.prediction_format == "ids":
            self._refuse_average_ties("retrieved ids, which carry no scores to tie")
        elif self._needs_list():
            self._refuse_average_ties("a value that depends on which irrelevant items are served")
        super()._check_options()

    def _refuse_average_ties(self, subject: str) -> None:
        if self.ties == "average":
            remedy = "The mean over tied orders cannot be had exactly here."
            refuse("ties", f'"index" for {subject}', '"average"', remedy)

    def _check_fit(self, batch: Batch) -> None:
        """Refuses predictions that are too narrow for this metric."""
        if self.k is None:
            return
        if batch.scores is None and batch.slots is not None and batch.slots < self.k:
            remedy = "Retrieve more, or pad with -1 if there are no more."
            refuse("y_pred", f"at least k={self.k} retrieved ids a row", batch.slots, remedy)
        if self._divides_by_k and batch.classes is not None and batch.classes < self.k:
            remedy = "Lower k, or check that the classes are on the last axis."
            refuse("k", f"at most the {batch.classes} classes of `y_pred`", self.k, remedy)

    def _faults(self, ranking: Ranking) -> dict[str, Tensor]:
        """The `[1, rows]` that hold a value which is bad for this metric alone."""
        return {}

    def _default_empty(self) -> Literal["zero", "skip"]:
        return "skip"

    def _needs_list(self) -> bool:
        """Whether the ids of irrelevant items in the top k matter."""
        return "retrieved" in self._class_sums()

    def _reads_each_label(self) -> bool:
        """Whether the ids of labels outside the top k matter."""
        return "relevant" in self._class_sums() or self.ties == "average"

    def _default_name(self) -> str:
        return self._stem if self.k is None else f"{self._stem}_at_{self.k}"

    def _reading(self) -> Reading:
        return Reading(
            self.label_format, self.prediction_format, self.ignore_class, self.negative_grades
        )

    def _family_key(self) -> Hashable:
        return id(self) if self._class_sums() else self._likeness(but="k")
