"""Shah et al. 2021: its published results, and its Figures 2–4."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qlab import style
from qlab.qgcn._model import PAPER_MODELS

__all__ = [
    "BEST_PUBLISHED_ACCURACY",
    "PUBLISHED_ACCURACY",
    "PUBLISHED_EDGES",
    "PUBLISHED_LOSS",
    "SOURCE",
    "compute_mean_curves",
    "plot_curves",
]

SOURCE = "Shah et al. 2021"
PUBLISHED_EDGES = {"Cora": 5429, "Citeseer": 4732, "PubMed": 44338}
# Table 2, with one row per model and one column per data set.
PUBLISHED_ACCURACY = pd.DataFrame(
    {
        "Cora": (80.82, 81.855, 80.67, 81.405, 82.045),
        "Citeseer": (69.515, 70.445, 69.775, 70.385, 70.975),
        "PubMed": (78.69, 78.345, 78.865, 79.065, 79.45),
    },
    list(PAPER_MODELS),
)
PUBLISHED_LOSS = pd.DataFrame(
    {
        "Cora": (1.072, 1.047, 1.030, 1.032, 1.061),
        "Citeseer": (1.373, 1.333, 1.361, 1.320, 1.362),
        "PubMed": (0.737, 0.697, 0.730, 0.690, 0.727),
    },
    list(PAPER_MODELS),
)
# The best published accuracies on the standard splits: Chen et al. 2020 and Feng et al. 2020.
BEST_PUBLISHED_ACCURACY = {
    "GCNII": {"Cora": 85.5, "Citeseer": 73.4, "PubMed": 80.3},
    "GRAND": {"Cora": 85.4, "Citeseer": 75.4, "PubMed": 82.7},
}
LINE_STYLES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def compute_mean_curves(runs: pd.DataFrame) -> pd.DataFrame:
    """Compute the data of Figures 2–4: the validation accuracy by epoch, averaged over splits.

    Parameters
    ----------
    runs : DataFrame
        One row per run, with the columns ``dataset``, ``method`` and ``curve``, which lists the
        validation accuracy of each epoch as a fraction. A run that stopped early keeps its last
        value. Only the paper's five models are used.

    Returns
    -------
    DataFrame
        The columns ``dataset``, ``method``, ``epoch``, and in per cent the mean ``accuracy`` and
        its standard ``deviation`` over splits.
    """
    tables = []
    for (dataset, model), group in runs[runs["method"].isin(PAPER_MODELS)].groupby(
        ["dataset", "method"], sort=False
    ):
        accuracies = 100 * pd.DataFrame([pd.Series(curve) for curve in group["curve"]]).ffill(
            axis=1
        )
        columns = {
            "epoch": accuracies.columns + 1,
            "accuracy": accuracies.mean(),
            "deviation": accuracies.std(),
        }
        tables.append(pd.DataFrame({"dataset": dataset, "method": model} | columns))
    return pd.concat(tables, ignore_index=True)


@style.styled
def plot_curves(table: pd.DataFrame, ax: Any = None) -> Figure:
    """Plot Figures 2–4 of Shah et al. 2021, with bands of one standard deviation.

    Parameters
    ----------
    table : DataFrame
        A result of `compute_mean_curves`.
    ax : Axes or sequence of Axes, optional
        One Axes for each data set. By default those of a new figure.

    Returns
    -------
    Figure
        The figure that contains the Axes.
    """
    dataset_count = table["dataset"].nunique()
    figure, panels = style.canvas(
        ax, figsize=(max(3.6 * dataset_count, 6.4), 3.6), ncols=dataset_count
    )
    for axes, (dataset, dataset_rows) in zip(
        np.ravel(panels), table.groupby("dataset", sort=False), strict=True
    ):
        for index, (model, curve) in enumerate(dataset_rows.groupby("method", sort=False)):
            color, mean, deviation = style.COLORS[index], curve["accuracy"], curve["deviation"]
            axes.plot(
                curve["epoch"],
                mean,
                color=color,
                linestyle=LINE_STYLES[index],
                label=model.replace("qgcn", "qgcn (reconstruction)"),
            )
            axes.fill_between(
                curve["epoch"],
                mean - deviation,
                mean + deviation,
                color=color,
                alpha=0.12,
                linewidth=0,
            )
        max_accuracy = dataset_rows["accuracy"].max()
        axes.set(
            title=dataset, xlabel="epoch", ylim=(max_accuracy - 15, min(max_accuracy + 4, 100))
        )
    np.ravel(panels)[0].set(ylabel="validation accuracy (%)")
    np.ravel(panels)[-1].legend(loc="lower right")
    return figure
