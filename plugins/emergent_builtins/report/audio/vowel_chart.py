"""Draws the axes of a vowel chart on the Bark scale: F2 decreases to the right, and F1 increases downward."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from emergent import Run, UserError
from emergent_builtins.channels.synthesis import control_tracks, vocal_tract
from emergent_builtins.datasets.audio import human_vowels
from emergent_builtins.report.figures import GREY

HUMAN_COLOUR = "#c9a400"
F1_TICKS_HZ = [300, 400, 500, 600, 700, 800, 1000, 1200]
F2_TICKS_HZ = [700, 1000, 1400, 1900, 2500, 3300]
MARGIN_BARK = 0.4

VowelTokens = Mapping[str, np.ndarray]
"""For each vowel, F1 and F2 in Hz, of shape (tokens, 2)."""


def load_human_vowels(run: Run) -> VowelTokens:
    """Return the vowels in the run's ``data.formants`` file, or an empty dict if it is not set or cannot be read."""
    with suppress(UserError):
        if path := run.game.setup.paths.get(human_vowels.SOURCE):
            return human_vowels.read_vowels(Path(path))
    return {}


def draw_vowel_chart(axes: Axes, reference_vowels: Mapping[str, Sequence[float]], human_tokens: VowelTokens) -> None:
    """Draw everything except the agents' vowels.

    Args:
        axes: The axes to draw on. F2 is on x and F1 on y, in Hz.
        reference_vowels: The formants of each reference vowel in Hz, starting with F1 and F2. It is drawn as a letter.
        human_tokens: Measured human vowels, which are drawn as points.
    """
    boundary = control_tracks.to_physical(vocal_tract.compute_boundary_knots())[:, control_tracks.F1_F2].numpy()
    axes.fill(boundary[:, 1], boundary[:, 0], fill=False, color=GREY, linewidth=0.8)
    for name, tokens in human_tokens.items():
        axes.scatter(tokens[:, 1], tokens[:, 0], s=4, color=HUMAN_COLOUR, alpha=0.35, linewidths=0)
        f1, f2 = tokens.mean(0)
        axes.text(f2, f1, name, size=10, color="#7a6400", ha="center", va="center", zorder=4)
    for name, (f1, f2, *_) in reference_vowels.items():
        axes.text(f2, f1, name, size=18, ha="center", va="center", zorder=5)

    axes.set_xscale("function", functions=(control_tracks.to_bark, control_tracks.from_bark))
    axes.set_yscale("function", functions=(control_tracks.to_bark, control_tracks.from_bark))
    for axis, ticks in ((axes.yaxis, F1_TICKS_HZ), (axes.xaxis, F2_TICKS_HZ)):
        axis.set_ticks(ticks)
        axis.set_minor_locator(NullLocator())
    reference_points = np.reshape([formants[:2] for formants in reference_vowels.values()], (-1, 2))
    points_bark = control_tracks.to_bark(np.concatenate([boundary, *human_tokens.values(), reference_points]))
    low = control_tracks.from_bark(points_bark.min(0) - MARGIN_BARK)
    high = control_tracks.from_bark(points_bark.max(0) + MARGIN_BARK)
    axes.set(xlabel="F2 (Hz)", ylabel="F1 (Hz)", xlim=(high[1], low[1]), ylim=(high[0], low[0]))


def describe_vowel_chart(human_tokens: VowelTokens) -> str:
    """Return the sentences of a caption that explain what `draw_vowel_chart` drew."""
    caption = "The outline is the formant range of a vocal tract, and the large letters are reference vowels."
    return f"{caption} Yellow: the human vowels in data.formants." if human_tokens else caption
