"""Loads a run's lexicon, the names of its objects, and its snapshots from earlier in training."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from emergent import Run, Trial, UserError, sort_naturally
from emergent_builtins.games.table import TableGame
from emergent_builtins.report.run import timeline

MAX_SNAPSHOTS = 40
MAX_SNAPSHOT_WORDS = 200_000
"""The maximum number of words on a page, summed over all snapshots."""
MAX_OBJECT_NAMES = 20_000
"""The maximum number of object names on a page. It matters if many objects share a meaning."""


@dataclass
class Lexicon:
    """The rows of a run's lexicon.csv."""

    attributes: dict[str, list[str]]
    """The value labels of each attribute."""
    labels: list[tuple[str, ...]]
    """Each row's meaning, as one value label per attribute."""
    meanings: list[list[int]]
    """Each row's meaning, as one value index per attribute."""
    words: list[str]

    @classmethod
    def from_run(cls, run: Run) -> Self:
        """Read the lexicon of ``run``. If its game cannot be rebuilt, the attributes are inferred from the file."""
        rows = run.rows("lexicon.csv")
        words = [_strip_brackets(row.pop("message")) for row in rows]
        attributes = {name: sort_naturally({row[name] for row in rows}) for name in rows[0]}
        all_meanings = None
        with suppress(UserError):
            attributes, all_meanings = run.game.attributes, run.game.splits.get("all")
        indices = {name: {label: index for index, label in enumerate(labels)} for name, labels in attributes.items()}
        meanings = [[indices[name][row[name]] for name in attributes] for row in rows]
        # In format 1, several graphs may have the same name. The rows are then matched to the game's by position.
        if all_meanings is not None and len(set(map(tuple, meanings))) < len(meanings) == len(all_meanings):
            meanings = all_meanings.tolist()
        return cls(attributes, [tuple(row[name] for name in attributes) for row in rows], meanings, words)

    def serialize(self) -> dict[str, Any]:
        """Return the data that lexicon.js displays.

        Values that occur in no row are dropped, because an image game has one value per file of its dataset.
        """
        attributes, columns = [], []
        for (name, labels), column in zip(self.attributes.items(), zip(*self.meanings)):
            used_indices, new_indices = np.unique(column, return_inverse=True)
            attributes.append((name, [labels[index] for index in used_indices]))
            columns.append(new_indices.tolist())
        return {"attributes": attributes, "meanings": list(zip(*columns)), "words": self.words}


def _strip_brackets(message: str) -> str:
    """Remove the brackets that lexicon.csv puts around a message of one symbol."""
    return re.sub(r"^\[([| ]*\S*[| ]*)\]$", r"\1", message)


def list_turn_speakers(run: Run) -> list[str]:
    """Return the speaker of each turn of a dialogue, or an empty list if the words have a single turn."""
    if any("|" in _strip_brackets(row["message"]).split() for row in run.rows("lexicon.csv")):
        with suppress(UserError):
            scene = next(iter(run.scenes().values()))
            return [turn.speaker for turn in next(Trial.of_everything(scene).rounds(1)).turns]
    return []


def load_object_names(run: Run, lexicon: Lexicon) -> dict[str, Any] | None:
    """Return the names of the objects of a table game, from the unused column with the most distinct text values.

    Returns:
        The column's "title", and as "values" the comma-separated names for each row of ``lexicon``.
        None if the game is not a table game, cannot be rebuilt, or uses all columns.
    """
    try:
        game = run.game
    except UserError:
        return None
    if not isinstance(game, TableGame) or not (path := game.setup.data("meanings")):
        return None
    config = game.config
    table = game.read_columns(path)
    metadata_columns = [name for name in (config.frequency, config.split_column) if name in table]
    if config.columns:
        unused_columns = table.others(config.columns + metadata_columns)
    else:
        unused_columns = list(map(table.find, config.ignore))
    if not unused_columns:
        return None
    cells = {column: [str(cell) for cell in table.cells[column]] for column in unused_columns}
    name_column = max(cells, key=lambda column: len({cell for cell in cells[column] if not cell.isdigit()}))

    attribute_columns = config.columns or table.others(config.ignore + metadata_columns)
    attributes, meanings = table.attributes(attribute_columns, config.as_written)
    names_by_labels: dict[tuple[str, ...], list[str]] = {}
    for name, meaning in zip(cells[name_column], meanings.tolist()):
        labels = tuple(values[index] for values, index in zip(attributes.values(), meaning))
        names_by_labels.setdefault(labels, []).append(name)
    row_names = [list(dict.fromkeys(names_by_labels.get(labels, ()))) for labels in lexicon.labels]
    max_names_per_row = MAX_OBJECT_NAMES
    if sum(map(len, row_names)) > MAX_OBJECT_NAMES:
        max_names_per_row = max(MAX_OBJECT_NAMES // len(row_names), 1)
    return {"title": name_column, "values": [_join_names(names, max_names_per_row) for names in row_names]}


def _join_names(names: list[str], max_count: int) -> str:
    text = ", ".join(names[:max_count])
    return f"{text} and {len(names) - max_count:,} more" if len(names) > max_count else text


def load_snapshots(run: Run, lexicon: Lexicon) -> list[dict[str, Any]]:
    """Read the lexicons that the snapshots hook saved, or the last one of each generation if the run has generations.

    Returns:
        At most `MAX_SNAPSHOTS` evenly spaced snapshots. Each has a "label", and as "words" the word for each row of
        ``lexicon``, or None where the snapshot lacks that meaning.
    """
    generation_length, log = timeline.get_generation_length(run), timeline.read_log(run)
    files_by_label = {}
    for stage, curves in log.items():
        for step in sorted(set().union(*curves.values())):
            file_name = f"history/{stage}-{step}.csv"
            if not (run.path / file_name).exists():
                continue
            if generation_length:
                label = f"generation {timeline.get_generation_number(step, generation_length)}"
            else:
                label = f"step {step:,}"
            files_by_label[f"{stage}, {label}" if len(log) > 1 else label] = file_name
    files = list(files_by_label.items())
    count = min(len(files), MAX_SNAPSHOTS, max(MAX_SNAPSHOT_WORDS // len(lexicon.labels), 2))
    snapshots = []
    for index in np.linspace(0, len(files) - 1, count).round().astype(int):
        label, file_name = files[index]
        words = {
            tuple(map(row.get, lexicon.attributes)): _strip_brackets(row["message"]) for row in run.rows(file_name)
        }
        snapshots.append({"label": label, "words": [words.get(labels) for labels in lexicon.labels]})
    return snapshots
