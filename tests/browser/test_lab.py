"""JupyterLab end to end: the server, the parameter form, errors and saved results."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from qlab._runner import notebook_registry
from qlab.lsa import datasets
from qlab.report import scorecard

pytestmark = pytest.mark.browser


def test_lab_server_requires_a_token_and_listens_on_loopback(server, browser):
    assert server["hostname"] == "127.0.0.1"
    page = browser.new_page()
    assert page.request.get(f"{server['url']}api/contents").status == 403
    page.close()


def test_overview_shows_the_published_scorecard_and_links_to_every_notebook(lab):
    lab.open_notebook("00_overview.ipynb")
    lab.run_cell("runs: Path")
    lab.run_cell("import scorecard")
    lab.run_cell("scorecard.show")
    expect(lab.notebook).to_contain_text(scorecard.load_published()["06_qgcn"]["claims"][0].claim)
    for path in notebook_registry.list_built_in()[1:]:
        expect(lab.notebook.locator(f'a[href*="{path.name}"]')).to_have_count(1)
    lab.notebook.get_by_role("link", name="your_tables").click()
    expect(lab.notebook).to_contain_text("HSM models on your tables")


def test_qlab_is_on_the_path_in_cells_and_in_the_terminal(lab):
    lab.write_notebook("shell.ipynb", "!qlab list")
    lab.open_notebook("shell.ipynb")
    lab.run_all_cells()
    expect(lab.notebook).to_contain_text("your_documents")
    lab.page.evaluate(
        """async () => {
            const terminal = await jupyterapp.serviceManager.terminals.startNew();
            window.printed = "";
            terminal.messageReceived.connect((_, message) => printed += message.content);
            terminal.send({type: "stdin", content: ["qlab list\\r"]});
        }"""
    )
    lab.page.wait_for_function("() => /your_graph|not found/.test(printed)")
    assert "your_graph" in lab.page.evaluate("printed")


def test_form_uploads_analyzes_and_reports_a_file_without_code(lab, tmp_path):
    texts = datasets.load_example()
    table = pd.DataFrame({"first": texts[::-1], "second": texts, "key": range(100, 140)})
    table.to_csv(tmp_path / "my texts.csv", index=False)
    lab.open_notebook("08_your_documents.ipynb")
    lab.run_all_cells()
    (example_directory,) = (lab.root_directory / "results").glob("08_*/")

    with lab.page.expect_file_chooser() as chooser:
        lab.notebook.get_by_role("button", name="Upload").first.click()
    chooser.value.set_files(tmp_path / "my texts.csv")
    expect(lab.notebook).to_contain_text("my texts.csv: 40 rows and 3 columns.")
    lab.find_button("Run the notebook").click()
    error = lab.notebook.locator('[data-mime-type="application/vnd.jupyter.stderr"]')
    expect(error).to_have_text(re.compile(r"^my texts.csv has no obvious text column[^\n]*\s*$"))

    lab.notebook.get_by_label("text_column").select_option("second")
    lab.notebook.get_by_label("id_column").select_option("key")
    lab.find_button("Run the notebook").click()
    expect(lab.notebook).to_contain_text("-p text_column=second -p id_column=key")
    expect(lab.find_button("Download the report")).to_be_visible()
    lab.wait_until_idle()
    (upload_directory,) = {*(lab.root_directory / "results").glob("08_*/")} - {example_directory}
    assert (
        pd.read_csv(upload_directory / "tables/vectors.csv")["document"].tolist()
        == table["key"].tolist()
    )
    assert pd.read_csv(example_directory / "tables/vectors.csv")["document"].max() < 100
    assert (upload_directory / "figures/map.png").exists()

    with lab.page.expect_download() as download:
        lab.find_button("Download the report").click()
    report_html = download.value.path().read_text()
    assert all(
        text in report_html for text in ('<p class="answer">Of 40', "<td>second</td>", "Drawn for")
    )
    assert "my texts.csv" not in notebook_registry.find_notebook("8").read_text()

    lab.notebook.get_by_role("link", name="vectors.csv").click()
    expect(lab.page.locator(".jp-CSVViewer")).to_be_visible()

    # The form's values survive a kernel restart, until the parameter is edited in the code.
    lab.close_notebooks()
    lab.open_notebook("08_your_documents.ipynb")
    for text in ("queries: list", "import qlab", "widgets.settings"):
        lab.run_cell(text)
    assert lab.evaluate_condition("(data, text_column) == ('data/my texts.csv', 'second')")
    lab.run_cell("queries: list", ("text_column: str | None = None", "text_column = 'first'"))
    lab.run_cell("widgets.settings")
    assert lab.evaluate_condition("text_column == 'first'")


def test_settings_parses_comma_separated_text_as_a_list(lab):
    lab.open_notebook(
        "08_your_documents.ipynb", cell_filters=["queries: list", "import qlab", "widgets.settings"]
    )
    lab.run_cell("queries", ("queries: list[str] = []", 'queries = "rocket launch, judge"'))
    lab.run_cell("queries", ("stop_words: list[str] = []", 'stop_words = "sea, sand"'))
    lab.run_all_cells()
    assert lab.evaluate_condition(
        "(queries, stop_words) == (['rocket launch', 'judge'], ['sea', 'sand'])"
    )


def test_settings_reports_an_unknown_profile_without_a_traceback(lab):
    lab.open_notebook(
        "03_hsm.ipynb", cell_filters=["profile = ", "import numpy", "widgets.settings"]
    )
    lab.run_cell("profile = ", ('"quick"', '"Paper"'))
    lab.run_all_cells()
    expect(lab.notebook).to_contain_text("Unknown profile 'Paper'. Did you mean 'paper'?")
    expect(lab.notebook).not_to_contain_text("Traceback")


def test_report_table_saves_every_row_and_latex_on_request(lab):
    lab.write_notebook(
        "custom.ipynb",
        "import pandas as pd\nfrom qlab import report",
        "report.table(pd.Series(range(500), name='node'), 'nodes', rows=5)",
        "report.manuscript()\nreport.table(pd.Series([1]), 'nodes')",
    )
    lab.open_notebook("custom.ipynb")
    lab.run_all_cells()
    expect(lab.notebook.get_by_role("link")).to_have_text(
        ["nodes.csv", "nodes_2.csv", "manuscript/nodes_2.tex"]
    )
    assert (
        len(pd.read_csv(next(lab.root_directory.glob("results/custom_*/tables/nodes.csv")))) == 500
    )
