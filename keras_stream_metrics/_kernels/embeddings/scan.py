"""One pass over all items, wherever they are kept."""

import functools
import math

from ..._backend import Tensor, ops, runtime
from ..choice import kernels_for
from ..interface import Exclusion
from . import tiles
from .answers import Answers, Questions, merged, side_by_side
from .items import Embeddings, HostItems
from .similarity import with_item_terms, with_queries_prepared
from .tiling import Tiling, by_rows, choose, streamed_parts


def scan(embeddings: Embeddings, excluded: Exclusion, ids: Tensor, questions: Questions) -> Answers:
    """Answers the questions, about labels `ids` from -1 up to the number of items."""
    embeddings = with_queries_prepared(embeddings)
    queries, items, bias = embeddings[:3]
    classes = items.shape[0]
    is_streamed = isinstance(items, HostItems)
    parts = streamed_parts(items.shape) if is_streamed else ops.count_shards(items)
    size = math.ceil(classes / parts)
    listed = max(ops.shape(x)[1] or 0 for x in (ids, excluded.ids) if x is not None)
    kernels, count = kernels_for(queries), ops.shape(queries)[0]
    can_fuse = hasattr(kernels, "fuses_products") and kernels.fuses_products(queries)
    tiling = choose(count, (size, items.shape[1]), listed, questions, kernels.tile_size(), can_fuse)
    own_questions = questions._replace(depth=min(questions.depth, size))
    scan_rows = runtime.as_one_call(
        tiles.scan_rows, (tiling, own_questions), own_questions.columns(ids.shape[1])
    )

    def scan_part(part: int | Tensor, items: Tensor, bias: Tensor, *shared: Tensor) -> Answers:
        centre, *rows = shared
        own = Embeddings(rows[0], items, bias, centre, similarity=embeddings.similarity)
        own = with_item_terms(own, tiling.items)
        source = items, own.bias, centre, own.scale, ops.full((), 0, ops.index_dtype) + part * size
        return by_rows(lambda *chunk: scan_rows(*chunk, *source), tiling.rows, *rows)

    pivots = None
    if questions.counted and tiling.items < classes:
        pivots = by_rows(functools.partial(_pivots, embeddings, tiling), tiling.rows, queries, ids)
        pivots = pivots["scores"]
    shared = embeddings.centre, queries, ids, pivots, *excluded
    if is_streamed:
        found = ops.map(
            lambda i: scan_part(i, *embeddings.span(i * size, size)[1:3], *shared), parts
        )
    else:
        found = ops.map_shards(scan_part, (items, bias), shared)
    found = merged(found, questions)
    return found if pivots is None else _without_itself(found, pivots)


def _pivots(embeddings: Embeddings, tiling: Tiling, queries: Tensor, ids: Tensor) -> Answers:
    """The labels' scores, from products shaped like every other, so that equal items tie."""
    rows, labels = ids.shape
    step = max(1, min(labels, tiling.items // rows))
    band = min(rows, tiling.items)  # Of the rows whose labels fit in one tile.
    bands, places = math.ceil(rows / band), ops.arange(tiling.items)

    def of_tile(index: Tensor) -> Answers:
        first_row, first_label = index % bands * band, index // bands * step
        row = ops.minimum(first_row + places // step, rows - 1)
        label = ops.minimum(first_label + places % step, labels - 1)
        wanted = ops.look_up(ops.reshape(ids, (-1,)), row * labels + label)
        scores = _scores(embeddings._replace(queries=queries).padded_at(wanted))
        own = ops.look_up(ops.reshape(scores, (-1,)), row * tiling.items + places)
        return {"scores": ops.reshape(own[: band * step], (band, step))}

    found = ops.map(of_tile, bands * math.ceil(labels / step))["scores"]
    return {"scores": side_by_side(ops.reshape(found, (-1, bands * band, step)))[:rows, :labels]}


def _without_itself(found: Answers, pivots: Tensor) -> Answers:
    """Should a label's two products have been rounded differently, it still ties with itself."""
    passed, missed = (
        ops.cast(x, ops.index_dtype) for x in (found["own"] > pivots, found["own"] != pivots)
    )
    changes = {"ahead": -passed, "higher": -passed, "equal": missed}
    return {name: x + changes[name] if name in changes else x for name, x in found.items()}


def full_matrix(embeddings: Embeddings) -> Tensor:
    """All scores `[rows, classes]`, less a constant in each row."""
    embeddings, classes = with_queries_prepared(embeddings), embeddings.items.shape[0]
    size = choose(None, tuple(embeddings.items.shape), 0, Questions(0, False, ()), 2**20).items

    def of_tile(index: Tensor) -> Answers:
        return {"scores": _scores(embeddings.span(index * size, size))}

    return side_by_side(ops.map(of_tile, math.ceil(classes / size))["scores"])[:, :classes]


def _scores(tile: Embeddings) -> Tensor:
    size = tile.items.shape[0]
    product = runtime.as_one_call(_product, None, {"scores": (size, "float32")})
    return product(*with_item_terms(tile, size)[:-1])["scores"]


def _product(_: None, *tensors: Tensor) -> Answers:
    return {"scores": ops.product(*Embeddings(*tensors).factors())}
