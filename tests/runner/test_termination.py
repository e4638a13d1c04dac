"""A terminated run leaves no processes or temporary files, and run.json has its true status."""

import json
import os
import pty
import re
import resource
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from qlab._utils import run_metadata
from qlab._utils.errors import DISK_FULL_MESSAGE

SWEEP_CELL = """
import os, time, qlab
def wait(x, secret):
    open(f"{os.getpid()}.worker", "w")
    time.sleep(300)
open(f"{os.getpid()}.kernel", "w")
qlab.sweep(wait, {"x": [1, 2]}, fixed={"secret": "private"}, jobs=2)
"""
RUN_COMMAND = [sys.executable, "-m", "qlab", "run", "a.ipynb", "--out", "out"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("target", ["command", "terminal", "kernel", "script"])
def test_kill_leaves_no_processes_or_temporary_files(tmp_path, write_notebook, target):
    write_notebook(tmp_path / "a.ipynb", SWEEP_CELL)
    (temporary_directory := tmp_path / "t").mkdir()
    command = [sys.executable, "-c", SWEEP_CELL] if target == "script" else RUN_COMMAND
    variables = os.environ | {"TMPDIR": str(temporary_directory)}
    with psutil.Popen(command, cwd=tmp_path, env=variables, start_new_session=True) as process:
        wait_until(lambda: len(list(tmp_path.glob("*.worker"))) == 2)
        descendants = process.children(recursive=True)
        if target == "terminal":
            os.killpg(process.pid, signal.SIGHUP)
        else:
            kernel = int(next(tmp_path.glob("*.kernel")).stem)
            os.kill(kernel if target == "kernel" else process.pid, signal.SIGKILL)
    wait_until(lambda: all(map(has_exited, descendants)))
    assert list(temporary_directory.iterdir()) == []
    if target != "script":
        (directory,) = tmp_path.glob("out/*/")
        status = json.loads((directory / "run.json").read_text())["status"]
        assert status == ("failed" if target == "kernel" else "interrupted")
        for page in (directory / "report.html", tmp_path / "out" / "index.html"):
            assert f"did not finish ({status})" in page.read_text()


def test_scan_runs_marks_run_without_live_owner_as_interrupted(tmp_path):
    metadata = run_metadata.RunMetadata.load(Path(__file__).with_name("format_1.json"))
    for name in ("alive", "no_owner", "stale"):
        replace(metadata, status="running").save(tmp_path / name)
    run_metadata.write_owner_file(tmp_path / "alive")
    run_metadata.write_owner_file(tmp_path / "stale")
    os.utime(tmp_path / "stale" / run_metadata.OWNER_FILENAME, (0, 0))
    statuses = [run.status for run in run_metadata.scan_runs(tmp_path).values()]
    assert statuses == ["running", "interrupted", "interrupted"]


@pytest.mark.parametrize(
    ("max_file_bytes", "cell"),
    [
        (100, "1"),
        (30_000, "print('a' * 40_000)"),
        (300_000, "import pandas, qlab\nqlab.report.table(pandas.Series(range(99_999)), 'a')"),
    ],
)
def test_full_disk_prints_one_error_line(tmp_path, write_notebook, max_file_bytes, cell):
    write_notebook(tmp_path / "a.ipynb", cell)
    result = subprocess.run(
        RUN_COMMAND,
        cwd=tmp_path,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)
        ),
    )
    assert (result.returncode, result.stderr) == (1, f"Error: {DISK_FULL_MESSAGE}\n")


def test_progress_line_updates_during_a_cell_and_names_grid_point(tmp_path, write_notebook):
    cell = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)"
    write_notebook(tmp_path / "a.ipynb", cell, parameters="x = 0")
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, 200))
    streams, output = {"stdout": slave_fd, "stderr": slave_fd}, ""
    with subprocess.Popen([*RUN_COMMAND, "--grid", "x=1,2"], cwd=tmp_path, **streams):
        os.close(slave_fd)
        while len(set(re.findall(r"a \(x=1\): cell 3/3, (\S+)", output))) < 3:
            output += os.read(master_fd, 1000).decode()
        (tmp_path / "go").touch()
        with suppress(OSError):
            while chunk := os.read(master_fd, 1000):
                output += chunk.decode()
    assert "a (x=2): done after" in output
