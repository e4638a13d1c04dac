"""Every reader gives the same result for every file layout."""

import gzip
import json
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from qlab import QlabError, data, hsm, qgcn, qsvd, wave

ROWS = np.arange(24)
AMOUNTS = 1000 + 37 * ROWS**2 % 4000
NAMES = [f"né{row}" for row in ROWS]
LABELS = np.resize(["négatif", "positif", "positif"], 24)
TEXTS = [f"The café, said guest {row}, is near" for row in ROWS]
EDGES = pd.DataFrame({"source": NAMES[1:], "target": NAMES[:-1]})
SURVEY = {"order": np.repeat(["Tea>Milk", "Milk>Tea"], 12), "Tea": LABELS}
SURVEY |= {"Milk": np.resize(np.repeat([*"pqrs"], 3), 24), "count": AMOUNTS}


def read_matrix(path, **options):
    result = qsvd.read_matrix(path, **options)
    return result.attrs["account"], (list(result.index), result.to_numpy().tolist())


def read_tables(path, **options):
    result = hsm.read_tables(path, **options)
    return result.account, (list(result.levels.values()), result.counts.tolist())


def read_documents(path, **options):
    result = data.read_documents(path, **options)
    return result.account, (result.texts, list(result.ids))


def read_texts(path, **options):
    result = wave.read_texts(path, ["négatif", "positif"], **options)
    return result.account, (result.texts, list(result.labels))


def read_graph(path, **options):
    result = qgcn.read_graph(path, EDGES, **options)
    return result.account, (list(result.labels), result.features.toarray().tolist())


# Each reader's clean table and its expected result; None if the test computes the result.
READERS = {
    read_matrix: (
        {"site": NAMES, "oak": AMOUNTS[::-1] % 7, "ash": AMOUNTS % 1200, "elm": AMOUNTS},
        None,
    ),
    read_tables: (SURVEY, None),
    read_documents: ({"id": NAMES, "text": TEXTS, "likes": AMOUNTS}, (TEXTS, NAMES)),
    read_texts: (
        {"id": NAMES, "text": TEXTS, "label": LABELS, "likes": AMOUNTS},
        (TEXTS, [*LABELS]),
    ),
    read_graph: (
        {"id": NAMES, "label": LABELS, "size": AMOUNTS},
        ([*LABELS], AMOUNTS[:, None].tolist()),
    ),
}


def format_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def format_thousands(frame, translation):
    last_column = frame.columns[-1]
    return frame.assign(
        **{last_column: frame[last_column].map(lambda n: f"{n:,.2f}".translate(translation))}
    )


def format_total_row(frame):
    sums = (
        f'"{column.sum():,}.0"' if column.dtype.kind == "i" else "" for _, column in frame.items()
    )
    return ",".join(["Total", *list(sums)[1:]]) + "\n"


def insert_below_header(frame, *rows):
    header, body = format_csv(frame).split("\n", 1)
    return "\n".join([header, *(",".join(row) for row in rows), body])


def write_merged_workbook(frame, path):
    workbook = openpyxl.Workbook()
    for row in [["Results"], [], list(frame), *frame.to_numpy().tolist()]:
        workbook.active.append(row)
    workbook.active.merge_cells("A1:C1")
    for column, (_, cells) in enumerate(frame.items(), start=1):
        if cells[1] == cells[2]:
            workbook.active.merge_cells(
                start_row=5, end_row=6, start_column=column, end_column=column
            )
    workbook.save(path)


