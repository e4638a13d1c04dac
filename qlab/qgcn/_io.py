"""Graph readers: node and edge tables, files that contain both, and NetworkX graphs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from qlab._utils.errors import QlabError, format_items
from qlab.data._columns import ColumnMapper
from qlab.data._conventions import is_total_label, normalize_name
from qlab.data._formats import GRAPH_SUFFIXES, Source, get_suffix
from qlab.data._table import ReadOptions
from qlab.data._table_cleanup import make_secondary_options, open_table
from qlab.qgcn._graph import Graph, check_unique_ids
from qlab.qgcn._splits import SPLIT_NAMES

SPLIT_ALIASES = {"": "", "training": "train", "val": "validation", "valid": "validation"}
SPLIT_ALIASES |= {"dev": "validation", "testing": "test"} | {name: name for name in SPLIT_NAMES}
# The search for columns that leak the labels is limited to this many with a similar name.
MAX_LEAKAGE_CANDIDATES = 100


def read_graph(
    nodes: Source,
    edges: Source | None = None,
    *,
    id_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    text_column: str | None = None,
    feature_columns: Sequence[str] = (),
    source_column: str | None = None,
    target_column: str | None = None,
    weight_column: str | None = None,
    edge_sheet: str | None = None,
    edge_header: bool | None = None,
    edge_exclude: Sequence[str] = (),
    neighbours: int = 10,
    seed: int = 0,
    **read_options: Unpack[ReadOptions],
) -> Graph:
    """Read a graph from a node table and an edge table, or from a file that has both.

    Ids and labels are read as strings. Columns with conventional names are detected.

    Parameters
    ----------
    nodes : path or DataFrame
        A table with an id, a label (blank if unknown), optionally a split, and either numeric
        columns or a text; or a GraphML, GEXF, GML or .npz file.
    edges : path or DataFrame, optional
        A table with a source, a target and optionally a weight. Without any edges, each node is
        connected to its nearest neighbours.
    id_column, label_column, split_column, text_column : str, optional
        Columns of the node table. By default detected.
    feature_columns : sequence of str, default=()
        The numeric features. By default all numeric columns, unless there is a text.
    source_column, target_column, weight_column : str, optional
        Columns of the edge table. By default detected.
    edge_sheet : str, optional
        The worksheet of ``edges``.
    edge_header : bool, optional
        Whether the first row of ``edges`` holds column names. By default detected.
    edge_exclude : sequence of str, default=()
        Columns of ``edges`` to ignore.
    neighbours : int, default=10
        The number of nearest neighbours if there are no edges.
    seed : int, default=0
        The seed of the missing splits.
    **read_options
        How to read the files; see `qlab.data.ReadOptions`.

    Returns
    -------
    Graph
        The graph, with the nodes in the order of the node table.
    """
    table = open_table(nodes, **read_options)
    mapper = ColumnMapper(
        table, id_column, label_column, split_column, text_column, feature_columns
    )
    if edges is None and get_suffix(nodes) in GRAPH_SUFFIXES:
        edges, edge_sheet = nodes, "edges"
    elif edges is None and get_suffix(nodes) == ".content":
        edges = next(filter(Path.is_file, [Path(nodes).expanduser().with_suffix(".cites")]), None)

    def has_repeated_values(column: int) -> bool:
        cells = [cell for cell in table.get_text(column) if cell]
        return len(set(cells)) < 0.9 * len(cells) or len(cells) <= 3

    label_index = mapper.require_column("label", label_column, "label_column", has_repeated_values)
    split_index = mapper.assign_column("split", split_column)
    id_index = (
        mapper.assign_column("node", id_column)
        if edges is None
        else mapper.require_column("node", id_column, "id_column")
    )
    ids = pd.RangeIndex(1, len(table) + 1) if id_index is None else _read_node_ids(mapper, id_index)
    labels = mapper.read_levels(label_index).values
    _exclude_label_leaks(mapper, label_index, labels)
    features = _read_features(mapper, text_column, feature_columns)
    adjacency = edge_mapper = None
    if edges is not None:
        edge_options = make_secondary_options(read_options, "edge_", edge_sheet, edge_header)
        edge_options |= {"exclude": edge_exclude, "missing": None, "fill_down": None}
        edge_mapper = _open_edges(
            edges, ids, edge_options, source_column, target_column, weight_column
        )
        adjacency = _read_adjacency(edge_mapper, ids, source_column, target_column, weight_column)
        mapper.notes += [f"Edges: {note}" for note in edge_mapper.notes]
    return Graph(
        adjacency=adjacency,
        features=features,
        labels=labels,
        ids=ids,
        name=table.name,
        notes=tuple(mapper.notes),
        account=mapper.summarize(),
        edge_read_summary=edge_mapper.summarize() if edge_mapper else None,
        neighbours=neighbours,
        seed=seed,
        **_parse_split_masks(
            pd.Series(
                [] if split_index is None else mapper.read_levels(split_index).values, dtype="str"
            )
        ),
    )


def from_networkx(
    network: Any, *, label: str = "label", features: str | None = None, seed: int = 0
) -> Graph:
    """Convert a NetworkX graph of any class, keeping its node names as ids.

    The node attribute "split" and the edge attribute "weight" are used if present.

    Parameters
    ----------
    network : networkx.Graph
        The graph. Directed and parallel edges are merged into undirected ones.
    label : str, default="label"
        The node attribute with the label.
    features : str, optional
        The node attribute with a vector, a number or a text. By default "features", "x" or "text",
        if present.
    seed : int, default=0
        The seed of the missing splits.

    Returns
    -------
    Graph
        The graph, with the nodes in the order of ``network``.
    """
    ids = pd.Index(list(network), tupleize_cols=False)
    node_records = [network.nodes[node] for node in network]
    attribute_names = {name for record in node_records for name in record}
    features = features or next(
        (name for name in ("features", "x", "text") if name in attribute_names), None
    )
    for name in filter(None, (label, features)):
        if name not in attribute_names:
            raise QlabError(
                f"No node has the attribute {name!r}. They have "
                f"{format_items(sorted(attribute_names, key=str)) or 'none'}."
            )
    rows = None
    if features is not None:
        if featureless := [
            node for node, record in zip(ids, node_records, strict=True) if features not in record
        ]:
            raise QlabError(f"The node(s) {format_items(featureless, 5)} have no {features!r}.")
        values = (record[features] for record in node_records)
        rows = [value if isinstance(value, str) else np.ravel(value) for value in values]

    node_indices = {node: index for index, node in enumerate(network)}
    edge_list = [
        (node_indices[u], node_indices[v], w) for u, v, w in network.edges(data="weight", default=1)
    ]
    if not network.is_directed():
        edge_list += [(v, u, w) for u, v, w in edge_list if u != v]
    try:
        sources, targets, weights = np.array(edge_list, float).reshape(-1, 3).T
    except (TypeError, ValueError) as error:
        raise QlabError(f"The edge attribute 'weight' must be a number: {error}.") from None
    endpoints = sources.astype(int), targets.astype(int)
    return Graph(
        adjacency=sparse.coo_array((weights, endpoints), (len(ids), len(ids))),
        features=rows,
        labels=[record.get(label) for record in node_records],
        ids=ids,
        name=network.name or "The graph",
        seed=seed,
        **_parse_split_masks(
            pd.Series([record.get("split") or "" for record in node_records], dtype="str")
        ),
    )


def _parse_split_masks(cells: pd.Series) -> dict[str, Any]:
    """Return a boolean mask for each split that occurs in the split column ``cells``."""
    canonical_names = {name: SPLIT_ALIASES.get(normalize_name(name)) for name in cells.unique()}
    if invalid_names := [name for name, split in canonical_names.items() if split is None]:
        raise QlabError(
            "The split must be train, validation, test or blank,"
            f" not {format_items(invalid_names, 5)}."
        )
    node_splits = cells.map(canonical_names).to_numpy()
    return {name: node_splits == name for name in SPLIT_NAMES if name in canonical_names.values()}


def _read_node_ids(mapper: ColumnMapper, column: int) -> pd.Index:
    ids = pd.Index(mapper.table.get_text(column), dtype="str")
    if (is_blank := ids == "").any():
        raise QlabError(
            f"{mapper.table.format_location(is_blank.argmax(), column)}: the node has no id."
        )
    check_unique_ids(ids)
    return ids


def _exclude_label_leaks(mapper: ColumnMapper, label_index: int, labels: np.ndarray) -> None:
    """Exclude from the features any column that is named like the labels and determines them."""
    table, is_labeled = mapper.table, labels != ""
    label_name = normalize_name(table.names[label_index])
    similar_columns = [
        index
        for index in mapper.get_unassigned_columns()
        if (name := normalize_name(table.names[index])) == "y" or label_name in name
    ]
    for index in sorted(
        {*mapper.find_candidates("label"), *similar_columns[:MAX_LEAKAGE_CANDIDATES]}
    ):
        cells = table.get_text(index, is_labeled)
        if (
            len(set(zip(cells, labels[is_labeled], strict=True)))
            == len(set(cells))
            <= is_labeled.sum() / 2
        ):
            mapper.assign_role("not used, as it leaks the labels", [index])


def _read_features(
    mapper: ColumnMapper, text_column: str | None, feature_columns: Sequence[str]
) -> Any:
    """Return the texts, or else the numeric columns other than ids; None if there are neither."""
    if text_column and len(feature_columns):
        raise QlabError("Set text_column or feature_columns, not both.")
    table, feature_indices = mapper.table, mapper.assign_named_columns("features", feature_columns)
    is_numeric = table.is_numeric_column | table.is_boolean_column
    if not feature_indices:
        if (
            text_index := mapper.assign_column(
                "text",
                text_column,
                "text_column",
                lambda index: not is_numeric[index],
            )
        ) is not None:
            return table.get_text(text_index).tolist()
        mapper.assign_role(
            "not used, being ids",
            mapper.find_candidates("id") + mapper.find_candidates_by_tier("node")[-1],
        )
        feature_indices = mapper.assign_role(
            "features",
            [index for index in mapper.get_unassigned_columns() if is_numeric[index]],
        )
    return table.parse_numbers(feature_indices) if feature_indices else None


def _open_edges(
    source: Source, ids: pd.Index, options: ReadOptions, *column_names: Any
) -> ColumnMapper:
    """Open an edge table. Its first row is data if either of its first two cells is a node id."""

    def is_edge(row: Sequence[str]) -> bool:
        return bool(ids.isin(row[:2]).any()) and normalize_name(row[0]) != "source"

    drop_totals = False if any(map(is_total_label, ids)) else None
    table = open_table(source, is_data_row=is_edge, **options | ReadOptions(totals=drop_totals))
    if len(table.names) == 1 and not options.get("separator"):
        return _open_edges(source, ids, options | {"separator": " "}, *column_names)
    return ColumnMapper(table, *column_names)


def _read_adjacency(
    mapper: ColumnMapper,
    ids: pd.Index,
    source_column: str | None,
    target_column: str | None,
    weight_column: str | None,
) -> sparse.coo_array:
    """Return the edges of the table as a COO matrix, indexed like ``ids``."""
    table, weight_index = mapper.table, mapper.assign_column("weight", weight_column)
    if weight_index is None:
        is_numeric = table.is_numeric_column
        weight_index = mapper.assign_column("edge value", None, "weight_column", is_numeric.item)
    unassigned = [
        index
        for index in mapper.get_unassigned_columns()
        if index not in mapper.find_candidates_by_tier("node")[-1]
    ]
    # The endpoints are the only two unassigned columns, or the first two if there is no header.
    if (
        not (source_column or target_column)
        and (len(unassigned) == 2 or not table.has_header)
        and len(unassigned) >= 2
    ):
        endpoint_columns = mapper.assign_role("ends", unassigned[:2])
    else:
        endpoint_columns = [
            mapper.require_column("source", source_column, "source_column"),
            mapper.require_column("target", target_column, "target_column"),
        ]
    unnamed_columns = (
        [] if table.has_header or weight_index is not None else mapper.get_unassigned_columns()
    )
    if numeric_columns := [
        index for index in unnamed_columns if table.numeric_fractions[index] == 1
    ]:
        raise QlabError(
            f"{table.name}: column {table.names[numeric_columns[0]]} may hold weights. Set"
            " weight_column to its number if it does, or edge_exclude if not."
        )
    endpoint_ids = table.get_text(endpoint_columns)
    node_indices = ids.get_indexer(endpoint_ids.ravel()).reshape(endpoint_ids.shape)
    # Integer ids are exported as "1.0" from an array that also holds the weights.
    unmatched_ids = pd.Series(endpoint_ids[node_indices < 0], dtype="str")
    node_indices[node_indices < 0] = ids.get_indexer(unmatched_ids.str.removesuffix(".0"))
    if len(invalid_rows := np.flatnonzero((node_indices < 0).any(axis=1))):
        raise QlabError(
            f"{len(invalid_rows):,} edge(s) name nodes that are not in the node table, such as "
            f"{format_items(pd.unique(endpoint_ids[node_indices < 0])[:5])}. The first:"
            f" {table.format_location(invalid_rows[0])}."
        )
    weights = (
        np.ones(len(table)) if weight_index is None else table.parse_numbers([weight_index])[:, 0]
    )
    return sparse.coo_array((weights, tuple(node_indices.T)), (len(ids), len(ids)))
