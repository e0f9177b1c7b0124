"""The graph referential game over the user's graphs in data.graphs, which may differ in size.

The data is node-link JSON, GraphML, a TU dataset or a torch-geometric dataset. docs/your-graphs.md describes the
formats.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import ConfigError, Spec, UnknownNameError, fixed_shapes, suggest
from emergent_builtins.datasets.graphs import tu
from emergent_builtins.datasets.graphs.attributes import encode_attributes, is_likely_numeric
from emergent_builtins.datasets.graphs.directories import read_graphs
from emergent_builtins.datasets.graphs.graphs import Graph, are_rows_equal, assemble_graphs, compute_degree_features
from emergent_builtins.datasets.graphs.isomorphism import ColouredGraph, find_isomorphic_duplicates, hash_graphs
from emergent_builtins.datasets.graphs.raw_graph import RawGraph
from emergent_builtins.datasets.vectors import duplicates
from emergent_builtins.games.named_splits import FileWorld, FileWorldConfig
from emergent_builtins.networks.geometric import Data


class GraphFilesConfig(FileWorldConfig):
    """The settings of `GraphFilesGame`."""

    distractors: int = Field(2, ge=1, le=10_000)
    """The number of other graphs among which the listener picks the target."""
    validation: float = Field(0.2, ge=0, lt=1)
    """The fraction that is held out for validation."""
    test: float = Field(0.2, ge=0, lt=1)
    """The fraction that is held out for testing."""
    numbers: list[str] = Field(default_factory=list)
    """The node or edge attributes to read as numeric, although they look categorical."""
    categories: list[str] = Field(default_factory=list)
    """The node or edge attributes to read as categorical, although they look numeric."""
    ignore: list[str] = Field(default_factory=list)
    """The attributes that the agents do not observe, such as each node's name."""
    degrees: bool | Literal["auto"] = "auto"
    """Add each node's degrees and its graph's size to its features. auto does so if all nodes have equal features."""
    repeats: Literal["isomorphic", "exact"] = "isomorphic"
    """Which graphs are duplicates: those that are isomorphic, with features equal up to rounding, or only those that
    are identical."""
    merge_repeated_edges: bool = True
    """In a TU dataset, merge the edges that are listed repeatedly with the same attributes. If false, they are
    parallel edges."""
    read: Literal["all", "basic"] = "all"
    """basic reads only x as numeric, and skips edge attributes, parallel edges in JSON, and other tensors.
    In a directory it reads only the top-level JSON files, or else the first data*.pt."""


