"""A language as plain data: meanings and their messages. This module does not import torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from emergent.base.atomic_io import atomic, write_csv

if TYPE_CHECKING:
    import numpy as np

TURN_SEPARATOR = "|"
Scale = Literal["ordered", "one-hot", "real"]


@dataclass(frozen=True)
class Language:
    """A table with one row per message and its meaning."""

    messages: Sequence[tuple[int, ...]]
    """Each message as indices into ``symbols``, without end-of-message or padding."""
    meanings: np.ndarray | None = None
    """Indices into each attribute's values, shape (messages, attributes). None for a corpus without meanings."""
    symbols: Sequence[str] = ()
    """The names of all symbols in the vocabulary."""
    attributes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Each attribute's name, and the names of its values."""
    turns: Sequence[tuple[int, ...]] | None = None
    """If a round has several messages: their lengths for each row. ``messages`` then holds their concatenation."""
    frequencies: np.ndarray | None = None
    """The relative frequency of each row, shape (messages,), or None if all are equal."""
    features: np.ndarray | None = None
    """For meanings that are vectors or images: float features of shape (messages, size)."""
    scales: Mapping[str, Scale] = field(default_factory=dict)
    """By attribute, if the source shows it: whether its values are ordered, were one-hot, or are real measurements."""

    def copy(self) -> Language:
        """Return a copy that shares no mutable data with this language."""
        return Language(
            list(self.messages),
            None if self.meanings is None else self.meanings.copy(),
            list(self.symbols),
            {name: list(values) for name, values in self.attributes.items()},
            None if self.turns is None else list(self.turns),
            None if self.frequencies is None else self.frequencies.copy(),
            None if self.features is None else self.features.copy(),
            dict(self.scales),
        )

    def without(self, attributes: Sequence[str]) -> Language:
        """Return this language without the columns named in ``attributes``. If none remains, ``meanings`` is None."""
        if not attributes or self.meanings is None:
            return self
        remaining = {name: values for name, values in self.attributes.items() if name not in attributes}
        column_indices = [index for index, name in enumerate(self.attributes) if name in remaining]
        return replace(self, meanings=self.meanings[:, column_indices] if remaining else None, attributes=remaining)

    def by_turn(self) -> list[list[tuple[int, ...]]]:
        """Return, for each row, the message of each turn. Without ``turns``, each row has one message."""
        if self.turns is None:
            return [[message] for message in self.messages]
        rows = []
        for message, lengths in zip(self.messages, self.turns):
            bounds = accumulate(lengths, initial=0)
            rows.append([message[start:end] for start, end in pairwise(bounds)])
        return rows

    def words(self) -> list[str]:
        """Return each row's message as symbol names separated by spaces, with ``|`` between turns."""
        words = []
        for turns in self.by_turn():
            turn_texts = [" ".join(self.symbols[symbol] for symbol in turn) for turn in turns]
            words.append(f" {TURN_SEPARATOR} ".join(turn_texts).strip())
        return words

    def write_csv(self, path: Path) -> None:
        """Write a CSV file that `read_language` can read, with one column per attribute and a ``message`` column."""
        words, value_names = self.words(), list(self.attributes.values())
        # If no message contains a space, a reader could take a symbol such as 17 for two symbols.
        if max(map(len, self.messages)) < 2 and max(map(len, words)) > 1:
            words = [f"[{word}]" for word in words]
        meanings = [[]] * len(words) if self.meanings is None else self.meanings.tolist()
        rows = (
            [*(value_names[column][value] for column, value in enumerate(meaning)), word]
            for meaning, word in zip(meanings, words)
        )
        write_csv(path, [*self.attributes, "message"], rows)

    def write_corpus(self, path: Path) -> None:
        """Write the messages without meanings as JSON Lines, with one list of symbol indices per line."""
        with atomic(path) as file:
            file.writelines(f"{list(message)}\n" for message in self.messages)
