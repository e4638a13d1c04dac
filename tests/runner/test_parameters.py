import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlab import QlabError
from qlab._runner import parameters

PARAMETERS_CELL = """
%matplotlib inline
label = "a=b # c"  # hidden from papermill's inspector
rate = 0.1
count = 3
ranks = [2, 3]
names = ("a",)
weights: list[float] = []
flag = False
limit: int | None = None
anything = None
source: Path | str | None = None
directory = Path("here")
"""
DECLARATIONS = parameters.parse_declarations(
    {"cells": [{"source": PARAMETERS_CELL, "metadata": {"tags": ["parameters"]}}]}
)


def inject_value(name, text):
    namespace = {}
    exec(
        parameters.format_assignments({name: DECLARATIONS[name].parse(text)}, DECLARATIONS),
        namespace,
    )
    return namespace[name]


def test_parse_declarations_reads_string_with_equals_and_hash_signs():
    label = DECLARATIONS["label"]
    assert (label.default, label.description) == ("a=b # c", "hidden from papermill's inspector")


def test_split_assignments_splits_at_first_equals_sign():
    assert parameters.split_assignments(["label=x=y"]) == {"label": "x=y"}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("rate", "1e-5", 1e-5),
        ("rate", "2", 2.0),
        ("rate", "inf", math.inf),
        ("count", "1e3", 1000),
        ("label", "007", "007"),
        ("label", "none", "none"),
        ("ranks", "4,5", [4, 5]),
        ("ranks", "[4]", [4]),
        ("names", "01, b c", ("01", "b c")),
        ("names", '["x,y"]', ("x,y",)),
        ("weights", "1,1e-5", [1.0, 1e-5]),
        ("flag", "TRUE", True),
        ("limit", "7", 7),
        ("limit", "None", None),
        ("anything", "1e-5", 1e-5),
        ("anything", "word", "word"),
        ("anything", "1.10", "1.10"),
        ("anything", "1e5", "1e5"),
        ("anything", "1_000", "1_000"),
        ("anything", "1,2", "1,2"),
        ("anything", "12", 12),
        ("anything", "[1.10]", [1.1]),
    ],
)
def test_parse_converts_text_to_declared_type(name, text, expected):
    assert repr(inject_value(name, text)) == repr(expected)


def test_parse_resolves_paths_against_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert inject_value("source", "a.csv") == str(tmp_path.resolve() / "a.csv")
    assert inject_value("directory", "sub") == Path(tmp_path.resolve(), "sub")


@given(st.text())
def test_injected_string_round_trips(text):
    assert inject_value("label", text) == text


@pytest.mark.parametrize(
    ("name", "text"), [("count", "2.5"), ("ranks", "2,x"), ("ranks", "[2.5]"), ("flag", "maybe")]
)
def test_parse_rejects_text_of_wrong_type(name, text):
    with pytest.raises(QlabError, match=f"The parameter {name} takes"):
        DECLARATIONS[name].parse(text)


@pytest.mark.parametrize(
    ("name", "assigned_value", "expected"),
    [
        ("names", "rocket launch, judge", ("rocket launch", "judge")),
        ("ranks", 3, [3]),
        ("weights", None, []),
        ("flag", "false", False),
        ("label", 2024, "2024"),
        ("label", len, len),
        ("rate", 2, 2),
        ("source", "", None),
        ("source", "a.csv", "a.csv"),
    ],
)
def test_coerce_converts_assigned_value_like_parse(name, assigned_value, expected):
    assert repr(DECLARATIONS[name].coerce(assigned_value)) == repr(expected)
