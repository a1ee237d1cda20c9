"""Adds a batch to the sums of every class, from each row's few ids."""

from .._backend import Tensor, ops
from .._inputs.batch import Batch
from .._inputs.ids import as_columns, within
from .._kernels import kernels_for
from .._ranking.ranking import Ranking
from .._state import words
from .specs import RankingSpec


def add(
    state: Tensor,
    spec: RankingSpec,
    ranking: Ranking,
    batch: Batch,
    counted: Tensor,
    groups: Tensor,
) -> Tensor:
    """Words `[2, names * classes]`, plus the weight of the rows that hit, want or retrieve each.

    With the number of each row's group, the words hold one such set of sums after another.
    """
    order, classes = ranking.order, spec.num_classes or 0
    weights = (
        ops.full((batch.rows.count,), 1.0, "float32") if batch.weights is None else batch.weights
    )
    for mask in (batch.counted, counted):
        weights = weights if mask is None else ops.where(mask, weights, 0.0)

    listed = []
    for number, name in enumerate(spec.class_sums):
        if name == "hits":
            parts = order.hits_by_id(ranking.cutoffs)
        elif name == "relevant":
            parts = [(order.labels.items[0], order.relevance(*order.labels.items))]
        else:
            parts = [(order.ids, order.worth(None, ranking.cutoffs)[0])]
        for ids, amounts in parts:
            adds = within(ids, classes) & (weights[:, None] != 0)
            values = ops.where(adds, amounts * weights[:, None], 0.0)
            places = as_columns(ids, classes) + number * classes
            if groups is not None:
                first = ops.cast(groups, ops.index_dtype) * (len(spec.class_sums) * classes)
                listed.append((places + ops.reshape(first, (-1, 1)), values))
            elif ops.shape(ids)[0] == 1 and ops.shape(values)[0] != 1:
                state = words.add(state, _column_sums(values, places[0], state.shape[1]))
            else:
                listed.append((places, values))
    places, values = (ops.concatenate(parts, axis=1) for parts in zip(*listed, strict=True))
    return kernels_for(values).segment_add(state, places, values)


def _column_sums(values: Tensor, places: Tensor, size: int) -> Tensor:
    """In dense labels every row has the same ids, so the rows are summed first."""

    def add_up(part: Tensor) -> Tensor:
        sums = ops.sum(ops.reshape(part, ops.sizes(values)), axis=0)
        return ops.segment_sum(ops.cast(sums, ops.dtype(part)), places, size)

    return words.exact_sum(ops.reshape(values, (1, -1)), add_up)


def has_unknown_class(spec: RankingSpec, ranking: Ranking, batch: Batch) -> Tensor | None:
    """`[rows]`: whether an id that counts has no entry in the metric's table or sums."""
    order, size = ranking.order, spec.table_size or (spec.class_sums and spec.num_classes)
    if spec.table_size and not spec.reads_list:
        ids, counts = order.labels.items[0], order.relevance(*order.labels.items)
    elif size and batch.classes is None:
        ids, counts = order.ids, order.worth(None, ranking.cutoffs)[0]
    else:
        return None
    return ops.any((ids >= size) & (counts > 0), axis=1)
