"""The sentences of reports, generated from the results that they describe."""

import numpy as np
import pandas as pd

from qlab.evidence import sentences
from qlab.evidence._comparison import Comparison
from qlab.hsm import _comparison
from qlab.hsm._diagnostics import CBD, OVERALL, QQ
from qlab.hsm._model import Bootstrap
from qlab.hsm._tables import ALPHA, compute_p_value
from qlab.hsm.baselines import JOINT


def describe_test(g2: float, df: float, p: float | None = None) -> str:
    """Format a likelihood-ratio test as text.

    Parameters
    ----------
    g2 : float
        The statistic G².
    df : float
        The degrees of freedom.
    p : float, optional
        The p-value. By default that of χ². NaN is omitted.

    Returns
    -------
    str
        Text such as "G² = 10.16 on 3 df, p = 0.017".
    """
    p = compute_p_value(g2, int(df)) if p is None else p
    return f"G² = {g2:,.2f} on {df:,.0f} df{_format_p_value(p)}"


def format_summary(
    diagnostics: pd.DataFrame,
    bootstrap: Bootstrap,
    comparison: Comparison,
    group: str | None = None,
) -> str:
    """Summarise `format_conclusion` without statistics."""
    overall = diagnostics[diagnostics["test"] == OVERALL].iloc[0]
    subject = "these answers" if group is None else f"the answers of group {group}"
    if np.isnan(overall["p"]):
        return f"Whether order matters cannot be told from {subject}: that needs other orders."
    if not overall["significant"]:
        return f"No effect of order or context is found in {subject}, so they need no HSM model."
    verdict = sentences.format_verdict(comparison, "HSM")
    if bootstrap.fit.space.is_classical:
        verdict = "The fitted model is classical, and cannot describe that."
    elif QQ in set(diagnostics.loc[diagnostics["significant"], "test"]):
        verdict = "It does so in a way that no HSM model allows."
    elif comparison.baselines:
        baseline = _comparison.find_decisive_baseline(comparison)
        outcome = sentences.format_outcome(comparison.gain(baseline))
        verdict = f"{verdict[:-1]}: on unseen answers it {outcome} the best classical model."
    return f"Order or context changes {subject}. {verdict}"


def format_conclusion(
    diagnostics: pd.DataFrame, bootstrap: Bootstrap, comparison: Comparison
) -> str:
    """State whether one distribution is rejected, and whether HSM describes the tables."""
    overall = diagnostics[diagnostics["test"] == OVERALL].iloc[0]
    if np.isnan(overall["p"]):
        return (
            "These tables cannot tell an HSM model from a classical one: that needs the same "
            "questions in different orders or contexts."
        )
    if not overall["significant"]:
        return (
            "The overall test finds no effect of order or context"
            f" ({_describe_overall_test(overall)}), so these data give no reason to prefer an HSM"
            " model to one classical distribution. Small effects may have been missed."
        )
    text = (
        "The overall test rejects one distribution for all the tables"
        f" ({_describe_overall_test(overall)})."
    )
    rejected_tests = set(diagnostics.loc[diagnostics["significant"], "test"])
    if CBD in rejected_tests:
        text += " The correlations are contextual, even after allowing for shifted margins."
    if bootstrap.fit.space.is_classical:
        return f"{text} The fitted model is classical, and cannot describe that."
    if QQ in rejected_tests:
        text += " The QQ equality fails, so no HSM model of any dimension is right."
    else:
        text += f" {_describe_goodness_of_fit(bootstrap)}"
    if comparison.baselines:
        decisive_comparison = comparison.between(
            comparison.candidate, _comparison.find_decisive_baseline(comparison)
        )
        text += f" {sentences.verdict(decisive_comparison, 'HSM')}"
    if comparison.verdict == "helps":
        text += (
            " That is the closest of the classical models tried. Beating them does not show that"
            " the answers arise in a quantum way."
        )
    lowest_bic_model = (
        _comparison.make_model_table(comparison).set_index("model")["bic"].round(2).idxmin()
    )
    bic_text = f" BIC, which charges more for each parameter, is lowest for “{lowest_bic_model}”."
    return text if bootstrap.fit.is_sparse else text + bic_text


def _format_p_value(p: float) -> str:
    return "" if np.isnan(p) else ", p < 0.001" if p < 0.001 else f", p = {p:.3f}"


def _describe_overall_test(overall: pd.Series) -> str:
    if overall["variables"] == JOINT:
        return describe_test(overall["statistic"], overall["df"], overall["p"])
    return (
        f"its strongest part is {overall['variables']}{_format_p_value(overall['p'])} after"
        " correction"
    )


def _describe_goodness_of_fit(bootstrap: Bootstrap) -> str:
    fit = bootstrap.fit
    name = f"The model “{fit.name}”"
    if not fit.df:
        return f"{name} has as many parameters as there are free cells, so its fit shows nothing."
    p = bootstrap.p if fit.is_sparse else fit.p
    verb = "fits" if p >= ALPHA else "does not fit"
    test = describe_test(fit.g2, fit.df, p) + ", by bootstrap" * fit.is_sparse
    return f"{name} {verb} them ({test})."
