"""Display of sentences and figures. This module runs in the notebook's kernel."""

import base64
import html
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

lazy from IPython.display import display
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from qlab._utils.errors import check_choice
from qlab._utils.formatting import insert_nonbreaking_spaces
from qlab._utils.notes import get_notes
from qlab.evidence._outputs import make_notices
from qlab.report import _storage
lazy from qlab import style
lazy from qlab._utils import fonts

MANUSCRIPT_DPI = 300
# These CSS classes stop JupyterLab from typesetting text between dollar signs.
NO_MATHJAX_CLASSES = "tex2jax_ignore mathjax_ignore"
# JupyterLab does not load the report's style sheet.
_INLINE_STYLES = {
    "answer": "border-left:4px solid #0072b2;padding-left:.8em;font-weight:600",
    "notice": "border-left:4px solid #e69f00;padding-left:.8em",
}
MimeBundle = dict[str, Any]


def answer(sentence: str) -> None:
    """Show the notebook's answer, which opens its report and its entry in index.html.

    Parameters
    ----------
    sentence : str
        The answer, as plain text.
    """
    show_text(sentence, "answer")


def finding(sentence: str, *, lead: bool = False) -> None:
    """Show a result in place. The report repeats it at the top.

    Parameters
    ----------
    sentence : str
        The result, as plain text.
    lead : bool, default=False
        Whether to list it before the other findings.
    """
    show_text(sentence, "lead" if lead else "finding")


def notice(*sources: Any) -> None:
    """Show caveats in place. The report repeats them at the top, and ``qlab run`` prints them.

    Parameters
    ----------
    *sources : str or object
        Sentences, or results whose ``notes`` are shown. For a DataFrame, these are
        ``attrs["notes"]``.
    """
    for source in sources:
        for sentence in [source] if isinstance(source, str) else get_notes(source):
            show_text(sentence, "notice")


def account(*results: Any) -> None:
    """Show how input files were read. The report has these summaries near the top.

    Parameters
    ----------
    *results : object
        Results of the readers. The ``account`` and the ``notes`` of each are shown.
    """
    for sentence in make_notices(*results):
        show_text(*sentence)


def text(sentence: str) -> None:
    """Show a sentence in place only.

    Parameters
    ----------
    sentence : str
        Plain text, which is not interpreted as Markdown, HTML or TeX.
    """
    show_text(sentence, "text")


def headline(better: Literal["higher", "lower"] | None = None, /, **numbers: float) -> None:
    """Record the metrics by which index.html compares runs, without displaying them.

    Parameters
    ----------
    better : {"higher", "lower"} or None, default=None
        The direction in which the metrics improve, by which the index marks the best run of a
        grid. With None, it knows the direction of accuracy, AUC, F1, error, loss, AIC and BIC.
    **numbers : float
        The metrics by name. A non-finite value is recorded as missing.
    """
    check_choice("direction", better, ["higher", "lower", None])
    values = {name: float(value) if math.isfinite(value) else "" for name, value in numbers.items()}
    display_bundle({"text/plain": ""}, numbers=values, better=better)


def figure(fig: Figure, name: str, caption: str = "", *, headline: bool = False) -> None:
    """Show a figure, and save it as figures/NAME.png and figures/NAME.svg.

    Parameters
    ----------
    fig : matplotlib.figure.Figure
        The figure. If pyplot manages it, it is closed.
    name : str
        The file name without its extension. A name that is already in use gets a number.
    caption : str, default=""
        Plain text to show below the figure.
    headline : bool, default=False
        Whether it is a headline figure. index.html shows a run's first one.
    """
    png, name, saved_paths = save_figure(fig, name)
    display_bundle(make_image_bundle(png, name), figure=name, headline=headline)
    show_caption(caption, saved_paths)


