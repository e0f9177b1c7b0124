"""A fixed speaker that looks each meaning up in data.lexicon, a CSV file in the format of a run's lexicon.csv."""

import torch
from torch import Tensor, nn

from emergent import (
    Choose,
    ConfigError,
    DataError,
    Game,
    Language,
    Observation,
    UserError,
    digest,
    read_language,
    suggest,
)
from emergent_builtins.speakers.lookup import LookupSpeaker

MISSING = -2
"""Fills the row of a meaning that the file does not list."""
PADDING = -1
"""Fills a row after the end of its message."""


class LexiconSpeaker(LookupSpeaker):
    """It has no trainable parameters. The lexicon is saved in checkpoints, so a finished run does not need the file."""

    packable = True
    learns = False

    def build(self) -> None:
        """Create the table of symbol indices, shape (meanings, max_length), and fill it from ``data.lexicon``.

        Raises:
            ConfigError: ``data.lexicon`` is not set, or a message conflicts with ``vocabulary`` or ``max_length``.
            DataError: The file does not give exactly one message for each meaning of the game.
        """
        length = self.config.max_length
        self.ignored["hidden"] = "the speaker looks its messages up in a table"
        self.table = nn.Buffer(torch.full((self.init_row_index(length), length), MISSING))
        if self.setup.game:  # Without a game, the speaker is being restored from a checkpoint, which has the table.
            self._load_lexicon(self.setup.game)

    def _load_lexicon(self, game: Game) -> None:
        if not (path := self.setup.data("lexicon")):
            raise ConfigError(
                "data.lexicon is not set. Set it to a CSV file with a column per attribute and 'message'."
            )
        has_single_characters = max(map(len, self.output.labels)) == 1
        language = read_language(path, symbols="characters" if has_single_characters else "spaces", as_written=True)
        try:
            messages: dict[int, list[int]] = {}
            for row_index, word in zip(self._compute_row_indices(language, game), language.words()):
                message = self._encode_word(word)
                if messages.setdefault(row_index, message) != message:
                    raise DataError(f"'{word}' is a second message for the same meaning. Keep one row per meaning.")
            self.table[list(messages)] = torch.tensor(list(messages.values()))
            self._validate_coverage(game)
        except UserError as error:
            raise error.with_message(f"{path}: {error}") from None
        self.provenance["lexicon"] = f"{len(messages)} words (checksum {digest(sorted(messages.items()))[:12]})"

    def _compute_row_indices(self, language: Language, game: Game) -> list[int]:
        """Return the table row of each meaning in the file."""
        columns = {name.casefold(): (index, values) for index, (name, values) in enumerate(language.attributes.items())}
        row_indices = torch.zeros(len(language.messages), dtype=torch.long)
        for (name, game_values), stride in zip(game.attributes.items(), self.places):
            if name.casefold() not in columns or language.meanings is None:
                raise DataError(f"column '{name}' is missing. Provide {', '.join(game.attributes)} and message.")
            column_index, file_values = columns[name.casefold()]
            value_indices = {value: index for index, value in enumerate(game_values)}
            if unknown := [value for value in file_values if value not in value_indices]:
                raise DataError(f"attribute {name} has no value '{unknown[0]}'; {suggest(unknown[0], game_values)}")
            file_to_game = torch.tensor([value_indices[value] for value in file_values])
            row_indices += stride * file_to_game[language.meanings[:, column_index]]
        return row_indices.tolist()

    def _encode_word(self, word: str) -> list[int]:
        """Return the symbol indices of ``word``, padded to ``max_length``."""
        symbols, labels, length = word.split(), self.output.labels, self.config.max_length
        if unknown := [symbol for symbol in symbols if symbol not in labels]:
            raise ConfigError(f"symbol '{unknown[0]}' is not in the vocabulary. Add it.", "vocabulary")
        if len(symbols) > length or (self.config.fixed_length and len(symbols) < length):
            limit = "exactly" if self.config.fixed_length else "at most"
            raise ConfigError(
                f"messages must have {limit} {length} symbols, but '{word}' has {len(symbols)}. "
                "Change the message, max_length or fixed_length.",
                "max_length",
            )
        return [labels.index(symbol) for symbol in symbols] + [PADDING] * (length - len(symbols))

    def _validate_coverage(self, game: Game) -> None:
        """Raise `DataError` unless every meaning that the game can sample has a message."""
        listed_splits = [meanings.cpu() for meanings in game.splits.values() if meanings is not None]
        if len(listed_splits) < len(game.splits):  # A split that is not listed may contain any meaning.
            required_rows = torch.arange(len(self.table))
        else:
            required_rows = torch.cat(listed_splits) @ self.places
        missing_rows = required_rows[self.table[required_rows, 0] == MISSING]
        if len(missing_rows):
            meaning = (missing_rows[0] // self.places % torch.tensor(self.input.values)).tolist()
            fields = [f"{name}={values[index]}" for (name, values), index in zip(game.attributes.items(), meaning)]
            raise DataError(f"there is no message for {', '.join(fields)}. Add a row for every meaning.")

    def encode(self, observation: Observation | None, memory: Tensor | None) -> Tensor:
        """Return the symbol indices of each meaning's message as the state, shape (batch, max_length)."""
        return self.table[self.get_row_indices(observation)]

    def decode(self, state: Tensor, choose: Choose) -> Tensor:
        """Return the symbols in ``state`` as one-hot vectors (batch, max_length, options), ignoring ``choose``."""
        symbols = state.masked_fill(state < 0, self.options - 1)
        return (symbols[..., None] == torch.arange(self.options, device=self.device)).float()
