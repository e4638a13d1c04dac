"""The sweep panel, in JupyterLab."""

import ast
import time

import pandas as pd
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
IMPORTS = "import os, time\nimport numpy as np\nfrom qlab import widgets"


def start_panel(lab, name, *cells):
    lab.write_notebook(name, IMPORTS, *cells)
    lab.open_notebook(name)
    lab.run_all_cells()
    lab.find_button("Start").click()


def test_panel_uses_edited_arguments_and_restores_its_state_after_a_restart(lab):
    function_cell = "def multiply(a, scale):\n    return a * scale"
    panel_cell = (
        'panel = widgets.sweep_panel(multiply, {"a": [1, 2]}, fixed={"scale": scale + 0})\npanel'
    )
    start_panel(lab, "edits.ipynb", function_cell, "scale = 1", panel_cell)
    expect(lab.notebook).to_contain_text("Done: 2 of 2")
    lab.run_cell("def multiply", ("a * scale", "a * scale + 1"))
    lab.run_cell("scale = 1", ("1", "10"))
    lab.notebook.get_by_label("a", exact=True).fill("0.1 to 0.3")
    lab.find_button("Start").click()
    expect(lab.notebook).to_contain_text("Done: 3 of 3")
    assert lab.evaluate_condition("panel.table['value'].tolist() == [2, 3, 4]")
    code = lab.notebook.locator(".widget-html pre").inner_text().replace("; ", "; repeated = ")
    assert lab.evaluate_condition(f"exec({code!r}) or repeated.equals(panel.table)")

    # The typed grid and the plot survive a kernel restart.
    saved_png = bytes(
        next(lab.root_directory.glob("results/edits_*/figures/sweep_2.png")).read_bytes()
    )
    lab.reopen_notebook("edits.ipynb")
    expect(lab.notebook).to_contain_text("3 point(s) of a = 0.1 to 0.3")
    expect(lab.notebook.locator(".jp-RenderedImage img")).to_have_count(1)
    lab.run_all_cells()
    expect(lab.notebook.get_by_label("a", exact=True)).to_have_value("0.1 to 0.3")
    assert lab.evaluate_condition(f"len(panel.image.value) == {len(saved_png)}")


def test_panel_passes_objects_unchanged_and_shows_every_result_and_failure(lab):
    function_cell = """
def evaluate(penalty, shape, reduce):
    if shape == (3, 4) and penalty:
        raise ValueError(f"<no {reduce.__name__}>")
    score = np.inf if reduce is max and penalty else reduce(shape)
    return {"score": score, "arguments": repr((penalty, shape)), "curve": np.arange(2000)}"""
    grid = '{"penalty": ["l2", None], "shape": [(1, 2), (3, 4)], "reduce": [min, max]}'
    start_panel(
        lab, "values.ipynb", function_cell, f"panel = widgets.sweep_panel(evaluate, {grid})\npanel"
    )
    expect(lab.notebook).to_contain_text("2 of 8 points failed")
    for name in ("min", "max"):
        expect(lab.notebook).to_contain_text(f"<no {name}> (line 3, in evaluate: raise ValueError(")
    with lab.page.expect_download() as download:
        lab.notebook.get_by_text("Download CSV").click()
    table = pd.read_csv(download.value.path()).dropna(subset="arguments")
    assert set(table["arguments"]) == {"('l2', (1, 2))", "(None, (1, 2))", "(None, (3, 4))"}
    assert table["score"].tolist() == [1, float("inf"), 1, 2, 3, 4]
    assert set(table["reduce"]) == {"min", "max"}
    assert ast.literal_eval(table["curve"][0]) == list(range(2000))
    code = lab.notebook.locator(".widget-html pre").inner_text().replace("; ", "; repeated = ")
    assert lab.evaluate_condition(
        f"exec({code!r}) or repeated['score'].equals(panel.table['score'])"
    )
    lab.notebook.get_by_role("link", name="sweep.csv").click()
    expect(lab.page.locator(".jp-CSVViewer")).to_be_visible()


def test_panel_resumes_after_cancel_and_stops_when_its_cell_is_rerun(lab):
    function_cell = """
def wait_for_file(x):
    with open("calls.txt", "a") as calls:
        print(x, file=calls)
    while x >= 3 and not os.path.exists("go"):
        time.sleep(0.05)
    time.sleep(0.1 * (x >= 6))
    return x"""
    panel_cell = 'panel = widgets.sweep_panel(wait_for_file, {"x": range(6)})\npanel'
    start_panel(lab, "resume.ipynb", function_cell, panel_cell)
    while not lab.evaluate_condition("len(panel._sweep.outcomes) == 3"):
        time.sleep(0.1)
    lab.find_button("Cancel").click()
    expect(lab.notebook).to_contain_text("Cancelled: 3 of 6")
    (lab.root_directory / "go").touch()
    lab.find_button("Start").click()
    expect(lab.notebook).to_contain_text("Done: 6 of 6 points. 3 were already known.")
    calls = (lab.root_directory / "calls.txt").read_text().split()
    assert [calls.count(x) for x in "012"] == [1, 1, 1]

    lab.notebook.get_by_label("x", exact=True).fill("6 to 999")
    lab.find_button("Start").click()
    expect(lab.notebook).to_contain_text("s left")
    lab.run_cell("sweep_panel")
    while lab.evaluate_condition("widgets.panels[0].start_button.disabled"):
        time.sleep(0.1)
    assert lab.evaluate_condition(
        "len(widgets.panels[0].table) < 900 and widgets.panels[0] is not panel"
    )
