"""Figures of the node classification models."""

from typing import Any

from matplotlib.figure import Figure

from qlab import style
from qlab.qgcn._result import Run

__all__ = ["plot_training"]


@style.styled
def plot_training(run: Run, epochs: int | None = None, ax: Any = None) -> Figure:
    """Plot the accuracy and the loss of a run by epoch.

    Parameters
    ----------
    run : Run
        A finished or intermediate run of a network.
    epochs : int, optional
        The upper limit of the epoch axis, to keep it fixed during training. By default the number
        of epochs run.
    ax : pair of Axes, optional
        The Axes for the accuracy and the loss. By default those of a new figure.

    Returns
    -------
    Figure
        The figure that contains the Axes.
    """
    margins = {"left": 0.08, "right": 0.98, "bottom": 0.15, "top": 0.9, "wspace": 0.22}
    figure, (accuracy_axes, loss_axes) = style.canvas(
        ax, figsize=(8, 3.2), ncols=2, gridspec_kw=margins
    )
    history = run.history
    for split, linestyle in (("train", "--"), ("validation", "-")):
        line_options = {"label": f"{split} nodes", "linestyle": linestyle, "linewidth": 1.1}
        accuracy_axes.plot(history["epoch"], 100 * history[f"{split}_accuracy"], **line_options)
        loss_axes.plot(history["epoch"], history[f"{split}_loss"], **line_options)
    for axes in (accuracy_axes, loss_axes):
        axes.axvline(run.epoch, color=style.GRAY, linewidth=0.8, label="weights kept")
        axes.set(xlabel="epoch", xlim=(0, 1.01 * (epochs or len(history))))
    title = f"{run.model}: {100 * run.validation_accuracy:.1f} % on the validation nodes"
    accuracy_axes.set(ylabel="accuracy (%)", ylim=(0, 102), title=title)
    loss_axes.set(ylabel="cross-entropy + weight penalty")
    accuracy_axes.legend(loc="lower center")
    return figure
