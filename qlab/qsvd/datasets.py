"""The built-in matrices."""

import pandas as pd
lazy from sklearn.datasets import load_digits

from qlab import data
from qlab._utils.errors import check_choice
from qlab.qsvd._io import read_labels, read_matrix

__all__ = ["load"]


def load(name: str = "digits") -> pd.DataFrame:
    """Load a built-in matrix.

    Parameters
    ----------
    name : {"digits", "ravel"}, default="digits"
        "digits" is scikit-learn's copy of the UCI optical digits (Alpaydin & Kaynak 1998): 1,797
        images, with the intensities of 8 × 8 pixels as columns. "ravel" has the read counts of 305
        taxa in 394 vaginal samples (Ravel et al. 2011), labelled by a "low" or "high" Nugent
        score, or else "".

    Returns
    -------
    DataFrame of shape (N, M)
        The matrix. The dictionary ``attrs["labels"]`` maps each row's name to its label.
    """
    check_choice("data set", name, ["digits", "ravel"])
    if name == "ravel":
        files = data.fetch(name)
        matrix = read_matrix(files["ravel_taxa.txt"], transpose=True)
        labels = read_labels(files["ravel_nugent.txt"], rows=matrix.index)
        matrix.attrs |= {"name": "Ravel et al. 2011", "labels": labels.to_dict()}
        return matrix
    digits = load_digits()
    index = pd.RangeIndex(1, len(digits.data) + 1, name="image")
    matrix = pd.DataFrame(digits.data, index, digits.feature_names)
    matrix.attrs = {"name": "scikit-learn's handwritten digits", "notes": ()}
    matrix.attrs["labels"] = dict(zip(index, map(str, digits.target), strict=True))
    return matrix
