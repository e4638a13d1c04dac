"""Digests of the code and data loaded in this process, which may differ from the files on disk."""

import copyreg
import dis
import functools
import hashlib
import importlib.util
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import psutil

from qlab._utils.files import compute_checksum, list_files

PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
_LIBRARY_DIRECTORIES = (
    PACKAGE_DIRECTORY,
    *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib")),
    *(Path(name).resolve() for name in [*site.getsitepackages(), site.getusersitepackages()]),
)
# These attributes do not affect a result, or the interpreter changes them at run time.
_IGNORED_CLASS_ATTRIBUTES = {
    "__annotate_func__",
    "__annotations__",
    "__annotations_cache__",
    "__classdictcell__",
    "__dataclass_fields__",
    "__dict__",
    "__doc__",
    "__firstlineno__",
    "__slotnames__",
    "__weakref__",
    "_abc_impl",
}
_CACHE_WRAPPER_TYPE = type(functools.cache(len))
# The name of a qlab module, and the name of one of its globals.
Binding = tuple[str, str]


class FingerprintError(Exception):
    """An object cannot be decomposed for a digest, such as a lock or an open file."""


def describe_environment() -> tuple[object, ...]:
    """Return the Python version, the contents of qlab's files and the installed versions."""
    package_files = [
        path
        for path in list_files(PACKAGE_DIRECTORY)
        if not path.is_relative_to(PACKAGE_DIRECTORY / "notebooks")
    ]
    # The name of a metadata directory contains the version, so nothing needs parsing.
    distributions = sorted(path for root in _LIBRARY_DIRECTORIES for path in root.glob("*-info"))
    # A process may have loaded an older version of a file that was modified after its start.
    # Its start time then enters the digest, so that no later process reuses its results.
    start_time = psutil.Process().create_time()
    is_outdated = any(path.stat().st_mtime > start_time for path in package_files + distributions)
    return (
        sys.version,
        [path.read_bytes() for path in package_files],
        [path.name for path in distributions],
        is_outdated and start_time,
    )


def digest_bindings(bindings: Iterable[Binding]) -> str:
    """Digest the values of ``bindings``, to check that two processes run the same qlab code."""
    modules = ((importlib.import_module(module), name) for module, name in sorted(bindings))
    return Fingerprint([_get_global(vars(module), name) for module, name in modules]).digest


