"""A small listener for a pretrained speech encoder: one layer per frame, then average pooling over equal segments."""

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import AgentConfig, Listener, Signal
from emergent_builtins.networks.acoustic_model import build_frame_layer


class PooledConfig(AgentConfig):
    """Settings of the `pooled` listener."""

    features: int = Field(48, ge=1, le=16_384)
    """Output size of the layer that is applied to each frame."""
    stretches: int = Field(8, ge=1, le=1000)
    """Number of equally long time segments, each of which is averaged separately."""


class PooledListener(Listener):
    """It suits speech in which each part of a word occurs at about the same time in every utterance."""

    config: PooledConfig
    packable = True
    takes = "frames"

    def build(self) -> None:
        """Create the per-frame layer and the output layer."""
        config = self.config
        self.each_frame = build_frame_layer(self.input.size, config.features)
        self.linear = nn.Linear(config.stretches * config.features, config.hidden)

    def hear(self, signal: Signal) -> Tensor:
        """Return the state (batch, hidden) for frames (batch, time, features)."""
        features = self.each_frame(signal.data.flatten(0, 1)).unflatten(0, signal.data.shape[:2])
        return self.linear((self._compute_pooling_weights(signal) @ features).flatten(1))

    def _compute_pooling_weights(self, signal: Signal) -> Tensor:
        """Return the fraction of each segment that each frame covers, shape (batch, segments, time)."""
        segment_count = self.config.stretches
        segment_lengths = signal.lengths[:, None, None] / segment_count
        starts = segment_lengths * torch.arange(segment_count, device=self.device)[:, None]
        frame_indices = torch.arange(signal.data.shape[1], device=self.device)
        overlaps = torch.minimum(starts + segment_lengths, frame_indices + 1) - torch.maximum(starts, frame_indices)
        return overlaps.clamp(min=0) / segment_lengths.clamp(min=1 / segment_count)
