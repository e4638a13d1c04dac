"""`widgets.explore` in JupyterLab: sliders, menus and their images."""

import pytest
from playwright.sync_api import expect

from tests.browser.driver import SETUP_CELL_FILTERS

pytestmark = pytest.mark.browser
LINE_CELL = """
import os, time
from qlab import style, widgets
from qlab._utils.progress import track_progress

def plot_line(slope, label, kind):
    while os.path.exists("busy"):
        time.sleep(0.05)
    figure, axes = style.canvas()
    axes.plot([0, slope, 1])
    return figure

with track_progress(2, "Waiting") as advance:
    time.sleep(2.1)
    advance(1)
widgets.explore(plot_line, "line", slope=(0.0, 0.0, 1.0, 0.05), label='a "b" é', kind=["x", "y"])"""


def find_image(lab):
    return lab.notebook.locator("img.widget-image").first


def install_spy(lab, function_name, expression):
    """Make a notebook's function assign ``expression`` of its ``args`` to ``recorded``."""
    code = f"(lambda plot: lambda *args: (globals().update(recorded={expression}), plot(*args))[1])"
    assert lab.evaluate_condition(f"not exec({f'{function_name} = {code}({function_name})'!r})")


def test_explore_fades_a_stale_image_and_saves_the_last_one_in_the_notebook(lab):
    lab.write_notebook("line.ipynb", LINE_CELL)
    lab.open_notebook("line.ipynb")
    lab.run_all_cells()
    stale_notice = lab.notebook.get_by_text("The controls have changed since.")
    expect(lab.notebook).to_contain_text("Drawn for slope = 0.0")
    expect(stale_notice).to_be_hidden()
    initial_source = find_image(lab).get_attribute("src")

    (lab.root_directory / "busy").touch()
    lab.notebook.locator(".noUi-handle").press("ArrowRight")
    expect(stale_notice).to_be_visible()
    expect(find_image(lab)).to_have_css("opacity", "0.25")
    (lab.root_directory / "busy").unlink()
    expect(find_image(lab)).not_to_have_attribute("src", initial_source)
    expect(find_image(lab)).to_have_css("opacity", "1")
    lab.notebook.get_by_label("kind").select_option("y")
    expect(lab.notebook).to_contain_text("kind = y.")
    expect(stale_notice).to_be_hidden()
    lab.find_button("Save figure").click()
    expect(lab.notebook).to_contain_text("line_2.png")

    lab.reopen_notebook("line.ipynb")
    expect(lab.notebook.locator(".jp-OutputArea-output")).to_have_count(2)
    expect(lab.notebook).to_contain_text("Drawn for slope = 0.05")
    actual = lab.notebook.locator(".jp-RenderedImage img").evaluate(
        "img => atob(img.src.slice(22))"
    )
    expected = next(lab.root_directory.glob("results/line_*/figures/line_2.png")).read_bytes()
    assert actual.encode("latin-1") == expected
    assert "widget-view" not in (lab.root_directory / "line.ipynb").read_text()


def test_qsvd_rank_slider_keeps_the_matrix_and_reduces_the_error(lab):
    lab.open_notebook(
        "01_quantum_svd.ipynb", cell_filters=[*SETUP_CELL_FILTERS, "def draw_matrices"]
    )
    lab.run_all_cells()
    install_spy(lab, "paper.plot_reconstructions", "[*globals().get('recorded', ()), args]")
    for rank in (4, 5):
        lab.notebook.locator(".noUi-handle").first.press("ArrowRight")
        expect(lab.notebook).to_contain_text(f"Drawn for K = {rank}")
    errors = "[np.linalg.norm(fits['complex model'] - source) for source, fits, _ in recorded]"
    assert lab.evaluate_condition(
        f"(recorded[0][0] == recorded[1][0]).all() and np.diff({errors}) < 0"
    )


def test_lsa_search_names_its_corpus_and_the_known_words(lab):
    lab.open_notebook("02_lsa.ipynb", cell_filters=[*SETUP_CELL_FILTERS, "nine = ", "loaded = "])
    lab.run_all_cells()
    install_spy(lab, "plots.plot_hits", "args[1]")
    lab.notebook.get_by_label("query").fill("the lens of a zyzzyva")
    lab.notebook.get_by_label("query").press("Enter")
    expect(lab.notebook).to_contain_text("Drawn for query = the lens")
    assert lab.evaluate_condition(
        "'1,033 texts of MED' in recorded and 'Known words: lens.' in recorded"
    )
    assert lab.evaluate_condition("recorded.endswith('the, of, zyzzyva.')")


def test_wave_explorer_classifies_short_and_russian_texts(lab):
    lab.open_notebook("04_wave_sentiment.ipynb", cell_filters=SETUP_CELL_FILTERS)
    lab.run_all_cells()
    install_spy(lab, "paper.plot_interference_map", "args[0].explanation.prediction")
    for text, label in {"I love it": "positive", "Ужасный телефон, сломался": "negative"}.items():
        lab.notebook.get_by_label("text", exact=True).fill(text)
        lab.notebook.get_by_label("text", exact=True).press("Enter")
        expect(lab.notebook).to_contain_text(f"Drawn for text = {text}")
        assert lab.evaluate_condition(f"recorded == {label!r}")


def test_qgcn_training_starts_only_on_click_and_can_be_stopped(lab):
    lab.open_notebook("06_qgcn.ipynb", cell_filters=[*SETUP_CELL_FILTERS, "graphs = {graph"])
    lab.run_all_cells()
    lab.run_cell("widgets.explore", ("epochs=100, radius", "epochs=9999**(rank > 10), radius"))
    lab.run_cell("widgets.explore", ("every=10", "every=10, early_stopping=False"))
    lab.notebook.locator(".noUi-handle").last.press("ArrowRight")
    expect(lab.notebook.get_by_text("The controls have changed since.")).to_be_visible()
    assert lab.evaluate_condition("not _._start_button.disabled and 'rank = 10' in _.caption.value")
    lab.find_button("Train").click()
    expect(lab.notebook).to_contain_text("rank = 11")
    expect(lab.find_button("Train")).to_be_disabled()
    lab.find_button("Stop").click()
    expect(lab.notebook).to_contain_text("Stopped before the end.")
    assert lab.evaluate_condition("_._figure.texts[0].get_text() == 'Stopped before the end.'")
