"""`EmbeddingScores`."""

from typing import Any, Literal, Self

import keras
import numpy as np

from .._backend import containers, runtime
from .._options import one_of
from . import host


class EmbeddingScores:
    """The scores `[rows..., classes]` of queries against items, which are never stored.

    Pass it as `y_pred` wherever scores are taken, or as an argument of a compiled function.
    Products are summed in float32, and identical items tie.

    Args:
        queries: `[rows..., width]`.
        items: `[classes, width]`. A Keras variable is read at each call. A large NumPy array
            or memory map stays on the host, and is sent to the device in parts.
        bias: `[classes]`, added to the scores. An item with a bias of -inf is never retrieved.
        similarity: `"dot"`, `"cosine"`, or `"euclidean"` for minus the squared distance. A zero
            vector has a cosine of 0 with everything.

    Raises:
        ValueError: If the shapes do not fit.

    Examples:
        >>> items = [[1.0, 0.0], [0.0, 1.0], [2.0, 2.0]]
        >>> scores = ksm.EmbeddingScores([[3.0, 1.0]], items)  # 3, 1 and 8.
        >>> float(ksm.MeanReciprocalRankAtK(None)([0], scores))
        0.5
    """

    def __init__(
        self,
        queries: Any,
        items: Any,
        *,
        bias: Any = None,
        similarity: Literal["dot", "cosine", "euclidean"] = "dot",
    ) -> None:
        one_of("similarity", similarity, "dot", "cosine", "euclidean")
        self.queries, self.items = _dense("queries", queries), _dense("items", items)
        self.bias = None if bias is None else _dense("bias", bias)
        self.similarity = similarity
        asked, table = tuple(self.queries.shape), tuple(self.items.shape)
        if len(asked) < 2 or len(table) != 2 or not table[1] or asked[-1] != table[1]:
            raise ValueError(
                "`queries` `[rows..., width]` and `items` `[classes, width]` must have the same "
                f"known width. Received: shapes {asked} and {table}. Give a single query a batch "
                "axis. The kernel of a `Dense` layer is `[width, classes]`, so transpose it."
            )
        if self.bias is not None and tuple(self.bias.shape) != table[:1]:
            raise ValueError(
                f"`bias` must have one number for each item, as shape {table[:1]}. Received: "
                f"shape {tuple(self.bias.shape)}."
            )

    @property
    def shape(self) -> tuple[Any, ...]:
        """That of the matrix it stands for."""
        return (*self.queries.shape[:-1], self.items.shape[0])

    def __repr__(self) -> str:
        return f"EmbeddingScores(shape={self.shape}, similarity={self.similarity!r})"

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[str]]:
        parts = (self.queries, self.items, self.bias)
        return tuple(map(containers.value_of, parts)), (self.similarity,)

    @classmethod
    def tree_unflatten(cls, options: tuple[Any], parts: tuple[Any, ...]) -> Self:
        scores = object.__new__(cls)  # The parts may be stand-ins with no shape.
        (scores.queries, scores.items, scores.bias), (scores.similarity,) = parts, options
        return scores


runtime.register_container(EmbeddingScores)


def _dense(name: str, x: Any) -> Any:
    if callable(x):
        raise ValueError(
            f"`{name}` must be an array or a tensor. Received: a {type(x).__name__}. Pass the "
            "layer's output, or its table, such as `layer.embeddings` or `layer.weight`."
        )
    if containers.is_strided(x) or isinstance(x, keras.Variable) or type(x) is np.ndarray:
        return x
    is_sparse = containers.is_scipy_matrix(x) or containers.fill(x) is not None
    if not is_sparse and runtime.is_tensor(x):
        return x
    array = None if is_sparse else host.to_array(name, host.without_frame(x))
    if array is None:
        raise ValueError(
            f"`{name}` must be dense, with rows of one length. Received: a sparse or uneven "
            f"{type(x).__name__}. The product of two SciPy matrices can itself be `y_pred`."
        )
    return array
