"""Keras's NumPy backend."""

import numpy as np

from .default import Ops


class NumpyOps(Ops):
    # Keras narrows these to 32 bits, which would round float64 scores and ids.
    floor = staticmethod(np.floor)
    maximum = staticmethod(np.maximum)
    where = staticmethod(np.where)
