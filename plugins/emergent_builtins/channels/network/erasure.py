"""Packet loss: an erasure channel, in which a message arrives whole or not at all."""

from typing import Annotated

from pydantic import Field

from emergent import Channel, Config, PerRun, Signal


class ErasureConfig(Config):
    """Settings of the `erasure` stage."""

    probability: Annotated[float, PerRun] = Field(0.1, ge=0, le=1)
    """The probability that a message is lost."""


class Erasure(Channel):
    """Replaces each lost message by silence: an empty message, or for audio a window of zeros."""

    config: ErasureConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Set ``output``, whose messages may be empty."""
        self.output = self.input.model_copy(update={"fixed_length": False})

    def forward(self, signal: Signal) -> Signal:
        """Return ``signal`` with its lost rows set to zero. The note ``lost`` is 1 for those rows."""
        is_received = self.rand(len(signal.data)) >= self.config.probability
        data = signal.data * is_received.view(-1, *[1] * (signal.data.dim() - 1))
        lengths = signal.lengths if self.input.rate else signal.lengths * is_received
        return Signal(data, lengths, signal.notes | {"lost": (~is_received).long()}, signal.spelling)
