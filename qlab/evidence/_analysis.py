"""The result of an analysis of a user's data."""

import base64
import html
import inspect
import os
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from qlab._utils.errors import QlabError, check_choice
from qlab._utils.files import PathLike, compute_checksum, write_atomically
from qlab._utils.run_metadata import DISTRIBUTION, RunMetadata, get_versions, to_json_value
from qlab.data._export import write_csv
from qlab.data._table import ReadOptions
from qlab.evidence._comparison import Comparison
from qlab.evidence._outputs import FigureOutput, Metrics, Output, Sentence, TableOutput
lazy from qlab import style

_INPUT_PARAMETERS = {"data", "edges", "metadata", "apply_to", "vector_file", "model_folder"}
_CITED_PACKAGES = {
    "qlab": DISTRIBUTION,
    "NumPy": "numpy",
    "SciPy": "scipy",
    "scikit-learn": "scikit-learn",
}


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """The result of an ``analyze_*`` function or of `hsm.estimate_power`.

    Each figure has a method that draws it, such as ``plot_comparison`` or ``plot_map``; ``dir``
    lists them. The result can be pickled, and loaded by the same version of qlab.

    Attributes
    ----------
    summary : str
        The answer, in at most 50 words.
    methods_text : str
        A paragraph for a paper: the data, settings, tests, citations and versions.
    sections : mapping of str to tuple
        The outputs in the order of a report. `report.section` displays one section.
    comparison : Comparison or None
        The candidate and its baselines. None if there are no labels to score against.
    model : object
        The fitted model that produced the exported results.
    """

    summary: str
    methods_text: str
    sections: Mapping[str, Sequence[Output]]
    comparison: Comparison | None = None
    model: Any = None
    _apply: Callable[[Any], pd.DataFrame] | None = None
    _metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def findings(self) -> tuple[str, ...]:
        """The results in sentences, the most important first."""
        return self._get_sentences("lead") + self._get_sentences("finding")

    @property
    def notes(self) -> tuple[str, ...]:
        """What was skipped or decided, and other caveats."""
        return self._get_sentences("notice")

    @property
    def metrics(self) -> Mapping[str, float]:
        """The headline numbers by name."""
        items = (item for metrics in self._get_outputs(Metrics) for item in metrics.values.items())
        return frozendict({name: float(value) for name, value in items})

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        """Copies of the exported tables, by the names of their CSV files."""
        outputs = self._get_outputs(TableOutput)
        return frozendict({output.name: output.table.copy(deep=False) for output in outputs})

    def apply_to(self, new_data: Any) -> pd.DataFrame:
        """Apply the fitted model to new data, without fitting again.

        Parameters
        ----------
        new_data : path or DataFrame
            In the same format as the analysed data, or of the method's own input type.

        Returns
        -------
        DataFrame
            The coordinates or predictions of each new row.
        """
        if self._apply is None:
            raise QlabError("This analysis has no model that applies to new_data. Add it to data.")
        return self._apply(new_data)

    def get_controls(self, name: str) -> Mapping[str, Any]:
        """Return the arguments of `widgets.explore` for an interactive figure.

        Parameters
        ----------
        name : str
            The figure's name, such as "search".

        Returns
        -------
        mapping
            A control for each argument of ``plot_<name>``.
        """
        check_choice("figure", name, self._get_figures())
        return self._get_figures()[name].controls or {}

    def save_results(self, output_directory: PathLike) -> Path:
        """Write ``tables/*.csv``, ``figures/*.png``, ``figures/*.svg`` and ``run.json``.

        Parameters
        ----------
        output_directory : path
            Created if it does not exist. No existing file is replaced.

        Returns
        -------
        Path
            The directory.
        """
        directory, figures = Path(output_directory).expanduser(), self._get_outputs(FigureOutput)
        if any((directory / name).exists() for name in ("run.json", "tables", "figures")):
            raise QlabError(
                f"output_directory={str(directory)!r} already has results. Use another."
            )
        (directory / "tables").mkdir(parents=True)
        for name, table in self.tables.items():
            write_csv(table, directory / "tables" / f"{name}.csv")
        for output in figures:
            figure = output.plot()
            for suffix in ("png", "svg"):
                path = directory / "figures" / f"{output.name}.{suffix}"
                write_atomically(path, style.render_figure(figure, suffix))
        RunMetadata(
            **self._metadata,
            versions=get_versions(),
            status="done",
            notices=list(self.notes),
            findings=[self.summary, *self.findings],
            headline=dict(self.metrics),
            better={
                name: metrics.better
                for metrics in self._get_outputs(Metrics)
                for name in metrics.values
                if metrics.better
            },
            figures=[output.name for output in figures if output.is_headline],
        ).save(directory)
        return directory

    def _get_outputs[T](self, output_type: type[T]) -> list[T]:
        outputs = (output for section in self.sections.values() for output in section)
        return [output for output in outputs if isinstance(output, output_type)]

    def _get_sentences(self, role: str) -> tuple[str, ...]:
        return tuple(output.text for output in self._get_outputs(Sentence) if output.role == role)

    def _get_figures(self) -> dict[str, FigureOutput]:
        return {output.alias or output.name: output for output in self._get_outputs(FigureOutput)}

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("plot_") and (
            output := self._get_figures().get(name.removeprefix("plot_"))
        ):
            return output.plot
        raise AttributeError(f"This Analysis has no attribute {name!r}.", name=name, obj=self)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(f"plot_{name}" for name in self._get_figures())]

    def __repr__(self) -> str:
        return f"Analysis({self.summary!r})"

    def _repr_html_(self) -> str:
        figures = [output for output in self._get_outputs(FigureOutput) if output.is_headline]
        images = (style.render_figure(output.plot(), "png") for output in figures[:1])
        fragments = [
            f"<p><b>{html.escape(self.summary)}</b></p>",
            *(
                f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}">'
                for png in images
            ),
            self.comparison._repr_html_() if self.comparison else "",
        ]
        # These classes stop JupyterLab from typesetting a user's dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(fragments)}</div>'


