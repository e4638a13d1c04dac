"""Simulated surveys with known answers, for the tests and the benchmarks."""

import itertools

import numpy as np
import pandas as pd

from qlab import hsm, stats
from qlab.hsm import _comparison, _diagnostics, _space, datasets

FOUR_ORDERS = ("ABCD", "DCBA", "BDAC", "CADB")
NULL_DESIGNS = {
    "two binary questions": {"orders": ("AB", "BA")},
    "three in six orders": {"orders": tuple(map("".join, itertools.permutations("ABC")))},
    "two five-point scales": {"orders": ("AB", "BA"), "levels": 5},
    "four five-point scales": {"orders": FOUR_ORDERS, "levels": 5},
    "informative weights": {"orders": ("AB", "BA"), "weighted": True},
    "weighted five-point scales": {"orders": ("ABC", "CBA"), "levels": 5, "weighted": True},
}
PROCESSES = ("repetition", "assimilation", "contrast", "fatigue")


def simulate_survey(
    seed: int,
    orders: tuple[str, ...] = FOUR_ORDERS,
    respondents: int = 1000,
    levels: int = 2,
    process: str = "none",
    *,
    weighted: bool = False,
) -> pd.DataFrame:
    """Simulate classical respondents with one latent trait, under one of `PROCESSES`.

    If ``weighted``, a tenth of them have a weight of 4 and a shifted trait.
    """
    rng, names = np.random.default_rng(seed), sorted({*"".join(orders)})
    means, loadings = rng.uniform(-0.5, 0.5, len(names)), rng.uniform(0.3, 1, len(names))
    strength, thresholds = rng.uniform(0.5, 1.5), np.linspace(-1.5, 1.5, levels + 1)[1:-1]
    frames, group_size = [], respondents // len(orders)
    for order in orders:
        has_high_weight = weighted & (rng.random(group_size) < 0.1)
        trait, previous_answer = rng.normal(size=group_size) + 3 * has_high_weight, None
        columns = {"order": ">".join(order)} | (
            {"weight": 1 + 3 * has_high_weight} if weighted else {}
        )
        for position, name in enumerate(order):
            index = names.index(name)
            opinion = means[index] + loadings[index] * trait + rng.normal(size=group_size)
            if position:
                carry_over = {"assimilation": 0.8, "contrast": -0.8}.get(process, 0)
                opinion += strength * carry_over * (previous_answer / (levels - 1) - 0.5)
            answer = np.digitize(opinion, thresholds)
            if position and process == "repetition":
                answer = np.where(rng.random(group_size) < 0.2 * strength, previous_answer, answer)
            if process == "fatigue":
                answer = np.where(rng.random(group_size) < 0.08 * strength * position, 0, answer)
            columns[name] = previous_answer = answer
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def tabulate_survey(responses: pd.DataFrame, levels: int = 2) -> hsm.Tables:
    """Tabulate the result of `simulate_survey` directly, which is faster than `read_tables`."""
    orders, sums = [], []
    for text, rows in responses.groupby("order"):
        orders.append(order := tuple(text.split(">")))
        cells = np.ravel_multi_index(rows[[*order]].to_numpy(int).T, [levels] * len(order))
        weights = rows.get("weight", np.ones(len(rows)))
        sums.append([np.bincount(cells, weights**k, levels ** len(order)) for k in range(3)])
    answers = dict.fromkeys(sorted({*itertools.chain(*orders)}), tuple(map(str, range(levels))))
    counts, *moments = np.hstack(sums)
    tables = hsm.Tables(answers, tuple(orders), counts)
    return tables.with_weights(*moments) if "weight" in responses else tables


def estimate_false_positive_rate(design: dict, survey_count: int) -> stats.Estimate:
    """Return the proportion of surveys without an effect that the overall test rejects."""
    samples = (
        tabulate_survey(simulate_survey(seed, **design), design.get("levels", 2))
        for seed in range(survey_count)
    )
    p_values = [
        _diagnostics.run_overall_tests(tables, seed)[0].p for seed, tables in enumerate(samples)
    ]
    return stats.proportion(np.less(p_values, 0.05))


def is_hsm_best(process: str, seed: int, effort: float = 1) -> bool:
    """Return whether HSM beats every baseline on four questions and 4,000 respondents.

    ``process="HSM 2"`` samples them from a random model of dimension 2, and likewise for others.
    """
    if process in PROCESSES:
        tables = tabulate_survey(simulate_survey(seed, respondents=4000, process=process))
    else:
        levels = dict.fromkeys("ABCD", ("no", "yes"))
        space = _space.build_space(levels, _space.build_pattern(levels, [], None), int(process[4:]))
        tables, _ = datasets.simulate_tables(space, FOUR_ORDERS, 1000, seed)
    fit = hsm.fit(tables, effort=effort, seed=seed)
    return _comparison.cross_validate_models(tables, [fit], seed).verdict == "helps"


def make_binary_tables(orders, counts):
    levels = dict.fromkeys(sorted(set(itertools.chain(*orders))), ("no", "yes"))
    return hsm.Tables(levels, tuple(map(tuple, orders)), np.ravel(counts).astype(float))
