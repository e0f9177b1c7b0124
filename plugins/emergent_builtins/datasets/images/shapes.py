"""Generates images of coloured shapes with known attributes, for a game without data."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from emergent_builtins.datasets.images.source import ImageFormat, ImageSource

OUTLINES = {
    "circle": [1.0] * 32,
    "triangle": [1.2] * 3,
    "square": [1.15] * 4,
    "star": [1.2, 0.5] * 5,
    "cross": [1.1, 1.1, 0.45] * 4,
}
"""The relative distance of each vertex from the centre. The vertices are at equal angles."""
COLOURS = {
    "red": (230, 40, 40),
    "yellow": (240, 220, 40),
    "green": (40, 190, 60),
    "blue": (50, 90, 240),
    "purple": (180, 60, 210),
    "white": (235, 235, 235),
}
# Radii and coordinates are fractions of the image's side.
RADII = {"small": 0.13, "large": 0.21}
ROWS = {"top": 0.28, "middle": 0.5, "bottom": 0.72}
COLUMNS = {"left": 0.28, "centre": 0.5, "right": 0.72}
ATTRIBUTES = {
    "shape": list(OUTLINES),
    "colour": list(COLOURS),
    "size": list(RADII),
    "row": list(ROWS),
    "column": list(COLUMNS),
}
NATIVE_SIDE = 224
SUPERSAMPLING = 4
"""Shapes are rasterized at this multiple of the output resolution, for anti-aliasing."""


def draw_shapes(count: int) -> ImageSource:
    """Return a source of ``count`` shapes with random attributes, rotations and small offsets, from a fixed seed."""
    generator = np.random.RandomState(0)
    labels = {name: generator.choice(values, count).tolist() for name, values in ATTRIBUTES.items()}
    jitters = generator.uniform(-1, 1, (count, 3))

    def iter_images(side: int) -> Iterator[Image.Image]:
        canvas_side = SUPERSAMPLING * side
        for shape, colour, size, row, column, (y_offset, x_offset, rotation) in zip(*labels.values(), jitters):
            centre = complex(COLUMNS[column] + 0.04 * x_offset, ROWS[row] + 0.04 * y_offset)
            angles = math.pi * rotation + np.linspace(0, 2 * math.pi, len(OUTLINES[shape]), endpoint=False)
            vertices = canvas_side * (centre + RADII[size] * np.array(OUTLINES[shape]) * np.exp(1j * angles))
            image = Image.new("RGB", (canvas_side, canvas_side))
            ImageDraw.Draw(image).polygon(list(zip(vertices.real, vertices.imag)), COLOURS[colour])
            yield image.reduce(SUPERSAMPLING)

    return ImageSource(
        names=list(map(str, range(count))),
        labels=labels,
        locations=[()] * count,
        cache_key=(count, OUTLINES, COLOURS, RADII, ROWS, COLUMNS),
        measure_format=lambda: ImageFormat(NATIVE_SIDE, 3),
        iter_images=iter_images,
        class_labels=("colour", "shape"),
    )
