"""A notebook's parameters: their validation in any run, and their form in JupyterLab."""

import itertools
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Unpack

import ipywidgets

from qlab._runner import notebook_registry, parameters, plan
from qlab._runner.parameters import Parameter
from qlab._utils.errors import QlabError, check_choice, format_error
from qlab._utils.files import write_atomically
from qlab._utils.run_metadata import to_json_value
from qlab.data._table import ReadOptions, as_list
from qlab.data._table_cleanup import make_secondary_options, open_table
from qlab.report import _display, _storage, _tables
from qlab.widgets import _session

UPLOAD_DIRECTORY = "data"
MAX_LISTED_PATHS, MAX_LISTED_COLUMNS = 500, 2000
_READ_OPTION_NAMES = ("sheet", "separator", "encoding", "header", "totals")


def settings(
    notebook: str, variables: dict[str, Any], /, **columns: Sequence[str]
) -> Mapping[str, Any]:
    """Validate a notebook's parameters and, in JupyterLab, display a form that sets them.

    Text is parsed as on the command line, so "a, b" is a list. A value chosen in the form applies
    until that parameter is edited in the code.

    Parameters
    ----------
    notebook : str
        The name or path of the notebook whose parameters cell declares the types.
    variables : dict
        The notebook's ``globals()``. The converted and the chosen values are assigned in it.
    **columns : sequence of str
        Each keyword is a file parameter, and its value lists the parameters that name columns of
        that file. The form previews the file, and offers its column names for those parameters.

    Returns
    -------
    Mapping
        A view of the parameters, which reflects later changes to the form or the variables.
    """
    declarations = parameters.parse_declarations(
        notebook_registry.read_notebook(notebook_registry.find_notebook(notebook))
    )
    declarations = {name: value for name, value in declarations.items() if name in variables}
    variables |= {
        name: parameter.coerce(variables[name]) for name, parameter in declarations.items()
    }
    if _storage.is_interactive():
        _storage.reset_session()
        Form(declarations, variables, columns).display_widgets()
    if "profile" in declarations:
        check_choice("profile", variables["profile"], plan.PROFILES)
    return _ParameterView(variables, list(declarations))


@dataclass(frozen=True, repr=False)
class _ParameterView(Mapping[str, Any]):
    """The current values of ``names`` in a notebook's ``variables``."""

    variables: dict[str, Any]
    names: list[str]

    def __getitem__(self, name: str) -> Any:
        return self.variables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def _ipython_display_(self) -> None:
        """Display nothing, so that `settings` can end a cell."""


