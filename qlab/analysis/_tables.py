"""Order effects in a user's survey, and HSM models beside classical ones."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from qlab import hsm, stats
from qlab._utils.errors import QlabError, check_choice
from qlab._utils.estimators import Baselines, merge_baselines
from qlab._utils.formatting import join_words
from qlab.analysis._inputs import make_example_notice
from qlab.data._formats import Source
from qlab.data._table import ReadOptions, as_list
from qlab.evidence import sentences
from qlab.evidence._analysis import Analysis, record_call
from qlab.evidence._comparison import Comparison
from qlab.evidence._outputs import (
    FigureOutput,
    Metrics,
    Output,
    Sentence,
    TableOutput,
    make_notices,
)
from qlab.hsm import _findings, _projectors, plots
from qlab.hsm._ballots import Forms
from qlab.hsm._comparison import (
    FOLD_COUNT,
    FitOptions,
    build_default_fits,
    cross_validate_models,
    fit_and_validate,
    make_model_table,
)
from qlab.hsm._power import DEFAULT_ORDERS, DEFAULT_SIZES
from qlab.hsm.baselines import CARRY_OVER, JOINT, MODELS

PREVIEW_ROW_COUNT = 8


@record_call("09_your_tables")
def analyze_tables(
    data: Source | hsm.Tables | Mapping[str, hsm.Tables] | None = None,
    *,
    variables: Sequence[str] = (),
    order: str | None = None,
    forms: Forms | None = None,
    count: str | None = None,
    weight: str | None = None,
    by: str | None = None,
    group: str | None = None,
    compatible: str | Sequence[Sequence[str]] | None = None,
    dimension: int | None = None,
    effort: float = 1.0,
    refits: int | None = None,
    question: str | None = None,
    answers: Sequence[str] = (),
    after: Sequence[str] = (),
    plan: Sequence[str] = (),
    plan_levels: int = 2,
    plan_shift: float = 10.0,
    plan_sizes: Sequence[int] = DEFAULT_SIZES,
    plan_runs: int = 30,
    candidate: Any = None,
    baselines: Baselines = None,
    seed: int = 0,
    **read_options: Unpack[ReadOptions],
) -> Analysis:
    """Test a survey for order effects, and compare an HSM model with classical models.

    Parameters
    ----------
    data : path, DataFrame, Tables or mapping of Tables, optional
        Counts or respondents, with a column for each question. By default the Clinton–Gore poll.
    variables : sequence of str, default=()
        The questions. By default the columns that the orders name.
    order, count, weight : str, optional
        The columns of orders or forms, of counts and of survey weights. By default detected.
    forms : str or mapping, optional
        What each form asked, such as "1=A>B;2=B>A".
    by : str, optional
        A column of groups, which are analysed separately.
    group : str, optional
        The group that is reported in detail. By default the first.
    compatible : str or sequence of sequences, optional
        Groups of compatible questions, as "A+D;B+C", or "-" for no pair. By default searched.
    dimension : int, optional
        The dimension of the whole space. By default grown from the minimum.
    effort : float, default=1.0
        Multiplies the limit on the work of the search.
    refits : int, optional
        The number of bootstrap refits. By default 39 to 999, by their cost.
    question : str, optional
        The question of a planned contrast.
    answers, after : sequence of str, default=()
        The answers that the planned contrast pools, and the questions that come before.
    plan : sequence of str, default=()
        The orders of a future study, for `hsm.estimate_power`. Without ``data``, "A>B" and "B>A".
    plan_levels, plan_shift, plan_sizes, plan_runs
        See `hsm.estimate_power`.
    candidate : callable, optional
        Replaces the HSM model as the model under test; see `hsm.compare`.
    baselines : mapping, optional
        Further models by name, in the same form. None removes a built-in one.
    seed : int, default=0
        The seed of the starting points, the folds and the bootstrap.
    **read_options
        How to read the file; see `qlab.data.ReadOptions`.

    Returns
    -------
    Analysis
        Its ``model`` is the `hsm.Fit`, and ``apply_to`` returns that model's probability of each
        cell of new tables.

    Examples
    --------
    >>> import qlab
    >>> analysis = qlab.analyze_tables(qlab.hsm.load("gingrich-dole"), refits=19)
    >>> analysis.summary
    'No effect of order or context is found in these answers, so they need no HSM model.'
    """
    read_source = partial(
        hsm.read_tables,
        variables=variables,
        order=order,
        forms=forms,
        count=count,
        weight=weight,
        **read_options,
    )
    source = hsm.load("clinton-gore") if data is None else data
    loaded: Any = source if isinstance(source, hsm.Tables | Mapping) else read_source(source, by=by)
    tables = loaded
    if isinstance(loaded, Mapping):
        group = next(iter(loaded)) if group is None else group
        check_choice("group", group, loaded)
        tables = loaded[group]
    elif group is not None:
        raise QlabError(f"group={group!r} requires groups. Set by to the column that holds them.")
    shifts = [*_describe_shifts(tables, tests := hsm.diagnose(tables, seed))]
    if question or answers or after:
        shifts += _describe_contrast(tables, question, as_list(answers), as_list(after))

    options = FitOptions(
        dimension=dimension, effort=effort, compatible=_parse_compatible(compatible)
    )
    fit = hsm.fit(tables, seed=seed, **options)
    comparison = cross_validate_models(
        tables, build_default_fits(fit, seed), seed, candidate=candidate, baselines=baselines
    )
    bootstrap, models = fit.bootstrap(refits, seed), make_model_table(comparison)
    verdict: list[Output] = [*make_notices(tests, comparison)]
    if group is not None:
        verdict += _describe_groups(hsm.diagnose(loaded, seed), len(loaded), group)
        models = hsm.compare(loaded, seed=seed, candidate=candidate, baselines=baselines, **options)
    if candidate is None:
        summary = _findings.format_summary(tests, bootstrap, comparison, group)
        verdict.append(Sentence(_findings.format_conclusion(tests, bootstrap, comparison), "lead"))
    else:
        summary = sentences.format_verdict(comparison, comparison.candidate)
        verdict.append(Sentence(sentences.format_gains(comparison), "lead"))

    diagnostics = pd.concat([tests[:1], tests[1:].sort_values("p_adjusted")], ignore_index=True)
    sections: dict[str, Sequence[Output]] = {
        "data": [*([make_example_notice()] if data is None else []), *_describe_tables(tables)],
        "verdict": verdict,
        "shifts": shifts,
        "diagnostics": [TableOutput("diagnostics", diagnostics)],
        "models": [*_describe_models(bootstrap, comparison, models)],
        "fit": [*_describe_fit(bootstrap, comparison, merge_baselines(MODELS, baselines))],
        "transitions": [TableOutput("transitions", _make_transition_table(fit), row_count=12)],
        "power": [],
    }
    methods_text = _write_methods(bootstrap, comparison)
    if plan or data is None:
        power = hsm.estimate_power(
            plan or DEFAULT_ORDERS,
            plan_levels=plan_levels,
            plan_shift=plan_shift,
            plan_sizes=plan_sizes,
            plan_runs=plan_runs,
            baselines=baselines,
            seed=seed,
        )
        sections["power"] = power.sections["power"]
    return Analysis(
        summary, methods_text, sections, comparison, fit, partial(_predict_cells, fit, read_source)
    )


def _parse_compatible(compatible: Any) -> Any:
    """Convert "A+D;B+C" to lists of names, and "-" to an empty list."""
    if not isinstance(compatible, str):
        return compatible
    frames = [] if compatible.strip() == "-" else compatible.split(";")
    return [[name.strip() for name in frame.split("+")] for frame in frames]


def _predict_cells(fit: hsm.Fit, read_source: Callable[[Any], Any], source: Any) -> pd.DataFrame:
    """Return the cells of new tables, with the fitted model's probability of each."""
    tables = source if isinstance(source, hsm.Tables) else read_source(source)
    for name, levels in tables.levels.items():
        check_choice("variable", name, fit.tables.variables)
        for level in levels:
            check_choice(f"level of {name}", level, fit.tables.levels[name])
    predictions = pd.concat(
        fit.predict(order).assign(order=">".join(order)) for order in tables.orders
    )
    return tables.to_frame().merge(
        predictions.fillna(dict.fromkeys(tables.variables, "")), how="left"
    )


