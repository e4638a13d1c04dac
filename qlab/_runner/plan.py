"""Expansion of notebooks, grids, batch files and run.json files into validated jobs."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

lazy import yaml

from qlab._runner import notebook_registry, parameters
from qlab._utils.errors import QlabError, check_choice, check_limit
from qlab._utils.files import compute_checksum, decode_text, read_bytes
from qlab._utils.run_metadata import (
    RunMetadata,
    find_varying_names,
    strip_directories,
    to_json_value,
)

PROFILES = ("quick", "paper")
MAX_RUNS, MAX_BATCH_CHARACTERS = 10_000, 10_000_000
# Any other key of a batch file's entry, such as "profile", is a parameter name.
_RESERVED_KEYS = ("notebook", "parameters", "grid")


@dataclass(frozen=True)
class Job:
    """One notebook, with the ``values`` that override its parameters' defaults.

    Attributes
    ----------
    stored_notebook : Path or None
        An earlier run's notebook.ipynb, to execute because ``path`` has changed or is missing.
    notices : tuple of str
        Notices to add to the report.
    grid_point : str
        The values in which this job differs from the notebook's other jobs.
    """

    path: Path
    values: dict[str, Any]
    profile: str = "quick"
    stored_notebook: Path | None = None
    notices: tuple[str, ...] = ()
    grid_point: str = ""

    @property
    def name(self) -> str:
        """The job's label in the terminal."""
        return f"{self.path.stem} ({self.grid_point})" if self.grid_point else self.path.stem


@dataclass(frozen=True)
class _Grid:
    """Unparsed values by parameter name, and the directory to which their paths are relative."""

    texts: dict[str, list[str]] = field(default_factory=dict)
    directory: Path = Path()


def plan_jobs(
    references: Iterable[str],
    assignments: Sequence[str] = (),
    grid: Sequence[str] = (),
    profile: str | None = None,
    batch_file: Path | None = None,
) -> list[Job]:
    """Return one job for each notebook and each combination of the values that it declares.

    ``assignments``, ``grid`` and ``profile`` override ``batch_file`` and a repeated run's values.
    """
    grid_names = parameters.split_assignments(grid).keys()
    texts = {
        name: _split_grid_values(text) if name in grid_names else [text]
        for name, text in parameters.split_assignments([*assignments, *grid]).items()
    }
    overrides = _Grid(texts if profile is None else texts | {"profile": [profile]})

    base_jobs = [_create_base_job(reference) for reference in references]
    entries = (
        _read_batch_file(batch_file, base_jobs)
        if batch_file
        else [(job, _Grid()) for job in base_jobs]
    )
    if not entries:
        raise QlabError("Name the notebooks to run, or pass --all. 'qlab list' shows them.")
    parameters.check_names(texts, (name for job, _ in entries for name in _read_declarations(job)))
    return _label_grid_points(
        [job for base, entry_grid in entries for job in _expand_grids(base, entry_grid, overrides)]
    )


def _split_grid_values(text: str) -> list[str]:
    """Split "A,B" at the commas outside brackets, so that a value may be a list."""
    values = [value.strip() for value in re.findall(r"(?:\[[^\]]*\]|\([^)]*\)|[^,])+", text)]
    if not any(values):
        raise QlabError("A grid needs values: write NAME=A,B.")
    return values


def _label_grid_points(all_jobs: list[Job]) -> list[Job]:
    """Return the jobs with `Job.grid_point` set."""
    varying_names = {
        path: find_varying_names([job.values for job in all_jobs if job.path == path])
        for path in {job.path for job in all_jobs}
    }
    labels = (
        ", ".join(
            f"{name}={strip_directories(job.values[name])}"
            for name in varying_names[job.path]
            if name in job.values
        )
        for job in all_jobs
    )
    return [
        replace(job, grid_point=" ".join(label.split()))
        for job, label in zip(all_jobs, labels, strict=True)
    ]


def _read_declarations(job: Job) -> dict[str, parameters.Parameter]:
    return parameters.parse_declarations(
        notebook_registry.read_notebook(job.stored_notebook or job.path)
    )


def _expand_grids(base_job: Job, *grids: _Grid) -> Iterator[Job]:
    """Yield a job for each point of the merged ``grids``, of which later ones take precedence."""
    declarations, axes = _read_declarations(base_job), {}
    for grid in grids:
        with chdir(grid.directory):
            for name, texts in grid.texts.items():
                if name in declarations:
                    axes[name] = [declarations[name].parse(text) for text in texts]
                elif name == "profile":
                    check_choice("profile", texts[0], PROFILES)
    check_limit("The grid", math.prod(map(len, axes.values())), "runs", MAX_RUNS)
    for point in itertools.product(*axes.values()):
        values = base_job.values | dict(zip(axes, point, strict=True))
        if base_job.path.parent == notebook_registry.get_directory():
            _check_built_in_values(values, declarations)
        yield replace(base_job, values=values, profile=str(values.get("profile", base_job.profile)))


