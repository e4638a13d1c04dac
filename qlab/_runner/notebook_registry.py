"""Lookup of the built-in notebooks by number or name, and of other notebooks by path."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from qlab._utils.errors import QlabError, format_install_hint, make_unknown_name_error

OVERVIEW = "00_overview"


def get_directory() -> Path:
    """Return the built-in notebooks' directory: in the installed package, or in the checkout."""
    installed_directory = Path(__file__).resolve().parents[1] / "notebooks"
    return (
        installed_directory
        if installed_directory.is_dir()
        else installed_directory.parents[1] / "notebooks"
    )


def list_built_in() -> list[Path]:
    """List the built-in notebooks in order."""
    return sorted(get_directory().glob("[0-9][0-9]_*.ipynb"))


def find_notebook(reference: str) -> Path:
    """Return the notebook with this path, number or name."""
    path = Path(reference).expanduser()
    if path.suffix.lower() == ".ipynb" and path.is_file():
        return path.resolve()
    for notebook in list_built_in():
        number, name = notebook.stem.split("_", 1)
        if reference.lower() in (number, str(int(number)), name, notebook.stem, notebook.name):
            return notebook
    if path.suffix.lower() == ".ipynb":
        raise QlabError(f"The notebook {path} does not exist.")
    raise make_unknown_name_error(
        "notebook", reference, [notebook.stem[3:] for notebook in list_built_in()]
    )


def read_notebook(path: Path) -> dict[str, Any]:
    """Return a notebook's JSON with each cell's source as one string.

    This avoids nbformat, whose import would add a second to ``qlab list`` and ``qlab params``.
    """
    try:
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            cell["source"] = "".join(cell["source"])
            cell.setdefault("metadata", {})
        language = notebook["metadata"].get("kernelspec", {}).get("language", "python")
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise QlabError(f"{path} is not a notebook of format 4 ({error}).") from None
    if language.lower() != "python":
        raise QlabError(f"{path} is written in {language}; qlab runs Python notebooks.")
    return notebook


def describe_missing_extra(path: Path) -> str | None:
    """Return an installation hint if the notebook's metadata requires an extra that is missing."""
    extra = read_notebook(path)["metadata"].get("qlab", {}).get("extra")
    if extra is None or find_spec(extra):
        return None
    return f"It needs the {extra} extra: {format_install_hint(extra)}."


def copy_notebooks(destination: Path) -> dict[Path, bool]:
    """Copy the built-in notebooks without overwriting. Return whether each path was created."""
    is_created = {}
    try:
        destination.mkdir(parents=True, exist_ok=True)
        for notebook in list_built_in():
            target = destination / notebook.name
            is_created[target] = not target.exists(follow_symlinks=False)
            if is_created[target]:
                with target.open("xb") as stream:
                    stream.write(notebook.read_bytes())
    except OSError as error:
        raise QlabError(
            f"The notebooks cannot be copied to {destination}: {error.strerror}."
        ) from None
    return is_created


def get_title(notebook: dict[str, Any]) -> str | None:
    """Return the level-1 heading on the notebook's first line, or None."""
    for cell in notebook["cells"][:1]:
        if cell["cell_type"] == "markdown" and cell["source"].startswith("# "):
            return cell["source"].splitlines()[0].removeprefix("# ").strip()
    return None
