"""The value of each metric, from its sums."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._backend import Tensor, ops, runtime
from .._inputs.arguments import Layout
from .._state.slots import FAULTS, SUSPICIONS, WEIGHTED
from .specs import Spec, split_state


@dataclasses.dataclass(frozen=True)
class _Members:
    """Most metrics are one sum over another, and so are equal here and share a compiled program."""

    key: Hashable
    specs: Sequence[Spec] = dataclasses.field(compare=False)


def results_of(specs: Sequence[Spec]) -> Callable[[list[Tensor]], tuple[list[Tensor], Tensor]]:
    """From the state to each member's value, and whether bad values made any of them NaN."""
    key = tuple(x.key if x.class_sums else (x.dtype, x.value_without_rows) for x in specs)
    program = runtime.compile(_results, _Members(key, specs))

    def results(state: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        *values, is_spoilt = program(state, {}, tuple(Layout()))
        return values, is_spoilt

    return results


def _results(members: _Members, state: list[Tensor], tensors: Any, layout: Any) -> list[Tensor]:
    specs = members.specs
    dtypes = [spec.dtype if runtime.has_float64 else "float32" for spec in specs]
    widest = max(dtypes)

    def joined(pair: Tensor) -> Tensor:
        return ops.sum(ops.cast(pair, widest), axis=0)

    pairs, by_class = split_state(specs, iter(state))
    sums = joined(ops.stack(pairs, axis=2))
    numerator, denominator = sums[0], sums[1]
    start, count = len(WEIGHTED) + len(FAULTS), len(SUSPICIONS)
    shares = ops.constant(np.array, tuple((x.share,) for x in SUSPICIONS.values()), widest)
    suspect = sums[start : start + count] > sums[start + count :] * shares
    faulty = ops.any(sums[len(WEIGHTED) : start] != 0, axis=0) | ops.any(suspect, axis=0)
    spoilt = faulty | ~ops.isfinite(abs(numerator) + denominator)

    values = numerator / denominator
    if by_class:
        values = list(ops.unstack(values))
        for member, pair in by_class.items():
            spec = specs[member]
            by_name = ops.reshape(joined(pair), (len(spec.class_sums), -1))
            values[member] = spec.value_from_classes(ops.unstack(by_name))  # type: ignore[misc]
        values = ops.stack(values)
    without_rows = ops.constant(np.array, tuple(s.value_without_rows for s in specs), widest)
    values = ops.where(spoilt, math.nan, ops.where(denominator == 0, without_rows, values))
    typed = [ops.cast(x, dtype) for x, dtype in zip(ops.unstack(values), dtypes, strict=True)]
    return [*typed, ops.any(spoilt)]
