"""A `Dictionary` as a module of an agent: it works on indices, and is saved in checkpoints."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from emergent import ConfigError, DataError, Dictionary, Morpheme, Observation, Plugin, digest


class Phrasebook(nn.Module):
    """Translates between a game's value indices and a vocabulary's symbol indices.

    Args:
        dictionary: The morphemes.
        attributes: The game's attributes, each with the names of its values.
        symbols: The names of the vocabulary's symbols.
    """

    def __init__(self, dictionary: Dictionary, attributes: Mapping[str, Sequence[str]], symbols: Sequence[str]) -> None:
        super().__init__()
        self.symbols = symbols
        self.symbol_indices = {symbol: index for index, symbol in enumerate(symbols)}
        self._set_table(dictionary, attributes)

    @staticmethod
    def from_plugin(plugin: Plugin, symbols: Sequence[str]) -> Phrasebook:
        """Read ``data.morphemes``, and record its checksum in the provenance of ``plugin``.

        Raises:
            ConfigError: ``data.morphemes`` is not set.
            DataError: The file is malformed, or names a value or a symbol that does not exist.
        """
        if not (game := plugin.setup.game):  # The table is set later, as from a checkpoint.
            return Phrasebook(Dictionary([]), {}, symbols)
        if not (path := plugin.setup.data("morphemes")):
            raise ConfigError("data.morphemes is not set. Set it to the file that emergent analyze --morphemes writes.")
        dictionary = Dictionary.from_csv(path, game.attributes)
        if unknown := {symbol for entry in dictionary.entries for symbol in entry.form}.difference(symbols):
            raise DataError(f"{path}: the symbol '{min(unknown)}' is not in speaker.vocabulary. Add it.")
        checksum = digest(dictionary.format_rows())[:12]
        plugin.provenance["morphemes"] = f"{len(dictionary.morphemes)} morphemes (checksum {checksum})"
        return Phrasebook(dictionary, game.attributes, symbols)

    def _set_table(self, dictionary: Dictionary, attributes: Mapping[str, Sequence[str]]) -> None:
        self.dictionary = Dictionary(dictionary.entries)  # The game may have attributes that the language omits.
        self.attributes = {name: list(values) for name, values in attributes.items()}
        self.value_indices = {
            name: {value: index for index, value in enumerate(values)} for name, values in attributes.items()
        }

    def get_extra_state(self) -> Tensor:
        """Return the table as JSON in a tensor of bytes, for ``state_dict``."""
        content = json.dumps([self.dictionary.entries, self.attributes])
        return torch.frombuffer(bytearray(content.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Any) -> None:
        """Restore the table from the result of `get_extra_state`."""
        entries, attributes = json.loads(state.cpu().numpy().tobytes())
        morphemes = (Morpheme(tuple(form), tuple(map(tuple, meaning)), *fields) for form, meaning, *fields in entries)
        self._set_table(Dictionary(morphemes), attributes)

    def has_whole_meanings(self, observation: Observation) -> bool:
        """Return whether each item of ``observation`` is one value index per attribute."""
        return not observation.meanings.is_floating_point() and observation.meanings.shape[1:] == (
            len(self.attributes),
        )

    def compose_message(self, meaning: Sequence[int]) -> list[int]:
        """Return the symbol indices that express the value indices ``meaning``."""
        values = {name: values[index] for (name, values), index in zip(self.attributes.items(), meaning)}
        return [self.symbol_indices[symbol] for symbol in self.dictionary.compose_message(values)]

    def interpret_message(self, message: Sequence[int]) -> list[int]:
        """Return a value index per attribute. One that ``message`` omits has that of "absent", or else -1."""
        values = self.dictionary.interpret_message([self.symbols[index] for index in message])
        return [indices.get(values.get(name, "absent"), -1) for name, indices in self.value_indices.items()]
