"""Helpers for all widgets: static images, HTML, cancellation, and state that survives a restart."""

import html
import json
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import ipywidgets

from qlab._utils.files import write_atomically
from qlab.report import _display, _storage

FULL_LABEL_STYLE = {"description_width": "initial"}
# By cell id: the functions to call when that cell is run again.
_rerun_callbacks: dict[object, list[Callable[[], object]]] = {}
# The entries saved by this kernel. They still apply if the state file cannot be written.
_kernel_state: dict[str, Any] = {}


class FigureView:
    """A widget's latest figure, and the hidden static copy that a saved notebook shows instead."""

    def __init__(self, name: str, width: int) -> None:
        # Without a width, the image would stretch.
        self.image = ipywidgets.Image(layout={"width": f"{width}px", "max_width": "100%"})
        self._name, self._caption = name, ""
        self._display_id: str | None = None

    def set_image(self, png: bytes, caption: str) -> None:
        """Replace the image. This may be called from any thread."""
        self.image.value, self._caption = png, caption
        if self._display_id:
            self._display_static_copy(update=True)

    def display_widget(self, widget: ipywidgets.Widget) -> None:
        """Display one MIME bundle: JupyterLab renders its widget, and other viewers its PNG."""
        _display.display_bundle(widget._repr_mimebundle_() | self._build_image_bundle(), live=True)
        self._display_id = self._display_id or uuid.uuid4().hex
        self._display_static_copy(update=False)

    def _build_image_bundle(self) -> _display.MimeBundle:
        return _display.make_image_bundle(bytes(self.image.value), self._name)

    def _display_static_copy(self, *, update: bool) -> None:
        caption = f"{self._caption} Run this cell in JupyterLab for the controls."
        outputs = [
            {"output_type": "display_data", "data": data, "metadata": {"qlab": metadata}}
            for data, metadata in [
                (self._build_image_bundle(), {"figure": self._name}),
                (_display.make_paragraph_bundle(caption, "caption"), {"role": "caption"}),
            ]
        ]
        _display.display_bundle({"text/plain": ""}, self._display_id, update=update, still=outputs)


def create_row(*children: ipywidgets.Widget) -> ipywidgets.HBox:
    """Arrange widgets in a row that wraps in a narrow window."""
    return ipywidgets.HBox(children, layout={"flex_flow": "row wrap"})


def format_html(text: str, markup: str = "") -> str:
    """Return the value of an HTML widget: the escaped ``text``, followed by raw ``markup``."""
    body = f"{html.escape(text.strip())} {markup}".strip()
    return (
        f'<div class="{_display.NO_MATHJAX_CLASSES}" style="line-height:1.5">{body}</div>'
        if body
        else ""
    )


def format_links(paths: list[Path]) -> str:
    """Return HTML links to saved files. Inside a widget, JupyterLab follows only command links."""
    server_root, links = os.environ.get("JUPYTER_SERVER_ROOT"), []
    for path in paths:
        link = html.escape(path.relative_to(path.parents[3]).as_posix())
        if server_root and path.is_relative_to(server_root):
            arguments = html.escape(json.dumps({"path": path.relative_to(server_root).as_posix()}))
            link = (
                '<a href="#" data-commandlinker-command="docmanager:open"'
                f' data-commandlinker-args="{arguments}"'
                f' style="text-decoration:underline">{link}</a>'
            )
        links.append(link)
    return f"Saved: {', '.join(links)}." if links else ""


def call_on_cell_rerun(callback: Callable[[], object]) -> None:
    """Call ``callback`` when the current cell is run again, which removes the cell's widgets."""
    if _storage.is_interactive():
        # IPython ignores a second registration of the same function.
        _storage.get_shell().events.register("pre_run_cell", _invoke_rerun_callbacks)
        _rerun_callbacks.setdefault(_storage.get_cell_id(), []).append(callback)


def _invoke_rerun_callbacks(_info: object) -> None:
    for callback in _rerun_callbacks.pop(_storage.get_cell_id(), []):
        callback()


def load_state(key: str) -> Any:
    """Return the value that `save_state` stored for the open notebook, or None."""
    return _read_state().get(key) if _storage.is_interactive() else None


def save_state(key: str, value: Any) -> None:
    """Store a JSON-serialisable ``value`` in the open notebook's results directory."""
    _kernel_state[key] = value
    if path := _get_state_path():
        with suppress(OSError):
            write_atomically(path, json.dumps(_read_state(), indent=1))


def _read_state() -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        if path := _get_state_path():
            return json.loads(path.read_bytes()) | _kernel_state
    return _kernel_state


def _get_state_path() -> Path | None:
    """Return the state file, or None: notebooks whose name is unknown must not share one."""
    if not (_storage.is_interactive() and os.environ.get("JPY_SESSION_NAME")):
        return None
    return (
        _storage.get_notebook_path().parent
        / _storage.RESULTS_DIRECTORY
        / f"{_storage.get_notebook_path().stem}_choices.json"
    )
