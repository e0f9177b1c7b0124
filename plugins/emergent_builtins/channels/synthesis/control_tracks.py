"""The control tracks of the source-filter voice: pitch, loudness and three formants.

A knot is one value of each track, in the order of `RANGES`. Values are normalized to 0 to 1, on a logarithmic scale.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from emergent import Spec

RANGES = {
    "pitch": (80.0, 250.0),
    "loudness": (0.1, 1.0),
    "f1": (250.0, 850.0),
    "f2": (750.0, 2400.0),
    "f3": (2300.0, 3200.0),
}
"""Approximate ranges of an adult male voice, in physical units: an amplitude for loudness, and otherwise Hz."""
F1_F2 = slice(2, 4)
VOWELS = {
    "a": (780, 1300, 2600),
    "e": (470, 1900, 2600),
    "i": (280, 2250, 3000),
    "o": (480, 880, 2500),
    "u": (300, 780, 2400),
}
"""F1, F2 and F3 of five monophthongs, in Hz."""


def make_spec(knot_count: int, labels: tuple[str, ...]) -> Spec:
    """Return the spec of messages with ``knot_count`` knots. ``labels`` are the symbols that spell them."""
    return Spec(kind="tracks", size=len(RANGES), length=knot_count, labels=labels, fixed_length=True)


@cache
def _get_bounds(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """Return the lower and upper bounds. They are cached, because a copy to a GPU would synchronize in each step."""
    return torch.tensor(list(RANGES.values()), device=device, dtype=dtype).unbind(1)


def to_physical(tracks: Tensor) -> Tensor:
    """Convert normalized knots (..., 5) to physical units."""
    low, high = _get_bounds(tracks.device, tracks.dtype)
    return low * (high / low) ** tracks


def from_physical(values: Tensor) -> Tensor:
    """Convert knots (..., 5) in physical units to normalized ones."""
    low, high = _get_bounds(values.device, values.dtype)
    return (values / low).log() / (high / low).log()


def normalize_value(track: str, value: float) -> float:
    """Return `from_physical` for one ``value`` of the named ``track``."""
    low, high = RANGES[track]
    return math.log(value / low) / math.log(high / low)


def to_bark(hertz: np.ndarray) -> np.ndarray:
    """Convert Hz to Bark, the scale of auditory critical bands, by Traunmüller's formula (1990)."""
    return 26.81 * hertz / (1960 + hertz) - 0.53


def from_bark(barks: np.ndarray) -> np.ndarray:
    """Convert Bark to Hz. This is the inverse of `to_bark`."""
    return 1960 * (barks + 0.53) / (26.28 - barks)


def make_vowel_knots(names: tuple[str, ...]) -> Tensor:
    """Return the normalized knots (vowels, 5) of the named `VOWELS`, at 120 Hz and full loudness."""
    return from_physical(torch.tensor([(120.0, 1.0, *VOWELS[name]) for name in names]))
