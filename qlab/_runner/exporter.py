"""The nbconvert exporter of report.html, for JupyterLab's export menu and ``nbconvert --to``."""

import copy
from datetime import datetime
from pathlib import Path
from typing import Any

from nbconvert.exporters import Exporter

from qlab._runner import notebook_contents, parameters
from qlab._utils import run_metadata
lazy from qlab._runner import html_report


class ReportExporter(Exporter):
    """Renders report.html from a notebook's existing outputs, without executing it."""

    export_from_notebook, output_mimetype = "qlab report", "text/html"

    def _file_extension_default(self) -> str:
        return ".html"

    def from_notebook_node(self, nb: Any, resources: Any = None, **_: Any) -> tuple[Any, Any]:
        """Return the HTML, and ``resources`` with the output extension."""
        notebook, resources = copy.deepcopy(nb), self._init_resources(resources)
        notebook_contents.make_outputs_static(notebook)
        values = {
            name: parameter.default
            for name, parameter in parameters.parse_declarations(notebook).items()
        }
        for output in notebook_contents.iter_outputs(notebook):
            values |= notebook_contents.get_qlab_metadata(output).get("parameters", {})
        metadata = run_metadata.RunMetadata(
            notebook=resources["metadata"]["name"],
            source="",
            built_in=False,
            profile=str(values.get("profile", "quick")),
            parameters=values,
            given=[],
            seed=values.get("seed"),
            inputs={},
            versions=run_metadata.get_versions(),
            started=datetime.now().isoformat(),
        )
        metadata.status, metadata.error = notebook_contents.get_outcome(notebook)
        execution_counts = [
            cell.execution_count
            for cell in notebook.cells
            if cell.cell_type == "code" and cell.source.strip()
        ]
        if metadata.status == "done" and None in execution_counts:
            metadata.notices.append(
                f"{execution_counts.count(None)} code cell(s) have not been run."
            )
        elif metadata.status == "done" and execution_counts != sorted(execution_counts):
            metadata.notices.append("The cells were not run in order, so some may be out of date.")
        notebook_contents.copy_results_to_metadata(notebook, metadata)
        return html_report.render_report(
            notebook, metadata, Path(resources["metadata"].get("path", ""))
        ), resources
