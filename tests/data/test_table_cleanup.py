import numpy as np
import pandas as pd
import pytest

from qlab import QlabError
from qlab.data._table_cleanup import open_table


@pytest.fixture
def open_csv(tmp_path):
    def open_csv(text):
        (tmp_path / "a.csv").write_text(text)
        return open_table(tmp_path / "a.csv")

    return open_csv


def convert_to_frame(table):
    return table.to_frame(range(len(table.names)))


def test_open_table_preserves_labels_and_line_numbers(open_csv):
    table = open_csv('Survey\n\nId;Answer Text;n\n007;NA;1,5\n\n01;"two\nlines";2\nNone;;3')
    actual = convert_to_frame(table)
    assert actual.to_numpy().tolist() == [
        ["007", "NA", "1,5"],
        ["01", "two\nlines", "2"],
        ["None", "", "3"],
    ]
    assert list(actual.index) == [4, 6, 8]


def test_open_table_keeps_every_row_of_unquoted_tsv(open_csv):
    table = open_csv('text\tlabel\n"Great, really\t1\nIt is 5" wide\t0\nfine\t1')
    assert list(convert_to_frame(table)["text"]) == ['"Great, really', 'It is 5" wide', "fine"]


def test_open_table_does_not_split_a_single_text_column_at_commas(open_csv):
    expected = ["Good, cheap", "Bad, slow, loud", "Fine, I think"]
    table = open_csv("\n".join(["text", *expected]))
    assert list(convert_to_frame(table)["text"]) == expected


def test_open_table_rejects_a_row_longer_than_the_header(open_csv):
    with pytest.raises(QlabError, match="line 3: there are more cells"):
        open_csv("a,b\n1,2\nx, y,3\n4,5")


def test_open_table_gives_the_same_text_for_every_typed_source(tmp_path):
    frame = pd.DataFrame({"id": [7, np.nan], "text": [None, "x"], "share": [0.5, 10.0]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for source in (frame, tmp_path / "a.parquet", tmp_path / "a.xlsx"):
        assert open_table(source).get_text().tolist() == [["7", "", "0.5"], ["", "x", "10"]]


def test_open_table_keeps_empty_cells_and_skips_blank_lines_in_a_single_column(open_csv):
    table = open_csv('text\ngood\n""\n\n"two\nlines"\nbad\n')
    assert list(convert_to_frame(table)["text"]) == ["good", "", "two\nlines", "bad"]
    assert table.notes == ("1 empty row(s) within the table were skipped.",)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("Details,,Values\nid,text,n\né,x,1", id="group header"),
        pytest.param("```csv\nid,text,n\né,x,1\n```\n", id="Markdown fence"),
        pytest.param("id,text,n\ne\u0301,x,1", id="combining accent"),
    ],
)
def test_open_table_normalizes_formatting(open_csv, text):
    actual = convert_to_frame(open_csv(text))
    assert actual.to_dict("records") == [{"id": "é", "text": "x", "n": "1"}]


def test_open_table_drops_a_total_row_that_is_a_sum(open_csv):
    table = open_csv("id,n\na,1\nb,2\nTotal,3")
    assert (list(convert_to_frame(table)["id"]), len(table.notes)) == (["a", "b"], 1)


def test_open_table_rejects_a_total_row_that_is_not_a_sum(open_csv):
    with pytest.raises(QlabError, match="Set totals"):
        open_csv("id,n\na,1\nb,2\nTotal,4")


def test_open_table_rejects_a_file_over_the_cell_limit(open_csv, monkeypatch):
    monkeypatch.setattr("qlab.data._delimited.MAX_CELLS", 5)
    with pytest.raises(QlabError, match="6 cells, past the limit of 5"):
        open_csv("a,b\n1,2\n3,4")
