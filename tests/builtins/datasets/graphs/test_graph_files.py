"""Encoding, deduplicating and splitting graphs, and reading node-link and GraphML files."""

import itertools
import json
from pathlib import Path

import networkx
import numpy as np
import pytest
import torch
from graph_samples import (
    PATHS_AND_STARS,
    create_graph_game,
    get_sorted_edges,
    make_path_data,
    show_graph,
    write_node_link,
)
from tiny import GRAPHS
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset

import emergent
from emergent import ConfigError, DataError, UnknownNameError
from emergent.migrations.defaults import FORMAT_1_DEFAULTS
from emergent_builtins.datasets.graphs.node_link import read_node_link


def get_node_counts(game, split):
    return sorted(len(show_graph(game, index).x) for index in game.splits[split][:, 0].tolist())


def make_paths_with_attribute(name, *values):
    """Return one path graph per list of values, with those values as the node attribute ``name``."""
    graphs = [networkx.path_graph(len(node_values)) for node_values in values]
    for graph, node_values in zip(graphs, values):
        networkx.set_node_attributes(graph, dict(enumerate(node_values)), name)
    return graphs


@pytest.mark.parametrize("edges", ["links", "edges"])
def test_node_link_graphs_of_mixed_sizes_are_batched(edges):
    graphs = [graph.copy() for graph in PATHS_AND_STARS]
    for graph in graphs:
        networkx.set_node_attributes(graph, {n: "odd" if n % 2 else "even" for n in graph}, "parity")
    game = create_graph_game(write_node_link(graphs + graphs[:1], edges=edges))
    assert "10 graphs, 1 repeats left out" in game.provenance["graphs"]
    batch = game.show(torch.tensor([[3], [0]]))
    union = networkx.disjoint_union(graphs[3], graphs[0])
    assert get_sorted_edges(batch) == sorted(union.to_directed().edges)
    assert batch.x[:, 1].tolist() == [parity == "odd" for _, parity in union.nodes(data="parity")]


def test_featureless_graphs_get_degrees_that_bag_excludes():
    star = show_graph(create_graph_game(write_node_link(PATHS_AND_STARS)), 1)
    assert star.x[:, 1:18].argmax(1).tolist() == [4, 1, 1, 1, 1]
    assert star.bag.tolist() == [[5]]
    assert show_graph(create_graph_game("graphs.json", degrees=False), 1).x.tolist() == [[1]] * 5


@pytest.mark.slow
def test_agents_discriminate_featureless_graphs():
    changes = {
        "game": {"type": "graph_files", "split": "all"},
        "data.graphs": write_node_link(PATHS_AND_STARS),
        "steps": 300,
    }
    changes |= {"threads": 1, "validate_every": 999, "evaluation": GRAPHS["evaluation"], "metrics": GRAPHS["metrics"]}
    assert emergent.run("best/graph", changes).value("symbols") > 0.95


def test_isomorphic_graphs_are_deduplicated():
    trees = [networkx.from_prufer_sequence(code) for code in itertools.product(range(5), repeat=3)]
    assert len(create_graph_game(write_node_link(trees)).splits["all"]) == 3  # The trees of five nodes, OEIS A000055.
    with pytest.raises(ConfigError, match="3 graphs, 122 repeats") as raised:
        create_graph_game("graphs.json", distractors=3)
    assert raised.value.full_key == "distractors"
    assert len(create_graph_game("graphs.json", repeats="exact").splits["all"]) == 125


def test_graphs_with_rounded_features_are_deduplicated():
    points = np.random.default_rng(0).random((6, 5, 3))
    copies = points.astype(np.float16)[:, ::-1]
    assert (
        len(
            create_graph_game(
                write_node_link(make_paths_with_attribute("pos", *points.tolist(), *copies.tolist()))
            ).splits["all"]
        )
        == 6
    )


def make_scene_graph(relation, source="dog", target="bed", kind=networkx.DiGraph):
    graph = kind([(source, target, {"relation": relation})])
    networkx.set_node_attributes(graph, {node: node for node in graph}, "label")
    return graph


def test_labelled_edge_becomes_node_between_endpoints():
    game = create_graph_game(
        write_node_link([make_scene_graph("on"), make_scene_graph("under"), make_scene_graph("on", "bed", "dog")])
    )
    assert len(game.splits["all"]) == 3
    assert game.get_node_labels([1]) == ["dog", "bed", "under"]
    assert get_sorted_edges(show_graph(game, 1)) == [(0, 2), (2, 1)]
    assert show_graph(game, 1).x.tolist() == [[0, 1, 1, 0, 0, 0], [1, 0, 1, 0, 0, 0], [0, 0, 0, 0, 1, 1]]
    triples = [("on", "dog", "bed"), ("by", "dog", "bed"), ("on", "bed", "dog")]
    game = create_graph_game(write_node_link([make_scene_graph(*triple, networkx.Graph) for triple in triples]))
    assert len(game.splits["all"]) == 2
    assert get_sorted_edges(show_graph(game, 0)) == [(0, 2), (1, 2), (2, 0), (2, 1)]