class GraphFilesGame(FileWorld):
    """A referential game over the distinct graphs of a dataset. A meaning is the index of a graph."""

    config: GraphFilesConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Read, encode, deduplicate and split the graphs."""
        config = self.config
        if not (path := self.setup.data("graphs")):
            raise ConfigError(
                "data.graphs is not set; set it to node-link JSON, GraphML, a TU dataset or a torch-geometric dataset"
            )
        raw_graphs = read_graphs(path, config.read == "basic", config.merge_repeated_edges)
        if config.read == "basic" or not any(graph.file.name.endswith(tu.EDGE_FILE_SUFFIX) for graph in raw_graphs):
            self.ignored["merge_repeated_edges"] = 'it requires a TU dataset and read = "all"'
        graphs = self._encode_graphs(raw_graphs)
        # A duplicate could be a distractor for itself, or be in both the training and the test split.
        checksums = [graph.compute_checksum() for graph in graphs]
        if config.repeats == "exact":
            representatives = duplicates.find_exact_duplicates(checksums)
        else:
            representatives = _find_duplicates_up_to_rounding(graphs)
        distinct_indices, object_indices = np.unique(representatives, return_inverse=True)
        self.graphs = [graphs[index] for index in distinct_indices]
        self.provenance["graphs"] = duplicates.format_provenance("graphs", checksums, len(self.graphs))
        self.attributes = {"graph": _make_unique_names(raw_graphs, distinct_indices.tolist())}
        self._register_buffers()
        locations = [graph.file.relative_to(path).parts for graph in raw_graphs]
        self.split_by_names(torch.arange(len(self.graphs))[:, None], object_indices, locations)
        self.validate_object_count(self.provenance["graphs"])

    def _encode_graphs(self, raw_graphs: list[RawGraph]) -> list[Graph]:
        """Convert the attributes to features, and record in the provenance how each was read."""
        self._validate_attribute_names(raw_graphs)
        for graph in raw_graphs:
            for name in self.config.ignore:
                graph.node_attributes.pop(name, None)
                graph.edge_attributes.pop(name, None)
        # Together with y, z is a coordinate. Without y, it is torch-geometric's name for the atomic number.
        has_y = any("y" in graph.node_attributes for graph in raw_graphs)
        self._quantity_names = {"weight", "y", "z"} if has_y else {"weight"}

        descriptions = [graph.description for graph in raw_graphs]
        node_features = encode_attributes(
            [graph.node_attributes for graph in raw_graphs],
            [graph.node_count for graph in raw_graphs],
            descriptions,
            self._is_numeric,
        )
        edge_features = encode_attributes(
            [graph.edge_attributes for graph in raw_graphs],
            [graph.edges.shape[1] for graph in raw_graphs],
            descriptions,
            self._is_numeric,
        )
        for element, features in (("node", node_features), ("edge", edge_features)):
            if features.encodings:
                summary = ", ".join(f"{name} as {encoding}" for name, encoding in features.encodings.items())
                self.provenance[f"{element} attributes"] = summary
        degrees = self.config.degrees
        self._use_degrees = are_rows_equal(node_features.values) if degrees == "auto" else degrees
        return assemble_graphs(raw_graphs, node_features, edge_features)

    def _validate_attribute_names(self, raw_graphs: list[RawGraph]) -> None:
        columns = {
            name: values
            for graph in raw_graphs
            for name, values in (graph.node_attributes | graph.edge_attributes).items()
        }
        keys_by_name: dict[str, str] = {}
        for key in ("numbers", "categories", "ignore"):
            for name in getattr(self.config, key):
                if name not in columns:
                    raise UnknownNameError(f"no node or edge has the attribute '{name}'; {suggest(name, columns)}", key)
                if keys_by_name.setdefault(name, key) != key:
                    raise ConfigError(f"'{name}' is also listed in {keys_by_name[name]}; remove one of the two", key)
                if key == "categories" and isinstance(columns[name], np.ndarray):
                    raise ConfigError(
                        f"'{name}' is a numeric array, which cannot be categorical; store its categories one-hot", key
                    )

    def _is_numeric(self, name: str, values: Sequence[Any]) -> bool:
        config = self.config
        if name in config.numbers + config.categories:
            return name in config.numbers
        return name == "x" or (config.read == "all" and is_likely_numeric(values, name in self._quantity_names))

    def _register_buffers(self) -> None:
        """Concatenate all graphs' nodes and edges. ``counts`` and ``starts``, shape (graphs, 2), index into them."""
        node_features = [
            np.hstack([graph.features, compute_degree_features(graph)]) if self._use_degrees else graph.features
            for graph in self.graphs
        ]
        self.nodes = nn.Buffer(torch.from_numpy(np.concatenate(node_features)), persistent=False)
        self.edges = nn.Buffer(torch.from_numpy(np.hstack([graph.edges for graph in self.graphs])), persistent=False)
        counts = torch.tensor([(len(graph.features), graph.edges.shape[1]) for graph in self.graphs])
        self.counts = nn.Buffer(counts, persistent=False)
        self.starts = nn.Buffer(counts.cumsum(0) - counts, persistent=False)
        self.padded_counts = int(counts[:, 0].max()) + 1, int(counts[:, 1].max())
        # The bag of features is a control without structure, so it excludes the degrees.
        self.bag_size = self.graphs[0].features.shape[1]
        self.sees = Spec(kind="graphs", size=self.nodes.shape[1], values=(len(counts),), extra={"bag": self.bag_size})

    def show(self, meanings: Tensor) -> Data:
        """Return a batch of graphs, as `Batch.from_data_list` does, but without a loop over the graphs."""
        counts, buffer_starts = self.counts[meanings[:, 0]], self.starts[meanings[:, 0]]
        if fixed_shapes():
            return self._make_padded_batch(counts, buffer_starts)
        batch_starts = counts.cumsum(0) - counts
        offsets = buffer_starts - batch_starts
        node_graph, edge_graph = torch.repeat_interleave(counts[:, 0]), torch.repeat_interleave(counts[:, 1])
        nodes = torch.arange(len(node_graph), device=counts.device) + offsets[node_graph, 0]
        edges = torch.arange(len(edge_graph), device=counts.device) + offsets[edge_graph, 1]
        features = self.nodes[nodes]
        bag = features.new_zeros(len(meanings), self.bag_size).index_add_(0, node_graph, features[:, : self.bag_size])
        return Data(features, self.edges[:, edges] + batch_starts[edge_graph, 0], batch=node_graph, bag=bag)

    def _make_padded_batch(self, counts: Tensor, buffer_starts: Tensor) -> Data:
        """Pad each graph to the size of the largest. The padding nodes and edges belong to one extra graph."""
        graphs = torch.arange(len(counts), device=self.device)[:, None]
        nodes, edges = (torch.arange(count, device=self.device) for count in self.padded_counts)
        is_node, is_edge = nodes < counts[:, :1], edges < counts[:, 1:]
        features = self.nodes[(buffer_starts[:, :1] + nodes) * is_node] * is_node[..., None]
        local_edges = self.edges[:, (buffer_starts[:, 1:] + edges) * is_edge].where(is_edge, len(nodes) - 1)
        edge_index = local_edges + len(nodes) * graphs
        batch, bag = graphs.where(is_node, len(counts)).flatten(), features[..., : self.bag_size].sum(1)
        return Data(features.flatten(0, 1), edge_index.flatten(1), batch=batch, bag=bag)

    def hash_meanings(self, meanings: Tensor) -> Tensor:
        """Return (count,) hashes of the graphs, which depend on neither their names nor the order of their nodes."""
        graphs = [self.graphs[index] for index in meanings[:, 0].tolist()]
        hashes = hash_graphs([ColouredGraph(_hash_nodes(graph), graph.edges) for graph in graphs])
        return torch.from_numpy(np.array(hashes, np.uint64).view(np.int64))

    def get_node_labels(self, meaning: list[int]) -> list[str]:
        """Return the label of each node, for the report's drawings."""
        return self.graphs[meaning[0]].labels

    def get_edge_nodes(self, meaning: list[int]) -> range:
        """Return the indices of the nodes that represent edges with attributes, for the report's drawings."""
        graph = self.graphs[meaning[0]]
        return range(graph.original_node_count, len(graph.features))


def _hash_nodes(graph: Graph) -> np.ndarray:
    """Return (nodes,) uint64 hashes of the nodes' features."""
    return np.frombuffer(b"".join(hashlib.sha256(row.tobytes()).digest()[:8] for row in graph.features), np.uint64)


def _find_duplicates_up_to_rounding(graphs: list[Graph]) -> np.ndarray:
    """Return the index of each graph's first isomorph, where nodes match if their features are equal up to rounding."""
    colours = duplicates.find_near_duplicates(np.concatenate([graph.features for graph in graphs])).astype(np.uint64)
    colours_by_graph = np.split(colours, np.cumsum([len(graph.features) for graph in graphs]))
    return find_isomorphic_duplicates(
        [ColouredGraph(node_colours, graph.edges) for node_colours, graph in zip(colours_by_graph, graphs)]
    )


def _make_unique_names(raw_graphs: list[RawGraph], indices: list[int]) -> list[str]:
    """Name the graphs at ``indices``. An unnamed graph gets its index, which is also appended to a repeated name."""
    names: dict[str, None] = {}
    for index in indices:
        name = raw_graphs[index].name
        if name is None:
            name = str(index)
        while name in names:
            name = f"{name} #{index}"
        names[name] = None
    return list(names)
