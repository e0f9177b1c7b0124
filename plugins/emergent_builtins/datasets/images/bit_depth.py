"""Converts image files with more than 8 bits per sample to 8 bits.

Pillow returns 16-bit grey samples unscaled and ignores a TIFF's WhiteIsZero for them. Of 16-bit colour samples it
keeps only the high byte. Cameras and scanners often store 10, 12 or 14 bits in such files.
"""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, TiffImageFile

BIT_DEPTHS = (8, 10, 12, 14, 16)
WHITE_IS_ZERO = 0
"""The value of a TIFF's PhotometricInterpretation tag."""


def get_stored_bits(image: ImageFile.ImageFile) -> int:
    """Return the file's bits per sample, at least 8. Call it before the image is loaded."""
    if isinstance(image, TiffImageFile):
        return max([8, *image.tag_v2.get(BITSPERSAMPLE, ())])
    if image.format == "PNG":
        return 16 if any(";16" in str(tile.args) for tile in image.tile) else 8
    return 16 if _is_wide_grey(image) else 8


def find_bit_depth(images: Iterable[Image.Image]) -> int:
    """Return the smallest of `BIT_DEPTHS` that holds every sample of these 16-bit images."""
    maximum = 0
    for image in images:
        # Of colour samples Pillow has dropped the low byte.
        samples = np.asarray(image) if _is_wide_grey(image) else np.asarray(image.convert("RGB"), np.uint16) << 8
        if (maximum := max(maximum, int(samples.max()))) >= 2 ** BIT_DEPTHS[-2]:
            break
    return next(depth for depth in BIT_DEPTHS if maximum < 2**depth)


def convert_to_8_bits(image: Image.Image, bit_depth: int) -> Image.Image:
    """Scale an image whose file has over 8 bits per sample, so that 2 ** `bit_depth` - 1 becomes 255.

    Raises:
        ValueError: If the samples have 32 bits or a sign, or Pillow has dropped significant bits.
    """
    if _is_wide_grey(image):
        levels = (np.asarray(image) * (255 / (2**bit_depth - 1))).round().clip(max=255).astype(np.uint8)
        is_inverted = isinstance(image, TiffImageFile) and image.tag_v2.get(PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO
        return Image.fromarray(255 - levels if is_inverted else levels)
    if image.mode in ("I", "F"):
        raise ValueError("with signed or 32-bit samples, it does not say which value is white")
    if bit_depth < 16:
        raise ValueError(
            f"its 16-bit colour samples use only {bit_depth} bits, and Pillow drops the low 8; "
            "if the images are meant to be this dark, set game.bit_depth=16"
        )
    return image


def _is_wide_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM")
