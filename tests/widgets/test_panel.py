import base64
import io
import os
import re
import time

import numpy as np
import pandas as pd
import pytest

from qlab import widgets
from qlab._sweep.run import SweepWarning

OFFSET = np.array([10])


def compute_ratio(a, b, offset):
    return {"ratio": offset[0] + a / b, "pid": os.getpid()}


def create_panel():
    return widgets.sweep_panel(compute_ratio, {"a": [1], "b": [1]}, fixed={"offset": OFFSET})


def wait_until_idle(panel, timeout=120):
    deadline = time.monotonic() + timeout
    while panel.start_button.disabled:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def finished_panel():
    """A panel that has swept four points, of which two divide by zero."""
    panel = create_panel()
    panel.text_boxes["a"].value, panel.text_boxes["b"].value = "2 to 4 by 2", "2, 0"
    panel.start_button.click()
    wait_until_idle(panel)
    return panel


def test_panel_sweeps_the_typed_grid_in_worker_processes(finished_panel):
    assert finished_panel.table["ratio"].dropna().tolist() == [11, 12]
    assert os.getpid() not in set(finished_panel.table["pid"])
    assert "2 of 4 points failed" in finished_panel.status.value
    assert bytes(finished_panel.image.value) != bytes(create_panel().image.value)


def test_panel_download_equals_its_table(finished_panel):
    csv = base64.b64decode(re.search(r'base64,([^"]+)', finished_panel.download.value)[1])
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(csv)), finished_panel.table)


def test_panel_code_repeats_a_sweep_created_inside_a_function(finished_panel):
    # Inside a function, the arguments have no names that a cell could use.
    assert "cannot see edits" in finished_panel.status.value
    namespace = {}
    with pytest.warns(SweepWarning):
        exec(finished_panel.code.replace("; ", "; table = "), namespace)
    pd.testing.assert_series_equal(namespace["table"]["ratio"], finished_panel.table["ratio"])


def test_panel_does_not_start_with_invalid_text():
    panel = create_panel()
    panel.text_boxes["a"].value = "<b>"
    panel.start_button.click()
    assert "a needs" in panel.status.value
    assert "<b>" not in panel.status.value
    assert not panel.start_button.disabled


def test_panel_cancel_button_stops_the_sweep():
    panel = widgets.sweep_panel(lambda x: time.sleep(x), {"x": [500, 501]})
    panel.start_button.click()
    assert (panel.start_button.disabled, panel.cancel_button.disabled) == (True, False)
    panel.cancel_button.click()
    wait_until_idle(panel)
    assert panel.table.empty
    assert "Cancelled: 0 of 2" in panel.status.value
