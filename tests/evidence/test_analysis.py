import dataclasses
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import qlab
from qlab import QlabError
from qlab._runner import plan

ANALYSES = {
    "matrix": lambda: qlab.analyze_matrix(qlab.qsvd.load()[:80], ranks=[2]),
    "documents": qlab.analyze_documents,
    "tables": lambda: qlab.analyze_tables(qlab.hsm.load(), refits=19),
    "texts": lambda: qlab.analyze_texts(vectors="static"),
    "graph": lambda: qlab.analyze_graph(model="gcn", epochs=2, baselines={"features only": None}),
    "collection": lambda: qlab.analyze_graph_collection(
        qlab.graphs.datasets.make_example(20),
        candidate=qlab.graphs.baselines.make_label_count_classifier(),
        folds=2,
    ),
    "power": lambda: qlab.hsm.estimate_power(plan_sizes=[40], plan_runs=2),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_analysis_has_no_side_effects_and_saves_after_pickling(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    original = ANALYSES[name]()
    assert (capsys.readouterr().out, list(tmp_path.iterdir())) == ("", [])
    assert 0 < len(original.summary.split()) <= 50
    assert f"qlab {qlab.__version__}" in original.methods_text
    with pytest.raises(dataclasses.FrozenInstanceError):
        original.summary = ""

    analysis = pickle.loads(pickle.dumps(original))
    directory = analysis.save_results("results")
    metadata = json.loads((directory / "run.json").read_text())
    assert metadata["findings"] == [original.summary, *original.findings]
    assert metadata["headline"] == dict(original.metrics)
    assert {path.stem for path in directory.glob("tables/*.csv")} == set(original.tables)
    plot_count = sum(attribute.startswith("plot_") for attribute in dir(analysis))
    assert len(list(directory.glob("figures/*.png"))) == plot_count > 0
    assert hasattr(analysis, "plot_comparison") == (analysis.comparison is not None)


@pytest.fixture
def documents_file(tmp_path):
    path = tmp_path / "a.csv"
    texts = [f"<b>{text}" for text in qlab.lsa.datasets.load_example()]
    pd.DataFrame({"text": texts, "theme": np.repeat([*"abcd"], 10)}).to_csv(path, sep=";")
    return path


def test_save_results_writes_a_run_that_can_be_repeated(documents_file, tmp_path):
    qlab.analyze_documents(documents_file, n_clusters=3, separator=";").save_results(tmp_path)
    (job,) = plan.plan_jobs([str(tmp_path / "run.json")])
    assert job.path.stem == "08_your_documents"
    assert job.values == {"data": str(documents_file), "n_clusters": 3, "separator": ";"}
    assert job.notices == ()
    documents_file.write_text("changed")
    assert "a.csv has changed" in plan.plan_jobs([str(tmp_path / "run.json")])[0].notices[0]


def test_save_results_replaces_no_earlier_results(tmp_path):
    analysis = qlab.analyze_documents()
    analysis.save_results(tmp_path)
    with pytest.raises(QlabError, match="already has results"):
        analysis.save_results(tmp_path)


def test_tables_are_copies(documents_file):
    analysis = qlab.analyze_documents(documents_file)
    table = analysis.tables["vectors"]
    table["cluster"] = 99
    assert analysis.tables["vectors"]["cluster"].max() < 99


def test_html_shows_the_escaped_summary_the_figure_and_the_comparison(documents_file):
    analysis = qlab.analyze_documents(documents_file, label_column="theme")
    page = dataclasses.replace(analysis, summary="<script>")._repr_html_()
    assert page.index("&lt;script&gt;") < page.index("<img") < page.index("adjusted Rand index")


def test_misspelled_parameter_gets_a_suggestion():
    with pytest.raises(QlabError, match="Did you mean 'n_clusters'"):
        qlab.analyze_documents(n_cluster=3)
