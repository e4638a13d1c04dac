import numpy as np
import pandas as pd
import pytest

from qlab import QlabError, graphs
from qlab.graphs import datasets


def write_tu(directory, collection, labels):
    directory.mkdir()
    sizes = [graph.vertex_count for graph in collection]
    starts = np.cumsum([1, *sizes])
    edges = np.concatenate(
        [graph.edges + start for graph, start in zip(collection, starts, strict=False)]
    )
    np.savetxt(directory / "T_A.txt", edges, "%d", ", ")
    np.savetxt(
        directory / "T_graph_indicator.txt", np.repeat(range(1, len(sizes) + 1), sizes), "%d"
    )
    if labels is not None:
        np.savetxt(directory / "T_graph_labels.txt", labels, "%s")
    return directory


@pytest.mark.peers
def test_notebook_predicts_an_unlabeled_directory(qlab, tmp_path):
    labeled, unlabeled = datasets.make_example(24), datasets.make_example(10, seed=1)
    write_tu(tmp_path / "known", labeled.graphs, labeled.labels)
    write_tu(tmp_path / "new", unlabeled.graphs, None)
    arguments = ["-p", "data=known", "-p", "apply_to=new", "-p", "repeats=1", "-p", "folds=2"]
    process = qlab("run", "graph_classification", *arguments, "--out", "runs", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    (tables,) = tmp_path.glob("runs/*/tables")
    assert pd.read_csv(tables / "predictions.csv")["label"].tolist() == labeled.labels.tolist()
    applied = pd.read_csv(tables / "applied.csv")["prediction"]
    assert np.mean(applied == unlabeled.labels) >= 0.9


@pytest.mark.parametrize(
    ("labels", "message"), [(None, "needs one class"), (np.linspace(1, 2, 24), "continuous")]
)
def test_compare_rejects_missing_or_continuous_labels(tmp_path, labels, message):
    collection = graphs.read_tu(
        write_tu(tmp_path / "set", datasets.make_example(24).graphs, labels)
    )
    assert len(collection.graphs) == 24
    with pytest.raises(QlabError, match=message):
        graphs.compare(collection)
