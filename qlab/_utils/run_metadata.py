"""The run directory and its run.json."""

import itertools
import json
import math
import os
import platform
import re
import sys
import time
from annotationlib import get_annotations
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin
lazy from importlib import metadata

lazy import psutil

from qlab._utils.errors import DISK_FULL_ERRNOS, QlabError
from qlab._utils.files import write_atomically

FORMAT = 1
DISTRIBUTION = "qlab-workbench"
Status = Literal["running", "done", "failed", "bad input", "timed out", "interrupted"]
# During a run, this file holds the host and PID of its process, which touches it as a heartbeat.
OWNER_FILENAME, HEARTBEAT_TIMEOUT_SECONDS = ".owner", 120
_DIRECTORY_PATTERN = re.compile(
    r"(?:(?<![\w:/.)\]])|(?<=\dm))(?:~|[A-Z]:)?[/\\](?:[^\s/\\:\x1b'\"]+[/\\])+"
)
KILLED_MESSAGE = "The run was interrupted: its terminal closed, or its process was killed."


@dataclass
class RunMetadata:
    """The contents of run.json; docs/reports.md describes the fields."""

    notebook: str
    source: str
    built_in: bool
    profile: str
    parameters: dict[str, Any]
    given: list[str]
    seed: Any
    inputs: dict[str, str]
    versions: dict[str, str]
    started: str
    seconds: float = 0.0
    status: Status = "running"
    error: str | None = None
    notices: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    headline: dict[str, float | int | str] = field(default_factory=dict)
    figures: list[str] = field(default_factory=list)
    title: str = ""
    batch: str = ""
    better: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> RunMetadata:
        """Read a run.json."""
        try:
            contents = json.loads(path.read_bytes())
            if (format_version := contents.pop("format")) == FORMAT:
                datetime.fromisoformat(contents["started"])
                for name, hint in get_annotations(cls).items():
                    if name in contents and not _has_type(contents[name], hint):
                        raise TypeError(f"{name} is {contents[name]!r:.60}")
                return cls(**contents)
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise QlabError(f"{path} is not a valid run.json ({error}).") from None
        raise QlabError(f"{path} has format {format_version}, which needs a newer qlab.")

    def save(self, directory: Path) -> None:
        """Write run.json into ``directory``."""
        contents = to_json_value({"format": FORMAT} | asdict(self))
        write_atomically(directory / "run.json", json.dumps(contents, indent=2) + "\n")

    def format_parameters(self, names: Iterable[str]) -> str:
        """Return "name = value" for each of ``names``, without the directories of paths."""
        return ", ".join(
            f"{name} = {strip_directories(self.parameters.get(name))}" for name in names
        )


def scan_runs(output_directory: Path) -> dict[Path, RunMetadata]:
    """Return the metadata of each readable run by its directory, oldest first."""
    runs = {}
    for path in output_directory.expanduser().absolute().glob("*/run.json"):
        with suppress(QlabError):
            is_alive = _is_owner_alive(path.with_name(OWNER_FILENAME))
            runs[path.parent] = run = RunMetadata.load(path)
            if run.status == "running" and not is_alive:
                run.status, run.error = "interrupted", KILLED_MESSAGE
    # Naive and aware datetimes are comparable only as timestamps.
    return dict(
        sorted(
            runs.items(),
            key=lambda item: (datetime.fromisoformat(item[1].started).timestamp(), item[0]),
        )
    )


def _has_type(value: Any, hint: Any) -> bool:
    """Return whether a JSON value matches the annotation of a `RunMetadata` field."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(_has_type(item, arguments[-1]) for item in items)
    if origin is Literal:
        return value in arguments
    return hint is Any or isinstance(value, int | float if hint is float else hint)


def write_owner_file(directory: Path) -> None:
    """Record that this process is executing the run in ``directory``."""
    write_atomically(directory / OWNER_FILENAME, json.dumps([platform.node(), os.getpid()]))


def _is_owner_alive(owner_path: Path) -> bool:
    try:
        host, pid = json.loads(owner_path.read_bytes())
        if time.time() > owner_path.stat().st_mtime + HEARTBEAT_TIMEOUT_SECONDS:
            return False
        return host != platform.node() or psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except OSError, ValueError, psutil.Error:
        return False


def create_run_directory(output_directory: Path, name: str, start_time: datetime) -> Path:
    """Create and return a unique run directory, even for runs that start in the same second."""
    base_path = output_directory.expanduser().absolute() / f"{name}_{start_time:%Y%m%d-%H%M%S}"
    try:
        base_path.parent.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count(1):
            directory = (
                base_path if attempt == 1 else base_path.with_name(f"{base_path.name}_{attempt}")
            )
            with suppress(FileExistsError):
                directory.mkdir()
                break
    except OSError as error:
        if error.errno in DISK_FULL_ERRNOS:
            raise
        raise QlabError(
            f"No run directory can be created in {output_directory}: {error.strerror}."
        ) from None
    return directory


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of Python, qlab and the packages that it requires."""
    requirements = [
        line for line in metadata.requires(DISTRIBUTION) or () if "extra ==" not in line
    ]
    names = [DISTRIBUTION, *(re.split(r"[^\w.-]", line)[0] for line in requirements)]
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


def find_varying_names(parameter_sets: list[dict[str, Any]]) -> list[str]:
    """Return the names whose values differ between ``parameter_sets``."""
    names = dict.fromkeys(name for values in parameter_sets for name in values)
    return [
        name for name in names if len({repr(values.get(name)) for values in parameter_sets}) > 1
    ]


def strip_directories(value: Any) -> Any:
    """Reduce an absolute path to its last component, so reports reveal no private directories."""
    if isinstance(value, list):
        return [strip_directories(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def strip_paths(text: str) -> str:
    """Reduce each absolute path in a message to its last component."""
    for directory in sorted({sys.prefix, str(Path.home()), str(Path.cwd())}, key=len, reverse=True):
        text = text.replace(directory + os.sep, "~" + os.sep) if " " in directory else text
    return _DIRECTORY_PATTERN.sub("", text)


def to_json_value(value: Any) -> Any:
    """Convert ``value`` to strict JSON types, using `repr` for anything that JSON lacks."""
    if isinstance(value, dict):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if is_finite or isinstance(value, str | int | None) else repr(value)
