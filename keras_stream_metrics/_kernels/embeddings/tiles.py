"""Goes through the items for one chunk of rows.

A wide top k keeps only each block's maximum on the way, and then scores the k best blocks again.
Any other block is outranked by k blocks, each of which holds a score ahead of all of its own.
"""

import math
from typing import Protocol, cast

from ..._backend import Tensor, ops
from ..choice import kernels_for
from ..interface import Exclusion
from .answers import Answers, Questions, best_of, count_names, merged, side_by_side
from .items import Embeddings
from .tiling import Tiling, by_rows


def scan_rows(options: tuple[Tiling, Questions], *tensors: Tensor) -> Answers:
    """The items are a part of all, and `first` is the id of the first."""
    tiling, questions = options
    queries, ids, pivots, excluded_ids, mask, items, bias, centre, scale, first = tensors
    embeddings, size = Embeddings(queries, items, bias, centre, scale), tiling.items
    kernels, places = kernels_for(queries), ids - first
    excluded = Exclusion(None if excluded_ids is None else excluded_ids - first, mask)

    def scan_tile(index: Tensor) -> Answers:
        start = index * size
        factors = embeddings.span(start, size).factors()
        left_out = Exclusion(
            None if excluded_ids is None else excluded.ids - start,
            None if mask is None else _columns(mask, ops.arange(size) + (first + start)),
        )
        if tiling.is_fused:
            peaks, reach = _fused(queries).product_peaks(*factors, left_out, tiling.block or 1)
            return {"peaks": peaks, "reach": reach}
        scores, found = ops.product(*factors), {}
        if tiling.block:
            found["peaks"], found["reach"] = kernels.block_peaks(scores, left_out, tiling.block)
        elif questions.depth:
            found = best_of(scores, left_out, questions)
            found["ids"] += first + start
        if questions.counted or "spill" in found:
            columns = ops.clip(places - start, 0, size - 1)
            own = ops.where(columns + start == places, ops.take(scores, columns), -math.inf)
            found |= {"listed": own} if "spill" in found else {}
        for ties in questions.counted:
            # Among equal scores, an id wins against the columns after it.
            limits = ops.where(ids < 0, -1, ops.clip(places - start, 0, size))
            has_nan, *counts = kernels.count_ahead(
                scores, left_out, own if pivots is None else pivots, limits, size, ties
            )
            found |= {"own": own, "has_nan": has_nan[:, None]}
            for name, count in zip(count_names(ties), counts, strict=False):
                found[name] = ops.cast(count, ops.index_dtype)
        return found

    found = ops.map(scan_tile, math.ceil(items.shape[0] / size))
    if not tiling.block:
        return merged(found, questions)
    peaks, reach = found.pop("peaks"), found.pop("reach")
    best = _from_peaks(embeddings, excluded, first, places, peaks, reach, tiling, questions)
    return (merged(found, questions) if found else {}) | best


def _columns(mask: Tensor, ids: Tensor) -> Tensor:
    """The mask at the same ids in every row, or at each row's own."""
    ids = ops.clip(ids, 0, mask.shape[1] - 1)
    if len(ids.shape) == 1:
        return ops.look_up(mask, ids, axis=1)
    return ops.look_up(mask[0], ids) if mask.shape[0] == 1 else ops.take(mask, ids)


