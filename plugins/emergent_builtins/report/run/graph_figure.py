"""Draws the graphs that share each message as a matplotlib figure, for export."""

from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon
from matplotlib.transforms import Affine2D

from emergent_builtins.report.figures import GREY, GRID_COLOUR
from emergent_builtins.report.fonts import wrap_text
from emergent_builtins.report.run.graph_layout import GraphGroup, GraphLayout

CELL_SIZE = 118
"""The side of a graph's grid cell in data coordinates: 100 for the drawing, and a margin."""
CELL_INCHES = 1.0
GRAPHS_PER_ROW = 8
LABEL_WIDTH, CAPTION_HEIGHT = 130, 24
EDGE_COLOUR = "#8a93a6"


def draw_graph_figures(groups: list[GraphGroup], caption: str) -> Iterator[tuple[str, Figure]]:
    """Yield one figure with each group's message to the left of its graphs, or nothing if ``groups`` is empty."""
    if not groups:
        return
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    top = 0
    for group in groups:
        label = wrap_text(f"“{group.word}”", 14)
        axes.text(8, top + CELL_SIZE / 2, f"{label}\n{_format_graph_count(group)}", va="center", size=9)
        if top:
            axes.axhline(top, color=GRID_COLOUR, linewidth=0.8)
        for index, layout in enumerate(group.layouts):
            row, column = divmod(index, GRAPHS_PER_ROW)
            _draw_graph(axes, layout, LABEL_WIDTH + CELL_SIZE * (column + 0.5), top + CELL_SIZE * (row + 0.5))
        top += CELL_SIZE * (row + 1)
    axes.text(8, top + CAPTION_HEIGHT / 2, caption, va="center", size=8, color=GREY)
    height = top + CAPTION_HEIGHT
    width = LABEL_WIDTH + CELL_SIZE * min(max(len(group.layouts) for group in groups), GRAPHS_PER_ROW)
    axes.set(xlim=(0, width), ylim=(height, 0))
    figure.set_size_inches(CELL_INCHES * width / CELL_SIZE, CELL_INCHES * height / CELL_SIZE)
    yield "graphs by message", figure


def _format_graph_count(group: GraphGroup) -> str:
    if group.graph_count > len(group.layouts):
        return f"{len(group.layouts)} of {group.graph_count} graphs"
    return "1 graph" if group.graph_count == 1 else f"{group.graph_count} graphs"


def _draw_graph(axes: Axes, layout: GraphLayout, centre_x: float, centre_y: float) -> None:
    transform = Affine2D().translate(centre_x, centre_y) + axes.transData
    segments = [(edge[:2], edge[2:]) for edge in layout.edges]
    lines = LineCollection(segments, colors=EDGE_COLOUR, linewidths=0.7, transform=transform, zorder=1)
    axes.add_collection(lines, autolim=False)
    patches: list[Polygon | Circle] = []
    for x, y, angle in layout.arrows:
        vertices = Affine2D().rotate_deg(angle).translate(x, y).transform([(2.5, 0), (-2, 2), (-2, -2)])
        patches.append(Polygon(vertices, facecolor=EDGE_COLOUR, linewidth=0))
    font_size = 0.62 * layout.node_radius * 72 * CELL_INCHES / CELL_SIZE
    for (x, y), label, colour in layout.nodes:
        radius = layout.node_radius if label else layout.node_radius / 2
        patches.append(Circle((x, y), radius, facecolor=colour, linewidth=0))
        if label:
            axes.text(x, y, label[:8], size=font_size, ha="center", va="center", transform=transform)
    axes.add_collection(PatchCollection(patches, match_original=True, transform=transform, zorder=2), autolim=False)
