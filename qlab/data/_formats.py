"""Step 1 of reading: parsing each file format into a `Table`."""

import io
import json
import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import networkx
lazy import pyreadstat
lazy from pyarrow import parquet
lazy from scipy import sparse
lazy from scipy.io import mminfo, mmread

from qlab._utils.errors import QlabError, check_limit, format_error, format_items
from qlab._utils.files import (
    PathLike,
    check_readable_file,
    check_unpacked_size,
    decode_text,
    read_bytes,
)
from qlab.data._conventions import BINARY_FORMATS, EXPORT_ADVICE, is_missing_label
from qlab.data._delimited import build_table_from_rows, read_delimited
from qlab.data._json import read_json
from qlab.data._table import DECLARED_MISSING, MAX_CELLS, ReadOptions, Table, build_table_from_frame
from qlab.data._workbooks import read_workbook

type Source = PathLike | pd.DataFrame
TEXT_SUFFIXES = (".txt", ".md")
NETWORKX_FORMATS = {".graphml": "GraphML", ".gexf": "GEXF", ".gml": "GML"}
# These formats contain both tables of a graph, which are read as the sheets "nodes" and "edges".
GRAPH_SUFFIXES = (*NETWORKX_FORMATS, ".npz")


def read_cells(source: Source, options: ReadOptions, *, as_lines: bool = False) -> Table:
    """Parse a file according to its suffix, or as delimited text if the suffix is unknown.

    With ``as_lines``, a directory gives one row per text file, and a text file that is not
    tab-separated gives one row per line.
    """
    if isinstance(source, pd.DataFrame):
        return build_table_from_frame(source, source.attrs.get("name", "The table"), "a DataFrame")
    if as_lines and Path(source).expanduser().is_dir():
        return _read_directory(Path(source).expanduser(), options)
    file = check_readable_file(source)
    try:
        if reader := _READERS.get(get_suffix(file)):
            return reader(file, options)
        return _read_text(file, options, as_lines)
    except QlabError:
        raise
    except RecursionError:
        raise QlabError(f"{file.name} is nested too deeply to be a table.") from None
    # Each library raises different exception types for a corrupt file.
    except Exception as error:
        reason = format_error(error).replace(str(file), file.name)
        raise QlabError(
            f"{file.name} cannot be read as a {get_suffix(file)} file: {reason}"
        ) from None


def get_suffix(source: Source) -> str:
    """Return a file's suffix in lower case, ignoring a final ".gz"; "" for a DataFrame."""
    name = "" if isinstance(source, pd.DataFrame) else Path(source).name
    return Path(name.lower().removesuffix(".gz")).suffix


def _read_text(file: Path, options: ReadOptions, as_lines: bool) -> Table:
    contents, suffix = read_bytes(file), get_suffix(file)
    for format_name, signatures in BINARY_FORMATS.items():
        if suffix in signatures or contents[:20].hex().startswith(tuple(signatures)):
            advice = EXPORT_ADVICE.get(format_name, "Save it as CSV.")
            raise QlabError(f"{file.name} is {format_name}, which qlab does not read. {advice}")
    text, encoding = decode_text(contents, file.name, options.get("encoding"))
    if suffix in (".json", ".jsonl", ".ndjson"):
        return read_json(file.name, f"JSON in {encoding}", text, options)
    if as_lines and suffix in TEXT_SUFFIXES and not options.get("separator"):
        # str.splitlines would also split at form feeds and Unicode separators inside a text.
        lines = [line.strip(" ") for line in re.split(r"\r\n?|\n", text)]
        if not all("\t" in line.lstrip() for line in lines if line.strip()):
            rows = enumerate(([line] if line.strip() else [] for line in lines), start=1)
            table = build_table_from_rows(file.name, f"lines of {encoding}", rows)
            return table if options.get("header") else replace(table, column_names=["text"])
    table = read_delimited(file.name, f"{encoding} text", text, options.get("separator"))
    # The .content and .cites files of citation graphs have a fixed layout and no header.
    word_columns = [f"word {column}" for column in range(1, table.codes.shape[1] - 1)]
    names = {".content": ["id", *word_columns, "label"], ".cites": ["cited", "citing"]}.get(suffix)
    has_fixed_layout = names and len(names) == table.codes.shape[1] and not options.get("header")
    return replace(table, column_names=names) if has_fixed_layout else table


