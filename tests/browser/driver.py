"""A JupyterLab server and a Chromium page that drives it, for tests and benchmarks."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
from playwright.sync_api import Browser, Locator, sync_playwright

from qlab._runner import notebook_registry

CURRENT_WIDGET_JS = "jupyterapp.shell.currentWidget"
KERNEL_JS = f"{CURRENT_WIDGET_JS}?.sessionContext?.session?.kernel"
SETUP_CELL_FILTERS = ["profile = ", "import numpy", "widgets.settings", "widgets.explore"]


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    """Start the Chromium on PATH, with name resolution disabled for all hosts but 127.0.0.1."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "This needs Chromium on PATH."
    with sync_playwright() as playwright:
        offline_option = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=executable, args=[offline_option])


@contextmanager
def start_lab_server(directory: Path) -> Iterator[dict[str, Any]]:
    """Run ``qlab lab`` on a copy of the notebooks, without qlab on PATH, as ``make lab`` does."""
    notebook_registry.copy_notebooks(directory / "my notebooks")
    settings_directory = directory / "lab" / "user-settings" / "@jupyterlab" / "notebook-extension"
    settings_directory.mkdir(parents=True)
    # By default only the visible cells are in the DOM.
    (settings_directory / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    options = ["--no-browser", "--allow-root", "--LabApp.expose_app_in_browser=True"]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command = [sys.executable, "-m", "qlab", "lab", str(directory / "my notebooks"), *options]
    directory_variables = (
        "JUPYTER_RUNTIME_DIR",
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "IPYTHONDIR",
    )
    environment = (
        os.environ
        | dict.fromkeys(directory_variables, str(directory))
        | {"PATH": os.defpath, "SHELL": "sh"}
    )
    with subprocess.Popen(command, env=environment) as process:
        try:
            while not list(directory.glob("jpserver-*.html")):
                assert process.poll() is None
                time.sleep(0.1)
            yield json.loads(next(directory.glob("jpserver-*.json")).read_text())
        finally:
            process.terminate()


class LabDriver:
    """Performs a user's actions on JupyterLab in one browser tab."""

    def __init__(self, browser: Browser, server: dict[str, Any]) -> None:
        page = browser.new_page(viewport={"width": 1400, "height": 1100})
        self.page, self.root_directory = page, Path(server["root_dir"])
        page.set_default_timeout(120_000)
        page.goto(f"{server['url']}lab?reset&token={server['token']}")
        page.wait_for_function("() => window.jupyterapp")
        page.evaluate("jupyterapp.restored.then(() => 0)")

    def execute_command(self, name: str, **arguments: Any) -> None:
        """Run one of JupyterLab's commands."""
        script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => 0)"
        self.page.evaluate(script, [name, arguments])

    def write_notebook(self, name: str, *sources: str) -> None:
        """Save code cells as a notebook."""
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), self.root_directory / name)

    def open_notebook(self, name: str, cell_filters: Sequence[str] = ()) -> None:
        """Open a notebook, or a copy with only the cells that contain one of ``cell_filters``."""
        if cell_filters:
            cells = notebook_registry.read_notebook(self.root_directory / name)["cells"]
            sources = [cell["source"] for cell in cells if cell["cell_type"] == "code"]
            name = f"part of {name}"
            self.write_notebook(
                name, *(code for code in sources if any(text in code for text in cell_filters))
            )
        self.execute_command("docmanager:open", path=name, kernel={"name": "python3"})
        self.wait_until_idle()

    def wait_until_idle(self) -> None:
        """Wait until the kernel is idle."""
        self.page.wait_for_function(f"() => {KERNEL_JS}?.status === 'idle'")

    def run_all_cells(self) -> None:
        """Run all cells."""
        self.execute_command("notebook:run-all-cells")
        self.wait_until_idle()

    def run_cell(self, text: str, replacement: tuple[str, str] = ("", "")) -> None:
        """Run the first code cell that contains ``text``, after replacing ``(old, new)`` in it."""
        self.page.evaluate(
            f"""([text, [oldText, newText]]) => {{
                const notebook = {CURRENT_WIDGET_JS}.content;
                const isMatch = cell => cell.model.type == "code"
                    && cell.model.sharedModel.source.includes(text);
                notebook.deselectAll();
                notebook.activeCellIndex = notebook.widgets.findIndex(isMatch);
                const model = notebook.activeCell.model.sharedModel;
                model.source = model.source.replace(oldText, newText);
            }}""",
            [text, list(replacement)],
        )
        self.execute_command("notebook:run-cell")

    def evaluate_condition(self, condition: str) -> bool:
        """Return whether the Python expression ``condition`` is true in the kernel."""
        script = f"async code => (await {KERNEL_JS}.requestExecute({{code}}).done).content.status"
        return self.page.evaluate(script, f"assert {condition}") == "ok"

    def reopen_notebook(self, name: str) -> None:
        """Save the notebook, shut down its kernel, and open it again."""
        self.execute_command("docmanager:save")
        self.close_notebooks()
        self.open_notebook(name)

    def close_notebooks(self) -> None:
        """Shut down all kernels, and close all tabs without saving."""
        self.page.evaluate(
            """async () => {
                await jupyterapp.serviceManager.sessions.shutdownAll();
                [...jupyterapp.shell.widgets("main")].forEach(widget => widget.dispose());
            }"""
        )

    def find_button(self, name: str) -> Locator:
        """Find a button among the outputs."""
        return self.page.locator(".jp-OutputArea").get_by_role("button", name=name, exact=True)

    @property
    def notebook(self) -> Locator:
        """The visible notebook."""
        return self.page.locator(".jp-Notebook:visible")
