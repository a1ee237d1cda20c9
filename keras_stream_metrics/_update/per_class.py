"""Sums for every class at once, scattered from each row's few ids."""

from collections.abc import Sequence

from .._backend import Tensor, ops
from .._inputs.ids import as_columns, within
from .._ranking.order import flat
from .._ranking.ranking import Ranking
from .._state import words


def sums_by_class(ranking: Ranking, names: Sequence[str], weights: Tensor, classes: int) -> Tensor:
    """Words `[2, names, classes]`: the weight of the rows that hit, retrieve or want each."""
    order, sums = ranking.order, []
    for name in names:
        if name == "hits":
            parts = order.hits_by_id(ranking.k)
        elif name == "retrieved":
            parts = [(order.ids, order.reach(flat, ranking.k)[0])]
        else:
            parts = [(order.labels.items[0], order.relevance(*order.labels.items))]
        first, *others = (_scatter(ids, amounts, weights, classes) for ids, amounts in parts)
        sums.append(words.add(first, others[0]) if others else first)
    return ops.stack(sums, axis=1)


def _scatter(ids: Tensor, amounts: Tensor, weights: Tensor, classes: int) -> Tensor:
    counted = within(ids, classes) & (weights[:, None] != 0)
    values = ops.where(counted, amounts * weights[:, None], 0.0)
    columns = ops.reshape(ops.broadcast_to(as_columns(ids, classes), ops.sizes(values)), (-1,))
    return words.exact_sum(
        ops.reshape(values, (1, -1)), lambda part: ops.scatter_add(columns, part[0], classes)
    )


def has_unknown_class(ids: Tensor, counts: Tensor, classes: int) -> Tensor:
    """`[1, rows]`: whether an id that `counts` has no entry in a table of `classes`."""
    return ops.any((ids >= classes) & (counts > 0), axis=1)[None]
