import numpy as np

from qlab import style
from qlab._sweep import plots

# This is invalid mathtext, so rendering fails unless the label is escaped.
METRIC = "$5_{"


def test_plot_sweep_leaves_a_gap_in_a_line_for_a_missing_point():
    points = [{"a": a, "b": b} for a in (3, 1, 2) for b in (0, 1)]
    (axes,) = plots.plot_sweep(points, [np.nan, 1, 10, 2, 20, 3], METRIC).axes
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), [10, 20, np.nan])


def test_plot_sweep_masks_missing_points_and_marks_infinities_in_a_heat_map():
    points = [{"a": a, "b": b} for a in range(6) for b in range(5)]
    figure = plots.plot_sweep(points, [-10, np.inf, 20, -np.inf] + [np.nan] * 26, METRIC)
    (image,) = figure.axes[0].images
    assert image.get_array().compressed().tolist() == [-10, 20]
    assert (image.norm.vmin, image.norm.vmax) == (-20, 20)
    assert [text.get_text() for text in figure.axes[0].texts] == ["∞", "−∞"]
    assert style.render_figure(figure, "png").startswith(b"\x89PNG")