class Form:
    """Controls that assign a notebook's parameters, and save them for its next run.

    ``column_parameters`` maps each file parameter to the parameters that name its columns.

    Attributes
    ----------
    controls : dict
        The widget of each parameter.
    status : Widget
        The reason that a typed value or an upload was rejected.
    """

    def __init__(
        self,
        declarations: dict[str, Parameter],
        variables: dict[str, Any],
        column_parameters: dict[str, Sequence[str]],
    ) -> None:
        self._declarations, self._variables = declarations, variables
        self._column_parameters = column_parameters
        self._is_updating = False
        self._preview_file = lru_cache(len(column_parameters))(_preview_file)
        # For each overridden parameter: [its value in the code, its value in the form].
        self._overrides: dict[str, list[Any]] = {
            name: pair
            for name, pair in (_session.load_state("parameters") or {}).items()
            if name in declarations and to_json_value(variables[name]) in pair
        }
        self._code_values = {name: variables[name] for name in declarations}
        for name, (code_value, form_value) in self._overrides.items():
            if to_json_value(variables[name]) != code_value:
                self._code_values[name] = code_value
            variables[name] = form_value
        _session.save_state("parameters", self._overrides)
        self.status = ipywidgets.HTML()
        self._previews = {name: ipywidgets.HTML() for name in column_parameters}
        self.controls = {name: self._create_control(name) for name in declarations}
        self._update_controls()
        for name, control in self.controls.items():
            control.observe(lambda change, name=name: self._apply_input(name, change.new), "value")

    def display_widgets(self) -> None:
        """Display the form, the button that runs the notebook, and the equivalent command."""
        rows = {name: self._create_row(name) for name in self._declarations}
        file_widgets = [
            widget
            for file_parameter, names in self._column_parameters.items()
            for widget in (
                rows[file_parameter],
                self._previews[file_parameter],
                *(rows[name] for name in names),
            )
        ]
        manuscript_box = ipywidgets.Checkbox(
            description="also save PDF, 300 dpi PNG and LaTeX", indent=False
        )
        manuscript_box.observe(self._toggle_manuscript, "value")
        manuscript_box.value = bool(_session.load_state("manuscript"))
        reset_button = ipywidgets.Button(description="Reset to the code")
        reset_button.on_click(self._reset_parameters)
        other_rows = [row for row in rows.values() if row not in file_widgets]
        accordion = ipywidgets.Accordion(
            [ipywidgets.VBox([*other_rows, _session.create_row(manuscript_box, reset_button)])],
            titles=["More settings" if file_widgets else "Settings"],
        )
        _display.display_bundle(
            ipywidgets.VBox([*file_widgets, accordion, self.status])._repr_mimebundle_(), live=True
        )
        _display.show_button("Run the notebook", "notebook:run-all-cells")
        values = {name: to_json_value(self._variables[name]) for name in self._declarations}
        command = ["qlab", "run", _storage.get_notebook_path().name]
        for name in self._overrides:
            command += ["-p", f"{name}={_format_input(values[name])}"]
        sentence = f"This run takes values from the form. As a command: {shlex.join(command)}"
        bundle = (
            _display.make_paragraph_bundle(sentence, "text")
            if self._overrides
            else {"text/plain": ""}
        )
        _display.display_bundle(bundle, parameters=values)

    def _create_control(self, name: str) -> ipywidgets.ValueWidget:
        options = {
            "description": name,
            "style": {"description_width": "9em"},
            "layout": {"width": "26em", "flex": "none"},
        }
        is_column = any(name in names for names in self._column_parameters.values())
        if is_column and self._declarations[name].value_type is list:
            return ipywidgets.SelectMultiple(rows=4, **options)
        if is_column or self._declarations[name].value_type in (Path, bool):
            return ipywidgets.Dropdown(**options)
        return ipywidgets.Text(continuous_update=False, placeholder="default", **options)

    def _create_row(self, name: str) -> ipywidgets.HBox:
        parameter, buttons = self._declarations[name], []
        if parameter.value_type is Path:
            upload_button = ipywidgets.FileUpload(layout={"width": "9em"})
            upload_button.observe(lambda change: self._save_uploads(name, change.new), "value")
            refresh_button = ipywidgets.Button(
                icon="refresh", tooltip="List the files again", layout={"width": "3em"}
            )
            refresh_button.on_click(self._refresh_files)
            buttons = [upload_button, refresh_button]
        description = ipywidgets.HTML(_session.format_html(parameter.description))
        return _session.create_row(self.controls[name], *buttons, description)

    def _update_controls(self) -> None:
        """Set the options of every control, and set its value to that of its parameter."""
        choices: dict[str, list[Any]] = {}
        for file_parameter, names in self._column_parameters.items():
            choices |= dict.fromkeys(names, self._read_column_names(file_parameter))
        has_path = any(parameter.value_type is Path for parameter in self._declarations.values())
        paths = _list_data_paths() if has_path else []
        self._is_updating = True
        for name, control in self.controls.items():
            parameter, value = self._declarations[name], self._variables[name]
            if isinstance(control, ipywidgets.SelectMultiple):
                control.options = list(dict.fromkeys([*choices[name], *value]))
                control.value = tuple(value)
            elif isinstance(control, ipywidgets.Dropdown):
                default_choices: Sequence[Any] = (
                    paths if parameter.value_type is Path else [True, False]
                )
                items = [
                    *[None] * parameter.is_optional,
                    *choices.get(name, default_choices),
                    value,
                ]
                unique_items = {repr(item): item for item in items}
                control.options = [
                    ("(default)" if item is None else str(item)[:80], item)
                    for item in unique_items.values()
                ]
                control.index = list(unique_items).index(repr(value))
            else:
                is_unset = value is None or (
                    isinstance(value, list) and not (value or parameter.is_optional)
                )
                control.value = "" if is_unset else _format_input(value)
        self._is_updating = False

    def _read_column_names(self, file_parameter: str) -> list[str]:
        """Return the column names of a parameter's file, and update its preview."""
        path = self._variables[file_parameter]
        if not isinstance(path, str | Path) or Path(path).is_dir():
            self._previews[file_parameter].value = ""
            return []
        options: Any = {name: self._variables.get(name) for name in _READ_OPTION_NAMES}
        if file_parameter != "data":
            # A second file has prefixed options, such as edge_sheet for the parameter edges.
            prefix = f"{file_parameter.removesuffix('s')}_"
            sheet, header = (self._variables.get(prefix + name) for name in ("sheet", "header"))
            options = make_secondary_options(options, prefix, sheet, header)
        column_names, self._previews[file_parameter].value = self._preview_file(path, **options)
        return column_names

    def _apply_input(self, name: str, raw_value: Any) -> None:
        if self._is_updating:
            return
        try:
            is_text = isinstance(self.controls[name], ipywidgets.Text)
            value = self._declarations[name].parse(raw_value) if is_text else raw_value
            if name == "profile":
                check_choice("profile", value, plan.PROFILES)
        except QlabError as error:
            self.status.value = _session.format_html(f"Not applied. {error}")
            return
        self.status.value = ""
        self._set_parameter(name, list(value) if isinstance(value, tuple) else value)
        if name in self._column_parameters or name.endswith(_READ_OPTION_NAMES):
            # Reset the parameters that name columns which the new file does not have.
            column_names = self._read_column_names(name) if name in self._column_parameters else []
            for dependent in self._column_parameters.get(name, ()):
                if not {*as_list(self._variables[dependent])} <= {*column_names}:
                    self._set_parameter(dependent, self._declarations[dependent].default)
            self._update_controls()

    def _set_parameter(self, name: str, value: Any) -> None:
        self._variables[name] = value
        self._overrides[name] = [to_json_value(self._code_values[name]), to_json_value(value)]
        if self._overrides[name][0] == self._overrides[name][1]:
            del self._overrides[name]
        _session.save_state("parameters", self._overrides)

    def _toggle_manuscript(self, change: Any) -> None:
        _storage.manuscript(change.new)
        _session.save_state("manuscript", change.new)

    def _refresh_files(self, _button: object) -> None:
        self._preview_file.cache_clear()
        self._update_controls()

    def _reset_parameters(self, _button: object) -> None:
        for name, value in self._code_values.items():
            self._set_parameter(name, value)
        self._update_controls()

    def _save_uploads(self, name: str, uploads: Sequence[Any]) -> None:
        """Save each upload without overwriting another file, and assign it to ``name``."""
        for upload in uploads:
            file_name, contents = Path(upload.name).name, bytes(upload.content)
            candidates = (
                Path(UPLOAD_DIRECTORY, f"{number}_{file_name}" if number > 1 else file_name)
                for number in itertools.count(1)
            )
            path = next(
                path for path in candidates if not path.exists() or path.read_bytes() == contents
            )
            try:
                write_atomically(path, contents)
            except OSError as error:
                self.status.value = _session.format_html(f"Not uploaded. {format_error(error)}")
                return
            self._apply_input(name, path.as_posix())
            self._update_controls()


