"""Start-up, the runner, sweeps and whole notebooks."""

import os
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import nbformat

from benchmarks.measure import Row, limit_cores, measure_command_time, measure_time
from qlab._sweep.run import Sweep, sweep

ANALYSIS_NOTEBOOKS = [
    f"your_{name}" for name in ("matrix", "documents", "tables", "texts", "graph")
]


def run_measurements() -> Iterator[Row]:
    """Time the commands and the sweep overheads."""
    yield "`import qlab`", f"{measure_command_time('-c', 'import qlab'):.2f} s", "0.3 s"
    yield "`qlab --help`", f"{measure_command_time('-m', 'qlab', '--help'):.2f} s", "0.3 s"
    with tempfile.TemporaryDirectory() as directory:
        empty_path = Path(directory, "empty.ipynb")
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1")]), empty_path)
        executed_path, html_path = (str(Path(directory, name)) for name in ("done.ipynb", "page"))
        limit_cores(os.cpu_count() or 1)
        baseline_seconds = measure_command_time(
            "-m", "papermill", "-k", "python3", str(empty_path), executed_path
        )
        baseline_seconds += measure_command_time(
            "-m", "nbconvert", "--to", "html", "--output", html_path, executed_path
        )
        yield (
            "papermill and nbconvert on an empty notebook, all cores",
            f"{baseline_seconds:.1f} s",
            "",
        )
        for name in (str(empty_path), *ANALYSIS_NOTEBOOKS):
            seconds = measure_command_time("-m", "qlab", "run", name, "--out", directory)
            yield (
                f"`qlab run {Path(name).stem}`, all cores",
                f"{seconds:.1f} s",
                f"{baseline_seconds:.1f} s",
            )
        empty_cache_variables = {"NUMBA_CACHE_DIR": directory, "QLAB_CACHE": directory}
        seconds = measure_command_time(
            "-m", "qlab", "run", "--all", "--out", directory, repeats=1, **empty_cache_variables
        )
        yield "`qlab run --all`, all cores, compilation included", f"{seconds:.0f} s", "90 s"
        limit_cores(1)

    sweep(_run_busy_loop, {"steps": range(1000)}, cache=True)
    seconds, _ = measure_time(lambda: sweep(_run_busy_loop, {"steps": range(1000)}, cache=True))
    yield "A cached sweep of 1,000 points", f"{seconds:.2f} s", "1 s"
    yield "Cancelling a running point", f"{_measure_cancel_latency():.2f} s", "1 s"

    limit_cores(2)
    try:
        steps = int(0.5 * 10**6 / measure_time(lambda: _run_busy_loop(10**6))[0])
        grid = {"steps": range(steps, steps + 40)}
        serial_seconds, parallel_seconds = (
            measure_time(lambda n=n: sweep(_run_busy_loop, grid, jobs=n), 1)[0] for n in (1, 2)
        )
    finally:
        limit_cores(1)
    speedup = serial_seconds / parallel_seconds
    yield (
        "Two workers against one",
        f"{parallel_seconds:.1f} s against {serial_seconds:.1f} s: {speedup:.2f}×",
        "1.7×",
    )


def _run_busy_loop(steps: int) -> int:
    return sum(step * step % 7 for step in range(steps))


def _measure_cancel_latency() -> float:
    run = Sweep(_run_busy_loop, {"steps": [1, 10**12]}, {})
    for _ in run.iter_steps(jobs=1, requires_workers=True):
        cancel_time = time.perf_counter() + 0.5
        threading.Timer(0.5, run.cancel).start()
    return time.perf_counter() - cancel_time
