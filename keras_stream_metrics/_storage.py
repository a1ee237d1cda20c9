"""The pickled form of a metric: plain data that names no backend and no class path.

Every pickle ever made names `restore` by this module's path, so neither may move.
"""

from collections.abc import Sequence
from typing import Any

import keras

FORMAT_VERSION = 2


def restore(
    version: int, serialized: dict[str, Any], state: Any, classes: Sequence[type] = ()
) -> Any:
    """`classes` are those of a user's members that are not registered with Keras."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This metric was pickled in format {version}, and this release reads formats up "
            f"to {FORMAT_VERSION}. Upgrade keras-stream-metrics."
        )
    with keras.saving.custom_object_scope({x.__name__: x for x in classes}):
        metric = keras.saving.deserialize_keras_object(serialized)
    metric._write_state(state)
    return metric