class Fingerprint:
    """The digest of ``objects``, and of the user's and qlab's code and globals that they reference.

    A `pathlib.Path` is hashed by its contents. ``checksums`` memoises those across instances.

    Attributes
    ----------
    digest : str
        The SHA-256, in hexadecimal.
    user_modules : set of str
        The names of the user's modules whose code was visited.
    bindings : set of tuple
        The qlab globals that were visited.
    source_files : dict
        The files of the visited functions, by ``(function name, first line number)``.
    """

    def __init__(self, *objects: object, checksums: dict[Path, str] | None = None) -> None:
        self.user_modules: set[str] = set()
        self.bindings: set[Binding] = set()
        self.source_files: dict[tuple[str, int], set[str]] = {}
        self._checksums = {} if checksums is None else checksums
        self._file_stats: dict[Path, object] = {}
        self._hash = hashlib.sha256()
        # By object id: the depth of each object on the traversal stack.
        self._ancestor_depths: dict[int, int] = {}
        # By object id: the visit number, and a reference that prevents reuse of the id.
        self._visited_definitions: dict[int, tuple[int, object]] = {}
        try:
            self._hash_object(objects)
        # Pickle hooks and lazy imports run arbitrary code.
        except Exception as error:
            raise FingerprintError(str(error)) from error
        self.digest = self._hash.hexdigest()

    def has_modified_files(self) -> bool:
        """Return whether any visited path has changed since it was hashed."""
        return any(_stat_files(path) != stats for path, stats in self._file_stats.items())

    def _hash_text(self, text: str) -> None:
        self._hash.update(f"{len(text)}:{text}".encode(errors="surrogatepass"))

    def _hash_object(self, item: Any) -> None:
        self._hash_text(type(item).__qualname__)
        if item is None or item is Ellipsis or type(item) in (bool, int, float, complex):
            self._hash_text(repr(item))
        elif type(item) is str:
            self._hash_text(item)
        elif type(item) is bytes:
            self._hash.update(hashlib.sha256(item).digest())
        elif id(item) in self._ancestor_depths:
            self._hash_text(f"cycle {self._ancestor_depths[id(item)]}")
        elif id(item) in self._visited_definitions:
            self._hash_text(f"again {self._visited_definitions[id(item)][0]}")
        else:
            if isinstance(item, FunctionType | type | ModuleType):
                self._record_definition(item)
            self._ancestor_depths[id(item)] = len(self._ancestor_depths)
            for component in self._decompose_object(item):
                self._hash_object(component)
            del self._ancestor_depths[id(item)]
            self._hash_text("end")

    def _record_definition(self, item: FunctionType | type | ModuleType) -> None:
        self._visited_definitions[id(item)] = len(self._visited_definitions), item
        module = item if isinstance(item, ModuleType) else sys.modules.get(item.__module__)
        if module and _is_qlab_module(module.__name__):
            self.bindings.add((module.__name__, item.__name__))
        elif module and module.__name__ != "__main__" and _is_user_module(module):
            self.user_modules |= {module.__name__} & sys.modules.keys()

    def _decompose_object(self, item: Any) -> Iterator[object]:
        """Yield the components that determine a compound object's behaviour."""
        if type(item) in (list, tuple):
            yield from item
        elif type(item) is dict:
            yield from item.items()
        elif type(item) in (set, frozenset):
            yield sorted(item, key=lambda member: Fingerprint(member).digest)
        elif isinstance(item, Path):
            self._file_stats[item] = _stat_files(item)
            if item not in self._checksums:
                self._checksums[item] = compute_checksum(item) if item.exists() else ""
            # The package directory differs between the machines of a cluster.
            yield from (str(item).removeprefix(str(PACKAGE_DIRECTORY)), self._checksums[item])
        elif type(item) in (np.ndarray, np.memmap) and item.dtype.kind in "biufcmMSU":
            contents = np.ascontiguousarray(item).reshape(-1).view(np.uint8)
            yield from (item.dtype.str, item.shape, hashlib.sha256(contents.data).digest())
        elif type(item) is pd.DataFrame:
            yield from (item.index, item.columns, item.dtypes.map(repr).tolist(), item.attrs)
            has_one_dtype = item.dtypes.nunique() == 1
            yield [item.to_numpy()] if has_one_dtype else [data.array for _, data in item.items()]
        elif isinstance(item, CodeType):
            self.source_files.setdefault((item.co_name, item.co_firstlineno), set()).add(
                item.co_filename
            )
            yield from (item.co_code, item.co_consts, item.co_names, item.co_varnames)
            yield from (item.co_exceptiontable, item.co_argcount, item.co_flags)
        elif isinstance(item, ModuleType):
            yield item.__name__
            if _is_user_module(item):
                yield {
                    name: _get_global(vars(item), name)
                    for name in list(vars(item))
                    if not name.startswith("__")
                }
        elif isinstance(item, FunctionType):
            yield from self._decompose_function(item)
        elif isinstance(item, type):
            yield from (item.__module__, item.__qualname__)
            if _is_qlab_module(item.__module__) or _is_user_module(
                sys.modules.get(item.__module__)
            ):
                yield item.__bases__
                yield {
                    name: value
                    for name, value in vars(item).items()
                    if name not in _IGNORED_CLASS_ATTRIBUTES
                }
        elif isinstance(item, property):
            yield item.fget
        elif isinstance(item, functools.cached_property):
            yield item.func
        elif _is_transparent_wrapper(item):
            yield item.__wrapped__
        elif type(item).__name__ == "fortran":
            yield repr(item)
        elif type(item) in copyreg.dispatch_table:
            yield copyreg.dispatch_table[type(item)](item)
        elif isinstance(reduced := item.__reduce_ex__(4), str):
            yield reduced
        else:
            yield from (list(field) if isinstance(field, Iterator) else field for field in reduced)

    def _decompose_function(self, function: FunctionType) -> Iterator[object]:
        """Yield a function's code, defaults, closure and, unless it is a library's, its globals."""
        yield from (function.__qualname__, function.__code__)
        module_name = str(function.__globals__.get("__name__"))
        file = function.__globals__.get("__file__")
        is_library = file is not None and is_library_file(file) and not _is_qlab_module(module_name)
        if not is_library or "<locals>" in function.__code__.co_qualname:
            yield from (function.__defaults__, function.__kwdefaults__)
            yield [cell.cell_contents for cell in function.__closure__ or ()]
        if is_library:
            yield function.__module__
        else:
            global_names, imports, attributes = _list_loaded_names(function.__code__)
            yield vars(function)
            yield from self._iter_globals(
                module_name, function.__globals__, global_names, attributes
            )
            for name in imports:
                namespace = {name: _import_tracked_module(name or module_name)}
                yield from self._iter_globals("", namespace, [name], attributes)

    def _iter_globals(
        self,
        module_name: str,
        namespace: dict[str, Any],
        names: Iterable[str],
        attributes: list[str],
    ) -> Iterator[object]:
        """Yield the values of ``names``. For a qlab module, yield only its ``attributes``."""
        for name in filter(namespace.__contains__, names):
            value = _get_global(namespace, name)
            if _is_qlab_module(module_name):
                # Private lower-case variables hold per-process state, such as fetched data sets.
                if re.match("_[a-z]", name) and not callable(value):
                    continue
                self.bindings.add((module_name, name))
            if not (isinstance(value, ModuleType) and _is_qlab_module(value.__name__)):
                yield value
            elif value.__name__ != module_name:
                members = {key: _get_member(value, key) for key in attributes if key != name}
                defined = {key: member for key, member in members.items() if member is not None}
                yield from self._iter_globals(value.__name__, defined, defined, [*members])


