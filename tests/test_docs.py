import doctest
import importlib.util
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import qlab
from qlab import data

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)


def make_page_case(page):
    needs_torch = "GraphClassifier" in "".join(find_code_blocks(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.peers] if needs_torch else [])


# The code blocks of the API reference are signatures. Its examples are run as doctests.
EXAMPLE_PAGES = [page for page in PAGES if page.name != "api.md" and find_code_blocks(page)]


@pytest.mark.parametrize("page", list(map(make_page_case, EXAMPLE_PAGES)))
def test_page_examples_run_in_order(page, tmp_path):
    # An absent data set must raise in this process, so that conftest.py skips the test.
    dataset_names = re.findall(
        r'load\("(\w+)"', re.sub("#.*", "", "\n".join(find_code_blocks(page)))
    )
    for name in data._registry.load_sources().keys() & set(dataset_names):
        data.fetch(name)
    (tmp_path / "examples.py").write_text("\n".join(find_code_blocks(page)))
    result = subprocess.run(
        [sys.executable, "examples.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def find_doctests():
    """Return the docstring examples of all modules that import without an extra."""
    names = [module.name for module in pkgutil.walk_packages(qlab.__path__, "qlab.")]
    sources = {name: Path(importlib.util.find_spec(name).origin).read_text() for name in names}
    modules = (
        importlib.import_module(name) for name, source in sources.items() if ">>> " in source
    )
    tests = [test for module in modules for test in doctest.DocTestFinder().find(module)]
    return {test.name: test for test in tests if test.examples}.values()


def make_doctest_case(test):
    needs_torch = test.name.endswith(".GraphClassifier")
    return pytest.param(test, id=test.name, marks=[pytest.mark.peers] if needs_torch else [])


@pytest.mark.parametrize("test", list(map(make_doctest_case, find_doctests())))
def test_docstring_example_prints_expected_output(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        result = doctest.DebugRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    except doctest.UnexpectedException as failure:
        raise failure.exc_info[1] from None
    except doctest.DocTestFailure as failure:
        pytest.fail(f"{failure.example.source} gave {failure.got}")
    assert result.attempted > 0
