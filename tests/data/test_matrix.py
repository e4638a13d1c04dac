import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlab import QlabError
from qlab.data import read_matrix

CLEAN_CSV = "site,oak,ash,elm\nnorth,1.5,20,3\nNA,4,1250.25,0\n007x,7,8,0.125\n"
EXPECTED_VALUES = [[1.5, 20, 3], [4, 1250.25, 0], [7, 8, 0.125]]
EUROPEAN_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")


@pytest.fixture
def read_csv(tmp_path):
    def read_csv(text, encoding="utf-8", **options):
        path = tmp_path / "my {table} é.CSV"
        path.write_bytes(text.encode(encoding))
        return read_matrix(path, **options)

    return read_csv


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", " , "),
        CLEAN_CSV.replace("\n", ",\n\n") + ",,,\n",
        CLEAN_CSV.replace("1250.25", '"1,250.25"'),
        CLEAN_CSV.replace("site,", ""),
        CLEAN_CSV.replace("site", ""),
        CLEAN_CSV + "Total,12.5,1278.25,3.125\n",
        CLEAN_CSV.replace("\n", ",checked\n"),
        "Tree counts\n\n" + CLEAN_CSV,
        "# Exported: 3 May, 2020\n" + CLEAN_CSV,
        EUROPEAN_CSV,
        EUROPEAN_CSV.replace("1250", "1.250"),
        EUROPEAN_CSV.replace("1250", "1\u00a0250"),
        "sep=;\n" + EUROPEAN_CSV,
    ],
)
def test_read_matrix_gives_the_same_result_for_every_dialect(read_csv, text):
    matrix = read_csv(text)
    assert matrix.to_numpy().tolist() == EXPECTED_VALUES
    assert (list(matrix.index), list(matrix)) == (["north", "NA", "007x"], ["oak", "ash", "elm"])


@pytest.mark.parametrize(
    "text",
    [
        "1.5,20,3\n4,1250.25,0\n7,8,0.125",
        "1,5;20;3\n4;1250,25;0\n7;8;0,125",
        "1.5  20 3\n 4 1.25025e3 0\n7 8 0.125",
        "a,b,c\n1.5,20,3\n4,1250.25,0\n7,8,0.125",
        "# a,b,c\n1.5,20,3\n4,1250.25,0\n7,8,0.125",
        "x,1.5,20,3\ny,4,1250.25,0\nz,7,8,0.125",
        ",0,1,2\n0,1.5,20,3\n1,4,1250.25,0\n2,7,8,0.125",
        "0,1,2\n1.5,20,3\n4,1250.25,0\n7,8,0.125",
        "ID,a,b,c\n17,1.5,20,3\n5,4,1250.25,0\n9,7,8,0.125",
        "a,b,c,sample_id\n1.5,20,3,17\n4,1250.25,0,5\n7,8,0.125,9",
        "site,2019,2020,2021\nx,1.5,20,3\ny,4,1250.25,0\nz,7,8,0.125",
    ],
)
def test_read_matrix_detects_optional_labels(read_csv, text):
    assert read_csv(text).to_numpy().tolist() == EXPECTED_VALUES


def test_read_matrix_notes_skipped_titles_columns_and_totals(read_csv):
    notes = " ".join(
        read_csv("Trees\n" + CLEAN_CSV.replace("\n", ",ok\n") + "Sum,12.5,1278.25,3.125").attrs[
            "notes"
        ]
    )
    assert all(name in notes for name in ("'Trees'", "'ok'", "totals: line(s) 6"))


def test_read_matrix_keeps_a_total_row_if_totals_is_false(read_csv):
    assert len(read_csv(CLEAN_CSV + "Total,1,2,3", totals=False)) == 4


@pytest.mark.parametrize("encoding", ["utf-16", "cp1251"])
def test_read_matrix_detects_the_encoding(read_csv, encoding):
    text = "город;население;площадь\nМосква и область;1;2\nНижний Новгород;3;4\n"
    assert list(read_csv(text, encoding).index) == ["Москва и область", "Нижний Новгород"]


