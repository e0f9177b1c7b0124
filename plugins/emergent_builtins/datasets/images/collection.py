"""Decodes the images of any source into the cache, and groups their duplicates."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import PIL
import torch
from PIL import Image

from emergent import ConfigError, DataError, cached
from emergent_builtins.datasets.images import directories
from emergent_builtins.datasets.images.arrays import read_arrays
from emergent_builtins.datasets.images.cached_rows import CachedRows
from emergent_builtins.datasets.images.duplicates import cluster_near_duplicates
from emergent_builtins.datasets.images.source import ImageFormat, ImageSource
from emergent_builtins.datasets.images.stored_arrays import IDX_PATTERN
from emergent_builtins.datasets.vectors.duplicates import find_exact_duplicates

DEFAULT_SIDE, MIN_SIDE = 32, 8
BACKGROUND = (128, 128, 128, 255)
"""The colour behind transparent pixels. Both black and white drawings are visible on grey."""


@dataclass
class ImageDataset:
    """Decoded images. Only ``pixels`` depends on the size at which the agents observe them."""

    source: ImageSource
    pixels: CachedRows
    """The uint8 pixels of each image, shape (side, side, channels)."""
    representatives: np.ndarray
    """For each image, the index of the first with identical pixels."""
    clusters: np.ndarray
    """For each image, the index of the first in its cluster of near-duplicates."""
    checksum: str
    """The checksum of all images before resizing."""
    hashes: np.ndarray
    """The int64 hash of each image before resizing, shape (images,)."""


def find_images(path: Path, array_name: str | None, bit_depth: int | None) -> ImageSource:
    """List the images in an array file, or in a directory of image files or array files.

    Args:
        path: The value of data.images.
        array_name: The value of game.array.
        bit_depth: The value of game.bit_depth.

    Raises:
        DataError: ``path`` is a single image, or contains none.
        ConfigError: ``array_name`` is set for image files, or does not identify one array.
    """
    if path.is_file():
        if directories.is_image(path.name):
            raise DataError(f"{path} is a single image; set data.images to the directory that contains all images")
        label_file = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
        label_files = [label_file.name] if label_file != path and label_file.is_file() else []
        return read_arrays(path.parent, [path.name, *label_files], array_name, use_path_splits=False)
    files = directories.list_files(path)
    idx_files = [name for name in files if IDX_PATTERN.search(name)]
    # torchvision keeps each IDX file next to its compressed copy.
    idx_files = [name for name in idx_files if not (name.endswith(".gz") and name.removesuffix(".gz") in idx_files)]
    if not idx_files and (image_files := list(filter(directories.is_image, files))):
        if array_name is not None:
            raise ConfigError(f"{path} contains image files, not an array '{array_name}'; remove this setting", "array")
        return directories.read_directory(path, image_files, bit_depth)
    if array_files := idx_files or [name for name in files if name.lower().endswith((".npz", ".npy"))]:
        return read_arrays(path, array_files, array_name, use_path_splits=True)
    raise DataError(f"{path} contains no images; provide a directory of image files, or an .npz, .npy or IDX file")


def get_native_format(source: ImageSource) -> ImageFormat:
    """Return the format of the images before resizing, from the cache if possible."""

    def write_format(file: IO[bytes]) -> None:
        file.write(json.dumps(source.measure_format()).encode())

    path = cached("image-format", (PIL.__version__, source.cache_key), write_format)
    return ImageFormat(*json.loads(path.read_bytes()))


def decode_images(
    source: ImageSource,
    side: int,
    device: torch.device,
    *,
    exact_copies: bool,
    mirrored_copies: bool,
    interpolation: str,
) -> ImageDataset:
    """Decode ``source`` to squares, and group its duplicates.

    Args:
        source: The images.
        side: The side of the squares, in pixels.
        device: The device on which pixels are returned.
        exact_copies: Cluster only images with identical pixels. Otherwise near-duplicates are clustered too.
        mirrored_copies: Count a flipped image as a near-duplicate.
        interpolation: The name of a resampling filter of Pillow's.
    """
    native_format = get_native_format(source)
    # Duplicates are found at a fixed size, so that the splits do not depend on ``side``.
    comparison_format = ImageFormat(max(min(DEFAULT_SIDE, native_format.side), MIN_SIDE), native_format.channels)
    digests: list[bytes] = []

    def iter_and_hash_images() -> Iterator[Image.Image]:
        for image in _iter_opaque_images(source, comparison_format):
            digests.append(_hash_image(image))
            yield image

    def write_duplicates(file: IO[bytes]) -> None:
        thumbnails = _cache_pixels(source, comparison_format, iter_and_hash_images(), device, "bicubic")
        if not digests:  # The pixels were already cached, so the iterator was not consumed.
            digests.extend(map(_hash_image, _iter_opaque_images(source, comparison_format)))
        representatives = find_exact_duplicates(digests)
        clusters = representatives if exact_copies else cluster_near_duplicates(thumbnails, mirrored_copies)
        checksum = hashlib.sha256(b"".join(digests)).hexdigest()[:12]
        hashes = np.frombuffer(b"".join(digest[:8] for digest in digests), np.int64)
        np.savez(file, representatives=representatives, clusters=clusters, checksum=checksum, hashes=hashes)

    key = (PIL.__version__, source.cache_key, exact_copies, mirrored_copies)
    duplicates_path = cached("image-copies", key, write_duplicates)
    output_format = ImageFormat(max(side, MIN_SIDE), native_format.channels)
    pixels = _cache_pixels(source, output_format, _iter_opaque_images(source, output_format), device, interpolation)
    with np.load(duplicates_path) as arrays:
        return ImageDataset(
            source, pixels, arrays["representatives"], arrays["clusters"], str(arrays["checksum"]), arrays["hashes"]
        )


def _cache_pixels(
    source: ImageSource,
    image_format: ImageFormat,
    images: Iterable[Image.Image],
    device: torch.device,
    interpolation: str,
) -> CachedRows:
    """Return the resized pixels. ``images`` is consumed only on a cache miss."""
    side, channels = image_format

    def write_pixels(file: IO[bytes]) -> None:
        for image in images:
            file.write(image.resize((side, side), Image.Resampling[interpolation.upper()]).tobytes())

    path = cached("images", (PIL.__version__, source.cache_key, image_format, interpolation), write_pixels)
    return CachedRows(path, (side, side, channels), np.uint8, device)


def _iter_opaque_images(source: ImageSource, image_format: ImageFormat) -> Iterator[Image.Image]:
    for image in source.iter_images(image_format.side):
        opaque = image
        if image.has_transparency_data:
            opaque = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
        yield opaque.convert("L" if image_format.channels == 1 else "RGB")


def _hash_image(image: Image.Image) -> bytes:
    return hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()[:16]
