import csv

import pandas as pd

from qlab import data


def test_write_csv_escapes_formulas(tmp_path):
    cells = ["=1+1", "@x", "-2+3", "+a", " =1", "-2.5", "a=b", "a\r=1"]
    table = pd.DataFrame({"=name": cells, "n": -1.5}, pd.Index(["=i"] * 8, name="row"))
    data.write_csv(table, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["row", "'=name", "n"]
    assert [row[1] for row in rows] == [f"'{cell}" for cell in cells[:5]] + cells[5:]
    assert (rows[0][0], rows[0][2]) == ("'=i", "-1.5")
    assert list(table["=name"]) == cells


def test_write_csv_writes_a_byte_order_mark_only_for_non_ascii_text(tmp_path):
    for text, expected_prefix in (("Отзыв", b"\xef\xbb\xbf"), ("plain", b'"te')):
        data.write_csv(pd.DataFrame({"text": [text]}), tmp_path / "a.csv")
        assert (tmp_path / "a.csv").read_bytes()[:3] == expected_prefix
        assert pd.read_csv(tmp_path / "a.csv")["text"].tolist() == [text]
