"""The one warning that says why a result is NaN."""

import warnings
from collections.abc import Callable

from .._backend import Tensor, runtime
from .._backend.keras_internals import in_symbolic_scope


class Alarm:
    """Warns once between resets, and makes no step wait for an accelerator.

    A step is one update and then one result. Keras asks for one more result at the end of an
    epoch, and that one may wait. What a loop of steps leaves unread is read at the reset.
    """

    def __init__(self) -> None:
        self._has_warned = False
        self._updates = 0  # Since the last result.
        self._unread: Tensor = None

    def note_update(self, state: Tensor) -> None:
        if runtime.is_concrete(state):
            self._updates += 1

    def warn_if(self, is_spoilt: Tensor, check: Callable[[], None]) -> None:
        # Keras builds a model on made-up data, of which the user need not hear.
        if not runtime.is_concrete(is_spoilt) or self._has_warned or in_symbolic_scope():
            return
        in_a_step, self._updates, self._unread = self._updates == 1, 0, None
        if in_a_step and not runtime.is_on_cpu(is_spoilt):
            self._unread = is_spoilt
        elif is_spoilt:
            try:
                check()
            except ValueError as error:
                self._has_warned = True
                warnings.warn(str(error), RuntimeWarning, stacklevel=3)

    def reset(self, check: Callable[[], None]) -> None:
        self._updates = 0
        if self._unread is not None:
            self.warn_if(self._unread, check)
        self._has_warned = False
