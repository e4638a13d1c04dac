"""Published claims, compared with measurements by a single verdict rule."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import pandas as pd

from qlab._utils.errors import check_choice
from qlab._utils.formatting import format_number, format_numbers
from qlab.stats import Estimate

__all__ = [
    "Claim",
    "about",
    "above",
    "below",
    "format_rules",
    "format_verdict_counts",
    "from_frame",
    "to_display_frame",
    "to_frame",
    "within",
]

Basis = Literal["same setup", "other data", "reconstruction"]
Verdict = Literal["reproduced", "not reproduced", "inconclusive", "not run"]

VERDICT_RULE = (
    "Each claim names the range of values for which it holds. It is reproduced if the 95 % "
    "interval of the measurement lies inside that range, not reproduced if the interval lies "
    "outside it, and inconclusive otherwise."
)
MIN_EFFECT_RULE = (
    "A claim of a gain is also not reproduced if the interval reaches zero and stays below the "
    "smallest effect of interest."
)
REDUCED_RULE = "A measurement at reduced size decides nothing."
CAVEATS: dict[Basis, str] = {
    "other data": "A result on other data neither confirms nor refutes the authors' own.",
    "reconstruction": "A reconstruction fills in what the source leaves open, so it tests our "
    "reading of the source and not the authors' own program.",
}
COLUMNS = ["source", "claim", "published", "measured", "low", "high", "basis", "verdict"]
EXTRA_COLUMNS = ["unit", "holds_from", "holds_to", "smallest", "sample", "needed", "reduced"]


@dataclass(frozen=True)
class Claim:
    """A testable statement, published or your own, with its measurement.

    Attributes
    ----------
    source : str
        The publication that makes the claim.
    claim : str
        The statement.
    published : float, optional
        The published value. For "more than x", x.
    holds : tuple of (float, float)
        The range of true values for which the claim is correct; see `about`, `within`, `above`
        and `below`. By default all positive values.
    measured : Estimate, optional
        The measurement, or None if the experiment was not run.
    basis : {"same setup", "other data", "reconstruction"}, default="same setup"
        How closely the experiment follows the published one.
    unit : str, default=""
        The unit of all values.
    smallest : float, optional
        For a claim that something is positive, the smallest effect of interest.
    sample : int, optional
        The number of independent cases, such as splits, that were measured.
    reduced : bool, default=False
        Whether the experiment ran at reduced size, which makes it inconclusive.
    """

    source: str
    claim: str
    published: float | None = None
    holds: tuple[float, float] = (math.ulp(0), math.inf)
    measured: Estimate | None = None
    basis: Basis = "same setup"
    unit: str = ""
    smallest: float | None = None
    sample: int | None = None
    reduced: bool = False

    def __post_init__(self) -> None:
        check_choice("basis", self.basis, get_args(Basis))

    @property
    def verdict(self) -> Verdict:
        """The verdict: "reproduced", "not reproduced", "inconclusive" or "not run".

        A claim is reproduced if the interval of ``measured`` lies inside ``holds``. Otherwise it is
        not reproduced if the interval lies outside ``holds`` or below ``smallest``.
        """
        if self.measured is None:
            return "not run"
        if self.reduced:
            return "inconclusive"
        if self.holds[0] <= self.measured.low and self.measured.high <= self.holds[1]:
            return "reproduced"
        if self.measured.high < self._min_relevant_value or self.measured.low > self.holds[1]:
            return "not reproduced"
        return "inconclusive"

    @property
    def needed(self) -> float | None:
        """The sample size that would decide an inconclusive claim, at the same point estimate.

        An interval's width is proportional to 1/√n. The result has two significant digits.
        """
        estimate = self.measured
        if not (estimate and self.sample) or self.reduced or self.verdict != "inconclusive":
            return None
        inner_margin = min(estimate.value - self.holds[0], self.holds[1] - estimate.value)
        margin = max(
            inner_margin, self._min_relevant_value - estimate.value, estimate.value - self.holds[1]
        )
        half_width = (estimate.high - estimate.low) / 2
        if not 0 < half_width < 1e6 * margin:
            return math.inf
        sample_size = max(self.sample * (half_width / margin) ** 2, self.sample + 1)
        rounding_step = 10 ** max(math.floor(math.log10(sample_size)) - 1, 0)
        return float(math.ceil(sample_size / rounding_step) * rounding_step)

    @property
    def _min_relevant_value(self) -> float:
        return self.holds[0] if self.smallest is None else max(self.holds[0], self.smallest)


def about(published: float, last_digit: float) -> tuple[float, float]:
    """Return the default range of a published value: ± 10 %, plus its rounding error.

    Parameters
    ----------
    published : float
        The published value.
    last_digit : float
        The unit of its last digit, such as 0.01 for 0.25.

    Returns
    -------
    tuple of (float, float)
        The range, for ``Claim.holds``.
    """
    tolerance = abs(published) / 10 + last_digit / 2
    return within(published, tolerance)


def within(published: float, tolerance: float) -> tuple[float, float]:
    """Return the range ``published`` ± ``tolerance``.

    Parameters
    ----------
    published : float
        The published value.
    tolerance : float
        The half-width of the range.

    Returns
    -------
    tuple of (float, float)
        The range, for ``Claim.holds``.
    """
    return round(published - tolerance, 12), round(published + tolerance, 12)


def above(threshold: float) -> tuple[float, float]:
    """Return the range of a claim that a value exceeds ``threshold``.

    Parameters
    ----------
    threshold : float
        The exclusive lower limit.

    Returns
    -------
    tuple of (float, float)
        The range, for ``Claim.holds``.
    """
    return math.nextafter(threshold, math.inf), math.inf


def below(threshold: float) -> tuple[float, float]:
    """Return the range of a claim that a value is less than ``threshold``.

    Parameters
    ----------
    threshold : float
        The exclusive upper limit.

    Returns
    -------
    tuple of (float, float)
        The range, for ``Claim.holds``.
    """
    return -math.inf, math.nextafter(threshold, -math.inf)


def to_frame(claims: Iterable[Claim]) -> pd.DataFrame:
    """Convert claims to a table, as stored in claims.csv.

    Parameters
    ----------
    claims : iterable of Claim
        The claims.

    Returns
    -------
    DataFrame
        One row per claim, with the columns source, claim, published, measured, low, high,
        basis, verdict, unit, holds_from, holds_to, smallest, sample, needed and reduced.
    """
    rows = []
    for claim in claims:
        estimate = claim.measured or Estimate.from_exact_value(math.nan)
        statement_fields = (claim.source, claim.claim, claim.published)
        result_fields = (
            estimate.value,
            estimate.low,
            estimate.high,
            claim.basis,
            claim.verdict,
            claim.unit,
        )
        sample_fields = (claim.smallest, claim.sample, claim.needed, claim.reduced)
        rows.append(
            (
                *statement_fields,
                *result_fields,
                *(round(bound, 12) for bound in claim.holds),
                *sample_fields,
            )
        )
    return pd.DataFrame(rows, columns=[*COLUMNS, *EXTRA_COLUMNS])


def from_frame(table: pd.DataFrame) -> list[Claim]:
    """Convert a table from `to_frame` back to claims.

    Parameters
    ----------
    table : DataFrame
        One row per claim. The columns after holds_to are optional.

    Returns
    -------
    list of Claim
        The claims, in the order of the rows.
    """
    claims, full_table = [], table.reindex(columns=[*COLUMNS, *EXTRA_COLUMNS]).astype(object)
    for row in full_table.where(full_table.notna(), None).itertuples():
        holds = row.holds_from, row.holds_to
        if math.isinf(row.holds_to) != math.isinf(row.holds_from):
            holds = above(row.holds_from) if math.isinf(row.holds_to) else below(row.holds_to)
        values = (
            math.nan if value is None else value for value in (row.measured, row.low, row.high)
        )
        estimate = None if row.verdict == "not run" else Estimate(*values)
        extra_fields = (
            row.unit or "",
            row.smallest,
            row.sample and int(row.sample),
            bool(row.reduced),
        )
        claims.append(
            Claim(row.source, row.claim, row.published, holds, estimate, row.basis, *extra_fields)
        )
    return claims


def format_verdict_counts(claims: Sequence[Claim]) -> str:
    """Format the number of claims with each verdict.

    Parameters
    ----------
    claims : sequence of Claim
        The claims.

    Returns
    -------
    str
        A sentence such as "Published claims checked: 2 reproduced."
    """
    verdicts = [claim.verdict for claim in claims]
    counts = [
        f"{verdicts.count(verdict)} {verdict}"
        for verdict in get_args(Verdict)
        if verdict in verdicts
    ]
    subject = "Claims" if any(claim.published is None for claim in claims) else "Published claims"
    return f"{subject} checked: {', '.join(counts) or 'none'}."


def format_rules(claims: Sequence[Claim]) -> str:
    """Describe how the claims are judged.

    Parameters
    ----------
    claims : sequence of Claim
        The claims.

    Returns
    -------
    str
        A paragraph with their sources, and the rules and caveats that apply to them.
    """
    sources = "; ".join(dict.fromkeys(claim.source for claim in claims))
    caveats = [CAVEATS[basis] for basis in CAVEATS if any(claim.basis == basis for claim in claims)]
    rules = [VERDICT_RULE, *[MIN_EFFECT_RULE] * any(claim.smallest for claim in claims)]
    rules += [REDUCED_RULE] * any(claim.reduced for claim in claims)
    return " ".join([f"Claims of {sources}.", *rules, *caveats])


def to_display_frame(claims: Iterable[Claim]) -> pd.DataFrame:
    """Convert claims to a table of formatted text, for display.

    Parameters
    ----------
    claims : iterable of Claim
        The claims.

    Returns
    -------
    DataFrame
        One row per claim, with the verdict in the second column. The column "would need" is
        omitted if it is empty.
    """
    table = pd.DataFrame([_format_display_row(claim) for claim in claims])
    return (
        table.drop(columns="would need") if len(table) and not any(table["would need"]) else table
    )


def _format_display_row(claim: Claim) -> dict[str, str]:
    def format_value(value: float) -> str:
        return f"{format_number(round(float(value), 14))} {claim.unit}".strip()

    low, high = format_numbers(round(float(bound), 12) for bound in claim.holds)
    operator = "> " if math.isinf(claim.holds[1]) else "< " if math.isinf(claim.holds[0]) else ""
    holds = {"> ": f"> {low}", "< ": f"< {high}"}.get(operator, f"{low} to {high}")
    estimate, needed = claim.measured, claim.needed
    requirement = "the full size" if claim.reduced and estimate else ""
    if needed:
        requirement = f"a sample of {needed:,.0f}" if needed < math.inf else "an unknown sample"
        requirement += f", not {claim.sample:,}"
    return {
        "claim": claim.claim,
        "verdict": claim.verdict,
        "published": "" if claim.published is None else operator + format_value(claim.published),
        "holds for": holds + (f"; of interest from {claim.smallest:g}" if claim.smallest else ""),
        "measured": format_value(estimate.value) if estimate else "",
        "95 % interval": " to ".join(format_numbers([estimate.low, estimate.high]))
        if estimate and estimate.low != estimate.high
        else "",
        "basis": claim.basis,
        "would need": requirement,
    }
