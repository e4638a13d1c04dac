"""Equation 7 of Gruzdeva et al. 2025, in a separate module because numba is slow to import."""

import numpy as np

from qlab._utils.jit import compile_cached


@compile_cached(fastmath={"reassoc", "contract"})
def compute_centroid_distances(
    vectors: np.ndarray, rows: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return each unit's mean distance to its text's units, itself included (equation 7).

    Text t has the unit vectors ``vectors[rows[offsets[t]:offsets[t + 1]]]``.
    """
    means = np.ones(len(rows))
    for text_index in range(len(offsets) - 1):
        start, stop = offsets[text_index], offsets[text_index + 1]
        for i in range(start, stop):
            vector_i = vectors[rows[i]]
            for j in range(i + 1, stop):
                # With static vectors, most means become infinite early, from a cosine <= 0.
                if means[i] == np.inf and means[j] == np.inf:
                    continue
                vector_j = vectors[rows[j]]
                cosine = np.float32(0)
                for axis in range(len(vector_i)):
                    cosine += vector_i[axis] * vector_j[axis]
                distance = 1 / np.float64(cosine) if cosine > 0 else np.inf
                means[i] += distance
                means[j] += distance
            means[i] /= stop - start
    return means
