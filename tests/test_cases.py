"""The shared hard cases, eagerly and compiled."""

import json

import numpy as np
import pytest

import keras_stream_metrics as ksm

from .support import (
    AS_ON_AN_ACCELERATOR,
    ROOT,
    close,
    compiled_update,
    compilers,
    slow_case,
    values,
)


def typed(nested):
    array = np.array(nested)
    return array.astype("int32" if array.dtype.kind == "i" else "float32")


def outcome(case, compiler):
    metric = getattr(ksm, case["metric"])(**case["args"])
    update = metric.update_state if compiler is None else compiled_update(metric, compiler, "eager")
    try:
        for batch in case["updates"]:
            update(**{name: typed(x) for name, x in batch.items()})
    except Exception as error:  # `torch.compile` wraps it in one of its own.
        if not (isinstance(error, ValueError) or "ValueError" in str(error)):
            raise
        return "ValueError"
    return values(metric)


PATH = ROOT.parent / "shared" / "cases.json"
CASES = json.loads(PATH.read_text())["cases"] if PATH.exists() else []


@pytest.mark.parametrize(
    "compiler",
    [slow_case(None, on="jax"), *compilers("xla", "unknown batch", AS_ON_AN_ACCELERATOR)],
)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_a_shared_case(case, compiler):
    wanted = case["expect"]
    assert outcome(case, compiler) == (wanted if wanted == "ValueError" else close(float(wanted)))
