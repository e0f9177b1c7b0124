"""Reads torch-geometric's files, in the layout of any of its versions, without executing any code in them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from emergent import DataError
from emergent_builtins.datasets.graphs.raw_graph import AttributeColumns, RawGraph
from emergent_builtins.datasets.torch_files import load_tensors
from emergent_builtins.networks.geometric import Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, separate

SAVE_HINT = "write one with InMemoryDataset.save(list(dataset), path), of plain Data (see HeteroData.to_homogeneous)"
NON_FEATURE_KEYS = {"edge_index", "y", "batch", "ptr", "idx", "n_id", "e_id", "train_mask", "val_mask", "test_mask"}


def read_geometric(files: list[Path]) -> list[RawGraph]:
    """Read the graphs of all ``files`` together, since only many graphs show whether a tensor has a row per node.

    Raises:
        DataError: A file is unreadable, or does not contain homogeneous graphs.
    """
    entries = [(file, index, data) for file in files for index, data in enumerate(_load_graphs(file))]
    dataset = [data for _, _, data in entries]
    tensor_keys = {key for data in dataset for key, value in data if isinstance(value, Tensor) and value.dim()}
    node_keys, edge_keys = set(), set()
    for key in tensor_keys - NON_FEATURE_KEYS:
        with_key = [data for data in dataset if key in data]
        if key in ("x", "pos") or ("edge" not in key and all(len(data[key]) == data.num_nodes for data in with_key)):
            node_keys.add(key)
        elif key == "edge_attr" or all(len(data[key]) == data.edge_index.shape[1] for data in with_key):
            edge_keys.add(key)
    graphs = []
    for file, index, data in entries:
        edges = data.edge_index.long().numpy()
        attributes = _extract_columns(data, node_keys), _extract_columns(data, edge_keys)
        graphs.append(RawGraph(file, index, None, data.num_nodes or 0, edges, *attributes))
    return graphs


def _load_graphs(file: Path) -> list[Data]:
    content = load_tensors(file, SAVE_HINT, [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage])
    try:
        if isinstance(content, Data):
            graphs = [_to_data(content)]
        elif all(isinstance(item, Data) for item in content):
            graphs = [_to_data(item) for item in content]
        elif all(isinstance(item, tuple | list) and len(_select_graphs(item)) == 1 for item in content):
            graphs = [_to_data(_select_graphs(item)[0]) for item in content]  # The other items are targets or indices.
        elif content[1] is None:  # A dataset of one graph has no slices.
            graphs = [_to_data(content[0])]
        else:
            collated, slices = _to_data(content[0]), content[1]
            count = len(next(iter(slices.values()))) - 1
            graphs = [separate(Data, collated, index, slices, decrement=False) for index in range(count)]
    except AttributeError, KeyError, IndexError, TypeError, ValueError, RuntimeError, StopIteration:
        raise DataError(
            f"{file} contains a {type(content).__name__}, but must contain graphs with an edge_index as a Data, a list "
            f"of Data, a list of tuples with one Data each, or a processed dataset; {SAVE_HINT}"
        ) from None
    for index, graph in enumerate(graphs):
        _fill_missing_keys(graph, f"{file}: the graph at index {index}")
    return graphs


def _select_graphs(items: Sequence[Any]) -> list[Data]:
    return [item for item in items if isinstance(item, Data)]


def _to_data(loaded: Any) -> Data:
    """Convert a dict, or a `Data` that torch-geometric saved before version 2, to a current `Data`."""
    if isinstance(loaded, dict):
        return Data.from_dict(loaded)
    if "_store" in vars(loaded):
        return loaded
    values = {key: value for key, value in vars(loaded).items() if value is not None}
    if node_counts := values.pop("__num_nodes__", None):
        values["_num_nodes" if isinstance(node_counts, list) else "num_nodes"] = node_counts
    return Data.from_dict(values)


def _fill_missing_keys(graph: Data, description: str) -> None:
    """Set ``edge_index``, which a point cloud lacks, and ``num_nodes``, which torch-geometric infers with a warning."""
    edges = graph.edge_index
    if edges is None and {"adj", "adj_t"} & set(graph.keys()):
        raise DataError(f"{description} has an adjacency matrix, but no edge_index; add one with to_edge_index")
    if edges is None or (isinstance(edges, Tensor) and not edges.numel()):
        edges = graph.edge_index = torch.zeros(2, 0, dtype=torch.long)
    if not isinstance(edges, Tensor) or edges.dim() != 2 or len(edges) != 2:
        actual = f"shape {tuple(edges.shape)}" if isinstance(edges, Tensor) else f"a {type(edges).__name__}"
        raise DataError(f"{description}: edge_index must be a tensor of shape (2, edges), got {actual}; reshape it")
    if "num_nodes" not in graph:
        tensors = [graph[key] for key in ("x", "pos", "z", "node_type") if key in graph]
        row_counts = [len(tensor) for tensor in tensors if isinstance(tensor, Tensor) and tensor.dim()]
        if not row_counts and not edges.numel():
            raise DataError(f"{description} has no edges and no node features; set its num_nodes, or remove it")
        graph.num_nodes = row_counts[0] if row_counts else int(edges.max()) + 1


def _extract_columns(data: Data, keys: set[str]) -> AttributeColumns:
    """A tensor other than ``x`` with one integer per row becomes a list, which may be categorical, as in JSON."""
    columns: AttributeColumns = {}
    for key in keys:
        if key not in data:
            continue
        values = data[key].detach().to_dense()
        values = values.reshape(len(values), math.prod(values.shape[1:]))
        is_integer_column = key != "x" and values.shape[1] == 1 and not values.is_floating_point()
        columns[key] = values[:, 0].tolist() if is_integer_column else values.float().numpy()
    return columns
