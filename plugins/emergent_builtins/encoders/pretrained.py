"""A pretrained timm network that is fine-tuned with its agent. For a frozen network, set game.features instead."""

import copy

from pydantic import Field
from torch import Tensor, nn

from emergent import Config, Encoder
from emergent_builtins.networks.backbones import load_backbone


class FineTunedConfig(Config):
    """Settings of the `pretrained` encoder."""

    name: str = "mobilenetv3_small_100.lamb_in1k"
    """A name from timm.list_pretrained(), a Hugging Face repository, or local-dir:DIRECTORY."""
    size: int | None = Field(None, ge=8, le=1024)
    """Height and width of the network's input, in pixels. The default is the size that it was trained on."""
    model_interpolation: bool = True
    """Resize images with the interpolation that the network was trained with. If false, resize bilinearly."""


class FineTunedEncoder(Encoder):
    """Each agent trains a separate copy of the network, followed by a linear layer and batch normalization."""

    config: FineTunedConfig
    packable = True
    takes = "images"

    def build(self) -> None:
        """Copy the pretrained network, and create the output layers."""
        backbone = load_backbone(self, self.config.name, "name").network
        self.pretrained = copy.deepcopy(backbone).requires_grad_().train()
        self.side = backbone.resolve_image_size(self.config.size)
        self.linear = nn.Linear(backbone.width, self.setup.width, bias=False)
        self.norm = nn.BatchNorm1d(self.setup.width)

    def forward(self, pixels: Tensor) -> Tensor:
        """Map ``pixels`` (count, channels, side, side), with values from 0 to 1, to vectors (count, width)."""
        return self.norm(self.linear(self.pretrained(pixels, self.side, self.config.model_interpolation)))
