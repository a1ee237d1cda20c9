"""Reads the tensors of one update as a `Batch`, and notes the bad values among them."""

import math
from typing import Any

import numpy as np

from .._backend import Tensor, ops
from .._kernels import NOTHING, Exclusion, IdSummary, kernels_for
from .._kernels.elements import is_bad_weight
from .._kernels.embeddings import Embeddings, HostItems
from . import lookalikes, shapes
from .arguments import Layout, Tensors
from .batch import DEFAULT_MIN_GRADE, Batch, DenseGrades, IdLists, ListedScores, Reading, combined
from .ids import as_columns, pad_columns, read_ids, with_a_column
from .label_form import label_form
from .listed_scores import UNEVEN_WIDTH
from .predictions import check_predictions

_LOWEST_PADDING = -10_000  # Below this, an id is a wrapped or signed hash.


def read_batch(tensors: Tensors, layout: Layout, reading: Reading) -> Batch:
    return _Reader(shapes.with_classes_last(tensors, layout, reading.axis), layout, reading).read()


class _Reader:
    def __init__(self, tensors: Tensors, layout: Layout, reading: Reading) -> None:
        check_predictions(tensors, layout, reading)
        self.tensors, self.layout, self.reading = tensors, layout, reading
        y_pred = tensors["y_pred"]
        self.rows = shapes.Rows(y_pred, len(y_pred.shape) - 1)
        has_scores = reading.prediction_format == "scores"
        self.classes: Any = layout.full_shape(tensors, "y_pred")[-1] if has_scores else None
        self.evidence: dict[str, Tensor] = {}
        self.excluded = NOTHING
        self.counted: Tensor = None

    def read(self) -> Batch:
        values, present, columns = self._lists("y_pred")
        scores, retrieved, slots, classes, lengths = values, None, None, self.classes, None
        if self.layout.similarity:
            scores = self._embeddings(values, self.layout.similarity)
        elif classes and columns is not None:
            ids = ops.cast(columns, ops.index_dtype)
            scores = ListedScores(ops.where(present, values, -math.inf), ids, classes)
            if classes == UNEVEN_WIDTH:
                classes, lengths = None, ops.max(ids, axis=1) + 1
        elif classes is None:
            scores, retrieved = None, self._ids(values, present)[0]
            if "y_pred" in self.layout.ragged:  # A row ends where its results do, as if at a -1.
                retrieved = pad_columns(retrieved, 1, -1)
            else:
                slots = self.layout.full_shape(self.tensors, "y_pred")[-1]
        weights = self.rows.weights(self.tensors)
        if weights is not None:
            weights = self.rows.spread(weights)
            self._keep(weights != 0)
            self._flag("bad_weight", is_bad_weight(weights))
        labels = self._labels()
        if "exclude" in self.tensors and self.reading.label_format != "one":
            self._exclude(labels)
        if self.layout.similarity and isinstance(labels, IdLists) and labels.ids.shape[1] is None:
            raise ValueError(
                "Beside `EmbeddingScores`, lists of labels must have a known width in a graph. "
                "Pad them to one width, as `ksm.pad_labels` does."
            )
        return Batch(
            rows=self.rows,
            scores=scores,
            retrieved=retrieved,
            classes=classes,
            slots=slots,
            labels=labels,
            excluded=self.excluded,
            weights=weights,
            counted=self.counted,
            evidence=self.evidence,
            lengths=lengths,
        )

    def _embeddings(self, queries: Tensor, similarity: str) -> Embeddings:
        items = self.tensors.get("items")
        if items is None:
            items = HostItems(self.tensors["item_handle"], (self.classes, queries.shape[1]))
        return Embeddings(queries, items, self.tensors.get("item_bias"), similarity=similarity)

    def _lists(self, name: str) -> list[Tensor]:
        """An argument's values, which are present, and their columns, with one row axis."""
        parts = (name, f"{name}_present", f"{name}_columns")
        return [self.rows.lists(self.tensors.get(part)) for part in parts]

    def _keep(self, kept: Tensor) -> None:
        self.counted = kept if self.counted is None else self.counted & kept

    def _flag(self, fault: str, bad: Tensor) -> None:
        bad = ops.any(bad, axis=1) if len(bad.shape) == 2 else bad
        self.evidence[fault] = bad | self.evidence[fault] if fault in self.evidence else bad

    def _ids(self, values: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The ids, and each row's lowest."""
        ids, inexact = read_ids(values, present)
        if inexact is not None:
            self._flag("inexact_id", inexact)
        ids, ignored = with_a_column(ids, -1), self.reading.ignore_class
        far_below = ignored is not None and ignored < _LOWEST_PADDING
        others = ops.where(ids == ignored, -1, ids) if far_below else ids
        lowest = others[:, 0] if ops.shape(ids)[1] == 1 else ops.min(others, axis=1)
        self._flag("hashed_id", lowest < _LOWEST_PADDING)
        return ids, lowest

    # Labels

    def _labels(self) -> IdLists | DenseGrades:
        asked = self.reading.label_format
        form = label_form(self.tensors, self.layout, self.rows, self.classes, asked)
        values, present, columns = self._lists("y_true")
        columns = columns if columns is None else ops.cast(columns, ops.index_dtype)
        if form == "one id" or (form == "ids" and ops.shape(values)[1] == 1 and columns is None):
            return self._one_id(values, present, skips_negative=form == "one id")
        if form == "ids":
            return self._id_lists(values, present, columns)
        if form == "packed":
            return self._packed(values, present)
        if asked == "one":
            return self._one_hot(values, columns)
        return self._dense(values) if columns is None else self._listed_grades(values, columns)

    def _one_id(self, values: Tensor, present: Tensor, skips_negative: bool) -> IdLists:
        flat = (x if x is None else ops.reshape(x, (self.rows.count, 1)) for x in (values, present))
        ids = self._ids(*flat)[0]
        own, ignored = ids[:, 0], self.reading.ignore_class
        if ignored is not None and not skips_negative:
            self._keep(own != ignored)
        if ignored is not None and ignored >= 0:
            own = ops.where(own == ignored, -1, own)
            ids = own[:, None]
        if not skips_negative:  # In a list of one, any other padding leaves the row empty.
            return IdLists(ids, None, own)
        labelled = own >= 0
        for fault in sorted({"hashed_id", "inexact_id"} & self.evidence.keys()):
            labelled = labelled | self.evidence[fault]  # These must not hide their own rows.
        self._keep(labelled)
        return IdLists(ids, None, own)

    def _id_lists(self, values: Tensor, present: Tensor, columns: Tensor) -> IdLists:
        labels, summary = self._without_ignored(self._ids(values, present)[0], None)
        if self._doubts_zeros():
            ragged, floats = "y_true" in self.layout.ragged, shapes.is_float(values)
            width = None if ragged else self.layout.full_shape(self.tensors, "y_true")[-1]
            columns = columns if columns is None else with_a_column(columns, -1)
            self.evidence |= lookalikes.in_lists(summary)
            self.evidence |= lookalikes.in_matrix(summary, width, columns, self.classes, floats)
        return labels

    def _doubts_zeros(self) -> bool:
        return self.reading.label_format is None and self.reading.ignore_class != 0

    def _packed(self, pairs: Tensor, present: Tensor) -> IdLists:
        ids = self._ids(pairs[:, :, 0], None if present is None else present[:, :, 0])[0]
        grades = ops.where(ids >= 0, with_a_column(ops.cast(pairs[:, :, 1], "float32"), 0), 0.0)
        self._flag("bad_label", ~ops.isfinite(grades))
        is_excluded = grades < 0
        self.excluded = Exclusion(ops.where(is_excluded, ids, -1))
        labels, summary = self._without_ignored(ops.where(is_excluded, -1, ids), grades)
        if self._doubts_zeros():
            self.evidence |= lookalikes.in_lists(summary)
        return labels

    def _without_ignored(self, ids: Tensor, grades: Tensor) -> tuple[IdLists, IdSummary]:
        """Also skips the rows that hold `ignore_class` and no label."""
        ignored = self.reading.ignore_class
        others = None if ignored is None else ids != ignored
        if ignored is not None and ignored >= 0:
            ids = ops.where(others, ids, -1)
        if grades is not None:
            ids = ops.where(grades > 0, ids, -1)
            grades = ops.where(ids >= 0, grades, 0.0)
        summary = kernels_for(ids).summarize_ids(ids)
        if others is not None:
            self._keep((summary.highest >= 0) | ops.all(others, axis=1))
        largest = None if grades is None else ops.max(grades, axis=1)
        return IdLists(ids, grades, summary.highest, largest), summary

    def _check_grades(self, grades: Tensor) -> None:
        self._flag("bad_label", ~ops.isfinite(grades))
        if self.reading.negative_grades is None:
            self._flag("negative_grade", grades < 0)

    def _listed_grades(self, values: Tensor, columns: Tensor) -> IdLists:
        grades, columns = with_a_column(ops.cast(values, "float32"), 0), with_a_column(columns, -1)
        self._check_grades(grades)
        if self.reading.negative_grades == "exclude":
            self.excluded = Exclusion(ops.where(grades < 0, columns, -1))
        return self._without_ignored(ops.where(grades > 0, columns, -1), grades)[0]

    def _dense(self, values: Tensor) -> DenseGrades:
        column = self.reading.ignore_class
        has_column = column is not None and column >= 0
        ignored = NOTHING
        if has_column:
            ignored = Exclusion(ops.constant(np.array, ((column,),), ops.index_dtype))
        elif ops.dtype(values) == "bool":
            return DenseGrades(values, ignored)
        summary = kernels_for(values).summarize_grades(values, ignored, DEFAULT_MIN_GRADE)
        lowest, largest, count = summary
        extremes = ops.stack([lowest, largest], axis=1)
        if column is not None and has_column:
            own = ops.cast(values[:, column : column + 1], "float32")
            extremes = ops.concatenate([extremes, own], axis=1)
            self._keep(~((largest <= 0) & ops.any(own > 0, axis=1)))
        self._check_grades(extremes)
        if self.reading.negative_grades == "exclude":
            self.excluded = Exclusion(mask=ops.cast(values, "float32") < 0)
        return DenseGrades(values, ignored, largest, count)

    def _one_hot(self, values: Tensor, columns: Tensor) -> IdLists:
        """The class with the largest value, or the two of an even mix."""
        values = values if shapes.is_float(values) else ops.cast(values, "float32")
        if columns is not None or self.classes == 2:
            values = pad_columns(values, 3, 0.0)
        top = kernels_for(values).top_k(values, NOTHING, 3, ties=False)
        best = ops.cast(ops.take(values, as_columns(top.ids, ops.sizes(values)[1])), "float32")
        is_label = (best == best[:, :1]) & (best > 0)
        self._flag("bad_label", top.has_nan | ~ops.isfinite(best[:, 0]))
        self._flag("several_labels", is_label[:, 2] | (is_label[:, 1] & (best[:, 0] > 0.5)))
        ids = top.ids[:, :2]
        if columns is not None:
            ids = ops.take(pad_columns(columns, 3, -1), ops.maximum(ids, 0))
        ids = ops.where(is_label[:, :2], ids, -1)
        kept = is_label[:, 0]
        if self.reading.ignore_class is not None and self.reading.ignore_class >= 0:
            kept = kept & ops.all(ids != self.reading.ignore_class, axis=1)
        self._keep(kept | self.evidence["bad_label"] | self.evidence["several_labels"])
        return IdLists(ids, None)

    # Exclusion

    def _exclude(self, labels: IdLists | DenseGrades) -> None:
        exclude, rows = self.tensors["exclude"], self.rows
        shape, rank = self.layout.full_shape(self.tensors, "exclude"), len(rows.shape)
        is_mask = ops.dtype(exclude) == "bool" or "exclude" in self.layout.scipy
        classes = ops.shape(labels.values)[1] if isinstance(labels, DenseGrades) else self.classes
        shared = _applies_to_every_row(shape, rows.shape, is_mask)
        if "exclude" in self.layout.ragged:
            classes, shape = None, (*shape[:-1], None)
        width = shape[-1] if shared or len(shape) > rank else 1
        fits = shared or (len(shape) == rank + 1 and shapes.broadcasts(shape, rows.shape))
        if is_mask:
            as_wide = shapes.agree((width,), (classes,)) or "exclude" in self.layout.scipy
            fits = fits and as_wide and "exclude" not in self.layout.ragged
        else:
            may_be_a_mask = shapes.is_float(exclude) or "exclude_present" in self.tensors
            fits = fits or shapes.agree(shape, rows.shape)
            fits = fits and not (may_be_a_mask and classes is not None and width == classes)
        if not fits:
            raise ValueError(
                f"`exclude` must be integer ids for each of the rows {rows.shape} or `[1, ids]` "
                "for them all, or a bool mask shaped like the scores or `[classes]`. Received: "
                f"{ops.dtype(exclude)} of shape {shape}. Cast a mask to bool, and pad lists of "
                "ids with `ksm.pad_labels`."
            )

        def flat(x: Tensor) -> Tensor:
            if x is None or shared:
                return x if x is None else ops.reshape(x, (1, ops.sizes(x)[-1]))
            return rows.spread(x if len(shape) > rank else x[..., None])

        values, present, columns = (
            flat(self.tensors.get(f"exclude{part}")) for part in ("", "_present", "_columns")
        )
        if not is_mask:
            ids, lowest = self._ids(values, present)
            zero_pads = self.reading.ignore_class == 0
            self.evidence |= lookalikes.in_exclude(ids, lowest, width, classes, zero_pads)
            more = Exclusion(ids)
        elif columns is None:
            more = Exclusion(mask=values)
        else:
            listed = ops.where(ops.cast(values, "bool"), ops.cast(columns, ops.index_dtype), -1)
            more = Exclusion(with_a_column(listed, -1))
        self.excluded = combined(self.excluded, more)
        if shared:
            self.evidence = {
                k: ops.broadcast_to(x, (rows.count,)) for k, x in self.evidence.items()
            }


def _applies_to_every_row(shape: shapes.Shape, rows: shapes.Shape, is_mask: bool) -> bool:
    if len(shape) <= 1:
        return is_mask and len(shape) == 1
    if any(size != 1 for size in shape[:-1]) or len(shape) > len(rows) + 1:
        return False
    if not is_mask and shape == rows and shape[-1] != 1:
        raise ValueError(
            f"`exclude` has shape {shape}, so it could be one list for every row or one id for "
            f"each. Reshape it to {(1, *shape)} for the first, or to {(*shape, 1)} for the second."
        )
    return True
