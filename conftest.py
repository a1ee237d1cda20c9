"""Set-up shared by the tests and the doctests."""

import hypothesis
import pytest

import keras_stream_metrics as ksm

# Every new shape costs a compilation, so there are few examples and no deadline.
hypothesis.settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _ksm_in_doctests(doctest_namespace):
    doctest_namespace["ksm"] = ksm
