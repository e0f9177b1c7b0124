"""Finds the graph files under a path, and dispatches each to the reader for its format."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from emergent import DataError, UserError, describe_file
from emergent_builtins.datasets.graphs import tu
from emergent_builtins.datasets.graphs.geometric import read_geometric
from emergent_builtins.datasets.graphs.node_link import read_graphml, read_node_link
from emergent_builtins.datasets.graphs.raw_graph import RawGraph

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TORCH_SUFFIXES = (".pt", ".pth")
GRAPHML_SUFFIXES = (".graphml", ".xml")
FORMAT_HINT = "provide node-link JSON, GraphML, a TU dataset's directory, or a torch-geometric dataset"


def read_graphs(path: Path, basic: bool, merge_repeated_edges: bool) -> list[RawGraph]:
    """Read the graphs in a file or directory.

    Args:
        path: The value of data.graphs.
        basic: Whether game.read is "basic".
        merge_repeated_edges: The value of game.merge_repeated_edges, which applies to TU datasets.

    Raises:
        DataError: There is no graph, or a file or a graph is malformed.
    """
    files = [path]
    if path.is_dir():
        files = _list_basic_files(path) if basic else _list_graph_files(path)
    graphs = read_geometric([file for file in files if file.suffix.lower() in TORCH_SUFFIXES])
    for file in files:
        if file.name.endswith(tu.EDGE_FILE_SUFFIX):
            graphs += tu.read_tu(file, merge_repeated_edges)
        elif file.suffix.lower() in GRAPHML_SUFFIXES:
            graphs += read_graphml(file)
        elif file.suffix.lower() not in TORCH_SUFFIXES:
            graphs += _read_as_json(file)
    if not graphs:
        raise DataError(f"{path} contains no graph; {FORMAT_HINT}")
    for graph in graphs:
        _validate_graph(graph)
    return [_strip_to_basic(graph) for graph in graphs] if basic else graphs


def _list_graph_files(directory: Path) -> list[Path]:
    suffixes = (*JSON_SUFFIXES, *TORCH_SUFFIXES, *GRAPHML_SUFFIXES)
    files, redundant_directories = [], _list_redundant_directories(directory)
    for entry in sorted(directory.iterdir()):
        if entry.name.startswith((".", "__MACOSX")) or entry.name in ("pre_filter.pt", "pre_transform.pt"):
            continue
        if entry.is_dir():
            if entry not in redundant_directories:
                files += _list_graph_files(entry)
        elif entry.suffix.lower() in suffixes or entry.name.endswith(tu.EDGE_FILE_SUFFIX):
            files.append(entry)
    return files


def _list_redundant_directories(directory: Path) -> list[Path]:
    """Return raw/ or processed/, in which torch-geometric stores the same graphs twice.

    processed/ is read, unless it has the format from before torch 1.6 and raw/ contains graph files.
    """
    raw_directories = list(directory.glob("raw*/"))
    processed_files = list(directory.glob("processed*/*.pt"))
    if not processed_files:
        return []
    is_legacy = not all(zipfile.is_zipfile(file) for file in processed_files if not file.name.startswith("."))
    if is_legacy and any(map(_list_graph_files, raw_directories)):
        return [file.parent for file in processed_files]
    return raw_directories


def _list_basic_files(directory: Path) -> list[Path]:
    json_files = [file for file in sorted(directory.glob("[!.]*")) if file.suffix.lower() in (".json", ".jsonl")]
    return json_files or sorted(directory.glob("**/data*.pt"))[:1]


def _read_as_json(file: Path) -> list[RawGraph]:
    """Read node-link JSON. For a file that is evidently in another format, the error names that format."""
    try:
        return read_node_link(file)
    except UserError:
        with file.open("rb") as stream:
            if file.suffix.lower() in JSON_SUFFIXES or stream.read(1) in (b"{", b"["):
                raise
        raise DataError(f"cannot read {file}: {describe_file(file)}. For graphs, {FORMAT_HINT}") from None


def _validate_graph(graph: RawGraph) -> None:
    if not graph.node_count:
        raise DataError(f"{graph.description} has no nodes; remove it")
    if graph.edges.size and not 0 <= graph.edges.min() <= graph.edges.max() < graph.node_count:
        raise DataError(
            f"{graph.description}: edge endpoints must be from 0 to {graph.node_count - 1}, "
            f"got {graph.edges.min()} to {graph.edges.max()}; correct edge_index or num_nodes"
        )
    for columns, count in ((graph.node_attributes, graph.node_count), (graph.edge_attributes, graph.edges.shape[1])):
        for name, values in columns.items():
            if len(values) != count:
                raise DataError(f"{graph.description}: {name} must have {count} rows, got {len(values)}")


def _strip_to_basic(graph: RawGraph) -> RawGraph:
    """Remove what ``read = "basic"`` does not read."""
    if graph.file.suffix.lower() in TORCH_SUFFIXES:
        node_attributes = {name: values for name, values in graph.node_attributes.items() if name == "x"}
        return replace(graph, node_attributes=node_attributes, edge_attributes={})
    return replace(graph, edges=np.unique(graph.edges, axis=1), edge_attributes={})
