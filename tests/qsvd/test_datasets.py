import pandas as pd

from qlab import qsvd


def test_load_ravel_returns_samples_as_rows_with_nugent_labels():
    matrix = qsvd.load("ravel")
    labels = pd.Series(matrix.attrs["labels"])
    assert matrix.shape == (394, 305)
    assert set(labels) == {"low", "high", ""}
    assert (labels != "").sum() == 342
    lactobacilli = matrix.filter(like="Lactobacillus").sum(axis=1) / matrix.sum(axis=1)
    assert lactobacilli[labels == "low"].median() > 0.9 > lactobacilli[labels == "high"].median()
