"""One update's additions to the sums of every member."""

from collections.abc import Sequence
from typing import NamedTuple

from .._backend import Tensor, ops
from .._kernels import kernels_for
from .._state.slots import POSITION, SLOTS, WEIGHTED


class Entry(NamedTuple):
    """What each row adds to one slot of some members."""

    members: Sequence[int]
    slot: str
    values: Tensor  # `[rows]` or `[1, rows]` for them all, or `[members, rows]`.


def add_rows(
    sums: Sequence[Tensor],
    members: Sequence[int],
    entries: Sequence[Entry],
    weights: Tensor = None,
    counted: Tensor = None,
) -> list[Tensor]:
    """The `[2, slots]` sums of the members, plus the entries of the rows that are `counted`.

    The other rows may hold anything. However many members there are, this is one addition.
    """
    groups: dict[tuple[bool, int, str], list[Entry]] = {}
    for entry in entries:  # Like tensors are joined first, and so cast or weighted at once.
        is_weighted = weights is not None and entry.slot in WEIGHTED
        groups.setdefault(
            (is_weighted, len(entry.values.shape), ops.dtype(entry.values)), []
        ).append(entry)
    parts, size, source = [], 0, {member: [-1] * len(SLOTS) for member in members}
    for (is_weighted, rank, _), group in groups.items():
        alike = [entry.values for entry in group]
        if is_weighted:
            parts.append(ops.concatenate(alike, axis=0) * weights)
        else:
            parts += [ops.cast(x, "float32") for x in (alike if rank == 2 else [ops.stack(alike)])]
        for its_members, slot, values in group:
            count = 1 if rank == 1 else values.shape[0]
            for offset, member in enumerate(its_members):
                source[member][POSITION[slot]] = size + offset % count
            size += count
    values = ops.concatenate(parts, axis=0) if parts[1:] else parts[0]
    values = values if counted is None else ops.where(counted, values, 0.0)
    add, sources = kernels_for(values).add_rows, tuple(map(tuple, source.values()))
    if len(members) == 1:
        return [add(sums[0], values, sources[0], whole=weights is None)]
    return list(ops.unstack(add(ops.stack(sums, axis=1), values, sources, weights is None), axis=1))