TEXT_FORMATTERS = {
    "clean.csv": format_csv,
    "semicolons.csv": lambda frame: format_csv(
        format_thousands(frame, {44: ".", 46: ","}), sep=";"
    ),
    "thousands.csv": lambda frame: format_csv(format_thousands(frame, {})),
    "tabs.tsv": lambda frame: format_csv(frame, sep="\t"),
    "windows.CSV": lambda frame: "\ufeff" + format_csv(frame, lineterminator="\r\n"),
    "titled.csv": lambda frame: "Our study\n# exported in May\n\n" + format_csv(frame),
    "gaps.csv": lambda frame: format_csv(frame).replace("\n", ",\n\n") + ",,,\n",
    "capitals.csv": lambda frame: format_csv(
        frame.rename(columns=lambda name: f" {name.upper()} ")
    ),
    "decomposed.csv": lambda frame: unicodedata.normalize("NFD", format_csv(frame)),
    "total.csv": lambda frame: format_csv(frame) + format_total_row(frame),
    "subtotals.csv": lambda frame: (
        format_csv(frame[:12])
        + format_total_row(frame[:12])
        + format_csv(frame[12:], header=False)
        + format_total_row(frame[12:])
        + format_total_row(frame)
    ),
    "joined.csv": lambda frame: format_csv(frame[:12]) + format_csv(frame[12:]),
    "qualtrics.csv": lambda frame: insert_below_header(
        frame, [f"What is {name}?" for name in frame], ['"{""ImportId"":""Q""}"'] * frame.shape[1]
    ),
    "columns.json": lambda frame: frame.to_json(),
    "lists.json": lambda frame: json.dumps(frame.to_dict("list")),
    "wrapped.json": lambda frame: json.dumps(
        {"n": 24, "page": {"items": frame.to_dict("records")}}
    ),
    "lines.jsonl": lambda frame: frame.to_json(orient="records", lines=True),
    **{
        f"{orient}.json": lambda frame, orient=orient: frame.to_json(
            orient=orient, index=orient == "index"
        )
        for orient in ("records", "split", "table", "index")
    },
}
WRITERS = {
    **{
        name: lambda frame, path, formatter=formatter: path.write_bytes(formatter(frame).encode())
        for name, formatter in TEXT_FORMATTERS.items()
    },
    "packed.csv.gz": lambda frame, path: path.write_bytes(
        gzip.compress(format_csv(frame).encode())
    ),
    "western.csv": lambda frame, path: path.write_bytes(format_csv(frame).encode("cp1252")),
    "unicode.csv": lambda frame, path: path.write_bytes(format_csv(frame).encode("utf-16")),
    "merged.xlsx": write_merged_workbook,
    "filtered.parquet": lambda frame, path: frame.set_axis(frame.index**2).to_parquet(path),
    "stata.dta": pyreadstat.write_dta,
    "spss.sav": pyreadstat.write_sav,
}


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("name", WRITERS)
def test_reader_gives_the_expected_result_for_every_layout(tmp_path, read, name):
    columns, expected = READERS[read]
    frame = pd.DataFrame(columns)
    if read is read_matrix:
        expected = NAMES, frame.iloc[:, 1:].to_numpy(float).tolist()
    elif read is read_tables:
        counts = frame.set_index(["order", "Tea", "Milk"])["count"].groupby(level=[0, 1, 2]).sum()
        frame = counts.reset_index()
        second_order_counts = counts["Milk>Tea"].unstack().T.to_numpy().ravel()
        expected = (
            [("négatif", "positif"), tuple("pqrs")],
            [*counts["Tea>Milk"], *second_order_counts],
        )
    WRITERS[name](frame, tmp_path / name)
    summary, actual = read(tmp_path / name)
    assert actual == expected
    assert (summary.name, summary.rows_used) == (name, len(frame))


@pytest.mark.parametrize(
    ("read", "options"),
    [
        (read_matrix, {}),
        (read_tables, {"order": None, "variables": ["2", "3"], "count": "4"}),
        (read_documents, {"text_column": "2", "id_column": "1"}),
        (read_texts, {}),
        (read_graph, {"id_column": "1", "label_column": "2"}),
    ],
)
def test_reader_keeps_every_row_without_a_header(tmp_path, read, options):
    (tmp_path / "a.csv").write_text(format_csv(pd.DataFrame(READERS[read][0]), header=False))
    summary, _ = read(tmp_path / "a.csv", header=False, **options)
    assert (summary.rows_in_file, summary.rows_used) == (24, 24)


@pytest.mark.parametrize("read", READERS)
def test_reader_summary_lists_excluded_and_unused_categorical_columns(read):
    frame = pd.DataFrame(READERS[read][0]).assign(secret=ROWS % 5, wave=np.resize([*"uv"], 24))
    options = {"variables": ["Tea", "Milk"]} if read is read_tables else {}
    columns = read(frame, exclude=["Secret"], **options)[0].columns
    assert (columns["excluded"], columns["not used, but like labels"]) == (["secret"], ["wave"])


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("name", "contents", "format_name"),
    [
        ("a.csv", b"%PDF-1.7", "PDF"),
        ("a.h5ad", b"x", "HDF5"),
        ("a.gz", gzip.compress(b"X\n\0\0"), "R data"),
    ],
)
def test_reader_names_an_unsupported_binary_format(tmp_path, read, name, contents, format_name):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(QlabError, match=f"{name} is an? {format_name}"):
        read(tmp_path / name)
