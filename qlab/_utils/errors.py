"""Exception classes, and the argument validation that all methods share."""

import errno
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
DISK_FULL_MESSAGE = (
    "The disk is full, so the results cannot be saved: free some space, or write elsewhere."
)


class QlabError(ValueError):
    """Invalid input. The message names the cause and, where there is one, the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Make IPython print only the message; ``%debug`` still reaches the frames."""
        return [f"\x1b[1m{self}\x1b[0m"]


class DataUnavailableError(QlabError):
    """A public data set or a model is not cached and cannot be downloaded."""


class LimitError(QlabError):
    """The input exceeds a documented size limit."""


def format_error(error: BaseException) -> str:
    """Return a `QlabError`'s message, or any other error's type and message."""
    if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
        return DISK_FULL_MESSAGE
    return str(error) if isinstance(error, QlabError) else f"{type(error).__name__}: {error}"


def format_install_hint(extra: str) -> str:
    """Return the instruction to install the optional dependency group ``extra``."""
    return f'run pip install ".[{extra}]" in qlab\'s source directory'


def format_items(items: Iterable[object], max_items: int = 12) -> str:
    """Join the reprs of the first ``max_items`` items, followed by the number omitted."""
    reprs = [repr(str(item) if isinstance(item, str) else item) for item in items]
    suffix = f" and {len(reprs) - max_items:,} more" if len(reprs) > max_items else ""
    return ", ".join(reprs[:max_items]) + suffix


def make_unknown_name_error(category: str, name: object, choices: Collection[object]) -> QlabError:
    """Build the error for a ``name`` that is not in ``choices``, suggesting the closest match."""
    by_folded_name = {str(choice).casefold(): str(choice) for choice in choices}
    matches = get_close_matches(str(name).casefold(), by_folded_name, n=1)
    hint = f" Did you mean {by_folded_name[matches[0]]!r}?" if matches else ""
    remedy = f"Choose from {format_items(choices, 30)}." if len(choices) else "There are none."
    if len(choices) > 100:
        remedy = f"There are {len(choices):,} to choose from."
    return QlabError(f"Unknown {category} {name!r}.{hint} {remedy}")


def check_choice(category: str, value: object, choices: Collection[object]) -> None:
    """Raise `QlabError` if ``value`` is not in ``choices``.

    Parameters
    ----------
    category : str
        What the value denotes in the error message, such as "data set".
    value : object
        The value to check.
    choices : collection
        The valid values. The error message suggests the closest one.
    """
    if value not in list(choices):
        raise make_unknown_name_error(category, value, choices)


def check_integer(
    name: str, value: object, low: int, high: int | None = None, reason: str = ""
) -> int:
    """Return ``value`` if it is an integer within bounds, or raise `QlabError`.

    Parameters
    ----------
    name : str
        The name of the parameter in the error message.
    value : object
        The value to check. Booleans are rejected.
    low : int
        The inclusive lower bound.
    high : int, optional
        The inclusive upper bound. By default there is none.
    reason : str, default=""
        The reason for the bounds, which the error message gives in parentheses.

    Returns
    -------
    int
        ``value`` as a Python integer.
    """
    if isinstance(value, Integral) and not isinstance(value, bool):
        value = int(value)
        if value >= low and (high is None or value <= high):
            return value
    bounds = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    explanation = f" ({reason})" if reason else ""
    raise QlabError(f"{name} must be a whole number {bounds}{explanation}, not {value!r}.")


def check_seed(seed: object, name: str = "seed") -> int:
    """Return a seed that all of NumPy's and scikit-learn's generators accept."""
    return check_integer(name, seed, 0, 2**32 - 1)


def check_number(name: str, value: object, high: float) -> float:
    """Return ``value`` if it is a real number in [0, ``high``]."""
    if not (isinstance(value, Real) and 0 <= float(value) <= high):
        raise QlabError(f"{name} must be a number from 0 to {high:g}, not {value!r}.")
    return float(value)


def check_limit(subject: str, value: float, unit: str, limit: float, remedy: str = "") -> None:
    """Raise `LimitError` if ``value``, the size of ``subject`` in ``unit``, exceeds ``limit``."""
    if value > limit:
        raise LimitError(
            f"{subject} has {value:,.0f} {unit}, past the limit of {limit:,.0f}. {remedy}".strip()
        )
