"""The agents' observations of images: their pixels, or the features that a frozen network extracts from them."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np
import PIL
import torch
from torch import Tensor

from emergent import Spec, cached
from emergent_builtins.datasets.images.cached_rows import CachedRows
from emergent_builtins.datasets.images.collection import ImageDataset

MAX_STATISTICS_IMAGES = 4096
"""Means and variances are computed from at most this many training images."""
PIXELS_PER_BATCH = 2**19
THUMBNAIL_SIDE = 8


class FeatureExtractor(NamedTuple):
    """A frozen pretrained network, with the settings by which its input is resized."""

    frozen: Any
    side: int
    """The side of the network's input, in pixels."""
    model_interpolation: bool

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        """Return the features, shape (count, features), of ``pixels`` (count, channels, side, side)."""
        batches = pixels.split(max(PIXELS_PER_BATCH // self.side**2, 1))
        return torch.cat([self.frozen(batch, self.side, self.model_interpolation).float() for batch in batches])


class ImageStore:
    """Looks up the pixels or features of images by index.

    Args:
        dataset: The decoded images.
        network: The feature extractor, or None if the agents observe pixels.
        training_indices: The images from which statistics may be computed, shape (count,).

    Attributes:
        spec: The spec of the result of `get_inputs`.
        pixel_spec: The spec of an image's pixels.
    """

    def __init__(self, dataset: ImageDataset, network: FeatureExtractor | None, training_indices: Tensor) -> None:
        self.stored_pixels: CachedRows | Tensor = dataset.pixels
        self.side, _, self.channels = dataset.pixels.shape
        self.network, self.device = network, training_indices.device
        self._statistics_indices = training_indices[:: math.ceil(len(training_indices) / MAX_STATISTICS_IMAGES)]
        self.pixel_spec = Spec(kind="images", length=self.side, size=self.side, extra={"channels": self.channels})
        self.spec = self.pixel_spec
        if network:
            self.features: CachedRows | Tensor = _load_cached_features(dataset, network)
            sample = self.features[self._statistics_indices]
            self.mean, std = sample.mean(0), sample.std(0, correction=0)
            # Without the floor, a feature that is almost constant in the sample would be huge in other images.
            self.std = std.clamp(min=0.1 * float(std.mean()) + 1e-12)
            self.spec = Spec(kind="vectors", size=sample.shape[1])

    def get_pixels(self, indices: Tensor) -> Tensor:
        """Return the pixels in [0, 1], shape (count, channels, side, side)."""
        return _to_float_pixels(self.stored_pixels[indices])

    def get_inputs(self, indices: Tensor, transform: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Return the encoder's input: pixels, or standardized features. ``transform`` is applied to the pixels."""
        if not self.network:
            return transform(self.get_pixels(indices)) if transform else self.get_pixels(indices)
        features = self.network(transform(self.get_pixels(indices))) if transform else self.features[indices]
        return (features - self.mean) / self.std

    def get_descriptors(self, indices: Tensor) -> Tensor:
        """Return vectors for distances between images, shape (count, size): raw features, or 8 × 8 thumbnails."""
        if self.network:
            return self.features[indices]
        thumbnails = [
            torch.nn.functional.adaptive_avg_pool2d(self.get_pixels(batch), THUMBNAIL_SIDE)
            for batch in indices.split(64)
        ]
        return torch.cat(thumbnails).flatten(1)

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean and the variance of each pixel over the training images, each of shape (channels, side, side)."""
        sums = square_sums = torch.zeros((), device=self.device)
        for batch in self._statistics_indices.split(64):
            pixels = self.get_pixels(batch)
            sums, square_sums = sums + pixels.sum(0), square_sums + pixels.square().sum(0)
        count = len(self._statistics_indices)
        mean = sums / count
        return mean, (square_sums / count - mean.square()).clamp(min=0)

    def fill_with_noise(self, count: int) -> None:
        """Replace the images by ``count`` of Gaussian noise, with each channel's training mean and variance."""
        means, variances = self.moments
        mean, std = means.mean((1, 2)), (variances.mean((1, 2)) + means.var((1, 2), correction=0)).sqrt()
        generator, batches = torch.Generator().manual_seed(0), []
        for indices in torch.arange(count).split(64):
            noise = torch.randn(len(indices), self.side, self.side, self.channels, generator=generator).to(self.device)
            batches.append((255 * (mean + std * noise)).round().clamp(0, 255).byte())
        self.stored_pixels = torch.cat(batches)
        if self.network:
            self.features = torch.cat([self.network(_to_float_pixels(batch)) for batch in batches])


def _to_float_pixels(stored_pixels: Tensor) -> Tensor:
    """Scale bytes to [0, 1]. The memory format stays channels-last, in which convolutions are fastest."""
    return stored_pixels.float().div_(255).permute(0, 3, 1, 2)


def _load_cached_features(dataset: ImageDataset, network: FeatureExtractor) -> CachedRows:
    pixels = dataset.pixels

    def write_features(file: IO[bytes]) -> None:
        for block in pixels.iter_blocks():
            file.write(network(_to_float_pixels(torch.from_numpy(block).to(pixels.device))).cpu().numpy().tobytes())

    backbone = network.frozen.network
    model_key = (network.frozen.checksum, repr(backbone), backbone.timm_version, backbone.interpolation)
    key = (dataset.checksum, pixels.shape, PIL.__version__, model_key, network.side, network.model_interpolation)
    return CachedRows(cached("image-features", key, write_features), (backbone.width,), np.float32, pixels.device)
