"""The statistical power of a planned study, by simulation."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from qlab import stats
from qlab._sweep.run import sweep
from qlab._utils.errors import QlabError, check_integer, check_seed
from qlab._utils.estimators import Baselines
from qlab._utils.formatting import format_range, join_words
from qlab.data._table import as_list
from qlab.evidence._analysis import Analysis, record_call
from qlab.evidence._outputs import FigureOutput, Metrics, Output, Sentence, TableOutput
from qlab.hsm import _search, _space, datasets
from qlab.hsm._comparison import cross_validate_models
from qlab.hsm._diagnostics import run_overall_tests
from qlab.hsm._effects import shifts
from qlab.hsm._model import Fit
from qlab.hsm._tables import ALPHA, MAX_LEVELS, Order, Tables, check_cell_count, check_order
from qlab.hsm.baselines import MODELS, ORDER_LOGIT, fit_joint
lazy from qlab.hsm import plots

DEFAULT_ORDERS, DEFAULT_SIZES = ("A>B", "B>A"), (200, 800, 3200, 12800)
DETECTION, MODEL_WIN = AIMS = ("finds the effect", "HSM beats every rival")
TARGET_POWER = 0.8
MIN_RESPONDENTS_PER_ORDER = 5
# A sample this large approximates a random model's exact probabilities.
POPULATION_SIZE = 100_000
MAX_MODEL_DRAWS = 200
# The compatibility and the dimension are known, so few starting points suffice.
START_COUNT = 3
# Separates the simulations' seeds for consecutive values of ``seed``.
SEED_STRIDE = 100_000


@record_call("09_your_tables")
def estimate_power(
    orders: Sequence[str] = DEFAULT_ORDERS,
    *,
    plan_levels: int = 2,
    plan_shift: float = 10.0,
    plan_sizes: Sequence[int] = DEFAULT_SIZES,
    plan_runs: int = 30,
    baselines: Baselines = None,
    seed: int = 0,
) -> Analysis:
    """Estimate how many respondents a study of order effects needs.

    Each simulated study draws its own HSM model, in which all questions are incompatible, with
    about the given largest shift. Its analysis knows the compatibility and the dimension.

    Parameters
    ----------
    orders : sequence of str, default=("A>B", "B>A")
        The question orders, which share the respondents equally.
    plan_levels : int, default=2
        The number of answers to each question.
    plan_shift : float, default=10.0
        The largest true shift of an answer's proportion, in percentage points.
    plan_sizes : sequence of int, default=(200, 800, 3200, 12800)
        The numbers of respondents, over all orders.
    plan_runs : int, default=30
        The number of simulated studies of each size.
    baselines : mapping, optional
        Further classical models that HSM must beat; see `compare`.
    seed : int, default=0
        The seed of the simulations.

    Returns
    -------
    Analysis
        Its table "power" has each ``aim``'s power by ``respondents``, with a 95 % interval.

    Examples
    --------
    >>> from qlab import hsm
    >>> analysis = hsm.estimate_power(["A>B", "B>A"], plan_sizes=[4000], plan_runs=4)
    >>> analysis.tables["power"].loc[0, ["aim", "power"]].tolist()
    ['finds the effect', np.float64(1.0)]
    """
    answers = tuple(map(str, range(check_integer("plan_levels", plan_levels, 2, MAX_LEVELS))))
    orders = [order if isinstance(order, str) else ">".join(order) for order in as_list(orders)]
    levels = {name.strip(): answers for order in orders for name in order.split(">")}
    design = tuple(dict.fromkeys(check_order(levels, order) for order in orders))
    check_cell_count(levels, design)
    sample_sizes = sorted(set(as_list(plan_sizes)))
    if (
        len(design) < 2
        or not plan_shift >= 0
        or min(sample_sizes, default=0) < MIN_RESPONDENTS_PER_ORDER * len(design)
    ):
        raise QlabError(
            f"A plan needs two orders, {MIN_RESPONDENTS_PER_ORDER} respondents each, and a shift of"
            f" 0 or more; got {orders}, plan_sizes={sample_sizes} and plan_shift={plan_shift}."
        )
    space = _space.build_space(levels, _space.build_pattern(levels, [], None), 2 * plan_levels)
    first_seed = SEED_STRIDE * check_seed(seed) % 2**31
    seeds = range(first_seed, first_seed + check_integer("plan_runs", plan_runs, 2))
    true_models = {run_seed: _draw_model(space, design, plan_shift, run_seed) for run_seed in seeds}
    fixed = {"true_models": true_models, "baselines": baselines}
    studies = sweep(
        _simulate_study,
        {"respondents": sample_sizes, "seed": seeds},
        fixed=fixed,
        strict=True,
        title="Planning",
    )
    estimates = {
        (aim, sample_size): stats.proportion(rows[aim])
        for aim in AIMS
        for sample_size, rows in studies.groupby("respondents")
    }
    power = pd.DataFrame(
        [
            (*key, estimate.value, estimate.low, estimate.high)
            for key, estimate in estimates.items()
        ],
        columns=["aim", "respondents", "power", "low", "high"],
    )

    required = power[power["power"] >= TARGET_POWER].groupby("aim")["respondents"].min()
    detection, model_win = (
        f"up to {required[aim]:,}" if aim in required else f"more than {sample_sizes[-1]:,}"
        for aim in AIMS
    )
    true_shifts = format_range(
        _get_largest_shift(model.tables.with_counts(model.probabilities))
        for model in true_models.values()
    )
    result = (
        f"a true shift of {true_shifts} points: a power of {100 * TARGET_POWER:.0f} % takes"
        f" {detection} respondents to find the effect, and {model_win} respondents for HSM to"
        " beat every baseline."
    )
    caption = f"{plan_runs} simulated studies of each size."
    sections: dict[str, list[Output]] = {
        "power": [
            Sentence(
                f"Planning, from simulations alone, for the orders {join_words(orders)} and"
                f" {result}",
                "finding",
            ),
            FigureOutput("power", partial(plots.plot_power, power, TARGET_POWER), caption),
            TableOutput("power", power),
        ],
        "sample_sizes": [
            Metrics({f"respondents: {aim}": sample_size for aim, sample_size in required.items()})
        ],
    }
    methods_text = (
        f"Power was estimated from {plan_runs} simulated studies of each size"
        f" ({join_words(sample_sizes)} respondents), in the orders {join_words(orders)}, with"
        f" {plan_levels} answers per question. Each study drew its own HSM model (Busemeyer & Wang,"
        f" arXiv:1704.04623) with a largest shift of {true_shifts} points. The intervals are"
        " Wilson's, at 95 %."
    )
    return Analysis(f"In simulations with {result}", methods_text, sections)


def _get_largest_shift(tables: Tables) -> float:
    return max(shifts(tables)["points"].abs(), default=0)


def _draw_model(space: _space.Space, orders: tuple[Order, ...], shift: float, seed: int) -> Fit:
    """Shrink a random model's tables towards their joint distribution, and fit a model to them."""
    for draw_seed in np.random.default_rng(seed).integers(2**31, size=MAX_MODEL_DRAWS):
        tables, _ = datasets.simulate_tables(space, orders, POPULATION_SIZE, int(draw_seed))
        if (largest_shift := _get_largest_shift(tables)) > shift:
            joint_counts = tables.totals * fit_joint(tables).probabilities
            counts = joint_counts + shift / largest_shift * (tables.counts - joint_counts)
            return _search.fit(
                tables.with_counts(counts), [], space.dimension, starts=START_COUNT, seed=seed
            )
    raise QlabError(
        f"No random model shifts an answer by plan_shift={shift:g} points in these orders."
    )


def _simulate_study(
    respondents: int, seed: int, true_models: dict[int, Fit], baselines: Baselines
) -> dict[str, bool]:
    model = true_models[seed]
    tables = model.simulate(respondents // len(model.tables.orders), seed)
    if not run_overall_tests(tables, seed)[0].p < ALPHA:
        return dict.fromkeys(AIMS, False)
    fits = [_search.fit(tables, [], model.dimension, starts=START_COUNT, seed=seed)]
    # One fast baseline decides most studies, on the same folds as the full comparison.
    screening = {name: None for name in MODELS if name != ORDER_LOGIT}
    stages = [baselines] if ORDER_LOGIT in (baselines or ()) else [screening, baselines]
    verdicts = (
        cross_validate_models(tables, fits, seed, baselines=stage).verdict for stage in stages
    )
    return {DETECTION: True, MODEL_WIN: all(verdict == "helps" for verdict in verdicts)}
