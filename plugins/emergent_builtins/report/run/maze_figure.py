"""Draws the navigation map with each goal's word as a matplotlib figure, for export."""

from typing import Any

from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from emergent_builtins.report.figures import GRID_COLOUR, add_caption
from emergent_builtins.report.fonts import wrap_text

SQUARE_INCHES = 0.65
WALL_COLOUR, MISSED_COLOUR = "#1d2433", "#c62f2f"


def draw_maze(condition: dict[str, Any], seed: int) -> Figure:
    """Draw one ``condition``, which is a result of `replay_episodes` with its "name"."""
    walls = condition["walls"]
    row_count, column_count = len(walls), len(walls[0])
    size = (max(SQUARE_INCHES * column_count, 3.5) + 0.2, SQUARE_INCHES * row_count + 1)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    colormap = ListedColormap(["white", WALL_COLOUR])
    axes.pcolormesh(walls, cmap=colormap, vmin=0, vmax=1, edgecolors=GRID_COLOUR, linewidth=0.5)
    axes.set(title=wrap_text(f"condition {condition['name']}"), aspect="equal", ylim=(row_count, 0))
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    for episode in condition["episodes"]:
        row, column = episode["goal"]
        word, colour = wrap_text(episode["said"] or "∅", 9), WALL_COLOUR if episode["arrived"] else MISSED_COLOUR
        axes.text(column + 0.5, row + 0.5, word, ha="center", va="center", size=8, color=colour)
    add_caption(figure, f"The message for each goal, in red if one episode did not reach it. Seed {seed}.")
    return figure
