from dataclasses import replace

import numpy as np
import pandas as pd

from qlab.studies import qgcn as paper


def test_compute_mean_curves_forward_fills_stopped_runs():
    runs = pd.DataFrame(
        {"dataset": "cora", "method": "gcn", "curve": [[0.2, 0.4], [0.4, 0.6, 0.8]]}
    )
    assert np.allclose(paper.compute_mean_curves(runs)["accuracy"], [30, 50, 60])


def test_qgcn_notebook_without_data_uses_example_and_gives_no_verdict(qlab, tmp_path):
    options = ["-p", "epochs=5", "-p", "splits=2", "-p", "repeats=1"]
    process = qlab(
        "run", "qgcn", *options, "--out", "runs", cwd=tmp_path, QLAB_DATA=str(tmp_path / "none")
    )
    assert process.returncode == 0, process.stderr
    assert "built-in example" in process.stdout + process.stderr
    assert set(pd.read_csv(next(tmp_path.glob("runs/*/claims.csv")))["verdict"]) == {"not run"}
    assert "draws no conclusion" in (tmp_path / "runs/index.html").read_text()


def test_your_graph_notebook_predicts_every_node_with_user_ids_and_labels(
    qlab, make_graph_arguments, tmp_path
):
    arguments, ids = (
        make_graph_arguments(),
        np.array([f"{number:04}" for number in range(150, 0, -1)]),
    )
    labels = np.array(["$5_{", "<script>", "é"])[arguments["labels"]]
    nodes = pd.DataFrame(arguments["features"]).add_prefix("word ")
    nodes.assign(id=ids, label=[*labels[:100], *[""] * 50]).to_csv(
        tmp_path / "nodes.csv", index=False
    )
    sources, targets = arguments["adjacency"].nonzero()
    pd.DataFrame({"from": ids[sources], "to": ids[targets]}).to_csv(
        tmp_path / "edges.csv", index=False
    )

    files = ["-p", "data=nodes.csv", "-p", "edges=edges.csv"]
    process = qlab("run", "your_graph", *files, "--out", "runs", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    table = pd.read_csv(next(tmp_path.glob("runs/*/tables/predictions.csv")), dtype=str)
    assert table["id"].tolist() == ids.tolist()
    assert np.mean(table["prediction"][100:] == labels[100:]) > 0.85


def test_qgcn_notebook_verdicts_follow_paired_differences(notebook):
    run = notebook("qgcn", datasets=["cora"], splits=2, epochs=1, repeats=1)
    rng = np.random.default_rng(0)
    split_accuracy = 0.805 + 0.02 * rng.standard_normal(20)
    runs = pd.concat(
        pd.DataFrame(
            {"dataset": "Cora", "method": method, "accuracy": split_accuracy + gain + noise}
        )
        for method in run.methods
        for gain in [0.012 * ("-t" in method or method == "qgcn")]
        for noise in [rng.permutation([1e-3, -1e-3] * 10)]
    )
    run.results.update(run.compare_by_dataset(runs))
    assert {claim.verdict for claim in run.make_table_2_claims("Cora")} == {"inconclusive"}
    assert "draws no conclusion" in run.answer
    verdicts = [replace(claim, reduced=False).verdict for claim in run.make_table_2_claims("Cora")][
        5:
    ]
    assert verdicts == (["reproduced"] * 2 + ["not reproduced"] * 2) * 2 + ["not reproduced"]
