import re
from pathlib import Path

import pytest

from qlab._runner import markup, notebook_registry


def test_render_equation_stacks_aligned_rows_without_their_marks():
    mathml = markup.render_equation(r"\begin{aligned} a &= b \\ c &= d \end{aligned}", inline=False)
    assert mathml.count("<mtr>") == 2
    assert "&amp;" not in mathml


def test_render_equation_shows_invalid_tex_as_code():
    assert markup.render_equation(r"\left( <b>", inline=True) == r"<code>\left( &lt;b&gt;</code>"


def test_render_equation_escapes_html_in_text():
    assert "<script" not in markup.render_equation(r"\text{<script>x</script>}", inline=True)


def test_render_markdown_does_not_typeset_code():
    assert "<math" not in markup.render_markdown("`$a$` and\n\n```\n$$b$$\n```", Path())


@pytest.mark.parametrize("path", notebook_registry.list_built_in(), ids=lambda path: path.stem)
def test_render_markdown_converts_every_built_in_equation(path):
    for cell in notebook_registry.read_notebook(path)["cells"]:
        if cell["cell_type"] == "markdown":
            page = markup.render_markdown(cell["source"], path.parent)
            equations = re.findall(r"\$\$.+?\$\$|\$.+?\$", cell["source"], re.S)
            assert page.count("<math") == len(equations)
            assert not re.search(r"<m[io][^>]*>\\[a-zA-Z]", page)
