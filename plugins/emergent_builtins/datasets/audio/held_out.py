"""Assignment of named sources, such as rooms or talkers, to the training, validation and test splits.

The parameter ``noun`` is the kind of source, for error messages: "room" or "talker".
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from emergent import ConfigError, DataLeakError, UnknownNameError, suggest

MAX_LISTED_NAMES = 8


def validate_names(noun: str, known: Collection[str], **settings: object) -> None:
    """Raise `UnknownNameError` if one of the ``settings`` is a list with a name that is not in ``known``."""
    for key, names in settings.items():
        if isinstance(names, list) and (unknown := [name for name in names if name not in known]):
            raise UnknownNameError(f"unknown {noun} '{unknown[0]}'; {suggest(unknown[0], known)}", key)


def merge_directory_splits(noun: str, file_splits: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return each name's split, sorted by name, from a (name, split) pair per file. "" means that none is given.

    Raises:
        DataLeakError: A name has files in both a training and a test directory.
    """
    splits_by_name: dict[str, set[str]] = {}
    for name, split in file_splits:
        splits_by_name.setdefault(name, set()).add(split)
    for name, splits in splits_by_name.items():
        if {"train", "test"} <= splits:
            raise DataLeakError(
                f"{noun} '{name}' is in both a training and a test directory, so it cannot be held out. "
                f"Keep it in one, or rename one if they are two {noun}s."
            )
    precedence = ("test", "train", "validation", "")
    return {name: min(splits_by_name[name], key=precedence.index) for name in sorted(splits_by_name)}


def assign_splits(
    noun: str,
    default_splits: Mapping[str, str],
    train: Sequence[str],
    test: Sequence[str],
    duplicate_pairs: Iterable[tuple[str, str]],
    trained_names: Collection[str],
) -> dict[str, list[str]]:
    """Return the names under the keys train, validation, test and unused.

    Args:
        noun: The kind of source.
        default_splits: Every name with its split, or with "". If no split is "test", the last third is held out.
        train: The setting ``train``, which overrides the defaults.
        test: The setting ``test``, which overrides the defaults.
        duplicate_pairs: Names that share a recording. They are never divided between training and a held-out split.
        trained_names: Names that the agents were already trained on. They are never held out.

    Raises:
        ConfigError: A name is in both ``train`` and ``test``, or none is left for training.
        DataLeakError: The test split would contain training data.
    """
    names = list(default_splits)
    indices = {name: index for index, name in enumerate(names)}
    groups = dict(
        zip(names, find_connected_components(len(names), ((indices[a], indices[b]) for a, b in duplicate_pairs)))
    )

    def add_duplicates(members: Iterable[str]) -> set[str]:
        member_groups = {groups[name] for name in members}
        return {name for name in names if groups[name] in member_groups}

    def select_by_default_split(*splits: str) -> list[str]:
        return [name for name in names if default_splits[name] in splits]

    def choose_test_names(excluded: set[str]) -> list[str]:
        if default_test := select_by_default_split("test"):
            return [name for name in default_test if name not in excluded]
        unassigned = select_by_default_split("") or select_by_default_split("train")
        candidates = [name for name in unassigned if name not in excluded]
        if train:
            return [name for name in candidates if default_splits[name] != "train"]
        group_count = (len(set(groups.values())) + 1) // 3
        last_groups = list(dict.fromkeys(groups[name] for name in reversed(candidates)))[:group_count]
        return [name for name in candidates if groups[name] in last_groups]

    for name in test:
        if name in train:
            raise ConfigError(f"{noun} '{name}' is in both train and test. Remove it from one.", "test")
        if shared := add_duplicates([name]).intersection(train):
            raise DataLeakError(
                f"{noun} '{name}' shares a recording with '{min(shared)}', which is in train. Remove one.", "test"
            )
        if add_duplicates([name]).intersection(trained_names):
            raise DataLeakError(f"the agents were trained with {noun} '{name}'. Hold out another.", "test")

    test_names = list(test) or choose_test_names(add_duplicates([*train, *trained_names]))
    if not test_names and choose_test_names(add_duplicates(train)):
        raise DataLeakError(f"the agents were trained with every {noun} that could be held out. Add a new {noun}.")
    excluded = add_duplicates(test_names)
    train_names = list(train) or [name for name in select_by_default_split("", "train") if name not in excluded]
    if not train_names:
        raise ConfigError(
            f"holding out {_format_names(test_names)} leaves no {noun} for training. Hold out fewer.", "test"
        )
    excluded |= add_duplicates([*train_names, *trained_names])
    validation_names = [name for name in select_by_default_split("validation") if name not in excluded]
    unused_names = [name for name in names if name not in {*train_names, *validation_names, *test_names}]
    return {"train": train_names, "validation": validation_names, "test": test_names, "unused": unused_names}


def find_connected_components(node_count: int, edges: Iterable[tuple[int, int]]) -> list[int]:
    """Return the component label of each node of an undirected graph. Duplicates are grouped with this."""
    if not (pairs := [(a, b) for a, b in edges if a != b]):
        return list(range(node_count))
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs)), tuple(np.array(pairs).T)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1].tolist()


def describe_splits(splits: Mapping[str, Sequence[str]]) -> str:
    """Return one line that lists the names of each non-empty split. Runs store it as provenance."""
    return "; ".join(f"{split}: {_format_names(names)}" for split, names in splits.items() if names)


def _format_names(names: Sequence[str]) -> str:
    listed = ", ".join(names[:MAX_LISTED_NAMES])
    return f"{listed} and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else listed
