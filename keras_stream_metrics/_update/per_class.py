"""Adds a batch to the sums of every class, from each row's few ids."""

from collections.abc import Sequence

from .._backend import Tensor, ops
from .._inputs.ids import as_columns, within
from .._ranking import strategy
from .._ranking.order import flat
from .._ranking.ranking import Ranking
from .._state import words


def add_by_class(state: Tensor, ranking: Ranking, names: Sequence[str], weights: Tensor) -> Tensor:
    """Words `[2, names, classes]`, plus the weight of the rows that hit, retrieve or want each."""
    classes, order = state.shape[2], ranking.order
    lines = []
    for name in names:
        if name == "hits":
            parts = order.hits_by_id(ranking.k)
        elif name == "retrieved":
            parts = [(order.ids, order.reach(flat, ranking.k)[0])]
        else:
            parts = [(order.labels.items[0], order.relevance(*order.labels.items))]
        lines.append([_weighted(ids, amounts, weights, classes) for ids, amounts in parts])
    if all(strategy.touches_few(ops.shape(x), classes) for line in lines for _, x in line):
        return _add_to_those_touched(state, lines)
    sums = []
    for line in lines:
        first, *others = (_sums_of_all(*part, classes) for part in line)
        sums.append(words.add(first, others[0]) if others else first)
    return words.add(state, ops.stack(sums, axis=1))


def _weighted(ids: Tensor, amounts: Tensor, weights: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    counted = within(ids, classes) & (weights[:, None] != 0)
    return as_columns(ids, classes), ops.where(counted, amounts * weights[:, None], 0.0)


def _listed(columns: Tensor, values: Tensor) -> list[Tensor]:
    return [ops.reshape(x, (-1,)) for x in (ops.broadcast_to(columns, ops.sizes(values)), values)]


def _sums_of_all(columns: Tensor, values: Tensor, classes: int) -> Tensor:
    if ops.shape(columns)[0] == 1:  # Dense labels: every row has the same columns.
        sizes, columns = ops.sizes(values), columns[0]

        def add_up(part: Tensor) -> Tensor:
            sums = ops.cast(ops.sum(ops.reshape(part, sizes), axis=0), ops.dtype(part))
            return ops.scatter_add(columns, sums, classes)

        return words.exact_sum(ops.reshape(values, (1, -1)), add_up)
    columns, values = _listed(columns, values)
    return words.exact_sum(values[None], lambda part: ops.scatter_add(columns, part[0], classes))


def _add_to_those_touched(state: Tensor, lines: list[list[tuple[Tensor, Tensor]]]) -> Tensor:
    _, names, classes = state.shape
    entries = [
        _listed(columns + number * classes, values)
        for number, line in enumerate(lines)
        for columns, values in line
    ]
    places, values = (ops.concatenate(parts, axis=0) for parts in zip(*entries, strict=True))
    # Entries for one place share a group, and each writes the same new value there.
    groups = ops.search(ops.sort(places[None], axis=1), places[None])[0]
    count = ops.sizes(places)[0]
    more = words.exact_sum(
        values[None], lambda part: ops.look_up(ops.scatter_add(groups, part[0], count), groups)
    )
    places = ops.stack([places, places + names * classes])
    sums = words.add(ops.look_up(ops.reshape(state, (-1,)), places), more)
    return ops.put(state, ops.reshape(places, (-1,)), ops.reshape(sums, (-1,)))


def has_unknown_class(ids: Tensor, counts: Tensor, classes: int) -> Tensor:
    """`[1, rows]`: whether an id that `counts` has no entry in a table of `classes`."""
    return ops.any((ids >= classes) & (counts > 0), axis=1)[None]
