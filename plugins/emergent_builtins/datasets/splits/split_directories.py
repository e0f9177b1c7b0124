"""Infers the split of each file in a corpus from the names of its directories."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from emergent_builtins.datasets.splits.split_names import SPLIT_SYNONYMS, SUFFIXES, join_held_out

SPLIT_PATTERNS = {split: "|".join(synonyms) for split, synonyms in SPLIT_SYNONYMS.items()}
SUFFIX_PATTERN = f"(_?({'|'.join(SUFFIXES)}))?"


class SplitPath(NamedTuple):
    """A file's path, separated into its split and the other components."""

    split: str
    """train, validation or test, or "" if no directory names a split."""
    path: list[str]
    """The file's directories and name, without the directories that name a split."""


def parse_split_paths(names: Iterable[str]) -> dict[str, SplitPath]:
    """Return the `SplitPath` of each POSIX path, which is relative to the root of a corpus.

    The outermost directory that names a split takes precedence: test/train/ contains test recordings of trains.
    """
    paths = {name: name.split("/") for name in names}
    directory_splits = _find_split_directories(paths.values())
    parsed = {}
    for name, path in paths.items():
        splits = [directory_splits.get(tuple(path[: depth + 1]), "") for depth in range(len(path) - 1)]
        # A development set has the lowest precedence, since its subdirectories may partition it further.
        by_precedence = sorted(filter(None, splits), key=lambda split: split == "development")
        other_directories = [directory for directory, split in zip(path, splits) if not split]
        parsed[name] = SplitPath(by_precedence[0] if by_precedence else "", [*other_directories, path[-1]])
    # A development set is for validation if there is a training set. Otherwise, as in Clotho, it is the training set.
    development_split = "validation" if any(entry.split == "train" for entry in parsed.values()) else "train"
    return {
        name: entry._replace(split=development_split) if entry.split == "development" else entry
        for name, entry in parsed.items()
    }


def _find_split_directories(paths: Iterable[list[str]]) -> dict[tuple[str, ...], str]:
    """Return the split of each directory that names one.

    A compound name counts only if a sibling names another split: noise_train next to noise_test, but not train_station.
    """
    children = defaultdict(set)
    for path in paths:
        for depth, directory in enumerate(path[:-1]):
            children[tuple(path[:depth])].add(directory)
    directory_splits = {}
    for parent, siblings in children.items():
        mentions = {name: split for name in siblings if (split := _match_split(name, "(.*_)?", r"([_\d].*)?"))}
        for name, split in mentions.items():
            if _match_split(name, "", "") or len(set(mentions.values())) > 1:
                directory_splits[(*parent, name)] = split
    return directory_splits


def _match_split(directory: str, prefix_pattern: str, suffix_pattern: str) -> str:
    """Return the split whose synonym, between the two patterns, matches the name ``directory``, or ""."""
    name = join_held_out(re.sub(r"[\W_]+", "_", directory.lower()).strip("_"))
    for split, pattern in SPLIT_PATTERNS.items():
        if re.fullmatch(f"{prefix_pattern}({pattern}){SUFFIX_PATTERN}{suffix_pattern}", name):
            return split
    return ""