@pytest.mark.parametrize(
    ("text", "message", "option", "expected_shape"),
    [
        ("a;b\n1.250;3\n2;4", "'1.250' could have a decimal mark", {"decimal": ","}, (2, 2)),
        ("land,2019,2020\nx,5,3\ny,2,4", "could be names or data", {"header": True}, (2, 2)),
        ("1,two,3\n4,5,6\n7,9,8", "line 1: 'two' is not a number", {"header": True}, (2, 3)),
        (
            "n,a\n" + "".join(f"{n},3\n" for n in range(9)),
            "may number the rows",
            {"row_labels": True},
            (9, 1),
        ),
    ],
)
def test_read_matrix_advises_an_option_for_an_ambiguous_file(
    read_csv, text, message, option, expected_shape
):
    with pytest.raises(QlabError, match=f"{message}.*Set {next(iter(option))}"):
        read_csv(text)
    assert read_csv(text, **option).shape == expected_shape


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN_CSV.replace("1250.25", ""), "line 3, column 'ash': the value is missing"),
        (CLEAN_CSV.replace("1250.25", "n/a"), "column 'ash': the value is missing"),
        (CLEAN_CSV.replace("1250.25", "12 kg"), "column 'ash': '12 kg' is not a number"),
        (CLEAN_CSV.replace("1250.25", "1e999"), "too large"),
        (CLEAN_CSV.replace(",0\n", "\n"), "line 3.*column 'elm': the value is missing"),
        (CLEAN_CSV.replace(",0\n", ",0,9\n"), "line 3: there are more cells"),
        (CLEAN_CSV.replace("NA", '"NA'), "line 3: a quotation mark"),
        ("1,2\n\n3,x\n5,6", "line 3, column '2': 'x'"),
        ("3,,1\n4,5,6\n7,9,8", "line 1, column '2': the value is missing"),
        ("a,b\n1,5 %\n2,7 %", "column 'b': '5 %' is not a number"),
        ("a,b\n", "no rows below its header"),
        ("a,b\nx,y\n", "no column of numbers"),
        ("\n\n", "is empty"),
    ],
)
def test_read_matrix_locates_invalid_input(read_csv, text, message):
    with pytest.raises(QlabError, match=message):
        read_csv(text)


@pytest.fixture
def frame():
    return pd.DataFrame(
        EXPECTED_VALUES, pd.Index(["p", "q", "r"], name="site"), ["oak", "ash", "elm"]
    )


def test_read_matrix_reads_workbooks_and_parquet(tmp_path, frame):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame(["Read me", "first"]).to_excel(writer, sheet_name="Notes", index=False)
        frame.to_excel(writer, sheet_name="Trees", startrow=2, startcol=1)
    frame.to_parquet(tmp_path / "b.parquet")
    frame.reset_index().to_parquet(tmp_path / "c.parquet")
    for name in ("a.xlsx", "b.parquet", "c.parquet"):
        pd.testing.assert_frame_equal(read_matrix(tmp_path / name), frame, check_dtype=False)


def test_read_matrix_requires_sheet_for_a_workbook_with_two_tables(tmp_path, frame):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as writer:
        frame.to_excel(writer, sheet_name="May")
        (2 * frame).to_excel(writer, sheet_name="June")
    with pytest.raises(QlabError, match=r"'May', 'June'\. Set sheet"):
        read_matrix(tmp_path / "two.xlsx")
    assert read_matrix(tmp_path / "two.xlsx", sheet="June").iloc[0, 0] == 3


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv"])
def test_read_matrix_rejects_a_missing_or_corrupt_file(tmp_path, name):
    with pytest.raises(QlabError, match="does not exist"):
        read_matrix(tmp_path / name)
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(500))
    with pytest.raises(QlabError, match=name):
        read_matrix(tmp_path / name)


@given(st.integers(0, 1000), st.sampled_from(",;\t"), st.booleans(), st.booleans())
def test_read_matrix_round_trips_pandas_csv(tmp_path_factory, seed, separator, header, index):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(0, 8, rng.integers(2, 7, 2))
    frame = pd.DataFrame(values).add_prefix("c").add_prefix("r", axis=0)
    path = tmp_path_factory.mktemp("round") / "a.csv"
    frame.to_csv(path, sep=separator, header=header, index=index, decimal=",."[separator != ";"])
    np.testing.assert_array_equal(read_matrix(path), values)
