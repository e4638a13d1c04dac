import gzip
import json
import resource
import struct
import subprocess
import sys
import zipfile
from functools import partial

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlwt
from pyarrow import parquet
from scipy import io, sparse

from qlab import QlabError, data, hsm, qgcn, qsvd, wave


def test_read_matrix_takes_matrix_market_names_from_10x_files(tmp_path):
    with gzip.open(tmp_path / "matrix.mtx.gz", "wb") as stream:
        io.mmwrite(stream, sparse.coo_array([[1, 0, 2], [0, 3, 4]]))
    (tmp_path / "features.tsv.gz").write_bytes(gzip.compress(b"g1\tA\tGene\ng2\tB\tGene\n"))
    (tmp_path / "barcodes.tsv").write_text("AC-1\nAG-1\nAT-1\n")
    actual = qsvd.read_matrix(tmp_path / "matrix.mtx.gz", transpose=True)
    assert actual.to_dict("list") == {"g1": [1, 0, 2], "g2": [0, 3, 4]}
    assert list(actual.index) == ["AC-1", "AG-1", "AT-1"]


@pytest.mark.parametrize(
    "text",
    [
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\tS0\tS1\ng0\t1\t500\t900\t+\t401\t3\t4\ng1\tX\t7\t9\t-\t3\t5\t0",
        '"S0" "S1"\n"1" 3 4\n"2" 5 0',
        "# Constructed from biom file\n#OTU ID\t11\t7\n312904\t3\t4\n778828\t5\t0",
        "city,food,rent,Total spend\nA,3,4,7\nB,5,0,5",
        "site,food,rent\n,kg,euros\nA,3,4\nB,5,0",
    ],
)
def test_read_matrix_skips_metadata_added_by_tools(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert qsvd.read_matrix(tmp_path / "a.txt").to_numpy().tolist() == [[3, 4], [5, 0]]


def test_read_tables_applies_spss_value_labels_and_declared_missing_values(tmp_path):
    frame = pd.DataFrame({"A": [1, 2, 2, 3, 1], "B": [1, 2, 1, 1, 2]})
    value_labels = {"A": {1: "yes", 2: "no", 3: "cannot say"}}
    pyreadstat.write_sav(
        frame, tmp_path / "a.sav", variable_value_labels=value_labels, missing_ranges={"A": [3]}
    )
    actual = hsm.read_tables(tmp_path / "a.sav")
    assert (actual.levels["A"], actual.counts.tolist()) == (("no", "yes"), [1, 1, 1, 1])
    assert "(declared missing)" in " ".join(actual.notes)


def test_read_tables_reads_error_cells_as_missing_answers(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [("A", "B"), *[("x", "u"), ("y", "v"), ("#N/A", "v"), ("#DIV/0!", "u")] * 2]:
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert hsm.read_tables(tmp_path / "a.xlsx").counts.tolist() == [2, 0, 0, 2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", 'text\tlabel\n"Best, they said\t1\nPoor\t0\nA screen of 6"\t1'),
        ("a.txt", '"Best, they said\t1\nPoor\t0\nA screen of 6"\t1'),
    ],
)
def test_read_texts_does_not_join_rows_at_stray_quotes(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    actual = wave.read_texts(tmp_path / name)
    assert (actual.texts[1], list(actual.labels)) == ("Poor", ["positive", "negative", "positive"])


def test_read_documents_preserves_long_ids_in_a_column_with_nulls(tmp_path):
    ids = [1234567890123456789, 1234567890123456790, None]
    parquet.write_table(pa.table({"id": ids, "text": [*"abc"]}), tmp_path / "a.parquet")
    assert list(data.read_documents(tmp_path / "a.parquet").ids) == [*map(str, ids[:2]), ""]


def test_read_graph_gives_the_same_graph_for_every_format(tmp_path):
    graph = nx.gnm_random_graph(30, 60, seed=0)
    labels, edges = np.arange(30) % 3, np.array(graph.edges)
    nx.set_node_attributes(graph, dict(enumerate(labels.tolist())), "label")
    nx.write_graphml(graph, tmp_path / "a.graphml")
    np.savez(tmp_path / "a.npz", edges=edges, node_labels=labels, node_features=np.eye(30, 2))
    np.savetxt(tmp_path / "a.content", np.c_[range(30), np.eye(30, 2), labels], "%d", "\t")
    np.savetxt(tmp_path / "a.cites", edges, "%d", "\t")
    np.savetxt(tmp_path / "snap.txt", edges, "%d", header="Undirected graph of 30 nodes\nFrom To")
    nodes = pd.DataFrame(
        {"Id": range(30), "Label": [f"Item {node}" for node in range(30)], "class": labels}
    )
    files = [[tmp_path / f"a.{suffix}"] for suffix in ("graphml", "npz", "content")]
    for sources in [*files, [nodes, tmp_path / "snap.txt"]]:
        actual = qgcn.read_graph(*sources)
        assert actual.codes.tolist() == labels.tolist()
        assert (actual.adjacency.toarray() == nx.to_numpy_array(graph)).all()


def test_read_documents_rejects_mixed_encodings(tmp_path):
    text = "text\n" + "Телефон работает отлично\n" * 40
    (tmp_path / "a.csv").write_bytes(text.encode() + b"caf\xe9\n")
    with pytest.raises(QlabError, match="not text in any one encoding"):
        data.read_documents(tmp_path / "a.csv")


def write_workbook_with_cells(path, cells):
    pd.DataFrame({"text": ["x"]}).to_excel(path.with_name("original.xlsx"), index=False)
    with (
        zipfile.ZipFile(path.with_name("original.xlsx")) as original,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as edited,
    ):
        texts = f"<sst><si><t>text</t></si><si><t>{'x' * 30_000}</t></si></sst>"
        edited.writestr("xl/sharedStrings.xml", texts)
        for name in set(original.namelist()) - {"xl/sharedStrings.xml"}:
            edited.writestr(
                name, original.read(name).replace(b"</sheetData>", cells + b"</sheetData>")
            )


def write_repeated_text(path):
    texts = pa.DictionaryArray.from_arrays(np.zeros(400_000, "i4"), ["x" * 30_000])
    parquet.write_table(pa.table({"text": texts}), path, store_schema=False)


def write_many_rows(path):
    with parquet.ParquetWriter(path, pa.schema({"n": pa.int8()})) as writer:
        for _ in range(30):
            writer.write_table(pa.table({"n": np.zeros(10**6, "i1")}))


YAML_ALIASES = "".join(f"\n    - &a{n + 1} [{f'*a{n},' * 10}]" for n in range(10))
BOMB_WRITERS = {
    "texts.xlsx": lambda path: write_workbook_with_cells(
        path, b'<row><c t="s"><v>1</v></c></row>' * 10**5
    ),
    "corner.xlsx": lambda path: write_workbook_with_cells(
        path, b'<row><c r="XFD1048576"><v>1</v></c></row>'
    ),
    "texts.parquet": write_repeated_text,
    "rows.parquet": write_many_rows,
    "zeros.csv.gz": lambda path: path.write_bytes(gzip.compress(b"0,0\n" * 2**21) * 400),
    "wide.mtx": lambda path: path.write_text(
        "%%MatrixMarket matrix coordinate real general\n9000 9000 1\n1 1 1\n"
    ),
    "deep.json": lambda path: path.write_text("[" * 100_000 + "]" * 100_000),
    "ragged.json": lambda path: path.write_text(json.dumps([{str(n): 1} for n in range(30_000)])),
    "deep.yml": lambda path: path.write_text("[" * 3000 + "]" * 3000),
    "alias.yml": lambda path: path.write_text(
        f"- notebook: 8\n  queries:\n    - &a0 x{YAML_ALIASES}"
    ),
}


@pytest.mark.parametrize("name", BOMB_WRITERS)
def test_run_rejects_a_decompression_bomb_within_2_gb(tmp_path, name):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 1024**3,) * 2)

    BOMB_WRITERS[name](tmp_path / name)
    arguments = ["--batch", name] if name.endswith(".yml") else ["8", "-p", f"data={name}"]
    command = [sys.executable, "-m", "qlab", "run", *arguments]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=limit_memory
    )
    assert (process.returncode, len(process.stderr.splitlines())) == (2, 1)
    assert "past the limit" in process.stderr or "nested too deeply" in process.stderr


