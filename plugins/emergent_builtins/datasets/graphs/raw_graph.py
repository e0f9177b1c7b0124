"""A graph as read from a file of any format, before its attributes are encoded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

AttributeColumns = dict[str, list[Any] | np.ndarray]
"""By attribute, a value per node or edge: a list with None for a missing value, or an array (count, size)."""


@dataclass
class RawGraph:
    """The structure and the attributes of one graph."""

    file: Path
    index: int
    """The graph's index within its file, from 0."""
    name: str | None
    node_count: int
    edges: np.ndarray
    """Node indices, shape (2, edges). An undirected edge is listed in both directions."""
    node_attributes: AttributeColumns
    edge_attributes: AttributeColumns

    @property
    def description(self) -> str:
        """The file and the graph's number in it, for error messages."""
        return f"{self.file}, graph {self.index + 1}"
