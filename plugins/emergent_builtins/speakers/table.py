"""A tabular speaker with a score for every meaning, position and symbol, as in a Lewis signalling game."""

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Choose, Observation, SpeakerConfig
from emergent_builtins.speakers.lookup import LookupSpeaker


class TableSpeakerConfig(SpeakerConfig):
    """Settings of the `table` speaker."""

    hidden: int = Field(1, ge=1, le=16_384)
    """Input size of the optimizer's value head. Every input is the mean score of the position."""


class TableSpeaker(LookupSpeaker):
    """All scores are initially 0, so no meaning has a preferred message.

    Meanings share only a bias per position and symbol. This suits atomic meanings, and does not generalize to meanings
    outside the training split.
    """

    config: TableSpeakerConfig
    packable = True

    def build(self) -> None:
        """Create the score table and the shared bias."""
        column_count = self.config.max_length * self.options
        self.encoder = None
        self.table = nn.Parameter(torch.zeros(self.init_row_index(column_count), column_count))
        self.bias = nn.Parameter(torch.zeros(column_count))

    def encode(self, observation: Observation | None, memory: Tensor | None) -> Tensor:
        """Return each meaning's scores as the state, shape (batch, max_length * options)."""
        return self.table.index_select(0, self.get_row_indices(observation)) + self.bias

    def decode(self, state: Tensor, choose: Choose) -> Tensor:
        """Return one-hot symbols (batch, max_length, options), chosen by the scores in ``state``."""
        scores = state.unflatten(1, (-1, self.options))
        return choose(scores, scores.mean(2, keepdim=True).expand(-1, -1, self.config.hidden))
