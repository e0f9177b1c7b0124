"""The graph referential game (Słowik et al.): the listener picks the target graph among distractors.

An object is a star graph: a centre without features, and one leaf per property, whose features are the one-hot
property and the one-hot type. At depth 2 or more it is a tree of parts, whose lowest parts are such stars.
"""

import itertools
import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import ConfigError, ResourceLimitError, Spec
from emergent_builtins.games.attributes import AttributeGame, AttributeGameConfig
from emergent_builtins.networks.geometric import Data, gcn_norm

MAX_LEAVES = 1000
MAX_ARRANGEMENTS = 200_000
MAX_DENSE_NODES = 128
"""Up to this many nodes, a batch includes the dense adjacency matrix, which a GCN encoder can use directly."""


class GraphGameConfig(AttributeGameConfig):
    """The settings of `GraphGame`."""

    attributes: int = Field(3, ge=1, le=1000)
    """The number of properties of an object, or of each of its lowest parts (p in the paper)."""
    values: int = Field(4, ge=2, le=10_000)
    """The number of types of each property (t in the paper)."""
    distractors: int = Field(2, ge=0, le=10_000)
    """The number of distractors (K in the paper). With 0, the listener names each property's type."""
    split: Literal["random", "rounds", "all", "egg"] = "rounds"
    """What is held out. rounds holds out combinations of target and distractors, as the paper does. random holds out
    objects, which training then never sees, even as distractors. all trains on everything."""
    validation: float = Field(0.2, ge=0, lt=1)
    """The fraction that is held out for validation."""
    test: float = Field(0.2, ge=0, lt=1)
    """The fraction that is held out for testing."""
    depth: int = Field(1, ge=1, le=6)
    """The number of edges between the centre and a leaf."""
    parts: int = Field(2, ge=2, le=100)
    """At depth 2 or more: the number of parts of an object, and of each part. A part's feature is its one-hot index."""
    arrangements: bool = False
    """Keep only the objects in which no type of a property occurs twice. With as many types as lowest parts,
    all objects then have the same leaves, and differ only in structure."""


class GraphGame(AttributeGame):
    """An `AttributeGame` whose meanings are observed as trees, with one leaf per attribute."""

    config: GraphGameConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Set the attributes and the splits, and build the tree that all objects share."""
        config = self.config
        leaf_count = config.parts ** (config.depth - 1) * config.attributes
        if leaf_count > MAX_LEAVES:
            raise ResourceLimitError(
                f"an object may have at most {MAX_LEAVES:,} leaves, got {leaf_count:,}; reduce depth or parts", "depth"
            )
        super().build()
        if config.depth == 1:
            self.ignored |= dict.fromkeys(["parts", "arrangements"], "at depth 1 an object has no parts")

        # The inner nodes come first, in breadth-first order, and then the leaves.
        inner_paths = [path for level in range(config.depth) for path in self._list_paths(level)]
        inner_count = len(inner_paths)
        edges = [(inner_paths.index(path[:-1]), node) for node, path in enumerate(inner_paths) if path]
        first_parent = inner_count - len(self._list_paths(config.depth - 1))
        edges += [(first_parent + leaf // config.attributes, inner_count + leaf) for leaf in range(leaf_count)]

        feature_count = config.attributes + config.values + (config.parts if config.depth > 1 else 0)
        features = torch.zeros(inner_count + leaf_count, feature_count)
        for node, path in enumerate(inner_paths[1:], 1):
            features[node, config.attributes + config.values + path[-1]] = 1
        features[inner_count + torch.arange(leaf_count), torch.arange(leaf_count) % config.attributes] = 1

        self.inner_labels = [f"part {path[-1] + 1}" if path else "" for path in inner_paths]
        self.features = nn.Buffer(features, persistent=False)
        self.edges = nn.Buffer(torch.tensor(edges + [edge[::-1] for edge in edges]).t(), persistent=False)
        edge_index, edge_weights = gcn_norm(self.edges, num_nodes=len(features))
        adjacency = torch.zeros(len(features), len(features)).index_put_(tuple(edge_index), edge_weights)
        self.adjacency = nn.Buffer(adjacency, persistent=False)
        extra = {"bag": config.attributes * config.values}
        self.sees = Spec(kind="graphs", size=feature_count, values=(config.values,) * leaf_count, extra=extra)

    def _list_paths(self, level: int) -> list[tuple[int, ...]]:
        """Return the part indices that lead from the centre to each inner node at ``level``."""
        return list(itertools.product(range(self.config.parts), repeat=level))

    def list_attribute_names(self) -> list[str]:
        """Return the name of each leaf, such as ``p1``, or ``part2.1.p3`` at depth 3."""
        names = []
        for path in self._list_paths(self.config.depth - 1):
            prefix = f"part{'.'.join(str(part + 1) for part in path)}." if path else ""
            names += [f"{prefix}p{index + 1}" for index in range(self.config.attributes)]
        return names

    def list_meanings(self) -> Tensor | None:
        """Return all meanings, shape (count, leaves), or None if there are too many to list.

        Raises:
            ConfigError: With ``arrangements``, there are fewer than 2 or more than `MAX_ARRANGEMENTS` objects.
        """
        config = self.config
        if not config.arrangements:
            return super().list_meanings()
        part_count = self.attribute_count // config.attributes
        if not 2 <= math.perm(config.values, part_count) ** config.attributes <= MAX_ARRANGEMENTS:
            raise ConfigError(
                f"requires values >= the number of lowest parts, and at most {MAX_ARRANGEMENTS:,} objects, got "
                f"{config.values} values, {part_count} parts and {config.attributes} attributes; "
                "change them, or set arrangements = false",
                "arrangements",
            )
        permutations = list(itertools.permutations(range(config.values), part_count))
        arrangements = torch.tensor(list(itertools.product(permutations, repeat=config.attributes)))
        return arrangements.mT.flatten(1).unique(dim=0)

    def show(self, meanings: Tensor) -> Data:
        """Return a batch of graphs with ``x``, ``edge_index``, ``batch``, and each one's bag of features in ``bag``."""
        config, node_count = self.config, len(self.features)
        types = (meanings[..., None] == torch.arange(config.values, device=self.device)).float()
        part_columns = self.features.shape[1] - config.attributes - config.values
        padding = config.attributes, part_columns, node_count - self.attribute_count, 0
        features = self.features + nn.functional.pad(types, padding)
        bag = types.unflatten(1, (-1, config.attributes)).sum(1).flatten(1)
        graph_indices = torch.arange(len(meanings), device=self.device)
        edge_index = (self.edges[:, None] + node_count * graph_indices[:, None]).flatten(1)
        batch = graph_indices[:, None].expand(-1, node_count).flatten()
        graphs = Data(features.flatten(0, 1), edge_index, batch=batch, bag=bag)
        if node_count <= MAX_DENSE_NODES:
            graphs.shared_adjacency = self.adjacency
        return graphs

    def get_node_labels(self, meaning: list[int]) -> list[str]:
        """Return the label of each node, for the report's drawings."""
        leaf_labels = [f"p{leaf % self.config.attributes + 1}={value}" for leaf, value in enumerate(meaning)]
        return self.inner_labels + leaf_labels
