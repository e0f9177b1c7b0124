"""A language as flat integer arrays, which the metrics process without Python loops."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from emergent import Language
from emergent_builtins.metrics.counting import combine_keys, factorize_keys


@dataclass(frozen=True)
class Tokens:
    """All messages of a language, concatenated. A token is one occurrence of a symbol."""

    symbols: np.ndarray
    """The symbol of each token, ordered by row and then by turn, shape (tokens,)."""
    lengths: np.ndarray
    """The length of each turn, shape (rows, turns). It is 0 for a turn that a round did not reach."""

    @staticmethod
    def from_language(language: Language) -> Tokens:
        """Flatten the messages of ``language``. Without ``language.turns``, each message is one turn."""
        symbols = np.fromiter(chain.from_iterable(language.messages), np.int64)
        if language.turns is None:
            return Tokens(symbols, np.fromiter(map(len, language.messages), np.int64)[:, None])
        turn_count = max(1, *map(len, language.turns))
        lengths = [[*row, *[0] * (turn_count - len(row))] for row in language.turns]
        return Tokens(symbols, np.array(lengths, np.int64))

    @cached_property
    def utterances(self) -> np.ndarray:
        """Each token's index into ``lengths.ravel()``, which identifies its row and turn, shape (tokens,)."""
        return np.repeat(np.arange(self.lengths.size), self.lengths.ravel())

    @cached_property
    def rows(self) -> np.ndarray:
        """Each token's row index, shape (tokens,)."""
        return self.utterances // self.lengths.shape[1]

    @cached_property
    def turns(self) -> np.ndarray:
        """Each token's turn index within its row, shape (tokens,)."""
        return self.utterances % self.lengths.shape[1]

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each token's index within its turn, shape (tokens,)."""
        starts = self.lengths.cumsum() - self.lengths.ravel()
        return np.arange(len(self.symbols)) - starts[self.utterances]

    @cached_property
    def remaining_counts(self) -> np.ndarray:
        """The number of tokens that follow each token within its turn, shape (tokens,)."""
        return self.lengths.ravel()[self.utterances] - self.offsets - 1

    @cached_property
    def positions(self) -> np.ndarray:
        """Each token's index within its row when every turn is padded to its maximum length, shape (tokens,)."""
        widths = self.lengths.max(0)
        return (widths.cumsum() - widths)[self.turns] + self.offsets

    @property
    def position_names(self) -> list[str]:
        """The 1-based label of each position. With several turns, "2.1" is the first symbol of the second turn."""
        widths = self.lengths.max(0)
        if len(widths) == 1:
            return [str(offset + 1) for offset in range(widths[0])]
        return [f"{turn + 1}.{offset + 1}" for turn, width in enumerate(widths) for offset in range(width)]

    @cached_property
    def turn_symbols(self) -> np.ndarray:
        """A contiguous ID for each token's (turn, symbol) pair, shape (tokens,)."""
        return factorize_keys(combine_keys(self.turns, self.symbols))


def encode_messages(language: Language) -> np.ndarray:
    """Return a contiguous ID for each row's message, shape (rows,). Messages with other turn boundaries differ."""
    id_by_message: dict[tuple[int, ...], int] = {}
    message_ids = np.array([id_by_message.setdefault(message, len(id_by_message)) for message in language.messages])
    if language.turns is None:
        return message_ids
    return factorize_keys(combine_keys(message_ids, *Tokens.from_language(language).lengths.T))


def encode_concepts(meanings: np.ndarray) -> np.ndarray:
    """Return a contiguous ID for each concept, which is an (attribute, value) pair, shape (rows, attributes)."""
    attributes = np.broadcast_to(np.arange(meanings.shape[1]), meanings.shape)
    return factorize_keys(combine_keys(attributes.ravel(), meanings.ravel())).reshape(meanings.shape)


def encode_meanings(meanings: np.ndarray) -> np.ndarray:
    """Return a contiguous ID for each row of ``meanings``, shape (rows,). Equal rows have the same ID."""
    return factorize_keys(combine_keys(*meanings.T))


def compute_row_probabilities(language: Language) -> np.ndarray | None:
    """Return the normalized frequencies, shape (rows,), which are uniform by default; or ``None`` if all are 0."""
    weights = np.ones(len(language.messages)) if language.frequencies is None else language.frequencies
    total = weights.sum(dtype=np.float64)
    return weights.astype(np.float64) / total if total else None
