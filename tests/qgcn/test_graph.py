import numpy as np
import pytest
from scipy import sparse

from qlab import QlabError, qgcn


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"test": [3, 100]}, r"overlap: the node\(s\) 3 .* train and test"),
        ({"test": [150]}, "outside 0 to 149"),
        (
            {"features": np.where(np.arange(150)[:, None] == 9, np.nan, 1)},
            r"node\(s\) 9 are not finite",
        ),
        ({"features": np.ones((3, 2))}, "a row for each"),
        ({"adjacency": np.ones((150, 3))}, "square"),
        ({"adjacency": sparse.coo_array((6_000_000, 6_000_000))}, "past the limit"),
        ({"labels": np.zeros(150)}, "from 2 to"),
        ({"adjacency": None, "features": None}, "edges, features or both"),
    ],
)
def test_graph_rejects_invalid_arguments(make_graph_arguments, overrides, message):
    with pytest.raises(QlabError, match=message):
        qgcn.Graph(**make_graph_arguments() | overrides)


def test_graph_draws_missing_split_stratified_and_seeded():
    labels = ["a"] * 50 + ["b"] * 10 + ["rare"] + [None, np.nan, ""]
    graph, same_seed, other_seed = (
        qgcn.Graph(adjacency=np.eye(64), labels=labels, seed=seed) for seed in (0, 0, 1)
    )
    class_counts = [
        np.bincount(graph.codes[nodes]).tolist()
        for nodes in (graph.train, graph.validation, graph.test)
    ]
    assert class_counts == [[30, 6, 1], [10, 2], [10, 2]]
    assert same_seed.test.tolist() == graph.test.tolist() != other_seed.test.tolist()


@pytest.mark.parametrize(("labels", "expected"), [([-1, 1] * 6, [-1, 1]), ([-1, 0, 1] * 4, [0, 1])])
def test_graph_treats_minus_one_as_unknown_unless_labels_are_binary(labels, expected):
    assert qgcn.Graph(adjacency=np.eye(12), labels=np.array(labels)).classes.tolist() == expected


def test_random_split_reassigns_the_same_nodes(make_graph_arguments):
    graph = qgcn.Graph(**make_graph_arguments() | {"test": np.arange(100, 120)})
    resampled = graph.random_split(1)
    assert (len(resampled.train), len(resampled.validation), len(resampled.test)) == (30, 45, 20)
    assert {*resampled.train, *resampled.validation, *resampled.test} == {
        *range(75),
        *range(100, 120),
    }
    assert set(resampled.train) != set(graph.train) == set(range(30))


def test_graph_rejects_continuous_labels():
    with pytest.raises(QlabError, match="continuous"):
        qgcn.Graph(features=np.eye(40), labels=np.linspace(0, 1, 40))
