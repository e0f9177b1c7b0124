"""Finds the images and their labels among the arrays of .npy, .npz and IDX files."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from emergent import ConfigError, DataError, UnknownNameError, suggest
from emergent_builtins.datasets.images.directories import hash_file_metadata
from emergent_builtins.datasets.images.source import ImageFormat, ImageSource
from emergent_builtins.datasets.images.stored_arrays import StoredArray, list_arrays
from emergent_builtins.datasets.splits.split_names import SPLIT_WORDS, Location, infer_split, tokenize_name

LABEL_NAMES = ("y", "label", "labels", "target", "targets")
CHANNEL_COUNTS = (1, 3, 4)
MAX_IMAGES = 20_000_000
MIN_BYTE_SCALE_PEAK = 64
"""An array whose maximum is below this is not assumed to be on a scale of 0 to 255."""
ArrayGroup = dict[str, StoredArray]
"""The arrays of one split, by their names without the split."""


def read_arrays(root: Path, files: list[str], array_name: str | None, use_path_splits: bool) -> ImageSource:
    """Return a source of the images in array files.

    Args:
        root: The directory of the files.
        files: The files' paths, relative to ``root``.
        array_name: The value of game.array.
        use_path_splits: Whether a file's path may name its split. The name of an archive's member always may.

    Raises:
        DataError: The files contain no images, or labels that do not match them.
        ConfigError: ``array_name`` is unknown, or is needed to choose among several arrays.
    """
    image_arrays: list[StoredArray] = []
    locations: list[Location] = []
    labels: dict[str, list[str]] = defaultdict(list)
    groups = _group_arrays(root, files, use_path_splits)
    for split, group in groups.items():
        images = _pop_image_array(group, array_name)
        if images is None:
            if "label" in group:
                raise DataError(
                    f"{group['label']} has no matching images; name the arrays consistently, as in x_train and y_train"
                )
            continue
        image_count = images.shape[0]
        image_arrays.append(images)
        locations += [(split or images.name,) if any(groups) else ()] * image_count
        for name, array in group.items():
            if name == "label" or array.shape in ((image_count,), (image_count, 1)):
                labels[name] += _read_labels(array, image_count)
    if not image_arrays:
        raise DataError(
            f"{root / files[0]} contains no array of shape (images, height, width), with or without channels; "
            "reshape the images"
        )
    for name, texts in list(labels.items()):
        if len(texts) != len(locations):
            raise DataError(f"{root / files[0]}: only some splits have the labels '{name}'; add them to all or none")
        if {text.lower() for text in set(texts)} <= SPLIT_WORDS.keys():
            locations = [(text,) for text in labels.pop(name)]
        elif len(set(texts)) == len(texts):  # These are identifiers, such as file names.
            del labels[name]
    shapes = [_infer_image_shape(array) for array in image_arrays]
    side = max(max(height, width) for height, width, _ in shapes)
    image_format = ImageFormat(side, 3 if any(channels > 1 for _, _, channels in shapes) else 1)
    return ImageSource(
        names=list(map(str, range(len(locations)))),
        labels=dict(labels),
        locations=locations,
        cache_key=(hash_file_metadata(root, files), array_name),
        measure_format=lambda: image_format,
        iter_images=lambda _: _iter_images(image_arrays),
    )


def _group_arrays(root: Path, files: list[str], use_path_splits: bool) -> dict[str | None, ArrayGroup]:
    """Group the arrays by split, with ``train`` first. MNIST calls its test set t10k."""
    groups: dict[str | None, ArrayGroup] = defaultdict(dict)
    for file in files:
        for array in list_arrays(root / file):
            location = file.split("/") if use_path_splits else []
            if array.member:
                location.append(array.name)
            split = infer_split(name.replace("t10k", "test") for name in location)
            tokens = tokenize_name(array.name.replace("t10k", ""))
            name = "_".join(token for token in tokens if token not in SPLIT_WORDS)
            is_label_file = not array.member and name.rpartition("_")[2] in ("label", "labels")
            if is_label_file or name in LABEL_NAMES:
                name = "label"
            if name in groups[split]:
                raise DataError(f"{array} and {groups[split][name]} are both '{name}'; merge them, or provide only one")
            groups[split][name] = array
    return dict(sorted(groups.items(), key=lambda item: item[0] != "train"))


def _pop_image_array(group: ArrayGroup, requested: str | None) -> StoredArray | None:
    """Remove the array of images from ``group`` and return it, or return None if there is none."""
    names = [name for name, array in group.items() if len(array.shape) > 2]
    names = names or [name for name, array in group.items() if _is_flattened_square(array.shape) and name != "label"]
    if not names:
        return None
    if requested is not None and requested not in names:
        raise UnknownNameError(f"there is no array of images '{requested}'; {suggest(requested, names)}", "array")
    if requested is None and len(names) > 1:
        raise ConfigError(f"several arrays could be the images; set array to one of: {', '.join(names)}", "array")
    images = group.pop(requested or names[0])
    if images.dtype.kind not in "biuf" or not all(images.shape) or images.shape[0] > MAX_IMAGES:
        raise DataError(
            f"{images} must contain 1 to {MAX_IMAGES:,} real-valued images, "
            f"got shape {images.shape} and dtype {images.dtype}"
        )
    return images


def _is_flattened_square(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[1] >= 64 and math.isqrt(shape[1]) ** 2 == shape[1]


def _infer_image_shape(array: StoredArray) -> tuple[int, int, int]:
    """Return the height, width and channel count of the images in ``array``."""
    match array.shape[1:]:
        case (pixel_count,):
            return math.isqrt(pixel_count), math.isqrt(pixel_count), 1
        case (height, width):
            return height, width, 1
        case (height, width, channels) if channels in CHANNEL_COUNTS:
            return height, width, channels
        case (channels, height, width) if channels in CHANNEL_COUNTS:
            return height, width, channels
    raise DataError(
        f"{array} has shape {array.shape}; an image must have 1, 3 or 4 channels, on its first or last axis"
    )


def _read_labels(array: StoredArray, image_count: int) -> list[str]:
    """Read labels as text. A class that is stored as 3.0, or as a one-hot row, becomes "3"."""
    if array.shape[:1] != (image_count,):
        raise DataError(f"{array} must have one label for each of {image_count} images, got shape {array.shape}")
    values = np.concatenate(list(array.iter_blocks())).reshape(image_count, -1)
    if values.shape[1] > 1:
        if values.dtype.kind not in "biuf" or ((values != 0).sum(1) != 1).any():
            raise DataError(f"{array} has several labels per image; save each label as a separate array")
        values = values.argmax(1)[:, None]
    distinct, inverse = np.unique(values.ravel(), return_inverse=True)
    texts = [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in distinct.tolist()]
    if values.dtype.kind == "f":
        texts = [re.sub(r"\.0$", "", text) for text in texts]
    return [texts[index] for index in inverse]


def _iter_images(arrays: list[StoredArray]) -> Iterator[Image.Image]:
    for array, (black, white) in zip(arrays, _infer_value_ranges(arrays)):
        height, width, channels = _infer_image_shape(array)
        for block in array.iter_blocks():
            if block.ndim == 4 and block.shape[1:] != (height, width, channels):
                block = np.moveaxis(block, 1, -1)
            if block.dtype != np.uint8 or (black, white) != (0, 255):
                block = np.rint((block.astype(np.float64) - black) * (255 / (white - black))).astype(np.uint8)
            shape = (-1, height, width, channels) if channels > 1 else (-1, height, width)
            yield from map(Image.fromarray, block.reshape(shape))


def _infer_value_ranges(arrays: list[StoredArray]) -> list[tuple[float, float]]:
    """Return each array's black and white level. Arrays on one scale share them, so equal values give equal pixels."""
    extremes = [_compute_min_max(array) for array in arrays]
    scales = [_classify_scale(array.dtype, low, high) for array, (low, high) in zip(arrays, extremes)]
    extremes_by_scale: dict[str, list[float]] = defaultdict(list)
    for scale, min_max in zip(scales, extremes):
        extremes_by_scale[scale] += min_max
    return [_choose_value_range(min(extremes_by_scale[scale]), max(extremes_by_scale[scale])) for scale in scales]


def _compute_min_max(array: StoredArray) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    for block in array.iter_blocks():
        if block.dtype.kind == "f" and not np.isfinite(block).all():
            raise DataError(f"{array} has a pixel that is NaN or infinite; replace it, or remove the image")
        low, high = min(low, float(block.min())), max(high, float(block.max()))
    return low, high


def _classify_scale(dtype: np.dtype, low: float, high: float) -> str:
    if low >= 0 and high <= 1:
        return "0 to 1"
    if low >= 0 and high <= 255 and (high >= MIN_BYTE_SCALE_PEAK or dtype == np.uint8):
        return "0 to 255"
    return "float" if dtype.kind == "f" else "integer"


def _choose_value_range(low: float, high: float) -> tuple[float, float]:
    """Return [0, 1] or [0, 255] if the values fit that scale, and otherwise their minimum and maximum."""
    if low >= 0 and high <= 1:
        return 0, 1
    if low >= 0 and MIN_BYTE_SCALE_PEAK <= high <= 255:
        return 0, 255
    return low, high if high > low else low + 1
