"""HSM fits beside SciPy's finite differences and PyTorch's autograd, and on larger designs.

Also the calibration of the overall test and of the verdict, on simulated respondents.
"""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import linalg, optimize

from benchmarks.measure import Row, measure_command_time, measure_time
from qlab import hsm, stats
from qlab.hsm import _design, _optimizer, _space, datasets
from qlab.studies.hsm import CHAPTER_SPACE, COMPATIBLE, DIMENSION, FOURTEEN_TABLES, SEVEN_TABLES
from tests.hsm.simulation import (
    NULL_DESIGNS,
    PROCESSES,
    estimate_false_positive_rate,
    is_hsm_best,
    simulate_survey,
)

START_COUNT, PEER_START_COUNT, REFERENCE_START_COUNT, DATASET_COUNT = 200, 5, 300, 3
# A reference implementation stops this close to the optimal G², which qlab is not told.
G2_TOLERANCE = 0.02
NULL_SURVEY_COUNT, VERDICT_SURVEY_COUNT = 2000, 100


def run_measurements() -> Iterator[Row]:
    """Measure one start, the bootstrap, the test's size, and the two hard fits."""
    tables, _ = datasets.simulate_tables(CHAPTER_SPACE, SEVEN_TABLES, 1000, 0)
    fit = hsm.fit(tables, COMPATIBLE, DIMENSION)
    yield from _measure_single_start(fit)
    seconds, _ = measure_time(lambda: fit.bootstrap(1000), 1)
    yield "1,000 bootstrap refits of the seven tables", f"{seconds:.1f} s", "about 10 s"
    samples = (
        datasets.simulate_tables(CHAPTER_SPACE, SEVEN_TABLES, 1000, seed)[0] for seed in range(1000)
    )
    p_values = [
        hsm.fit(sample, COMPATIBLE, DIMENSION, starts=3, seed=seed).p
        for seed, sample in enumerate(samples)
    ]
    rejection_rate = stats.proportion(np.less(p_values, 0.05)).percent()
    yield (
        "Data simulated from the model that the test rejects",
        rejection_rate.describe(1, "%"),
        "5 %",
    )
    yield _measure_fourteen_tables()
    yield from _measure_six_questions()
    yield from measure_calibration()
    yield _measure_notebook()


def measure_calibration() -> Iterator[Row]:
    """Measure the overall test's false positive rate, and how often the verdict favours HSM."""
    for name, design in NULL_DESIGNS.items():
        rate = estimate_false_positive_rate(design, NULL_SURVEY_COUNT).percent().describe(1, "%")
        yield f"Null surveys that the overall test rejects: {name}", rate, "3.5 to 6.5 %"
    for process in (*PROCESSES, "HSM 2", "HSM 4"):
        wins = stats.proportion(
            [is_hsm_best(process, seed) for seed in range(VERDICT_SURVEY_COUNT)]
        )
        target = "at most 5 %" if process in PROCESSES else ""
        yield f"HSM beats every rival: {process}", wins.percent().describe(0, "%"), target


def _measure_notebook() -> Row:
    with tempfile.TemporaryDirectory() as directory:
        simulate_survey(0, levels=5, process="repetition").to_csv(f"{directory}/a.csv", index=False)
        arguments = ("run", "your_tables", "-p", f"data={directory}/a.csv", "--out", directory)
        seconds = measure_command_time("-m", "qlab", *arguments, repeats=2)
    return "your_tables, four five-point questions", f"{seconds:.1f} s", "about 10 s"


def _measure_single_start(fit: hsm.Fit) -> Iterator[Row]:
    rng = np.random.default_rng(0)

    def run_start() -> float:
        return _optimizer.minimize_g2(
            fit.design, fit.tables, _design.sample_point(fit.design, rng)
        ).g2

    seconds, g2_values = measure_time(lambda: [run_start() for _ in range(START_COUNT)])
    qlab_seconds = seconds / START_COUNT
    success_rate = np.mean(np.array(g2_values) <= fit.g2 + G2_TOLERANCE)
    yield "Starts that reach the seven tables' optimum", f"{100 * success_rate:.1f} %", "95 %"
    peers = [
        ("looped finite-difference BFGS", _run_scipy_start, 1, "500×"),
        ("torch autograd with L-BFGS", _run_torch_start, PEER_START_COUNT, "4×"),
    ]
    for name, run_peer, start_count, target in peers:
        peer_seconds = np.mean(
            [measure_time(partial(run_peer, fit, seed), 2)[0] for seed in range(start_count)]
        )
        speed = (
            f"{1000 * qlab_seconds:.1f} ms against {1000 * peer_seconds:,.0f} ms:"
            f" {peer_seconds / qlab_seconds:,.0f}×"
        )
        yield f"One start on the seven tables, against {name}", speed, target


def _build_indicators() -> dict[str, np.ndarray]:
    """Return the (levels, 15) diagonals of each variable's M."""
    return {
        variable: np.equal.outer(np.arange(answers.max() + 1), answers).astype(float)
        for frame in COMPATIBLE
        for variable, answers in zip(
            frame, CHAPTER_SPACE.get_axis_levels(frame, DIMENSION), strict=True
        )
    }


