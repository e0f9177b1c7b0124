"""Draws the pitch contour of each word, as in a tone chart."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from emergent import Run
from emergent_builtins.channels.synthesis import control_tracks
from emergent_builtins.report.figures import COLOURS, GREY, add_legend, create_line_plot, get_seed

LEGEND_COLOURS = [colour for colour in COLOURS if colour != "#8a93a6"]
"""Grey is reserved for the words that are not in the legend."""
TICKS_HZ = (80, 100, 125, 160, 200, 250)
MARGIN_RATIO = 1.04


def draw_pitch_contours(run: Run, meanings: np.ndarray, pitches: np.ndarray) -> Figure:
    """Draw one line per word. Evenly spaced words, one per legend colour, are labelled; the others are grey.

    Args:
        run: The run whose speaker produced the words.
        meanings: Value indices of shape (words, attributes).
        pitches: Pitch in Hz, of shape (words, knots).
    """
    word_count, knot_count = pitches.shape
    attributes = run.game.attributes.items()
    labelled_indices = np.linspace(0, word_count - 1, min(word_count, len(LEGEND_COLOURS))).round().astype(int).tolist()
    caption = f"The words of {word_count} training meanings, seed {get_seed(run)}."
    if len(labelled_indices) < word_count:
        caption += f" The legend lists {len(labelled_indices)} of them."
    figure, axes = create_line_plot("pitch contours", "knot", "pitch (Hz, log scale)", caption)
    alpha = 0.25 if word_count > 30 else 0.8
    for index, (meaning, pitch) in enumerate(zip(meanings, pitches)):
        (line,) = axes.plot(range(1, knot_count + 1), pitch, ".-", color=GREY, alpha=alpha, linewidth=0.6, markersize=2)
        if index in labelled_indices:
            label = ", ".join(f"{name} = {values[value]}" for (name, values), value in zip(attributes, meaning))
            colour = LEGEND_COLOURS[labelled_indices.index(index)]
            line.set(label=label, color=colour, alpha=1, linewidth=1.8, markersize=7, zorder=3)
    low, high = control_tracks.RANGES["pitch"]
    axes.set(yscale="log", ylim=(low / MARGIN_RATIO, high * MARGIN_RATIO), xlim=(0.7, knot_count + 0.3))
    axes.set_yticks(TICKS_HZ, [str(tick) for tick in TICKS_HZ])
    axes.yaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    add_legend(axes, outside=True)
    return figure
