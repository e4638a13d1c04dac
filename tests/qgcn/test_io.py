import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from qlab import QlabError, qgcn

NODES = "id,label,split,x,y2\n007,None,train,1.5,2\n7,b,train,-1,0\n"
NODES += "c,None,val,2,1\nd,b,test,0,3\ne,,,4,4\n"
EDGES = "source,target,weight\n007,c,1\n007,c,3\nc,007,2\n7,d,1\nd,d,1\n"


@pytest.fixture
def read_tables(tmp_path):
    def write_and_read(nodes=NODES, edges=EDGES, **options):
        (tmp_path / "nodes.csv").write_text(nodes)
        (tmp_path / "edges.csv").write_text(edges)
        return qgcn.read_graph(tmp_path / "nodes.csv", tmp_path / "edges.csv", **options)

    return write_and_read


@pytest.fixture
def network():
    return nx.relabel_nodes(nx.karate_club_graph(), lambda node: ("member", node))


def test_read_graph_merges_edges_and_notes_the_counts(read_tables):
    graph = read_tables()
    assert dict(sparse.triu(graph.adjacency).todok()) == {(0, 2): 3, (1, 3): 1}
    notes = " ".join(graph.notes)
    for expected in ("1 duplicate", "1 one-way", "1 self-loop", "1 node(s) have no edge"):
        assert expected in notes


def test_read_graph_preserves_ids_labels_and_splits_as_strings(read_tables):
    table = qgcn.train(read_tables(), epochs=3).table()
    assert table["id"].tolist() == ["007", "7", "c", "d", "e"]
    assert table["label"].tolist() == ["None", "b", "None", "b", ""]
    assert table["split"].tolist() == ["train", "train", "validation", "test", ""]
    assert set(table["prediction"]) <= {"None", "b"}


def test_read_graph_accepts_semicolons_decimal_commas_and_title(read_tables):
    nodes = "My nodes\n" + NODES.replace(",", ";").replace(".", ",").replace("id;label", "ID;Class")
    actual, expected = read_tables(nodes, EDGES.replace("source,target", "a,b")), read_tables()
    assert (
        (actual.features != expected.features).nnz
        == (actual.adjacency != expected.adjacency).nnz
        == 0
    )


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES, EDGES + "07,c,1\n", r"not in the node table, such as '07'.*line 7"),
        (NODES + "c,b,,1,1\n", EDGES, "duplicate node ids: 'c'"),
        (NODES.replace("1.5", "inf"), EDGES, "line 2, column 'x'"),
        (NODES.replace("1.5", ""), EDGES, "line 2, column 'x': the value is missing"),
        ("id,label,x\n1,a,(2)\n2,b,(3)\n", EDGES, "line 2, column 'x'"),
        (NODES.replace("e,,", "e,,train"), EDGES, "'e' have no label"),
        (NODES.replace("val", "holdout"), EDGES, "not 'holdout'"),
        (NODES.replace("label", "kind"), EDGES, "Set label_column"),
        (NODES, EDGES.replace("7,d,1", "7,d,-1"), "negative.*'7 → d'"),
    ],
)
def test_read_graph_rejects_invalid_tables(read_tables, nodes, edges, message):
    with pytest.raises(QlabError, match=message):
        read_tables(nodes, edges)


def test_read_graph_rejects_label_column_as_feature(read_tables):
    with pytest.raises(QlabError, match="cannot be features as well as label"):
        read_tables(label_column="label", feature_columns=["x", "label"])


def test_read_graph_connects_texts_with_shared_words():
    rng = np.random.default_rng(0)
    labels = ["cats", "dogs"] * 30
    texts = [" ".join(f"{name}{word}" for word in rng.integers(20, size=5)) for name in labels]
    graph = qgcn.read_graph(pd.DataFrame({"Text": [*texts, ""], "label": [*labels, None]}))
    sources, targets = graph.adjacency.nonzero()
    assert len(sources) > 300
    assert np.array_equal(graph.codes[sources], graph.codes[targets])
    assert qgcn.train(graph, epochs=30).accuracy == 1


def test_from_networkx_preserves_node_names_and_weights(network):
    graph = qgcn.from_networkx(network, label="club")
    assert (graph.adjacency != nx.to_scipy_sparse_array(network)).nnz == 0
    assert not any("one-way" in note for note in graph.notes)
    table = qgcn.train(graph).table()
    assert table["id"].tolist() == list(network)
    assert np.mean(table["prediction"] == table["label"]) > 0.85


def test_from_networkx_rejects_missing_label_attribute(network):
    with pytest.raises(QlabError, match="They have 'club'"):
        qgcn.from_networkx(network)
