"""Notebook parameters: their declarations in the tagged cell, and parsing of their values."""

import ast
import io
import re
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qlab._utils.errors import QlabError, check_choice

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPES_BY_NAME: dict[str, type] = {
    value_type.__name__: value_type
    for value_type in (Path, list, tuple, dict, bool, float, int, str)
}
_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    dict: "a dictionary",
}
_PATH_NAME_PATTERN = re.compile(
    r"(^|_)(data|path|file|filename|dir|folder|input|csv)$", re.IGNORECASE
)


@dataclass(frozen=True)
class Parameter:
    """One assignment in the parameters cell.

    Attributes
    ----------
    default : object
        The assigned value, or its source code if that is not a literal.
    value_type, item_type : type or None
        The type of the value and, for a list or tuple, of its items. None if unknown.
    is_optional : bool
        Whether None is a valid value.
    is_path_object : bool
        Whether the notebook expects a `pathlib.Path` and not a str.
    """

    name: str
    default: Any
    source: str
    description: str
    value_type: type | None
    item_type: type | None
    is_optional: bool
    is_path_object: bool

    def parse(self, text: str) -> Any:
        """Convert ``text`` to this parameter's type, resolving a path in the working directory."""
        if self.is_optional and text.lower() in ("none", "null", ""):
            return None
        is_path = self.value_type is Path or (
            self.value_type in (str, None)
            and _PATH_NAME_PATTERN.search(self.name)
            and text
            and Path(text).exists()
        )
        try:
            return _parse_value(text, Path if is_path else self.value_type, self.item_type)
        except ValueError, SyntaxError, KeyError:
            item_description = _TYPE_DESCRIPTIONS.get(
                self.item_type or self.value_type or str, "a value"
            )
            expected = (
                f"a list like 1,2,3, each {item_description}"
                if self.value_type in (list, tuple)
                else item_description
            )
            raise QlabError(f"The parameter {self.name} takes {expected}, not {text!r}.") from None

    def coerce(self, value: Any) -> Any:
        """Convert a value assigned in code to this parameter's type. A str goes through `parse`."""
        if self.value_type in (Path, None):
            return None if isinstance(value, str) and not value and self.is_optional else value
        if self.value_type in (list, tuple) and value is None and not self.is_optional:
            return self.value_type()
        is_mistyped_number = (
            isinstance(value, int | float)
            and not isinstance(value, self.value_type)
            and self.value_type is not float
        )
        return self.parse(str(value)) if is_mistyped_number or isinstance(value, str) else value

    def parse_json_value(self, value: Any) -> Any:
        """Convert a value of run.json, which has no tuples or infinities, to this type."""
        needs_parsing = self.value_type in (tuple, list) or (
            self.value_type is float and isinstance(value, str)
        )
        return self.parse(str(value)) if needs_parsing and value is not None else value


