"""Derives the names of exported files from the titles of figures and tables."""

import re
from collections.abc import Iterable

MAX_STEM_LENGTH = 60


def make_file_stems(titles: Iterable[str]) -> list[str]:
    """Return a file stem for each of the ``titles``. One that collides gets its 1-based position appended."""
    stems: dict[str, str] = {}
    for position, title in enumerate(titles, 1):
        stem = re.sub(r"\W+", "-", title)[:MAX_STEM_LENGTH] or str(position)
        while stem.casefold() in stems:
            stem += f"-{position}"
        stems[stem.casefold()] = stem
    return list(stems.values())
