"""Convolutions and a GRU over a spectrogram, after Deep Speech 2. The listeners for frames and PhoneRec use them."""

import torch
from torch import Tensor, nn

from emergent import Plugin
from emergent_builtins.networks.recurrent import add_update_gate_bias


class Convolutions(nn.ModuleList):
    """Convolution blocks, each of which preserves the time axis and halves the frequency axis.

    Args:
        bands: Size of the input's frequency axis.
        filters: Output channels of each block.
        in_channels: Channels of the input.

    Attributes:
        size: Features per output frame, which is output bands * channels.
    """

    def __init__(self, bands: int, filters: list[int], in_channels: int = 1) -> None:
        super().__init__()
        for out_channels in filters:
            convolution = nn.Conv2d(in_channels, out_channels, (3, 5), stride=(1, 2), padding=(1, 2), bias=False)
            self.append(nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)))
            in_channels, bands = out_channels, (bands + 1) // 2
        self.to(memory_format=torch.channels_last)
        self.size = bands * filters[-1]

    def forward(self, frames: Tensor, mask: Tensor | None = None) -> Tensor:
        """Map (batch, time, bands, channels) to the same layout. ``mask`` (batch, time) is false on padding."""
        feature_maps = frames.permute(0, 3, 1, 2)
        for block in self:
            feature_maps = block(feature_maps if mask is None else feature_maps * mask[:, None, :, None])
        return feature_maps.permute(0, 2, 3, 1)


def build_frame_layer(in_features: int, out_features: int) -> nn.Module:
    """Return batch normalization, a linear layer and a GELU, for inputs of shape (frames, in_features)."""
    return nn.Sequential(nn.BatchNorm1d(in_features), nn.Linear(in_features, out_features), nn.GELU())


class Projection(nn.Module):
    """A dense layer per frame. It replaces `Convolutions` for features that have no frequency order."""

    size = 96

    def __init__(self, in_features: int) -> None:
        super().__init__()
        self.layer = build_frame_layer(in_features, self.size)

    def forward(self, frames: Tensor, mask: Tensor | None = None) -> Tensor:
        """Map (batch, time, features, channels) to (batch, time, size, 1). ``mask`` is unused."""
        return self.layer(frames.flatten(2).flatten(0, 1)).view(*frames.shape[:2], self.size, 1)


def build_frontend(plugin: Plugin, filters: list[int], in_channels: int = 1) -> Convolutions | Projection:
    """Return `Convolutions` if the input of ``plugin`` is a spectrogram, and otherwise a `Projection`.

    ``filters`` is the plugin's setting of that name. For a `Projection`, it is marked as ignored.
    """
    spec = plugin.setup.input
    if spec.spectral:
        return Convolutions(spec.size, filters, in_channels)
    plugin.ignored["filters"] = "the frames are not a spectrogram, so a dense layer replaces the convolutions"
    return Projection(spec.size * in_channels)


class AcousticModel(nn.Module):
    """A ``frontend`` followed by a GRU of size ``hidden``. ``retention`` is added to the update gates' bias."""

    def __init__(self, frontend: Convolutions | Projection, hidden: int, retention: float = 0.0) -> None:
        super().__init__()
        self.convolutions = frontend
        self.gru = nn.GRU(self.convolutions.size, hidden)
        add_update_gate_bias(self.gru.get_parameter("bias_hh_l0"), retention)

    def forward(self, frames: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return states (time, batch, hidden) for ``frames`` (batch, time, bands). ``mask`` is false on padding."""
        feature_maps = self.convolutions(frames[..., None], mask)
        self.gru.train()  # cuDNN has no RNN backward pass in evaluation mode, and a frozen listener needs one.
        return self.gru(feature_maps.transpose(0, 1).flatten(2))[0]
