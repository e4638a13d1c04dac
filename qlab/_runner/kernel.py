"""Execution of a notebook with papermill, in a kernel of the current Python interpreter."""

import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, cast

import zmq
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpec, KernelSpecManager
from jupyter_core.utils import run_sync
from tqdm import tqdm
lazy from papermill.clientwrap import PapermillNotebookClient
lazy from papermill.engines import NotebookExecutionManager

from qlab._runner import processes
from qlab._utils.files import RUN_DIRECTORY_VARIABLE

LOG_FILENAME = "kernel.log"
SHUTDOWN_TIMEOUT_SECONDS = 5
# The path of a Unix socket is limited to about 100 bytes, which a longer TMPDIR would exceed.
MAX_TMPDIR_LENGTH = 69
_KERNEL_OPTIONS = [
    "--HistoryManager.hist_file=:memory:",
    # The scientific libraries trigger thousands of garbage collections that free nothing, and a
    # long one at exit.
    "--IPKernelApp.exec_lines=__import__('gc').set_threshold(50_000)",
    "--IPKernelApp.exec_lines=__import__('atexit').register(__import__('gc').freeze) and None",
]
# nbclient logs a dead kernel, which the run already reports as its error.
logging.getLogger("papermill").addHandler(logging.NullHandler())


class CurrentPythonSpecManager(KernelSpecManager):
    """Resolves "python3" to ``sys.executable``; by default it may be another environment's."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        """Return the specification of the kernel ``kernel_name``."""
        if kernel_name != NATIVE_KERNEL_NAME:
            return super().get_kernel_spec(kernel_name)
        # This duplicates ipykernel's specification, which is slow to import. jupyter_client
        # replaces "python" with sys.executable.
        command = ["python", "-Xfrozen_modules=off", "-m", "ipykernel_launcher"]
        return KernelSpec(
            argv=[*command, "-f", "{connection_file}"],
            display_name="Python 3 (ipykernel)",
            language="python",
            resource_dir=str(Path(cast(Any, find_spec("ipykernel")).origin).with_name("resources")),
            metadata={"debugger": True},
        )


class _ProgressLine:
    """A terminal line with the current cell number and the last progress bar on its stderr."""

    def __init__(self, name: str, cell_count: int) -> None:
        self.bar = tqdm(
            total=cell_count,
            desc=name,
            bar_format="{desc}: cell {n_fmt}/{total_fmt}, {elapsed}{postfix}",
            leave=False,
            disable=None,
        )

    def start_cell(self, **_cell: Any) -> None:
        self.bar.set_postfix_str("", refresh=False)
        self.bar.update()

    def write(self, text: str) -> None:
        if "\r" in text:
            self.bar.set_postfix_str(" ".join(text.rstrip("\n").rpartition("\r")[2].split()))

    def flush(self) -> None:
        """Do nothing. papermill flushes its ``stderr_file`` after each write."""


class Kernel:
    """The kernel of one run. Another thread calls `tick` periodically, and may call `stop`.

    Attributes
    ----------
    stop_reason : {"interrupted", "timed out"} or None
        The reason passed to the first call of `stop`.
    """

    def __init__(self, environment: dict[str, str], timeout: float | None) -> None:
        self.timeout = timeout
        self.stop_reason: Literal["interrupted", "timed out"] | None = None
        self._environment = environment
        self._start_time, self._pid = 0.0, 0
        self._client: Any = None
        self._tick_callbacks: list[Callable[[], object]] = []

    @contextmanager
    def launch(self, working_directory: Path, run_directory: Path) -> Iterator[None]:
        """Start the kernel. On exit, terminate its process tree and remove its connection files.

        The stdout and stderr of the kernel process go to `LOG_FILENAME` in ``run_directory``.
        """
        with ExitStack() as stack:
            is_tmpdir_usable = len(tempfile.gettempdir()) <= MAX_TMPDIR_LENGTH or os.name != "posix"
            connection_directory = Path(
                tempfile.mkdtemp(prefix="qlab-", dir=None if is_tmpdir_usable else "/tmp")
            )
            stack.callback(shutil.rmtree, connection_directory, ignore_errors=True)
            connection = {"connection_file": str(connection_directory / "kernel.json")}
            if os.name == "posix" and zmq.has("ipc"):
                connection |= {"transport": "ipc", "ip": str(connection_directory / "k")}
            self._manager = AsyncKernelManager(
                kernel_spec_manager=CurrentPythonSpecManager(),
                kernel_name=NATIVE_KERNEL_NAME,
                **connection,
            )
            log_file = stack.enter_context((run_directory / LOG_FILENAME).open("wb"))
            run_sync(self._manager.start_kernel)(
                extra_arguments=_KERNEL_OPTIONS,
                cwd=str(working_directory),
                env=os.environ | self._environment | {RUN_DIRECTORY_VARIABLE: str(run_directory)},
                stdout=log_file,
                stderr=log_file,
            )
            self._start_time, self._pid = time.monotonic(), cast(Any, self._manager.provisioner).pid
            watchdog = stack.enter_context(
                processes.start_watchdog(self._pid, connection_directory, run_directory)
            )
            # The watchdog must be killed before Popen.__exit__ closes its stdin.
            stack.callback(watchdog.kill)
            stack.callback(self._shut_down)
            if self.stop_reason:
                self.stop(self.stop_reason)
            yield

    def execute(
        self,
        notebook: Any,
        name: str,
        on_start: Callable[[], object],
        tick_callbacks: list[Callable[[], object]],
    ) -> None:
        """Execute ``notebook`` in place. A cell's exception is stored in its outputs, not raised.

        This uses papermill's client directly, because `papermill.execute_notebook` treats braces
        in a path as a template, and loses the notebook when the kernel dies.
        """
        notebook.metadata["papermill"] = {}
        progress = _ProgressLine(name, sum(cell.cell_type == "code" for cell in notebook.cells))
        execution = NotebookExecutionManager(notebook, progress_bar=False, autosave_cell_every=0)
        client = PapermillNotebookClient(
            execution,
            km=self._manager,
            log=logging.getLogger("papermill"),
            on_notebook_start=lambda **_: on_start(),
            on_cell_execute=progress.start_cell,
            stderr_file=progress,
        )
        execution.notebook_start()
        self._tick_callbacks = [progress.bar.refresh, *tick_callbacks]
        try:
            with progress.bar:
                client.execute()
        finally:
            self._tick_callbacks, self._client = [], client.kc
            execution.notebook_complete()
            if client.kc:
                # The kernel exits while the report is written. After a shutdown request,
                # ipykernel 7 sometimes waits ten seconds for a thread that it has already stopped.
                client.kc.execute("__import__('IPython').get_ipython().ask_exit()", silent=True)

    def tick(self) -> None:
        """Enforce the timeout and call the tick callbacks, if a notebook is executing."""
        if (
            self._tick_callbacks
            and self.timeout
            and time.monotonic() > self._start_time + self.timeout
        ):
            self.stop("timed out")
        for callback in self._tick_callbacks:
            # The executing thread mutates what a callback reads, and reports a full disk itself.
            with suppress(OSError, RuntimeError):
                callback()

    def stop(self, reason: Literal["interrupted", "timed out"]) -> None:
        """Kill the kernel's process tree, now or as soon as it has started."""
        self.stop_reason = self.stop_reason or reason
        if self._pid:
            processes.kill_process_tree(self._pid)

    def _shut_down(self) -> None:
        """Wait for the kernel to flush the notebook's open files and exit, then kill the rest."""
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        while run_sync(self._manager.is_alive)() and time.monotonic() < deadline:
            time.sleep(0.01)
        processes.kill_process_tree(self._pid)
        self._pid = 0
        if self._client:
            self._client.stop_channels()
        run_sync(self._manager.shutdown_kernel)(now=True)