def _read_directory(directory: Path, options: ReadOptions) -> Table:
    paths = sorted(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    visible_names = [
        path.as_posix()
        for path in paths
        if not any(component.startswith(".") for component in path.parts)
    ]
    text_names = [name for name in visible_names if get_suffix(name) in TEXT_SUFFIXES]
    if not text_names:
        raise QlabError(f"The directory {directory.name} contains no .txt or .md file.")
    decoded = (
        decode_text(read_bytes(directory / name), name, options.get("encoding"))
        for name in text_names
    )
    texts, encodings = zip(*decoded, strict=True)
    origin = f"files in {', '.join(sorted(set(encodings)))}"
    table = build_table_from_frame(
        pd.DataFrame({"file": text_names, "text": texts}), directory.resolve().name, origin
    )
    skipped_names = [name for name in visible_names if get_suffix(name) not in TEXT_SUFFIXES]
    note = f"Only .txt and .md files were read, not {format_items(skipped_names, 5)}."
    return replace(table, notes=(note,) if skipped_names else ())


def _read_parquet(file: Path, _options: ReadOptions) -> Table:
    metadata = parquet.read_metadata(file)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    cell_count = sum(
        group.column(index).num_values for group in groups for index in range(group.num_columns)
    )
    check_unpacked_size(file, max(4 * cell_count, sum(group.total_byte_size for group in groups)))
    # Strings stay dictionary-encoded until their expanded size has been checked.
    leaf_paths = [column.path for column in metadata.schema]
    with file.open("rb") as stream:
        arrow_table = parquet.ParquetFile(stream, read_dictionary=leaf_paths).read()
    frame = _flatten_columns(arrow_table).to_pandas(integer_object_nulls=True)
    if frame.index.names == [None] and not isinstance(frame.index, pd.RangeIndex):
        frame.index = frame.index.astype("str")
    table = build_table_from_frame(frame, file.name, "Parquet")
    lengths = table.values.strings.str.len().to_numpy()
    check_unpacked_size(file, lengths[table.codes[table.codes < len(lengths)]].sum())
    return replace(table, lines=np.arange(1, len(table) + 1))


def _flatten_columns(arrow_table: pa.Table) -> pa.Table:
    """Name struct fields like "user.name", and serialise lists, as the JSON reader does."""
    while any(pa.types.is_struct(field.type) for field in arrow_table.schema):
        arrow_table = arrow_table.flatten()
    for index, field in enumerate(arrow_table.schema):
        if pa.types.is_nested(field.type):
            cells = [
                None if cell is None else json.dumps(cell, ensure_ascii=False, default=str)
                for cell in arrow_table[index].to_pylist()
            ]
            arrow_table = arrow_table.set_column(index, field.name, pa.array(cells, pa.string()))
    return arrow_table


def _read_stata_or_spss(file: Path, options: ReadOptions) -> Table:
    is_stata = get_suffix(file) == ".dta"
    reader: Any = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    read_file = partial(reader, str(file), encoding=options.get("encoding"))
    _, metadata = read_file(metadataonly=True)
    check_unpacked_size(file, 8 * (metadata.number_rows or 0) * metadata.number_columns)
    frame, metadata = read_file()
    is_declared_missing = frame.isna() & read_file(user_missing=True)[0].notna()
    for name, labels in metadata.variable_value_labels.items():
        frame[name] = _apply_value_labels(frame[name], labels)
    for name in frame.columns[is_declared_missing.any()]:
        frame[name] = frame[name].astype(object).mask(is_declared_missing[name], DECLARED_MISSING)
    return build_table_from_frame(
        frame.set_axis(frame.index + 1), file.name, "Stata" if is_stata else "SPSS"
    )


def _apply_value_labels(codes: pd.Series, labels: dict[Any, str]) -> pd.Series:
    """Replace codes by their labels, except on a scale of which only some points are labelled."""
    is_labeled = codes.isin(labels)
    if codes.dtype.kind in "iuf":
        unlabeled_codes = codes[~is_labeled]
        anchors = [
            code
            for code, label in labels.items()
            if not isinstance(code, str) and not is_missing_label(label)
        ]
        lower_anchors = [code for code in anchors if code < unlabeled_codes.min()]
        upper_anchors = [code for code in anchors if code > unlabeled_codes.max()]
        if lower_anchors and upper_anchors:
            is_on_scale = codes.between(max(lower_anchors), min(upper_anchors))
            is_labeled &= ~(is_on_scale & codes.isin(anchors))
    return codes.astype(object).mask(is_labeled, codes.map(labels)) if is_labeled.any() else codes


def _read_matrix_market(file: Path, options: ReadOptions) -> Table:
    contents = read_bytes(file)
    row_count, column_count, entry_count, *_ = mminfo(io.BytesIO(contents))
    check_limit(file.name, max(row_count * column_count, entry_count), "cells", MAX_CELLS)
    check_unpacked_size(file, 4 * max(row_count * column_count, entry_count))
    matrix = sparse.coo_array(mmread(io.BytesIO(contents), spmatrix=False)).toarray()
    features = _read_10x_names(file, ["features", "genes"], row_count, options)
    barcodes = _read_10x_names(file, ["barcodes"], column_count, options)
    index = None if features is None else pd.Index(features, name="10x feature")
    frame = pd.DataFrame(
        matrix, index, range(1, column_count + 1) if barcodes is None else barcodes
    )
    table = build_table_from_frame(frame, file.name, "Matrix Market")
    return replace(table, lines=np.arange(1, row_count + 1), has_header=barcodes is not None)


def _read_10x_names(
    file: Path, stems: list[str], expected_count: int, options: ReadOptions
) -> np.ndarray | None:
    """Return the row or column names from a TSV file beside a 10x matrix ``file``, if any."""
    prefix = re.sub(r"(?i)(matrix)?\.mtx(\.gz)?$", "", file.name)
    paths = (
        file.with_name(f"{prefix}{stem}{suffix}")
        for stem in stems
        for suffix in (".tsv", ".tsv.gz")
    )
    if (path := next(filter(Path.is_file, paths), None)) is None:
        return None
    names = read_cells(path, {**options, "separator": "\t"}).get_text(0)
    if len(names) != expected_count:
        raise QlabError(
            f"{path.name} has {len(names):,} names, but {file.name} needs {expected_count:,}."
        )
    return names


def _read_with_networkx(file: Path, options: ReadOptions) -> Table:
    """Read the edges of a graph file if the sheet is "edges", or else its nodes."""
    suffix, stream = get_suffix(file), io.BytesIO(read_bytes(file))
    origin = NETWORKX_FORMATS[suffix]
    graph = (
        networkx.read_gml(stream, label="id")
        if suffix == ".gml"
        else getattr(networkx, f"read_{suffix[1:]}")(stream)
    )
    # In GEXF and GML, "label" is a node's name, unless it repeats as a class does.
    names = networkx.get_node_attributes(graph, "label")
    if suffix != ".graphml" and len(set(names.values())) == len(graph):
        networkx.remove_node_attributes(graph, "label")
        graph = networkx.relabel_nodes(graph, names)
    if options.get("sheet") != "edges":
        defaults = graph.graph.get("node_default", {})
        rows = [defaults | attributes | {"id": node} for node, attributes in graph.nodes.items()]
        return build_table_from_frame(pd.DataFrame(rows), file.name, origin)
    defaults = graph.graph.get("edge_default", {})
    rows = [
        defaults | attributes | {"source": source, "target": target}
        for source, target, attributes in graph.to_directed(as_view=True).edges(data=True)
    ]
    frame = pd.DataFrame(rows or {"source": [], "target": []}).fillna({"weight": 1})
    origin += "" if graph.is_directed() else ", a row for each direction"
    return build_table_from_frame(frame, file.name, origin)


def _read_npz(file: Path, options: ReadOptions) -> Table:
    """Read a graph in the layout of Platonov et al. 2023, with its first split."""
    with zipfile.ZipFile(file) as archive:
        check_unpacked_size(file, sum(member.file_size for member in archive.infolist()))
    with np.load(file) as arrays:
        if not {"edges", "node_labels"} <= set(arrays):
            raise QlabError(
                f"{file.name} must contain the arrays edges and node_labels; got"
                f" {format_items(arrays)}."
            )
        if options.get("sheet") == "edges":
            return build_table_from_frame(
                pd.DataFrame(arrays["edges"], columns=["source", "target"]), file.name, "npz"
            )
        labels = arrays["node_labels"]
        nodes, notes = pd.DataFrame({"id": range(len(labels)), "label": labels}), []
        masks = {
            split: np.atleast_2d(arrays[f"{split}_masks"]) > 0
            for split in ("train", "val", "test")
            if f"{split}_masks" in arrays
        }
        if "train" in masks:
            nodes["split"] = np.select([mask[0] for mask in masks.values()], list(masks), "")
            notes.append(f"The split is the first of the file's {len(masks['train'])}.")
        features = pd.DataFrame(arrays.get("node_features")).add_prefix("feature ")
    return replace(
        build_table_from_frame(nodes.join(features), file.name, "npz"), notes=tuple(notes)
    )


_READERS: dict[str, Callable[[Path, ReadOptions], Table]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    **dict.fromkeys([".dta", ".sav", ".zsav"], _read_stata_or_spss),
    ".mtx": _read_matrix_market,
    **dict.fromkeys(NETWORKX_FORMATS, _read_with_networkx),
    ".npz": _read_npz,
}
