"""Leak detection recognizes training graphs and images after renaming and reordering."""

import json
from pathlib import Path

import networkx
import numpy as np
from pictures import create_image_game, make_photos

import emergent
from emergent.builders.leakage import describe_training_data, has_leak


def build_graph_game(name, graphs):
    Path(name).write_text(json.dumps([networkx.node_link_data(graph, edges="edges") for graph in graphs]))
    return emergent.create("game", {"type": "graph_files", "distractors": 1}, emergent.Setup(paths={"graphs": name}))


def shuffle_nodes(graph):
    shuffled = networkx.Graph()
    shuffled.add_nodes_from(np.random.default_rng(0).permutation(len(graph)).tolist())
    shuffled.add_edges_from(graph.edges)
    return shuffled


def test_reordered_graphs_with_renumbered_nodes_are_a_leak():
    graphs = [networkx.path_graph(size) for size in range(4, 24)]
    record = describe_training_data(build_graph_game("original.json", graphs))
    renumbered = list(map(shuffle_nodes, graphs))
    assert not has_leak(record, build_graph_game("renumbered.json", renumbered), "test")
    assert has_leak(record, build_graph_game("rotated.json", renumbered[1:] + renumbered[:1]), "test")


def test_reordered_images_are_a_leak_at_any_size():
    np.save("original.npy", make_photos(40))
    np.save("reversed.npy", make_photos(40)[::-1])
    record = describe_training_data(create_image_game(Path("original.npy")))
    assert not has_leak(record, create_image_game(Path("original.npy"), size=8), "test")
    assert has_leak(record, create_image_game(Path("reversed.npy"), size=8), "test")
