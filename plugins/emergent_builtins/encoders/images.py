"""A small convolutional encoder, trained from scratch. Its stages downsample the image to at most 4 × 4."""

import math

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from emergent import Config, Encoder

MAX_OUTPUT_SIDE = 4


class ConvolutionalConfig(Config):
    """Settings of the `images` encoder."""

    filters: list[PositiveInt] = Field([32, 32], min_length=1, max_length=10)
    """Output channels of each stage. The last stage is repeated until the feature map is at most 4 × 4."""
    stride: int = Field(4, ge=1, le=32)
    """Stride of the first stage. Later stages have stride 2."""
    depth: int = Field(0, ge=0, le=20)
    """Additional 3 × 3 convolutions per stage. They combine neighbouring patches, and are slow."""


class PatchConvolution(nn.Linear):
    """A convolution whose kernel size equals its stride, followed by a ReLU.

    It is computed as one matrix product, which is faster than `nn.Conv2d` and remains one product under `vmap`.
    """

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__(stride * stride * in_channels, out_channels)
        self.stride = stride

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Map (count, side, side, in_channels) to (count, n, n, out_channels), where n = ceil(side / stride)."""
        if padding := -feature_maps.shape[1] % self.stride:
            feature_maps = nn.functional.pad(feature_maps, (0, 0, 0, padding, 0, padding))
        side = feature_maps.shape[1] // self.stride
        patches = feature_maps.reshape(len(feature_maps), side, self.stride, side, -1).transpose(2, 3).flatten(3)
        return super().forward(patches).relu_()


class ChannelsLastConvolution(nn.Conv2d):
    """A 3 × 3 convolution followed by a ReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, padding=1)

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Map (count, side, side, channels) to the same shape."""
        return super().forward(feature_maps.permute(0, 3, 1, 2)).relu_().permute(0, 2, 3, 1)


class ConvolutionalEncoder(Encoder):
    """As in ConvNeXt (Liu et al., 2022), each stage begins with a convolution whose kernel size equals its stride."""

    config: ConvolutionalConfig
    packable = True
    takes = "images"

    def build(self) -> None:
        """Create the stages, the output layer and its batch normalization."""
        channels, side, stride = self.input.extra["channels"], self.input.size, self.config.stride
        remaining_filters = list(self.config.filters)
        layers: list[PatchConvolution | ChannelsLastConvolution] = []
        while remaining_filters or side > MAX_OUTPUT_SIDE:
            out_channels = remaining_filters.pop(0) if remaining_filters else channels
            layers.append(PatchConvolution(channels, out_channels, stride))
            layers += [ChannelsLastConvolution(out_channels) for _ in range(self.config.depth)]
            channels, side, stride = out_channels, math.ceil(side / stride), 2
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight)
        self.convolutions = nn.Sequential(*layers)
        self.linear = nn.Linear(channels * side * side, self.setup.width, bias=False)
        # Without normalization, an untrained speaker sends the same message for every image.
        self.norm = nn.BatchNorm1d(self.setup.width)

    def forward(self, pixels: Tensor) -> Tensor:
        """Map ``pixels`` (count, channels, side, side), with values from 0 to 1, to vectors (count, width)."""
        return self.norm(self.linear(self.convolutions(pixels.permute(0, 2, 3, 1)).flatten(1)))
