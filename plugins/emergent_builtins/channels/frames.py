"""The base class of the feature stages, which divide a waveform into frames."""

import torch
from pydantic import Field
from torch import Tensor

from emergent import Channel, Config, ConfigError, Signal, Spec


class FramesConfig(Config):
    """Settings that all filter-bank feature stages share."""

    bands: int = Field(40, ge=1, le=1024)
    """Number of filters in the filter bank."""
    max_hz: float = Field(4000, gt=0)
    """Upper edge of the highest filter, in Hz."""
    window_ms: float = Field(32, ge=1)
    """Length of a frame, in milliseconds."""
    hop_ms: float = Field(20, ge=1)
    """Time from the start of one frame to the start of the next, in milliseconds."""


class Features(Channel):
    """A stage from waveforms to frames. A subclass calls `frame` in its `build`, and implements `features`.

    Attributes:
        width: The length of a frame, in samples.
        hop: The distance between frames, in samples.
    """

    config: FramesConfig
    takes = "waveform"

    def frame(self, size: int) -> None:
        """Set ``width``, ``hop`` and ``output``, for frames with ``size`` features each.

        Raises:
            ConfigError: ``max_hz`` exceeds the Nyquist frequency, or ``window_ms`` exceeds the waveform's length.
        """
        config, rate = self.config, self.input.rate
        self.width, self.hop = (round(ms * rate / 1000) for ms in (config.window_ms, config.hop_ms))
        if config.max_hz > rate / 2:
            raise ConfigError(f"must be <= {rate / 2:g}, half the sample rate, got {config.max_hz:g}", "max_hz")
        if self.width > self.input.length:
            duration_ms = 1000 * self.input.length / rate
            raise ConfigError(
                f"must be <= {duration_ms:g}, the waveform's length, got {config.window_ms:g}", "window_ms"
            )
        frame_count = 1 + (self.input.length - self.width) // self.hop
        self.output = Spec(kind="frames", size=size, length=frame_count, rate=rate / self.hop)

    def features(self, waves: Tensor) -> Tensor:
        """Return the features (batch, frames, size) of the waveforms ``waves`` (batch, samples)."""
        raise NotImplementedError

    def forward(self, signal: Signal) -> Signal:
        """Return the `features` of ``signal``, with every frame counted in the lengths."""
        frames = self.features(signal.data)
        return Signal(frames, torch.full_like(signal.lengths, frames.shape[1]), signal.notes)