def _describe_tables(tables: hsm.Tables) -> Iterator[Output]:
    yield from make_notices(tables)
    questions = join_words(
        f"{name} ({len(levels)} levels)" for name, levels in tables.levels.items()
    )
    is_weighted = tables.weights is not None
    effective_size = f" (effective size {tables.counts.sum():,.0f})" if is_weighted else ""
    yield Sentence(
        f"{tables.name}: {len(tables.orders):,} table(s) with {len(tables.counts):,} cells and"
        f" {tables.respondents:,.0f} respondents{effective_size}, on {questions}."
    )
    caption = "As they were read." + " Weighted counts sum to Kish's effective size." * is_weighted
    yield TableOutput("counts", tables.to_frame(), caption, PREVIEW_ROW_COUNT)


def _describe_groups(tests: pd.DataFrame, group_count: int, group: str) -> Iterator[Output]:
    is_significant = tests.query("test == 'overall'").dropna(subset="p")["significant"]
    yield Sentence(
        f"{len(is_significant)} of {group_count} groups allow a test. Corrected for their number,"
        f" it finds an effect of order or context in {is_significant.sum()}. The rest of this"
        f" report takes group {group} on its own, without that correction.",
        "lead",
    )
    yield TableOutput("diagnostics_by_group", tests, row_count=0)


def _format_shift(shift: stats.Estimate, question: str | None, answer: str, after: str) -> str:
    shift_text = f"{'+' if shift.value > 0 else ''}{shift.describe(1, 'points')}"
    return (
        f"when {question} comes after {after}, the share answering “{answer}” changes by"
        f" {shift_text}."
    )


