"""The splits and distractors of the attribute and graph games, and the encoders of their graphs."""

import itertools

import pytest
import torch
from tiny import GRAPHS, build_scene

import emergent
from emergent import ConfigError, Setup, Trial
from emergent_builtins.games.sampling.distractors import compute_ceiling


def create_game(kind="attributes", **settings):
    return emergent.create("game", {"type": kind, **settings})


def to_row_set(meanings):
    return set(map(tuple, meanings.reshape(-1, meanings.shape[-1]).tolist()))


def sample_rounds(split, count=2000, /, **settings):
    """Play ``count`` rounds of the graph game, and return their targets and distractors."""
    scene = build_scene(GRAPHS, {"game": settings})
    rounds = scene.play(scene.game.sample(split, count), split)
    sees, target = rounds.answers[0].sees, rounds.answers[0].target
    is_target = torch.arange(sees.shape[1]) == target
    assert torch.equal(sees[is_target], rounds.meanings)
    assert all(len(to_row_set(row)) == len(row) for row in sees)
    return rounds.meanings, sees[~is_target].view(count, sees.shape[1] - 1, -1)


def test_splits_are_disjoint_with_documented_sizes():
    splits = {name: to_row_set(meanings) for name, meanings in create_game().splits.items()}
    assert [len(splits[name]) for name in ("train", "validation", "test", "all")] == [501, 62, 62, 625]
    assert splits["train"] | splits["validation"] | splits["test"] == splits["all"]
    assert len(create_game(split="all").splits["train"]) == 625
    egg = {name: to_row_set(meanings) for name, meanings in create_game(split="egg").splits.items()}
    assert [len(egg[name]) for name in ("train", "test", "ood")] == [231, 25, 256]
    assert egg["train"] | egg["test"] == set(itertools.product(range(1, 5), repeat=4))
    assert all(meaning.count(0) == 1 for meaning in egg["ood"])


@pytest.mark.parametrize("split", ["random", "egg"])
def test_unlisted_grid_has_disjoint_splits(split):
    game = create_game(attributes=6, values=10, split=split)
    assert game.splits["train"] is None
    samples = [to_row_set(game.sample(name, 20_000)) for name in game.splits if name != "all"]
    assert sum(map(len, samples)) == len(set().union(*samples)) > 50_000
    assert game.is_in_split("test", game.sample("all", 50_000)).float().mean() == pytest.approx(
        game.get_split_size("test") / 1e6, rel=0.1
    )


@pytest.mark.slow
def test_ten_properties_of_ten_types_train_and_evaluate():
    run = emergent.run(
        GRAPHS,
        {
            "game": {"attributes": 10, "values": 10},
            "evaluation.splits": ["test"],
            "metrics.topsim.shuffles": 0,
        },
    )
    assert run.value("symbols", "test", "rounds") >= 50_000
    assert run.value("symbols", "test", "ceiling") == pytest.approx(4 * (1 - 0.75**3) / 3)


def test_rounds_are_split_60_20_20():
    def collect_rounds(split):
        targets, distractors = sample_rounds(split, 6000, attributes=2, distractors=2)
        return {(tuple(target.tolist()), frozenset(to_row_set(row))) for target, row in zip(targets, distractors)}

    splits = [collect_rounds(split) for split in ("train", "validation", "test")]
    assert sum(map(len, splits)) == len(set().union(*splits))
    assert [len(rounds) / (16 * 105) for rounds in splits] == pytest.approx([0.6, 0.2, 0.2], abs=0.04)


@pytest.mark.parametrize("values", [4, 8])
def test_distractors_are_uniform(values):
    _, distractors = sample_rounds("all", 5000, values=values, distractors=9)
    _, counts = distractors.flatten(0, 1).unique(dim=0, return_counts=True)
    assert len(counts) == values**3
    assert counts.float().var() / counts.float().mean() == pytest.approx(1, abs=0.45)  # As for Poisson counts.


@pytest.mark.parametrize("settings", [{}, {"differ": 1}, {"differ": 2}, {"differ": 3, "attributes": 6, "values": 10}])
def test_training_never_sees_a_held_out_object(settings):
    targets, distractors = sample_rounds("train", split="random", **settings)
    game = create_game("graph", split="random", **settings)
    assert not game.is_in_split("test", distractors).any()
    assert not game.is_in_split("validation", distractors).any()
    if settings:
        assert ((distractors != targets[:, None]).sum(-1) == settings["differ"]).all()