def save_figure(fig: Figure, name: str) -> tuple[bytes, str, list[Path]]:
    """Save a figure. Return its PNG, its unique name and the paths of the saved files."""

    def make_writer(file_format: str, dpi: float = style.DPI) -> _storage.Writer:
        return lambda path: path.write_bytes(style.render_figure(fig, file_format, dpi))

    png, name = style.render_figure(fig, "png"), _storage.reserve_name("figures", name)
    if fonts.unsupported_code_points and not _storage.session.has_font_notice:
        _storage.session.has_font_notice = True
        notice(
            "No installed font has all characters of the labels, so figures show boxes for some."
            " The Noto fonts have them."
        )
    # The first rendering computed the layout, which the other formats reuse.
    layout_engine = fig.get_layout_engine()
    fig.set_layout_engine("none")
    writers = {
        f"figures/{name}.png": lambda path: path.write_bytes(png),
        f"figures/{name}.svg": make_writer("svg"),
    }
    if _storage.session.is_manuscript_enabled:
        writers |= {
            f"manuscript/{name}.{file_format}": make_writer(file_format, MANUSCRIPT_DPI)
            for file_format in ("pdf", "png")
        }
    saved_paths = _storage.save_files(writers)
    fig.set_layout_engine(layout_engine or "none")
    # A pyplot figure would otherwise be displayed again at the end of the cell.
    if fig.canvas.manager is not None:
        pyplot.close(fig)
    return png, name, saved_paths


def offer() -> None:
    """In JupyterLab, show a button that saves the notebook and downloads its report."""
    if _storage.is_interactive():
        show_button("Download the report", "notebook:export-to-format", format="qlab_report")


def show_button(label: str, command: str, **arguments: str) -> None:
    """Show a button that runs the JupyterLab ``command``. Reports omit it."""
    markup = (
        f'<button class="jp-mod-styled jp-mod-accept" data-commandlinker-command="{command}"'
        f' data-commandlinker-args="{html.escape(json.dumps(arguments))}">{label}</button>'
    )
    display_bundle({"text/html": markup, "text/plain": ""}, role="button")


def make_image_bundle(png: bytes, name: str) -> MimeBundle:
    """Return the MIME bundle of a PNG."""
    return {"image/png": base64.b64encode(png).decode(), "text/plain": f"<figure {name}>"}


def make_paragraph_bundle(sentence: str, role: str, suffix_html: str = "") -> MimeBundle:
    """Return the MIME bundle of ``sentence``, followed in its HTML by ``suffix_html``."""
    style_attribute = (
        f' style="{_INLINE_STYLES[role]}"'
        if role in _INLINE_STYLES and _storage.is_interactive()
        else ""
    )
    content = f"{html.escape(insert_nonbreaking_spaces(sentence))} {suffix_html}".strip()
    return {
        "text/html": f'<p class="qlab-{role} {NO_MATHJAX_CLASSES}"{style_attribute}>{content}</p>',
        "text/plain": sentence,
    }


def show_caption(caption: str, saved_paths: Sequence[Path]) -> None:
    """Show a caption, which in JupyterLab ends with links to ``saved_paths``."""
    has_links = bool(saved_paths) and _storage.is_interactive()
    links = f"Saved: {', '.join(map(_format_link, saved_paths))}." if has_links else ""
    if caption or links:
        display_bundle(make_paragraph_bundle(caption, "caption", links), role="caption")


def display_bundle(
    bundle: MimeBundle, display_id: str | None = None, *, update: bool = False, **metadata: Any
) -> None:
    """Display a MIME bundle, with ``metadata`` for the report under the output's "qlab" key."""
    display(bundle, metadata={"qlab": metadata}, raw=True, display_id=display_id, update=update)


def show_text(sentence: str, role: str) -> None:
    """Show a sentence, whose ``role`` determines its style and position in the report."""
    display_bundle(make_paragraph_bundle(sentence, role), role=role)


def _format_link(path: Path) -> str:
    # If the notebook has been moved since the file was saved, the link is the absolute path.
    target = path.as_posix().removeprefix(f"{_storage.get_notebook_path().parent.as_posix()}/")
    label = f"manuscript/{path.name}" if path.parent.name == "manuscript" else path.name
    return f'<a href="{quote(target)}" style="text-decoration:underline">{html.escape(label)}</a>'
