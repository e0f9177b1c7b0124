"""The common interface of image directories, array files and generated shapes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

from emergent_builtins.datasets.splits.split_names import Location

NO_LABEL = "(none)"


class ImageFormat(NamedTuple):
    """The resolution and the channel count of a set of images."""

    side: int
    """The longest side of any image, in pixels."""
    channels: int
    """1 if all images are greyscale, and otherwise 3."""


@dataclass
class ImageSource:
    """Images that have been listed, but not yet decoded."""

    names: list[str]
    labels: dict[str, list[str]]
    """By the name of a label, its value for each image."""
    locations: list[Location]
    """For each image, the names of the directories or the array that may determine its split."""
    cache_key: object
    """A value that changes whenever a pixel may have changed."""
    measure_format: Callable[[], ImageFormat]
    """Returns the native format, which may require opening every file."""
    iter_images: Callable[[int], Iterator[Image.Image]]
    """Yields the images in order. Its argument is the side to which they will be resized."""
    class_labels: tuple[str, ...] = ()
    """The labels that define a class by default. If empty, all do."""
    is_image_files: bool = False
