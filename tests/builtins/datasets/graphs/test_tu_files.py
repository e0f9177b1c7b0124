"""Reading TU graph files, compared with torch-geometric."""

from pathlib import Path

import pytest
import torch
from graph_samples import create_graph_game, get_sorted_edges, show_graph
from torch_geometric.data import Data
from torch_geometric.data.separate import separate
from torch_geometric.io import read_tu_data

from emergent import DataError


def write_tu(end="\n", **parts):
    Path("TOY").mkdir()
    for part, lines in parts.items():
        Path(f"TOY/TOY_{part}.txt").write_text("\n".join(map(str, lines)) + end)
    return "TOY"


def test_tu_reader_matches_torch_geometric():
    edges, attributes = ["1, 2", "2, 1", "3, 4", "4, 3", "4, 5", "5, 4"], [f"{n}.5, -{n}" for n in range(5)]
    write_tu(A=edges, graph_indicator=[1, 1, 2, 2, 2], node_labels=[0, 1, 2, 1, 0], node_attributes=attributes)
    collated, slices, _ = read_tu_data("TOY", "TOY")
    for index in range(2):
        actual, expected = (
            show_graph(create_graph_game("TOY"), index),
            separate(Data, collated, index, slices, decrement=False),
        )
        assert torch.equal(actual.x[:, :-1], expected.x)
        assert get_sorted_edges(actual) == get_sorted_edges(expected)


def test_repeated_tu_edges_are_merged_as_by_torch_geometric():
    write_tu(A=["1, 2", "2, 1", "3, 4", "4, 3", "4, 5", "5, 4"] * 2, graph_indicator=[1, 1, 2, 2, 2])
    collated, slices, _ = read_tu_data("TOY", "TOY")
    for index in range(2):
        expected = get_sorted_edges(separate(Data, collated, index, slices, decrement=False))
        assert get_sorted_edges(show_graph(create_graph_game("TOY"), index)) == expected
        assert get_sorted_edges(show_graph(create_graph_game("TOY", merge_repeated_edges=False), index)) == sorted(
            expected * 2
        )


def test_parallel_tu_edges_with_different_labels_are_kept():
    write_tu(A=["1, 2", "2, 1"] * 3, graph_indicator=[1, 1, 2], edge_labels=[5, 5, 7, 7, 5, 5])
    assert create_graph_game("TOY").get_node_labels([0]) == ["", "", "5", "7"]


def test_blank_lines_in_tu_files_are_skipped():
    write_tu(A=["1, 2", "  ", "2, 1"], graph_indicator=[1, 1, 2, " "])
    assert get_sorted_edges(show_graph(create_graph_game("TOY"), 0)) == [(0, 1), (1, 0)]


@pytest.mark.parametrize("lines", [[], ["1, 1", "1, 2"]])
def test_tu_graph_indicator_must_have_one_column(lines):
    write_tu(A=["1, 2", "2, 1"], graph_indicator=lines)
    with pytest.raises(DataError, match=r"^TOY.TOY_graph_indicator\.txt"):
        create_graph_game("TOY")


def test_tu_reader_keeps_last_line_self_loops_and_edgeless_graphs():
    game = create_graph_game(
        write_tu("", A=["1, 1", "2, 3", "3, 2"], graph_indicator=[1, 2, 2, 3], edge_labels=[5, 7, 7])
    )
    assert [game.get_node_labels([n]) for n in range(3)] == [["", "5"], ["", "", "7"], [""]]
