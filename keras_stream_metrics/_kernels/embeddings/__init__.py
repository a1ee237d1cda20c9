"""Ranks the products of queries and items a tile at a time, with the kernels of a matrix."""

from .answers import Questions, count_names
from .items import Embeddings, HostArrays, HostItems
from .scan import full_matrix, scan
from .tiling import is_worth_counting, is_worth_streaming

__all__ = [
    "Embeddings",
    "HostArrays",
    "HostItems",
    "Questions",
    "count_names",
    "full_matrix",
    "is_worth_counting",
    "is_worth_streaming",
    "scan",
]
