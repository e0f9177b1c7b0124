"""Reads the talker and the symbol from each recording's path, as the `layout` setting declares them.

The layout is never inferred. `ann/a_1.wav` and `set1/a_1.wav` have the same structure, and a session that is read as
a talker puts one person in both the training and the test split.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from emergent import ConfigError
from emergent_builtins.datasets.splits.split_directories import parse_split_paths

TOKEN_BOUNDARY = r"(?!(?<=[^\W\d_])[^\W\d_]|(?<=\d)\d)"
"""Matches anywhere but between two letters or two digits, so that the symbol `a` is not found in `ae`."""
MAX_LISTED_LAYOUTS = 8
MAX_LISTED_TALKERS = 4


class PathLabels(NamedTuple):
    """The talker and the symbol that a path names."""

    talker: str
    symbol: str


def parse_paths(names: Sequence[str], symbols: Collection[str], layout: str) -> dict[str, PathLabels]:
    """Return the talker and symbol of each path that matches `layout`.

    Args:
        names: File paths relative to the corpus directory.
        symbols: The vocabulary. Paths that name any other symbol are omitted.
        layout: A pattern with `{talker}`, `{symbol}`, `*` and `?`.

    Raises:
        ConfigError: If `layout` is empty, malformed, or matches no path.
    """
    paths = {name: "/".join(location.path) for name, location in parse_split_paths(names).items()}
    if layout and (labels := _match_paths(paths, symbols, layout)):
        return labels
    problem = f'"{layout}" matches no file' if layout else "must be set, to declare which part of a path is the talker"
    raise ConfigError(f"{problem}. {_describe_matching_layouts(paths, symbols)}", "layout")


def normalize_talker(talker: str) -> str:
    """Return a key that ignores case, surrounding whitespace and Unicode normalization form."""
    return unicodedata.normalize("NFC", talker).strip().casefold()


def get_natural_sort_key(talker: str) -> list[str | int]:
    """Return a key that sorts `s2` before `S10`."""
    tokens = re.split(r"(\d+)", normalize_talker(talker))
    return [int(token) if token.isdecimal() else token for token in tokens]


def _match_paths(paths: dict[str, str], symbols: Collection[str], layout: str) -> dict[str, PathLabels]:
    """`paths` maps each path to the same path without its split directories; `layout` may match either."""
    pattern = _compile_layout(layout, symbols)
    spellings: dict[str, str] = {}
    labels = {}
    for name, path in paths.items():
        if match := pattern.fullmatch(name) or pattern.fullmatch(path):
            talker = "_".join(text for group, text in match.groupdict().items() if group != "symbol")
            labels[name] = PathLabels(spellings.setdefault(normalize_talker(talker), talker), match["symbol"])
    return labels


def _compile_layout(layout: str, symbols: Collection[str]) -> re.Pattern[str]:
    if set(re.findall(r"\{.*?\}", layout)) != {"{talker}", "{symbol}"} or layout.count("{symbol}") > 1:
        raise ConfigError(
            f'must contain {{talker}}, exactly one {{symbol}} and no other placeholder, got "{layout}". '
            'Write * for all other text, as in "{talker}/*/{symbol}_*"',
            "layout",
        )
    any_symbol = "|".join(map(re.escape, sorted(symbols, key=len, reverse=True)))
    tokens, pattern = re.split(r"(\{talker\}|\{symbol\}|\*+|\?)", layout), ""
    for index, token in enumerate(tokens):
        if token == "{talker}":
            is_directory = tokens[index - 1][-1:] in ("", "/") and tokens[index + 1].startswith("/")
            pattern += f"(?P<talker{index}>{'[^/]' if is_directory else '[^/_]'}+?)"
        elif token == "{symbol}":
            pattern += f"{TOKEN_BOUNDARY}(?P<symbol>{any_symbol}){TOKEN_BOUNDARY}"
        elif token == "?":
            pattern += "[^/]"
        else:
            pattern += "[^/]*?" if token.startswith("*") else re.escape(token)
    extension = "" if re.search(r"\.\w+$", layout) else r"\.[^./]+"
    return re.compile(pattern + extension)


def _describe_matching_layouts(paths: dict[str, str], symbols: Collection[str]) -> str:
    """List the layouts that match the most files, each with the talkers that it would give."""
    layouts = dict.fromkeys(layout for path in paths.values() for layout in _generate_layouts(path, symbols))
    matches = {layout: labels for layout in layouts if (labels := _match_paths(paths, symbols, layout))}
    if not matches:
        return (
            f"No path has both a symbol of speaker.vocabulary, such as '{min(symbols)}', and another field between "
            f'/ or _. Write a layout for paths such as {min(paths)}, as in "{{talker}}-{{symbol}}*"'
        )
    descriptions = []
    for layout in sorted(matches, key=lambda layout: -len(matches[layout]))[:MAX_LISTED_LAYOUTS]:
        talkers = sorted({labels.talker for labels in matches[layout].values()}, key=get_natural_sort_key)
        listed = ", ".join(talkers[:MAX_LISTED_TALKERS]) + (", ..." if len(talkers) > MAX_LISTED_TALKERS else "")
        descriptions.append(f'"{layout}" gives {len(matches[layout])} files, {len(talkers)} talkers ({listed})')
    return f"Choose a matching layout whose talkers are different people: {'; '.join(descriptions)}"


def _generate_layouts(path: str, symbols: Collection[str]) -> Iterator[str]:
    """Yield a layout for each choice of symbol and talker among the directories and the words of the file name."""
    *directories, file_name = path.split("/")
    fields = [*directories, *file_name.rpartition(".")[0].split("_")]
    for symbol_index in (index for index, field in enumerate(fields) if field in symbols):
        for talker_index in (index for index in range(len(fields)) if index != symbol_index):
            tokens = ["*"] * len(fields)
            tokens[symbol_index], tokens[talker_index] = "{symbol}", "{talker}"
            stem = re.sub(r"\*(_\*)+", "*", "_".join(tokens[len(directories) :]))
            yield "/".join([*tokens[: len(directories)], stem])
