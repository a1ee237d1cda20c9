import gc

import hypothesis
import pytest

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
def small_heap():
    """Compilers leave millions of objects behind, which every collection would visit again."""
    gc.freeze()
