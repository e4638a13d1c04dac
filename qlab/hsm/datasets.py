"""Published and simulated contingency tables."""

import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np

from qlab._utils.errors import check_choice, check_integer, check_seed
from qlab.hsm import _projectors, _space
from qlab.hsm._design import build_design, sample_point
from qlab.hsm._io import read_tables
from qlab.hsm._tables import Order, Tables

__all__ = ["SOURCES", "load", "simulate_tables"]

DATA_DIRECTORY = Path(__file__).parent / "surveys"
GROUPED_DATASET_NAME = "question-order-68"
# For "polls", "surveys", "bell" and "snow-queen": the "credit", and the "titles" by name.
SOURCES = tomllib.loads((DATA_DIRECTORY / "sources.toml").read_text())


def load(name: str = "clinton-gore") -> Tables | dict[str, Tables]:
    """Load a built-in data set.

    Parameters
    ----------
    name : str, default="clinton-gore"
        A key of the "titles" of an entry in `SOURCES`.

    Returns
    -------
    Tables or dict of str to Tables
        The tables, with their credit in ``notes``. "question-order-68" has one group for each
        survey.
    """
    sources = {key: source for source in SOURCES.values() for key in source["titles"]}
    check_choice("data set", name, sources)
    path, notes = DATA_DIRECTORY / f"{name}.csv", (sources[name]["credit"],)
    if name != GROUPED_DATASET_NAME:
        return replace(read_tables(path), name=sources[name]["titles"][name], notes=notes)
    return {
        key: replace(tables, notes=notes) for key, tables in read_tables(path, by="survey").items()
    }


def simulate_tables(
    space: _space.Space, orders: tuple[Order | str, ...], respondents: int, seed: int
) -> tuple[Tables, np.ndarray]:
    """Draw a random HSM model, and sample tables from it.

    Parameters
    ----------
    space : Space
        The model's factors, frames and dimensions, such as ``fit.space``.
    orders : tuple of (tuple of str or str)
        The variables of each table. A string is read as one variable for each character.
    respondents : int
        The number of respondents in each table.
    seed : int
        The seed of the model and the sample.

    Returns
    -------
    tables : Tables
        The sampled tables.
    point : ndarray
        The true parameters as one complex vector: ψ, then the transposed unitaries.
    """
    rng = np.random.default_rng([check_seed(seed), 1])
    order_tuples = tuple(map(tuple, orders))
    design = build_design(space, order_tuples)
    point = sample_point(design, rng)
    true_probabilities = _projectors.compute_probabilities(design, point)
    respondent_count = check_integer("respondents", respondents, 1, 10**9)
    return Tables(
        space.levels, order_tuples, respondent_count * true_probabilities, "Simulated tables"
    ).sample_counts(true_probabilities, rng), point
