"""Time and memory measurements that the benchmarks share."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any
from unittest import mock

from qlab._utils.threads import get_thread_variables

# The case, what was measured, and the target.
Row = tuple[str, str, str]


def limit_cores(core_count: int) -> None:
    """Limit this process and its children to ``core_count`` cores.

    Call this before NumPy is imported, which is when BLAS reads its thread count.
    """
    os.environ.update(get_thread_variables(core_count))
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, range(os.cpu_count() or 1)[-core_count:])


def measure_time(function: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the shortest of several wall times in seconds, and the last result."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return min(durations), result


def measure_command_time(*arguments: str, repeats: int = 3, **variables: str) -> float:
    """Time a fresh ``python ARGUMENTS`` with extra environment variables."""
    command, environment = [sys.executable, *arguments], os.environ | variables
    options = {"env": environment, "check": True, "capture_output": True}
    return measure_time(lambda: subprocess.run(command, **options), repeats)[0]


def run_in_new_process(function: Callable[[], Any], **variables: str) -> Any:
    """Call a module-level function in a fresh process, with extra environment variables."""
    context = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, variables), ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function).result()


def measure_peak_memory(function: Callable[[], Any]) -> tuple[Any, float]:
    """Call ``function`` in a fresh process, and return its result and the peak memory in GB."""
    return run_in_new_process(partial(_call_and_measure_memory, function))


def _call_and_measure_memory(function: Callable[[], Any]) -> tuple[Any, float]:
    result = function()
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9
