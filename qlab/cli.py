"""The ``qlab`` command. Heavy imports are lazy, so that help is instant."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer
lazy from joblib import cpu_count
lazy from tqdm import tqdm

from qlab._runner import notebook_registry, parameters, plan
from qlab._utils.errors import (
    DISK_FULL_ERRNOS,
    DataUnavailableError,
    QlabError,
    check_choice,
    format_error,
)
lazy from qlab import wave
lazy from qlab._runner import batch, index, lab
lazy from qlab._runner.execution import RunResult
lazy from qlab._sweep import workers
lazy from qlab.data import _registry

__all__ = ["main"]

EXIT_STATUS = {"done": 0, "failed": 1, "timed out": 1, "bad input": 2, "interrupted": 130}

app = typer.Typer(
    help="Test quantum-like methods against their papers, and on your own data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
DEFAULT_MAX_CONCURRENT_RUNS = 4
NOTEBOOK_HELP = "A notebook's number, name or path."


@app.command("list")
def list_notebooks() -> None:
    """List the built-in notebooks."""
    for path in notebook_registry.list_built_in():
        number, name = path.stem.split("_", 1)
        typer.echo(
            f"{number}  {name:<21}"
            f" {notebook_registry.get_title(notebook_registry.read_notebook(path))}"
        )


@app.command("params")
def show_parameters(notebook: Annotated[str, typer.Argument(help=NOTEBOOK_HELP)]) -> None:
    """Show a notebook's parameters and their defaults."""
    declarations = parameters.parse_declarations(
        notebook_registry.read_notebook(notebook_registry.find_notebook(notebook))
    ).values()
    for parameter in declarations:
        typer.echo(
            f"{f'{parameter.name} = {parameter.source}':<30}  {parameter.description}".rstrip()
        )
    if not declarations:
        typer.echo('This notebook has no parameters. Assign them in a cell tagged "parameters".')


@app.command("run")
def run_notebooks(
    notebooks: Annotated[
        list[str] | None, typer.Argument(help=f"{NOTEBOOK_HELP} Or a run.json, to repeat its run.")
    ] = None,
    run_all: Annotated[bool, typer.Option("--all", help="Run every built-in notebook.")] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--parameter", "-p", metavar="NAME=VALUE", help="Set a parameter."),
    ] = None,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="NAME=A,B", help="Run once for each value.")
    ] = None,
    batch_file: Annotated[
        Path | None, typer.Option("--batch", metavar="FILE.yml", help="Run a list of runs.")
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(metavar="quick|paper", help="The experiments' size.  [default: quick]"),
    ] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The parent of the run directories.")
    ] = Path("reports/runs"),
    core_count: Annotated[
        int | None,
        typer.Option("--jobs", min=1, help="Cores to use, for as many notebooks at once."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Send the sweeps to a Dask cluster.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(min=0.1, max=1e9, metavar="SECONDS", help="Time limit of a notebook."),
    ] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Recompute every sweep.")] = False,
    manuscript: Annotated[
        bool, typer.Option("--manuscript", help="Also save PDF, 300 dpi PNG and LaTeX files.")
    ] = False,
) -> None:
    """Run notebooks, each into its own directory with a report.html."""
    if run_all and notebooks:
        raise QlabError("Name the notebooks to run or pass --all, not both.")
    if core_count and scheduler:
        raise QlabError("Pass --jobs or --scheduler, not both.")
    references = (
        [str(path) for path in notebook_registry.list_built_in()] if run_all else notebooks or []
    )
    jobs = plan.plan_jobs(references, assignments or (), grid or (), profile, batch_file)
    for path in dict.fromkeys(job.path for job in jobs if job.stored_notebook is None):
        if install_hint := notebook_registry.describe_missing_extra(path):
            if not run_all:
                raise QlabError(f"{path.stem} cannot run. {install_hint}")
            typer.echo(f"{path.stem}: not run. {install_hint}")
            jobs = [job for job in jobs if job.path != path]
    if scheduler:
        workers.connect_to_scheduler(scheduler).close()

    if run_all and not (core_count or scheduler) and profile != "paper":
        # Quick notebooks are mostly single-threaded. The last are slowest, so they start first.
        core_count, jobs = min(cpu_count(), DEFAULT_MAX_CONCURRENT_RUNS), jobs[::-1]
    # jsonschema would build this package's grammar at import, for a format that notebooks lack.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    gc.set_threshold(50_000)

    # SIGTERM from a job scheduler must leave the same partial runs as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        results = batch.run_jobs(
            jobs,
            output_directory,
            _print_result,
            core_count=core_count,
            scheduler=scheduler,
            timeout=timeout,
            use_cache=not no_cache,
            manuscript=manuscript,
        )
    except KeyboardInterrupt:
        raise typer.Exit(EXIT_STATUS["interrupted"]) from None
    exit_codes = {EXIT_STATUS[result.metadata.status] for result in results}
    # Skip the garbage collection at interpreter exit, which would only add latency.
    gc.freeze()
    if len(results) > 1:
        typer.echo(f"All runs: {index.get_index_path(output_directory)}")
    # Mixed outcomes exit as "failed", even if the only error is bad input.
    raise typer.Exit(exit_codes.pop() if len(exit_codes) == 1 else EXIT_STATUS["failed"])


