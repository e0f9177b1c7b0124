"""Finds the isomorphic graphs in a dataset.

Hashes only partition the graphs into buckets. Two graphs count as isomorphic only if an isomorphism is found, by
individualization and refinement (McKay and Piperno, 2014).
"""

# NetworkX (3.7) gives the same results, but is slower, and has no limit on its search. In process time on one core:
#
#                                               this module    weisfeiler_lehman_graph_hash and is_isomorphic
#   3,000 graphs of 10 to 35 nodes (1,000 copies)    1.5 s       4.7 s
#   a 3-regular graph of 100 nodes, twice            0.003 s     0.2 s
#   22 triangles against 20 and a hexagon            0.03 s      stopped after 10 s
#
# With this module's hashes and colours, and NetworkX only for the final test, the last case is fast, but the first
# takes 4.5 s with is_isomorphic and 5.8 s with vf2pp_is_isomorphic.

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from emergent import ResourceLimitError

MAX_DENSE_NODES = 1000
"""The maximum number of nodes for which all pairwise distances are computed."""
BASE_BUDGET = 300_000_000
"""The number of node and edge visits after which the search gives up."""
ROUNDS_PER_GRAPH = 300
"""Each graph adds the cost of this many refinement rounds to the budget."""
ROUND_OVERHEAD = 2000
"""The fixed cost of a refinement round, in visits."""


class ColouredGraph(NamedTuple):
    """A directed multigraph with node colours, which an isomorphism must preserve."""

    colours: np.ndarray
    """The uint64 colour of each node, shape (nodes,)."""
    edges: np.ndarray
    """Node indices, shape (2, edges)."""


def find_isomorphic_duplicates(graphs: list[ColouredGraph]) -> np.ndarray:
    """Return, for each graph, the index of the first graph that is isomorphic to it.

    Raises:
        ResourceLimitError: The search exceeds its budget.
    """
    hashes = hash_graphs(graphs)
    hash_counts, search = Counter(hashes), _IsomorphismSearch(graphs)
    buckets: dict[tuple[int, bytes], list[tuple[int, np.ndarray]]] = defaultdict(list)
    representatives = np.arange(len(graphs))
    for index, graph in enumerate(graphs):
        if hash_counts[hashes[index]] == 1:
            continue
        colours = search.refine_colours(_compute_distance_colours(graph), graph.edges)
        bucket = buckets[hashes[index], np.sort(colours).tobytes()]
        for other_index, other_colours in bucket:
            if search.are_isomorphic(graph, graphs[other_index], colours, other_colours):
                representatives[index] = other_index
                break
        else:
            bucket.append((index, colours))
    return representatives


def _hash_integers(values: np.ndarray) -> np.ndarray:
    """Hash each uint64 with SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def _run_refinement_round(colours: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Run one Weisfeiler-Leman round: hash each colour with those of its successors, then of its predecessors."""
    for nodes, neighbours in (edges, edges[::-1]):
        messages = _hash_integers(colours)
        colours = _hash_integers(messages)
        np.add.at(colours, nodes, messages[neighbours])
    return colours


def hash_graphs(graphs: list[ColouredGraph]) -> list[int]:
    """Return a 64-bit Weisfeiler-Leman hash of each graph. Isomorphic graphs share one, and few others do."""
    starts = np.cumsum([0] + [len(graph.colours) for graph in graphs[:-1]])
    colours = np.concatenate([graph.colours for graph in graphs])
    edges = np.hstack([graph.edges + start for graph, start in zip(graphs, starts)])
    for _ in range(3):
        colours = _run_refinement_round(colours, edges)
    return np.add.reduceat(_hash_integers(colours), starts).tolist()


def _compute_distance_colours(graph: ColouredGraph) -> np.ndarray:
    """Colour each node by its distances and its two-step path counts to all nodes.

    Unlike Weisfeiler-Leman rounds, this distinguishes most regular graphs.
    """
    node_count = len(graph.colours)
    if node_count > MAX_DENSE_NODES:
        return graph.colours
    weights = np.ones(graph.edges.shape[1])
    adjacency = csr_array((weights, tuple(graph.edges.astype(np.int32))), (node_count, node_count))
    distances = shortest_path(adjacency, "D", unweighted=True).clip(max=node_count).astype(np.uint64)
    path_counts = (adjacency @ adjacency).toarray().astype(np.uint64)
    return _hash_integers(_hash_integers(_hash_integers(distances) + path_counts) + graph.colours).sum(1)


def _serialize_graph(graph: ColouredGraph, colours: np.ndarray) -> bytes:
    """Serialize ``graph`` with its nodes sorted by ``colours``. Equal results prove an isomorphism."""
    order = np.argsort(colours, kind="stable")
    sources, targets = np.argsort(order)[graph.edges]
    return graph.colours[order].tobytes() + np.sort(sources * len(order) + targets).tobytes()


def _estimate_round_cost(colours: np.ndarray, edges: np.ndarray) -> int:
    return ROUND_OVERHEAD + len(colours) + edges.shape[1]


class _IsomorphismSearch:
    """A backtracking search. Its worst case is exponential, so all its calls share one budget."""

    def __init__(self, graphs: list[ColouredGraph]) -> None:
        self.budget = BASE_BUDGET + ROUNDS_PER_GRAPH * sum(_estimate_round_cost(*graph) for graph in graphs)

    def refine_colours(self, colours: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Run refinement rounds until the number of colours stops growing."""
        previous_count, colour_count = 0, len(np.unique(colours))
        while colour_count > previous_count:
            self.budget -= _estimate_round_cost(colours, edges)
            if self.budget < 0:
                raise ResourceLimitError(
                    "the isomorphism test exceeded its search limit on highly regular graphs; "
                    'if no two graphs are isomorphic, set repeats = "exact"',
                    "repeats",
                )
            colours = _run_refinement_round(colours, edges)
            previous_count, colour_count = colour_count, len(np.unique(colours))
        return colours

    def are_isomorphic(
        self, first: ColouredGraph, second: ColouredGraph, first_colours: np.ndarray, second_colours: np.ndarray
    ) -> bool:
        """Search depth-first through successively finer colourings, starting from the refined colours of each graph."""
        stack = [iter([(first_colours, second_colours)])]
        while stack:
            colourings = next(stack[-1], None)
            if colourings is None:
                stack.pop()
            elif _serialize_graph(first, colourings[0]) == _serialize_graph(second, colourings[1]):
                return True
            else:
                stack.append(self._iter_branches(first, second, *colourings))
        return False

    def _iter_branches(
        self, first: ColouredGraph, second: ColouredGraph, first_colours: np.ndarray, second_colours: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Individualize one node of ``first``, and in turn each node of ``second`` that it could be mapped to."""
        distinct_colours, counts = np.unique(first_colours, return_counts=True)
        if counts.max() == 1:
            return
        colour = distinct_colours[counts.argmax()]
        first_refined = self._individualize_node(first_colours, first.edges, int(np.argmax(first_colours == colour)))
        for node in np.flatnonzero(second_colours == colour).tolist():
            second_refined = self._individualize_node(second_colours, second.edges, node)
            if np.array_equal(np.sort(first_refined), np.sort(second_refined)):
                yield first_refined, second_refined

    def _individualize_node(self, colours: np.ndarray, edges: np.ndarray, node: int) -> np.ndarray:
        """Give ``node`` a unique colour, and refine."""
        return self.refine_colours(np.where(np.arange(len(colours)) == node, _hash_integers(colours), colours), edges)
