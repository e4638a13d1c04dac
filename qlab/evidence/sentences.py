"""Sentences generated from comparisons and claims."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from qlab._utils.formatting import join_words
from qlab.claims import Claim
from qlab.evidence._comparison import Comparison
from qlab.stats import Estimate

__all__ = [
    "format_claim_verdicts",
    "format_gains",
    "format_outcome",
    "format_outcomes_by_group",
    "format_score",
    "verdict",
]

_VERDICT_TEMPLATES = {
    "helps": "{} helps here.",
    "does not help": "{} does not help here.",
    "cannot tell": "These data cannot tell whether {} helps.",
}


def format_outcome(gain: Estimate) -> str:
    """Return the verb phrase for a paired gain.

    Parameters
    ----------
    gain : Estimate
        The gain with its interval.

    Returns
    -------
    str
        "beats" or "loses to" if the interval excludes zero, and else "cannot be told from". A NaN
        gain gives "cannot improve on the exact fit of".
    """
    if np.isnan(gain.value):
        return "cannot improve on the exact fit of"
    if gain.low > 0:
        return "beats"
    return "loses to" if gain.high < 0 else "cannot be told from"


def verdict(result: Comparison, subject: str = "the method") -> str:
    """State a comparison's verdict, followed by the gain over each baseline.

    Parameters
    ----------
    result : Comparison
        The comparison.
    subject : str, default="the method"
        What the verdict calls the candidate.

    Returns
    -------
    str
        The verdict sentence and the result of `format_gains`.
    """
    return f"{format_verdict(result, subject)} {format_gains(result)}"


def format_verdict(result: Comparison, subject: str = "the method") -> str:
    """State a comparison's verdict in one sentence, without the gains."""
    text = _VERDICT_TEMPLATES[result.verdict].format(subject)
    return f"{text[0].upper()}{text[1:]}"


def format_gains(result: Comparison) -> str:
    """State the candidate's outcome and gain against each baseline.

    Parameters
    ----------
    result : Comparison
        The comparison.

    Returns
    -------
    str
        A sentence, followed by a caveat if the cases were not held out.
    """
    cases = f"{len(result.scores):,} {result.cases}"
    if not result.baselines:
        return f"No baseline applies to the {cases}."
    clauses = [
        f"{format_outcome(result.gain(baseline))} {baseline}{_format_gain(result, baseline)}"
        for baseline in result.baselines
    ]
    caveat = "" if result.held_out else " Nothing was held out, so the gains have no interval."
    joined = join_words(clauses, serial_comma=len(clauses) > 2)
    return f"In {result.metric} on {cases}, {result.candidate} {joined}.{caveat}"


def format_score(result: Comparison, method: str | None = None) -> str:
    """Format a method's metric with its interval, as part of a sentence.

    Parameters
    ----------
    result : Comparison
        The comparison.
    method : str, optional
        By default the candidate.

    Returns
    -------
    str
        The value and its 95 % interval, in the measure's display unit.
    """
    estimate, unit = result.measure.to_display_unit(result.score(method))
    return estimate.describe(result.measure.digits, unit)


def format_outcomes_by_group(
    results: Mapping[Any, Comparison],
    method: str,
    baseline: str,
    preposition: str = "on",
    baseline_label: str = "",
) -> str:
    """Summarise a method's outcomes against a baseline across several comparisons.

    Parameters
    ----------
    results : mapping of object to Comparison
        The comparisons by key, such as the name of a data set.
    method, baseline : str
        The methods to compare.
    preposition : str, default="on"
        The text before the keys, such as "at K =".
    baseline_label : str, default=""
        The baseline's display name. By default ``baseline``.

    Returns
    -------
    str
        A predicate such as "beats B on X and Y, and loses to it on Z".
    """
    keys_by_phrase = _group_keys(
        (format_outcome(result.gain(baseline, method)), key) for key, result in results.items()
    )
    clauses = [
        f"{verb} {'it' if index else baseline_label or baseline} {preposition} {join_words(keys)}"
        for index, (verb, keys) in enumerate(keys_by_phrase.items())
    ]
    return join_words(clauses, serial_comma=True)


def format_claim_verdicts(claims: Claim | Mapping[Any, Claim], preposition: str = "at") -> str:
    """Summarise the verdict on a claim, or on each of its variants.

    Parameters
    ----------
    claims : Claim or mapping of object to Claim
        One claim, or its variants by key.
    preposition : str, default="at"
        The text before the keys.

    Returns
    -------
    str
        The common verdict, or a phrase such as "reproduced at 2, and not run at 3".
    """
    if isinstance(claims, Claim):
        return claims.verdict
    keys_by_phrase = _group_keys((claim.verdict, key) for key, claim in claims.items())
    if len(keys_by_phrase) == 1:
        return next(iter(keys_by_phrase))
    return join_words(
        (
            f"{claim_verdict} {preposition} {join_words(keys)}"
            for claim_verdict, keys in keys_by_phrase.items()
        ),
        serial_comma=True,
    )


def _format_gain(result: Comparison, baseline: str) -> str:
    gain, unit = result.measure.to_display_unit(result.gain(baseline), is_gain=True)
    if np.isnan(gain.value):
        return ""
    value, low, high = (
        f"{number:+.{result.measure.digits}f}" for number in (gain.value, gain.low, gain.high)
    )
    interval = f", 95 % interval {low} to {high}" if np.isfinite(gain.low) else ""
    return f" ({f'{value} {unit}'.strip()}{interval})".replace("-", "−")


def _group_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for phrase, key in pairs:
        groups.setdefault(phrase, []).append(key)
    return groups
