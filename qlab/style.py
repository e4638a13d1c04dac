"""The style of all figures: colour-blind-safe colours, and diverging scales centred on zero."""

import io
import threading
import warnings
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, cast

import matplotlib as mpl
import matplotlib.figure
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.text import Text
from numpy.typing import ArrayLike

from qlab._utils import fonts

__all__ = [
    "Figure",
    "canvas",
    "escape_label",
    "get_diverging_scale",
    "get_series_style",
    "make_distinct_labels",
    "render_figure",
    "styled",
]

# Okabe & Ito's palette, without its faint yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
GRAY = "#666666"
SEQUENTIAL, DIVERGING, CYCLIC = "viridis", "RdBu_r", "twilight"
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}
DPI = 110

RC_PARAMS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10.5,
    "axes.formatter.use_mathtext": False,
    "font.family": ["DejaVu Sans"],
    "font.size": 9.5,
    "image.aspect": "auto",
    "image.cmap": SEQUENTIAL,
    "image.interpolation": "nearest",
    "legend.frameon": False,
    "lines.markersize": 4.5,
}

# Without dates or random ids, a figure always gives the same bytes. Journals require TrueType (42).
_SAVE_RC_PARAMS: dict[Any, Any] = {"svg.hashsalt": "qlab", "pdf.fonttype": 42}
_FORMAT_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 1}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}

# matplotlib's settings are global, and a sweep panel draws from its own thread.
_rc_lock = threading.RLock()


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure that displays in a notebook without pyplot, and is garbage-collected.

    It takes the parameters of ``matplotlib.figure.Figure``.
    """

    def _repr_png_(self) -> bytes:
        return render_figure(self, "png")


def styled[**Arguments](
    plot: Callable[Arguments, matplotlib.figure.Figure],
) -> Callable[Arguments, matplotlib.figure.Figure]:
    """Decorate a plotting function so that it uses qlab's style.

    Parameters
    ----------
    plot : callable
        A function that returns a matplotlib figure.

    Returns
    -------
    callable
        The wrapped function. The caller's ``rcParams`` are restored after each call.
    """

    @wraps(plot)
    def plot_with_style(
        *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> matplotlib.figure.Figure:
        with _rc_lock, mpl.rc_context(RC_PARAMS):
            return plot(*args, **kwargs)

    return plot_with_style


def canvas(
    ax: Any = None, *, figsize: tuple[float, float] = (6.4, 3.6), **grid: Any
) -> tuple[matplotlib.figure.Figure, Any]:
    """Return the figure of existing Axes, or create a figure with new Axes.

    Parameters
    ----------
    ax : Axes or array of Axes, optional
        Existing Axes. If given, the other arguments are ignored.
    figsize : tuple of (float, float), default=(6.4, 3.6)
        The width and height of a new figure, in inches.
    **grid
        Passed to ``Figure.subplots``. The layout is constrained unless ``gridspec_kw`` is given.

    Returns
    -------
    figure : Figure
        The figure that contains ``axes``.
    axes : Axes or array of Axes
        ``ax``, or the new Axes.
    """
    if ax is not None:
        first_axes = cast(Axes, np.ravel(ax)[0])
        return cast(matplotlib.figure.Figure, first_axes.get_figure(root=True)), ax
    figure = Figure(
        figsize=figsize, dpi=DPI, layout=None if "gridspec_kw" in grid else "constrained"
    )
    return figure, figure.subplots(**grid)


def get_diverging_scale(values: ArrayLike) -> dict[str, Any]:
    """Return a diverging colour scale that is white at zero and covers ``values``.

    Parameters
    ----------
    values : array-like
        The values to display. Non-finite ones are ignored.

    Returns
    -------
    dict
        The ``cmap`` and ``norm`` arguments of a matplotlib call.
    """
    max_magnitude = float(np.nan_to_num(np.abs(values), posinf=0).max(initial=0)) or 1.0
    return {"cmap": DIVERGING, "norm": Normalize(-max_magnitude, max_magnitude)}


def get_series_style(index: int) -> dict[str, Any]:
    """Return the colour and marker of a series, so that colour is not its only distinction.

    Parameters
    ----------
    index : int
        The series' zero-based index. Colours and markers repeat cyclically.

    Returns
    -------
    dict
        The ``color`` and ``marker`` arguments of a matplotlib call.
    """
    return {"color": COLORS[index % len(COLORS)], "marker": MARKERS[index % len(MARKERS)]}


def escape_label(text: object, width: int = 30) -> str:
    """Convert text to a one-line label that matplotlib will not parse as mathtext.

    Parameters
    ----------
    text : object
        The label, which is converted with ``str``.
    width : int, default=30
        The maximum number of characters. Longer text is truncated with an ellipsis.

    Returns
    -------
    str
        The label, with dollar signs escaped.
    """
    line = " ".join("".join(char if char.isprintable() else " " for char in str(text)).split())
    shortened = line if len(line) <= width else line[: width - 1] + "…"
    return shortened.replace("$", r"\$")


def make_distinct_labels(names: Iterable[object], width: int = 30) -> list[str]:
    """Convert names to labels that stay distinguishable when shortened.

    A long name is shortened in the middle, since lineages and sample codes differ at their ends.
    Labels that are still equal are numbered.

    Parameters
    ----------
    names : iterable
        The names, which are converted with ``str``.
    width : int, default=30
        The maximum number of characters, before numbering.

    Returns
    -------
    list of str
        The labels, escaped by `escape_label`.
    """
    prefix_length = width // 4
    labels = [
        escape_label(
            name
            if len(name) <= width
            else f"{name[:prefix_length]}…{name[prefix_length + 1 - width :]}",
            width,
        )
        for name in map(str, names)
    ]
    return [
        f"{label} ({labels[: index + 1].count(label)})" if labels.count(label) > 1 else label
        for index, label in enumerate(labels)
    ]


def render_figure(figure: matplotlib.figure.Figure, file_format: str, dpi: float = DPI) -> bytes:
    """Render a figure, with installed fallback fonts for characters that its font lacks.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure. Any fallback fonts are added to its texts in place.
    file_format : {"png", "svg", "pdf"}
        The output format.
    dpi : float, default=110
        The resolution, in dots per inch.

    Returns
    -------
    bytes
        The file's contents, without dates or random ids.
    """
    contents, missing_code_points = _save_to_bytes(figure, file_format, dpi)
    if families := fonts.register_fallback_fonts(missing_code_points):
        for text in figure.findobj(Text):
            text.set_fontfamily([*text.get_fontfamily(), *families])
        contents, _ = _save_to_bytes(figure, file_format, dpi)
    return contents


def _save_to_bytes(
    figure: matplotlib.figure.Figure, file_format: str, dpi: float
) -> tuple[bytes, set[int]]:
    """Return a figure's bytes, and the code points that its fonts lack."""
    buffer, options = io.BytesIO(), _FORMAT_OPTIONS[file_format]
    with (
        _rc_lock,
        mpl.rc_context(RC_PARAMS | _SAVE_RC_PARAMS),
        warnings.catch_warnings(record=True) as caught_warnings,
    ):
        warnings.simplefilter("always")
        figure.savefig(buffer, format=file_format, dpi=dpi, facecolor="white", **options)
    return buffer.getvalue(), fonts.parse_missing_glyphs(
        str(warning.message) for warning in caught_warnings
    )
