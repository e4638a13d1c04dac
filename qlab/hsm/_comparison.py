"""Comparison of HSM and classical models by fit, information criteria and cross-validation."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qlab._utils.errors import LimitError, QlabError, check_integer, check_seed, format_items
from qlab._utils.estimators import Baselines, get_candidate_name, merge_baselines
from qlab._utils.notes import get_notes, set_notes
from qlab._utils.progress import track_progress
from qlab.evidence import measures
from qlab.evidence._comparison import Comparison
from qlab.hsm import _projectors, _search, _space
from qlab.hsm._io import TablesLike, as_tables
from qlab.hsm._model import Fit
from qlab.hsm._optimizer import SCREENING_BUDGET, fit_samples
from qlab.hsm._tables import Tables, compute_scores
from qlab.hsm.baselines import MODELS, BaselineFit

FOLD_COUNT = 5
ALTERNATIVE_FIT_EFFORT = 0.2
# Allows for the rounding of a model that computes in float32.
PROBABILITY_TOLERANCE = 1e-5
type Model = Callable[[Tables], tuple[ArrayLike, int]]
# Maps the folds' training tables to their (n_cells,) probabilities.
Predictor = Callable[[list[Tables]], Iterable[np.ndarray]]


class FitOptions(TypedDict, total=False):
    """The keyword parameters of `fit` that `compare` accepts."""

    compatible: Any
    incompatible: Any
    dimension: Any
    spread: Any
    starts: int | None
    effort: float


def compare(
    tables: TablesLike | Mapping[str, Tables],
    fits: Iterable[Fit] | None = None,
    seed: int = 0,
    *,
    candidate: Model | None = None,
    baselines: Baselines = None,
    **fit_options: Unpack[FitOptions],
) -> pd.DataFrame:
    """Compare HSM models with classical models, by fit and by five-fold cross-validation.

    Each fold refits an HSM model from new starts, but keeps its compatibility and dimension.

    Parameters
    ----------
    tables : Tables, path, DataFrame or mapping of str to Tables
        The data. The groups of a mapping are compared separately.
    fits : iterable of Fit, optional
        HSM models of ``tables``; the first is the model under test. By default the result of `fit`,
        a model with all variables incompatible, and the first one's pattern at its minimum
        dimension.
    seed : int, default=0
        The seed of the starts and the folds.
    candidate : callable, optional
        Replaces the first fit as the model under test. It maps `Tables` to the fitted (n_cells,)
        probabilities and the number of parameters.
    baselines : mapping, optional
        Further models by name, in the same form as ``candidate``. None removes a built-in one.
    **fit_options
        Options of `fit`, if ``fits`` is omitted.

    Returns
    -------
    DataFrame
        One row for each ``model``, with ``n_parameters``, ``g2``, ``df``, ``p``, ``aic`` and
        ``bic``. ``held_out`` is the mean log-likelihood per respondent. ``gain`` is its excess over
        the first model's, with a paired 95 % interval from ``low`` to ``high``. Groups add a
        ``group`` column.
    """
    if not isinstance(tables, Mapping):
        return make_model_table(
            cross_validate_models(
                tables, fits, seed, candidate=candidate, baselines=baselines, **fit_options
            )
        )
    if fits is not None:
        raise QlabError(
            f"fits cannot be used with {len(tables)} groups of tables. Pass only the group to which"
            " they were fitted."
        )
    results_by_group = {}
    with track_progress(len(tables), "Groups") as advance:
        for group, group_tables in tables.items():
            results_by_group[group] = compare(
                group_tables, seed=seed, candidate=candidate, baselines=baselines, **fit_options
            )
            advance(1)
    table = pd.concat(results_by_group, names=["group"]).reset_index("group").reset_index(drop=True)
    return set_notes(
        table, (note for result in results_by_group.values() for note in get_notes(result))
    )


def cross_validate_models(
    tables: TablesLike,
    fits: Iterable[Fit] | None = None,
    seed: int = 0,
    *,
    candidate: Model | None = None,
    baselines: Baselines = None,
    **fit_options: Unpack[FitOptions],
) -> Comparison:
    """Cross-validate HSM and classical models by the log-likelihood per respondent.

    The parameters are those of `compare`, without groups.
    """
    tables, seed = as_tables(tables), check_seed(seed)
    if fits is None:
        fits = build_default_fits(_search.fit(tables, seed=seed, **fit_options), seed)
    elif fit_options:
        raise QlabError(
            f"fits cannot be combined with the options {format_items(fit_options)}. Omit either."
        )
    notes = []
    scores_by_model: dict[str, dict[str, float]] = {}
    predictors: dict[str, Predictor] = {}
    for fit in fits:
        if fit.tables is not tables and not fit.tables.to_frame().equals(tables.to_frame()):
            raise QlabError(
                f"fits contains {fit.name}, which was fitted to other tables. Refit it."
            )
        name = fit.name + (
            f" (fit {len(scores_by_model) + 1})" if fit.name in scores_by_model else ""
        )
        scores_by_model[name], predictors[name] = fit.scores, partial(_predict_hsm_folds, fit, seed)
    controls = (*scores_by_model, "saturated")
    models = merge_baselines(MODELS, baselines)
    candidate_name = next(iter(scores_by_model), None)
    if candidate is not None:
        candidate_name = get_candidate_name(candidate, [*models, *scores_by_model])
        models[candidate_name] = candidate
    for name, model in models.items():
        try:
            probabilities, parameter_count = fit_and_validate(name, model, tables)
        except LimitError as error:
            if name == candidate_name:
                raise
            notes.append(f"The model {name!r} was left out. {error}")
        else:
            scores_by_model[name] = compute_scores(
                tables, tables.compute_g2(probabilities), parameter_count
            )
            predictors[name] = partial(_predict_classical_folds, name, model)
    scores_by_model = dict(
        sorted(scores_by_model.items(), key=lambda item: item[0] != candidate_name)
    )
    predictors = {name: predictors[name] for name in scores_by_model}
    log_likelihoods, counts = _score_folds(tables, predictors, seed)
    # A gain of 1 / (number of respondents) can be significant, so that many digits are shown.
    digits = max(len(f"{tables.counts.sum():.0f}"), 3)
    return Comparison(
        log_likelihoods,
        replace(measures.make_mean_measure("log-likelihood", counts), digits=digits),
        f"cells of {FOLD_COUNT} held-out folds",
        controls,
        details=pd.DataFrame.from_dict(scores_by_model, orient="index"),
        notes=tuple(notes),
    )


def make_model_table(comparison: Comparison) -> pd.DataFrame:
    """Return the table that `compare` documents, with one row for each model."""
    rows = []
    for model in comparison.methods:
        gain = comparison.gain(comparison.candidate, model)
        rows.append((comparison.score(model).value, gain.value, gain.low, gain.high))
    table = pd.DataFrame(rows, comparison.methods, ["held_out", "gain", "low", "high"])
    table = pd.concat([comparison.details, table], axis=1).reset_index(names="model")
    return set_notes(table, comparison.notes)


def find_decisive_baseline(comparison: Comparison) -> str:
    """Return the best of the baselines that determine the verdict."""
    gains = {name: comparison.gain(name) for name in comparison.baselines}
    return min(
        gains, key=lambda name: (gains[name].high >= 0, gains[name].low > 0, gains[name].value)
    )


def build_default_fits(selected_fit: Fit, seed: int = 0) -> list[Fit]:
    """Return ``selected_fit``, an all-incompatible fit, and its pattern's minimal fit."""
    tables, fits = selected_fit.tables, {selected_fit.name: selected_fit}
    alternatives = [_search.fit(tables, compatible=[], effort=ALTERNATIVE_FIT_EFFORT, seed=seed)]
    minimal_space = _space.build_minimal_space(tables.levels, selected_fit.space.factors)
    if minimal_space.dimension < selected_fit.dimension:
        alternatives.append(_search.fit_space(tables, minimal_space, SCREENING_BUDGET, seed))
    for alternative in alternatives:
        fits.setdefault(alternative.name, alternative)
    return list(fits.values())