def parse_declarations(notebook: dict[str, Any]) -> dict[str, Parameter]:
    """Return the parameters that a notebook assigns in its first cell tagged "parameters"."""
    if (cell_index := find_cell_index(notebook)) is None:
        return {}
    # IPython's magics and shell commands are not valid Python.
    source = re.sub(r"(?m)^[%!].*$", "", notebook["cells"][cell_index]["source"])
    try:
        statements = ast.parse(source).body
    except SyntaxError as error:
        raise QlabError(
            f"Line {error.lineno} of the parameters cell is not valid Python."
        ) from None
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}
    parameters = {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                annotation = ""
            case ast.AnnAssign(ast.Name(name), hint, ast.expr() as value):
                annotation = ast.unparse(hint)
            case _:
                continue
        lines = range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
        description = " ".join(comments[line].lstrip("# ") for line in lines if line in comments)
        parameters[name] = _create_parameter(name, value, annotation, description)
    return parameters


def find_cell_index(notebook: dict[str, Any]) -> int | None:
    """Return the index of the first cell tagged "parameters", or None."""
    cell_tags = [cell["metadata"].get("tags", []) for cell in notebook["cells"]]
    return next((index for index, tags in enumerate(cell_tags) if "parameters" in tags), None)


def split_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Split NAME=VALUE strings at their first equals sign."""
    texts: dict[str, str] = {}
    for assignment in assignments:
        name, separator, text = assignment.partition("=")
        if not separator or not name.strip():
            raise QlabError(f"Write a parameter as NAME=VALUE, not {assignment!r}.")
        if name.strip() in texts:
            raise QlabError(f"The parameter {name.strip()} is given twice.")
        texts[name.strip()] = text
    return texts


def check_names(names: Iterable[str], declared_names: Iterable[str]) -> None:
    """Raise `QlabError` for a name outside ``declared_names``. papermill would only warn."""
    choices = list(dict.fromkeys(declared_names))
    for name in names:
        check_choice("parameter", name, choices)


def format_assignments(values: dict[str, Any], declarations: dict[str, Parameter]) -> str:
    """Return Python code that assigns ``values`` as literals, so user input is never executed."""
    lines = []
    for name, value in values.items():
        code = _format_literal(value)
        if declarations[name].is_path_object and value is not None:
            code = f'__import__("pathlib").Path({code})'
        lines.append(f"{name} = {code}")
    return "\n".join(lines)


def _format_literal(value: Any) -> str:
    # Unlike repr, this writes infinity and NaN as valid Python.
    if isinstance(value, list | tuple):
        items = "".join(f"{_format_literal(item)}, " for item in value)
        return f"[{items[:-2]}]" if isinstance(value, list) else f"({items.rstrip()})"
    return ast.unparse(ast.Constant(value)) if isinstance(value, float) else repr(value)


def _create_parameter(name: str, value: ast.expr, annotation: str, description: str) -> Parameter:
    source = ast.unparse(value)
    is_path_object = re.match(r"(pathlib\.)?Path\b", source) is not None
    try:
        default = ast.literal_eval(value)
        value_type = type(default) if type(default) in _TYPES_BY_NAME.values() else None
    except ValueError, TypeError:
        default, value_type = source, Path if is_path_object else None
    item_types = {type(item) for item in default} if value_type in (list, tuple) else set()
    item_type = (
        float if item_types == {int, float} else item_types.pop() if len(item_types) == 1 else None
    )
    annotated_types = [
        _TYPES_BY_NAME[word] for word in re.findall(r"\w+", annotation) if word in _TYPES_BY_NAME
    ]
    if annotated_types and annotated_types[0] in (list, tuple):
        value_type, item_type = (
            annotated_types[0],
            annotated_types[1] if len(annotated_types) > 1 else item_type,
        )
    elif annotated_types:
        value_type = Path if Path in annotated_types else annotated_types[0]
        is_path_object |= annotated_types == [Path]
    is_optional = source == "None" or re.search(r"\b(None|Optional)\b", annotation) is not None
    return Parameter(
        name, default, source, description, value_type, item_type, is_optional, is_path_object
    )


def _parse_value(text: str, value_type: type | None, item_type: type | None = None) -> Any:
    if value_type is str:
        return text
    if value_type is Path:
        return str(Path(text).expanduser().resolve())
    if value_type is bool:
        return _BOOLEANS[text.strip().lower()]
    if value_type is float:
        return float(text)
    if value_type is int:
        return int(float(text)) if re.fullmatch(r"\d+[eE]\+?\d{1,2}", text) else int(text)
    try:
        literal = ast.literal_eval(text.strip())
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        literal = text
    if value_type in (list, tuple):
        if text.lstrip().startswith(("[", "(")) and isinstance(literal, list | tuple):
            items = (
                literal
                if item_type not in _TYPES_BY_NAME.values() or item_type in (list, tuple, dict)
                else [_parse_value(str(item), item_type) for item in literal]
            )
        else:
            contents = text.strip().removeprefix("[").removesuffix("]")
            items = [
                _parse_value(item.strip(), item_type)
                for item in contents.split(",")
                if item.strip()
            ]
        return value_type(items)
    if value_type is dict and not isinstance(literal, dict):
        raise ValueError(text)
    # Without a type, text is a number only if it equals the number's repr: 1.10 and 1e5 stay str.
    is_untyped_scalar = value_type is None and not text.strip().startswith(
        ("[", "(", "{", "'", '"')
    )
    if is_untyped_scalar and re.sub(r"e-0", "e-", repr(literal)) != re.sub(
        r"e-0", "e-", text.strip()
    ):
        return text
    return literal
