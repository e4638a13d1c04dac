"""Fallback to system fonts for the characters that matplotlib's default font lacks."""

import re
from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager, ft2font

# The requested code points that no installed font has a glyph for.
unsupported_code_points: set[int] = set()


def parse_missing_glyphs(warnings: Iterable[str]) -> set[int]:
    """Return the code points that matplotlib's ``warnings`` report as missing glyphs."""
    return {int(code) for code in re.findall(r"Glyph (\d+) .*missing from", "\n".join(warnings))}


def register_fallback_fonts(code_points: set[int]) -> list[str]:
    """Register and return font families that cover as many ``code_points`` as possible."""
    families, uncovered = [], code_points - unsupported_code_points
    for path in _list_font_files() if uncovered else ():
        try:
            font = ft2font.FT2Font(path)
        except OSError, RuntimeError:
            continue
        if font.scalable and (covered := set(filter(font.get_char_index, uncovered))):
            families.append(_register_font(path))
            if not (uncovered := uncovered - covered):
                break
    unsupported_code_points.update(uncovered)
    return families


@cache
def _list_font_files() -> list[str]:
    """List font files, regular sans-serif first. matplotlib's cached list may be out of date."""
    return sorted(
        font_manager.findSystemFonts(),
        key=lambda path: ("Sans" not in path, bool(re.search("Bold|Italic|Oblique", path)), path),
    )


@cache
def _register_font(path: str) -> str:
    """Add a font file to matplotlib, and return its family name."""
    font_manager.fontManager.addfont(path)
    return ft2font.FT2Font(path).family_name
