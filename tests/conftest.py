import gc

import hypothesis
import keras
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

# These check the optimised code. The others check definitions and inputs on many shapes.
ABOUT_MACHINE_CODE = {"embeddings", "kernels", "state", "wide_rows"}


@pytest.fixture(autouse=True, scope="module")
def quick_machine_code(request):
    """XLA still rewrites and fuses the graph, but works less on its code, which saves over half."""
    if keras.backend.backend() == "jax":
        import jax

        is_quick = request.path.stem.removeprefix("test_") not in ABOUT_MACHINE_CODE
        jax.config.update("jax_disable_most_optimizations", is_quick)


@pytest.fixture(autouse=True)
def small_heap():
    """Compilers leave millions of objects behind, which every collection would visit again."""
    gc.freeze()
