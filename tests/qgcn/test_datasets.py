import pickle

import pytest

from qlab import QlabError, qgcn
from qlab.qgcn import datasets


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cora", (2708, 1433, 5278, 7, 140)),
        ("citeseer", (3327, 3703, 4552, 6, 120)),
        ("pubmed", (19717, 500, 44324, 3, 60)),
    ],
)
def test_load_returns_citation_graphs_of_published_size(name, expected):
    graph = qgcn.load(name)
    assert (
        *graph.features.shape,
        graph.adjacency.nnz // 2,
        len(graph.classes),
        len(graph.train),
    ) == expected
    assert (len(graph.validation), len(graph.test)) == (500, 1000)


def test_read_planetoid_file_rejects_unlisted_classes(tmp_path):
    (tmp_path / "other").write_bytes(pickle.dumps(range(3), protocol=2))
    with pytest.raises(QlabError, match="may not hold"):
        datasets.read_planetoid_file(tmp_path / "other")
