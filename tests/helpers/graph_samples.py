"""Writes small graph files, and builds and inspects their games."""

import json
from pathlib import Path

import networkx
import torch
from torch_geometric.data import Data

import emergent
from emergent import Setup

PATHS_AND_STARS = [kind(size) for size in range(4, 9) for kind in (networkx.path_graph, networkx.star_graph)]


def create_graph_game(path, **settings):
    config = {"type": "graph_files", "split": "all", "distractors": 1} | settings
    return emergent.create("game", config, Setup(paths={"graphs": path}))


def write_node_link(graphs, path="graphs.json", edges="edges"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps([networkx.node_link_data(graph, edges=edges) for graph in graphs]))
    return path


def show_graph(game, index):
    return game.show(torch.tensor([[index]]))


def get_sorted_edges(data):
    return sorted(map(tuple, data.edge_index.t().tolist()))


def make_path_data(lengths, **tensors):
    edges = [torch.stack([torch.arange(n - 1), torch.arange(1, n)]) for n in lengths]
    return [
        Data(edge_index=edge_index, num_nodes=n, **{key: make_tensor(n) for key, make_tensor in tensors.items()})
        for edge_index, n in zip(edges, lengths)
    ]
