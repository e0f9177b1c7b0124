"""A grid world with walls, stored as lookup tables so that a batch of agents moves in one indexing operation."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from torch import Tensor, nn

from emergent import ConfigError, ResourceLimitError

FLOOR, WALL = ".", "#"
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
"""The (row, column) offset of each move."""
MAX_SQUARES = 2500


class Maze(nn.Module):
    """A map whose positions are the indices of its floor squares, in row-major order. Walls surround the map.

    Args:
        map_text: One line per row, with `FLOOR` or `WALL` for each square.
        sight: The radius of an agent's view, in squares.

    Attributes:
        walls: A mask of the walls, shape (rows, columns).
        squares: The row and column of each position, shape (positions, 2).
        positions: The position of each square, or -1 for a wall, shape (rows, columns).
        transitions: The position that each move leads to, shape (positions, moves).
        distances: The shortest-path lengths in moves, shape (positions, positions).
        views: 1 for each wall in sight and 0 for floor, shape (positions, (2 * sight + 1) ** 2).

    Raises:
        ConfigError: The map is malformed, or its floor is not connected.
        ResourceLimitError: The map has more than `MAX_SQUARES` squares.
    """

    def __init__(self, map_text: str, sight: int) -> None:
        super().__init__()
        self.walls = _parse_map(map_text)
        squares = np.argwhere(~self.walls)
        positions = np.full(self.walls.shape, -1)
        positions[~self.walls] = np.arange(len(squares))
        transitions = _compute_transitions(positions, squares)
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(self.walls, sight, constant_values=True), (2 * sight + 1, 2 * sight + 1)
        )
        self.squares = _make_buffer(squares)
        self.positions = _make_buffer(positions)
        self.transitions = _make_buffer(transitions)
        self.distances = _make_buffer(_compute_distances(transitions, squares))
        self.views = _make_buffer(windows[~self.walls].reshape(len(squares), -1).astype(np.float32))

    def forward(self, positions: Tensor, moves: Tensor) -> Tensor:
        """Return the positions after ``moves``, shape (batch,). A move into a wall leaves the position unchanged."""
        return self.transitions[positions, moves]


def _make_buffer(values: np.ndarray) -> Tensor:
    return nn.Buffer(torch.from_numpy(values), persistent=False)


def _parse_map(map_text: str) -> np.ndarray:
    """Return the mask of the walls, shape (rows, columns)."""
    rows = [line.strip() for line in map_text.strip().splitlines()]
    for row_number, row in enumerate(rows, 1):
        if invalid := set(row) - {FLOOR, WALL}:
            raise ConfigError(
                f"row {row_number} contains '{min(invalid)}'; use only {FLOOR} for floor and {WALL} for walls", "map"
            )
        if len(row) != len(rows[0]):
            raise ConfigError(
                f"row {row_number} has {len(row)} squares, but the first has {len(rows[0])}; "
                "give all rows the same length",
                "map",
            )
    if (square_count := sum(map(len, rows))) > MAX_SQUARES:
        raise ResourceLimitError(
            f"the map has {square_count:,} squares, and the limit is {MAX_SQUARES:,}; use a smaller map", "map"
        )
    if (floor_count := map_text.count(FLOOR)) < 2:
        raise ConfigError(
            f"the map needs at least 2 floor squares, for a start and a goal, got {floor_count}; add some as {FLOOR}",
            "map",
        )
    return np.array([[square == WALL for square in row] for row in rows])


def _compute_transitions(positions: np.ndarray, squares: np.ndarray) -> np.ndarray:
    padded = np.pad(positions, 1, constant_values=-1)
    destinations = squares[:, None] + 1 + np.array(list(MOVES.values()))
    next_positions = padded[destinations[..., 0], destinations[..., 1]]
    return np.where(next_positions >= 0, next_positions, np.arange(len(squares))[:, None])


def _compute_distances(transitions: np.ndarray, squares: np.ndarray) -> np.ndarray:
    position_count, move_count = transitions.shape
    edges = np.arange(position_count).repeat(move_count), transitions.ravel()
    adjacency = coo_array((np.ones(transitions.size), edges), (position_count, position_count))
    distances = shortest_path(adjacency.tocsr(), unweighted=True)
    unreachable = squares[np.isinf(distances[0])]
    if len(unreachable):
        (row, column), (first_row, first_column) = unreachable[0] + 1, squares[0] + 1
        raise ConfigError(
            f"the floor must be connected, but row {row}, column {column} is unreachable from row {first_row}, "
            f"column {first_column}; remove a wall between them, or fill that region with walls",
            "map",
        )
    return distances.astype(np.float32)