def test_edge_weights_and_parallel_edges_are_read():
    game = create_graph_game(
        write_node_link([networkx.Graph([(0, 1, {"weight": weight})]) for weight in (2, 7)]), degrees=False
    )
    assert show_graph(game, 1).x.tolist() == [[1, 0, 0], [1, 0, 0], [0, 7, 1]]
    game = create_graph_game(write_node_link([networkx.MultiGraph([(0, 1)] * count) for count in (1, 2)]))
    assert get_sorted_edges(show_graph(game, 1)) == [(0, 1), (0, 1), (1, 0), (1, 0)]


@pytest.mark.parametrize(
    ("values", "settings", "features"),
    [
        ([[0.5, 2], [3, 4]], {}, [[0.5, 2], [3, 4]]),
        (["0.5,2", "(3, 4)"], {}, [[0.5, 2], [3, 4]]),
        ([1.5, "6"], {}, [[1.5], [6]]),
        ([1.5, None], {}, [[1.5, 0], [0, 1]]),
        ([8, 6], {}, [[0, 1], [1, 0]]),
        ([8, 6], {"numbers": ["a"]}, [[8], [6]]),
        ([1.5, 6], {"categories": ["a"]}, [[1, 0], [0, 1]]),
        ([1.5, 6], {"ignore": ["a"], "degrees": False}, [[], []]),
        (list(range(200)), {}, [[n] for n in range(200)]),
    ],
)
def test_attributes_are_encoded_as_numeric_or_categorical(values, settings, features):
    game = create_graph_game(write_node_link(make_paths_with_attribute("a", values, values[:1])), **settings)
    assert show_graph(game, 0).x[:, :-1].tolist() == features


def test_graphml_matches_node_link_json():
    graphs = [make_scene_graph("on"), make_scene_graph("under"), make_scene_graph("on", "bed", "dog")]
    Path("scenes").mkdir()
    for index, graph in enumerate(graphs):
        graph.nodes["dog"]["mass"] = index + 0.5
        networkx.write_graphml(graph, f"scenes/scene{index}.graphml")
    from_graphml, from_json = create_graph_game("scenes"), create_graph_game(write_node_link(graphs))
    assert from_graphml.provenance == from_json.provenance
    assert from_graphml.attributes == {"graph": ["scene0", "scene1", "scene2"]}


def test_graphml_supports_multiple_graphs_and_defaults():
    Path("two.graphml").write_text(
        """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <key id="c" for="node" attr.name="colour" attr.type="string"><default>red</default></key>
        <graph edgedefault="undirected"><node id="a"/><node id="b"/><edge id="e0" source="a" target="b"/></graph>
        <graph edgedefault="undirected"><node id="a"><data key="c">blue</data></node></graph></graphml>"""
    )
    game = create_graph_game("two.graphml")
    assert [game.get_node_labels([0]), game.get_node_labels([1])] == [["red", "red"], ["blue"]]


def save_split(relative_path, lengths):
    (path := Path("set", relative_path)).parent.mkdir(parents=True, exist_ok=True)
    graphs = make_path_data(lengths, x=lambda n: torch.ones(n, 1))
    if path.suffix == ".pt":
        InMemoryDataset.save(graphs, str(path))
    else:
        write_node_link(map(networkx.path_graph, lengths), path)


@pytest.mark.parametrize("path_template", ["{}/processed/data.pt", "processed/{}_data.pt", "{}.json", "{}/graphs.json"])
def test_path_names_determine_splits_and_duplicates_stay_in_earliest(path_template):
    for split, lengths in {"train": [2, 3, 4], "val": [4, 5, 6], "Test": [2, 6, 7, 8]}.items():
        save_split(path_template.format(split), lengths)
    game = create_graph_game("set", split="random")
    assert [get_node_counts(game, split) for split in ("train", "validation", "test")] == [[2, 3, 4], [5, 6], [7, 8]]
    assert set(game.ignored) == {"validation", "test", "split_seed", "merge_repeated_edges"}


def test_unnamed_split_is_sampled_from_train():
    save_split("train.json", range(1, 11))
    save_split("test.json", [11, 12])
    game = create_graph_game("set", split="random")
    assert get_node_counts(game, "test") == [11, 12]
    assert len(game.splits["validation"]) == 2
    assert sorted(get_node_counts(game, "train") + get_node_counts(game, "validation")) == list(range(1, 11))


@pytest.mark.parametrize(
    ("files", "settings", "error_type", "key", "token"),
    [
        ({"train.json": [2, 3], "car.json": [4, 5]}, {}, DataError, "named_splits", "car.json"),
        ({"test.json": [2, 3]}, {}, DataError, "named_splits", "train"),
        ({"train.json": [2, 3], "test.json": [3, 2]}, {}, DataError, "named_splits", "'test'"),
        ({"train.json": [2, 3], "test.json": [4, 5]}, {"split": "rounds"}, ConfigError, "split", "rounds"),
        ({"all.json": [2, 3]}, {"ignore": ["colour"]}, UnknownNameError, "ignore", "'colour'"),
    ],
)
def test_settings_that_conflict_with_data_are_rejected(files, settings, error_type, key, token):
    for name, lengths in files.items():
        save_split(name, lengths)
    with pytest.raises(error_type, match=token) as raised:
        create_graph_game("set", **{"split": "random"} | settings)
    assert raised.value.full_key == key