def _run_scipy_start(fit: hsm.Fit, seed: int) -> None:
    """Fit as the chapter describes: a real ψ, U = exp(−iH), and a loop over the cells."""
    indicators = _build_indicators()

    def compute_g2(values: np.ndarray) -> float:
        state = values[:DIMENSION] / np.linalg.norm(values[:DIMENSION])
        generator = values[DIMENSION:].reshape(DIMENSION, DIMENSION)
        unitary = linalg.expm(-0.5j * (generator + generator.T + 1j * (generator - generator.T)))
        matrices = {
            name: [
                unitary * row @ unitary.conj().T if name in "BC" else np.diag(row) for row in rows
            ]
            for name, rows in indicators.items()
        }
        probabilities = []
        for order in fit.tables.orders:
            for sequence in itertools.product(*(matrices[name] for name in order)):
                projected = state
                for matrix in sequence:
                    projected = matrix @ projected
                probabilities.append(np.vdot(projected, projected).real)
        return fit.tables.compute_g2(np.array(probabilities))

    def stop_at_optimum(intermediate_result: optimize.OptimizeResult) -> None:
        if intermediate_result.fun <= fit.g2 + G2_TOLERANCE:
            raise StopIteration

    initial_values = np.random.default_rng(seed).normal(0, 0.3, DIMENSION * (DIMENSION + 1))
    optimize.minimize(compute_g2, initial_values, method="BFGS", callback=stop_at_optimum)


def _run_torch_start(fit: hsm.Fit, seed: int) -> None:
    """Fit with each table's cells as one batch."""
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    indicators = {name: torch.tensor(rows) for name, rows in _build_indicators().items()}
    counts, totals = torch.tensor(fit.tables.counts), torch.tensor(fit.tables.totals)
    constant = torch.xlogy(counts, counts / totals).sum()
    state = torch.randn(DIMENSION, dtype=torch.complex128, requires_grad=True)
    generator = (0.3 * torch.randn(DIMENSION, DIMENSION, dtype=torch.complex128)).requires_grad_()
    optimizer = torch.optim.LBFGS(
        [state, generator], max_iter=2000, history_size=20, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        unitary, probabilities = torch.linalg.matrix_exp((generator - generator.mH) / 2), []
        for order in fit.tables.orders:
            rows = state[None] / state.norm()
            for name in order:
                rows = rows @ unitary.conj() if name in "BC" else rows
                rows = (rows[:, None] * indicators[name]).reshape(-1, DIMENSION)
                rows = rows @ unitary.T if name in "BC" else rows
            probabilities.append(torch.view_as_real(rows).square().sum((1, 2)))
        loss = 2 * (constant - counts @ torch.cat(probabilities).log())
        if loss.item() <= fit.g2 + G2_TOLERANCE:
            raise StopIteration
        loss.backward()
        return loss

    with contextlib.suppress(StopIteration):
        optimizer.step(compute_loss)


def _measure_fourteen_tables() -> Row:
    times, gaps = [], []
    for seed in range(DATASET_COUNT):
        tables, _ = datasets.simulate_tables(CHAPTER_SPACE, FOURTEEN_TABLES, 1000, seed)
        seconds, fit = measure_time(partial(hsm.fit, tables, COMPATIBLE, DIMENSION), 1)
        best_g2 = hsm.fit(tables, COMPATIBLE, DIMENSION, starts=REFERENCE_START_COUNT, seed=1).g2
        times.append(seconds)
        gaps.append(f"{max(fit.g2 - best_g2, 0):.2f}")
    case = (
        f"14 tables, {DATASET_COUNT} data sets: G² above the best of"
        f" {REFERENCE_START_COUNT} more starts"
    )
    return case, f"{', '.join(gaps)}, in at most {max(times):.1f} s", "1, in about 5 s"


def _measure_six_questions() -> Iterator[Row]:
    levels = dict.fromkeys("ABCDEF", ("no", "yes"))
    space = _space.build_space(
        levels, _space.build_pattern(levels, [list("ABC"), list("DEF")], None)
    )
    designs = {
        "all 30 ordered pairs": tuple(itertools.permutations(levels, 2)),
        "four orders of all six": ("ABCDEF", "FEDCBA", "BDFACE", "CFBEAD"),
    }
    rng = np.random.default_rng(0)
    for name, orders in designs.items():
        tables, _ = datasets.simulate_tables(space, orders, 1000, 0)
        # Unrelated tables fit no small model, so they give the longest search.
        unrelated = tables.sample_counts(rng.gamma(3, size=len(tables.counts)), rng)
        times = [measure_time(partial(hsm.fit, sample), 1)[0] for sample in (tables, unrelated)]
        measured = f"{times[0]:.1f} s on HSM data, {times[1]:.1f} s on unrelated tables"
        yield f"Default fit of six binary questions, {name}", measured, "30 s"
