"""A figure that is redrawn when its sliders, menus or text boxes change."""

import gc
import inspect
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets
import numpy as np
import traitlets
from matplotlib.figure import Figure

from qlab import style
from qlab._utils.errors import QlabError, format_error
from qlab._utils.progress import suppress_progress
from qlab.report import _display
from qlab.widgets import _session

DrawFunction = Callable[..., Figure | Iterable[Figure]]
STOPPED_MESSAGE = "Stopped before the end."


class _ValueMirror(ipywidgets.Text):
    """A hidden input whose placeholder the browser links to a control, so that CSS can match it."""

    placeholder = traitlets.Any().tag(sync=True)


class Explorer:
    """A figure that is redrawn when a control changes or, for a generator, on a button click.

    Attributes
    ----------
    controls : dict
        The input widgets, by the name of the argument that each sets.
    image, caption : Widget
        The latest figure, and the values for which it was drawn.
    status : Widget
        The error of a failed redraw, or the state of a generator.
    """

    def __init__(
        self, draw: DrawFunction, name: str, action: str, controls: dict[str, Any]
    ) -> None:
        self._draw, self._name, self._css_class = draw, name, f"qlab-{uuid.uuid4().hex[:8]}"
        self.controls = {key: _create_control(key, spec) for key, spec in controls.items()}
        self.status, self.caption = ipywidgets.HTML(), ipywidgets.HTML()
        self._start_button = ipywidgets.Button(description=action, button_style="primary")
        self._stop_button = ipywidgets.Button(description="Stop", disabled=True)
        save_button = ipywidgets.Button(description="Save figure")
        self._stop_event = threading.Event()

        # The first figure is drawn outside any callback, so that an error fails a batch run.
        (self._figure,) = deque(self._draw_figures(self.values), maxlen=1)
        png, saved_name, saved_paths = _display.save_figure(self._figure, name)
        self._view = _session.FigureView(saved_name, round(self._figure.get_figwidth() * style.DPI))
        self.image = self._view.image
        self._links = ipywidgets.HTML(_session.format_html("", _session.format_links(saved_paths)))
        self._show_image(png, self.values, self._build_stale_css())

        self._start_button.on_click(self._start_thread)
        self._stop_button.on_click(lambda _button: self._stop_event.set())
        save_button.on_click(self._save_figure)
        is_generator = inspect.isgeneratorfunction(inspect.unwrap(draw))
        for control in () if is_generator else self.controls.values():
            control.observe(self._redraw_without_gc, "value")
        _session.call_on_cell_rerun(self._stop_event.set)
        buttons = [self._start_button, self._stop_button] if is_generator else []
        self._box = ipywidgets.VBox(
            [
                _session.create_row(*self.controls.values(), *buttons),
                self.status,
                self.caption,
                self.image,
                _session.create_row(save_button, self._links),
                *self._create_mirrors(),
            ]
        ).add_class(self._css_class)

    @property
    def values(self) -> dict[str, Any]:
        """The controls' current values."""
        return {key: control.value for key, control in self.controls.items()}

    def _draw_figures(self, values: dict[str, Any]) -> Iterable[Figure]:
        result = self._draw(**values)
        return [result] if isinstance(result, Figure) else result

    def _start_thread(self, _button: object) -> None:
        if not self._start_button.disabled:
            self._stop_event.clear()
            self._start_button.disabled, self._stop_button.disabled = True, False
            self.status.value = _session.format_html("Working…")
            threading.Thread(target=self._redraw_figure, daemon=True).start()

    def _redraw_without_gc(self, _change: object) -> None:
        """Redraw, and defer the garbage collection of old figures, which is slower than drawing."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            self._redraw_figure()
        finally:
            if was_enabled:
                threading.Timer(0.1, gc.enable).start()

    def _redraw_figure(self) -> None:
        values, css, message = self.values, self._build_stale_css(), ""
        try:
            with suppress_progress():
                for figure in self._draw_figures(values):
                    if self._start_button.disabled and self._stop_event.is_set():
                        message = STOPPED_MESSAGE
                        # The text is part of the figure, so that saved copies show it too.
                        figure.text(
                            0.99, 0.99, message, ha="right", va="top", color=style.COLORS[1]
                        )
                    self._figure = figure
                    self._show_image(style.render_figure(figure, "png"), values, css, message)
                    if message:
                        break
        except Exception as error:
            message = f"Not redrawn. {format_error(error)}"
        self.status.value = _session.format_html(message)
        self._start_button.disabled, self._stop_button.disabled = False, True

    def _show_image(self, png: bytes, values: dict[str, Any], css: str, message: str = "") -> None:
        arguments = ", ".join(f"{key} = {str(value)[:80]}" for key, value in values.items())
        self._view.set_image(png, f"Drawn for {arguments}. {message}".strip())
        self.caption.value = _session.format_html(
            f"Drawn for {arguments}.",
            '<b class="qlab-stale" style="display:none">The controls have changed since.</b>'
            f"<style>{css}</style>",
        )

    def _save_figure(self, _button: object) -> None:
        _, _, saved_paths = _display.save_figure(self._figure, self._name)
        self._links.value = _session.format_html("", _session.format_links(saved_paths))

    def _create_mirrors(self) -> list[_ValueMirror]:
        mirrors = []
        for index, control in enumerate(self.controls.values()):
            if _format_css_value(control) is not None:
                mirror = _ValueMirror(layout={"display": "none"}).add_class(f"qlab-mirror-{index}")
                ipywidgets.jsdlink((control, _get_synced_trait(control)), (mirror, "placeholder"))
                mirrors.append(mirror)
        return mirrors

    def _build_stale_css(self) -> str:
        """Return CSS that fades the image while any control differs from its current value.

        The browser applies it without the kernel, so it works while the kernel is busy.
        """
        selectors = ", ".join(
            f'.qlab-mirror-{index} input:not([placeholder="{value}"])'
            for index, control in enumerate(self.controls.values())
            if (value := _format_css_value(control)) is not None
        )
        stale_box = f".{self._css_class}:has({selectors})"
        return selectors and (
            f"{stale_box} img{{opacity:.25;transition:opacity .1s .25s}}"
            f"{stale_box} .qlab-stale{{display:inline!important}}"
        )

    def _ipython_display_(self) -> None:
        self._view.display_widget(self._box)


def explore(draw: DrawFunction, name: str, action: str = "Start", /, **controls: Any) -> Explorer:
    """Create a control for each argument of ``draw``, and redraw its figure when they change.

    End a cell with this call to display the widget. A report shows the first figure instead.

    Parameters
    ----------
    draw : callable
        Takes the controls' values as keyword arguments, and returns a Matplotlib figure. A
        generator function may yield several, to show the progress of a long computation. It is
        then rerun only by a button, and can be stopped.
    name : str
        The first finished figure is saved under this name in ``figures/``.
    action : str, default="Start"
        The label of the button that starts a generator function.
    **controls : tuple, list, str, bool or widget
        One for each argument: ``(low, value, high)`` or ``(low, value, high, step)`` for a slider,
        a list for a menu, a string for a text box, a bool for a check box, or any ipywidgets
        widget that has a value.

    Returns
    -------
    Explorer
        The displayable widget. Its ``values`` are the controls' current values, by name.
    """
    return Explorer(draw, name, action, controls)


def _get_synced_trait(control: ipywidgets.ValueWidget) -> str:
    """Return the name of the trait that the browser holds. A menu syncs only its index."""
    return "index" if control.has_trait("index") else "value"


def _format_css_value(control: ipywidgets.ValueWidget) -> str | None:
    """Return the synced value as JavaScript prints it, escaped for CSS; None if unsupported."""
    value = getattr(control, _get_synced_trait(control))
    if isinstance(value, float) and (not value or 1e-6 <= abs(value) < 1e15):
        text = np.format_float_positional(value + 0.0, trim="-")
    elif isinstance(value, int | str):
        text = str(value).lower() if isinstance(value, bool) else str(value)
    else:
        return None
    return "".join(f"\\{ord(character):06x}" for character in text)


def _create_control(name: str, spec: Any) -> ipywidgets.ValueWidget:
    options = {"description": name.replace("_", " "), "style": _session.FULL_LABEL_STYLE}
    match spec:
        case ipywidgets.ValueWidget():
            return spec
        case bool():
            return ipywidgets.Checkbox(spec, **options)
        case str():
            return ipywidgets.Text(
                spec, continuous_update=False, layout={"width": "36em"}, **options
            )
        case list():
            return ipywidgets.Dropdown(options=spec, **options)
        case tuple((low, value, high, *extra)) if len(extra) <= 1:
            is_integer = all(isinstance(number, int) for number in spec)
            slider = ipywidgets.IntSlider if is_integer else ipywidgets.FloatSlider
            step = extra[0] if extra else 1 if is_integer else (high - low) / 100
            return slider(value, min=low, max=high, step=step, continuous_update=False, **options)
    raise QlabError(
        f"The control {name!r} must be (low, value, high), a list, a string, a bool or a widget;"
        f" got {spec!r}."
    )
