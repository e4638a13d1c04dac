"""index.html: the summary of an output directory, with each notebook's question and answer."""

import base64
import math
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

from qlab._runner import notebook_registry
from qlab._runner.templates import TEMPLATES
from qlab._utils import run_metadata
from qlab._utils.files import write_atomically
from qlab._utils.formatting import format_numbers
from qlab._utils.run_metadata import RunMetadata
lazy from qlab import style
lazy from qlab._sweep import plots

MAX_PLOTS = 3
_GENERATOR_TAG = b'<meta name="generator" content="qlab">'
# The better direction of a headline metric whose notebook does not specify one.
_DEFAULT_DIRECTIONS = {
    **dict.fromkeys(["accuracy", "auc", "f1"], "higher"),
    **dict.fromkeys(["error", "loss", "aic", "bic"], "lower"),
}
RunsByDirectory = dict[Path, RunMetadata]


def get_index_path(output_directory: Path) -> Path:
    """Return the path of the index: index.html, or qlab-index.html if the former is the user's."""
    path = output_directory.expanduser().absolute() / "index.html"
    is_user_file = path.exists() and _GENERATOR_TAG not in path.read_bytes()
    return path.with_name("qlab-index.html") if is_user_file else path


def write_index(output_directory: Path) -> None:
    """Write the index, and repeat while a concurrent batch changes the run directories."""
    indexed_runs = None
    while (runs := run_metadata.scan_runs(output_directory)) != indexed_runs:
        indexed_runs, path = runs, get_index_path(output_directory)
        sorted_runs = sorted(runs.items(), key=lambda item: item[1].notebook)
        run_directories = {file.parent for file in path.parent.glob("*/run.json")}
        page = TEMPLATES.get_template("index.html").render(
            title="qlab runs",
            entries=[
                _build_entry(dict(group))
                for _, group in groupby(sorted_runs, key=lambda item: item[1].notebook)
            ],
            skipped_notebooks=_find_skipped_notebooks({run.notebook for run in runs.values()}),
            damaged_runs=sorted(directory.name for directory in run_directories - runs.keys()),
        )
        write_atomically(path, page)


def _find_skipped_notebooks(run_names: set[str]) -> dict[str, str]:
    """Map each built-in notebook without a run to the reason, if the overview has a run."""
    return {
        path.stem: notebook_registry.describe_missing_extra(path)
        or "It has not been run into this directory."
        for path in notebook_registry.list_built_in()
        if notebook_registry.OVERVIEW in run_names and path.stem not in run_names
    }


def _build_entry(runs: RunsByDirectory) -> dict[str, Any]:
    """Return the template variables for one notebook's ``runs``, which are sorted oldest first.

    The featured run is the best of the latest batch, or else the newest that finished.
    """
    latest_run = list(runs.values())[-1]
    batch_runs = {path: run for path, run in runs.items() if run.batch == latest_run.batch}
    grid_names = run_metadata.find_varying_names([run.parameters for run in batch_runs.values()])
    done_runs = {path: run for path, run in batch_runs.items() if run.status == "done"}
    metrics = list(dict.fromkeys(name for run in runs.values() for name in run.headline))
    best_directories = {name: _find_best_runs(done_runs, name, grid_names) for name in metrics}
    featured_directory = next(
        (paths[0] for paths in best_directories.values() if paths), list(done_runs or runs)[-1]
    )
    parameter_names = [
        *run_metadata.find_varying_names([run.parameters for run in runs.values()]),
        *(name for run in runs.values() for name in run.given),
    ]
    formatted_scores = {
        name: format_numbers(run.headline.get(name, "") for run in runs.values())
        for name in metrics
    }
    rows = {
        directory: {
            "run": run,
            "url": quote(directory.name, errors="surrogateescape"),
            "has_report": (directory / "report.html").exists(),
            "has_notebook": (directory / "notebook.ipynb").exists(),
            "grid_point": run.format_parameters(grid_names),
            "scores": [
                (formatted_scores[name][row_index], directory in best_directories[name])
                for name in metrics
            ],
        }
        for row_index, (directory, run) in enumerate(runs.items())
    }
    return {
        "notebook": latest_run.notebook,
        "title": latest_run.title or _find_built_in_title(latest_run) or latest_run.notebook,
        "featured_row": rows[featured_directory],
        "figure": _find_figure_name(featured_directory, runs[featured_directory]),
        "grid_names": grid_names,
        "run_count": len(batch_runs),
        "failure_count": sum(run.status not in ("done", "running") for run in batch_runs.values()),
        "best_points": {
            name: [rows[path]["grid_point"] for path in paths]
            for name, paths in best_directories.items()
            if paths
        },
        "plots": _plot_metrics(done_runs, grid_names, best_directories),
        "parameter_names": list(dict.fromkeys(parameter_names)),
        "metrics": metrics,
        "rows": list(rows.values())[::-1],
    }


def _find_built_in_title(run: RunMetadata) -> str | None:
    """Return the title of the run's built-in notebook. Older run.json files have no title."""
    titles = (
        notebook_registry.get_title(notebook_registry.read_notebook(path))
        for path in notebook_registry.list_built_in()
        if run.built_in and path.stem == run.notebook
    )
    return next(titles, None)


def _find_figure_name(directory: Path, run: RunMetadata) -> str | None:
    """Return the name of the first headline figure, or else of the first saved figure."""
    saved_names = (path.stem for path in sorted((directory / "figures").glob("*.png")))
    return next(iter(run.figures), None) or next(saved_names, None)


def _find_best_runs(runs: RunsByDirectory, metric: str, grid_names: list[str]) -> list[Path]:
    """Return the directories of the runs with the best ``metric``.

    The result is empty if the runs have different inputs, or differ only in their seed.
    """
    scores = {
        directory: score
        for directory, run in runs.items()
        if not isinstance(score := run.headline.get(metric, ""), str)
    }
    direction = next(
        (run.better[metric] for run in runs.values() if metric in run.better),
        _DEFAULT_DIRECTIONS.get(metric.lower()),
    )
    input_sets = {frozenset(run.inputs.values()) for run in runs.values()}
    is_comparable = bool(set(grid_names) - {"seed"}) and len(input_sets) == 1
    if not (direction and is_comparable and len(set(scores.values())) > 1):
        return []
    best_score = (max if direction == "higher" else min)(scores.values())
    return [directory for directory, score in scores.items() if score == best_score]


def _plot_metrics(
    runs: RunsByDirectory, grid_names: list[str], best_directories: dict[str, list[Path]]
) -> dict[str, str]:
    """Return base64 PNGs of the metrics that have a best run, or else of any, over the grid."""
    if not grid_names or len(runs) < 2:
        return {}
    points = [
        {name: run_metadata.strip_directories(run.parameters.get(name)) for name in grid_names}
        for run in runs.values()
    ]
    metrics = [name for name, paths in best_directories.items() if paths] or list(best_directories)
    images = {}
    for metric in metrics[:MAX_PLOTS]:
        values = [
            math.nan if isinstance(score := run.headline.get(metric, ""), str) else score
            for run in runs.values()
        ]
        best_indices = [i for i, path in enumerate(runs) if path in best_directories[metric]]
        figure = plots.plot_sweep(points, values, metric, best_indices)
        images[metric] = base64.b64encode(style.render_figure(figure, "png")).decode()
    return images