@pytest.mark.parametrize(
    "settings",
    [{"distractors": 64}, {"distractors": 12, "split": "random"}, {"distractors": 10, "differ": 1}],
)
def test_too_many_distractors_are_rejected(settings):
    with pytest.raises(ConfigError) as raised:
        create_game("graph", **settings)
    assert raised.value.full_key == "distractors"


@pytest.mark.parametrize(
    ("meaning_count", "distractor_count", "message_count"), [(5, 2, 2), (6, 1, 4), (6, 4, 3), (5, 4, 1)]
)
def test_ceiling_matches_exhaustive_search_over_codes(meaning_count, distractor_count, message_count):
    def compute_accuracy(code):
        candidate_sets = list(itertools.combinations(code, distractor_count + 1))
        return (
            sum(1 / candidates.count(target) for candidates in candidate_sets for target in candidates)
            / len(candidate_sets)
            / (distractor_count + 1)
        )

    best = max(map(compute_accuracy, itertools.combinations_with_replacement(range(message_count), meaning_count)))
    assert compute_ceiling(meaning_count, distractor_count, message_count) == pytest.approx(best)


def test_listener_with_tied_logits_scores_chance():
    untrained = build_scene(GRAPHS, ["game.distractors=4"])
    untrained.agents["listener"].listener.encoder.output.weight.data.zero_()
    assert Trial(untrained, "test").accuracy()["accuracy"] == pytest.approx(0.2, abs=0.007)


def test_star_features_match_paper():
    graphs = create_game("graph").show(torch.tensor([[0, 0, 0], [3, 0, 2]]))
    assert graphs.x[4:].tolist() == [
        [0] * 7,
        [1, 0, 0, 0, 0, 0, 1],
        [0, 1, 0, 1, 0, 0, 0],
        [0, 0, 1, 0, 0, 1, 0],
    ]
    assert {tuple(edge) for edge in graphs.edge_index.t().tolist() if min(edge) > 3} == {
        edge for leaf in (5, 6, 7) for edge in [(4, leaf), (leaf, 4)]
    }
    assert graphs.bag[1].nonzero().flatten().tolist() == [3, 4, 10]


def test_gcn_matches_paper_equation():
    scene = build_scene(GRAPHS)
    encoder, graphs = scene.agents["speaker"].speaker.encoder, scene.game.show(torch.tensor([[3, 0, 2]]))
    adjacency, nodes = torch.eye(4).index_put(tuple(graphs.edge_index), torch.tensor(1.0)), graphs.x
    scale = adjacency.sum(1).rsqrt().diag()
    for layer in encoder.layers:
        nodes = (scale @ adjacency @ scale @ nodes @ layer.lin.weight.t() + layer.bias).relu()
    torch.testing.assert_close(encoder(graphs)[0], encoder.output(nodes.mean(0)))


@pytest.mark.parametrize("pooling", ["mean", "sum", "max"])
def test_dense_gcn_matches_torch_geometric(pooling):
    game = create_game("graph", depth=2)
    encoder = emergent.create("encoder", {"type": "graphs", "pooling": pooling}, Setup(input=game.sees, width=8))
    graphs = game.show(game.sample("all", 20))
    dense_output = encoder(graphs)
    del graphs.shared_adjacency
    torch.testing.assert_close(dense_output, encoder(graphs))


@pytest.mark.parametrize(("layer", "pooling"), [("gcn", "mean"), ("sage", "sum"), ("gat", "max"), ("gin", "mean")])
def test_graph_encoders_distinguish_arrangements_unlike_bag(layer, pooling):
    game = create_game("graph", depth=2, parts=3, values=3, attributes=2, arrangements=True)
    graphs = game.show(game.splits["all"])
    setup = Setup(input=game.sees, width=32)
    encoder = emergent.create("encoder", {"type": "graphs", "layer": layer, "pooling": pooling}, setup)
    assert torch.pdist(encoder(graphs)).min() > 1e-4
    torch.testing.assert_close(encoder(graphs)[5], encoder(game.show(game.splits["all"][5:6]))[0])
    assert torch.pdist(emergent.create("encoder", "bag", setup)(graphs)).max() < 1e-6
