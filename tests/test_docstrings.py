"""Every public function, class and method has a complete numpydoc docstring."""

import inspect
import pkgutil
import re
import runpy
from annotationlib import Format
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator

import qlab


def list_public_modules():
    names = [module.name for module in pkgutil.walk_packages(qlab.__path__, "qlab.")]
    return [qlab, *(pkgutil.resolve_name(name) for name in names if "._" not in name)]


def list_public_objects():
    """Return the functions, classes and methods that the public modules export, by name."""
    modules = list_public_modules()
    exported = [getattr(module, name) for module in modules for name in module.__all__]
    objects = [value for value in exported if inspect.isclass(value) or inspect.isroutine(value)]
    for cls in filter(inspect.isclass, list(objects)):
        members = (getattr(cls, name) for name in vars(cls) if not name.startswith("_"))
        objects += filter(
            lambda member: inspect.isfunction(member) or inspect.ismethod(member), members
        )
    objects = [value for value in objects if value.__module__.startswith("qlab")]
    return {f"{value.__module__}.{value.__qualname__}": value for value in objects}


PUBLIC_OBJECTS = list_public_objects()


def get_section(docstring, title):
    match = re.search(rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", docstring, re.M | re.S)
    return match[1] if match else ""


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_public_docstring_describes_parameters_and_result(name):
    target = PUBLIC_OBJECTS[name]
    docstring = inspect.cleandoc(target.__doc__ or "")
    assert docstring
    # These inherit their constructors from other libraries.
    if inspect.isclass(target) and issubclass(target, BaseException | dict | Figure):
        return
    signature = inspect.signature(target, annotation_format=Format.STRING)
    entries = get_section(docstring, "Parameters") + get_section(docstring, "Attributes")
    headers = re.findall(r"^([*\w, ]+?)(?: :.*)?\n {4}\S", entries, re.M)
    documented = {word.lstrip("*") for header in headers for word in header.split(", ")}
    expected = {key for key in signature.parameters if key != "self" and not key.startswith("_")}
    assert expected - documented == set()
    if not inspect.isclass(target) and signature.return_annotation != "None":
        assert get_section(docstring, "Returns") or get_section(docstring, "Yields")
    if ".analyze_" in name or (inspect.isclass(target) and issubclass(target, BaseEstimator)):
        assert ">>> " in get_section(docstring, "Examples")


def test_api_reference_is_current_and_lists_every_public_name():
    generator = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "generate_api.py"))
    reference = generator["OUTPUT_PATH"].read_text()
    assert reference == generator["render_reference"](), "Run: make docs"
    paths = [
        f"{module.__name__}.{name}"
        for module in list_public_modules()
        for name in module.__all__
        if not inspect.ismodule(getattr(module, name))
    ]
    assert [path for path in paths if f"`{path}`" not in reference] == []
