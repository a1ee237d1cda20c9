from unittest import mock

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
    if keras.backend.backend() != "jax":
        yield
        return
    import jax
    from jax._src import compiler

    is_quick = request.path.stem.removeprefix("test_") not in ABOUT_MACHINE_CODE
    jax.config.update("jax_disable_most_optimizations", is_quick)
    usual = compiler.get_compile_options

    def with_older_emitters(*arguments, **keywords):
        options = usual(*arguments, **keywords)
        options.env_option_overrides += [("xla_cpu_use_fusion_emitters", False)]
        return options

    has_older_emitters = jax.__version_info__ < (0, 11)
    chosen = with_older_emitters if is_quick and has_older_emitters else usual
    with mock.patch.object(compiler, "get_compile_options", chosen):
        yield