def _predict_hsm_folds(fit: Fit, seed: int, training_tables: list[Tables]) -> Iterable[np.ndarray]:
    # Starting from the fitted point would leak the held-out answers into the fold.
    optimize_fold = partial(
        _search.optimize_parameters, fit.space, budget=SCREENING_BUDGET, seed=seed
    )
    fold_results = fit_samples(fit.design, optimize_fold, training_tables)
    return (_projectors.compute_probabilities(fit.design, best.point) for best, *_ in fold_results)


def fit_and_validate(name: str, model: Model, tables: Tables) -> BaselineFit:
    """Fit a candidate or baseline, and raise unless its output is a distribution for each table."""
    result: Any = model(tables) if callable(model) else model
    try:
        values, parameter_count = result
        probabilities = np.asarray(values, float).reshape(tables.counts.shape)
    except TypeError, ValueError:
        raise QlabError(
            f"The model {name!r} must be a function from Tables to ({len(tables.counts):,}"
            " probabilities in the order of tables.counts, number of parameters);"
            f" got {result!r:.80}."
        ) from None
    sums = np.array([table.sum() for table in tables.split_by_table(probabilities).values()])
    if not (probabilities.min() >= 0 and np.allclose(sums, 1, rtol=0, atol=PROBABILITY_TOLERANCE)):
        raise QlabError(
            f"The probabilities of the model {name!r} must be non-negative and sum to 1 in each"
            f" table; got a minimum of {probabilities.min():g} and sums of"
            f" {format_items(sums.round(6).tolist(), 5)}."
        )
    parameter_count = check_integer(f"The parameter count of {name!r}", parameter_count, 0)
    return BaselineFit(tables.normalize_per_table(probabilities), parameter_count)


