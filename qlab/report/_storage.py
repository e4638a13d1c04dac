"""Storage of a notebook's result files, under unique names so that none is overwritten."""

import itertools
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from qlab._utils.errors import QlabError
from qlab._utils.files import MANUSCRIPT_VARIABLE, get_run_directory
lazy from qlab._utils.run_metadata import create_run_directory

RESULTS_DIRECTORY = "results"
Writer = Callable[[Path], object]


@dataclass
class _Session:
    """The reporting state of this kernel. `reset_session` resets the first three fields."""

    directory: Path | None = None
    reserved_names: set[str] = field(default_factory=set)
    claims_by_cell: dict[object, list[Any]] = field(default_factory=dict)
    is_manuscript_enabled: bool = field(default_factory=lambda: MANUSCRIPT_VARIABLE in os.environ)
    has_font_notice: bool = False


session = _Session()


def get_shell() -> Any:
    """Return the IPython shell of this kernel, or None outside a kernel."""
    ipython = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return ipython if hasattr(ipython, "kernel") else None


def is_interactive() -> bool:
    """Return whether this is an interactive notebook, and not a batch run or a script."""
    return get_shell() is not None and get_run_directory() is None


def get_cell_id() -> object:
    """Return the ID of the running cell, or else its code. Either is stable across executions."""
    request = get_shell().get_parent() if get_shell() else {}
    return request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")


def get_notebook_path() -> Path:
    """Return the path of the open notebook, from the JPY_SESSION_NAME that its server set."""
    path = Path(os.environ.get("JPY_SESSION_NAME") or "notebook.ipynb")
    return path if path.is_absolute() and path.parent.is_dir() else Path.cwd() / path.name


def reset_session() -> None:
    """In an interactive notebook, direct subsequent results to a new directory."""
    if is_interactive():
        session.directory, session.reserved_names, session.claims_by_cell = None, set(), {}


def manuscript(enabled: bool = True) -> None:
    """Also save subsequent figures as PDF and 300 dpi PNG, and subsequent tables as LaTeX.

    Parameters
    ----------
    enabled : bool, default=True
        Whether to write these files, which go into the subdirectory manuscript/.
    """
    session.is_manuscript_enabled = enabled


def check_file_name(name: str) -> str:
    """Return ``name`` if it is a valid file name that cannot escape the run directory."""
    if not re.fullmatch(r"\w[\w -]{0,99}", name):
        raise QlabError(
            f"name={name!r} is not a valid file name. Use 1 to 100 letters, digits, spaces, _"
            " and -."
        )
    return name


def reserve_name(subdirectory: str, name: str) -> str:
    """Reserve the first of NAME, NAME_2, … that is unused in ``subdirectory``, ignoring case."""
    unique_name = next(
        candidate
        for candidate in itertools.chain(
            [check_file_name(name)], (f"{name}_{number}" for number in itertools.count(2))
        )
        if f"{subdirectory}/{candidate}".casefold() not in session.reserved_names
    )
    session.reserved_names.add(f"{subdirectory}/{unique_name}".casefold())
    return unique_name


def save_files(writers: Mapping[str, Writer]) -> list[Path]:
    """Call each writer with its key as a path in the results directory, and return the paths.

    Outside a notebook, nothing is written. An interactive notebook prints errors and continues.
    """
    if get_run_directory() is None and not is_interactive():
        return []
    try:
        directory = get_run_directory() or _get_session_directory()
        for relative_path, write in writers.items():
            (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            write(directory / relative_path)
    except (OSError, QlabError) as error:
        if not is_interactive():
            raise
        reason = error.strerror if isinstance(error, OSError) else error
        print(f"{next(iter(writers))} could not be saved: {reason}", file=sys.stderr)
        return []
    return [directory / relative_path for relative_path in writers]


def _get_session_directory() -> Path:
    """Return the results directory of an interactive notebook, creating it on first use."""
    session.directory = session.directory or create_run_directory(
        get_notebook_path().parent / RESULTS_DIRECTORY, get_notebook_path().stem, datetime.now()
    )
    return session.directory
