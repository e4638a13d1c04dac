"""The sweep panel's widgets, and the background thread that updates them."""

import base64
import html
import io
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import ipywidgets
import pandas as pd
from matplotlib.figure import Figure

from qlab import style
from qlab._sweep.run import Sweep
from qlab._utils.errors import format_error
from qlab._utils.files import get_run_directory
from qlab.data import write_csv
from qlab.report import _display, _storage, _tables
from qlab.widgets import _session
from qlab.widgets._call import CallSite
from qlab.widgets._sweep_config import SweepConfig

REDRAW_INTERVAL_SECONDS = 0.5
MAX_DOWNLOAD_BYTES = 5_000_000
SYNTAX_HINT = "Type values like 1, 2, 5 or 0 to 1 by 0.25. A single value fixes a parameter."
NOT_TOP_LEVEL_NOTE = (
    "This panel cannot see edits of its function or fixed values: run its cell again for those."
)
# Every panel of this kernel. Generated code refers through it to objects that have no name.
panels: list[SweepPanel] = []


class SweepPanel:
    """Widgets that run a sweep in worker processes, so that the kernel stays responsive.

    Attributes
    ----------
    table : DataFrame
        The points finished so far, as `qlab.sweep` returns them.
    setup : SweepConfig
        The arguments of the latest sweep.
    text_boxes : dict
        The text box of each parameter.
    start_button, cancel_button, status, image, download : Widget
        The buttons, the status line, the plot, and the links to the results.
    """

    def __init__(self, call: CallSite, name: str, plot: str | None, cache: bool) -> None:
        self._call, self._name = call, _storage.check_file_name(name)
        self._default_metric, self._use_cache = plot, cache
        panels.append(self)
        self._sweep: Sweep | None = None
        self._is_cancelled = False
        self.table = pd.DataFrame()
        self.setup = self._initial_setup = SweepConfig(call)
        self._build_widgets()
        _session.call_on_cell_rerun(self._cancel_sweep)

    @property
    def code(self) -> str:
        """The line of code that repeats the latest sweep."""
        return self.setup.format_code(f"qlab.widgets.panels[{panels.index(self)}].setup")

    def _build_widgets(self) -> None:
        # The saved state is specific to this cell and grid: editing the grid's code discards it.
        self._state_key = (
            f"panel {self._name} {_storage.get_cell_id() if _storage.is_interactive() else ''}"
        )
        self._state: dict[str, Any] = dict(_session.load_state(self._state_key) or {})
        if self._state.get("initial") != self.setup.axis_texts:
            self._state = {"initial": self.setup.axis_texts}
        self.text_boxes = {
            name: ipywidgets.Text(text, description=name, style=_session.FULL_LABEL_STYLE)
            for name, text in self._state.get("typed", self.setup.axis_texts).items()
        }
        self.start_button = ipywidgets.Button(description="Start", button_style="primary")
        self.cancel_button = ipywidgets.Button(description="Cancel", disabled=True)
        self._metric_menu = ipywidgets.Dropdown(description="plot", style=_session.FULL_LABEL_STYLE)
        self._progress_bar = ipywidgets.IntProgress()
        self._view = _session.FigureView(self._name, width=792)
        self.status, self._failure_list, self.download = (ipywidgets.HTML() for _ in range(3))
        self.image = self._view.image
        self.start_button.on_click(self._start_sweep)
        self.cancel_button.on_click(self._cancel_sweep)
        self._metric_menu.observe(lambda _change: self._update_image(), "value")
        for text_box in self.text_boxes.values():
            text_box.observe(lambda _change: self._save_state(), "value")
        self._set_status(SYNTAX_HINT)
        with suppress(KeyError, OSError):
            png = (_storage.get_notebook_path().parent / self._state["plot"]).read_bytes()
            self._view.set_image(png, "The plot of an earlier sweep.")
            self._set_status(
                f"The plot is that of an earlier sweep; Start makes a new one. {SYNTAX_HINT}"
            )
        if not self.image.value:
            self._update_image()

    def _get_axis_texts(self) -> dict[str, str]:
        return {name: text_box.value for name, text_box in self.text_boxes.items()}

    def _save_state(self, **entries: str) -> None:
        self._state |= {"typed": self._get_axis_texts(), **entries}
        _session.save_state(self._state_key, self._state)

    def _start_sweep(self, _button: object) -> None:
        if self.start_button.disabled:
            return
        try:
            self.setup = SweepConfig(self._call, self._initial_setup, self._get_axis_texts())
        except Exception as error:
            self._set_status(f"Not started. {format_error(error)}")
            return
        cancelled_sweep = self._sweep if self._is_cancelled else None
        self._sweep, self._is_cancelled = None, False
        self.start_button.disabled, self.cancel_button.disabled = True, False
        self._progress_bar.value, self.download.value, self.table = 0, "", pd.DataFrame()
        self._set_status("Starting…")
        threading.Thread(target=self._run_sweep, args=[cancelled_sweep], daemon=True).start()

    def _cancel_sweep(self, _button: object = None) -> None:
        self._is_cancelled = self._is_cancelled or self.start_button.disabled
        if self._sweep:
            self._sweep.cancel()

    def _run_sweep(self, cancelled_sweep: Sweep | None) -> None:
        """Run in the background thread. It only sets widgets: its output would reach no cell."""
        try:
            self._sweep = sweep = self.setup.create_sweep(self._use_cache)
            sweep.reuse_outcomes(cancelled_sweep)
            if self._is_cancelled:
                sweep.cancel()
            self._monitor_sweep(sweep)
        except Exception as error:
            self._set_status(format_error(error))
        finally:
            self.start_button.disabled, self.cancel_button.disabled = False, True

    def _monitor_sweep(self, sweep: Sweep) -> None:
        total, reused_count = len(sweep.points), len(sweep.outcomes)
        self._progress_bar.max = total
        self._show_results(sweep)
        start_time, last_redraw_time = time.monotonic(), 0.0
        for _ in sweep.iter_steps(requires_workers=True):
            done_count, now = len(sweep.outcomes), time.monotonic()
            if now - last_redraw_time >= REDRAW_INTERVAL_SECONDS:
                remaining = (now - start_time) / (done_count - reused_count) * (total - done_count)
                self._set_status(f"{done_count} of {total} points, about {remaining:.0f} s left.")
                self._show_results(sweep)
                last_redraw_time = time.monotonic()
        self._show_results(sweep)
        self._export_results(sweep)
        done_count, failed_count = len(sweep.outcomes), len(sweep.list_failed_indices())
        self._set_status(
            f"{'Done' if done_count == total else 'Cancelled'}: {done_count} of {total} points."
            + (f" {failed_count} of {total} points failed." if failed_count else "")
            + (f" {reused_count} were already known." if reused_count else "")
            + (" Start resumes." if done_count < total else "")
        )

    def _show_results(self, sweep: Sweep) -> None:
        self.table, self._progress_bar.value = sweep.to_frame(), len(sweep.outcomes)
        self._update_metric_menu()
        self._update_image()
        failures = "".join(map(_session.format_html, self.setup.format_failures(sweep)))
        css = "max-height:12em;overflow:auto;color:var(--jp-error-color1)"
        self._failure_list.value = f'<div style="{css}">{failures}</div>' if failures else ""

    def _update_metric_menu(self) -> None:
        """Offer the numeric results, the default first, and keep the selection if possible."""
        numeric_names = self.table.select_dtypes(["number", "bool"], exclude="complex").columns
        metrics = sorted(
            (name for name in numeric_names if name not in self.setup.grid),
            key=lambda name: name != self._default_metric,
        )
        if metrics and metrics != list(self._metric_menu.options):
            selected = self._metric_menu.value
            self._metric_menu.options = metrics
            self._metric_menu.value = selected if selected in metrics else metrics[0]

    def _plot_results(self) -> Figure:
        outcomes = self._sweep.copy_outcomes() if self._sweep else {}
        return self.setup.plot_outcomes(outcomes, self._metric_menu.value)

    def _update_image(self) -> None:
        if not get_run_directory():
            axes = "; ".join(f"{name} = {text}" for name, text in self.setup.axis_texts.items())
            done_count = len(self._sweep.outcomes) if self._sweep else 0
            caption = f"A sweep panel, with {done_count} point(s) of {axes}."
            self._view.set_image(style.render_figure(self._plot_results(), "png"), caption)

    def _export_results(self, sweep: Sweep) -> None:
        """Save the table and the figure, and show their links and the equivalent code."""
        table, saved_paths = self.setup.label_table(sweep, self.table), list[Path]()
        if len(table):
            _, _, figure_paths = _display.save_figure(self._plot_results(), self._name)
            saved_paths = [*_tables.save_table(table, self._name)[1], *figure_paths]
            if figure_paths:
                self._save_state(plot=Path(*figure_paths[0].parts[-4:]).as_posix())
        stream, download_link = io.BytesIO(), ""
        write_csv(table, stream)
        if stream.tell() <= MAX_DOWNLOAD_BYTES or not saved_paths:
            url = f"data:text/csv;base64,{base64.b64encode(stream.getvalue()).decode()}"
            download_link = (
                f'<a download="{self._name}.csv" href="{url}" style="text-decoration:underline">'
                "Download CSV</a>."
            )
        self.download.value = _session.format_html(
            "",
            f"{download_link} {_session.format_links(saved_paths)}"
            " The DataFrame is this panel's <code>table</code>. To repeat it:"
            f'<pre style="white-space:pre-wrap">{html.escape(self.code)}</pre>',
        )

    def _set_status(self, message: str) -> None:
        self.status.value = _session.format_html(
            message if self._call.is_top_level else f"{message} {NOT_TOP_LEVEL_NOTE}"
        )

    def _run_initial_grid(self) -> None:
        self._sweep = self.setup.create_sweep(self._use_cache)
        self.table = self._sweep.run_to_completion(strict=True)
        self._update_metric_menu()

    def _ipython_display_(self) -> None:
        if get_run_directory() and self._sweep:
            caption = f"In JupyterLab this is a live panel. The same sweep in code: {self.code}"
            _display.figure(self._plot_results(), self._name, caption)
            _tables.table(self.setup.label_table(self._sweep, self.table), self._name, rows=0)
        else:
            inputs = _session.create_row(*self.text_boxes.values())
            toolbar = _session.create_row(
                self.start_button, self.cancel_button, self._progress_bar, self._metric_menu
            )
            self._view.display_widget(
                ipywidgets.VBox(
                    [inputs, toolbar, self.status, self._failure_list, self.image, self.download]
                )
            )