def test_format_1_defaults_reproduce_released_checksums():
    """The checksums are those that version 0.1.0 gave."""
    scenes = [
        make_scene_graph("on"),
        make_scene_graph("under"),
        make_scene_graph("on", "bed", "dog"),
        *make_paths_with_attribute("pos", [[0.5, 1], [2, 3]]),
    ]
    write_node_link(scenes, "set/train.json")
    write_node_link([networkx.MultiGraph([(0, 1), (0, 1), (1, 2)]), networkx.Graph([(0, 1), (0, 2)])], "set/test.json")
    game = create_graph_game("set", **FORMAT_1_DEFAULTS["game", "graph_files"])
    assert (game.provenance["graphs"], game.sees.size) == ("5 graphs, 1 repeats left out (checksum 13cbaa35eec6)", 5)
    save_split("both/train/processed/data.pt", [2, 3, 4])
    save_split("both/test/processed/data.pt", [5, 6])
    game = create_graph_game("set/both", **FORMAT_1_DEFAULTS["game", "graph_files"])
    assert (game.provenance["graphs"], game.sees.size) == ("2 graphs (checksum 76df5aadcc9f)", 1)


@pytest.mark.parametrize(
    ("name", "save", "token"),
    [
        ("a.pt", lambda path: torch.save(torch.ones(3, 2), path), "edge_index"),
        ("a.pt", lambda path: torch.save([HeteroData()], path), "to_homogeneous"),
        ("a.pt", lambda path: path.write_bytes(b"%PDF-1.4"), "PDF"),
        ("a.gpickle", lambda path: path.write_bytes(b"\x80\x04\x95"), "pickle"),
        ("a.graphml", lambda path: path.write_text("<graphml><graph>"), "write_graphml"),
        ("a_A.txt", lambda path: path.write_text("1, 2"), "a_graph_indicator.txt"),
    ],
)
def test_unreadable_file_error_names_cause(name, save, token):
    save(Path(name))
    with pytest.raises(DataError, match=token):
        create_graph_game(name)


def test_show_matches_batch_from_data_list():
    torch.manual_seed(0)
    graphs = [Data(torch.randn(n, 3), torch.randint(n, (2, 2 * n - 2))) for n in (3, 1, 7, 4)]
    Path("set/processed").mkdir(parents=True)
    InMemoryDataset.save(graphs, "set/processed/data.pt")
    actual, expected = create_graph_game("set").show(torch.tensor([[2], [1], [0]])), Batch.from_data_list(graphs[2::-1])
    assert all(torch.equal(actual[key], expected[key]) for key in ("x", "edge_index", "batch"))


@pytest.mark.parametrize(
    ("graph", "token"),
    [
        ({"nodes": [], "links": []}, '"nodes"'),
        ({"nodes": [{"id": 0}]}, '"links"'),
        ({"nodes": [{"id": 7}, {"id": 7}], "links": []}, "'7'"),
        ({"nodes": [{"id": 0}], "links": [{"source": 0, "target": 9}]}, "'target': 9"),
        ({"nodes": [{"id": 0, "x": [1]}, {"id": 1, "x": [1, 2]}], "links": []}, '"x"'),
        ({"nodes": [{"id": 0, "mass": 1.5}, {"id": 1, "mass": "n/a"}], "links": []}, "game.categories"),
        ({"nodes": [{"id": 0, "x": [float("nan")]}], "links": []}, "NaN"),
    ],
)
def test_malformed_node_link_error_names_graph_and_field(graph, token):
    Path("graph.json").write_text(json.dumps(graph))
    with pytest.raises(DataError, match=token) as raised:
        create_graph_game("graph.json")
    assert "graph.json, graph 1" in str(raised.value)


@pytest.mark.parametrize(
    ("multigraph", "edges", "expected"),
    [
        (False, [{"source": 0, "target": 1, "relation": name} for name in ("on", "by")], [[0, 0], [1, 1]]),
        (True, [{"source": 0, "target": 1, "key": 0}] * 2, [[0, 0], [1, 1]]),
        (False, [{"source": "0", "target": "1"}], [[0], [1]]),
    ],
)
def test_read_node_link_keeps_edges_that_networkx_merges_or_detaches(multigraph, edges, expected):
    document = {"directed": True, "multigraph": multigraph, "nodes": [{"id": 0}, {"id": 1}], "edges": edges}
    Path("graph.json").write_text(json.dumps(document))
    (graph,) = read_node_link(Path("graph.json"))
    assert (graph.node_count, graph.edges.tolist()) == (2, expected)
