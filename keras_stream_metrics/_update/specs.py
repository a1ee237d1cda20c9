"""All that the update knows of a metric."""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from .._backend import Tensor
from .._inputs.batch import Reading
from .._ranking.ranking import Ranking


class Pooled(NamedTuple):
    """A measure whose numerator and denominator are summed over rows, then divided."""

    numerator: Tensor
    denominator: Tensor


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Spec:
    key: Hashable  # Equal for metrics that compute the same, and so can share compiled code.
    dtype: str
    uncertainty: bool
    value_without_rows: float
    class_sums: tuple[str, ...] = ()  # Of "hits", "relevant" and "retrieved".
    value_from_classes: Callable[[Sequence[Tensor]], Tensor] | None = None
    table_size: int = 0  # Of the table that holds a number for each class, if there is one.
    table_name: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ComparisonSpec(Spec):
    threshold: float | None
    ignored: int | None


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class RankingSpec(Spec):
    measure: Callable[[Ranking], Tensor | Pooled]
    k: int | None
    reading: Reading
    averages_ties: bool
    refuses_out_of_range: bool
    skips_empty_rows: bool
    min_grade: float | None = None
    num_classes: int | None = None
    # Equal for metrics that differ in k alone, and so are measured in one go.
    family: Hashable = None
    built_in: bool = True  # A user's measure is guarded against ties and odd values.
    linear: bool = True
    graded: bool = False  # Whether any positive grade counts, whatever `min_grade` is.
    cut_at_relevant: bool = False  # Whether each row's number of relevant items stands for k.
    divides_by_k: bool = False  # If so, k may not pass the class count.
    reads_list: bool = False  # Whether the ids of irrelevant items in the top k matter.
    reads_candidates: bool = False
    undefined: str | None = None  # The fault of a counted row whose value is 0.


def split_state(
    specs: Sequence[Spec], state: Iterator[Tensor]
) -> tuple[list[Tensor], dict[int, Tensor]]:
    """Each member's sums, and the sums by class of those that keep any."""
    sums, by_class = [], {}
    for member, spec in enumerate(specs):
        sums.append(next(state))
        if spec.class_sums:
            by_class[member] = next(state)
    return sums, by_class
