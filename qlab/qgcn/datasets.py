"""Node classification data sets: public benchmark graphs, and a built-in example."""

import collections
import pickle
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from scipy import sparse
lazy from sklearn.datasets import load_digits

from qlab import data, graphs
from qlab._utils.errors import QlabError, check_choice, check_integer
from qlab.qgcn._graph import Graph
from qlab.qgcn._splits import SPLIT_NAMES, UNKNOWN

__all__ = ["CITATION_GRAPHS", "EXAMPLE", "EXAMPLE_DESCRIPTION", "HETEROPHILOUS_GRAPHS", "load"]

CITATION_GRAPHS = {"cora": "Cora", "citeseer": "Citeseer", "pubmed": "PubMed"}
# Heterophilous graphs, in which neighbours often differ in label. Each has ten published splits.
HETEROPHILOUS_GRAPHS = ("minesweeper", "texas", "chameleon")
EXAMPLE = "digits"
EXAMPLE_DESCRIPTION = "scikit-learn's handwritten digits, joined to their nearest neighbours"
LABELS_PER_CLASS, VALIDATION_NODES = 20, 500


@overload
def load(name: Literal["mutag"]) -> graphs.GraphSet: ...  # type: ignore[overload-overlap]
@overload
def load(name: str = "cora", split: int = 0) -> Graph: ...
def load(name: str = "cora", split: int = 0) -> Graph | graphs.GraphSet:
    """Load a benchmark graph with its split.

    Parameters
    ----------
    name : str, default="cora"
        "cora", "citeseer" and "pubmed" have the standard split of Yang et al. 2016. "minesweeper",
        "texas" and "chameleon" have the splits of Platonov et al. 2023. "digits" needs no download:
        it is scikit-learn's copy of the UCI optical digits (Alpaydin & Kaynak 1998), as a
        nearest-neighbour graph with 20 training nodes per class and 500 validation nodes. "mutag"
        is a collection of graphs, for `qlab.graphs.GraphClassifier`.
    split : int, default=0
        The index of a split of Platonov et al., from 0 to 9. It must be 0 for the other data sets.

    Returns
    -------
    Graph or GraphSet
        A GraphSet for "mutag", and otherwise a Graph.
    """
    name = str(name).lower()
    check_choice("data set", name, [*CITATION_GRAPHS, *HETEROPHILOUS_GRAPHS, EXAMPLE, "mutag"])
    check_integer("split", split, 0, 9 * (name in HETEROPHILOUS_GRAPHS))
    if name in HETEROPHILOUS_GRAPHS:
        return _load_platonov(name, split)
    if name == "mutag":
        return graphs.load(name)
    return _load_digits_graph() if name == EXAMPLE else _load_planetoid(name)


class _PlanetoidUnpickler(pickle.Unpickler):
    """An unpickler restricted to the six globals that the Planetoid files reference."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("__builtin__", "list"): list,
            ("collections", "defaultdict"): collections.defaultdict,
            ("numpy", "dtype"): np.dtype,
            ("numpy", "ndarray"): np.ndarray,
            ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("scipy.sparse.csr", "csr_matrix"): sparse.csr_matrix,
        }
        if (module, name) not in allowed:
            raise QlabError(f"A Planetoid file may not hold {module}.{name}.")
        return allowed[module, name]


def read_planetoid_file(path: Path) -> Any:
    with path.open("rb") as stream:
        return _PlanetoidUnpickler(stream, encoding="latin1").load()


def _load_planetoid(name: str) -> Graph:
    files = data.fetch(name)
    train_labels, features, labels, test_features, test_labels, adjacency_lists = (
        read_planetoid_file(files[f"ind.{name}.{suffix}"])
        for suffix in ("y", "allx", "ally", "tx", "ty", "graph")
    )
    test = np.loadtxt(files[f"ind.{name}.test.index"], int)
    # Citeseer's test range has gaps: nodes with neither features nor a label.
    labeled_nodes, node_count = np.concatenate([np.arange(len(labels)), test]), len(adjacency_lists)
    rows = sparse.vstack([features, test_features]).tocoo()
    codes = np.full(node_count, UNKNOWN)
    codes[labeled_nodes] = np.vstack([labels, test_labels]).argmax(axis=1)
    sources = np.repeat(
        list(adjacency_lists), [len(neighbors) for neighbors in adjacency_lists.values()]
    )
    targets = np.concatenate(list(adjacency_lists.values()))
    return Graph(
        adjacency=sparse.coo_array(
            (np.ones(len(sources)), (sources, targets)), (node_count, node_count)
        ),
        features=sparse.coo_array(
            (rows.data, (labeled_nodes[rows.row], rows.col)), (node_count, rows.shape[1])
        ),
        labels=codes,
        train=np.arange(len(train_labels)),
        validation=len(train_labels) + np.arange(VALIDATION_NODES),
        test=np.sort(test),
        name=CITATION_GRAPHS[name],
    )


def _load_platonov(name: str, split: int) -> Graph:
    (path,) = data.fetch(name).values()
    with np.load(path) as arrays:
        labels, endpoints = arrays["node_labels"], tuple(arrays["edges"].T)
        masks = (arrays[f"{prefix}_masks"][split] for prefix in ("train", "val", "test"))
        return Graph(
            adjacency=sparse.coo_array((np.ones(len(endpoints[0])), endpoints), (len(labels),) * 2),
            features=arrays["node_features"],
            labels=labels,
            name=name,
            **dict(zip(SPLIT_NAMES, masks, strict=True)),
        )


def _load_digits_graph() -> Graph:
    pixels, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    train = np.concatenate(
        [order[labels[order] == digit][:LABELS_PER_CLASS] for digit in range(10)]
    )
    validation, test = np.split(order[~np.isin(order, train)], [VALIDATION_NODES])
    return Graph(
        features=pixels, labels=labels, train=train, validation=validation, test=test, name="Digits"
    )
