import re
from dataclasses import replace
from pathlib import Path

import pytest

from qlab._runner import index, notebook_registry
from qlab._utils import run_metadata

STORED_METADATA = run_metadata.RunMetadata.load(Path(__file__).with_name("format_1.json"))


def render_index(directory, *run_fields):
    for number, fields in enumerate(run_fields):
        replace(STORED_METADATA, **{"batch": "b", "findings": [], **fields}).save(
            directory / str(number)
        )
    index.write_index(directory)
    return " ".join((directory / "index.html").read_text().split())


def make_grid_runs(name, values, metric, scores, **common_fields):
    return [
        {"parameters": {name: value, "same": 1}, "given": [], "headline": {metric: score}}
        | common_fields
        for value, score in zip(values, scores, strict=True)
    ]


def test_index_plots_grid_marks_best_run_and_distinguishes_close_scores(tmp_path):
    scores = [1 / 3 + 2e-6, 1 / 3, 1 / 3 + 1e-6]
    text = render_index(
        tmp_path, *make_grid_runs("K", [2, 3, 4], "gap", scores, better={"gap": "lower"})
    )
    assert "3 runs vary K." in text
    assert "The best gap is at <b>K = 3</b>" in text
    assert 'alt="gap against K"' in text
    assert sorted(re.findall(r">(0\.333\d+)", text)) == ["0.333333", "0.333334", "0.333335"]


@pytest.mark.parametrize(("name", "metric"), [("K", "size"), ("seed", "accuracy")])
def test_index_marks_no_best_run_for_unknown_direction_or_seed_grid(tmp_path, name, metric):
    assert "best" not in render_index(tmp_path, *make_grid_runs(name, [1, 2], metric, [0.5, 0.6]))


def test_index_shows_title_answer_notices_and_skipped_notebooks(tmp_path, monkeypatch):
    monkeypatch.setattr(notebook_registry, "find_spec", lambda _name: None)
    fields = {"findings": ["It holds.", "G² = 3"], "notices": ["Other data."]}
    text = render_index(tmp_path, fields, {"notebook": notebook_registry.OVERVIEW})
    assert "SVD: does the paper&#39;s result hold?" in text
    assert ("It holds." in text, "Other data." in text) == (True, True)
    assert "12_graph_classification was skipped.</b> It needs the torch extra" in text


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"parameters": None},
        {"seconds": "x"},
        {"findings": 3},
        {"notices": [None]},
        {"headline": {"error": []}},
        {"status": "unknown"},
        {"notebook": 7},
    ],
)
def test_index_lists_a_run_with_invalid_metadata_as_damaged(tmp_path, invalid_fields):
    page_text = render_index(tmp_path, {"findings": ["The answer."]}, invalid_fields)
    assert "<b>1 is damaged" in page_text
    assert "The answer." in page_text