def _predict_classical_folds(
    name: str, model: Model, training_tables: list[Tables]
) -> list[np.ndarray]:
    return [fit_and_validate(name, model, training).probabilities for training in training_tables]


def _score_folds(
    tables: Tables, predictors: dict[str, Predictor], seed: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return each model's log-probability of each fold's cells, and their respondent counts."""
    # A weighted count is held out in multiples of its respondents' weight.
    weights, respondent_counts = tables.cell_weights, tables.counts / tables.cell_weights
    integer_counts = np.floor(respondent_counts + 1e-9).astype(int)
    fold_counts = (
        np.random.default_rng(seed)
        .multinomial(integer_counts, np.full(FOLD_COUNT, 1 / FOLD_COUNT))
        .T
    )
    fold_counts = fold_counts + np.maximum(respondent_counts - integer_counts, 0) / FOLD_COUNT
    uniform = 1 / np.repeat(tables.cells_per_table, tables.cells_per_table)
    log_likelihoods = np.empty((*fold_counts.shape, len(predictors)))
    # The small positive floor keeps a table defined when all its respondents are held out.
    training_tables = [
        tables.with_counts(np.maximum(tables.counts - weights * n, 1e-9)) for n in fold_counts
    ]
    with track_progress(FOLD_COUNT * len(predictors), "Held-out answers") as advance:
        for model_index, predictor in enumerate(predictors.values()):
            for fold_index, probabilities in enumerate(predictor(training_tables)):
                # One pseudo-count for each table keeps an unobserved answer from scoring −∞.
                totals = training_tables[fold_index].totals
                log_likelihoods[fold_index, :, model_index] = np.log(
                    (totals * probabilities + uniform) / (totals + 1)
                )
                advance(1)
    # After linearisation, the interval of an unweighted mean accounts for the weights.
    means = np.tensordot(weights * fold_counts, log_likelihoods) / tables.counts.sum()
    log_likelihoods = means + (log_likelihoods - means) * weights[:, None] / np.average(
        weights, weights=respondent_counts
    )
    return pd.DataFrame(
        log_likelihoods.reshape(fold_counts.size, -1), columns=[*predictors]
    ), fold_counts.ravel()
