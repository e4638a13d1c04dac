import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlab import QlabError
from qlab.widgets._axis_syntax import label_values, parse_axis


@pytest.mark.parametrize(
    ("text", "initial_values", "expected"),
    [
        ("1, 2 to 6 by 2, 2", [0], [1, 2, 4, 6]),
        ("0..0.3 by 0.1", [0.5], [0.0, 0.1, 0.2, 0.3]),
        ("0.1 to 0.3", [0.5], [0.1, 0.2, 0.3]),
        ("1 to 3, 1e-5, inf", [0.5], [1.0, 2.0, 3.0, 1e-5, np.inf]),
        ("3 to 1, None", [0], [3, 2, 1, None]),
        ("tf-idf, up to 1, 007, it's, 5", ["raw"], ["tf-idf", "up to 1", "007", "it's", "5"]),
        ("l1, None, 'None'", ["l2", None], ["l1", None, "None"]),
        ("sqrt, 0.5", ["log2", 3], ["sqrt", 0.5]),
        ("(1, 2), (3,), [4]", [(9, 9)], [(1, 2), (3,), [4]]),
        ("min, total", [min], [min, sum]),
    ],
)
def test_parse_axis_reads_lists_ranges_and_names(text, initial_values, expected):
    actual = parse_axis("x", text, label_values(initial_values), {"total": sum, "l1": 0})
    assert repr(list(actual.values())) == repr(expected)


@given(
    st.lists(st.none() | st.integers() | st.floats() | st.text() | st.tuples(st.text()), min_size=1)
)
def test_parse_axis_round_trips_the_initial_labels(values):
    axis = label_values([*values, lambda: 1, lambda: 2, np.ones(2)])
    assert parse_axis("x", ", ".join(axis), axis, {}) == axis
    assert {*map(repr, values)} <= {*map(repr, axis.values())}


@pytest.mark.parametrize("text", ["", "one", "1 to 5 by 0", "1 to 1e99", "print(1)"])
def test_parse_axis_rejects_invalid_text(text):
    with pytest.raises(QlabError, match="x needs"):
        parse_axis("x", text, {"0": 0}, {})
