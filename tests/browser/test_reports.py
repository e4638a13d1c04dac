"""Reports and the run index in print, in a phone's viewport and in dark mode."""

import io

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

pytestmark = pytest.mark.browser
LONG_NAME = "Bacteria_Firmicutes_Bacilli_Lactobacillales_Lactobacillaceae_Lactobacillus_crispatus"
CELL = f"""
import pandas as pd
from qlab import claims, report, stats

report.answer("{LONG_NAME} is the answer.")
report.notice("{LONG_NAME}")
report.finding("{LONG_NAME}")
report.headline("higher", score=x)
wide = pd.DataFrame({{f"column_{{index}}": [123456.789] for index in range(13)}})
report.table(wide.assign(z="END"), "wide")
negative = stats.Estimate(-0.012345, -0.023456, -0.001234)
report.claims(
    claims.Claim("A paper", "A claim in many words " * 5, 0.12345, (0.1111, 0.1357), estimate,
                 "reconstruction", "points", sample=100)
    for estimate in (negative, stats.Estimate(0.11, 0.01, 0.21))
)"""


@pytest.fixture(scope="module")
def page_urls(tmp_path_factory, qlab, write_notebook):
    """The URLs of a report and of the run index."""
    directory = tmp_path_factory.mktemp("pages")
    markdown = (
        f"md:# {LONG_NAME}\n\n$$x^2 = \\frac{{1}}{{2}}{' + abc' * 20}$$\n\n"
        f"| a | b |\n|-|-|\n|{LONG_NAME}|1|"
    )
    write_notebook(directory / f"{LONG_NAME}.ipynb", markdown, CELL, parameters="x = 1\nname = ''")
    options = ["--grid", "x=1,2", "-p", f"name={LONG_NAME}", "--out", "."]
    assert qlab("run", f"{LONG_NAME}.ipynb", *options, cwd=directory).returncode == 0
    return next(directory.glob("*/report.html")).as_uri(), (directory / "index.html").as_uri()


def test_report_prints_every_column_on_a4(browser, page_urls):
    page = browser.new_page()
    page.goto(page_urls[0])
    margins = dict.fromkeys(["left", "right"], "1cm")
    pdf = PdfReader(io.BytesIO(page.pdf(format="A4", margin=margins)))
    text = "".join("".join(pdf_page.extract_text().split()) for pdf_page in pdf.pages)
    assert "notreproduced0.12345points" in text
    assert all(word in text for word in ("END", "wouldneed", "asampleof"))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") == 718


def test_report_shows_verdicts_on_a_phone_without_horizontal_scrolling(browser, page_urls):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    for url in page_urls[::-1]:
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    verdicts = page.locator('td[data-label="verdict"]').all()
    assert [cell.inner_text() for cell in verdicts] == ["not reproduced", "inconclusive"]
    assert all(cell.bounding_box()["x"] + cell.bounding_box()["width"] <= 390 for cell in verdicts)


@pytest.mark.parametrize("is_forced", [False, True])
def test_report_renders_light_equations_in_dark_mode(browser, page_urls, is_forced):
    page = browser.new_page(color_scheme="dark")
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setAutoDarkModeOverride", {"enabled": is_forced})
    page.goto(page_urls[0])
    screenshot = Image.open(io.BytesIO(page.locator("math").screenshot()))
    gray_levels = np.asarray(screenshot.convert("L"))
    assert np.median(gray_levels) < 50
    assert gray_levels.max() > 180


def test_index_and_report_link_to_each_other(browser, page_urls):
    page = browser.new_page()
    page.goto(page_urls[0])
    page.get_by_role("link", name="All runs").click()
    assert page.locator("img").evaluate("img => img.naturalWidth") > 600
    assert "The best score is at x = 2" in page.inner_text("body")
    page.get_by_role("heading", level=2).get_by_role("link").click()
    assert page.locator(".answer").inner_text().endswith("is the answer.")
