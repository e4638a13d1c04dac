"""Collections of labelled graphs: MUTAG, and a synthetic example."""

import numpy as np

from qlab import data
from qlab._utils.errors import check_choice
from qlab.graphs._collection import GraphSet, make_graph
from qlab.graphs._io import read_tu

__all__ = ["load", "make_example"]


def load(name: str = "mutag") -> GraphSet:
    """Load a collection of labelled graphs, downloading it on first use.

    Parameters
    ----------
    name : {"mutag"}, default="mutag"
        MUTAG has 188 molecules, labelled by whether they are mutagenic.

    Returns
    -------
    GraphSet
        The graphs and their classes.
    """
    check_choice("data set", name, ["mutag"])
    return read_tu(next(iter(data.fetch("mutag").values())).parent)


def make_example(graph_count: int = 60, seed: int = 0) -> GraphSet:
    """Generate rings and random trees, whose classes differ only in structure.

    Parameters
    ----------
    graph_count : int, default=60
        The number of graphs. Each has 8 to 16 vertices with random labels.
    seed : int, default=0
        The random seed.

    Returns
    -------
    GraphSet
        Graphs of the alternating classes "ring" and "tree".
    """
    rng, graphs = np.random.default_rng(seed), []
    for index, vertex_count in enumerate(rng.integers(8, 17, graph_count)):
        parents = (
            rng.integers(np.arange(1, vertex_count)) if index % 2 else np.arange(vertex_count - 1)
        )
        pairs = [
            *zip(range(1, vertex_count), parents, strict=True),
            (0, 0 if index % 2 else vertex_count - 1),
        ]
        graphs.append(make_graph(int(vertex_count), pairs, rng.choice(list("abc"), vertex_count)))
    return GraphSet("synthetic rings and trees", graphs, np.resize(["ring", "tree"], graph_count))
