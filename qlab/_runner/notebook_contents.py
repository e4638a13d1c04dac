"""Inspection of an executed notebook: its outputs, sentences, headline numbers and status."""

import re
from collections.abc import Iterator
from typing import Any

from qlab._runner import notebook_registry
from qlab._utils.errors import (
    DISK_FULL_ERRNOS,
    DISK_FULL_MESSAGE,
    DataUnavailableError,
    LimitError,
    QlabError,
)
from qlab._utils.run_metadata import RunMetadata, Status

INJECTED_TAG = "injected-parameters"
NO_CONCLUSION = "so it draws no conclusion."
INPUT_ERROR_NAMES = {
    *(error.__name__ for error in (QlabError, DataUnavailableError, LimitError)),
    "TransferError",
}
# The JSON of a notebook, cell or output, with multiline text joined into one string.
Node = dict[str, Any]


def get_qlab_metadata(output: Node) -> Node:
    """Return the metadata that `qlab.report` attached to ``output``, or an empty dict."""
    return output.get("metadata", {}).get("qlab", {})


def list_user_cells(notebook: Node) -> list[Node]:
    """Return all cells except those with injected parameter values."""
    return [
        cell for cell in notebook["cells"] if INJECTED_TAG not in cell["metadata"].get("tags", ())
    ]


def iter_outputs(notebook: Node) -> Iterator[Node]:
    """Yield the outputs of all cells in order."""
    return (output for cell in notebook["cells"] for output in cell.get("outputs", ()))


def list_sentences(notebook: Node, *roles: str) -> list[str]:
    """Return the displayed sentences that have one of ``roles``, grouped in that order."""
    return [
        output["data"]["text/plain"]
        for role in roles
        for output in iter_outputs(notebook)
        if get_qlab_metadata(output).get("role") == role
    ]


def make_outputs_static(notebook: Node) -> None:
    """Replace qlab's widgets by their static outputs and remove progress bars, in place."""
    for cell in notebook["cells"]:
        if "outputs" in cell:
            cell["outputs"] = [
                static_output
                for output in cell["outputs"]
                for static_output in _to_static_outputs(output)
            ]


def copy_results_to_metadata(notebook: Node, metadata: RunMetadata) -> None:
    """Copy the notebook's title, sentences, headline numbers and figures into ``metadata``."""
    metadata.title = notebook_registry.get_title(notebook) or ""
    metadata.notices += list_sentences(notebook, "notice")
    metadata.findings = list_sentences(notebook, "answer", "lead", "finding")
    for fields in map(get_qlab_metadata, iter_outputs(notebook)):
        metadata.headline |= fields.get("numbers", {})
        metadata.better |= (
            dict.fromkeys(fields["numbers"], fields["better"]) if fields.get("better") else {}
        )
        metadata.figures += [fields["figure"]] if fields.get("headline") else []


def get_outcome(notebook: Node) -> tuple[Status, str | None]:
    """Return the status and error message. Any error but bad input names its cell and line."""
    for cell in notebook["cells"]:
        errors = [output for output in cell.get("outputs", ()) if output["output_type"] == "error"]
        # papermill's metadata distinguishes a raised error from one that was only displayed. A
        # notebook from JupyterLab has none.
        if cell["metadata"].get("papermill", {"exception": errors}).get("exception"):
            if not errors:
                return "failed", "A cell failed."
            name, message = errors[-1]["ename"], errors[-1]["evalue"]
            if name in INPUT_ERROR_NAMES:
                return "bad input", message
            if name == "OSError" and message.startswith(
                tuple(f"[Errno {code}]" for code in DISK_FULL_ERRNOS)
            ):
                return "failed", DISK_FULL_MESSAGE
            return "failed", f"{name}: {message}{_format_location(notebook, cell, errors[-1])}"
    return "done", None


def _format_location(notebook: Node, failed_cell: Node, error: Node) -> str:
    """Describe the innermost cell line of a traceback. Only the user's code cells are numbered."""
    cells = [cell for cell in list_user_cells(notebook) if cell["cell_type"] == "code"]
    trace = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error["traceback"]))
    for execution_count, line in reversed(re.findall(r"Cell In ?\[(\d+)\], line (\d+)", trace)):
        for number, cell in enumerate(cells, start=1):
            if cell["execution_count"] == int(execution_count):
                code = "".join(
                    cell["source"].lstrip("\n").splitlines()[int(line) - 1 : int(line)]
                ).strip()
                return f" (code cell {number}, line {line}: {code:.120})"
    return "".join(
        f" (code cell {number})"
        for number, cell in enumerate(cells, start=1)
        if cell is failed_cell
    )


def _to_static_outputs(output: Node) -> list[Node]:
    if output["output_type"] == "stream":
        text = "".join(output["text"])
        if "\r" not in text and text.strip():
            return [output]
        output["text"] = text = re.sub(r"[^\r\n]*\r(?!\n)", "", text)
        return [output] if text.strip() and not re.fullmatch(r".*%\|.* left *", text) else []
    metadata = get_qlab_metadata(output)
    return metadata.get("still", [] if metadata.get("live") else [output])
