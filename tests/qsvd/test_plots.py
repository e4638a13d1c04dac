import numpy as np
import pandas as pd

from qlab import style
from qlab.qsvd import plots


def test_plot_rows_keeps_long_legend_labels_distinct():
    points = pd.DataFrame(np.random.default_rng(0).poisson(9, (4, 2)), columns=["a", "b"])
    names = ["x" * 50 + "; iners", "x" * 50 + "; crispatus", "_$5_{", ""]
    figure = plots.plot_rows(points, pd.Series(names, name="$taxon"))
    style.render_figure(figure, "png")
    actual = [text.get_text().split()[-1] for text in figure.axes[0].get_legend().texts]
    assert actual == ["label", r"_\$5_{", "crispatus", "iners"]


def test_make_distinct_labels_numbers_names_that_shorten_to_the_same_text():
    labels = style.make_distinct_labels(["x" * 40 + middle + "x" * 40 for middle in "ab"])
    assert [label[-3:] for label in labels] == ["(1)", "(2)"]
