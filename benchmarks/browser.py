"""The latency of sliders in JupyterLab."""

import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, limit_cores
from tests.browser.driver import SETUP_CELL_FILTERS, LabDriver, launch_chromium, start_lab_server

# By notebook: text that selects the cells which its slider needs, besides the setup cells.
SLIDER_CELL_FILTERS = {
    "01_quantum_svd.ipynb": ["def draw_matrices"],
    "02_lsa.ipynb": ["nine = ", "loaded = "],
    "03_hsm.ipynb": [],
    "04_wave_sentiment.ipynb": [],
}
_MEASURE_LATENCY_JS = """(handle, key) => new Promise(resolve => {
    const startTime = performance.now();
    const image = handle.closest(".widget-vbox").querySelector("img");
    image.addEventListener("load", () => resolve(performance.now() - startTime), {once: true});
    handle.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
})"""


def run_measurements() -> Iterator[Row]:
    """Measure, in the browser, the time from a key press on a slider to the new image."""
    limit_cores(os.cpu_count() or 1)
    with (
        tempfile.TemporaryDirectory() as directory,
        start_lab_server(Path(directory)) as server,
        launch_chromium() as browser,
    ):
        lab = LabDriver(browser, server)
        for name, cell_filters in SLIDER_CELL_FILTERS.items():
            lab.open_notebook(name, cell_filters=[*SETUP_CELL_FILTERS, *cell_filters])
            lab.run_all_cells()
            handle, latencies = lab.notebook.locator(".noUi-handle").first, []
            for key in ["ArrowRight", "ArrowRight", "ArrowLeft", "ArrowLeft"] * 3:
                lab.page.wait_for_timeout(400)
                latencies.append(handle.evaluate(_MEASURE_LATENCY_JS, key))
            summary = f"median {statistics.median(latencies):.0f} ms, at most {max(latencies):.0f}"
            yield f"A slider of notebook {name[:2]}, all cores", summary, "200 ms"
            lab.close_notebooks()
