"""Text layout for figures: line wrapping of long labels, and fallback fonts for glyphs that the default font lacks."""

import textwrap
from contextlib import suppress
from functools import cache

from matplotlib import font_manager, patheffects
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

DEFAULT_FONT = "DejaVu Sans"
FIRST_WIDE_CHARACTER = "\u2e80"
"""The start of Unicode's CJK blocks."""
NARROW_INCHES, WIDE_INCHES = 0.065, 0.115
"""The approximate width of one character of a tick label."""


def wrap_text(text: str, width: int = 30) -> str:
    """Wrap each line of ``text`` at ``width`` characters, and truncate it after four lines."""
    return "\n".join(textwrap.fill(line, width, max_lines=4, placeholder="…") for line in text.splitlines())


def estimate_width(labels: list[str]) -> float:
    """Return the approximate width, in inches, of the widest line of the tick ``labels``."""
    lines = [line for label in labels for line in label.splitlines()]
    widths = (
        sum(NARROW_INCHES if character < FIRST_WIDE_CHARACTER else WIDE_INCHES for character in line) for line in lines
    )
    return max(widths, default=0)


def apply_fallback_fonts(figure: Figure) -> None:
    """Assign installed fonts to each text of ``figure`` that has characters which `DEFAULT_FONT` lacks.

    Such text is drawn as outlines, because a PDF cannot embed every font format.
    """
    default_font = font_manager.get_font(font_manager.findfont(DEFAULT_FONT))
    for text in figure.findobj(Text):
        missing_characters = [
            character
            for character in text.get_text()
            if character.isprintable() and not default_font.get_char_index(ord(character))
        ]
        fallback_families = list(dict.fromkeys(filter(None, map(_find_font_family, missing_characters))))
        if fallback_families:
            text.set_fontfamily([DEFAULT_FONT, *fallback_families])
            text.set_path_effects([patheffects.Normal()])


@cache
def _find_font_family(character: str) -> str | None:
    """Return the family of the first installed font that has ``character``, or None."""
    for path, code_points in _scan_system_fonts().items():
        if ord(character) in code_points:
            return _register_font(path)
    return None


@cache
def _scan_system_fonts() -> dict[str, set[int]]:
    """Return the code points of each font file, with regular sans-serif fonts first.

    The files are scanned because matplotlib's font cache may be out of date.
    """
    fonts = []
    for path in font_manager.findSystemFonts():
        with suppress(RuntimeError, OSError):
            font = FT2Font(path)
            if font.scalable and not font.num_fixed_sizes and "LastResort" not in font.postscript_name:
                sort_key = (font.style_name != "Regular", "Sans" not in font.family_name)
                fonts.append((sort_key, path, set(font.get_charmap())))
    return {path: code_points for _, path, code_points in sorted(fonts)}


@cache
def _register_font(path: str) -> str:
    """Add a font file to matplotlib's font manager, and return its family name."""
    font_manager.fontManager.addfont(path)
    return FT2Font(path).family_name
