"""How many queries and items are multiplied at once."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..._backend import Tensor, ops
from .answers import Answers, Questions

KEPT = 2**24  # Elements that a chunk of rows keeps from all its tiles.
WIDEST_SINGLE_TILE = 2**15
STREAMED_ELEMENTS = 2**24  # Of host items that are on the device at once.
# A product may round the columns at its edge differently, so no tile has an odd width.
_ALIGNMENT = 128


class Tiling(NamedTuple):
    rows: int
    items: int
    block: int | None  # Of the items that share one maximum, if the top k is screened by those.
    elements: int  # That a temporary may have.
    is_fused: bool  # Whether one kernel finds the blocks' maxima, and stores no product.


def is_worth_counting(labels: int, classes: int, k: int) -> bool:
    """Each label adds as much as a tenth of a narrow product, and a top k as much as two."""
    return labels <= 2 or k == classes


def streamed_parts(shape: tuple[int, ...]) -> int:
    return math.ceil(math.prod(shape) / STREAMED_ELEMENTS)


def is_worth_streaming(shape: tuple[int, ...]) -> bool:
    """Whether host items are too large to be copied to the device whole."""
    return streamed_parts(shape) > 4


def choose(
    rows: int | None,
    shape: tuple[int, ...],
    listed: int,
    questions: Questions,
    elements: int,
    can_fuse: bool = False,
) -> Tiling:
    """For items of that shape. Each tile goes through `listed` labels or excluded ids a row."""
    (items, width), depth = shape, questions.depth
    block = _block_size(items, width, depth) if items > WIDEST_SINGLE_TILE else None
    is_fused = can_fuse and block is not None and not questions.counted
    held = elements * 8 if is_fused else elements  # Scores in a tile.
    if items <= WIDEST_SINGLE_TILE:
        tile = items
    elif is_fused:
        tile = min(held // min(rows or 512, 4096), elements // width)
    elif block or not depth:  # Tiles that stay in cache, and eight or more to one for the labels.
        tile = elements // min(rows or 512, max(512, elements // 2**14))
        tile = min(max(tile, 32 * listed), items // 8, elements // 32)
    else:  # Each tile has a top k of its own, which shows less beside a wide product.
        tile = max(2**17 * depth // max(width, 64), 256 * depth, elements // 256, 32 * listed)
        tile = min(tile, items // (4 if questions.counted else 1), elements // 32)
    tile = _evenly(items, max(tile, 1), max(_ALIGNMENT, block or 0))
    tiles = -(-items // tile)
    kept = tiles * (tile // block if block else depth) + tiles * listed * bool(questions.counted)
    most = max(
        8,
        min(
            max(held * 5 // 4 // tile, 128 if width < 128 else 256),
            KEPT * max(1, elements // 2**24) // max(kept, 1),
        ),
    )
    return Tiling(
        _evenly(rows, most, 1) if rows else min(most, 256), tile, block, elements, is_fused
    )


def _block_size(items: int, width: int, depth: int) -> int | None:
    """The size that balances selecting among the blocks with scoring the best ones again."""
    sizes = (x for x in (512, 256, 128, 64, 32) if x * x * max(width, 16) * depth <= 40 * items)
    # Beside any width, it pays to score 1/256 of the items again.
    return next(sizes, 32 if 256 * 32 * depth <= items else None) if depth else None


def _evenly(count: int, most: int, multiple: int) -> int:
    """A size near `most` that cuts `count` into pieces with little left over."""
    pieces = math.ceil(count / most)
    return math.ceil(count / pieces / multiple) * multiple


def by_rows(function: Callable[..., Answers], size: int, *tensors: Tensor) -> Answers:
    """Calls `function` on `size` rows at a time. Any tensor but the first may have a single row."""
    rows = ops.sizes(tensors[0])[0]
    if ops.shape(tensors[0])[0] == size:
        return function(*tensors)

    def chunk(index: Tensor) -> Answers:
        own = ops.minimum(ops.arange(size) + index * size, rows - 1)
        first, *rest = tensors
        rest = [x if x is None or x.shape[0] == 1 else ops.look_up(x, own) for x in rest]
        return function(ops.look_up(first, own), *rest)

    chunks = ops.map(chunk, (rows + size - 1) // size)
    return {name: ops.reshape(x, (-1, x.shape[2]))[:rows] for name, x in chunks.items()}
