"""An image decoder, trained with the squared error of the pixels."""

from pydantic import Field
from torch import Tensor, nn

from emergent import Candidates, Config, Head

INITIAL_SIDE = 4
FINAL_STRIDE = 4


class ImageHeadConfig(Config):
    """Settings of the `images` head."""

    filters: int = Field(32, ge=1, le=4096)
    """Channels of each feature map. The first map is 4 × 4, and each position of the last becomes 4 × 4 pixels."""


class TransposedPatchConvolution(nn.Linear):
    """A ReLU, followed by a transposed convolution whose kernel size equals its stride."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__(in_channels, stride * stride * out_channels)
        self.stride = stride

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Map (count, side, side, in_channels) to (count, side * stride, side * stride, out_channels)."""
        patches = super().forward(feature_maps.relu()).unflatten(3, (self.stride, self.stride, -1))
        return patches.transpose(2, 3).flatten(3, 4).flatten(1, 2)


class ImageHead(Head):
    """Mirrors the `images` encoder, with transposed convolutions."""

    config: ImageHeadConfig
    packable = True
    takes = "images"
    discrete = False

    def build(self) -> None:
        """Create as many upsampling layers as the image size requires."""
        filters, side = self.config.filters, INITIAL_SIDE
        self.layers = nn.Sequential(nn.Linear(self.setup.width, side * side * filters))
        self.layers.append(nn.Unflatten(1, (side, side, filters)))
        while side * FINAL_STRIDE < self.input.size:
            self.layers.append(TransposedPatchConvolution(filters, filters, 2))
            side *= 2
        self.layers.append(TransposedPatchConvolution(filters, self.input.extra["channels"], FINAL_STRIDE))

    def forward(self, state: Tensor, candidates: Candidates | None) -> Tensor:
        """Return pixels (batch, side * side * channels). They are unbounded, as a sigmoid would saturate at black."""
        side = self.input.size
        return self.layers(state)[:, :side, :side].flatten(1).float()

    def guess(self, scores: Tensor) -> Tensor:
        """Return the pixels, clamped to the range from 0 to 1."""
        return scores.detach().clamp(0, 1)

    def losses(self, scores: Tensor, target: Tensor) -> Tensor:
        """Return the squared error of each pixel value, in the shape of ``scores``."""
        return nn.functional.mse_loss(scores, target, reduction="none")
