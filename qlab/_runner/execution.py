"""Execution of one job into a run directory, which is completed even if the run fails.

nbformat, papermill and the HTML renderers are slow to import, so they are imported lazily, while
the kernel starts.
"""

import base64
import json
import os
import threading
import time
import warnings
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

lazy import nbformat
lazy from nbclient.exceptions import DeadKernelError

from qlab._runner import notebook_contents, notebook_registry, parameters
from qlab._runner.kernel import LOG_FILENAME, Kernel
from qlab._runner.plan import Job
from qlab._utils import run_metadata
from qlab._utils.errors import QlabError, format_error
from qlab._utils.files import USED_INPUTS_FILENAME, compute_checksum, write_atomically
from qlab._utils.run_metadata import RunMetadata, Status
lazy from qlab._runner import html_report, index


@dataclass(frozen=True)
class RunResult:
    """A finished run, with the `Job.name` that the terminal shows for it."""

    directory: Path
    metadata: RunMetadata
    name: str


def run_job(job: Job, output_directory: Path, kernel: Kernel, batch_id: str) -> RunResult:
    """Execute ``job`` in a new run directory. A failed run keeps its partial output."""
    start_counter, start_time = time.perf_counter(), datetime.now().astimezone()
    source_notebook = notebook_registry.read_notebook(job.stored_notebook or job.path)
    metadata = _create_metadata(job, source_notebook, start_time, batch_id)
    directory = run_metadata.create_run_directory(output_directory, job.path.stem, start_time)
    run_metadata.write_owner_file(directory)
    metadata.save(directory)
    # As in JupyterLab, the working directory is that of the notebook.
    with kernel.launch(job.path.parent if job.path.parent.is_dir() else directory, directory):
        notebook = _inject_parameters(source_notebook, job.values)
        metadata.status, metadata.error = _execute_notebook(notebook, job, kernel, directory)
        metadata.seconds = round(time.perf_counter() - start_counter, 2)
        _finalize_run(notebook, metadata, directory)
    if metadata.status != "failed":
        (directory / LOG_FILENAME).unlink(missing_ok=True)
    return RunResult(directory, metadata, job.name)


def finalize_orphaned_run(directory: Path) -> None:
    """Complete the directory of a run whose command was killed, from the last saved notebook."""
    metadata, path = RunMetadata.load(directory / "run.json"), directory / "notebook.ipynb"
    if metadata.status == "running":
        metadata.status, metadata.error = "interrupted", run_metadata.KILLED_MESSAGE
        elapsed = datetime.now().astimezone() - datetime.fromisoformat(metadata.started)
        metadata.seconds = round(elapsed.total_seconds(), 2)
        notebook = nbformat.read(path, 4) if path.exists() else nbformat.v4.new_notebook()
        _finalize_run(notebook, metadata, directory)


def _execute_notebook(
    notebook: Any, job: Job, kernel: Kernel, directory: Path
) -> tuple[Status, str | None]:
    """Execute ``notebook`` in place, saving it as cells finish. Return the status and error."""
    saved_counts: list[int | None] = []
    save_lock, has_finished = threading.Lock(), threading.Event()

    def save_progress() -> None:
        execution_counts = [cell.get("execution_count") for cell in notebook.cells]
        with save_lock:
            if execution_counts != saved_counts and not has_finished.is_set():
                saved_counts[:] = execution_counts
                write_atomically(directory / "notebook.ipynb", json.dumps(notebook))

    # The renderer is imported while the kernel computes.
    preloader = threading.Thread(target=lambda: html_report.TEMPLATES.get_template("report.html"))
    try:
        kernel.execute(
            notebook,
            job.name,
            on_start=preloader.start,
            tick_callbacks=[
                save_progress,
                lambda: os.utime(directory / run_metadata.OWNER_FILENAME),
            ],
        )
        status, message = notebook_contents.get_outcome(notebook)
    except DeadKernelError:
        status, message = "failed", "The kernel died: a crash, or no memory left."
    except (RuntimeError, OSError) as error:
        status, message = "failed", format_error(error)
    with save_lock:
        has_finished.set()
    if preloader.ident:
        preloader.join()
    if status == "done" or kernel.stop_reason is None:
        return status, message
    return kernel.stop_reason, (
        f"The run reached its time limit of {kernel.timeout:g} s."
        if kernel.stop_reason == "timed out"
        else "The run was interrupted."
    )


