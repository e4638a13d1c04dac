import io
import shutil
from pathlib import Path

import matplotlib as mpl
import pytest
from PIL import Image
from pypdf import PdfReader

from qlab import style
from qlab._utils import fonts

FIGURE_CELL = """
import pandas as pd
from qlab import report, style
figure, axes = style.canvas(figsize=(4, 2))
axes.set_title("Größe")
report.figure(figure, "size")
report.table(pd.Series([1]), "one")"""


def test_manuscript_option_saves_truetype_pdf_300_dpi_png_and_latex(qlab, write_notebook, tmp_path):
    write_notebook(tmp_path / "a.ipynb", FIGURE_CELL)
    assert qlab("run", "a.ipynb", "--manuscript", "--out", ".", cwd=tmp_path).returncode == 0
    (directory,) = tmp_path.glob("a_*/manuscript")
    assert sorted(path.name for path in directory.iterdir()) == ["one.tex", "size.pdf", "size.png"]
    with Image.open(directory / "size.png") as image:
        assert (image.size, round(image.info["dpi"][0])) == ((1200, 600), 300)
    (page,) = PdfReader(directory / "size.pdf").pages
    assert "Größe" in page.extract_text()
    for font in page["/Resources"]["/Font"].values():
        (descendant,) = font.get_object()["/DescendantFonts"]
        assert "/FontFile2" in descendant.get_object()["/FontDescriptor"]


@pytest.mark.parametrize("is_installed", [True, False])
def test_render_figure_falls_back_to_an_installed_font(tmp_path, monkeypatch, is_installed):
    # STIX, which comes with matplotlib, has this character, and DejaVu Sans does not.
    shutil.copy(Path(mpl.get_data_path(), "fonts/ttf/STIXGeneral.ttf"), tmp_path / "a.ttf")
    monkeypatch.setattr(fonts, "_list_font_files", lambda: [str(tmp_path / "a.ttf")] * is_installed)
    monkeypatch.setattr(fonts, "unsupported_code_points", set())
    figure, axes = style.canvas()
    axes.bar(["𝒜"], [1])
    (page,) = PdfReader(io.BytesIO(style.render_figure(figure, "pdf"))).pages
    names = [font.get_object()["/BaseFont"] for font in page["/Resources"]["/Font"].values()]
    assert any("STIX" in name for name in names) == is_installed
    assert fonts.unsupported_code_points == (set() if is_installed else {ord("𝒜")})
