import gc
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import nbformat
import pytest
from hypothesis import settings

from qlab import report
from qlab._runner import notebook_registry
from qlab._utils.errors import DataUnavailableError
from qlab.report import _display

# Idle BLAS and OpenMP threads would spin, and take the cores of the other test processes.
os.environ |= {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "passive"}
# Deprecations are errors in subprocesses and kernels too.
os.environ["PYTHONWARNINGS"] = "error::FutureWarning,error::DeprecationWarning:/qlab.*|__main__/"
gc.set_threshold(50_000)
settings.register_profile("qlab", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("qlab")
# A shell's background job ignores Ctrl-C, and so would the commands whose response to it we test.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test whose public data set or model is absent; in CI, let it fail."""
    try:
        return (yield)
    except DataUnavailableError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{error} 'qlab fetch' downloads it.")


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(autouse=True, scope="session")
def _isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QLAB_OFFLINE", "1")
        patch.setenv("QLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("QLAB_NO_CACHE", raising=False)
        yield


@pytest.fixture(scope="session")
def qlab():
    """Return a function that runs the command line in a subprocess."""

    def run_qlab(*arguments, cwd, **variables):
        command = [sys.executable, "-m", "qlab", *map(str, arguments)]
        options = {"capture_output": True, "text": True, "timeout": 600}
        return subprocess.run(command, cwd=cwd, env=os.environ | variables, **options)

    return run_qlab


@pytest.fixture(scope="session")
def write_notebook():
    """Return a function that saves a notebook. Sources that start with "md:" are Markdown."""

    def write_cells(path, *sources, parameters=None):
        cells = [
            nbformat.v4.new_markdown_cell(source[3:])
            if source.startswith("md:")
            else nbformat.v4.new_code_cell(source)
            for source in sources
        ]
        if parameters is not None:
            cells.insert(
                0, nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]})
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
        return path

    return write_cells


@pytest.fixture
def notebook():
    """Return a function that executes a built-in notebook in this process.

    Its result has the notebook's variables, ``findings`` and ``answer``. ``before`` maps a
    substring of a cell to code that runs before that cell. Execution ends after the first cell that
    contains ``until``.
    """

    def run_notebook(name, until=None, before=None, **parameters):
        variables, findings, answers = {"__name__": "__main__"}, [], []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(report, "finding", lambda sentence, **_: findings.append(sentence))
            for module in (report, _display):
                patch.setattr(module, "answer", answers.append)
            patch.setattr(_display, "display_bundle", lambda *_, **__: None)
            path = notebook_registry.find_notebook(name)
            for cell in notebook_registry.read_notebook(path)["cells"]:
                if cell["cell_type"] == "code":
                    extra_code = [
                        code for text, code in (before or {}).items() if text in cell["source"]
                    ]
                    exec("\n".join([*extra_code, cell["source"]]), variables)
                    if "parameters" in cell["metadata"].get("tags", ()):
                        variables |= parameters
                    if until and until in cell["source"]:
                        break
        return SimpleNamespace(**variables | {"findings": findings, "answer": " ".join(answers)})

    return run_notebook
