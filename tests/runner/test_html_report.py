from pathlib import Path

import nbformat
import pytest

from qlab._runner import html_report
from qlab._utils import run_metadata

STORED_METADATA = run_metadata.RunMetadata.load(Path(__file__).with_name("format_1.json"))


def render_output(output_type, **fields):
    cell = nbformat.v4.new_code_cell("1", outputs=[nbformat.v4.new_output(output_type, **fields)])
    page = html_report.render_report(
        nbformat.v4.new_notebook(cells=[cell]), STORED_METADATA, Path()
    )
    return page[page.index("</details>") : page.index("</main>")]


@pytest.mark.parametrize(
    "data",
    [
        {"application/javascript": "1", "text/plain": "<IPython.core.display.Javascript object>"},
        {"application/vnd.plotly.v1+json": {}},
        {"text/html": "<div></div><script>draw()</script>"},
        {"text/html": "<iframe src='a.html'></iframe>"},
        {"text/markdown": "![map](https://example.org/a.png)"},
    ],
)
def test_report_adds_notice_for_unsupported_output(data):
    assert "cannot be shown" in render_output("display_data", data=data)


def test_report_adds_no_notice_for_escaped_script_tag():
    assert "cannot" not in render_output(
        "display_data", data={"text/html": "<p>&lt;script src=a</p>"}
    )


@pytest.mark.parametrize("file", ["/home/a b/lib/x.py", r"C:\Users\me\x.py", "/tmp/ipy_1/2.py"])
def test_report_strips_paths_from_warnings(file):
    text = f"{file}:12: UserWarning: Mind /home/me/data/a.csv, 1/2.\n  warnings.warn(text)\nNext"
    actual = render_output("stream", name="stderr", text=text)
    assert "<pre>UserWarning: Mind a.csv, 1/2.\nNext</pre>" in actual