def record_call[**P](notebook: str) -> Callable[[Callable[P, Analysis]], Callable[P, Analysis]]:
    """Make a function's `Analysis` record the call, as a run of the equivalent ``notebook``."""

    def decorate(function: Callable[P, Analysis]) -> Callable[P, Analysis]:
        @wraps(function)
        def run_analysis(*args: P.args, **kwargs: P.kwargs) -> Analysis:
            start_time, started = time.perf_counter(), datetime.now().astimezone()
            metadata = _describe_arguments(inspect.signature(function).bind(*args, **kwargs))
            analysis = function(*args, **kwargs)
            metadata |= {"notebook": notebook, "source": "", "built_in": True}
            metadata |= {
                "started": started.isoformat(),
                "seconds": round(time.perf_counter() - start_time, 2),
            }
            versions = ", ".join(
                f"{name} {version(package)}" for name, package in _CITED_PACKAGES.items()
            )
            return replace(
                analysis,
                methods_text=f"{analysis.methods_text} The analysis used {versions} and Python"
                f" {platform.python_version()}, with the random seed {metadata['seed']}.",
                sections=frozendict(
                    {name: tuple(outputs) for name, outputs in analysis.sections.items()}
                ),
                _metadata=metadata,
            )

        return run_analysis

    return decorate


def _describe_arguments(call: inspect.BoundArguments) -> dict[str, Any]:
    """Return the fields of `RunMetadata` that depend on a call's arguments."""
    read_options = call.arguments.pop("read_options", {})
    explicit_names = [*call.arguments, *read_options]
    for name in read_options:
        check_choice(
            "parameter", name, [*call.signature.parameters, *ReadOptions.__optional_keys__]
        )
    call.apply_defaults()
    parameters = {
        name: value for name, value in call.arguments.items() if name != "read_options"
    } | read_options
    inputs = {}
    for name in _INPUT_PARAMETERS & parameters.keys():
        if isinstance(value := parameters[name], str | os.PathLike):
            path = Path(value).expanduser().resolve()
            parameters[name] = str(path)
            if value and os.access(path, os.R_OK):
                inputs[str(path)] = compute_checksum(path)
        elif value is not None:
            parameters[name] = f"<{type(value).__name__}>"
    return {
        "parameters": to_json_value(parameters),
        "given": explicit_names,
        "inputs": inputs,
        "seed": parameters["seed"],
        "profile": parameters.get("profile", "quick"),
    }
