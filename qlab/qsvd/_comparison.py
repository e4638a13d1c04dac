"""Comparison of methods by held-out error, with equal numbers of parameters per row."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from qlab._sweep.run import SweepOptions, sweep
from qlab._utils.errors import QlabError, check_choice, check_integer, check_limit, check_seed
from qlab._utils.estimators import Baselines, get_candidate_name, is_estimator, merge_baselines
from qlab.evidence import measures
from qlab.evidence._comparison import Comparison
from qlab.qsvd import _holdout, _profiles
from qlab.qsvd._model import MAX_RANK
from qlab.qsvd._representation import Representation
from qlab.qsvd._solvers import EXACT_FIT_TOLERANCE
from qlab.qsvd.baselines import (
    BASELINES,
    CONTROLS,
    LEARNED,
    PCA_EQUAL,
    Methods,
    fit_method,
    make_learned_model,
)

MIN_ROWS_TO_SPLIT = 20
# Wide data is subsampled to TARGET_SAMPLE_CELLS, but not below MIN_SAMPLE_ROWS.
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 400, 4000
TARGET_SAMPLE_CELLS, MAX_SAMPLE_CELLS = 6_000_000, 100_000_000
FROBENIUS_DISTANCE = measures.make_distance_measure("Frobenius distance")
METRICS = {
    "frobenius": FROBENIUS_DISTANCE,
    "hellinger": measures.make_distance_measure("Hellinger distance"),
}


def compare(
    data: Any,
    ranks: Iterable[int] | None = None,
    seed: int = 0,
    *,
    n_components: int | None = None,
    candidate: Any = None,
    baselines: Baselines = None,
    metric: str = "frobenius",
    unseen: str = "auto",
    **options: Unpack[SweepOptions],
) -> Comparison:
    """Compare the quantum SVD with classical decompositions on held-out data.

    Every method is fitted to a random half of the rows. A quarter selects the method and K, and
    the last quarter is scored. Large data is first subsampled to 4,000 rows, or fewer if it is
    very wide. With fewer than 20 rows, nothing is held out or selected.

    Parameters
    ----------
    data : array-like, sparse matrix or DataFrame of shape (N, M)
        Non-negative values, with one experiment per row and no row of zeros.
    ranks : iterable of int, optional
        The values of K to compare. By default 2, and those of 3, 4, 6 and 8 that are below the
        numbers of columns and of training rows.
    seed : int, default=0
        The seed of the splits and of the methods.
    n_components : int, optional
        The K of the verdict. By default the K that the validation rows select.
    candidate : transformer or callable, optional
        The method under test; by default the quantum SVD with a learned basis. It is a
        scikit-learn transformer with an ``inverse_transform``, or a function from K to one. A
        transformer's unset ``n_components`` becomes 2K − 2.
    baselines : mapping, optional
        Methods to add to `BASELINES`, by name, in the same form as ``candidate``. A value of None
        removes a built-in one.
    metric : {"frobenius", "hellinger"}, default="frobenius"
        The distance that selects and scores the methods.
    unseen : {"auto", "counts", "cells"}, default="auto"
        What is hidden from a row's coefficients and then scored: a binomial half of its counts,
        or a fifth of its cells. "auto" uses "counts" for count data with dependent columns.
    **options
        Passed to `qlab.sweep`.

    Returns
    -------
    Comparison
        Its ``steps`` has a comparison for each K. Its ``model`` is the method that the validation
        rows selected, refitted to the whole sample, with ``K``, ``transform`` and ``instability``.
    """
    check_choice("metric", metric, METRICS)
    row_count, column_count = _profiles.to_profiles(data).shape
    rank, ranks = choose_ranks(
        (row_count, column_count), n_components, () if ranks is None else ranks
    )
    rng = np.random.default_rng(check_seed(seed))
    train_count, held_out_count = _compute_split_sizes(row_count, column_count)
    check_limit(
        "The comparison's sample",
        (train_count + held_out_count) * column_count,
        "cells",
        MAX_SAMPLE_CELLS,
    )
    values = _profiles.get_dense_rows(
        data, rng.permutation(row_count)[: train_count + held_out_count]
    )
    values = values if _holdout.is_count_data(values) else _profiles.to_profiles(values)
    unseen, notes = _choose_unseen(unseen, values, train_count, rng)

    controls = {LEARNED: make_learned_model, **CONTROLS}
    methods = merge_baselines(controls | {**BASELINES}, baselines)
    if candidate is not None:
        methods = {get_candidate_name(candidate, methods): candidate} | methods
    for name, method in methods.items():
        if is_estimator(name, method, "transform", "inverse_transform"):
            methods[name] = partial(_clone_with_rank, method)
            if not _find_unset_rank_parameters(method):
                notes += (f"{name} is the same at every K; the others have 2K − 2 parameters.",)
    # If no rows are held out, the modulo makes the training rows the test rows.
    train, test = _profiles.to_profiles(values[:train_count]), values[train_count % len(values) :]
    fixed = {"methods": methods, "train": train, "test": test, "unseen": unseen, "seed": seed}
    fixed["split"] = _holdout.draw_split(test, unseen, seed)
    grid: dict[str, Any] = {"K": ranks, "method": list(methods)}
    # Warning filters are global, so a thread leaving `fit_method` would reset those of the others.
    with warnings.catch_warnings():
        for category in (ConvergenceWarning, RuntimeWarning):
            warnings.simplefilter("ignore", category)
        scores = sweep(
            _score_method,
            grid,
            fixed=fixed,
            threaded=True,
            strict=True,
            title="Comparing models",
            **options,
        )
    is_test, measure = scores["index"] >= held_out_count // 2, METRICS[metric]
    cases = f"held-out rows (unseen {unseen})" if held_out_count else "fitted rows"
    fields: dict[str, Any] = {
        "cases": cases,
        "controls": tuple(controls),
        "held_out": held_out_count > 0,
    }
    best_methods, best_rank = dict[int, str](), rank
    if held_out_count:
        best_methods, best_rank = _select_methods_and_rank(
            Comparison.from_groups(scores[~is_test], "K", measure, **fields)
        )
    steps, other_metrics = ({}, [item.name for item in METRICS.values() if item != measure])
    for K, rank_scores in scores[is_test].groupby("K"):
        rank_fields = {
            "selected_method": best_methods.get(K),
            "details": rank_scores.groupby("method")[other_metrics].sum() ** 0.5,
        }
        steps[K] = Comparison.from_table(rank_scores, measure, **rank_fields, **fields)

    best_method = best_methods.get(best_rank, PCA_EQUAL if PCA_EQUAL in methods else LEARNED)
    column_names = data.columns if isinstance(data, pd.DataFrame) else pd.RangeIndex(column_count)
    transformer = fit_method(methods[best_method], best_rank, _profiles.to_profiles(values), seed)
    model = Representation(best_method, best_rank, transformer, column_names)
    return replace(
        steps[n_components or best_rank],
        selected_method=best_method,
        model=model,
        step_parameter="K",
        steps=steps,
        notes=notes,
    )


def choose_ranks(
    shape: tuple[int, int], rank: int | None, ranks: Iterable[int]
) -> tuple[int, list[int]]:
    """Return ``rank`` (by default the K nearest to 3) and the sorted values of K, including it.

    Empty ``ranks`` means 2, and those of 3, 4, 6 and 8 that are below the maximum rank.
    """
    row_count, column_count = shape
    if min(shape) < 2:
        raise QlabError(
            f"A comparison needs at least 2 rows and 2 columns, not {row_count} × {column_count}."
        )
    train_count, _ = _compute_split_sizes(row_count, column_count)
    reason = f"the models are fitted to {train_count:,} rows of {column_count:,} columns"
    max_rank, reason = min(
        (min(train_count, column_count), reason), (MAX_RANK, "the solver's limit")
    )
    default_ranks = [2, *(K for K in (3, 4, 6, 8) if max_rank > K)]
    compared_ranks = [check_integer("K", K, 2, max_rank, reason) for K in ranks] or default_ranks
    if rank is None:
        rank = min(compared_ranks, key=lambda K: abs(K - 3))
    return check_integer("n_components", rank, 2, max_rank, reason), sorted({*compared_ranks, rank})


def _find_unset_rank_parameters(estimator: Any) -> list[str]:
    """Return the names of the ``n_components`` parameters that are None or "auto"."""
    parameters = estimator.get_params().items()
    return [
        name
        for name, value in parameters
        if name.endswith("n_components") and value in (None, "auto")
    ]


def _clone_with_rank(estimator: Any, rank: int) -> Any:
    return clone(estimator).set_params(
        **dict.fromkeys(_find_unset_rank_parameters(estimator), 2 * rank - 2)
    )


def _compute_split_sizes(row_count: int, column_count: int) -> tuple[int, int]:
    """Return the numbers of training rows and of held-out (validation and test) rows."""
    if row_count < MIN_ROWS_TO_SPLIT:
        return row_count, 0
    sample_size = min(
        row_count, MAX_SAMPLE_ROWS, max(TARGET_SAMPLE_CELLS // column_count, MIN_SAMPLE_ROWS)
    )
    return sample_size - sample_size // 2, sample_size // 2


def _choose_unseen(
    unseen: str, values: np.ndarray, train_count: int, rng: np.random.Generator
) -> tuple[str, tuple[str, ...]]:
    """Resolve ``unseen``; return it with notes that explain a fallback."""
    check_choice("unseen", unseen, ("auto", "counts", "cells"))
    if train_count == len(values):
        return "nothing", ("Under 20 rows nothing is held out, so no method can be chosen.",)
    if not _holdout.is_count_data(values):
        if unseen == "counts":
            raise QlabError(
                "unseen='counts' needs integer counts, with some above 1. Set unseen to cells."
            )
        return "cells", ()
    # Both halves of a count share any overdispersion, which a model could exploit.
    if unseen == "auto" and not _holdout.has_dependent_columns(values[:train_count], rng):
        return "cells", ("The columns show no clear dependence, so whole cells were hidden.",)
    return "counts" if unseen == "auto" else unseen, ()


def _select_methods_and_rank(steps: dict[int, Comparison]) -> tuple[dict[int, str], int]:
    """Return the best method at each K, and the smallest K that the best K does not beat."""
    # A tie, as among exact fits, goes to the first baseline.
    best_methods = {
        K: step.scores[step.baselines + step.methods].sum().idxmin() for K, step in steps.items()
    }
    errors = {K: steps[K].scores[method] for K, method in best_methods.items()}
    min_errors = min(errors.values(), key=np.sum)
    return best_methods, min(
        K
        for K, rank_errors in errors.items()
        if not FROBENIUS_DISTANCE.gain(min_errors, rank_errors).low > 0
    )


def _score_method(
    K: int,
    method: str,
    methods: Methods,
    train: np.ndarray,
    test: np.ndarray,
    unseen: str,
    split: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """Fit a method to the profiles ``train``, and score it on the values ``test``."""
    model = fit_method(methods[method], K, train, seed)
    errors = np.array(
        _holdout.compute_held_out_errors(model, train.mean(axis=0), test, unseen, split)
    )
    if errors[0].mean() <= EXACT_FIT_TOLERANCE**2 * np.vecdot(train, train).mean():
        errors[:] = 0
    return pd.DataFrame(
        errors.T, columns=[measure.name for measure in METRICS.values()]
    ).reset_index()