def _preview_file(path: str | Path, **options: Unpack[ReadOptions]) -> tuple[list[str], str]:
    """Return a file's column names, and HTML with its first rows or with the read error."""
    try:
        table = open_table(path, as_lines=True, **options)
    except QlabError as error:
        return [], _session.format_html(f"No columns to choose from yet. {error}")
    head = table.select_rows(slice(3)).to_frame(range(min(len(table.names), 10)))
    head = head.map(lambda cell: cell if len(cell) < 40 else f"{cell[:39]}…")
    preview = _session.format_html(
        f"{table.name}: {len(table):,} rows and {len(table.names):,} columns.",
        f'<div class="jp-RenderedHTMLCommon">{_tables.to_html(head)}</div>',
    )
    return [name for name in table.names[:MAX_LISTED_COLUMNS] if name], preview


def _list_data_paths() -> list[str]:
    """List the possible input files and directories, breadth first and up to three levels deep."""
    paths: list[str] = []
    directories = [Path()]
    for directory in directories:
        for path in sorted(directory.iterdir()) if os.access(directory, os.R_OK) else ():
            is_generated = path.name in (_storage.RESULTS_DIRECTORY, "reports", "__pycache__")
            if not (is_generated or path.name.startswith(".") or path.suffix == ".ipynb"):
                paths.append(path.as_posix())
                directories += [path] if path.is_dir() and len(path.parts) < 3 else []
        if len(paths) >= MAX_LISTED_PATHS:
            break
    return paths[:MAX_LISTED_PATHS]


def _format_input(value: Any) -> str:
    """Format a value as it would be typed in a text box or on the command line."""
    is_plain_list = isinstance(value, list) and not any("," in str(item) for item in value)
    return ", ".join(map(str, value)) if is_plain_list and value else str(value)
