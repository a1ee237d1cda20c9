"""Every code block of the manual runs and shows its true output.

Run as a script, this checks the README against whatever copy of the package is installed.
"""

import doctest
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_page(page):
    source = "\n".join(blocks(page, "pycon"))
    test = doctest.DocTestParser().get_doctest(source, {"__name__": "docs"}, page.name, None, 0)
    return doctest.DocTestRunner().run(test)


def test_console_blocks():
    results = {page.name: run_page(page) for page in PAGES}
    assert [name for name, result in results.items() if result.failed] == []
    assert results["README.md"].attempted


def test_docstrings():
    import keras_stream_metrics as ksm

    modules = [module for name, module in sys.modules.items() if name.startswith(ksm.__name__)]
    results = [doctest.testmod(module, extraglobs={"ksm": ksm}) for module in modules]
    assert not any(result.failed for result in results)
    assert sum(result.attempted for result in results) > len(ksm.__all__)


def test_other_python_blocks_are_the_tested_examples():
    included = [block for page in PAGES for block in blocks(page, "python")]
    examples = {path.name for path in (ROOT / "examples").glob("*.py")} - {"corpus.py"}
    assert sorted(included) == sorted(f'--8<-- "examples/{name}"\n' for name in examples)


if __name__ == "__main__":
    import importlib.util

    import keras_stream_metrics

    backends = [name for name in ("jax", "tensorflow", "torch") if importlib.util.find_spec(name)]
    installed = Path(keras_stream_metrics.__file__).parent
    assert len(backends) == 1, backends
    assert installed.parent.name == "site-packages", installed
    assert (installed / "py.typed").exists()
    result = run_page(PAGES[0])
    assert result.attempted
    assert not result.failed
    print(f"The README runs with {backends[0]} alone.")
else:
    from .support import slow_on

    pytestmark = slow_on("jax")  # The script above runs the README there.
