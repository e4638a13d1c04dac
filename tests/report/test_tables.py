import html
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlab import report
from qlab.report import _display, _storage, _tables


@pytest.fixture
def displayed_cells(tmp_path, monkeypatch):
    """Save results in ``tmp_path``. Return a list that collects each displayed table's cells."""
    cells = []

    def record_cells(bundle, **_):
        if matches := re.findall(r"<t[hd] [^>]*>([^<]*)", bundle.get("text/html", "")):
            cells.append(list(map(html.unescape, matches)))

    monkeypatch.setenv("QLAB_RUN_DIR", str(tmp_path))
    monkeypatch.setattr(_storage, "session", type(_storage.session)())
    monkeypatch.setattr(_display, "display_bundle", record_cells)
    return cells


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1299.99, 2024.0, None], ["1299.99", "2024", ""]),
        ([0.1 + 0.2, 1 / 3, 12345.678901234], ["0.3", "0.3333", "12346"]),
        ([1234567890123.0, -0.00001], ["1234567890123", "−1e−05"]),
        (np.array([0.1, 19.99], np.float32), ["0.1", "19.99"]),
        ([1 / 3, 1 / 3 + 1e-6], ["0.333333", "0.333334"]),
        (pd.array([2024, None], "Int64"), ["2024", ""]),
        (["007", None], ["007", ""]),
        (pd.to_datetime(["2024-05-01", None]), ["2024-05-01", ""]),
    ],
)
def test_table_displays_values_unchanged(displayed_cells, values, expected):
    report.table(pd.Series(values, name=2024), "values")
    assert displayed_cells == [["2024", *expected]]


@given(st.decimals(-(10**8), 10**8, places=2))
def test_to_html_formats_two_decimals_exactly(price):
    cell = re.search(r"<td[^>]*>([^<]*)", _tables.to_html(pd.DataFrame([float(price)])))[1]
    assert float(cell.replace("−", "-")) == float(price)


@pytest.mark.parametrize("index", [[2023, 2024], pd.RangeIndex(2023, 2025), [1, 0], ["a", "b"]])
def test_table_keeps_non_default_index(displayed_cells, tmp_path, index):
    report.table(pd.DataFrame({"price": [1, 2]}, index), "prices")
    assert displayed_cells[0][2::2] == [str(label) for label in index]
    assert pd.read_csv(tmp_path / "tables/prices.csv")["index"].tolist() == list(index)


def test_table_joins_multiindex_column_names(displayed_cells):
    frame = pd.DataFrame({"year": [1, 1], "x": [2, 4]}).groupby("year").agg(["min", "max"])
    report.table(frame, "summary")
    assert displayed_cells == [["year", "x / min", "x / max", "1", "2", "4"]]


def test_table_numbers_duplicate_names(displayed_cells, tmp_path):
    for value, name in enumerate(["same", "same", "Same"]):
        report.table(pd.Series([value]), name)
    actual = {path.stem: pd.read_csv(path).iat[0, 0] for path in tmp_path.glob("tables/*")}
    assert actual == {"same": 0, "same_2": 1, "Same_3": 2}
    assert not (tmp_path / "manuscript").exists()


def test_table_escapes_latex_special_characters(displayed_cells, tmp_path):
    report.manuscript()
    report.table(pd.DataFrame({"a_b": ["[1] 5% & \\input{x}", "$χ$ <~^#"], "n": [-1.5, 2]}), "t")
    assert (tmp_path / "manuscript/t.tex").read_text().splitlines()[:6] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & n \\",
        r"\midrule",
        r"{[}1{]} 5\% \& \textbackslash{}input\{x\} & $-$1.5 \\",
        r"\$$\chi$\$ \textless{}\textasciitilde{}\textasciicircum{}\# & 2 \\",
    ]
