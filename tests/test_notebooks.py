import inspect
import itertools
import re

import pytest

import qlab
from qlab import QlabError
from qlab._runner import notebook_registry, parameters
from qlab._utils.run_metadata import to_json_value
from qlab.data import ReadOptions


@pytest.mark.parametrize("path", notebook_registry.list_built_in(), ids=lambda path: path.stem)
def test_notebook_has_title_parameter_descriptions_and_no_outputs(path):
    notebook = notebook_registry.read_notebook(path)
    assert notebook_registry.get_title(notebook)
    assert not any(cell.get("outputs") for cell in notebook["cells"])
    assert all(
        parameter.description for parameter in parameters.parse_declarations(notebook).values()
    )


@pytest.mark.parametrize("name", ["matrix", "documents", "tables", "texts", "graph"])
def test_analysis_notebook_is_a_thin_wrapper_of_its_function(name):
    notebook = notebook_registry.read_notebook(notebook_registry.find_notebook(f"your_{name}"))
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    code = "\n".join(cell["source"] for cell in cells if not cell["metadata"].get("tags"))
    assert len(code.splitlines()) <= 45
    assert not re.search(r"\b(def|lambda)\b|import.*\b_|\._", code)

    signature = inspect.signature(getattr(qlab, f"analyze_{name}"))
    defaults = dict.fromkeys(ReadOptions.__optional_keys__) | {"exclude": ()}
    defaults |= {key: parameter.default for key, parameter in signature.parameters.items()}
    for key, parameter in parameters.parse_declarations(notebook).items():
        assert to_json_value(defaults[key]) == parameter.default, key


@pytest.mark.parametrize(
    ("name", "file_parameter"),
    [
        *itertools.product(["4", "7", "8", "9", "10", "11"], ["data"]),
        *itertools.product(["7", "8", "10"], ["apply_to"]),
        ("7", "metadata"),
    ],
)
def test_error_message_suggests_a_declared_parameter(notebook, tmp_path, name, file_parameter):
    (tmp_path / "a.json").write_text('{"a": [{"x": 1}, {"x": 2}], "b": [{"x": 3}, {"x": 4}]}')
    with pytest.raises(QlabError, match="has tables under") as exc_info:
        notebook(
            name, **{file_parameter: tmp_path / "a.json"}, **{"ranks": [2]} if name == "7" else {}
        )
    suggested_name = re.search(r"Set (\w+)", str(exc_info.value))[1]
    assert suggested_name in parameters.parse_declarations(
        notebook_registry.read_notebook(notebook_registry.find_notebook(name))
    )
    assert (suggested_name == "sheet") == (file_parameter == "data")
