"""The names and parameters that the released documentation shows keep working."""

import inspect
import operator
import pkgutil

import pytest

import qlab

# Each name maps to its documented keyword parameters.
DOCUMENTED_PARAMETERS = {
    "QlabError": "",
    "sweep": "fixed jobs scheduler cache threaded strict",
    "claims.Claim": "source claim published holds measured basis unit smallest sample reduced",
    **{f"claims.{name}": "" for name in ("above", "below", "within", "about")},
    "evidence.plots.intervals": "",
    "evidence.sentences.verdict": "",
    "graphs.compare": "baselines",
    "hsm.baselines.MODELS": "",
    "hsm.compare": "baselines",
    "hsm.contrast": "question answers after",
    "hsm.diagnose": "",
    "hsm.fit": "compatible incompatible dimension spread starts effort seed",
    "hsm.load": "",
    "hsm.read_tables": "order forms count weight by variables",
    "hsm.shifts": "",
    "lsa.LSA": "n_components weighting stop_words min_df tolerance random_state",
    "lsa.LSA.clusters": "n_clusters seed vectors",
    "lsa.LSA.search": "top",
    "lsa.LSA.similar_documents": "top",
    "lsa.LSA.similar_terms": "top",
    "lsa.LSA.term_vectors": "texts",
    "lsa.LSA.topics": "top by",
    "lsa.LSA.truncate": "",
    "lsa.compare": "baselines",
    "lsa.compare_clusters": "labels",
    "lsa.load": "",
    "qgcn.Graph": "adjacency features labels train validation test",
    "qgcn.Graph.random_split": "seed",
    "qgcn.GraphClassifier": "walk depth n_prototypes layers width epochs vertex_attribute"
    " random_state",
    "qgcn.bures_distance": "",
    "qgcn.bures_metric": "",
    "qgcn.classical_fisher_information": "",
    "qgcn.compare": "baselines",
    "qgcn.density_matrix": "",
    "qgcn.from_networkx": "label features",
    "qgcn.load": "name split",
    "qgcn.quantum_fisher_information": "",
    "qgcn.read_graph": "nodes edges id_column neighbours edge_header edge_exclude",
    "qgcn.read_tu": "folder",
    "qgcn.symmetric_logarithmic_derivative": "",
    "qgcn.train": "graph model seed",
    "qgcn.training": "epochs early_stopping radius rank hops consistency filters every",
    "qsvd.QuantumSVD": "n_components field basis solver n_starts output random_state",
    "qsvd.QuantumSVD.fit_basis": "",
    "qsvd.baselines.BASELINES": "",
    "qsvd.compare": "ranks metric unseen n_components baselines",
    "qsvd.improvement_grid": "ranks matrices distribution",
    "qsvd.load": "",
    "qsvd.read_labels": "",
    "qsvd.read_matrix": "transpose",
    **{
        f"report.{name}": ""
        for name in [
            "account",
            "answer",
            "claims",
            "finding",
            "headline",
            "manuscript",
            "notice",
            "offer",
            "table",
            "text",
        ]
    },
    "report.figure": "headline",
    **{
        f"stats.{name}": ""
        for name in [
            "bootstrap",
            "cross_validated",
            "mcnemar",
            "mean",
            "paired_difference",
            "paired_improvement",
            "proportion",
        ]
    },
    "style.canvas": "",
    "style.styled": "",
    "wave.WaveClassifier": "classes neutral topic vectors model language unit const decay"
    " interference negation min_margin",
    "wave.WaveClassifier.classify": "held_out",
    **{f"wave.WaveClassifier.{name}": "" for name in ("explain", "shares", "weights")},
    **{f"wave.{name}": "" for name in ("embed", "load", "read_texts")},
    "wave.compare": "baselines",
    "widgets.explore": "",
    "widgets.panels": "",
    "widgets.settings": "",
    "widgets.sweep_panel": "fixed plot cache",
}
# Each expression's result maps to its documented attributes.
DOCUMENTED_ATTRIBUTES = {
    "qsvd.QuantumSVD().fit(matrix)": "error_ lower_bound_ certified_ transform inverse_transform",
    "qsvd.compare(matrix, [2])": "verdict best metric table score gain between confusion by_class"
    " notes model.K model.transform model.instability",
    "stats.mean([1, 2])": "percent describe",
    "lsa.LSA(2).fit(lsa.load('nine_titles').documents)": "explained_energy_",
    "lsa.LSA(2).fit(lsa.load('nine_titles').documents).clusters(2)": "table place labels",
    "hsm.load()": "notes account respondents counts design_effect",
    "hsm.fit(hsm.load())": "g2 df p n_parameters aic bic converged starts predict transitions"
    " residuals simulate state projector bootstrap search cut_short",
    "hsm.fit(hsm.load()).bootstrap(19)": "p intervals",
    "wave.WaveClassifier(vectors='static').explain('Good.')": "units classes",
    "qgcn.train(qgcn.load('digits'), 'gcn', epochs=1)": "model accuracy settings stopped table"
    " predictions probabilities history epoch validation_accuracy candidates notes loss"
    " graph.notes",
    "qgcn.load('mutag')": "graphs labels",
    "claims.Claim('source', 'claim')": "verdict needed",
}


@pytest.mark.parametrize(("name", "parameters"), DOCUMENTED_PARAMETERS.items())
def test_documented_name_exists_with_its_parameters(name, parameters):
    target = operator.attrgetter(name)(qlab)
    actual = inspect.signature(target).parameters if parameters else {}
    assert set(parameters.split()) <= set(actual)


@pytest.mark.parametrize(("expression", "attributes"), DOCUMENTED_ATTRIBUTES.items())
def test_documented_result_has_its_attributes(expression, attributes):
    namespace = {name: getattr(qlab, name) for name in qlab.__all__}
    result = eval(expression, namespace | {"matrix": qlab.qsvd.load("digits")[:30]})
    missing = [name for name in attributes.split() if not has_attribute(result, name)]
    assert missing == []


def has_attribute(value, dotted_name):
    head, _, tail = dotted_name.partition(".")
    return hasattr(value, head) and (not tail or has_attribute(getattr(value, head), tail))


def test_public_modules_define_all():
    names = [module.name for module in pkgutil.walk_packages(qlab.__path__, "qlab.")]
    public_names = ["qlab", *(name for name in names if "._" not in name)]
    modules = [pkgutil.resolve_name(name) for name in public_names]
    assert [module.__name__ for module in modules if not hasattr(module, "__all__")] == []
    assert all(hasattr(module, name) for module in modules for name in module.__all__)
