import ipywidgets
import matplotlib as mpl
import pytest

from qlab import QlabError, style, widgets


@style.styled
def plot_line(x, **_):
    if x == 0:
        raise QlabError("<b>zero</b>")
    figure, axes = style.canvas()
    axes.plot([0, x])
    return figure


def test_explore_redraws_on_change_and_keeps_the_image_after_an_error():
    explorer = widgets.explore(plot_line, "line", x=(0, 1, 2))
    initial_png = bytes(explorer.image.value)
    explorer.controls["x"].value = 0
    assert "&lt;b&gt;zero" in explorer.status.value
    assert bytes(explorer.image.value) == initial_png
    explorer.controls["x"].value = 2
    assert explorer.status.value == ""
    assert bytes(explorer.image.value) == style.render_figure(plot_line(2), "png") != initial_png


def test_explore_creates_a_control_for_each_type_of_value():
    explorer = widgets.explore(plot_line, "line", x=(0, 0.5, 1), menu=["a", "b"], name="c", on=True)
    assert explorer.values == {"x": 0.5, "menu": "a", "name": "c", "on": True}
    assert isinstance(explorer.controls["x"], ipywidgets.FloatSlider)


def test_explore_rejects_an_unsupported_control():
    with pytest.raises(QlabError, match="'x'"):
        widgets.explore(plot_line, "line", x=3)


def test_styled_figure_leaves_rc_params_unchanged():
    expected = dict(mpl.rcParams)
    style.render_figure(plot_line(1), "svg")
    assert dict(mpl.rcParams) == expected


def test_get_diverging_scale_is_centered_on_zero():
    assert style.get_diverging_scale([-1, 5])["norm"](0) == 0.5
