"""`functools.cached_property` without the lock that stops `torch.compile` on Python 3.11."""

from collections.abc import Callable
from typing import Any


def lazy(compute: Callable[[Any], Any]) -> Any:
    name = f"_cached_{compute.__name__}"

    def read(self: Any) -> Any:
        if not hasattr(self, name):
            setattr(self, name, compute(self))
        return getattr(self, name)

    return property(read, doc=compute.__doc__)
