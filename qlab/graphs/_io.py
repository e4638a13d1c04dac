"""Collections of graphs in the TU text format."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from qlab._utils.errors import QlabError, format_items
from qlab._utils.files import PathLike
from qlab.data._columns import UNUSED, ReadSummary
from qlab.data._levels import read_levels
from qlab.data._table import Table
from qlab.data._table_cleanup import open_table
from qlab.graphs._collection import GraphSet, make_graph

REQUIRED_SUFFIXES, VERTEX_SUFFIXES = ("A", "graph_indicator"), ("node_labels", "node_attributes")


def read_tu(folder: PathLike, encoding: str | None = None) -> GraphSet:
    """Read a collection of graphs in the TU text format.

    Parameters
    ----------
    folder : path
        A directory with NAME_A.txt and NAME_graph_indicator.txt, in which vertices and graphs are
        numbered from 1. NAME_graph_labels.txt, NAME_node_labels.txt and NAME_node_attributes.txt
        are read if they exist.
    encoding : str, optional
        The encoding of the files. By default detected.

    Returns
    -------
    GraphSet
        The graphs. Without NAME_graph_labels.txt, every label is None.
    """
    name, files = _find_files(Path(folder).expanduser())
    suffixes = [
        suffix
        for suffix in (*REQUIRED_SUFFIXES, "graph_labels", *VERTEX_SUFFIXES)
        if suffix.lower() in files
    ]
    read_options: dict[str, Any] = {
        "encoding": encoding,
        "header": False,
        "totals": False,
        "missing": (),
    }
    tables = {suffix: open_table(files.pop(suffix.lower()), **read_options) for suffix in suffixes}
    graph_table = tables.get("graph_labels", tables["graph_indicator"])
    graph_indices = _read_indices(tables["graph_indicator"], 1, len(graph_table), "graph")[:, 0]
    classes = (
        _read_labels(graph_table)
        if "graph_labels" in tables
        else np.full(graph_indices.max() + 1, None)
    )
    pairs = _read_indices(tables["A"], 2, len(graph_indices), "vertex")
    if (is_cross_graph := graph_indices[pairs[:, 0]] != graph_indices[pairs[:, 1]]).any():
        raise QlabError(
            f"{tables['A'].format_location(is_cross_graph.argmax())}:"
            " the edge joins two different graphs."
        )
    for table in (
        tables[suffix]
        for suffix in tables.keys() & VERTEX_SUFFIXES
        if len(tables[suffix]) != len(graph_indices)
    ):
        raise QlabError(
            f"{table.name} has {len(table):,} rows for {len(graph_indices):,} vertices."
        )
    labels = _read_labels(tables["node_labels"]) if "node_labels" in tables else None
    feature_table = tables.get("node_attributes")
    features = (
        None
        if feature_table is None
        else feature_table.parse_numbers(range(len(feature_table.names)))
    )

    graphs, local_indices = [], np.empty(len(graph_indices), int)
    groups = (
        _group_indices(group_ids, len(classes))
        for group_ids in (graph_indices, graph_indices[pairs[:, 0]])
    )
    for graph_index, (members, edges) in enumerate(zip(*groups, strict=True)):
        local_indices[members] = range(len(members))
        vertex_values = (
            None if values is None else values[members] for values in (labels, features)
        )
        try:
            graphs.append(make_graph(len(members), local_indices[pairs[edges]], *vertex_values))
        except QlabError as error:
            raise QlabError(f"{name}, graph {graph_index + 1}: {error}") from None
    roles = {suffix.replace("_", " "): [table.name] for suffix, table in tables.items()}
    unused = [path.name for path in files.values()]
    origin = f"TU format, {graph_table.origin}"
    account = ReadSummary(
        name, origin, len(classes), len(classes), roles | ({UNUSED: unused} if unused else {})
    )
    notes = (f"The model has no use for {format_items(unused)}.",) if unused else ()
    return GraphSet(name, graphs, classes, notes, account)


def _read_labels(table: Table) -> np.ndarray:
    """Return one label per line: integers if all are written as integers, and else strings."""
    cells = [read_levels(table, column).values for column in range(len(table.names))]
    labels = np.array([",".join(row) for row in zip(*cells, strict=True)])
    is_integer = all(re.fullmatch(r"0|-?[1-9]\d{0,16}", label) for label in set(labels))
    return labels.astype(int) if is_integer else labels


def _read_indices(table: Table, column_count: int, max_id: int, item_name: str) -> np.ndarray:
    """Convert ids from 1 to ``max_id`` into zero-based indices of shape (lines, column_count)."""
    values = table.parse_numbers(range(len(table.names)))
    is_invalid = ((values < 1) | (values > max_id) | (values % 1 != 0)).any(axis=1)
    if is_invalid.any() or values.shape[1] != column_count:
        raise QlabError(
            f"{table.format_location(is_invalid.argmax())}: expected {column_count}"
            f" {item_name} number(s) from 1 to {max_id:,}."
        )
    return values.astype(int) - 1


def _group_indices(group_ids: np.ndarray, group_count: int) -> list[np.ndarray]:
    """Return, for each of ``group_count`` groups, the indices of its members."""
    ends = np.cumsum(np.bincount(group_ids, minlength=group_count))
    return np.split(np.argsort(group_ids, kind="stable"), ends[:-1])


def _find_files(directory: Path) -> tuple[str, dict[str, Path]]:
    """Return the collection's name, and its files by lower-case suffix."""
    if not directory.is_dir():
        raise QlabError(
            f"{directory.name} is not a directory. Pass the directory that contains NAME_A.txt."
        )
    # An extracted archive has the files in a subdirectory.
    paths = [path for path in (*directory.glob("*"), *directory.glob("*/*")) if path.name[0] != "."]
    edge_files = [path for path in paths if path.name.lower().endswith("_a.txt")]
    if len(edge_files) != 1:
        raise QlabError(
            f"{directory.name} must contain exactly one NAME_A.txt; found"
            f" {format_items(path.name for path in edge_files) or 'none'}."
        )
    name = edge_files[0].name[: -len("_A.txt")]
    files = {
        path.stem[len(name) + 1 :].lower(): path
        for path in sorted(edge_files[0].parent.iterdir())
        if path.name.lower().startswith(f"{name.lower()}_") and path.suffix.lower() == ".txt"
    }
    if missing_files := [
        f"{name}_{suffix}.txt" for suffix in REQUIRED_SUFFIXES if suffix.lower() not in files
    ]:
        raise QlabError(f"{edge_files[0].parent.name} lacks {format_items(missing_files)}.")
    return name, files
