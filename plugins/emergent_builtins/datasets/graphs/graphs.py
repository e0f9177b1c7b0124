"""Graphs in the form that encoders take, with features on the nodes only.

An edge with attributes is subdivided: it becomes a node between its endpoints.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from emergent_builtins.datasets.graphs.attributes import Features
from emergent_builtins.datasets.graphs.raw_graph import RawGraph

MAX_ONE_HOT_DEGREE = 16
"""Higher degrees share this degree's one-hot feature."""


class Graph(NamedTuple):
    """A graph with encoded node features."""

    features: np.ndarray
    """Shape (nodes, features)."""
    edges: np.ndarray
    """Node indices, shape (2, edges). An undirected edge is listed in both directions."""
    labels: list[str]
    """The label of each node, for drawings."""
    original_node_count: int
    """The number of nodes in the file. Any further nodes represent edges."""

    def compute_checksum(self) -> bytes:
        """Return the SHA-256 digest of the features and edges. It depends on the order of the nodes."""
        edges = repr(sorted(self.edges.T.tolist())).encode()
        return hashlib.sha256(self.features.tobytes() + edges).digest()


def are_rows_equal(features: np.ndarray) -> bool:
    """Return whether all rows of ``features`` are equal."""
    return bool((features == features[:1]).all())


def assemble_graphs(raw_graphs: list[RawGraph], node_features: Features, edge_features: Features) -> list[Graph]:
    """Combine each graph with its rows of the features, which are concatenated over all graphs.

    The edges are subdivided unless all have the same features.
    """
    features = node_features.values
    if not any(isinstance(graph.node_attributes.get("x"), np.ndarray) for graph in raw_graphs):
        # With a constant feature, sum pooling counts the nodes.
        features = np.hstack([features, np.ones((len(features), 1), np.float32)])
    has_edge_features = not are_rows_equal(edge_features.values)
    graphs, node_start, edge_start = [], 0, 0
    for raw_graph in raw_graphs:
        nodes = slice(node_start, node_start + raw_graph.node_count)
        edges = slice(edge_start, edge_start + raw_graph.edges.shape[1])
        node_start, edge_start = nodes.stop, edges.stop
        graph = Graph(features[nodes], raw_graph.edges, node_features.labels[nodes], raw_graph.node_count)
        if has_edge_features:
            graph = _subdivide_edges(graph, edge_features.values[edges], edge_features.labels[edges])
        graphs.append(graph)
    return graphs


def _subdivide_edges(graph: Graph, edge_features: np.ndarray, edge_labels: list[str]) -> Graph:
    """Insert a node into each edge. Its features are in additional columns: the edge's features, and a 1."""
    node_count = graph.original_node_count
    keys = [(source, target, row.tobytes()) for (source, target), row in zip(graph.edges.T.tolist(), edge_features)]
    is_undirected = sorted(keys) == sorted((target, source, row) for source, target, row in keys)
    edge_indices = np.flatnonzero(graph.edges[0] <= graph.edges[1]) if is_undirected else np.arange(len(keys))
    (sources, targets), edge_nodes = graph.edges[:, edge_indices], node_count + np.arange(len(edge_indices))
    edges = np.hstack([[sources, edge_nodes], [edge_nodes, targets]])
    if is_undirected:
        edges = np.hstack([edges, edges[::-1]])
    node_columns = graph.features.shape[1]
    features = np.zeros((node_count + len(edge_indices), node_columns + edge_features.shape[1] + 1), np.float32)
    features[:node_count, :node_columns] = graph.features
    features[node_count:, node_columns:-1] = edge_features[edge_indices]
    features[node_count:, -1] = 1
    return Graph(features, edges, graph.labels + [edge_labels[index] for index in edge_indices], node_count)


def compute_degree_features(graph: Graph) -> np.ndarray:
    """Return structural features of each node, shape (nodes, 2 * MAX_ONE_HOT_DEGREE + 5).

    They are the out-degree and the in-degree, both one-hot and as logarithms, and the logarithm of the graph's size,
    which mean pooling would otherwise lose.
    """
    node_count = len(graph.features)
    degrees = np.stack([np.bincount(endpoints, minlength=node_count) for endpoints in graph.edges], 1)
    one_hot = np.eye(MAX_ONE_HOT_DEGREE + 1)[degrees.clip(max=MAX_ONE_HOT_DEGREE)].reshape(node_count, -1)
    log_size = np.full((node_count, 1), np.log(graph.original_node_count))
    return np.hstack([one_hot, np.log1p(degrees), log_size], dtype=np.float32)