def _check_built_in_values(
    values: dict[str, Any], declarations: dict[str, parameters.Parameter]
) -> None:
    """Check the profile, and that paths exist. Only in built-in notebooks are all paths inputs."""
    check_choice("profile", values.get("profile", "quick"), PROFILES)
    for name, value in values.items():
        if declarations[name].value_type is Path and value is not None and not Path(value).exists():
            raise QlabError(f"{value} does not exist (parameter {name}).")


def _create_base_job(reference: str) -> Job:
    path = Path(reference).expanduser()
    if path.suffix == ".json" or (path / "run.json").is_file():
        return _load_previous_job(path if path.suffix == ".json" else path / "run.json")
    return Job(notebook_registry.find_notebook(reference), {})


def _load_previous_job(metadata_path: Path) -> Job:
    """Return the job of an earlier run, with a notice for each input that has changed since."""
    metadata = RunMetadata.load(metadata_path)
    changed_inputs = [
        name
        for name, checksum in metadata.inputs.items()
        if Path(name).is_absolute()
        and not (Path(name).exists() and compute_checksum(Path(name)) == checksum)
    ]
    job = Job(
        notebook_registry.find_notebook(metadata.notebook)
        if metadata.built_in
        else Path(metadata.source),
        {},
        metadata.profile,
        notices=tuple(
            f"{Path(name).name} has changed since the run that this one repeats."
            for name in changed_inputs
            if name != metadata.source
        ),
    )
    if metadata.source in changed_inputs and not metadata.built_in:
        job = replace(job, stored_notebook=metadata_path.resolve().with_name("notebook.ipynb"))
    declarations = _read_declarations(job)
    parameters.check_names(metadata.given, declarations)
    values = {
        name: declarations[name].parse_json_value(value)
        for name, value in metadata.parameters.items()
        # A default that has changed since is pinned to its old value.
        if name in declarations
        and (name in metadata.given or value != to_json_value(declarations[name].default))
    }
    return replace(job, values=values)


def _read_batch_file(path: Path, base_jobs: list[Job]) -> list[tuple[Job, _Grid]]:
    """Read a YAML list of runs. An entry without a notebook applies to each of ``base_jobs``."""
    try:
        # BaseLoader leaves every value as a str, which `Parameter.parse` converts later.
        contents = yaml.load(decode_text(read_bytes(path), path.name)[0], yaml.BaseLoader)
        check_limit(
            path.name,
            _compute_expanded_length(contents, {}),
            "characters with its aliases expanded",
            MAX_BATCH_CHARACTERS,
        )
    except RecursionError:
        raise QlabError(f"{path.name} is nested too deeply to be a batch file.") from None
    except yaml.YAMLError as error:
        raise QlabError(f"{path.name} is not valid YAML: {' '.join(str(error).split())}") from None
    entries = (
        contents["runs"] if isinstance(contents, dict) and list(contents) == ["runs"] else contents
    )
    entries = [entries] if isinstance(entries, dict) else entries
    if not isinstance(entries, list) or not entries:
        raise QlabError(
            f"{path.name} must contain a list of runs, each with {', '.join(_RESERVED_KEYS)},"
            " profile."
        )
    directory, job_grids = path.expanduser().resolve().parent, []
    for number, entry in enumerate(entries, start=1):
        try:
            texts = _parse_entry(entry)
            with chdir(directory):
                entry_jobs = (
                    [_create_base_job(str(entry["notebook"]))] if "notebook" in entry else base_jobs
                )
            if not entry_jobs:
                raise QlabError("The entry names no notebook, and nor does the command line.")
            parameters.check_names(
                texts,
                (name for job in entry_jobs for name in [*_read_declarations(job), "profile"]),
            )
        except QlabError as error:
            raise QlabError(f"{path.name}, run {number}: {error}") from None
        job_grids += [(job, _Grid(texts, directory)) for job in entry_jobs]
    return job_grids


def _compute_expanded_length(node: Any, lengths_by_id: dict[int, int]) -> int:
    """Return the length that a YAML node would have if its aliases were expanded."""
    if id(node) not in lengths_by_id:
        children = [*node, *node.values()] if isinstance(node, dict) else node
        lengths_by_id[id(node)] = 1 + (
            len(node)
            if isinstance(node, str)
            else sum(_compute_expanded_length(child, lengths_by_id) for child in children or ())
        )
    return lengths_by_id[id(node)]


def _parse_entry(entry: Any) -> dict[str, list[str]]:
    """Return the unparsed values of a batch file's entry, by parameter name."""
    if not isinstance(entry, Mapping):
        raise QlabError("The entry must be a mapping, such as 'notebook: your_matrix'.")
    fixed_values, grid = entry.get("parameters") or {}, entry.get("grid") or {}
    if not isinstance(fixed_values, Mapping) or not isinstance(grid, Mapping):
        raise QlabError("'parameters' and 'grid' must map names to values.")
    inline_values = {key: value for key, value in entry.items() if key not in _RESERVED_KEYS}
    return {name: [str(value)] for name, value in {**inline_values, **fixed_values}.items()} | {
        name: [*map(str, values)]
        if values and isinstance(values, list)
        else _split_grid_values(str(values or ""))
        for name, values in grid.items()
    }
