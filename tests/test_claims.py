from dataclasses import replace

import pytest

from qlab import claims
from qlab.report import scorecard
from qlab.stats import Estimate


@pytest.mark.parametrize(
    ("holds", "measured", "verdict"),
    [
        (claims.about(22, 1), Estimate(23, 22, 24.7), "reproduced"),
        (claims.about(22, 1), Estimate(23, 22, 24.8), "inconclusive"),
        (claims.about(22, 1), Estimate(10, 1, 19.2), "not reproduced"),
        (claims.about(22, 1), Estimate(22, float("nan"), float("nan")), "inconclusive"),
        (claims.about(22, 1), None, "not run"),
        (claims.above(0), Estimate(1, 0.1, 2), "reproduced"),
        (claims.above(0), Estimate(1, -0.1, 2), "inconclusive"),
        (claims.above(0), Estimate.from_exact_value(0), "not reproduced"),
    ],
)
def test_verdict_compares_the_interval_with_the_claimed_range(holds, measured, verdict):
    claim = claims.Claim("A paper", "A statement", 22, holds, measured)
    table = claims.to_frame([claim])
    assert " ".join(table.columns[:8]) == "source claim published measured low high basis verdict"
    assert table["verdict"].tolist() == [verdict]
    assert claims.format_verdict_counts([claim, claim]) == f"Published claims checked: 2 {verdict}."


@pytest.mark.parametrize(
    ("holds", "expected_range"), [(claims.above(0), "> 0"), (claims.below(0), "< 0")]
)
@pytest.mark.parametrize("value", [-1, 0, 1])
def test_claim_without_a_published_value_round_trips_through_csv(
    tmp_path, holds, expected_range, value
):
    claim = claims.Claim(
        "Mine", "A statement", holds=holds, measured=Estimate.from_exact_value(value)
    )
    claims.to_frame([claim]).to_csv(tmp_path / "claims.csv")
    (loaded_claim,) = scorecard.read_claims(tmp_path)
    assert (loaded_claim.published, loaded_claim.verdict) == (None, claim.verdict)
    assert claims.to_display_frame([loaded_claim]).loc[0, ["published", "holds for"]].tolist() == [
        "",
        expected_range,
    ]
    assert claims.format_verdict_counts([loaded_claim]).startswith("Claims checked")


@pytest.mark.parametrize(
    ("measured", "verdict", "needed"),
    [
        (Estimate(0, -0.4, 0.4), "not reproduced", None),
        (Estimate(0.2, 0.1, 0.3), "reproduced", None),
        (Estimate(0, -1, 1), "inconclusive", 80),
        (Estimate(1, -2, 4), "inconclusive", 180),
    ],
)
def test_verdict_and_needed_sample_use_the_smallest_effect_of_interest(measured, verdict, needed):
    claim = claims.Claim("A paper", "A gain", 0, measured=measured, smallest=0.5, sample=20)
    assert (claim.verdict, claim.needed) == (verdict, needed)
    assert claims.from_frame(claims.to_frame([claim])) == [claim]
    reduced_claim = replace(claim, reduced=True)
    assert (reduced_claim.verdict, reduced_claim.needed) == ("inconclusive", None)
    assert claims.from_frame(claims.to_frame([reduced_claim])) == [reduced_claim]


def test_from_frame_accepts_a_table_without_the_optional_columns():
    claim = claims.Claim("A paper", "A size", 22, (20, 24), Estimate(23, 22, 24), unit="%")
    assert claims.from_frame(claims.to_frame([claim]).loc[:, :"holds_to"]) == [claim]
