import pytest

from qlab import QlabError
from qlab.graphs import read_tu

FILES = {
    "A": "1, 3\n3, 1\n\n2, 4\r\n",
    "graph_indicator": "1\n2\n1\n2\n3\n",
    "graph_labels": "1\n-1\n1\n",
    "node_labels": "C\nN\nO\nC\nNA\n",
    "edge_labels": "0\n0\n0\n",
}


def write_and_read_tu(directory, **changes):
    for suffix, text in (FILES | changes).items():
        (directory / f"my_set_{suffix}.txt").write_text(text)
    return read_tu(directory)


def test_read_tu_parses_edges_labels_and_features(tmp_path):
    actual = write_and_read_tu(tmp_path, node_attributes="1, 2\n3, 4\n5, 6\n7, 8\n9, 0\n")
    assert (actual.name, list(actual.labels)) == ("my_set", [1, -1, 1])
    assert [list(graph.labels) for graph in actual.graphs] == [["C", "O"], ["N", "C"], ["NA"]]
    assert [graph.edges.tolist() for graph in actual.graphs] == [[[0, 1], [1, 0]]] * 2 + [[]]
    assert actual.graphs[1].features.tolist() == [[3, 4], [7, 8]]
    assert "edge_labels" in actual.notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "1, 3\n\n1, 2"}, "A.txt, line 3: the edge joins two different graphs"),
        ({"A": "1, 6"}, "A.txt, line 1: expected 2 vertex number.* from 1 to 5"),
        ({"A": "1, 3\n1, x"}, "A.txt, line 2, column '2': 'x'"),
        ({"graph_indicator": "1\n2\n1\n2\n4"}, "indicator.txt, line 5: expected 1 graph number"),
        ({"graph_labels": "1\n1\n0\n0"}, "my_set, graph 4: The vertex count .* got 0"),
        ({"node_labels": "C\nN"}, "node_labels.txt has 2 rows for 5 vertices"),
    ],
)
def test_read_tu_reports_the_location_of_invalid_data(tmp_path, changes, message):
    with pytest.raises(QlabError, match=message):
        write_and_read_tu(tmp_path, **changes)
