import json
import re
import signal
import subprocess
import sys
import time
from datetime import datetime

import nbformat
import psutil
import pytest

from qlab._utils import run_metadata
from qlab._utils.files import compute_checksum

ANALYSIS_CELL = """
import json, os, sys
import ipykernel, pandas as pd
from matplotlib import pyplot
from qlab import claims
from qlab import report
from qlab import stats
from qlab import style
from qlab import widgets

def plot_label(x):
    figure, axes = style.canvas()
    axes.set_title(style.escape_label(label))
    return figure

transport = ipykernel.get_connection_info(unpack=True)["transport"]
print(json.dumps([sys.prefix, transport, open(data).read(), open("beside.txt").read(), label]))
sys.stderr.write("\\rWork:  50%|##  | 1/2, 00:01 left"); sys.stderr.write("\\r        \\r")
unclosed = open("unclosed.txt", "w"); unclosed.write("kept")
report.notice("Mind " + label)
report.finding("Second " + label)
report.answer("In short")
report.table(pd.DataFrame({label: ["=1+1", label]}), "cells")
report.claims([claims.Claim("A paper", label, 1, (0, 2), stats.Estimate(1, 0.5, 1.5))])
pyplot.plot([1, 2]); pyplot.show()
widgets.explore(plot_label, "slider", x=(0, 1, 2))
"""
LABEL = "<script>alert(1)</script> $5_{ \"'"


def read_run_json(directory):
    return json.loads((directory / "run.json").read_text())


@pytest.fixture(scope="module")
def root_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("root é {x}")


@pytest.fixture(scope="module")
def run_directory(root_directory, qlab, write_notebook):
    """Run a notebook from another directory, with an unrelated kernel registered as python3."""
    cells = (r"md:Let $$x^2 = \frac{1}{2}$$", ANALYSIS_CELL)
    notebook = write_notebook(
        root_directory / "{n}" / "my {book}.ipynb",
        *cells,
        parameters='data = ""\nlabel = "a=b"\nseed = 4',
    )
    (notebook.parent / "beside.txt").write_text("beside")
    (root_directory / "typed.txt").write_text("typed")
    spec_path = root_directory / "kernels" / "python3" / "kernel.json"
    spec_path.parent.mkdir(parents=True)
    spec_path.write_text(json.dumps({"argv": ["false"], "display_name": "x", "language": "python"}))
    arguments = ("-p", "data=typed.txt", "-p", f"label={LABEL}", "--out", "{out}")
    result = qlab("run", notebook, *arguments, cwd=root_directory, JUPYTER_PATH=str(root_directory))
    assert (result.returncode, result.stderr) == (0, f"Note: Mind {LABEL}\n")
    (directory,) = (root_directory / "{out}").glob("*/")
    return directory


def test_kernel_uses_current_python_and_notebook_directory(run_directory):
    outputs = nbformat.read(run_directory / "notebook.ipynb", 4).cells[-1].outputs
    (stdout,) = (output.text for output in outputs if output.output_type == "stream")
    assert json.loads(stdout) == [sys.prefix, "ipc", "typed", "beside", LABEL]


def test_kernel_flushes_unclosed_files(run_directory, root_directory):
    assert (root_directory / "{n}" / "unclosed.txt").read_text() == "kept"


def test_run_directory_contains_all_outputs(run_directory):
    files = {path.relative_to(run_directory).as_posix() for path in run_directory.rglob("*.*")}
    figures = {f"figures/{name}" for name in ("slider.png", "slider.svg", "output.1.png")}
    assert files == {
        "report.html",
        "notebook.ipynb",
        "run.json",
        "claims.csv",
        "tables/cells.csv",
        *figures,
    }


def test_run_json_records_parameters_inputs_and_versions(run_directory, root_directory):
    run, input_path = read_run_json(run_directory), root_directory / "typed.txt"
    assert (run["format"], run["status"], run["seed"]) == (1, "done", 4)
    assert run["parameters"] == {"data": str(input_path), "label": LABEL, "seed": 4}
    assert run["inputs"][str(input_path)] == compute_checksum(input_path)
    assert {"python", "numpy", "qlab-workbench"} <= set(run["versions"])


def test_report_is_self_contained(run_directory):
    page = (run_directory / "report.html").read_text()
    assert "<script" not in page
    assert not re.search(r'(src|href)="(?!data:|#|\.\./index\.html#)|url\(|@import', page)
    assert page.count("<math") == 1
    assert page.count('src="data:image/png') == 2


def test_report_starts_with_answer_and_findings(run_directory):
    page = (run_directory / "report.html").read_text()
    assert "<details open" not in page
    assert page.index("In short") < page.index("1 reproduced")
    assert page.index("1 reproduced") < page.index("Second &lt;script") < page.index("<main>")


def test_saved_notebook_has_no_widget_state(run_directory):
    notebook = nbformat.read(run_directory / "notebook.ipynb", 4)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    assert set(notebook.cells[-1].outputs[-2].data) == {"image/png", "text/plain"}


@pytest.mark.parametrize(
    ("cell", "error"),
    [
        ("x = 0\n1 / x", "ZeroDivisionError: division by zero (code cell 2, line 2: 1 / x)"),
        ("import os; os._exit(1)", "The kernel died"),
        ("from qlab import widgets\nwidgets.explore(lambda x: 1 / x, 'a', x=(0, 0, 1))", "Zero"),
        ("import qlab\nraise qlab.QlabError('Row 3 is bad.')", "Row 3 is bad."),
    ],
)
def test_failed_run_keeps_partial_output_and_next_run_starts(
    tmp_path, qlab, write_notebook, cell, error
):
    write_notebook(tmp_path / "a.ipynb", "print('before'.upper())", cell, "print('after'.upper())")
    write_notebook(tmp_path / "b.ipynb", "pass")
    result = qlab("run", "a.ipynb", "b.ipynb", "--out", "out", cwd=tmp_path)
    failed_directory, next_directory = sorted((tmp_path / "out").glob("*/"))
    assert result.returncode == 1
    assert error in result.stderr
    assert "Traceback" not in result.stderr
    assert read_run_json(failed_directory)["error"].startswith(error)
    assert read_run_json(next_directory)["status"] == "done"
    for name in ("notebook.ipynb", "report.html"):
        text = (failed_directory / name).read_text()
        assert ("BEFORE" in text, "AFTER" in text) == (True, False)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_keeps_partial_output_and_kills_kernel(
    tmp_path, write_notebook, signal_number
):
    write_pid = (
        "import os, time\nopen('pid.tmp', 'w').write(str(os.getpid()))\nos.rename('pid.tmp', 'pid')"
    )
    write_notebook(tmp_path / "a.ipynb", "print('before'.upper())", f"{write_pid}\ntime.sleep(100)")
    command = [sys.executable, "-m", "qlab", "run", "a.ipynb", "--out", "out"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "pid").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal_number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    (directory,) = (tmp_path / "out").glob("*/")
    assert (process.returncode, read_run_json(directory)["status"]) == (130, "interrupted")
    assert "BEFORE" in (directory / "notebook.ipynb").read_text()
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_create_run_directory_is_unique_within_one_second(tmp_path):
    start_time = datetime(2030, 1, 1)
    directories = {run_metadata.create_run_directory(tmp_path, "a", start_time) for _ in range(3)}
    assert len(directories) == 3