def _print_result(result: RunResult) -> None:
    metadata, report_path = result.metadata, result.directory / "report.html"
    with tqdm.external_write_mode():
        for notice in metadata.notices:
            typer.echo(f"Note: {notice}", err=True)
        if metadata.status != "bad input" and report_path.exists():
            typer.echo(
                f"{result.name}: {metadata.status} after {metadata.seconds:.1f} s: {report_path}"
            )
        if metadata.error:
            prefix = f"{result.name}: " if result.name != metadata.notebook else ""
            typer.echo(f"Error: {prefix}{metadata.error}", err=True)


@app.command("init")
def copy_notebooks(
    directory: Annotated[Path, typer.Argument(help="The destination of the copies.")],
) -> None:
    """Copy the built-in notebooks into a directory, overwriting nothing."""
    for path, is_new in notebook_registry.copy_notebooks(directory.expanduser()).items():
        typer.echo(f"{path}: {'copied' if is_new else 'already there, left alone'}")


@app.command("fetch")
def fetch_data(
    names: Annotated[
        list[str] | None, typer.Argument(help="Data sets, or 'models'. By default all.")
    ] = None,
) -> None:
    """Download data sets and models ahead of offline use."""
    all_names = [*_registry.load_sources(), "models"]
    for name in names or ():
        check_choice("data set", name, all_names)
    has_failure = False
    for name in names or all_names:
        try:
            if name == "models":
                wave.fetch_models()
            else:
                _registry.fetch(name)
            typer.echo(f"{name}: ready")
        except DataUnavailableError as error:
            typer.echo(f"Error: {error}", err=True)
            has_failure = True
    raise typer.Exit(EXIT_STATUS["bad input"] if has_failure else 0)


@app.command("lab", context_settings={"ignore_unknown_options": True})
def start_lab(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DIRECTORY] [JUPYTERLAB OPTIONS]", help="Passed on to JupyterLab."),
    ] = None,
) -> None:
    """Open JupyterLab on your own copies of the notebooks, or on a directory."""
    options = list(arguments or ())
    if not options or options[0].startswith("-"):
        notebook_registry.copy_notebooks(directory := lab.get_user_directory())
        typer.echo(f"Opening your copies of the notebooks, in {directory}.")
        options.insert(0, str(directory / f"{notebook_registry.OVERVIEW}.ipynb"))
        options.append(f"--ServerApp.root_dir={directory}")
    if os.name == "posix":
        os.execve(sys.executable, lab.build_command(options), lab.build_environment())
    raise typer.Exit(subprocess.call(lab.build_command(options), env=lab.build_environment()))


def main() -> None:
    """Run the command line, turning bad input into one message and exit status 2."""
    try:
        app(prog_name="qlab")
    except QlabError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(EXIT_STATUS["bad input"])
    except OSError as error:
        if error.errno not in DISK_FULL_ERRNOS:
            raise
        typer.echo(f"Error: {format_error(error)}", err=True)
        sys.exit(EXIT_STATUS["failed"])
