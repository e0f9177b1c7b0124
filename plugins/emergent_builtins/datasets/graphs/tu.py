"""Reads the text format of the TU datasets (Morris et al., 2020): NAME_A.txt, and the other files with that prefix.

torch-geometric's reader is not used, because it drops all self-loops, and a last line without a line terminator.
"""

import warnings
from pathlib import Path

import numpy as np

from emergent import DataError
from emergent_builtins.datasets.graphs.raw_graph import AttributeColumns, RawGraph

EDGE_FILE_SUFFIX = "_A.txt"


def read_tu(file: Path, merge_repeated_edges: bool) -> list[RawGraph]:
    """Read a TU dataset.

    Args:
        file: The edge list, NAME_A.txt.
        merge_repeated_edges: Merge the lines that have the same source, target, labels and attributes.

    Raises:
        DataError: A file is missing or malformed, or the files disagree.
    """
    edges = _read_matrix(file, np.int64) - 1
    indicator_file = _get_sibling_file(file, "graph_indicator")
    indicator = _read_matrix(indicator_file, np.int64)
    if indicator.shape[1] != 1 or not indicator.size:
        raise DataError(f"{indicator_file} must have one graph number per line, got a table of shape {indicator.shape}")
    node_graphs = indicator.ravel()
    if edges.shape[1] != 2 or edges.min() < 0 or edges.max() >= len(node_graphs):
        raise DataError(f"{file} must have two node numbers per line, each from 1 to {len(node_graphs)}")
    is_crossing = node_graphs[edges[:, 0]] != node_graphs[edges[:, 1]]
    if is_crossing.any():
        raise DataError(
            f"{file}: edge {is_crossing.argmax() + 1} connects two graphs; correct it, or {indicator_file.name}"
        )
    node_columns = _read_attributes(file, "node", len(node_graphs))
    edge_columns = _read_attributes(file, "edge", len(edges))
    if merge_repeated_edges:
        first_rows = np.sort(np.unique(_get_edge_keys(edges, edge_columns), axis=0, return_index=True)[1])
        edges, edge_columns = edges[first_rows], {name: values[first_rows] for name, values in edge_columns.items()}

    graph_ids = np.unique(node_graphs)
    node_groups = _group_indices(node_graphs, graph_ids)
    edge_groups = _group_indices(node_graphs[edges[:, 0]], graph_ids)
    graphs = []
    for index, (graph_id, nodes, edge_rows) in enumerate(zip(graph_ids, node_groups, edge_groups)):
        local_edges = np.searchsorted(nodes, edges[edge_rows].T)
        attributes = _select_rows(node_columns, nodes), _select_rows(edge_columns, edge_rows)
        graphs.append(RawGraph(file, index, str(graph_id), len(nodes), local_edges, *attributes))
    return graphs


def _get_edge_keys(edges: np.ndarray, columns: dict[str, np.ndarray]) -> np.ndarray:
    """Return integers of shape (edges, 2 + columns) whose rows are equal only for equal edges."""
    codes = [np.unique(values, axis=0, return_inverse=True)[1] for values in columns.values()]
    return np.column_stack([edges, *codes])


def _get_sibling_file(edge_file: Path, suffix: str) -> Path:
    return edge_file.with_name(f"{edge_file.name.removesuffix(EDGE_FILE_SUFFIX)}_{suffix}.txt")


def _read_matrix(file: Path, dtype: type) -> np.ndarray:
    try:
        # NumPy warns about an empty file. The callers detect it from the shape.
        with file.open(encoding="utf-8-sig") as lines, warnings.catch_warnings(action="ignore"):
            return np.loadtxt(map(str.strip, lines), dtype, comments=None, delimiter=",", ndmin=2)
    except (OSError, ValueError) as error:
        raise DataError(f"a TU dataset needs {file}, with comma-separated numbers: {error}") from None


def _read_attributes(edge_file: Path, element: str, count: int) -> dict[str, np.ndarray]:
    """Read the optional files about each ``element``, node or edge: labels as text columns, attributes as floats."""
    columns = {}
    for content, dtype in (("labels", np.int64), ("attributes", np.float64)):
        path = _get_sibling_file(edge_file, f"{element}_{content}")
        if not path.exists():
            continue
        values = _read_matrix(path, dtype)
        if len(values) != count:
            raise DataError(f"{path} must have one line for each of the {count} {element}s, got {len(values)}")
        if content == "attributes":
            columns[f"{element}_attributes"] = values
        else:
            for index, labels in enumerate(values.T.astype(str)):
                columns[f"{element}_labels{index + 1 if index else ''}"] = labels
    return columns


def _group_indices(ids: np.ndarray, sorted_unique_ids: np.ndarray) -> list[np.ndarray]:
    """Return, for each unique id, the indices at which it occurs in ``ids``."""
    order = np.argsort(ids, kind="stable")
    return np.split(order, np.searchsorted(ids[order], sorted_unique_ids[1:]))


def _select_rows(columns: dict[str, np.ndarray], rows: np.ndarray) -> AttributeColumns:
    return {name: values[rows] if values.ndim == 2 else values[rows].tolist() for name, values in columns.items()}
