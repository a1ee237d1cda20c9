"""Reads the tensors of one update as a batch of rows to rank."""

from collections.abc import Mapping
from typing import NamedTuple

from .._backend import Tensor, ops
from .._options import refuse
from . import shapes
from .arguments import Containers
from .dense import DenseGrades, is_bad_grade
from .ids import comparable, pad_columns, read_ids
from .label_form import label_form
from .shapes import Rows

_NARROWEST_SUSPECT_LIST = 8


class Reading(NamedTuple):
    """The options that say how inputs are read."""

    label_format: str | None
    prediction_format: str
    ignore_class: int | None
    negative_grades: str | None


class Batch:
    """One batch in canonical form, with its leading axes flattened into rows.

    Attributes:
        scores: `[rows, classes]`, or `None` beside `retrieved` ids `[rows, slots]`.
        classes: The width of `scores`, or `None`.
        slots: The width of `retrieved`, if it is known and was the caller's choice.
        label_ids: `[rows, labels]`, negative for padding; `None` beside `dense` labels.
        grades: Non-negative, shaped like `label_ids`, 0 for padding.
        graded: Whether grades other than 0 and 1 are possible.
        largest_grade: `[rows]` before exclusion, if `graded`.
        excluded_ids: `[rows, ids]` or `None`.
        excluded_mask: `[rows, classes]` or `None`.
        weights: `[rows]`, 0 for rows that do not count; `None` if all weigh 1.
        faults: For each kind of bad value, the `[1, rows]` that hold one.
    """

    def __init__(
        self, tensors: Mapping[str, Tensor], containers: Containers, reading: Reading
    ) -> None:
        self._tensors, self._containers, self._reading = tensors, containers, reading
        self.faults: dict[str, Tensor] = {}
        self.scores: Tensor = None
        self.retrieved: Tensor = None
        self.label_ids: Tensor = None
        self.grades: Tensor = None
        self.dense: DenseGrades | None = None
        self.largest_grade: Tensor = None
        self.excluded_ids: Tensor = None
        self.excluded_mask: Tensor = None
        self.slots: int | None = None
        self.graded = False

        self._read_predictions()
        weights = self.rows.weights(tensors)
        self.weights = None if weights is None else self.rows.spread(weights)
        if "sample_weight" in tensors:
            self._flag("bad_weight", shapes.is_bad_weight(self.weights))
        self._read_labels()
        if "exclude" in tensors:
            self._read_exclude()

    def _flag(self, fault: str, bad: Tensor | None) -> None:
        if bad is not None:
            rows = (ops.any(bad, axis=1) if len(bad.shape) == 2 else bad)[None]
            self.faults[fault] = rows | self.faults[fault] if fault in self.faults else rows

    def _flat(self, name: str) -> tuple[Tensor, Tensor | None]:
        """An argument's values and which are present, with at least two axes."""
        values, present = self._tensors[name], self._tensors.get(f"{name}_present")
        flat = [x if x is None else self.rows.flatten(x) for x in (values, present)]
        if len(values.shape) == len(self.rows.shape):
            flat = [x if x is None else x[:, None] for x in flat]
        return flat[0], flat[1]

    def _ids(self, values: Tensor, present: Tensor | None) -> Tensor:
        ids, inexact = read_ids(values, present)
        self._flag("inexact_id", inexact)
        return _with_a_column(ids, -1)

    def _read_predictions(self) -> None:
        y_pred, ragged = self._tensors["y_pred"], "y_pred" in self._containers.ragged
        if self._reading.prediction_format == "scores":
            shapes.check_scores(self._tensors, 'Pass `prediction_format="ids"` for retrieved ids.')
        elif len(y_pred.shape) < 2 or ops.dtype(y_pred) == "bool":
            received = f"{ops.dtype(y_pred)} of shape {ops.shape(y_pred)}"
            refuse("y_pred", "retrieved ids `[rows..., slots]`", received)
        self.rows = Rows(y_pred, len(y_pred.shape) - 1)
        values, present = self._flat("y_pred")
        if self._reading.prediction_format == "scores":
            self.scores, self.classes = values, ops.shape(y_pred)[-1]
            return
        self.retrieved, self.classes = self._ids(values, present), None
        # A ragged row ends where its results end, which is what an empty slot says.
        if ragged:
            self.retrieved = pad_columns(self.retrieved, 1, -1)
        self.slots = None if ragged else ops.shape(y_pred)[-1]

    def _read_labels(self) -> None:
        asked = self._reading.label_format
        form = label_form(self._tensors, self._containers, self.rows, self.classes, asked)
        values, present = self._flat("y_true")
        if form == "matrix":
            self._read_matrix(self._tensors["y_true_columns"], values)
        elif form == "dense":
            self._read_dense(values)
        elif form == "packed":
            ids = self._ids(values[:, :, 0], None if present is None else present[:, :, 0])
            grades = _with_a_column(ops.cast(values[:, :, 1], "float32"), 0)
            grades = ops.where(ids >= 0, grades, 0.0)
            self._flag("bad_label", is_bad_grade(grades))
            self._exclude_ids(ops.where(grades < 0, ids, -1))
            self._list_labels(ops.where(grades < 0, -1, ids), ops.maximum(grades, 0.0))
        else:
            if "y_true" not in self._containers.ragged:
                self._flag_multi_hot(values, present, _NARROWEST_SUSPECT_LIST)
            self._list_labels(self._ids(values, present), None)

    def _flag_multi_hot(self, values: Tensor, present: Tensor | None, narrowest: int) -> None:
        width = ops.sizes(values)[1]
        if self._reading.label_format == "ids" or self._reading.ignore_class == 0:
            return
        if ops.shape(values)[1] is not None and width < narrowest:
            return
        if present is None:
            only_bits = ops.all((values == 0) | (values == 1), axis=1)
        else:  # A sparse multi-hot row holds several 1s and nothing else.
            ones, entries = ops.count([present & (values == 1), present], (1,))
            only_bits = (ones > 1) & (ones == entries)
        self._flag("multi_hot_ids", only_bits & (width >= narrowest))

    def _list_labels(self, ids: Tensor, grades: Tensor | None) -> None:
        ignored = self._reading.ignore_class
        if ignored is not None:
            is_ignored = ids == ignored
            ids = ops.where(is_ignored, -1, ids)
            real = ids >= 0 if grades is None else (ids >= 0) & (grades > 0)
            kept = ops.any(real, axis=1) | ~ops.any(is_ignored, axis=1)
            self.weights = shapes.keep(self.weights, kept)
        self.label_ids = ids
        if grades is None:
            self.grades = ops.cast(ids >= 0, "float32")
        else:
            self.grades, self.graded = ops.where(ids >= 0, grades, 0.0), True
            self.largest_grade = ops.max(self.grades, axis=1)

    def _flag_grades(self, grades: Tensor) -> None:
        self._flag("bad_label", is_bad_grade(grades))
        if self._reading.negative_grades is None:
            self._flag("negative_grade", grades < 0)

    def _read_matrix(self, columns: Tensor, values: Tensor) -> None:
        grades = ops.cast(values, "float32")
        self._flag_grades(grades)
        if self._reading.negative_grades == "exclude":
            self._exclude_ids(ops.where(grades < 0, columns, -1))
        self._list_labels(columns, ops.maximum(grades, 0.0))

    def _read_dense(self, values: Tensor) -> None:
        self.dense = dense = DenseGrades(values, self._reading.ignore_class)
        self.graded = ops.dtype(values) != "bool"
        if self.graded or dense.ignored is not None:
            self.largest_grade, extremes = dense.extremes()
            self._flag_grades(extremes)
        for column in dense.ignored_column():
            kept = (self.largest_grade > 0) | ~ops.any(column > 0, axis=1)
            self.weights = shapes.keep(self.weights, kept)
        if self.graded and self._reading.negative_grades == "exclude":
            self.excluded_mask = dense.negatives()

    def _read_exclude(self) -> None:
        exclude, rank = self._tensors["exclude"], len(self.rows.shape)
        shape, ragged = ops.shape(exclude), "exclude" in self._containers.ragged
        full_width = not ragged and self.classes is not None and shape[rank:] == (self.classes,)
        is_mask = ops.dtype(exclude) == "bool"
        ambiguous = full_width and (shapes.is_float(exclude) or "exclude_present" in self._tensors)
        fits = shapes.agree(shape[:rank], self.rows.shape) and len(shape) <= rank + 1
        if not fits or (is_mask and not full_width) or (ambiguous and not is_mask):
            refuse(
                "exclude",
                f"integer ids for each of the rows {self.rows.shape}, or a bool mask shaped like "
                "the scores",
                f"{ops.dtype(exclude)} of shape {shape}",
                "Cast a mask to bool; `ksm.pad_labels` pads lists of ids.",
            )
        values, present = self._flat("exclude")
        if is_mask:
            known = self.excluded_mask
            self.excluded_mask = values if known is None else values | known
            return
        if not ragged:
            self._flag_multi_hot(values, present, 3 if full_width else _NARROWEST_SUSPECT_LIST)
        self._exclude_ids(self._ids(values, present))

    def _exclude_ids(self, ids: Tensor) -> None:
        if self._reading.ignore_class is not None:
            ids = ops.where(ids == self._reading.ignore_class, -1, ids)
        if self.excluded_ids is not None:
            ids = ops.concatenate(comparable(self.excluded_ids, ids), axis=1)
        self.excluded_ids = ids


def _with_a_column(x: Tensor, padding: int) -> Tensor:
    """Reductions need a column, and a batch of empty lists has none."""
    return x if ops.shape(x)[1] else pad_columns(x, 1, padding)