def _describe_shifts(tables: hsm.Tables, tests: pd.DataFrame) -> Iterator[Output]:
    shifts = hsm.shifts(tables).sort_values(
        "points", key=abs, ascending=False, kind="stable", ignore_index=True
    )
    caption = "The intervals are not corrected for their number: one in twenty misses by chance."
    yield TableOutput("shifts", shifts, caption)
    if len(shifts) and tests.loc[0, "significant"]:
        row = shifts.iloc[0]
        text = _format_shift(
            stats.Estimate(*row[["points", "low", "high"]]), *row[["question", "answer", "after"]]
        )
        yield Sentence(
            f"The largest of {len(shifts)} shift(s), not corrected for that choice: {text}",
            "finding",
        )


def _describe_contrast(
    tables: hsm.Tables, question: Any, answers: list[str], after: list[str]
) -> Iterator[Output]:
    shift = hsm.contrast(tables, question, answers, after)
    text = _format_shift(shift, question, " or ".join(map(str, answers)), join_words(after))
    yield Sentence(
        f"The planned contrast, which stands apart from the overall test: {text}", "finding"
    )
    yield TableOutput("contrast", pd.DataFrame([shift]).rename(columns={"value": "points"}))


def _describe_models(
    bootstrap: hsm.Bootstrap, comparison: Comparison, models: pd.DataFrame
) -> Iterator[Output]:
    fit = bootstrap.fit
    yield Sentence(str(fit), "finding")
    if not fit.space.is_classical:
        yield Sentence(
            f"With {len(bootstrap.g2):,} refits, the bootstrap test of fit gives p ="
            f" {bootstrap.p:.3f}."
        )
    if fit.is_sparse:
        yield Sentence(
            "The tables are sparse. Do not trust the models' χ² p-values below, and expect small"
            " models to predict better than a whole joint distribution even if the order does not"
            " matter."
        )
    if fit.tables.weights is not None:
        yield Sentence(
            f"For p, AIC and BIC, the weights divide G² by {fit.tables.design_effect:.2f}."
        )
    yield FigureOutput(
        "models", partial(plots.plot_models, comparison), is_headline=True, alias="comparison"
    )
    yield Metrics({"G2": fit.g2, "df": fit.df, "dimension": fit.dimension})
    yield TableOutput("models", models)
    if len(fit.search):
        yield TableOutput("search", fit.search, "The HSM models that were tried, best first.", 6)


def _describe_fit(
    bootstrap: hsm.Bootstrap, comparison: Comparison, baselines: dict[str, Any]
) -> Iterator[Output]:
    fit = bootstrap.fit
    classical = {
        name: fit_and_validate(name, baselines[name], fit.tables).probabilities
        for name in (JOINT, CARRY_OVER)
        if name in comparison.methods
    }
    caption = "Labels follow the order asked. At most nine tables are shown: the worst fitted."
    yield FigureOutput("fitted_tables", partial(plots.plot_fitted_tables, fit, classical), caption)
    caption = "If the HSM model is right, about 95 % or more of its cells lie between the lines."
    yield FigureOutput("residuals", partial(plots.plot_residuals, fit), caption)
    resamples = [
        _projectors.compute_probabilities(fit.design, refit.point)
        for refit in bootstrap.optimization_results
    ]
    low, high = np.quantile(resamples, [0.025, 0.975], axis=0)
    cells = fit.residuals().assign(probability=fit.probabilities, low=low, high=high)
    caption = "low and high are 95 % bootstrap limits of the fitted probability."
    yield TableOutput("fitted", cells, caption, PREVIEW_ROW_COUNT)


def _make_transition_table(fit: hsm.Fit) -> pd.DataFrame:
    rows = [
        (
            first,
            first_answer,
            second,
            second_answer,
            probability if is_identified else np.nan,
            is_identified,
        )
        for first, second in itertools.permutations(fit.tables.variables, 2)
        for first_answer, second_answer, probability, is_identified, _ in fit.transitions(
            first, second
        ).to_numpy()
    ]
    return pd.DataFrame(
        rows,
        columns=["first", "first_answer", "second", "second_answer", "probability", "identified"],
    )


def _write_methods(bootstrap: hsm.Bootstrap, comparison: Comparison) -> str:
    fit, tables = bootstrap.fit, bootstrap.fit.tables
    weighting = (
        ""
        if tables.weights is None
        else " Survey weights were allowed for as by Rao & Scott (1984)."
    )
    return (
        f"The answers of {tables.respondents:,.0f} respondents in {tables.name} to"
        f" {len(tables.variables)} question(s) formed {len(tables.orders):,} contingency table(s)."
        " Effects of order and context were tested by likelihood ratios at the 5 % level, with"
        f" Holm's correction within each kind of follow-up test.{weighting} The model"
        f" “{fit.name}” (Busemeyer & Wang, arXiv:1704.04623) was fitted by maximum likelihood, with"
        f" {len(bootstrap.g2):,} parametric bootstrap refits. The model under test,"
        f" “{comparison.candidate}”, was compared by its log-likelihood in {FOLD_COUNT}-fold"
        " cross-validation, with paired 95 % intervals, with these baselines:"
        f" {'; '.join(comparison.baselines) or 'none'}."
    )
