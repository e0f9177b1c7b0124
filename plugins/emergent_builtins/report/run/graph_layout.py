"""Computes the geometry of a graph's drawing, for both the page's SVG and the exported figure."""

import math
from dataclasses import dataclass
from typing import Any

import torch

MAX_NODES = 100
NODE_COLOURS = ("#9dbcf5", "#f7c38b", "#9fdcc0", "#e5b0e8", "#f4a6a6", "#e4de8e", "#a8dce8", "#cbb8a3")
UNLABELLED_COLOUR = "#d5d9e2"
OUTER_RADIUS = 34
Point = tuple[float, float]


@dataclass(frozen=True)
class GraphLayout:
    """The drawing of one graph, in coordinates from -50 to 50."""

    name: str
    node_radius: float
    nodes: list[tuple[Point, str, str]]
    """The position, label and fill colour of each node."""
    edges: list[tuple[float, float, float, float]]
    """The coordinates (x1, y1, x2, y2) of each edge."""
    arrows: list[tuple[float, float, int]]
    """The midpoint (x, y) and the direction in degrees of each edge that has no reverse edge."""


@dataclass(frozen=True)
class GraphGroup:
    """The graphs that share one message."""

    word: str
    graph_count: int
    layouts: list[GraphLayout]
    """The graphs that are drawn, which may be fewer than ``graph_count``."""


def compute_graph_layout(game: Any, meaning: list[int]) -> GraphLayout:
    """Lay out the first `MAX_NODES` nodes of the graph of ``meaning``, without self-loops.

    Args:
        game: A game whose observations are graphs, and which has ``get_node_labels``.
        meaning: The value index of each attribute.
    """
    labels = game.get_node_labels(meaning)[:MAX_NODES]
    edge_index = game.show(torch.tensor([meaning], device=game.setup.device)).edge_index.t().tolist()
    arcs = {(source, target) for source, target in edge_index if max(source, target) < len(labels) and source != target}
    edges = sorted({(min(arc), max(arc)) for arc in arcs})
    positions, ring_count = _compute_radial_positions(edges, len(labels), centre=None if labels[0] else 0)
    ring_radius_limit = 16 / ring_count + 2 if ring_count > 1 else 16
    # A node that represents an edge's label is drawn as text, without a circle.
    edge_nodes = game.get_edge_nodes(meaning) if hasattr(game, "get_edge_nodes") else ()
    colours = ["none" if node in edge_nodes else _get_node_colour(label) for node, label in enumerate(labels)]
    one_way_arcs = [(source, target) for source, target in sorted(arcs) if (target, source) not in arcs]
    return GraphLayout(
        name=" ".join(names[value] for names, value in zip(game.attributes.values(), meaning)),
        node_radius=min(15.0, ring_radius_limit, 100 / len(labels) + 2),
        nodes=list(zip(positions, labels, colours)),
        edges=[(*positions[source], *positions[target]) for source, target in edges],
        arrows=[_compute_arrow(positions[source], positions[target]) for source, target in one_way_arcs],
    )


def _get_node_colour(label: str) -> str:
    """Hash the label to a colour. For a leaf, only its type counts, which follows the "="."""
    if not label:
        return UNLABELLED_COLOUR
    return NODE_COLOURS[sum(map(ord, label.rpartition("=")[2])) % len(NODE_COLOURS)]


def _compute_arrow(source: Point, target: Point) -> tuple[float, float, int]:
    (x1, y1), (x2, y2) = source, target
    return round((x1 + x2) / 2, 1), round((y1 + y2) / 2, 1), round(math.degrees(math.atan2(y2 - y1, x2 - x1)))


def _compute_radial_positions(
    edges: list[tuple[int, int]], node_count: int, centre: int | None
) -> tuple[list[Point], int]:
    """Return the position of each node in a radial tree layout, and the number of rings.

    A node's ring is its breadth-first distance from ``centre``, and its angle is within its parent's sector.
    Unreachable nodes lie on an additional outer ring. ``centre`` defaults to the node of the highest degree.
    """
    neighbours = [
        [second if node == first else first for first, second in edges if node in (first, second)]
        for node in range(node_count)
    ]
    if centre is None:
        centre = max(range(node_count), key=lambda node: len(neighbours[node]))
    sectors = {centre: (0, -0.25, 1.0)}  # The ring, and the sector's start and width as fractions of a circle.
    queue = [centre]
    for node in queue:
        ring, start, width = sectors[node]
        children = [neighbour for neighbour in neighbours[node] if neighbour not in sectors]
        for index, child in enumerate(children):
            sectors[child] = (ring + 1, start + index * width / len(children), width / len(children))
        queue += children
    ring_count = max(ring for ring, _, _ in sectors.values())
    if len(sectors) < node_count:
        ring_count += 1
    positions = []
    for node in range(node_count):
        ring, start, width = sectors.get(node, (ring_count, node / node_count, 0))
        radius, angle = OUTER_RADIUS * ring / max(ring_count, 1), 2 * math.pi * (start + width / 2)
        positions.append((round(radius * math.cos(angle), 1), round(radius * math.sin(angle), 1)))
    return positions, ring_count
