"""Detects trained meanings in a held-out split, even if rows, columns or values were reordered or renamed."""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from emergent.base.atomic_io import digest
from emergent.base.config import AnyDict
from emergent.interfaces.game import Game

Attributes = Mapping[str, Sequence[str]]

_hash_cache: WeakKeyDictionary[Game, dict[str, Tensor | None]] = WeakKeyDictionary()


def describe_training_data(game: Game) -> AnyDict:
    """Return the record of the ``train`` split that checkpoints store.

    Its keys are ``world``, a digest of the attributes; ``meanings`` (count, attributes), or None if they are not
    listed; and `Game.division`. A stored record may lack the other two: ``hashes`` (count,) from
    `Game.hash_meanings`, and the ``attributes`` if there are no hashes.
    """
    meanings, hashes = game.splits["train"], _hash_split(game, "train")
    attributes = {name: list(map(str, values)) for name, values in game.attributes.items()}
    return {
        "world": digest(game.attributes),
        "meanings": None if meanings is None else meanings.cpu(),
        "division": game.division,
        "hashes": hashes,
        "attributes": attributes if hashes is None else None,
    }


def has_leak(record: AnyDict, game: Game, split: str) -> bool:
    """Return whether ``split`` holds out data that was trained on, according to a `describe_training_data` record."""
    held_out, train, trained = game.splits[split], game.splits["train"], record["meanings"]
    has_same_names = record["world"] == digest(game.attributes)
    has_same_indices = has_same_names or _has_same_inputs(record, game)
    has_same_partition = record["division"] == game.division
    if held_out is None or train is None or trained is None:
        return has_same_indices and not has_same_partition
    if has_same_names and split in ("validation", "test"):
        held_out_rows, train_rows = _to_row_set(held_out), _to_row_set(train)
        if held_out_rows & train_rows and held_out_rows != train_rows:
            return True

    # `Game.division` assigns rounds to splits by index, so it holds out other rounds if the indices change.
    has_no_partition = has_same_partition and not game.division
    train_hashes, held_out_hashes = _hash_split(game, "train"), _hash_split(game, split)
    if record.get("hashes") is not None and train_hashes is not None and held_out_hashes is not None:
        keeps_partition = has_no_partition or (has_same_partition and torch.equal(record["hashes"], train_hashes))
        if _has_overlap(record["hashes"], train_hashes, held_out_hashes, keeps_partition):
            return True
        hash_count = len(torch.cat([train_hashes, held_out_hashes]).unique())
        if _has_row_index_values(game.attributes) and hash_count == len(_to_row_set(train) | _to_row_set(held_out)):
            return False  # The hashes tell all rows apart, and equal row indices say nothing about the content.
    if has_same_indices and _has_overlap(trained, train, held_out, has_same_partition):
        return True
    if has_same_names or not record.get("attributes"):
        return False
    translated = _translate_meanings(trained, record["attributes"], game.attributes)
    if translated is None:
        return False
    keeps_partition = has_no_partition or (has_same_partition and torch.equal(translated, trained))
    return _has_overlap(translated, train, held_out, keeps_partition)


def _has_overlap(trained: Tensor, train: Tensor, held_out: Tensor, keeps_partition: bool) -> bool:
    """Return whether ``held_out`` has rows of ``trained``, other than those that it shares with ``train`` by design.

    A split shares its meanings with ``train`` if it holds out rounds. That is safe only if ``keeps_partition``.
    """
    if keeps_partition and torch.equal(trained, train.cpu()):
        return False
    shared = _to_row_set(held_out) & _to_row_set(trained)
    return bool(shared - _to_row_set(train) if keeps_partition else shared)


def _to_row_set(rows: Tensor) -> set[tuple[int, ...]]:
    return set(map(tuple, rows.reshape(len(rows), rows.shape[1:].numel()).tolist()))


def _hash_split(game: Game, split: str) -> Tensor | None:
    hashes = _hash_cache.setdefault(game, {})
    if split not in hashes:
        meanings = game.splits[split]
        hashes[split] = None if meanings is None else game.hash_meanings(meanings.to(game.device))
    return hashes[split]


def _has_row_index_values(attributes: Attributes) -> bool:
    """Return whether the values of the first attribute are the row indices 0, 1, 2 and so on."""
    return all(value == str(index) for index, value in enumerate(next(iter(attributes.values()))))


def _has_same_inputs(record: AnyDict, game: Game) -> bool:
    """Return whether agents see the value indices themselves, in the recorded sizes, so that names do not matter."""
    sizes = [len(values) for values in (record.get("attributes") or {}).values()]
    specs = [role.sees for role in game.roles.values() if role.sees]
    sees_indices = any(spec.kind == "attributes" for spec in specs)
    return sees_indices and sizes == [len(values) for values in game.attributes.values()]


def _translate_meanings(meanings: Tensor, source: Attributes, target: Attributes) -> Tensor | None:
    """Return ``meanings`` (count, attributes) in the columns and value indices of ``target``.

    Columns are matched by name, and renamed ones by the most value names in common. A value that ``target`` lacks
    becomes -1. Returns None if the numbers of columns differ.
    """
    if len(source) != len(target):
        return None
    unmatched = [name for name in source if name not in target]
    columns = []
    for name, values in target.items():
        indices = {str(value): index for index, value in enumerate(values)}
        source_name = name
        if name not in source:
            overlaps = {other: len(indices.keys() & source[other]) for other in unmatched}
            source_name = max(overlaps, key=overlaps.__getitem__)
            unmatched.remove(source_name)
        lookup = torch.tensor([indices.get(value, -1) for value in source[source_name]])
        columns.append(lookup[meanings[:, list(source).index(source_name)]])
    return torch.stack(columns, 1)