@functools.lru_cache(maxsize=10_000)
def _list_loaded_names(code: CodeType) -> tuple[list[str], list[str], list[str]]:
    """Return the names of the globals, imported modules and attributes that ``code`` loads."""
    operations = list(_iter_operations(code))
    return (
        [name for opname, name in operations if opname in ("LOAD_GLOBAL", "LOAD_NAME")],
        [name for opname, name in operations if opname == "IMPORT_NAME"],
        [name for opname, name in operations if opname in ("LOAD_ATTR", "IMPORT_FROM")],
    )


def _iter_operations(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Yield the name and argument of each instruction of ``code`` and of its nested functions."""
    for instruction in dis.get_instructions(code):
        yield instruction.opname, instruction.argval
        if isinstance(instruction.argval, CodeType):
            yield from _iter_operations(instruction.argval)


def _get_member(module: ModuleType, name: str) -> object:
    """Return an attribute of a qlab module, importing it if it is a submodule."""
    if hasattr(module, "__path__") and name not in vars(module):
        return _import_tracked_module(f"{module.__name__}.{name}")
    return _get_global(vars(module), name)


def _get_global(namespace: dict[str, Any], name: str) -> Any:
    """Return a module's variable, with the same result before and after a lazy import resolves.

    qlab's lazy imports of libraries stay unresolved, since that is slow. A library's module, class
    or function in one of qlab's modules is therefore reduced to its package and its name.
    """
    value, is_qlab = namespace.get(name), _is_qlab_module(str(namespace.get("__name__")))
    if isinstance(value, LazyImportType):
        target = repr(value).split("'")[1]
        if is_qlab and not target.startswith("qlab."):
            return _abbreviate_name(target)
        try:
            value = namespace[name] = value.resolve()
            # ``lazy import a.b`` defers the submodule too, and a worker must be told to import it.
            if isinstance(value, ModuleType):
                importlib.import_module(target)
        except ModuleNotFoundError:
            # Code that uses the missing module fails in the same way in every process.
            return value if isinstance(value, ModuleType) else None
    if is_qlab and isinstance(value, ModuleType | type | FunctionType):
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        is_local = "<" in getattr(value, "__qualname__", "")
        if module and not (
            is_local or _is_user_module(module) or module.__name__.startswith("qlab")
        ):
            return _abbreviate_name(f"{module.__name__}.{value.__name__}")
    return value


def _abbreviate_name(dotted_name: str) -> tuple[str, str]:
    """Return the first and last parts, which do not depend on a library's private modules."""
    return dotted_name.partition(".")[0], dotted_name.rpartition(".")[2]


def _import_tracked_module(name: str) -> ModuleType | None:
    """Import one of qlab's or the user's modules. Return None for a library's."""
    is_qlab = _is_qlab_module(name)
    name = name if is_qlab else name.partition(".")[0]
    spec = importlib.util.find_spec(name) if name != "__main__" else None
    if spec is None or not (is_qlab or (spec.has_location and not is_library_file(spec.origin))):
        return None
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        # A qlab module cannot run without its extra, and `describe_environment` covers its file.
        if is_qlab:
            return None
        raise


def _is_transparent_wrapper(item: object) -> bool:
    """Return whether ``item`` only caches, compiles or binds the function that it wraps."""
    is_compiled = type(item).__module__.startswith("numba.") and hasattr(item, "__wrapped__")
    return is_compiled or type(item) in (staticmethod, classmethod, _CACHE_WRAPPER_TYPE)


def _is_qlab_module(name: str) -> bool:
    """Return whether a module is qlab's, except sweep and progress code, which affect no result."""
    return bool(re.match(r"qlab(?!\._sweep|\._utils\.progress)(\.|$)", name))


def _is_user_module(module: ModuleType | None) -> bool:
    """Return whether a module's code can change while all package versions stay the same."""
    # A library that was started with -m, such as a debugger, runs the user's code as __main__.
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return file is not None and not is_library_file(file)


@functools.cache
def is_library_file(path: str) -> bool:
    """Return whether a file belongs to Python, qlab or an installed package."""
    return any(map(Path(path).resolve().is_relative_to, _LIBRARY_DIRECTORIES))


def _stat_files(path: Path) -> list[tuple[Path, int, int]]:
    """Return the modification time and size of a file, or of each file in a directory."""
    files = list_files(path) if path.is_dir() else [path]
    return [
        (file, file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file()
    ]
