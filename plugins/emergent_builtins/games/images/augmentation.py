"""Random augmentation of a batch of images, after SimCLR (Chen et al., 2020): crop, flip and colour jitter."""

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Config, Game
from emergent_builtins.datasets.images.duplicates import compute_luma

MAX_ASPECT_RATIO = 4 / 3


class AugmentationConfig(Config):
    """The settings of `augment_images`."""

    crop: float = Field(0.5, gt=0, le=1)
    """With task = "augmented": the minimum area of a crop, as a fraction of the image's area."""
    flip: float = Field(0.5, ge=0, le=1)
    """With task = "augmented": the probability that a view is flipped horizontally."""
    jitter: float = Field(0.4, ge=0, le=1)
    """With task = "augmented": the maximum relative change of brightness, of contrast and of saturation."""
    grey: float = Field(0.0, ge=0, le=1)
    """With task = "augmented": the probability that a view is converted to greyscale."""


def augment_images(game: Game, config: AugmentationConfig, pixels: Tensor) -> Tensor:
    """Augment each image of ``pixels`` (count, channels, side, side) independently, with the game's random stream."""
    return _apply_colour_jitter(game, config, _crop_and_flip(game, config, pixels))


def _crop_and_flip(game: Game, config: AugmentationConfig, pixels: Tensor) -> Tensor:
    count, side = len(pixels), pixels.shape[-1]
    area_draw, ratio_draw, x_draw, y_draw, flip_draw = game.rand(5, count, 1, 1)
    area = config.crop + (1 - config.crop) * area_draw
    aspect_ratio = (MAX_ASPECT_RATIO ** (2 * ratio_draw - 1)).clamp(area, 1 / area)  # Width and height must both fit.
    width, height = (area * aspect_ratio).sqrt(), (area / aspect_ratio).sqrt()
    pixel_centres = (2 * torch.arange(side, device=pixels.device) + 1) / side - 1  # An image spans [-1, 1].
    x = (1 - width) * (2 * x_draw - 1) + torch.where(flip_draw < config.flip, -width, width) * pixel_centres
    y = (1 - height) * (2 * y_draw - 1) + height * pixel_centres[:, None]
    grid = torch.stack(torch.broadcast_tensors(x, y), -1)
    return nn.functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)


def _apply_colour_jitter(game: Game, config: AugmentationConfig, pixels: Tensor) -> Tensor:
    brightness, contrast, saturation = 1 + config.jitter * (2 * game.rand(3, len(pixels), 1, 1, 1) - 1)
    saturation = saturation * (game.rand(len(pixels), 1, 1, 1) >= config.grey)
    luma = compute_luma(pixels)
    mean_luma = luma.mean((1, 2, 3), keepdim=True)
    pixels = luma + saturation * (pixels - luma)
    return (brightness * (mean_luma + contrast * (pixels - mean_luma))).clamp(0, 1)
