"""Reading the files that torch-geometric saves."""

from pathlib import Path

import pytest
import torch
from graph_samples import PATHS_AND_STARS, create_graph_game, make_path_data, show_graph, write_node_link
from torch_geometric.data import Batch, Data, InMemoryDataset

from emergent import DataError


def to_version_1_data(data):
    old = Data.__new__(Data)
    vars(old).update(x=data.x, edge_index=data.edge_index, edge_attr=None, __num_nodes__=data._num_nodes)
    return old


def save_separate_files(graphs, directory):
    torch.save("None", directory / "pre_transform.pt")
    for index, graph in enumerate(graphs):
        torch.save(graph, directory / f"data_{index}.pt")


LAYOUTS = {
    "current": lambda graphs, directory: InMemoryDataset.save(graphs, str(directory / "data.pt")),
    "before 2.4": lambda graphs, directory: torch.save(InMemoryDataset.collate(graphs), directory / "data.pt"),
    "before 2": lambda graphs, directory: torch.save(
        (to_version_1_data(InMemoryDataset.collate(graphs)[0]), InMemoryDataset.collate(graphs)[1]),
        directory / "data.pt",
    ),
    "list": lambda graphs, directory: torch.save(graphs, directory / "graphs.pt"),
    "one file per graph": save_separate_files,
}


@pytest.mark.parametrize("tensors", [{}, {"x": lambda n: torch.arange(n)[:, None] / 2}])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_torch_geometric_layouts_are_read(layout, tensors):
    graphs = make_path_data([3, 1, 5], **tensors)
    graphs[2].edge_index = graphs[2].edge_index[:, :2]  # Only num_nodes shows that the last two nodes exist.
    Path("set/processed").mkdir(parents=True)
    write_node_link(PATHS_AND_STARS, "set/raw/source.json")
    LAYOUTS[layout](graphs, Path("set/processed"))
    game = create_graph_game("set")
    actual, expected = game.show(game.splits["all"]), Batch.from_data_list(graphs)
    assert all(torch.equal(actual[key], expected[key]) for key in ("edge_index", "batch", *tensors))


@pytest.mark.skipif(torch.__version__ < "2.16", reason="this torch still reads such files")
def test_file_from_before_torch_1_6_is_rejected():
    torch.save(make_path_data([3, 1, 5]), "graphs.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(DataError, match=r"version 1\.6"):
        create_graph_game("graphs.pt")


def test_node_and_edge_tensors_are_read_except_targets():
    tensors = {"pos": lambda n: torch.full((n, 2), 0.5), "z": torch.arange, "y": torch.ones}
    InMemoryDataset.save(
        make_path_data([2, 3], **tensors, edge_attr=lambda n: torch.full((n - 1, 1), n / 4)), "graphs.pt"
    )
    assert show_graph(create_graph_game("graphs.pt"), 0).x.tolist() == [
        [0.5, 0.5, 1, 0, 0, 1, 0, 0],
        [0.5, 0.5, 0, 1, 0, 1, 0, 0],
        [0, 0, 0, 0, 0, 0, 0.5, 1],
    ]


class FileCreatingPickle:
    def __reduce__(self):
        return Path.touch, (Path("was run"),)


def test_pickled_code_is_not_executed():
    torch.save([FileCreatingPickle()], "graphs.pt")
    with pytest.raises(DataError, match=r"Path\.touch|getattr"):
        create_graph_game("graphs.pt")
    assert not Path("was run").exists()


def test_tuples_of_a_graph_and_its_targets_are_read():
    torch.save([(index, graph, "a") for index, graph in enumerate(make_path_data([2, 4, 3]))], "graphs.pt")
    game = create_graph_game("graphs.pt")
    assert [show_graph(game, index).num_nodes for index in range(3)] == [2, 4, 3]


def test_edge_index_may_have_any_shape_only_if_it_is_empty():
    graphs = make_path_data([1, 4])
    graphs[0].edge_index = torch.tensor([])
    torch.save(graphs, "graphs.pt")
    assert show_graph(create_graph_game("graphs.pt"), 0).num_edges == 0
    graphs[1].edge_index = graphs[1].edge_index.T
    torch.save(graphs, "transposed.pt")
    with pytest.raises(DataError, match=r"index 1.*\(3, 2\)"):
        create_graph_game("transposed.pt")


def test_raw_graphs_are_read_if_the_processed_ones_have_the_legacy_format():
    Path("set/processed").mkdir(parents=True)
    write_node_link(PATHS_AND_STARS, "set/raw/source.json")
    torch.save(make_path_data([3, 5]), "set/processed/data.pt", _use_new_zipfile_serialization=False)
    assert len(create_graph_game("set").splits["all"]) == len(PATHS_AND_STARS)
