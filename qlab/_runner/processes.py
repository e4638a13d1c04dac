"""Termination of a kernel's processes, also after the command that started it is killed."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

lazy import psutil


def start_watchdog(
    kernel_pid: int, connection_directory: Path, run_directory: Path
) -> subprocess.Popen[bytes]:
    """Start the process that cleans up after a kernel as soon as its own stdin is closed."""
    arguments = map(str, (kernel_pid, connection_directory, run_directory))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "qlab._runner.watchdog", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def kill_process_tree(pid: int) -> None:
    """Kill a process, its descendants, and the orphans in its process group."""
    target_pids = {pid}
    with suppress(psutil.Error):
        target_pids |= {child.pid for child in psutil.Process(pid).children(recursive=True)}
    for other_pid in psutil.pids() if hasattr(os, "getpgid") else ():
        with suppress(OSError):
            target_pids |= {other_pid} if os.getpgid(other_pid) == pid else set()
    for target_pid in target_pids:
        with suppress(psutil.Error):
            # A resource tracker unlinks the shared memory of the killed processes, and then exits.
            if "resource_tracker" not in " ".join(psutil.Process(target_pid).cmdline()):
                psutil.Process(target_pid).kill()
