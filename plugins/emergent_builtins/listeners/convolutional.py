"""A non-recurrent listener for frames: convolutions, then a linear layer over the concatenated frames."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from emergent import AgentConfig, Listener, Signal
from emergent_builtins.networks.acoustic_model import build_frontend


class ConvolutionalListenerConfig(AgentConfig):
    """Settings of the `convolutional` listener."""

    filters: list[PositiveInt] = Field([8, 16], min_length=1)
    """Output channels of each convolution. A kernel spans 3 frames and 5 bands."""
    frame_size: int = Field(96, ge=1, le=10_000)
    """Number of features that each frame is projected to."""


class ConvolutionalListener(Listener):
    """It suits speech that starts at the first frame, as with every voice, and needs far fewer steps than a GRU."""

    config: ConvolutionalListenerConfig
    packable = True
    takes = "frames"

    def build(self) -> None:
        """Create the convolutions, the per-frame projection and the output layer."""
        size, hidden = self.config.frame_size, self.config.hidden
        self.convolutions = build_frontend(self, self.config.filters, in_channels=2)
        self.frame = nn.Sequential(
            nn.Linear(self.convolutions.size, size, bias=False),
            nn.BatchNorm1d(size),
            nn.ReLU(),
            nn.BatchNorm1d(size, affine=False),  # Zero-mean inputs keep the updates of the wide next layer balanced.
        )
        self.word = nn.Sequential(nn.Linear(self.input.length * size, hidden), nn.LayerNorm(hidden), nn.ReLU())

    def hear(self, signal: Signal) -> Tensor:
        """Return the state (batch, hidden) for frames (batch, time, bands)."""
        # The padding is negative for a signal that is longer than those in training, which truncates it.
        frames = nn.functional.pad(signal.data, (0, 0, 0, self.input.length - signal.data.shape[1]))
        mask = signal.with_data(frames).mask
        frame_mask = mask[..., None]
        # Subtracting each band's mean over time removes stationary noise and the room's frequency response.
        band_means = (frames * frame_mask).sum(1, keepdim=True) / frame_mask.sum(1, keepdim=True).clamp(min=1)
        feature_maps = self.convolutions(torch.stack([frames, frames - band_means], -1), mask)
        projected = self.frame(feature_maps.flatten(2).flatten(0, 1)).unflatten(0, mask.shape)
        return self.word((projected * frame_mask).flatten(1))
