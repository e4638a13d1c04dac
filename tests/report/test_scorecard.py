import re
from dataclasses import replace
from pathlib import Path

import pytest

from qlab import claims, report
from qlab._utils import run_metadata
from qlab.data import write_csv
from qlab.report import _display, scorecard
from qlab.stats import Estimate

STORED_METADATA = run_metadata.RunMetadata.load(
    Path(__file__).parents[1] / "runner" / "format_1.json"
)


def test_find_latest_runs_returns_newest_finished_run_with_its_claims(tmp_path):
    expected_claims = [
        claims.Claim("A paper", "A size", 22, claims.about(22, 1), Estimate(23, 22, 24), unit="%"),
        claims.Claim(
            "A paper", "A gain", 0, claims.above(0), Estimate.from_exact_value(0), "other data"
        ),
        claims.Claim("A paper", "Not tried", 1, (0, 2), None),
    ]
    for name, day, status in (("old", 1, "done"), ("new", 2, "done"), ("failed", 3, "failed")):
        replace(STORED_METADATA, started=f"2030-01-0{day}T00:00:00+00:00", status=status).save(
            tmp_path / name
        )
        write_csv(claims.to_frame(expected_claims), tmp_path / name / "claims.csv")
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged" / "run.json").write_text("{")
    (directory,) = scorecard.find_latest_runs(tmp_path)
    assert directory.name == "new"
    assert [
        (claim.verdict, claim.unit, claim.holds) for claim in scorecard.read_claims(directory)
    ] == [(claim.verdict, claim.unit, claim.holds) for claim in expected_claims]


def test_published_scorecard_matches_reports_readme():
    page = (Path(__file__).parents[2] / "reports" / "README.md").read_text()
    for entry in scorecard.load_published().values():
        assert entry["answer"] in page
        assert all(f"| {claim.claim} | {claim.verdict} |" in page for claim in entry["claims"])


@pytest.fixture
def displayed_texts(monkeypatch):
    texts = []
    monkeypatch.setattr(
        _display, "display_bundle", lambda bundle, **_: texts.append(bundle["text/plain"])
    )
    return texts


def test_claims_shows_published_verdict_of_reduced_claim(displayed_texts):
    entry = scorecard.load_published()["06_qgcn"]
    report.claims([replace(entry["claims"][0], measured=Estimate(5, 4, 6), reduced=True)])
    assert re.search(f"inconclusive +{entry['claims'][0].verdict} ", displayed_texts[1])


def test_no_answer_shows_reason_and_published_answer(displayed_texts):
    entry = scorecard.load_published()["06_qgcn"]
    report.no_answer("qgcn", "is short")
    assert displayed_texts[-1].startswith("This run is short, so it draws no conclusion.")
    assert displayed_texts[-1].endswith(f"published full-size run found: {entry['answer']}")
