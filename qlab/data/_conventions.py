"""The column names, keywords and export signatures of conventions.toml, and their matching."""

import re
import tomllib
import unicodedata
from pathlib import Path

_CONVENTIONS = tomllib.loads(Path(__file__).with_name("conventions.toml").read_text())
ROLES, EXPORTS, KEYWORDS, BINARY_FORMATS, EXPORT_ADVICE = (
    _CONVENTIONS[section] for section in ("roles", "exports", "keywords", "binary", "export_advice")
)


def normalize_name(name: object) -> str:
    """Reduce a name to its letters and digits, case-folded."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def get_conventional_names(role: str) -> list[set[str]]:
    """Return a role's normalised column names, one set per tier."""
    return [set(map(normalize_name, tier)) for tier in ROLES[role]["tiers"]]


def is_total_label(name: str) -> bool:
    """Return whether a row label or column name denotes a total."""
    return re.search(KEYWORDS["total"], name) is not None


def is_missing_label(label: str) -> bool:
    """Return whether a value label denotes, or may denote, a missing answer."""
    markers = KEYWORDS["not_applicable"] + KEYWORDS["nonresponse"] + KEYWORDS["ambiguous"]
    return label.lower() in markers or re.search(KEYWORDS["missing_pattern"], label) is not None


# The names that identify a header row. A single letter is as likely to be a value as a name.
HEADER_NAMES = {
    name
    for role in ROLES
    for tier in get_conventional_names(role)
    for name in tier
    if len(name) > 1
}
HEADER_NAMES -= get_conventional_names("annotation")[0].difference(
    ["label", "class", "target", "site", "plot", "year", "date"]
)
