"""Write docs/api.md from the docstrings of qlab's public names."""

import importlib
import inspect
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import griffe
import griffe2md

OUTPUT_PATH = Path(__file__).with_name("api.md")
HEADER = "# API reference\n\n`make docs` generates this page from the docstrings."
MAX_VALUE_LENGTH = 120
RENDER_CONFIG: Any = griffe2md.default_config | {
    "heading_level": 3,
    "inherited_members": False,
    "members_order": "source",
    "show_bases": False,
    "show_if_no_docstring": False,
    "summary": False,
}


def iterate_public_modules(module: griffe.Module) -> Iterator[griffe.Module]:
    """Yield a module and its submodules whose names have no leading underscore."""
    yield module
    for name, submodule in sorted(module.modules.items()):
        if not (name.startswith("_") or submodule.is_alias):
            yield from iterate_public_modules(submodule)


def format_constant(value: object) -> str:
    """Return a constant's value or its keys, if they are short and the same on every machine."""
    if isinstance(value, Mapping):
        return f", with the keys {', '.join(f'`{key}`' for key in value)}"
    is_literal = isinstance(value, str | int | float | tuple) and " at 0x" not in repr(value)
    return f" = `{value!r}`" if is_literal and len(repr(value)) <= MAX_VALUE_LENGTH else ""


def render_reference() -> str:
    """Return the Markdown of the reference. A name with two paths is described at the first."""
    root_directory = OUTPUT_PATH.parent.parent
    package = griffe.load(
        "qlab", search_paths=[root_directory], docstring_parser="numpy", resolve_aliases=True
    )
    sections, first_paths = [HEADER], {}
    for module in iterate_public_modules(package):
        sections.append(f"## `{module.path}`\n\n{module.docstring.value}")
        imported = importlib.import_module(module.path)
        constants = []
        for name in imported.__all__:
            value, path = getattr(imported, name), f"{module.path}.{name}"
            if inspect.ismodule(value):
                continue
            if not callable(value):
                constants.append(f"- `{path}`{format_constant(value)}")
            elif first_paths.setdefault(value, path) != path:
                sections.append(f"### `{path}`\n\nThe same as `{first_paths[value]}`.")
            else:
                sections.append(
                    griffe2md.render_object_docs(module[name], RENDER_CONFIG, format_md=True)
                )
        if constants:
            sections += [f"### Constants of `{module.path}`", "\n".join(constants)]
    # Most type names have no heading on this page to link to.
    text = re.sub(r"\[([^\[\]]+)\]\(#[\w.]+\)", r"\1", "\n\n".join(map(str.strip, sections)))
    return text + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference())