def sweep_panel(
    function: Callable[..., Any],
    grid: Mapping[str, Any],
    *,
    fixed: Mapping[str, Any] | None = None,
    name: str = "sweep",
    plot: str | None = None,
    cache: bool = False,
) -> SweepPanel:
    """Create a panel that configures, runs and plots `qlab.sweep`.

    End a cell with the panel to display it. Under ``qlab run`` it sweeps ``grid`` immediately, and
    the report shows a static image.

    Parameters
    ----------
    function : callable
        The function to evaluate at each point, as in `qlab.sweep`.
    grid : mapping
        The initial values of each parameter, as ``{name: values}``.
    fixed : mapping, optional
        Arguments that all points share.
    name : str, default="sweep"
        The results are saved under this name in ``figures/`` and ``tables/``.
    plot : str, optional
        The result to plot first. The default is the first numeric result.
    cache : bool, default=False
        Whether to store and reuse the points, as in `qlab.sweep`.

    Returns
    -------
    SweepPanel
        The displayable panel, which is also appended to ``widgets.panels``. Its ``table`` is the
        DataFrame of the finished points.
    """
    # An iterator can be consumed only once, and each start reads the axes again.
    axes = {key: list(axis) if isinstance(axis, Iterator) else axis for key, axis in grid.items()}
    call = CallSite(sys._getframe(1), function=function, grid=axes, fixed=fixed)
    panel = SweepPanel(call, name, plot, cache)
    if get_run_directory():
        # An error here fails the run, whereas IPython suppresses one raised during display.
        panel._run_initial_grid()
    return panel
