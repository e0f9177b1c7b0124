"""Latency for the messages of a team."""

from pydantic import Field

from emergent import Channel, Config, Signal


class DelayConfig(Config):
    """Settings of the `delay` stage."""

    steps: int = Field(1, ge=1, le=10_000)
    """The additional latency: a message that is sent in step t is heard in step t + 1 + steps."""


class Delay(Channel):
    """Delays every message of a team game by a fixed number of steps."""

    config: DelayConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Declare the delay, which the core applies."""
        self.delay_steps = self.config.steps

    def forward(self, signal: Signal) -> Signal:
        """Return ``signal`` unchanged."""
        return signal
