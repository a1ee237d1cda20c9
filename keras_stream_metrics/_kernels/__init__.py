"""The few functions that read whole rows of scores or labels, and all the tuning.

`portable.py` says what each one does. The other modules give the same values, faster.
"""

from .choice import kernels_for
from .interface import NOTHING, Counts, Exclusion, IdSummary, TopK

__all__ = ["NOTHING", "Counts", "Exclusion", "IdSummary", "TopK", "kernels_for"]
