"""Random truncation of messages, which rewards a speaker for sending the most important information first."""

from typing import Annotated

import torch
from pydantic import Field

from emergent import Channel, Config, ConfigError, PerRun, Schedule, Signal


class TruncationConfig(Config):
    """Settings of the `truncation` stage."""

    chance: Annotated[Schedule, PerRun] = 0.5
    """Probability that a message is truncated. Evaluation uses the last value of a schedule."""
    within: int = Field(3, ge=1, le=1000)
    """A truncated message keeps from 0 to within - 1 symbols, with equal probability."""


class Truncation(Channel):
    """The listener cannot tell a truncation from the end of a message.

    The note ``cut`` is the maximum number of symbols that could pass in each round.
    """

    config: TruncationConfig
    packable = True
    shareable = True
    takes = "symbols"

    def build(self) -> None:
        """Set ``output`` to variable length. Raise `ConfigError` if ``chance`` exceeds 1."""
        if torch.tensor(self.config.chance).max() > 1:
            raise ConfigError(f"must be from 0 to 1, got {self.config.chance}", "chance")
        self.output = self.input.model_copy(update={"fixed_length": False})

    def forward(self, signal: Signal) -> Signal:
        """Return the symbols (batch, time, vocabulary), set to zero from each round's truncation point."""
        batch_size, length = signal.data.shape[:2]
        is_truncated = self.rand(batch_size) < self.at(self.config.chance)
        cut = torch.where(is_truncated, self.randint(self.config.within, batch_size), length)
        keep = torch.arange(length, device=self.device) < cut[:, None]
        return Signal(signal.data * keep[..., None], signal.lengths.minimum(cut), signal.notes | {"cut": cut})
