"""Reads a directory of image files, whose subdirectories name labels or splits."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from PIL import Image, ImageFile, ImageOps

from emergent import DataError, ResourceLimitError
from emergent_builtins.datasets.images.bit_depth import convert_to_8_bits, find_bit_depth, get_stored_bits
from emergent_builtins.datasets.images.source import NO_LABEL, ImageFormat, ImageSource
from emergent_builtins.datasets.splits.split_names import SPLIT_WORDS, Location, infer_split

IMAGE_PATTERN = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jp2|jpe|jpe?g|p[bgnp]m|png|tga|tiff?|webp)$", re.IGNORECASE)
MAX_FILES = 20_000_000


def list_files(root: Path) -> list[str]:
    """Return the relative paths of the files under ``root`` in a fixed order, without hidden ones.

    Symbolic links are followed, but no directory is visited twice.

    Raises:
        DataError: A directory cannot be listed.
        ResourceLimitError: There are more than `MAX_FILES` files.
    """
    paths: list[str] = []
    visited = set()
    for directory, subdirectories, files in os.walk(root, onerror=_raise_listing_error, followlinks=True):
        real_path = os.path.realpath(directory)
        if real_path in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if name[0] not in ".@" and name != "__MACOSX")
        prefix = "".join(f"{part}/" for part in Path(directory).relative_to(root).parts)
        paths += [prefix + name for name in sorted(files) if not name.startswith(".")]
        if len(paths) > MAX_FILES:
            raise ResourceLimitError(f"{root} contains more than {MAX_FILES:,} files; set data.images to a subset")
    return paths


def _raise_listing_error(error: OSError) -> None:
    raise DataError(f"cannot list {error.filename}: {error.strerror}")


def is_image(name: str) -> bool:
    """Return whether the file name has the suffix of an image format."""
    return bool(IMAGE_PATTERN.search(name))


def hash_file_metadata(root: Path, files: list[str]) -> str:
    """Return a hash that changes whenever one of ``files`` is added, renamed or written. It reads no content."""
    checksum = hashlib.sha256(os.fsencode(root.resolve()))
    for name in files:
        try:
            status = os.stat(f"{root}/{name}")  # noqa: PTH116 - a Path for each file would double the time.
        except OSError as error:
            raise DataError(f"cannot read {root / name}: {error.strerror}") from None
        checksum.update(repr((name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return checksum.hexdigest()


def read_directory(root: Path, files: list[str], bit_depth: int | None) -> ImageSource:
    """Return a source of image files. Decoding one that is unreadable raises `DataError`.

    Args:
        root: The directory.
        files: The images' paths, relative to ``root``.
        bit_depth: The value of game.bit_depth.
    """

    def open_16_bit_images() -> Iterator[Image.Image]:
        for name in files:
            with _open_image(root / name) as image:
                if get_stored_bits(image) == 16:
                    image.load()
                    yield image

    @cache
    def get_bit_depth(stored_bits: int) -> int:
        """All 16-bit files share one scale, so that equal samples become equal pixels."""
        return bit_depth or (find_bit_depth(open_16_bit_images()) if stored_bits == 16 else stored_bits)

    def measure_format() -> ImageFormat:
        side, channels = 0, 1
        for name in files:
            with _open_image(root / name) as image:
                side = max(side, *image.size)
                channels = channels if Image.getmodebase(image.mode) == "L" else 3
        return ImageFormat(side, channels)

    def iter_images(side: int) -> Iterator[Image.Image]:
        for name in files:
            with _open_image(root / name) as image:
                image.draft(None, (4 * side, 4 * side))  # A large JPEG is decoded at a fraction of its size.
                stored_bits = get_stored_bits(image)
                image.load()
                ImageOps.exif_transpose(image, in_place=True)
                is_wide = stored_bits > 8 or image.mode in ("I", "F")
                yield convert_to_8_bits(image, get_bit_depth(stored_bits)) if is_wide else image

    names = [os.fsencode(name).decode(errors="backslashreplace") for name in files]
    parents = [name.rpartition("/")[0] for name in names]
    parsed = _parse_directories({parent: tuple(parent.split("/")) if parent else () for parent in parents})
    labels = [parsed[parent][1] for parent in parents]
    return ImageSource(
        names=names,
        labels={"label": labels} if len(set(labels)) > 1 else {},
        locations=[parsed[parent][0] for parent in parents],
        cache_key=(hash_file_metadata(root, files), bit_depth),
        measure_format=measure_format,
        iter_images=iter_images,
        is_image_files=True,
    )


@contextmanager
def _open_image(file: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(file) as image:
            yield image
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise DataError(f"cannot read the image {file} ({error}); save it again as PNG or JPEG, or remove it") from None


def _parse_directories(directories: dict[str, tuple[str, ...]]) -> dict[str, tuple[Location, str]]:
    """Separate each directory's path components into those that name its split, and its label."""
    paths = list(directories.values())
    depths = range(max(map(len, paths)))
    split_depths = [depth for depth in depths if _is_split_level(paths, depth)]
    # A level at which all directories have the same name, such as images/, is not part of the label.
    varying_depths = [depth for depth in depths if len({parts[depth : depth + 1] for parts in paths}) > 1]
    label_depths = [depth for depth in varying_depths if depth not in split_depths]
    parsed = {}
    for directory, parts in directories.items():
        label = "/".join(part for depth, part in enumerate(parts) if depth in label_depths)
        location = tuple(part for depth, part in enumerate(parts) if depth in split_depths)
        if split_depths and not location:  # The game rejects this location, and quotes it in the error.
            location = ("an image outside those directories",)
        parsed[directory] = location, label or NO_LABEL
    return parsed


def _is_split_level(paths: list[tuple[str, ...]], depth: int) -> bool:
    """Return whether the directories at ``depth`` name splits rather than classes.

    train is a class next to bus and car, and so are bullet_train and test_tube among many other names.
    """
    names = {parts[depth] for parts in paths if len(parts) > depth}
    mentioned_splits = [split for name in names if (split := infer_split([name]))]
    exact_splits = {SPLIT_WORDS[name.lower()] for name in names if name.lower() in SPLIT_WORDS}
    return len(exact_splits) > 1 or (len(set(mentioned_splits)) > 1 and 2 * len(mentioned_splits) > len(names))
