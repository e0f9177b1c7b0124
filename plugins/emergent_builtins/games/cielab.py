"""The CIELAB colour space with the illuminant D65, and a chart of colour chips in it."""

import numpy as np

WHITE_POINT = np.array([0.95047, 1.0, 1.08883])
"""D65, in XYZ."""
XYZ_TO_RGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])
"""The matrix to linear sRGB, from IEC 61966-2-1."""
LIGHTNESSES = np.linspace(95, 14, 10)
HUES = range(0, 360, 9)
"""In degrees."""


def _to_linear_rgb(lab: np.ndarray) -> np.ndarray:
    lightness, a, b = np.moveaxis(lab, -1, 0)
    y = (lightness + 16) / 116
    cube_roots, delta = np.stack([y + a / 500, y, y - b / 200], -1), 6 / 29
    relative_xyz = np.where(cube_roots > delta, cube_roots**3, 3 * delta**2 * (cube_roots - 4 / 29))
    return (WHITE_POINT * relative_xyz) @ XYZ_TO_RGB.T


def to_srgb(lab: np.ndarray) -> np.ndarray:
    """Convert CIELAB colours, shape (..., 3), to sRGB in [0, 1]. Colours outside the gamut are clipped."""
    linear = _to_linear_rgb(lab).clip(0, 1)
    return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


def _find_max_chroma_colour(lightness: float, hue: float) -> np.ndarray:
    """Return the colour of this lightness and hue whose integer chroma is the last inside the sRGB gamut."""
    chromas, angle = np.arange(150), np.deg2rad(hue)
    colours = np.stack([np.full(len(chromas), lightness), chromas * np.cos(angle), chromas * np.sin(angle)], 1)
    linear = _to_linear_rgb(colours)
    is_in_gamut = ((linear >= 0) & (linear <= 1)).all(1)
    return colours[is_in_gamut.argmin() - 1]


def make_chart() -> tuple[np.ndarray, dict[str, list[str]]]:
    """Return 330 chips, arranged like the World Color Survey's: 10 greys, and 40 hues at 8 lightnesses.

    Returns:
        The CIELAB colours, shape (330, 3), and the labels ``lightness`` and ``hue`` of each chip.
    """
    chips = [(lightness, "grey", np.array([lightness, 0, 0])) for lightness in LIGHTNESSES]
    for lightness in LIGHTNESSES[1:-1]:
        chips += [(lightness, str(hue), _find_max_chroma_colour(lightness, hue)) for hue in HUES]
    lightnesses, hues, colours = zip(*chips)
    return np.array(colours).round(2), {"lightness": [f"{value:.0f}" for value in lightnesses], "hue": list(hues)}
