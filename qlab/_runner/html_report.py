"""report.html: an executed notebook as a self-contained page that starts with its answer."""

import base64
import html
import re
from pathlib import Path

from nbconvert.filters import ansi2html
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from qlab._runner import markup, notebook_contents
from qlab._runner.notebook_contents import Node
from qlab._runner.templates import TEMPLATES
from qlab._utils.run_metadata import RunMetadata, strip_paths

# A warning's file and line number, its message (group 1), and the source line printed below it.
_WARNING_PATTERN = re.compile(r"(?m)^.*?:\d+: (\w*Warning: .*\n?)(?:  .*\n?)?")
_EXTERNAL_CONTENT_PATTERN = re.compile(
    r"<(script|iframe|object|embed)\b|\bsrc=[\"']?(?![\"']?data:)", re.I
)


def render_report(
    notebook: Node, metadata: RunMetadata, image_directory: Path, index_url: str = ""
) -> str:
    """Return the report's HTML. Markdown image paths are relative to ``image_directory``.

    The report of an unfinished run ends at the last executed cell.
    """
    # The injected cell contains absolute paths. The footer lists its values without directories.
    cells = notebook_contents.list_user_cells(notebook)
    while metadata.status != "done" and cells and not cells[-1].get("execution_count"):
        cells.pop()
    sections: list[dict[str, str]] = []
    for cell_index, cell in enumerate(cells):
        source = cell["source"]
        if cell["cell_type"] == "markdown":
            body = source.partition("\n")[2] if metadata.title and cell_index == 0 else source
            body_html = markup.render_markdown(
                body, image_directory, cell.get("attachments"), index_url
            )
            sections.append({"html": _flag_external_content(body_html)})
        elif cell["cell_type"] == "code" and source.strip():
            code_html = highlight(source, PythonLexer(), HtmlFormatter())
            # A cell without output is merged into the <details> element of the next code cell.
            if sections and "code" in sections[-1] and not sections[-1]["html"]:
                code_html = sections.pop()["code"] + code_html
            outputs = (_render_output(output, image_directory) for output in cell["outputs"])
            sections.append({"code": code_html, "html": "".join(outputs)})
    answers = notebook_contents.list_sentences(notebook, "answer")
    return TEMPLATES.get_template("report.html").render(
        title=metadata.title or metadata.notebook,
        metadata=metadata,
        index_url=index_url,
        answers=answers,
        has_conclusion=not any(notebook_contents.NO_CONCLUSION in answer for answer in answers),
        findings=metadata.findings[len(answers) :],
        read_summaries=notebook_contents.list_sentences(notebook, "account"),
        sections=sections,
        code_style=HtmlFormatter().get_style_defs(".highlight"),
    )


def _render_output(output: Node, image_directory: Path) -> str:
    if output["output_type"] == "stream":
        text = output["text"]
        if output["name"] == "stderr":
            text = strip_paths(_WARNING_PATTERN.sub(r"\1", text))
        return f"<pre>{ansi2html(text)}</pre>"
    if output["output_type"] == "error":
        if output["ename"] in notebook_contents.INPUT_ERROR_NAMES:
            return f'<p class="problem">{html.escape(strip_paths(output["evalue"]))}</p>'
        trace = ansi2html(strip_paths("\n".join(output["traceback"])))
        summary = html.escape(strip_paths(f"{output['ename']}: {output['evalue']}"))
        return f'<details class="problem"><summary>{summary}</summary><pre>{trace}</pre></details>'
    data, metadata = output["data"], notebook_contents.get_qlab_metadata(output)
    if "numbers" in metadata or metadata.get("role") in ("account", "answer", "button"):
        return ""
    for mime_type in ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml"):
        if mime_type in data:
            image = data[mime_type]
            encoded = base64.b64encode(image.encode()).decode() if "svg" in mime_type else image
            label = html.escape(metadata.get("figure", "figure").replace("_", " "))
            return f'<img alt="{label}" src="data:{mime_type};base64,{html.escape(encoded)}">'
    if "text/html" in data:
        return f'<div class="wide">{_flag_external_content(data["text/html"])}</div>'
    for mime_type in ("text/markdown", "text/latex"):
        if mime_type in data:
            return _flag_external_content(markup.render_markdown(data[mime_type], image_directory))
    if "application/vnd.jupyter.widget-view+json" in data:
        return '<p class="qlab-caption">This widget is live only in JupyterLab.</p>'
    if unsupported_types := data.keys() - {"text/plain"}:
        return _render_unsupported_notice(f"An output of the type {min(unsupported_types)}")
    return f"<pre>{ansi2html(data['text/plain'])}</pre>" if data.get("text/plain") else ""


def _flag_external_content(fragment: str) -> str:
    """Append a notice to HTML that needs a script or another file, which a report never loads."""
    tags = re.sub(
        r'(aria-label|data-label|alt)="[^"]*"', "", " ".join(re.findall(r"<\w[^<>]*", fragment))
    )
    return (
        fragment + _render_unsupported_notice("Content that needs a script or another file")
        if _EXTERNAL_CONTENT_PATTERN.search(tags)
        else fragment
    )


def _render_unsupported_notice(subject: str) -> str:
    return (
        f'<p class="qlab-notice">{html.escape(subject)} cannot be shown in a report.'
        " Open the notebook in JupyterLab to see it.</p>"
    )