def test_report_has_the_read_summary_but_no_unused_cells_or_directories(qlab, tmp_path):
    table = wave.load("example")[["text", "label"]].assign(email="someone@example.org")
    (tmp_path / "private").mkdir()
    table.assign(topic=np.resize(["hidden", "secret"], 60)).to_csv(tmp_path / "private" / "a.csv")
    process = qlab("run", "10", "-p", "data=private/a.csv", "-p", "vectors=static", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    for name in ("index.html", "report.html"):
        html = next(tmp_path.rglob(name)).read_text()
        assert [
            text for text in ("someone@", "secret", "private", tmp_path.name) if text in html
        ] == []
    assert "has 60 rows, of which 60 were used" in html.split("<main>")[0]


def test_run_reports_missing_glyphs_once(qlab, tmp_path):
    (tmp_path / "a.csv").write_text("A,B,count\n\U00013000,u,30\ny,u,9\ny,v,20")
    process = qlab("run", "9", "-p", "data=a.csv", "-p", "header=true", cwd=tmp_path)
    assert process.stderr.count("No installed font") == 1
    assert "Glyph" not in next(tmp_path.rglob("report.html")).read_text()


def write_xls(frame, path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("data")
    for row_index, row in enumerate([frame.columns.tolist(), *frame.to_numpy().tolist()]):
        for column_index, value in enumerate(row):
            sheet.write(row_index, column_index, value)
    workbook.save(str(path))


def write_xlsb(frame, path):
    """Write the records of [MS-XLSB] that a sheet needs. No Python library writes this format."""

    def pack_record(record_type, payload=b""):
        type_bytes = (
            [record_type] if record_type < 128 else [record_type & 127 | 128, record_type >> 7]
        )
        return bytes([*type_bytes, len(payload)]) + payload

    def pack_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    rows = [frame.columns.tolist(), *frame.to_numpy().tolist()]
    sheet = pack_record(129) + pack_record(
        148, struct.pack("<4I", 0, len(frame), 0, len(rows[0]) - 1)
    )
    sheet += pack_record(145)
    for row_index, row in enumerate(rows):
        sheet += pack_record(0, struct.pack("<I", row_index) + bytes(13))
        for column_index, value in enumerate(row):
            cell, is_text = struct.pack("<II", column_index, 0), isinstance(value, str)
            cell += pack_text(value) if is_text else struct.pack("<d", value)
            sheet += pack_record(6 if is_text else 5, cell)
    sheet_entry = pack_record(156, struct.pack("<II", 0, 1) + pack_text("rId1") + pack_text("data"))
    schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    links = '<Relationships><Relationship Id="rId1" Type="{}/{}" Target="{}"/></Relationships>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", links.format(schema, "officeDocument", "xl/workbook.bin"))
        archive.writestr(
            "xl/_rels/workbook.bin.rels", links.format(schema, "worksheet", "worksheets/sheet1.bin")
        )
        archive.writestr("xl/workbook.bin", sheet_entry + pack_record(144) + pack_record(132))
        archive.writestr("xl/worksheets/sheet1.bin", sheet + pack_record(146) + pack_record(130))


WRITERS = {
    **dict.fromkeys(["csv", "csv.gz"], partial(pd.DataFrame.to_csv, index=False)),
    "tsv": partial(pd.DataFrame.to_csv, sep="\t", index=False),
    **dict.fromkeys(["xlsx", "xlsm"], partial(pd.DataFrame.to_excel, index=False)),
    "ods": partial(pd.DataFrame.to_excel, index=False, engine="odf"),
    "xls": write_xls,
    "xlsb": write_xlsb,
    "parquet": pd.DataFrame.to_parquet,
    "json": pd.DataFrame.to_json,
    **dict.fromkeys(
        ["jsonl", "ndjson"], partial(pd.DataFrame.to_json, orient="records", lines=True)
    ),
    "dta": partial(pd.DataFrame.to_stata, write_index=False, version=118),
    "sav": pyreadstat.write_sav,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_read_matrix_reads_every_table_format(tmp_path, suffix):
    frame = pd.DataFrame({"site": ["Åre", "b", "c"], "oak": [3, 0, 5], "ash": [1.5, 4, 2]})
    WRITERS[suffix](frame, tmp_path / f"trees.{suffix}")
    actual = qsvd.read_matrix(tmp_path / f"trees.{suffix}")
    assert actual.to_dict() == frame.set_index("site").to_dict()


@pytest.mark.parametrize(("suffix", "engine"), [("xlsx", "openpyxl"), ("ods", "odf")])
def test_read_texts_repeats_vertically_merged_labels(tmp_path, suffix, engine):
    labels, texts = (
        ["positive"] * 3 + ["negative"] * 2,
        [f"Review number {row} of it" for row in range(5)],
    )
    frame = pd.DataFrame({"label": labels, "id": list("abcde"), "text": texts})
    # pandas merges the repeated cells of an outer index level.
    path = tmp_path / f"reviews.{suffix}"
    frame.set_index(["label", "id"]).to_excel(path, engine=engine, startrow=2, startcol=1)
    assert list(wave.read_texts(path).labels) == labels


def test_read_documents_flattens_nested_parquet_columns(tmp_path):
    rows = [
        {"review": {"text": f"Review {row}", "stars": row}, "tags": ["a", "é"][:row]}
        for row in range(3)
    ]
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "nested.parquet")
    documents = data.read_documents(
        tmp_path / "nested.parquet", text_column="review.text", label_column="tags"
    )
    assert documents.texts == ["Review 0", "Review 1", "Review 2"]
    assert list(documents.labels) == ["[]", '["a"]', '["a", "é"]']


@pytest.mark.parametrize("suffix", ["graphml", "gexf", "gml"])
def test_read_graph_reads_undirected_networkx_formats_without_one_way_note(tmp_path, suffix):
    network = nx.karate_club_graph()
    getattr(nx, f"write_{suffix}")(network, tmp_path / f"karate.{suffix}")
    graph = qgcn.read_graph(tmp_path / f"karate.{suffix}", label_column="club")
    assert (graph.adjacency != nx.to_scipy_sparse_array(network)).nnz == 0
    assert list(graph.labels) == [club for _, club in network.nodes(data="club")]
    assert graph.features is None
    assert not any("one-way" in note for note in graph.notes)


def test_read_graph_applies_graphml_defaults(tmp_path):
    network = nx.path_graph(12)
    network.graph.update(node_default={"label": "b"}, edge_default={"weight": 3.0})
    nx.set_node_attributes(network, dict.fromkeys(range(6), "a"), "label")
    network.edges[0, 1]["weight"] = 5.0
    nx.write_graphml(network, tmp_path / "path.graphml")
    graph = qgcn.read_graph(tmp_path / "path.graphml")
    assert list(graph.labels) == ["a"] * 6 + ["b"] * 6
    assert list(graph.adjacency.diagonal(1)) == [5] + [3] * 10


def test_read_matrix_keeps_spss_scale_with_labelled_end_points_numeric(tmp_path):
    frame = pd.DataFrame({"warm": [1.0, 2, 5, 4], "calm": [3.0, 5, 4, 2]})
    labels = {name: {1: "not at all", 3: "somewhat", 5: "very"} for name in frame}
    pyreadstat.write_sav(frame, tmp_path / "scale.sav", variable_value_labels=labels)
    assert qsvd.read_matrix(tmp_path / "scale.sav").to_numpy().tolist() == frame.to_numpy().tolist()


def test_read_tables_treats_labelled_nonresponse_beside_spss_scale_as_missing(tmp_path):
    frame = pd.DataFrame({"A": [0.0, 1, 2, 3, 4, 1], "B": [1.0, 1, 2, 2, 1, 2]})
    labels = {"A": {0: "No answer", 4: "Refused"}}
    pyreadstat.write_sav(frame, tmp_path / "scale.sav", variable_value_labels=labels)
    assert hsm.read_tables(tmp_path / "scale.sav").levels["A"] == ("1", "2", "3")


def test_read_documents_applies_encoding_to_spss_file(tmp_path):
    path = tmp_path / "reviews.sav"
    pyreadstat.write_sav(pd.DataFrame({"text": ["cafX au lait", "green tea"]}), path)
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    assert data.read_documents(path, encoding="latin1").texts[0] == "café au lait"


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_read_matrix_skips_hidden_sheets_unless_named(tmp_path, state):
    with pd.ExcelWriter(tmp_path / "trees.xlsx") as writer:
        pd.DataFrame({"oak": [3, 1], "ash": [1, 4]}).to_excel(writer, sheet_name="a", index=False)
        pd.DataFrame({"elm": [2, 1], "fir": [1, 4]}).to_excel(writer, sheet_name="b", index=False)
        writer.sheets["b"].sheet_state = state
    assert list(qsvd.read_matrix(tmp_path / "trees.xlsx")) == ["oak", "ash"]
    assert list(qsvd.read_matrix(tmp_path / "trees.xlsx", sheet="b")) == ["elm", "fir"]


@pytest.mark.parametrize("name", ["cells.h5ad", "table.biom"])
def test_read_matrix_explains_how_to_export_hdf5(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(100))
    with pytest.raises(QlabError, match=r"read_h5ad.*biom convert"):
        qsvd.read_matrix(tmp_path / name)
