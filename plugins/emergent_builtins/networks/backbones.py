"""Pretrained vision networks from timm (Wightman, 2019), without their classifiers."""

from typing import Any

import torch
from torch import Tensor, nn

from emergent import ConfigError, DependencyError, pretrained

TORCH_MODES = {"bicubic": "bicubic", "bilinear": "bilinear", "nearest": "nearest-exact"}
"""For each of timm's interpolation names, the mode of `interpolate` that matches Pillow's result."""


class Backbone(nn.Module):
    """A timm network with its preprocessing: resizing, and normalization by the buffers ``mean`` and ``spread`` (std).

    Attributes:
        side: The image height and width that the network was trained on, in pixels.
        width: The number of output features.
    """

    def __init__(self, network: Any, interpolation: str, timm_version: str) -> None:
        super().__init__()
        self.network, config = network, network.pretrained_cfg
        self.interpolation, self.timm_version = interpolation, timm_version
        self.channels, self.side = config["input_size"][0], config["input_size"][-1]
        self.has_fixed_size = bool(config.get("fixed_input_size"))
        self.mean = nn.Buffer(torch.tensor(config["mean"])[:, None, None])
        self.spread = nn.Buffer(torch.tensor(config["std"])[:, None, None])
        self.width = getattr(network, "head_hidden_size", None) or network.num_features

    def resolve_image_size(self, requested_size: int | None) -> int:
        """Return ``requested_size``, the value of the setting ``size``, or the training size if it is None.

        Raises:
            ConfigError: The network has a fixed input size that differs from ``requested_size``.
        """
        if self.has_fixed_size and requested_size not in (None, self.side):
            raise ConfigError(
                f"must be {self.side}, the fixed input size of this network, got {requested_size}. Remove it.", "size"
            )
        return requested_size or self.side

    def forward(self, pixels: Tensor, side: int, model_interpolation: bool) -> Tensor:
        """Return the features (count, width) of square images.

        Args:
            pixels: (count, channels, height, width), with values from 0 to 1.
            side: The height and width to resize to.
            model_interpolation: Resize as in the network's training. If false, resize bilinearly.
        """
        if pixels.shape[-1] != side and model_interpolation:
            # Without antialias, torch's bicubic kernel differs from Pillow's, even when upsampling.
            mode, antialias = TORCH_MODES[self.interpolation], self.interpolation != "nearest"
            pixels = nn.functional.interpolate(pixels, side, mode=mode, antialias=antialias).clamp(0, 1)
        elif pixels.shape[-1] != side:
            pixels = nn.functional.interpolate(pixels, side, mode="bilinear", antialias=pixels.shape[-1] > side)
        if self.channels == 1:
            pixels = pixels.mean(1, keepdim=True)
        return self.network(((pixels - self.mean) / self.spread).contiguous(memory_format=torch.channels_last))


def load_backbone(owner: Any, name: str, key: str) -> Any:
    """Return a frozen pretrained network, whose attribute ``network`` is a `Backbone`.

    Args:
        owner: The plugin whose provenance records the network.
        name: A timm model name, a Hugging Face repository, or ``local-dir:DIRECTORY``.
        key: The setting of ``owner`` that gave ``name``, for errors.

    Raises:
        DependencyError: timm is not installed.
        ConfigError: timm cannot load ``name``, or the model's interpolation is not supported.
    """

    def load() -> Backbone:
        try:
            import timm.data
        except ImportError:
            raise DependencyError("pretrained networks require timm. Install emergent[images].", key) from None
        try:
            is_hub_repository = "/" in name and ":" not in name
            network = timm.create_model(f"hf-hub:{name}" if is_hub_repository else name, pretrained=True, num_classes=0)
        except Exception as error:  # timm and huggingface_hub raise many exception types.
            raise ConfigError(
                f"timm cannot load '{name}' ({error}). Use a name from timm.list_pretrained().", key
            ) from None
        interpolation = timm.data.resolve_model_data_config(network)["interpolation"]
        if interpolation not in TORCH_MODES:
            raise ConfigError(
                f"'{name}' uses {interpolation} interpolation. Choose a model that uses {', '.join(TORCH_MODES)}.", key
            )
        return Backbone(network, interpolation, timm.__version__)

    return pretrained(owner, name, load, source=name.removeprefix("local-dir:"))
