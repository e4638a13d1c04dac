"""The quantum SVD: speed against Nelder–Mead and on large inputs, and verdict calibration."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.measure import Row, measure_peak_memory, measure_time
from qlab import lsa, qsvd
from qlab.qsvd import _born, _solvers
from qlab.qsvd.baselines import LEARNED, MEANS, REAL
from qlab.qsvd.grid import Stack, draw_random_matrices, list_cells

MATRIX_COUNT, SIMPLEX_MATRIX_COUNT, REFERENCE_START_COUNT = 100, 3, 150
NOISE_SHAPES, NOISE_TABLE_COUNT, MODEL_TABLE_COUNT = (
    [(30, 6), (200, 8), (400, 30), (60, 100)],
    5,
    20,
)
NOISE_GENERATORS = {
    "Poisson": lambda rng, shape: rng.poisson(5, shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "overdispersed counts of unequal depth": lambda rng, shape: rng.poisson(
        rng.exponential(size=shape)
        * rng.lognormal(size=shape[1])
        * rng.lognormal(5, 1, (shape[0], 1))
    ),
}


def run_measurements() -> Iterator[Row]:
    """Measure the grid, the large fits, the comparison and its verdicts."""
    yield from _measure_grid()

    med = lsa.load("med").documents
    sparse_inputs = {
        "MED's word counts": lsa.LSA(1, weighting="raw").fit(med).term_vectors(med),
        "Synthetic word counts": _draw_topic_counts(1000, 6000),
    }
    for name, counts in sparse_inputs.items():
        seconds, _ = measure_time(partial(qsvd.QuantumSVD(100).fit, counts), 2)
        case = f"{name}, {counts.shape[0]:,} × {counts.shape[1]:,}, K = 100"
        yield case, f"{seconds:.1f} s", "about 3 s"
    yield from run_timings()

    yield from _time_comparisons()
    yield from _measure_calibration()


def run_timings() -> Iterator[Row]:
    """Time the fit whose rows are split between threads."""
    seconds, gigabytes = measure_peak_memory(_time_tall_fit)
    yield "100,000 × 64, K = 4", f"{seconds:.1f} s, {gigabytes:.2f} GB", "about 15 s, 1 GB"


def _time_comparisons() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    tables = {
        "counts": rng.poisson(rng.gamma(0.5, size=(500, 6)) @ rng.gamma(0.5, 4, (6, 500))),
        "Poisson noise": rng.poisson(5, (500, 500)),
        "continuous values": rng.exponential(size=(500, 500)),
    }
    for name, table in tables.items():
        seconds, _ = measure_time(partial(qsvd.compare, table, jobs=1), 1)
        yield f"The whole comparison, 500 × 500, {name}", f"{seconds:.1f} s", "about 10 s"


def _measure_calibration() -> Iterator[Row]:
    """Count the "helps" verdicts, with K selected from the default ranks."""
    for noise_index, (name, draw_table) in enumerate(NOISE_GENERATORS.items()):
        tables = (
            draw_table(np.random.default_rng([noise_index, seed, *shape]), shape)
            for shape in NOISE_SHAPES
            for seed in range(NOISE_TABLE_COUNT)
        )
        yield f"Says helps on noise: {name}", _count_helps_verdicts(tables), "at most 5 % in any"
    models = {
        "K = 3 complex model, basis of both signs": (_draw_born_counts, 3, 2, "standard_normal"),
        "K = 3 complex model, positive basis": (_draw_born_counts, 3, 2, "random"),
        "K = 5 real model": (_draw_born_counts, 5, 1, "standard_normal"),
        "mixtures of 5 profiles": (_draw_mixture_counts, 5),
    }
    for name, (draw_table, *arguments) in models.items():
        tables = (
            draw_table(np.random.default_rng(seed), *arguments) for seed in range(MODEL_TABLE_COUNT)
        )
        target = "method: at least 90 %" if "complex" in name else "phases: at most 5 %"
        yield f"Says helps on 400 × 30 counts: {name}", _count_helps_verdicts(tables), target


def _count_helps_verdicts(tables: Iterator[np.ndarray]) -> str:
    verdicts = []
    for table in tables:
        result = qsvd.compare(table, jobs=1)
        ablations = result.between(REAL, *result.baselines), result.between(LEARNED, REAL, MEANS)
        verdicts.append([comparison.verdict == "helps" for comparison in (result, *ablations)])
    (method_count, squaring_count, phase_count), any_count = (
        np.sum(verdicts, axis=0),
        np.any(verdicts, axis=1).sum(),
    )
    return (
        f"method {method_count}, squaring {squaring_count}, phases {phase_count},"
        f" any {any_count} of {len(verdicts)}"
    )


def _draw_born_counts(
    rng: np.random.Generator, rank: int, part_count: int, distribution: str
) -> np.ndarray:
    amplitudes = rng.standard_normal((400, part_count, rank)) @ getattr(rng, distribution)(
        (rank, 30)
    )
    squares = np.sum(amplitudes**2, axis=1)
    return rng.multinomial(2000, squares / squares.sum(axis=1, keepdims=True))


def _draw_mixture_counts(rng: np.random.Generator, component_count: int) -> np.ndarray:
    profiles = rng.dirichlet(np.ones(component_count), 400) @ rng.dirichlet(
        np.ones(30), component_count
    )
    return rng.multinomial(2000, profiles)


def _measure_grid() -> Iterator[Row]:
    grid_seconds, grid = measure_time(
        lambda: qsvd.improvement_grid(matrices=MATRIX_COUNT, cache=False, jobs=1)
    )
    simplex_seconds, misses, simplex_misses = 0.0, [], []
    for cell in list_cells((2, 3, 4)):
        stack = Stack.from_profiles(draw_random_matrices(**cell, matrices=MATRIX_COUNT), cell["K"])
        observed, bases = stack.profiles, stack.bases
        fit_sample = Stack(observed[:SIMPLEX_MATRIX_COUNT], bases[:SIMPLEX_MATRIX_COUNT]).fit
        simplex_seconds += measure_time(partial(fit_sample, "real", 0, "nelder-mead"), 1)[0]
        seconds, simplex_solution = measure_time(
            partial(fit_sample, "complex", 0, "nelder-mead"), 1
        )
        simplex_seconds += seconds

        offsets = _born.draw_start_offsets(
            REFERENCE_START_COUNT, 2, cell["K"], np.random.default_rng(1)
        )
        best_errors = _solvers.fit_states(bases, observed, offsets, "newton").squared_errors
        best_errors[:SIMPLEX_MATRIX_COUNT] = np.minimum(
            best_errors[:SIMPLEX_MATRIX_COUNT], simplex_solution.squared_errors
        )
        errors = stack.fit("complex").squared_errors
        misses += [*(errors > 1.0001 * best_errors + 1e-10).flat]
        simplex_misses += [
            *(
                simplex_solution.squared_errors > 1.01 * best_errors[:SIMPLEX_MATRIX_COUNT] + 1e-8
            ).flat
        ]

    simplex_seconds *= MATRIX_COUNT / SIMPLEX_MATRIX_COUNT
    speed_text = (
        f"{grid_seconds:.1f} s against {simplex_seconds:.0f} s:"
        f" {simplex_seconds / grid_seconds:.0f}×"
    )
    yield "The grid, real and complex, against one Nelder–Mead start", speed_text, "200×"
    miss_text = (
        f"{100 * np.mean(misses):.3f} % (Nelder–Mead: {100 * np.mean(simplex_misses):.1f} %)"
    )
    yield "Experiments that miss the best known complex optimum", miss_text, "0.1 %"
    for name, reference in (("R1", "6.2, 20.5, 38.4"), ("R2", "7.2, 22.7, 40.2")):
        means = ", ".join(f"{100 * value:.1f}" for value in grid.groupby("K")[name].mean())
        yield f"{name} for K = 2, 3, 4", f"{means} %", f"{reference} ± 1"


def _draw_topic_counts(document_count: int, term_count: int) -> sparse.csr_array:
    """Draw word counts of 80-word documents from 40 topics with Zipf-like vocabularies."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(300 / np.log(term_count) / np.arange(10, term_count + 10), 40)
    mixtures = rng.dirichlet(np.full(40, 0.05), document_count) @ topics
    word_weights = 0.7 * mixtures + 0.3 / term_count
    return sparse.csr_array(
        rng.multinomial(80, word_weights / word_weights.sum(axis=1, keepdims=True))
    )


def _time_tall_fit() -> float:
    rng = np.random.default_rng(0)
    digits = qsvd.load("digits").to_numpy()
    counts = rng.poisson(digits[rng.integers(len(digits), size=100_000)])
    return measure_time(lambda: qsvd.QuantumSVD(4).fit(counts), 2)[0]
