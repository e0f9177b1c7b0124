"""A channel stage that simulates a lossy network call."""

from typing import Annotated

from pydantic import Field

from emergent import Channel, Config, PerRun, Signal


class PacketLossConfig(Config):
    """Settings of `PacketLoss`."""

    loss: Annotated[float, PerRun] = Field(0.1, ge=0, le=1, description="The probability that a packet is lost.")
    packet_ms: float = Field(20, ge=1, description="The duration of a packet, in milliseconds.")


class PacketLoss(Channel):
    """Divides the waveform into packets, and replaces each lost packet by silence."""

    config: PacketLossConfig
    packable = True
    takes = "waveform"

    def forward(self, signal: Signal) -> Signal:
        """Zero the lost packets of ``signal.data``, which has shape (batch, samples)."""
        batch_size, sample_count = signal.data.shape
        packet_size = round(self.config.packet_ms * self.input.rate / 1000)
        is_received = self.rand(batch_size, sample_count // packet_size + 1) >= self.config.loss
        return signal.with_data(signal.data * is_received.repeat_interleave(packet_size, 1)[:, :sample_count])
