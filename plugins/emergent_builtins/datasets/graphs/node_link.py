"""Reads the formats that NetworkX writes: node-link JSON and GraphML."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from emergent import DataError, read_json
from emergent_builtins.datasets.graphs.raw_graph import AttributeColumns, RawGraph


def read_node_link(file: Path) -> list[RawGraph]:
    """Read a JSON file with one graph, a list of graphs, or a sequence of either.

    Raises:
        DataError: The file is not JSON, or a graph is malformed.
    """
    # networkx.node_link_graph (3.7) is not used, because it silently reads some files as other graphs:
    # - Outside a multigraph, two edges with the same endpoints and different attributes become one.
    # - In a multigraph, two edges with the same endpoints and the same "key" become one.
    # - An endpoint "0" does not match the node 0. Like any unknown endpoint, it adds a node.
    # - Two nodes with the same id become one.
    documents = [graph for value in read_json(file) for graph in (value if isinstance(value, list) else [value])]
    return _parse_documents(file, documents)


def read_graphml(file: Path) -> list[RawGraph]:
    """Read every graph in a GraphML file, with the default values of its attributes.

    Raises:
        DataError: The file is not GraphML, or a graph has no nodes.
    """
    import networkx  # The import is slow, and only this format needs it.

    try:
        # networkx.read_graphml returns only the first graph, but it also accepts a file without a namespace.
        graphs = list(networkx.readwrite.graphml.GraphMLReader()(path=file))
        graphs = graphs or [networkx.read_graphml(file)]
    except (ParseError, networkx.NetworkXError, ValueError, KeyError) as error:
        raise DataError(f"{file} is not GraphML ({error}); write it with networkx.write_graphml") from None
    documents = []
    for graph in graphs:
        nodes = [graph.graph["node_default"] | values | {"id": node} for node, values in graph.nodes(data=True)]
        edges = [
            graph.graph["edge_default"] | values | {"source": source, "target": target, "id": None}
            for source, target, values in graph.edges(data=True)
        ]
        metadata = ({"name": file.stem} if len(graphs) == 1 else {}) | graph.graph
        documents.append(dict(nodes=nodes, edges=edges, graph=metadata, directed=graph.is_directed(), multigraph=True))
    return _parse_documents(file, documents)


def _parse_documents(file: Path, documents: list[Any]) -> list[RawGraph]:
    """Validate and convert graphs in node-link form."""
    graphs = []
    for index, document in enumerate(documents):
        try:
            nodes = _parse_nodes(document)
            edges, edge_rows = _parse_edges(document)
        except DataError as error:
            raise error.with_message(f"{file}, graph {index + 1}: {error}") from None
        metadata = document.get("graph")
        name = str(metadata["name"]) if isinstance(metadata, dict) and "name" in metadata else None
        node_attributes, edge_attributes = _to_columns(nodes, {"id"}), _to_columns(edge_rows, set())
        graphs.append(RawGraph(file, index, name, len(nodes), edges, node_attributes, edge_attributes))
    return graphs


def _parse_nodes(document: Any) -> list[dict[str, Any]]:
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if not nodes or not isinstance(nodes, list) or not all(isinstance(node, dict) and "id" in node for node in nodes):
        raise DataError('"nodes" must be a nonempty list of objects, each with an "id"')
    return nodes


def _parse_edges(document: dict[str, Any]) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """Return the edges sorted by their endpoints, shape (2, edges), and the attributes of each."""
    node_indices: dict[str, int] = {}
    for index, node in enumerate(document["nodes"]):
        if node_indices.setdefault(str(node["id"]), index) != index:
            raise DataError(f"two nodes have the id '{node['id']}'; give each node a unique id")
    links = document.get("edges", document.get("links"))
    if not isinstance(links, list):
        raise DataError('"edges" or "links" must be a list; use [] for a graph without edges')
    edges = {}
    for index, link in enumerate(links):
        if not isinstance(link, dict) or not {str(link.get("source")), str(link.get("target"))} <= node_indices.keys():
            raise DataError(f'the edge {link} must have a "source" and a "target" that are ids of nodes')
        source, target = node_indices[str(link["source"])], node_indices[str(link["target"])]
        attributes = {name: value for name, value in link.items() if name not in ("source", "target", "id")}
        if isinstance(attributes.get("key"), int):  # NetworkX numbers parallel edges, unless the user names them.
            del attributes["key"]
        # Only a multigraph has identical parallel edges. In other graphs, a repeat is one edge listed from both ends.
        edge_key = index if document.get("multigraph") else repr(sorted(attributes.items()))
        edges[source, target, edge_key] = attributes
        if not document.get("directed"):
            edges[target, source, edge_key] = attributes
    keys = sorted(edges)
    return np.array([key[:2] for key in keys], np.int64).reshape(-1, 2).T, [edges[key] for key in keys]


def _to_columns(rows: list[dict[str, Any]], excluded: set[str]) -> AttributeColumns:
    names = {name for row in rows for name in row} - excluded
    return {name: [row.get(name) for row in rows] for name in names}
