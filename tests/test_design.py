"""The shape of the package, and what importing it does."""

import ast
import re

import pytest

from keras_stream_metrics._kernels import portable
from keras_stream_metrics._kernels.interface import Kernels

from .support import ROOT, only_on, run_python

PACKAGE = ROOT / "keras_stream_metrics"
LAYERS = [
    "_backend",
    "_options",
    "_storage",
    "_state",
    "_kernels",
    "_inputs",
    "_ranking",
    "_update",
    "_metrics",
    "_evaluation",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    for path in [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]:
        depth = len(path.relative_to(PACKAGE).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                for target in [node.module] if node.module else [x.name for x in node.names]:
                    assert target.split(".")[0] in LAYERS[: LAYERS.index(layer)], path


def test_only_the_backend_and_the_kernels_know_which_backend_runs():
    naming = re.compile(
        r"\bBACKEND|backend\(\)|import (torch|jax|tensorflow|numba)|is_fused|targets_cpu|may_branch"
    )
    found = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if naming.search(path.read_text())
    }
    assert found == {"_backend", "_kernels"}


def test_each_kernel_has_a_portable_twin_and_the_core_calls_no_other():
    kernels = {name for name in vars(Kernels) if not name.startswith("_")}
    core = "".join(x.read_text() for x in PACKAGE.rglob("*.py") if "_kernels" not in x.parts)
    called = set(re.findall(r"(?:self\._kernels|kernels_for\(.*?\))\.(\w+)", core))
    assert called == kernels - {"block_peaks", "tile_size"}
    assert kernels <= vars(portable).keys()


@only_on("torch")
def test_switching_backends_and_back_and_refusing_openvino():
    run_python(
        "-c",
        "import keras, pytest\n"
        "keras.backend.backend = lambda: 'openvino'\n"
        "with pytest.raises(ImportError, match='OpenVINO'): import keras_stream_metrics\n"
        "for backend in ('torch', 'numpy', 'torch'):\n"
        "    keras.config.set_backend(backend)\n"
        "    import keras, keras_stream_metrics as ksm\n"
        "    assert keras.backend.backend() == backend\n"
        "    assert float(ksm.StreamingAccuracy()([1, 2], [1, 1])) == 0.5\n",
    )


@only_on("torch")
def test_the_portable_kernels_run_the_numpy_backend():
    tests = [
        "tests/test_cases.py",
        "tests/test_reference.py",
        "tests/test_wide_rows.py::test_float64_scores_are_not_rounded_into_ties",
    ]
    tests += ["tests/test_refusals.py::test_large_numpy_ids_are_exact_or_refused"]
    run_python("-m", "pytest", "-k", "not test_each_way", *tests, KERAS_BACKEND="numpy")
