"""Markdown as HTML that needs no script: equations become MathML when the report is built."""

import html
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from latex2mathml.converter import convert_to_element
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath


def render_markdown(
    markdown: str,
    image_directory: Path,
    attachments: dict[str, Any] | None = None,
    index_url: str = "",
) -> str:
    """Render Markdown, embedding its attachments and its images from ``image_directory``.

    A link to another notebook leads to its entry at ``index_url``, if that is set.
    """
    renderer = _MathMLRenderer(
        escape=False,
        embed_images=True,
        exclude_anchor_links=True,
        path=str(image_directory),
        attachments=attachments,
    )
    renderer.index_url = index_url
    return MarkdownWithMath(renderer=renderer).render(markdown)


def render_equation(tex: str, *, inline: bool) -> str:
    """Return TeX as MathML, or as code if it cannot be converted."""
    try:
        # The converter prints the alignment marks of "aligned", and does not know \arg.
        source = re.sub(r"\\arg(?![a-z])", r"\\mathrm{arg}\\,", tex).replace(
            "{aligned}", "{align*}"
        )
        element = convert_to_element(source, display="inline" if inline else "block")
    except Exception:  # The converter's exceptions have no common base class.
        return f"<code>{html.escape(tex)}</code>"
    # The converter writes symbols as character references. Any other markup stays escaped.
    return re.sub(r"&amp;(?=#x\w+;)", "&", ElementTree.tostring(element, encoding="unicode"))


class _MathMLRenderer(IPythonRenderer):
    index_url = ""

    def link(self, text: str, url: str, title: str | None = None) -> str:
        if self.index_url and (match := re.fullmatch(r"([^/:]+)\.ipynb", url)):
            url = f"{self.index_url}#{match[1]}"
        return super().link(text, url, title)

    def inline_math(self, body: str) -> str:
        return render_equation(body, inline=True)

    def block_math(self, body: str) -> str:
        return render_equation(body, inline=False)

    def latex_environment(self, name: str, body: str) -> str:
        if name.removesuffix("*") != "equation":
            body = rf"\begin{{{name}}}{body}\end{{{name}}}"
        return render_equation(body, inline=False)

    def image(self, text: str, url: str, title: str | None = None) -> str:
        if (
            url.startswith("attachment:")
            and url.removeprefix("attachment:") not in self.attachments
        ):
            return html.escape(f"[missing image: {url}]")
        return super().image(text, url, title)
