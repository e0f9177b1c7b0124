"""The isomorphism search, compared with NetworkX and with published counts of graphs."""

import itertools
import random

import networkx
import numpy as np
import pytest

from emergent import ResourceLimitError
from emergent_builtins.datasets.graphs import isomorphism
from emergent_builtins.datasets.graphs.isomorphism import ColouredGraph, find_isomorphic_duplicates


def permute_nodes(graph, seed):
    nodes = random.Random(seed).sample(list(graph), len(graph))
    edges = [(nodes.index(a), nodes.index(b)) for a, b in graph.to_directed().edges()]
    colours = [graph.nodes[node].get("colour", 0) for node in nodes]
    return ColouredGraph(np.array(colours, np.uint64), np.array(edges, np.int64).reshape(-1, 2).T)


def find_representatives(graphs):
    return find_isomorphic_duplicates([permute_nodes(graph, seed) for seed, graph in enumerate(graphs)]).tolist()


def make_rook_and_shrikhande():
    """Return two strongly regular graphs with equal parameters, which no neighbour or distance count separates."""
    rook = networkx.cartesian_product(networkx.complete_graph(4), networkx.complete_graph(4))
    steps = itertools.product(rook, [(0, 1), (1, 0), (1, 1)])
    return rook, networkx.Graph([((x, y), ((x + a) % 4, (y + b) % 4)) for (x, y), (a, b) in steps])


def test_atlas_graphs_match_only_their_permutations():
    atlas = networkx.graph_atlas_g()[1:209]  # All graphs of up to six nodes.
    assert find_representatives(atlas * 2) == [*range(len(atlas))] * 2


@pytest.mark.parametrize("hashes", ["real", "constant"])
def test_coloured_directed_multigraphs_match_networkx(hashes, monkeypatch):
    if hashes == "constant":
        monkeypatch.setattr(isomorphism, "hash_graphs", lambda graphs: [0] * len(graphs))
        monkeypatch.setattr(isomorphism, "_compute_distance_colours", lambda graph: np.zeros_like(graph.colours))
        monkeypatch.setattr(isomorphism, "_run_refinement_round", lambda colours, edges: colours)
    generator, graphs = random.Random(0), []
    for _ in range(40):
        graphs.append(networkx.MultiDiGraph([generator.choices(range(3), k=2) for _ in range(2)]))
        graphs[-1].add_nodes_from((node, {"colour": int(generator.random() < 0.2)}) for node in range(3))
    expected = [[networkx.is_isomorphic(a, b, dict.__eq__) for b in graphs].index(True) for a in graphs]
    assert 10 < len(set(expected)) < 35
    assert find_representatives(graphs) == expected


def test_regular_graphs_are_distinguished():
    cubic = [networkx.random_regular_graph(3, 8, seed) for seed in range(150)]
    assert (
        len(set(find_representatives([graph for graph in cubic if networkx.is_connected(graph)]))) == 5
    )  # OEIS A002851
    assert find_representatives(make_rook_and_shrikhande() * 2) == [0, 1, 0, 1]


def test_highly_symmetric_graphs_stay_within_budget():
    rings = [networkx.disjoint_union_all(map(networkx.cycle_graph, [3] * 20 + last)) for last in ([6], [3, 3])]
    graphs = [*rings, networkx.star_graph(300), networkx.balanced_tree(2, 6), networkx.hypercube_graph(6)]
    assert find_representatives(graphs * 2) == [*range(5)] * 2


def test_search_beyond_budget_raises(monkeypatch):
    monkeypatch.setattr(isomorphism, "BASE_BUDGET", 10**6)
    rook, shrikhande = make_rook_and_shrikhande()
    with pytest.raises(ResourceLimitError) as raised:
        find_representatives([networkx.disjoint_union_all([rook] * 5 + [last]) for last in (rook, shrikhande)])
    assert raised.value.full_key == "repeats"
