"""Parses the value of a ``--set`` option: TOML in which strings need no quotes."""

import re
import tomllib
from contextlib import suppress
from typing import Any

from emergent.config.sources import ConfigSection

QUOTED_STRING = re.compile(r"""(?<!\w)("(\\.|[^"\\])*"|'[^']*')(?=\s*([,.=\]}]|$))""")
"""A quoted string that ends where a key or value can end. Any other quote is part of a word, as in the phone 'a."""


def parse_value(text: str) -> Any:
    """Parse ``text`` as a TOML value, in which an unquoted word at any depth is a string.

    Python's ``True`` and ``False`` are accepted too. Text that cannot be parsed is returned unchanged.
    """
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"x = {text.lower() if text in ('True', 'False') else text}")["x"]
    if text.startswith("[") and text.endswith("]"):
        # In a list with an unquoted word, items such as nan and 1 are strings too.
        return [parse_value(item) if item.startswith(tuple("\"'[{")) else item for item in _split_items(text[1:-1])]
    if text.startswith("{") and text.endswith("}"):
        assignments = [item.partition("=") for item in _split_items(text[1:-1])]
        if all(separator for _, separator, _ in assignments):
            values = {key: parse_value(value.strip()) for key, _, value in assignments}
            return ConfigSection.from_dotted_keys(values, "--set").to_dict()
    return text


def _split_items(text: str) -> list[str]:
    """Split ``text`` at the commas outside quotes and brackets. An unclosed quote or bracket is part of a word."""
    pieces = text.rstrip().removesuffix(",").split(",")
    items = []
    while pieces:
        end = next((end for end in range(1, len(pieces) + 1) if _is_balanced(",".join(pieces[:end]))), 1)
        items.append(",".join(pieces[:end]).strip())
        del pieces[:end]
    return items


def _is_balanced(item: str) -> bool:
    """Return whether every bracket and opening quote in ``item`` is closed."""
    unquoted = QUOTED_STRING.sub("", item)
    has_balanced_brackets = unquoted.count("[") == unquoted.count("]") and unquoted.count("{") == unquoted.count("}")
    return has_balanced_brackets and not re.search(r"""(^|=)\s*["']""", unquoted)
