"""Ranking vectors by cosine."""

import numpy as np
import pandas as pd

from qlab._utils.errors import check_integer

# A vector with a smaller norm is rounding error, and its direction is arbitrary.
MIN_NORM = 1e-5
# Exceeds the range of a cosine, so that a prioritised item outranks every other.
PRIORITY_BONUS = 3


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale (n, k) rows to unit norm. Rows with a norm up to `MIN_NORM` become zero."""
    norms = np.sqrt(np.vecdot(vectors, vectors))
    return vectors / np.where(norms > MIN_NORM, norms, np.inf)[:, None]


def find_top_indices(values: np.ndarray, top: int) -> np.ndarray:
    """Return the indices of the ``top`` largest of (n,) values. Ties go to the lower index."""
    top = min(top, len(values))
    top_indices = np.flatnonzero(values >= np.partition(values, -top)[-top])
    return top_indices[np.argsort(-values[top_indices], kind="stable")[:top]]


def compute_cosines(queries: np.ndarray, items: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
    """Return the (q, n) cosines of normalised rows; −∞ for a zero query or an ineligible item."""
    return np.where(queries.any(axis=1, keepdims=True) & is_eligible, queries @ items.T, -np.inf)


def rank_hits(
    scores: np.ndarray, top: int, item_column: str, has_priority: np.ndarray | int = 0
) -> pd.DataFrame:
    """Return the ``top`` finite scores of each query, from (q, n) ``scores``.

    The columns are "query", ``item_column``, "rank" and "score". Items with ``has_priority`` (q, n)
    are selected before all others. Ties are broken in a fixed random order.
    """
    top, rows = check_integer("top", top, 1), []
    shuffled = np.random.default_rng(0).permutation(scores.shape[1])
    for query, priorities in enumerate(scores + PRIORITY_BONUS * has_priority):
        top_indices = shuffled[find_top_indices(priorities[shuffled], top)]
        top_indices = top_indices[np.argsort(-scores[query, top_indices], kind="stable")]
        for rank, item_index in enumerate(
            top_indices[np.isfinite(priorities[top_indices])], start=1
        ):
            rows.append((query, item_index, rank, np.clip(scores[query, item_index], -1, 1)))
    dtypes = {"query": int, item_column: int, "rank": int, "score": float}
    return pd.DataFrame(rows, columns=[*dtypes]).astype(dtypes)
