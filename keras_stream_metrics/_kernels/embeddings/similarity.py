"""Each similarity as `query . (item - centre) * scale + bias`, less a constant in each row."""

from ..._backend import Tensor, ops, runtime
from .answers import Answers
from .items import Embeddings
from .tiling import by_rows


def with_queries_prepared(embeddings: Embeddings) -> Embeddings:
    if embeddings.similarity == "dot":
        return embeddings
    queries = ops.cast(embeddings.queries, "float32")
    if embeddings.similarity == "cosine":
        return embeddings._replace(queries=queries * _inverse_lengths(queries))
    # Far from the origin, the product and the squared length would cancel. The median of a few
    # items is near them, and keeps whole numbers whole.
    spread = ops.arange(9) * ((embeddings.items.shape[0] - 1) // 8)
    sample = ops.cast(embeddings.at(spread).items, "float32")
    centre = ops.sort(ops.where(ops.isfinite(sample), sample, 0.0), axis=0)[4:5]
    return embeddings._replace(queries=2 * (queries - centre), centre=centre)


def with_item_terms(embeddings: Embeddings, tile: int) -> Embeddings:
    """They are worked out a tile at a time, so that identical items get identical terms."""
    similarity, bias = embeddings.similarity, embeddings.bias
    bias = bias if bias is None else ops.cast(bias, "float32")
    if similarity == "dot":
        return embeddings._replace(bias=bias)
    call = runtime.as_one_call(_terms, tile, {"term": (1, "float32")})
    term = call(embeddings.items, embeddings.centre)["term"][:, 0]
    if similarity == "cosine":
        return embeddings._replace(scale=term, bias=bias)
    return embeddings._replace(bias=-term if bias is None else bias - term)


def _terms(tile: int, items: Tensor, centre: Tensor) -> Answers:
    def of_tile(items: Tensor) -> Answers:
        items = ops.cast(items, "float32")
        if centre is None:
            return {"term": _inverse_lengths(items)}
        return {"term": _squared_lengths(items - centre)}

    return by_rows(of_tile, tile, items)


def _squared_lengths(vectors: Tensor) -> Tensor:
    return ops.sum(vectors * vectors, axis=1, keepdims=True)


def _inverse_lengths(vectors: Tensor) -> Tensor:
    """0 for a zero vector. The first division keeps the squares within float32."""
    largest = ops.max(abs(vectors), axis=1, keepdims=True)
    inverse = _squared_lengths(vectors / largest) ** -0.5 / largest
    return ops.where(ops.all(vectors == 0, axis=1, keepdims=True), 0.0, inverse)
