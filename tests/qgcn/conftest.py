import numpy as np
import pytest
from scipy import sparse

from qlab import qgcn


@pytest.fixture(scope="session")
def make_graph_arguments():
    """Return a factory of Graph arguments: three planted classes and weakly informative words."""

    def make_arguments(node_count=150, seed=0, degree=5):
        rng = np.random.default_rng(seed)
        labels = np.arange(node_count) % 3
        edge_probabilities = np.where(labels[:, None] == labels, 2.7, 0.15) * degree / node_count
        upper = np.triu(rng.random((node_count, node_count)) < edge_probabilities, 1)
        words = rng.random((node_count, 60)) < np.where(
            np.arange(60) % 3 == labels[:, None], 0.14, 0.05
        )
        train, validation, test = np.split(
            np.arange(node_count), [node_count // 5, node_count // 2]
        )
        splits = {"train": train, "validation": validation, "test": test}
        adjacency = sparse.csr_array((upper | upper.T).astype(float))
        return {"adjacency": adjacency, "features": words.astype(float), "labels": labels} | splits

    return make_arguments


@pytest.fixture(scope="session")
def graph(make_graph_arguments):
    return qgcn.Graph(**make_graph_arguments())
