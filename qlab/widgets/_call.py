"""The arguments of a call in a notebook cell, as they would be if the cell were run now.

A widget holds the objects that it was given, but its user may later redefine a function or
reassign a variable. The arguments' expressions are therefore stored too, and re-evaluated.
"""

import ast
import inspect
import linecache
from contextlib import suppress
from types import FrameType
from typing import Any

from qlab._sweep.fingerprint import Fingerprint, FingerprintError


class CallSite:
    """The call that ``frame`` is executing. ``values`` are its arguments, in signature order.

    Attributes
    ----------
    namespace : dict
        The caller's global variables.
    is_top_level : bool
        Whether the call is a top-level statement of a cell. In a loop or a function its names may
        have been rebound since, so its arguments are never re-evaluated.
    """

    def __init__(self, frame: FrameType, **values: Any) -> None:
        self.namespace, self._values = frame.f_globals, values
        node = _find_top_level_call(frame)
        self.is_top_level = node is not None
        self._expressions: dict[str, ast.expr] = {}
        if node:
            self._expressions = dict(zip(values, node.args, strict=False)) | {
                keyword.arg: keyword.value for keyword in node.keywords if keyword.arg in values
            }
        self._digests = {name: self._digest_variables(name) for name in self._expressions}

    def evaluate_argument(self, name: str) -> Any:
        """Return an argument, re-evaluated only if a variable in its expression has changed."""
        if name in self._expressions and self._digest_variables(name) != self._digests[name]:
            self._values[name] = eval(ast.unparse(self._expressions[name]), self.namespace)
            self._digests[name] = self._digest_variables(name)
        return self._values[name]

    def get_source(self, name: str) -> str | None:
        """Return the source code of an argument, or None if it is unknown."""
        return ast.unparse(self._expressions[name]) if name in self._expressions else None

    def _digest_variables(self, name: str) -> list[str | int]:
        return [
            _digest_value(self.namespace.get(node.id))
            for node in ast.walk(self._expressions[name])
            if isinstance(node, ast.Name)
        ]


def _digest_value(value: object) -> str | int:
    """Return the digest of ``value``, or its id if it cannot be fingerprinted."""
    with suppress(FingerprintError):
        return Fingerprint(value).digest
    return id(value)


def _find_top_level_call(frame: FrameType) -> ast.Call | None:
    """Return the call at a frame's position, if it is the whole value of a top-level statement.

    Return None for a call with ``*`` or ``**`` arguments, which cannot be matched to parameters.
    """
    position = inspect.getframeinfo(frame, 0).positions
    source = "".join(linecache.getlines(frame.f_code.co_filename))
    with suppress(SyntaxError, ValueError):
        for statement in ast.parse(source).body:
            if (
                isinstance(node := getattr(statement, "value", None), ast.Call)
                and (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset) == position
                and not any(isinstance(argument, ast.Starred) for argument in node.args)
                and all(keyword.arg for keyword in node.keywords)
            ):
                return node
    return None
