"""One update's additions to the sums of every member."""

from collections.abc import Mapping, Sequence

from .._backend import Tensor, ops
from . import words
from .slots import POSITION, RATIO, SLOTS, SQUARES

# Which members' slot gets the sum of a `[lines, rows]` tensor. It has either a line
# for each member or one line for them all.
Entry = tuple[Sequence[int], str, Tensor]

# The unweighted counts of fewer rows stay far below 2^24, so a plain sum is exact.
_MANY_ROWS = 2**10


def ratio_entries(members: Sequence[int], numerator: Tensor, denominator: Tensor) -> list[Entry]:
    return [(members, RATIO[0], numerator), (members, RATIO[1], denominator)]


def square_entries(
    members: Sequence[int], squares: Sequence[Tensor], weights: Tensor | None
) -> list[Entry]:
    """Weights the squares once; being entries, they are weighted again."""
    return [
        (members, slot, square if weights is None else square * weights)
        for slot, square in zip(SQUARES, squares, strict=True)
    ]


def fault_entries(members: Sequence[int], faults: Mapping[str, Tensor]) -> list[Entry]:
    return [(members, name, ops.cast(rows, "float32")) for name, rows in faults.items()]


def _joined(entries: Sequence[Entry]) -> Tensor:
    return ops.concatenate([lines for *_, lines in entries], axis=0)


class Ledger:
    """Collects sums so that a whole collection needs a single two-word addition."""

    def __init__(self, members: int) -> None:
        self._sums = [ops.full((2, 1), 0.0, "float32")]  # For slots that get nothing.
        self._lines = 1
        self._line_of = [[0] * len(SLOTS) for _ in range(members)]

    def record_rows(
        self, weighted: Sequence[Entry], counted: Sequence[Entry], weights: Tensor | None
    ) -> None:
        """Sums entries over their rows. A row of weight 0 may hold anything."""
        entries = [*weighted, *counted]
        if weights is None:
            values = _joined(entries)
        else:
            values = ops.concatenate([_joined(weighted) * weights, *(x for *_, x in counted)], 0)
            values = ops.where(weights != 0, values, 0.0)
        if weights is None and (ops.shape(values)[1] or _MANY_ROWS) < _MANY_ROWS:
            sums = ops.sum(values, axis=1)
            self._file(entries, ops.stack([sums, 0 * sums]))
        else:
            self._file(entries, words.exact_sum(values))

    def record_terms(self, member: int, terms: Mapping[str, Tensor]) -> None:
        """Sums, for each slot, terms that are already weighted and of one length."""
        if entries := [((member,), slot, x[None]) for slot, x in terms.items()]:
            values = _joined(entries)
            alone = ops.shape(values)[1] == 1
            sums = ops.stack([values, 0 * values])[:, :, 0] if alone else words.exact_sum(values)
            self._file(entries, sums)

    def _file(self, entries: Sequence[Entry], sums: Tensor) -> None:
        self._sums.append(sums)
        for members, slot, lines in entries:
            count = lines.shape[0]
            for offset, member in enumerate(members):
                self._line_of[member][POSITION[slot]] = self._lines + offset % count
            self._lines += count

    def add_to(self, states: Sequence[Tensor]) -> list[Tensor]:
        """Each member's `[2, slots]` state with the recorded sums added."""
        lines = ops.constant(self._line_of if states[1:] else self._line_of[0], ops.index_dtype)
        more = ops.look_up(ops.concatenate(self._sums, axis=1), lines, axis=1)
        if len(states) == 1:
            return [words.add(states[0], more)]
        return list(ops.unstack(words.add(ops.stack(states, axis=1), more), axis=1))
