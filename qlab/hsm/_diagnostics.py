"""Tests of the tables themselves, before any HSM model is fitted."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
lazy from scipy.stats import random_table

from qlab._utils.errors import LimitError, check_seed
from qlab._utils.notes import set_notes
from qlab._utils.progress import track_progress
from qlab.hsm import baselines
from qlab.hsm._io import TablesLike, as_tables
from qlab.hsm._space import Pairs
from qlab.hsm._tables import ALPHA, Order, Tables, compute_p_value, get_shape, is_sparse
from qlab.hsm.baselines import JOINT, compute_independence_g2

OVERALL, ORDER_EFFECT, MARGINAL_INVARIANCE, QQ = (
    "overall",
    "order effect",
    "marginal invariance",
    "QQ equality",
)
CHSH, CBD = "CHSH", "Contextuality-by-Default"
PERMUTATION_COUNT, PERMUTATION_BATCH_COUNT = 400, 20
JOINT_REFIT_COUNT = 100
# Above this p-value, the CHSH sum is too far below its bound for its test to have any power.
MAX_CHSH_P_VALUE = 0.95


class DiagnosticResult(NamedTuple):
    """One row of `diagnose`."""

    test: str
    variables: str
    statistic: float
    df: float
    p: float
    effect: float


def diagnose(tables: TablesLike | Mapping[str, Tables], seed: int = 0) -> pd.DataFrame:
    """Run every test of order and context effects that the design allows.

    The "overall" test asks whether one joint distribution produces all the tables. The other tests
    locate the failure, and are significant only if the overall test is.

    Parameters
    ----------
    tables : Tables, path, DataFrame or mapping of str to Tables
        The data. The groups of a mapping are tested separately.
    seed : int, default=0
        The seed of the simulated null distributions.

    Returns
    -------
    DataFrame
        One row for each ``test``, with its ``variables``, ``statistic`` (G², or the CHSH sum),
        ``df``, ``p``, ``effect``, ``p_adjusted`` (Holm's correction over all tests of that name)
        and ``significant``. Groups add a ``group`` column.

    Notes
    -----
    ``effect`` is the largest difference between proportions. For the QQ equality it is the
    difference in agreement; for the joint distribution, the largest error in a proportion that the
    nearest one leaves; for CHSH and Contextuality-by-Default, the excess over the classical bound.
    """
    groups = tables if isinstance(tables, Mapping) else {"": as_tables(tables)}
    rows, notes = [], []
    with track_progress(len(groups), "Tests") as advance:
        for group, group_tables in groups.items():
            results, rng = run_overall_tests(group_tables, seed), np.random.default_rng(seed)
            results += [result for _, result in _test_order_effects(group_tables, rng)]
            for result in [*results, *_test_qq_equality(group_tables, rng)]:
                is_joint = result.test == JOINT
                effect = (
                    baselines.compute_joint_distance(group_tables) if is_joint else result.effect
                )
                rows.append((group, *result._replace(effect=effect)))
            try:
                baselines.build_marginal_map(group_tables)
            except LimitError as error:
                notes.append(f"The joint distribution was not tested. {error}")
            advance(1)
    table = pd.DataFrame(rows, columns=["group", *DiagnosticResult._fields])
    test_names, adjusted_p = table["test"].to_numpy(), table["p"].to_numpy(float, copy=True)
    for test_name in set(test_names):
        adjusted_p[test_names == test_name] = apply_holm_correction(
            adjusted_p[test_names == test_name]
        )
    # Each group's rows begin with its overall test.
    is_rejected, is_overall = adjusted_p < ALPHA, test_names == OVERALL
    table["p_adjusted"] = adjusted_p
    table["significant"] = is_rejected & is_rejected[is_overall][is_overall.cumsum() - 1]
    return set_notes(table if isinstance(tables, Mapping) else table.drop(columns="group"), notes)


def run_overall_tests(tables: Tables, seed: int = 0) -> list[DiagnosticResult]:
    """Return the overall test, then those of the joint distribution, a cycle and the margins.

    The overall test is that of the joint distribution. Where that has little power, its 5 % level
    is split equally (Bonferroni) with a more powerful test: the margins' in sparse tables, and CHSH
    near its bound. Its statistic is then that of the test with the smallest p.
    """
    rng = np.random.default_rng(check_seed(seed))
    try:
        joint_results = [_test_joint_distribution(tables, rng)]
    except LimitError:
        joint_results = []
    margin_results, cycle_results = list(_test_margins(tables, rng)), list(_test_cycle(tables))
    families = [
        joint_results,
        [result for result in cycle_results if result.test == CHSH and result.p < MAX_CHSH_P_VALUE],
    ]
    if not joint_results:
        families.append([result for _, result in _test_order_effects(tables, rng)])
    if not joint_results or is_sparse(tables.counts):
        families.append(margin_results)
    families = [
        defined
        for family in families
        if (defined := [result for result in family if result.p >= 0])
    ]
    corrected_results = [
        result._replace(p=min(result.p * len(family) * len(families), 1.0))
        for family in families
        for result in family
    ]
    undefined_result = DiagnosticResult("", "", math.nan, math.nan, math.nan, math.nan)
    strongest = min(corrected_results, key=lambda result: result.p, default=undefined_result)
    basis = (
        f"{strongest.test} of {strongest.variables}"
        if strongest.test == MARGINAL_INVARIANCE
        else strongest.test
    )
    overall = strongest._replace(test=OVERALL, variables=basis, effect=math.nan)
    return [overall, *joint_results, *cycle_results, *margin_results]


def find_order_effect_pairs(tables: Tables, seed: int) -> Pairs:
    """Return the pairs of variables with an order effect."""
    effects = list(_test_order_effects(tables, np.random.default_rng(seed)))
    adjusted_p = apply_holm_correction([result.p for _, result in effects])
    significant_sets = [
        names for (names, _), p in zip(effects, adjusted_p, strict=True) if p < ALPHA
    ]
    return {frozenset(names) for names in significant_sets if len(names) == 2}


def apply_holm_correction(p_values: list[float] | np.ndarray) -> np.ndarray:
    """Return Holm's (1979) adjusted p-values. NaN values are preserved and not counted."""
    values = np.asarray(p_values, dtype=float)
    ranked = np.argsort(values)[: np.isfinite(values).sum()]
    adjusted = np.full(len(values), np.nan)
    adjusted[ranked] = np.maximum.accumulate(values[ranked] * np.arange(len(ranked), 0, -1))
    return np.minimum(adjusted, 1)


def _test_qq_equality(tables: Tables, rng: np.random.Generator) -> Iterator[DiagnosticResult]:
    """Test that two binary answers agree equally often in both orders, where asked first.

    A question before or between the two invalidates the QQ equality; later ones do not.
    """
    leading_pairs = {order[:2] for order in tables.orders}
    for pair in itertools.combinations(tables.variables, 2):
        if {pair, pair[::-1]} <= leading_pairs and get_shape(tables.levels, pair) == (2, 2):
            moments, samples = tables.compute_moments(pair), []
            for leading_pair in (pair, pair[::-1]):
                pooled_moments = np.sum(
                    [moments[order] for order in moments if order[:2] == leading_pair], axis=0
                )
                samples.append(
                    np.c_[pooled_moments.trace(0, 1, 2), pooled_moments[:, ::-1].trace(0, 1, 2)]
                )
            first, second = (counts[0] / counts.sum() for counts, _ in samples)
            yield _test_homogeneity(QQ, pair, samples, rng)._replace(effect=first - second)


def _test_order_effects(
    tables: Tables, rng: np.random.Generator
) -> Iterator[tuple[Order, DiagnosticResult]]:
    """Compare each pair, and each table's whole set of variables, between its relative orders."""
    variable_sets = [tuple(sorted(order, key=tables.variables.index)) for order in tables.orders]
    pairs = (pair for names in variable_sets for pair in itertools.combinations(names, 2))
    for names in dict.fromkeys([*pairs, *variable_sets]):
        pooled: dict[Order, np.ndarray] = {}
        for order, moments in tables.compute_moments(names).items():
            relative_order = tuple(name for name in order if name in names)
            pooled[relative_order] = pooled.get(relative_order, 0) + moments
        if len(pooled) > 1:
            yield names, _test_homogeneity(ORDER_EFFECT, names, pooled.values(), rng)


def _test_margins(tables: Tables, rng: np.random.Generator) -> Iterator[DiagnosticResult]:
    for variable in tables.variables:
        if len(moments := tables.compute_moments([variable])) > 1:
            yield _test_homogeneity(MARGINAL_INVARIANCE, (variable,), moments.values(), rng)


def _test_homogeneity(
    test_name: str, names: Order, samples: Iterable[np.ndarray], rng: np.random.Generator
) -> DiagnosticResult:
    """Test that ``samples``, from `Tables.compute_moments`, have one distribution.

    Sparse samples get a permutation test. Weights make G² a sum of χ² variables times the
    eigenvalues of QD, where Q projects on the table's interaction and D holds each cell's Σw²/Σw.
    Its mean tr(QD) and variance 2 tr(QDQD) give Rao and Scott's (1984) second-order correction,
    which does not change unweighted tests.
    """
    moments = np.stack([sample.reshape(2, -1) for sample in samples], axis=1)
    counts, squared_weights = moments[:, :, moments[0].any(axis=0)]
    row_proportions, column_proportions = (
        counts.sum(axis=1) / counts.sum(),
        counts.sum(axis=0) / counts.sum(),
    )
    g2, df, p = (
        float(compute_independence_g2(counts)),
        (len(row_proportions) - 1) * (len(column_proportions) - 1),
        math.nan,
    )
    weights = np.divide(squared_weights, counts, out=np.ones(counts.shape), where=counts > 0)
    if df and is_sparse(counts.sum() * np.outer(row_proportions, column_proportions)):
        p = _estimate_p_value(g2, _sample_permutation_g2(counts, weights, rng))
    elif df:
        column_projected = weights * (1 - 2 * column_proportions) + np.outer(
            weights @ column_proportions, column_proportions
        )
        projected = column_projected * (1 - 2 * row_proportions)[:, None] + np.outer(
            row_proportions, row_proportions @ column_projected
        )
        p = _compute_scaled_chi2_tail(
            g2,
            (1 - row_proportions) @ weights @ (1 - column_proportions),
            2 * np.sum(projected * weights),
        )
    max_difference = np.ptp(counts / counts.sum(axis=1, keepdims=True), axis=0).max()
    return DiagnosticResult(test_name, ", ".join(names), g2, df, p, float(max_difference))


def _sample_permutation_g2(
    counts: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the G² of tables in which weighted respondents are permuted between samples."""
    columns, rows = counts.T.nonzero()
    respondent_counts = np.maximum(np.round(counts / weights)[rows, columns], 1).astype(int)
    distribution = random_table(
        np.bincount(rows, respondent_counts).astype(int), respondent_counts, seed=rng
    )
    respondent_weights, offsets = (
        counts[rows, columns] / respondent_counts,
        np.unique(columns, return_index=True)[1],
    )
    # Batches bound the memory that many samples of many cells would take.
    batches = (
        distribution.rvs(PERMUTATION_COUNT // PERMUTATION_BATCH_COUNT) * respondent_weights
        for _ in range(PERMUTATION_BATCH_COUNT)
    )
    return np.concatenate(
        [compute_independence_g2(np.add.reduceat(batch, offsets, axis=2)) for batch in batches]
    )


def _test_joint_distribution(tables: Tables, rng: np.random.Generator) -> DiagnosticResult:
    if len({frozenset(order) for order in tables.orders}) == 1:
        return _test_homogeneity(
            JOINT, tables.variables, tables.compute_moments(tables.variables).values(), rng
        )
    fitted, parameter_count = baselines.fit_joint(tables)
    g2, df = tables.compute_g2(fitted), tables.free_cell_count - parameter_count
    p = compute_p_value(g2, df)
    if df and (tables.weights is not None or is_sparse(fitted * tables.totals)):
        samples = (tables.sample_counts(fitted, rng) for _ in range(JOINT_REFIT_COUNT))
        null_statistics = [
            sample.compute_g2(baselines.fit_joint(sample).probabilities) for sample in samples
        ]
        p = _estimate_p_value(g2, np.array(null_statistics))
    return DiagnosticResult(JOINT, ", ".join(tables.variables), g2, df, p, math.nan)


def _estimate_p_value(g2: float, null_statistics: np.ndarray) -> float:
    """Return p from the moments of ``null_statistics``; counting cannot resolve small values."""
    if np.var(null_statistics) < 1e-12:
        return 1.0
    tie_proportion = float(np.mean(np.isclose(null_statistics, g2)))
    return max(
        _compute_scaled_chi2_tail(g2, null_statistics.mean(), null_statistics.var(ddof=1)),
        tie_proportion,
    )


def _compute_scaled_chi2_tail(g2: float, mean: float, variance: float) -> float:
    """Return the tail of the scaled χ² with this mean and variance (Satterthwaite 1946)."""
    return float(special.gammaincc(mean**2 / variance, g2 * mean / variance))


def _test_cycle(tables: Tables) -> Iterator[DiagnosticResult]:
    """Test a cycle of n binary pairs against s_odd ≤ n − 2, and against s_odd − Δ ≤ n − 2.

    s_odd is the largest sum of the pairs' correlations with an odd number of minus signs, and Δ
    sums each variable's shift of mean between its two pairs (Kujala, Dzhafarov & Larsson 2015).
    """
    pairs = list(dict.fromkeys(tuple(sorted(order)) for order in tables.orders))
    occurrences = Counter(itertools.chain(*pairs))
    if any(get_shape(tables.levels, pair) != (2, 2) for pair in pairs) or set(
        occurrences.values()
    ) != {2}:
        return
    connected = set(pairs[0])
    for _ in pairs:
        connected.update(*(pair for pair in pairs if connected & set(pair)))
    if len(connected) < len(occurrences):
        return
    counts, squared_weights = np.stack(
        [sum(tables.compute_moments(pair).values()) for pair in pairs], axis=1
    )
    totals = counts.sum(axis=(1, 2), keepdims=True)
    proportions, values = counts / totals, np.array(np.meshgrid([1, -1], [1, -1], indexing="ij"))
    correlations = np.sum(proportions * values.prod(axis=0), axis=(1, 2))
    signs = np.where(correlations < 0, -1, 1)
    if signs.prod() > 0:
        signs[np.abs(correlations).argmin()] *= -1
    odd_sum = signs[:, None, None] * values.prod(axis=0)
    shifts = np.zeros_like(odd_sum)
    for variable in occurrences:
        contrast = np.zeros_like(odd_sum)
        pair_indices = [index for index, pair in enumerate(pairs) if variable in pair]
        for index, sign in zip(pair_indices, (1, -1), strict=True):
            contrast[index] = sign * values[pairs[index].index(variable)]
        shifts += contrast if np.sum(contrast * proportions) >= 0 else -contrast
    # A pseudo-count of 0.5 keeps the standard error of a perfect correlation above 0.
    smoothed = (counts + 0.5) / (totals + 2)
    for test_name, weights in ((CHSH, odd_sum), (CBD, odd_sum - shifts)):
        centered = weights - np.sum(weights * smoothed, axis=(1, 2), keepdims=True)
        standard_error = (
            np.sum((squared_weights + 0.5) * centered**2 / (totals * (totals + 2))) ** 0.5
        )
        statistic = np.sum(weights * proportions)
        excess = float(statistic - (len(pairs) - 2))
        p = float(special.ndtr(-excess / standard_error))
        yield DiagnosticResult(
            test_name, ", ".join(tables.variables), float(statistic), math.nan, p, excess
        )