def _from_peaks(
    embeddings: Embeddings,
    excluded: Exclusion,
    first: Tensor,
    labels: Tensor,
    peaks: Tensor,
    reach: Tensor,
    tiling: Tiling,
    questions: Questions,
) -> Answers:
    size, depth, kernels = tiling.block or 1, questions.depth, kernels_for(peaks)
    chosen = best_of(side_by_side(peaks), Exclusion(), questions)
    # In order of id, so that position still breaks ties.
    blocks = ops.sort(ops.where(chosen["values"] > -math.inf, chosen["ids"], -1), axis=1)
    ids = ops.reshape(blocks[:, :, None] * size + ops.arange(size), (-1, depth * size))
    left_out = Exclusion(
        mask=None if excluded.mask is None else _columns(excluded.mask, ids + first)
    )
    if excluded.ids is not None:
        listed = ops.broadcast_to(excluded.ids, (blocks.shape[0], ops.sizes(excluded.ids)[1]))
        slots = ops.broadcast_to(ops.cast(ops.arange(depth) + 1, "float32"), blocks.shape)
        slot = ops.cast(kernels.match(blocks, slots, listed // size), ops.index_dtype) - 1
        left_out = left_out._replace(ids=slot * size + listed % size)

    count = labels.shape[1] if questions.ties else 0
    padding = ops.full((blocks.shape[0], -count % size), -1, ops.index_dtype)
    scores = _score_again(embeddings, ops.concatenate([ids, labels[:, :count], padding], 1), tiling)
    scores, listed = scores[:, : depth * size], scores[:, depth * size :][:, :count]
    found = best_of(scores, left_out, questions)
    found |= {"ids": ops.take(ids, found["ids"]) + first, "has_nan": chosen["has_nan"]}
    if not questions.ties:
        return found

    # A block that was not chosen holds the k-th score only as its maximum. The two products may
    # round differently, so each is compared with its own kind.
    bound = chosen["values"][:, -1:]

    def in_other_blocks() -> Tensor:
        at_bound = ops.sum(ops.where(peaks == bound, reach, 0), axis=(0, 2))[:, None]
        taken = ops.where(
            chosen["values"] == bound, ops.take(side_by_side(reach), chosen["ids"]), 0
        )
        return ops.cast(at_bound - ops.sum(taken, axis=1, keepdims=True), ops.index_dtype)

    spill = chosen["spill"]
    elsewhere = ops.shortcut(lambda: ops.all(spill <= 0), lambda: 0 * spill, in_other_blocks)
    lowest = ops.min(kernels.block_peaks(scores, left_out, size)[0], axis=1, keepdims=True)
    elsewhere = ops.where(found["values"][:, -1:] == lowest, elsewhere, 0)
    return found | {"spill": found["spill"] + elsewhere, "listed": listed}


def _score_again(embeddings: Embeddings, ids: Tensor, tiling: Tiling) -> Tensor:
    """The scores of each row's own items."""

    def of_rows(queries: Tensor, ids: Tensor) -> Answers:
        own = vectors.at(ids).centred_items()
        return {"scores": ops.row_products(ops.cast(queries, "float32"), ops.cast(own, "float32"))}

    queries, items, bias, centre, scale, _ = embeddings
    inside, vectors = ops.clip(ids, 0, items.shape[0] - 1), Embeddings(queries, items, None, centre)
    if tiling.is_fused:
        scores = _fused(queries).row_products(queries, items, centre, inside)
    else:
        of_a_row = ids.shape[1] * items.shape[1]
        rows = max(1, min(ids.shape[0], max(tiling.elements // 2, 2**21) // of_a_row))
        scores = by_rows(of_rows, rows, queries, ids)["scores"]
    scores = scores if scale is None else scores * ops.look_up(scale, inside)
    scores = scores if bias is None else scores + ops.look_up(bias, inside)
    return ops.where(ids == inside, scores, -math.inf)


class _FusedKernels(Protocol):
    """What a device offers if it `fuses_products`, as `torch/gpu_products.py` does."""

    def product_peaks(
        self, queries: Tensor, items: Tensor, bias: Tensor, excluded: Exclusion, size: int
    ) -> tuple[Tensor, Tensor]: ...

    def row_products(
        self, queries: Tensor, items: Tensor, centre: Tensor, ids: Tensor
    ) -> Tensor: ...


def _fused(x: Tensor) -> _FusedKernels:
    return cast(_FusedKernels, kernels_for(x))
