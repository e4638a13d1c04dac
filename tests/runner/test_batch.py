import html
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import unquote

import psutil
import pytest

from qlab import QlabError
from qlab._runner import plan
from qlab._utils import run_metadata

PARAMETERS_CELL = 'x = 1.0\nranks = (1,)\nlabel = "a"\ndata: "Path | None" = None'


@pytest.fixture
def notebook_path(tmp_path, write_notebook, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cell = (
        "from qlab import report\nreport.headline(inverse=1 / x)\nreport.finding(f'{label}{ranks}')"
    )
    return write_notebook(tmp_path / "a.ipynb", cell, parameters=PARAMETERS_CELL)


def test_plan_expands_grid_product_with_list_values(notebook_path):
    jobs = plan.plan_jobs(["a.ipynb", "7"], ["label=p,q"], ["x=1,1e-5", "ranks=[2,3],4"])
    assert [tuple(job.values.values()) for job in jobs] == [
        ("p,q", 1.0, (2, 3)),
        ("p,q", 1.0, (4,)),
        ("p,q", 1e-5, (2, 3)),
        ("p,q", 1e-5, (4,)),
        ([2, 3],),
        ([4],),
    ]


def test_plan_parses_batch_file_by_type_with_relative_paths(notebook_path, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "runs.yml").write_text(
        "- notebook: ../a.ipynb\n  parameters: {label: no, data: in.csv, ranks: [2, 3]}\n"
        "  grid: {x: [1e-5, 2]}\n- {label: 007}\n"
    )
    jobs = plan.plan_jobs(["a.ipynb"], batch_file=Path("sub/runs.yml"))
    common_values = {"label": "no", "data": str(tmp_path / "sub" / "in.csv"), "ranks": (2, 3)}
    assert [job.values for job in jobs] == [
        common_values | {"x": 1e-5},
        common_values | {"x": 2},
        {"label": "007"},
    ]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("- notebook: a.ipynb\n- {notebook: a.ipynb, lable: x}", "run 2: .*Did you mean 'label'"),
        ("- {x: 1}", "names no notebook"),
        ("- {notebook: a.ipynb, grid: {x: []}}", "needs values"),
        ("- [", "not valid YAML"),
        ("", "list of runs"),
    ],
)
def test_plan_rejects_invalid_batch_file(notebook_path, contents, message):
    Path("runs.yml").write_text(contents)
    with pytest.raises(QlabError, match=message):
        plan.plan_jobs([], batch_file=Path("runs.yml"))


def test_concurrent_batches_write_one_index_despite_a_failed_run(notebook_path, qlab, tmp_path):
    command = [sys.executable, "-m", "qlab", "run", "a.ipynb", "-p", "x=8", "-p", "label=<b>"]
    with subprocess.Popen(command) as other_process:
        result = qlab("run", "a.ipynb", "--grid", "x=0,2,4", "--jobs", "2", cwd=tmp_path)
    assert (result.returncode, other_process.returncode) == (1, 0)
    page = Path("reports/runs/index.html").read_text()
    assert all(f"<td>{inverse}</td>" in page for inverse in (0.5, 0.25, 0.125))
    assert "ZeroDivisionError" in page
    assert "&lt;b&gt;</td>" in page
    links = [unquote(html.unescape(link)) for link in re.findall(r'href="([^"]+)"', page)]
    assert len(set(links)) == 4 * 3
    assert all(Path("reports/runs", link).is_file() for link in links)


def test_run_repeats_from_run_json_after_notebook_is_deleted(notebook_path, qlab, tmp_path):
    Path("in.csv").write_text("1")
    Path("index.html").write_text("mine")
    qlab(
        "run",
        "a.ipynb",
        "-p",
        "ranks=2,3",
        "-p",
        "x=inf",
        "-p",
        "data=in.csv",
        "--out",
        ".",
        cwd=tmp_path,
    )
    ((directory, original_run),) = run_metadata.scan_runs(tmp_path).items()
    notebook_path.unlink()
    Path("in.csv").write_text("2")
    result = qlab("run", directory / "run.json", "--out", "again", cwd=tmp_path)
    (repeated_run,) = run_metadata.scan_runs(tmp_path / "again").values()
    assert (repeated_run.parameters, repeated_run.findings, repeated_run.headline) == (
        original_run.parameters,
        ["a(2, 3)"],
        {"inverse": 0},
    )
    assert "in.csv has changed" in result.stderr
    assert Path("index.html").read_text() == "mine"


def test_format_1_metadata_loads_and_repeats():
    path = Path(__file__).with_name("format_1.json")
    loaded = vars(run_metadata.RunMetadata.load(path)) | {"format": 1}
    assert json.loads(path.read_text()).items() <= loaded.items()
    (job,) = plan.plan_jobs([str(path)])
    assert (job.path.stem, job.values) == ("01_quantum_svd", {"ranks": [2], "matrices": 5})


SLEEP_CELL = """
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
for pid in (os.getpid(), child.pid):
    open(f"{pid}.pid", "w")
time.sleep(x)
"""


def list_running_pids(directory):
    pids = [int(path.stem) for path in directory.glob("*.pid")]
    return [
        pid for pid in pids if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"
    ]


def test_timeout_stops_one_run_and_batch_continues(tmp_path, qlab, write_notebook):
    write_notebook(tmp_path / "a.ipynb", SLEEP_CELL, parameters="x = 0")
    result = qlab(
        "run", "a.ipynb", "--grid", "x=300,0", "--timeout", "6", "--out", "out", cwd=tmp_path
    )
    assert result.returncode == 1
    assert [run.status for run in run_metadata.scan_runs(tmp_path / "out").values()] == [
        "timed out",
        "done",
    ]
    assert list_running_pids(tmp_path) == []


def test_sigint_stops_running_kernels_and_cancels_pending_jobs(tmp_path, write_notebook):
    write_notebook(tmp_path / "a.ipynb", SLEEP_CELL, parameters="x = 0")
    command = [
        sys.executable,
        "-m",
        "qlab",
        "run",
        "a.ipynb",
        "--grid",
        "x=300,301,302",
        "--jobs",
        "2",
    ]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while len(list(tmp_path.glob("*.pid"))) < 4 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert [run.status for run in run_metadata.scan_runs(tmp_path / "reports/runs").values()] == [
        "interrupted"
    ] * 2
    assert list_running_pids(tmp_path) == []
