"""Kernels for JAX and TensorFlow, which XLA compiles.

Times in the comments are for 256 rows on two CPU cores.
"""

from .counting import count_ahead, counting_limit
from .ids import find_repeats, match, summarize_ids
from .selection import block_peaks, tile_size, top_k
from .sums import add_rows, segment_add, sum_elements, sum_tail, summarize_grades
