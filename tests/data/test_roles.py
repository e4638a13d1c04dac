"""A column's role and levels follow from its values, not from its name alone."""

import numpy as np
import pandas as pd
import pytest

from qlab import QlabError, hsm, qgcn

NODES = pd.DataFrame({"id": range(1, 13), "label": ["art", "law", "sport"] * 4})
EDGES = pd.DataFrame({"source": range(1, 12), "target": range(2, 13)})


def make_survey(answers, probabilities=None):
    rng = np.random.default_rng(0)
    first, second = rng.choice(answers, (2, 300), p=probabilities)
    return pd.DataFrame({"order": ["A>B", "B>A"] * 150, "A": first, "B": second})


@pytest.mark.parametrize("scale", [[-3, -2, -1, 1, 2], [-2, -1, 1, 2, 3]])
def test_read_tables_keeps_bipolar_scale_with_unused_end_point(scale):
    tables = hsm.read_tables(make_survey(scale))
    assert tables.respondents == 300
    assert set(tables.levels["A"]) == set(map(str, scale))


def test_read_tables_rejects_rare_negative_codes_that_mirror_the_scale():
    survey = make_survey([-2, -1, 1, 2, 3], [0.02, 0.02, 0.32, 0.32, 0.32])
    with pytest.raises(QlabError, match="Set missing to -2,-1"):
        hsm.read_tables(survey)
    expected = (survey[["A", "B"]] > 0).all(axis=1).sum()
    assert hsm.read_tables(survey, missing=["-2", "-1"]).respondents == expected
    assert hsm.read_tables(survey, missing=[]).respondents == 300


def test_read_tables_merges_initials_with_yes_and_no():
    survey = make_survey(["yes", "no"])
    abbreviated = survey.copy()
    abbreviated.loc[:99, "A"] = survey["A"].str[0].str.upper()
    assert list(hsm.read_tables(abbreviated).counts) == list(hsm.read_tables(survey).counts)


@pytest.mark.parametrize("variables", [None, ["A", "B"]])
@pytest.mark.parametrize("extra_column", ["caseid", "respondent_id", "weight"])
def test_read_tables_rejects_count_column_of_respondents(extra_column, variables):
    survey = make_survey(["yes", "no"]).assign(count=np.arange(300) % 50 + 1)
    survey[extra_column] = np.arange(300) + 1
    with pytest.raises(QlabError, match="set count to it; if not, set exclude"):
        hsm.read_tables(survey, variables=variables)
    assert hsm.read_tables(survey, variables=variables, exclude=["count"]).respondents == 300
    assert hsm.read_tables(survey, variables=variables, count="count").respondents == 7650


@pytest.mark.parametrize("name", ["value", "Strength"])
def test_read_graph_takes_weights_from_numeric_value_column(name):
    graph = qgcn.read_graph(NODES, EDGES.assign(**{name: np.arange(11) + 2}))
    assert list(graph.adjacency.diagonal(1)) == list(range(2, 13))


def test_read_graph_ignores_value_column_of_words():
    graph = qgcn.read_graph(NODES, EDGES.assign(value="friend"))
    assert set(graph.adjacency.data) == {1}


def test_read_graph_matches_float_endpoints_to_integer_ids(tmp_path):
    EDGES.astype(float).to_csv(tmp_path / "edges.csv", index=False)
    graph = qgcn.read_graph(NODES, tmp_path / "edges.csv")
    assert list(graph.adjacency.diagonal(1)) == [1] * 11


@pytest.mark.parametrize("label", ["art;law", "law, art", "art|law|sport"])
def test_read_graph_rejects_several_labels_for_a_node(label):
    with pytest.raises(QlabError, match="lists several classes"):
        qgcn.read_graph(NODES.assign(label=[label, *NODES["label"][1:]]), EDGES)


def test_read_graph_accepts_class_name_with_comma():
    graph = qgcn.read_graph(NODES.replace("sport", "art, modern"), EDGES)
    assert list(graph.classes) == ["art", "art, modern", "law"]


@pytest.mark.parametrize("name", ["respondent_id", "Participant"])
def test_read_tables_rejects_repeated_respondents_within_a_group(name):
    survey = make_survey(["yes", "no"]).assign(**{name: np.arange(300) % 100})
    with pytest.raises(QlabError, match="repeats in 200 rows"):
        hsm.read_tables(survey)
    assert hsm.read_tables(survey, exclude=[name]).respondents == 300
    assert len(hsm.read_tables(survey.assign(wave=np.arange(300) // 100), by="wave")) == 3


def test_read_tables_accepts_subject_column_of_few_categories():
    survey = make_survey(["yes", "no"]).assign(subject=["maths", "art", "law"] * 100)
    assert hsm.read_tables(survey).respondents == 300
