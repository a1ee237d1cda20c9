"""Sorts the members of a plan by what they can share. Members go by their position."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from .._inputs.batch import DEFAULT_MIN_GRADE, Reading
from .._ranking.labels import POSITIVE
from .._ranking.scores import Request
from .specs import RankingSpec

type Members = dict[int, RankingSpec]


class Family(NamedTuple):
    """Members that differ in k alone, and so are measured in one go."""

    spec: RankingSpec
    members: tuple[int, ...]
    cutoffs: tuple[tuple[float], ...]


class OrderGroup(NamedTuple):
    """Members that read one order."""

    request: Request
    members: tuple[int, ...]
    families: list[Family]


class ReadingGroup(NamedTuple):
    """Members that read the inputs in the same way."""

    reading: Reading
    specs: Members
    orders: list[OrderGroup]


def reading_groups(specs: Sequence[RankingSpec]) -> list[ReadingGroup]:
    """The deepest orders come first, so that the rest can reuse their selection."""
    groups = []
    for members in _split(dict(enumerate(specs)), lambda spec: spec.reading):
        alike = _split(
            members, lambda s: (s.averages_ties, s.min_grade, s.k is None, s.cut_at_relevant)
        )
        orders = sorted(map(_order_group, alike), key=lambda group: -(group.request.depth or 0))
        groups.append(ReadingGroup(next(iter(members.values())).reading, members, orders))
    return sorted(groups, key=lambda group: -(group.orders[0].request.depth or 0))


def _order_group(members: Members) -> OrderGroup:
    specs = list(members.values())
    request = Request(
        ties=specs[0].averages_ties,
        min_grade=max(specs[0].min_grade or DEFAULT_MIN_GRADE, POSITIVE),
        depth=max(spec.k or 0 for spec in specs) or None,
        to_relevant=specs[0].cut_at_relevant,
        reads_list=any(spec.reads_list for spec in specs),
        reads_each_label=any(
            "relevant" in x.class_sums or (x.table_size and not x.reads_list) for x in specs
        ),
        reads_grades=any(spec.graded or not spec.built_in for spec in specs),
        reads_candidates=any(spec.reads_candidates for spec in specs),
    )
    families = [
        Family(
            next(iter(family.values())),
            tuple(family),
            tuple((s.k or math.inf,) for s in family.values()),
        )
        for family in _split(members, lambda spec: spec.family or object())
    ]
    return OrderGroup(request, tuple(members), families)


def _split(members: Members, key: Callable[[RankingSpec], Hashable]) -> list[Members]:
    groups: dict[Hashable, Members] = {}
    for member, spec in members.items():
        groups.setdefault(key(spec), {})[member] = spec
    return list(groups.values())