def _finalize_run(notebook: Any, metadata: RunMetadata, directory: Path) -> None:
    """Write notebook.ipynb, report.html and run.json, and remove the owner file."""
    if (inputs_path := directory / USED_INPUTS_FILENAME).exists():
        metadata.inputs |= dict(line.split("\t") for line in inputs_path.read_text().splitlines())
        inputs_path.unlink()
    # Widget state is valid only while the kernel runs, and breaks GitHub's viewer.
    notebook.metadata.pop("widgets", None)
    notebook_contents.make_outputs_static(notebook)
    notebook_contents.copy_results_to_metadata(notebook, metadata)
    try:
        write_atomically(
            directory / "notebook.ipynb", nbformat.writes(nbformat.from_dict(notebook))
        )
        _save_unnamed_figures(notebook, directory / "figures")
        index_url = f"../{index.get_index_path(directory.parent).name}"
        write_atomically(
            directory / "report.html",
            html_report.render_report(notebook, metadata, Path(metadata.source).parent, index_url),
        )
    except OSError as error:
        metadata.status, metadata.error = "failed", format_error(error)
    try:
        metadata.save(directory)
    finally:
        (directory / run_metadata.OWNER_FILENAME).unlink(missing_ok=True)


def _inject_parameters(source_notebook: dict[str, Any], values: dict[str, Any]) -> Any:
    """Return the notebook in the current nbformat, with a cell that assigns ``values``."""
    with warnings.catch_warnings(action="ignore"):
        notebook = nbformat.v4.upgrade(nbformat.from_dict(source_notebook))
        notebook = nbformat.validator.normalize(notebook)[1]
    notebook.cells = notebook_contents.list_user_cells(notebook)
    if values:
        cell = nbformat.v4.new_code_cell(
            parameters.format_assignments(values, parameters.parse_declarations(source_notebook)),
            metadata={"tags": [notebook_contents.INJECTED_TAG]},
        )
        notebook.cells.insert((parameters.find_cell_index(notebook) or 0) + 1, cell)
    return notebook


def _create_metadata(
    job: Job, source_notebook: dict[str, Any], start_time: datetime, batch_id: str
) -> RunMetadata:
    declarations = parameters.parse_declarations(source_notebook)
    values = {name: parameter.default for name, parameter in declarations.items()} | job.values
    input_paths = [job.stored_notebook or job.path]
    for name, value in values.items():
        if isinstance(value, str) and value:
            path = job.path.parent / value
            if path.is_file() or (declarations[name].value_type is Path and path.is_dir()):
                input_paths.append(path)
    try:
        checksums = {str(path): compute_checksum(path) for path in input_paths}
    except OSError as error:
        raise QlabError(f"{error.filename} cannot be read: {error.strerror}.") from None
    return RunMetadata(
        notebook=job.path.stem,
        source=str(job.path),
        built_in=job.path.parent == notebook_registry.get_directory(),
        profile=job.profile,
        parameters=values,
        given=list(job.values),
        seed=values.get("seed"),
        inputs=checksums,
        versions=run_metadata.get_versions(),
        started=start_time.isoformat(timespec="milliseconds"),
        notices=list(job.notices),
        batch=batch_id,
    )


def _save_unnamed_figures(notebook: Any, directory: Path) -> None:
    """Save the PNG outputs that were not displayed through `qlab.report.figure`."""
    images = (
        output["data"]["image/png"]
        for output in notebook_contents.iter_outputs(notebook)
        if "image/png" in output.get("data", ()) and not notebook_contents.get_qlab_metadata(output)
    )
    for number, image in enumerate(images, start=1):
        write_atomically(directory / f"output.{number}.png", base64.b64decode(image))
