from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from qlab.graphs import baselines
from qlab.graphs._collection import as_graphs


def compute_kernel(colorings):
    counts = pd.DataFrame(map(Counter, colorings)).fillna(0).to_numpy()
    return counts @ counts.T


@pytest.mark.filterwarnings("ignore:The hashes produced")
def test_hash_subtrees_matches_the_networkx_kernel():
    networks = [nx.gnm_random_graph(9, 10, seed) for seed in range(12)]
    expected_colorings = []
    for network in networks:
        nx.set_node_attributes(network, {node: "ab"[node % 2] for node in network}, "label")
        hashes = nx.weisfeiler_lehman_subgraph_hashes(network, node_attr="label", iterations=3)
        expected_colorings.append(
            [color for node in network for color in enumerate(["ab"[node % 2], *hashes[node]])]
        )
    assert np.array_equal(
        compute_kernel(map(baselines.hash_subtrees, as_graphs(networks))),
        compute_kernel(expected_colorings),
    )
