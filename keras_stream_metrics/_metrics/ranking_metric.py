"""The base of the ranking metrics, built in or a user's own."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from .._backend import Tensor, runtime
from .._inputs.batch import Reading
from .._options import class_id, integer, one_of, real
from .._ranking.ranking import Ranking
from .._update.specs import RankingSpec
from .base import StreamingMetric
from .configurable import frozen


@dataclasses.dataclass(eq=False, repr=False)
class RankingMetric(StreamingMetric):
    """The options and methods of every ranking metric. Subclass it to write your own.

    For scores `[rows..., classes]`, labels are one id `[rows...]`, lists of ids padded
    with -1 `[rows..., labels]`, dense grades `[rows..., classes]`, or the (id, grade)
    pairs of `pack_labels`. Higher scores rank first, and -inf is never retrieved.

    Args:
        k: How many of each row's best items count.
        axis: The class axis of the scores, and of whatever is shaped like them.
        label_format: `"ids"` or `"dense"`, for labels that could be either.
        prediction_format: `"ids"` for ids that were already retrieved, best first.
        ignore_class: A padding id. A row that holds it and no real id is skipped.
        out_of_range: `"miss"` takes a label past the last class for a relevant item that the
            model cannot score. `"refuse"` makes it a bad value, and is the default of every
            metric but `PrecisionAtK`.
        negative_grades: What a negative dense label means: `"exclude"` the item, or
            merely `"irrelevant"`. By default it is a bad value.
        min_grade: The grade from which an item is relevant; 0.5 by default.
        ties: `"average"` gives the exact mean over all orders of tied items, and is the default
            wherever it can be had. `"index"` lets the lower id win.
        empty: Whether a row with nothing relevant counts as `"zero"` or is left out
            (`"skip"`). Precision and pooled F1 count it by default, and the rest skip it.

    Attributes:
        linear: Set this on a subclass whose `measure` is linear in the quantities that depend
            on the order. Without it, a row whose value a tie could change is a bad value.
        lower_is_better: Set this on a subclass for the callbacks of Keras to minimise it.
        value_range: The values that a subclass's rows can have, for `confidence_interval`.

    Examples:
        >>> class TwoHitsAtK(ksm.RankingMetric):
        ...     def measure(self, ranking):
        ...         return ranking.hits >= 2
        >>> float(TwoHitsAtK(2)([[0, 1], [0, 2]], [[3.0, 2.0, 1.0]] * 2))
        0.5
    """

    k: int | None
    _: dataclasses.KW_ONLY
    axis: int = -1
    label_format: Literal["ids", "dense"] | None = None
    prediction_format: Literal["scores", "ids"] = "scores"
    ignore_class: int | None = -100
    out_of_range: Literal["refuse", "miss"] | None = None
    negative_grades: Literal["exclude", "irrelevant"] | None = None
    min_grade: float | None = None
    ties: Literal["average", "index"] | None = None
    empty: Literal["zero", "skip"] | None = None

    linear: ClassVar[bool] = False
    value_range = (-math.inf, math.inf)

    _stem: ClassVar[str] = ""  # The default name, less "_at_<k>".
    _whole_row: ClassVar[bool] = True  # Whether k may be `None`.
    _default_out_of_range: ClassVar[Literal["refuse", "miss"]] = "refuse"
    # As in `RankingSpec`.
    _cut_at_relevant: ClassVar[bool] = False
    _divides_by_k: ClassVar[bool] = False
    _graded: ClassVar[bool] = False
    _reads_candidates: ClassVar[bool] = False
    _undefined: ClassVar[str | None] = None
    _table_name: ClassVar[str] = ""

    def measure(self, ranking: Ranking) -> Tensor | tuple[Tensor, Tensor]:
        """Each row's value, of which the metric is the weighted mean.

        It may read the metric's options and attributes, but not its variables. A pair
        `(numerator, denominator)` makes the metric the ratio of their sums over the rows.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `measure(self, ranking)`.")

    @runtime.untransformed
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
            exclude: Ids `[rows..., ids]`, or a bool mask shaped like the scores, of items that
                are neither ranked nor relevant. Ids `[1, ids]` or a mask `[classes]` apply to
                every row.

        Raises:
            ValueError: If the shapes do not fit. The state is then unchanged.
        """
        self._add_batch(y_true, y_pred, sample_weight, exclude)

    @runtime.untransformed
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
        return self._plan.per_row(self._tables(), y_true, y_pred, exclude)[0]

    def _check_options(self) -> None:
        if self.k is not None or not (self._whole_row or self._cut_at_relevant):
            remedy = "Only MRR, MAP, DCG and NDCG take `k=None`." if self.k is None else ""
            self.k = integer("k", self.k, minimum=1, remedy=remedy)
        self.axis = integer("axis", self.axis)
        one_of("label_format", self.label_format, None, "ids", "dense")
        one_of("prediction_format", self.prediction_format, "scores", "ids")
        one_of("out_of_range", self.out_of_range, None, "refuse", "miss")
        one_of("negative_grades", self.negative_grades, None, "exclude", "irrelevant")
        one_of("ties", self.ties, None, "average", "index")
        one_of("empty", self.empty, None, "zero", "skip")
        if self.ignore_class is not None:
            self.ignore_class = class_id("ignore_class", self.ignore_class)
        if self.min_grade is not None:
            self.min_grade = real("min_grade", self.min_grade, above=0)
        obstacle = self._obstacle_to_averaging()
        if obstacle and self.ties == "average":
            raise ValueError(
                f'`ties` must be "index" for `{self.name or self._default_name()}`, as {obstacle}. '
                "Leave `ties` out, and it is averaged wherever that is exact."
            )
        self.ties = self.ties or ("index" if obstacle else "average")
        self.empty = self.empty or self._default_empty()
        self.out_of_range = self.out_of_range or self._default_out_of_range
        super()._check_options()

    def _obstacle_to_averaging(self) -> str | None:
        if self.prediction_format == "ids":
            return "retrieved ids carry no scores to tie"
        return (
            "its value depends on which irrelevant items are served" if self._reads_list() else None
        )

    def _default_empty(self) -> Literal["zero", "skip"]:
        return "skip"

    def _reads_list(self) -> bool:
        return "retrieved" in self._class_sums()

    def _default_name(self) -> str:
        words = re.sub("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", type(self).__name__)
        stem = self._stem or words.lower().removesuffix("_at_k")
        return stem if self.k is None else f"{stem}_at_{self.k}"

    def _value_from_classes(self, sums: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def _spec(self) -> RankingSpec:
        options, built_in = self._without_state(), self._is_built_in("measure")
        key: Any = type(self), frozen(self._options() | self._own_attributes() | {"k": None})
        reading = (self.label_format, self.prediction_format, self.ignore_class)
        return RankingSpec(
            key=(key, self.k, self.dtype),
            # A user's measure may read `self.k`, and so cannot serve other cutoffs.
            family=key if built_in and not self._class_sums() else None,
            measure=options.measure,
            k=self.k,
            reading=Reading(self.axis, *reading, self.negative_grades),
            averages_ties=self.ties == "average",
            refuses_out_of_range=self.out_of_range == "refuse",
            skips_empty_rows=self.empty == "skip",
            min_grade=self.min_grade,
            num_classes=getattr(self, "num_classes", None),
            built_in=built_in,
            linear=built_in or self.linear,
            graded=self._graded,
            cut_at_relevant=self._cut_at_relevant,
            divides_by_k=self._divides_by_k,
            reads_list=self._reads_list(),
            dtype=self.dtype,
            uncertainty=self.uncertainty,
            value_without_rows=math.nan,
            class_sums=self._class_sums(),
            value_from_classes=options._value_from_classes,
            table_size=sum(map(len, self._tables())),
            table_name=self._table_name,
            reads_candidates=self._reads_candidates or not built_in,
            undefined=self._undefined if built_in else None,
        )


class BuiltInMetric(RankingMetric):
    """A ranking metric of this library, which a collection knows by the stem of its name."""

    by_stem: ClassVar[dict[str, type[BuiltInMetric]]] = {}

    value_range: ClassVar[tuple[float, float]] = (0, 1)
    _whole_row = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_stem" in vars(cls) and cls._is_built_in():
            cls.by_stem[cls._stem] = cls
        elif "measure" in vars(cls) and "value_range" not in vars(cls) and not cls._is_built_in():
            cls.value_range = RankingMetric.value_range
