"""Display and storage of tables as HTML, CSV and LaTeX, with their values unchanged."""

import html
import re
import unicodedata
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError
from qlab._utils.formatting import format_numbers
from qlab.data._export import move_index_to_columns, write_csv
from qlab.report import _display, _storage

# An HTML cell is truncated past MAX_CELL_LENGTH characters, and wraps from MIN_WRAP_LENGTH.
MAX_HTML_COLUMNS, MAX_CELL_LENGTH, MIN_WRAP_LENGTH = 14, 300, 20
# A LaTeX table with more than MAX_PAGE_ROWS is a longtable, and a wider column is a paragraph.
MAX_PAGE_ROWS, MAX_COLUMN_WIDTH, MAX_LATEX_ROWS, MAX_LATEX_COLUMNS = 40, 40, 2000, 50
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "√": r"$\surd$",
    "⊗": r"$\otimes$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "≈": r"$\approx$",
}


def table(
    frame: pd.DataFrame | pd.Series,
    name: str,
    caption: str = "",
    *,
    rows: int = 20,
    preview: pd.DataFrame | None = None,
) -> None:
    """Save a table as tables/NAME.csv, and show its first rows and up to 14 columns.

    Parameters
    ----------
    frame : pandas.DataFrame or pandas.Series
        The table. Its index is kept, unless it numbers the rows from 0.
    name : str
        The file name without its extension. A name that is already in use gets a number.
    caption : str, default=""
        Plain text to show below the table.
    rows : int, default=20
        The maximum number of rows to show. The file has all rows.
    preview : pandas.DataFrame or None, default=None
        A table to show instead of ``frame``, such as a summary. It is not saved.
    """
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise QlabError(f"report.table takes a DataFrame or a Series, not {type(frame).__name__}.")
    frame = move_index_to_columns(frame)
    name, saved_paths = save_table(frame, name)
    preview = frame if preview is None else move_index_to_columns(preview)
    preview = preview.iloc[:rows, :MAX_HTML_COLUMNS]
    if rows:
        show_table(preview)
    if preview.shape != frame.shape:
        prefix = (
            f"Saved as tables/{name}.csv:"
            if saved_paths and not _storage.is_interactive()
            else "In all:"
        )
        caption += f" {prefix} {len(frame):,} rows, {frame.shape[1]:,} columns."
    _display.show_caption(caption.strip(), saved_paths)


def save_table(frame: pd.DataFrame, name: str) -> tuple[str, list[Path]]:
    """Save a table without its index. Return its unique name and the paths of the saved files."""
    name = _storage.reserve_name("tables", name)
    writers = {f"tables/{name}.csv": lambda path: write_csv(frame, path)}
    return name, _storage.save_files(writers | make_latex_writers(frame, name))


def make_latex_writers(frame: pd.DataFrame, name: str) -> dict[str, _storage.Writer]:
    """Return the writer of manuscript/NAME.tex, or none if manuscript files are disabled."""
    writers = {f"manuscript/{name}.tex": lambda path: path.write_text(to_latex(frame))}
    return writers if _storage.session.is_manuscript_enabled else {}


def show_table(frame: pd.DataFrame, role: str = "table") -> None:
    """Show all of ``frame`` except its index, without saving it."""
    _display.display_bundle(
        {"text/html": to_html(frame, role), "text/plain": frame.to_string(index=False)}
    )


def to_html(frame: pd.DataFrame, role: str = "table") -> str:
    """Return a table of CSS class qlab-ROLE. Claims' cells name their column for narrow screens."""

    def render_cell(tag: str, text: str, is_numeric: bool, column_name: str = "") -> str:
        if len(text) > MAX_CELL_LENGTH:
            text = text[:MAX_CELL_LENGTH] + "…"
        css = f"text-align:{'right' if is_numeric else 'left'}"
        css += ";white-space:nowrap" if len(text) < MIN_WRAP_LENGTH and tag == "td" else ""
        label = (
            f' data-label="{html.escape(column_name)}"' if role == "claims" and column_name else ""
        )
        return f'<{tag}{label} style="{css}">{html.escape(text)}</{tag}>'

    names, is_numeric, rows = _format_cells(frame)
    header = "".join(map(render_cell, repeat("th"), names, is_numeric, strict=False))
    body = "".join(
        f"<tr>{''.join(map(render_cell, repeat('td'), row, is_numeric, names, strict=False))}</tr>"
        for row in rows
    )
    return (
        f'<table class="qlab-{role} {_display.NO_MATHJAX_CLASSES}">'
        f"<thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
    )


def to_latex(frame: pd.DataFrame) -> str:
    """Return LaTeX that needs the package booktabs and, past `MAX_PAGE_ROWS`, longtable."""
    truncated_frame = frame.iloc[:MAX_LATEX_ROWS, :MAX_LATEX_COLUMNS]
    names, is_numeric, rows = _format_cells(truncated_frame)
    widths = [max(map(len, column), default=0) for column in zip(names, *rows, strict=True)]
    column_spec = "".join(
        "r" if is_number else "l" if width <= MAX_COLUMN_WIDTH else r"p{0.35\linewidth}"
        for is_number, width in zip(is_numeric, widths, strict=True)
    )
    header, *body = (" & ".join(map(_escape_latex, row)) + r" \\" for row in (names, *rows))
    if truncated_frame.shape != frame.shape:
        note = f"Cut from {len(frame):,} rows and {frame.shape[1]:,} columns."
        body.append(rf"\multicolumn{{{len(names)}}}{{l}}{{{note}}} \\")
    environment, midrule = (
        ("longtable", r"\midrule\endhead")
        if len(rows) > MAX_PAGE_ROWS
        else ("tabular", r"\midrule")
    )
    return "\n".join(
        [
            rf"\begin{{{environment}}}{{{column_spec}}}",
            r"\toprule",
            header,
            midrule,
            *body,
            r"\bottomrule",
            rf"\end{{{environment}}}",
            "",
        ]
    )


def _format_cells(frame: pd.DataFrame) -> tuple[list[str], list[bool], list[tuple[str, ...]]]:
    """Return the column names, whether each column is numeric, and the rows as strings."""
    columns = []
    for _, column in frame.items():
        is_present = column.notna().to_numpy()
        values = column[is_present]
        if column.dtype.kind == "M":
            values = values.astype(str)
        elif column.dtype.kind == "f" and column.dtype.itemsize < 8:
            # A float32 0.1 would be 0.10000000149 as a Python float.
            values = np.array([float(str(value)) for value in values.array])
        texts = np.full(len(column), "", object)
        texts[is_present] = format_numbers(values.tolist())
        columns.append(texts.tolist())
    is_numeric = [dtype.kind in "biuf" for dtype in frame.dtypes]
    return format_numbers(frame.columns), is_numeric, list(zip(*columns, strict=True))


def _escape_latex(text: str) -> str:
    def escape_character(character: str) -> str:
        # pdfLaTeX supports Greek letters only as math symbols.
        match = re.fullmatch(r"GREEK SMALL LETTER ([A-Z]+)", unicodedata.name(character, ""))
        if match and match[1] != "OMICRON" and not re.search("[α-ωά-ώ]{2}", text):
            return f"$\\{match[1].lower().replace('lamda', 'lambda')}$"
        return _LATEX_ESCAPES.get(character, character if character.isprintable() else " ")

    return re.sub("-(?=-)", "{-}", "".join(map(escape_character, " ".join(text.split()))))
