"""Draws the images that share each message as a matplotlib figure, for export."""

import base64
import io
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from emergent_builtins.report.figures import GREY
from emergent_builtins.report.fonts import wrap_text

CELL_INCHES = 0.55
"""The side of one image's grid cell, which is the unit of the data coordinates."""
LABEL_WIDTH, MARGIN_HEIGHT, PADDING = 3, 0.5, 0.05


@dataclass
class ImageGroup:
    """The images that share a message, or the first symbol of their messages."""

    word: str
    image_count: int
    thumbnails: list[tuple[str, str]]
    """The name and the base64 PNG of each image that is shown."""
    majority_class: str | None
    """The most frequent class, or None if the dataset has a single class."""
    majority_count: int
    reconstruction: str = ""
    """The listener's output for the message as a base64 PNG, in the task "reconstruct"."""


def draw_image_groups(groups: list[ImageGroup], word_suffix: str, caption: str) -> Figure:
    """Draw a row for each of the ``groups``: its word and ``word_suffix``, its images, and its reconstruction."""
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    images_end = LABEL_WIDTH + max(len(group.thumbnails) for group in groups)
    for row, group in enumerate(groups):
        label = wrap_text(f"“{group.word}{word_suffix}”", 24)
        count = "1 image" if group.image_count == 1 else f"{group.image_count:,} images"
        axes.text(0.1, row + 0.5, f"{label}\n{count}", va="center", size=8)
        for column, (_, png) in enumerate(group.thumbnails):
            _draw_thumbnail(axes, png, LABEL_WIDTH + column, row)
        if group.reconstruction:
            _draw_thumbnail(axes, group.reconstruction, images_end + 0.5, row)
    has_reconstructions = any(group.reconstruction for group in groups)
    if has_reconstructions:
        axes.text(images_end + 1, -0.1, "reconstruction", ha="center", size=8, color=GREY)
    axes.text(0.1, len(groups) + MARGIN_HEIGHT / 2, caption, va="center", size=8, color=GREY)
    width = max(images_end + 2 * has_reconstructions, 2 * LABEL_WIDTH)
    axes.set(xlim=(0, width), ylim=(len(groups) + MARGIN_HEIGHT, -MARGIN_HEIGHT))
    figure.set_size_inches(CELL_INCHES * width, CELL_INCHES * (len(groups) + 2 * MARGIN_HEIGHT))
    return figure


def _draw_thumbnail(axes: Axes, png: str, left: float, top: float) -> None:
    image = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    extent = (left + PADDING, left + 1 - PADDING, top + 1 - PADDING, top + PADDING)
    axes.imshow(image, extent=extent, interpolation="none")
