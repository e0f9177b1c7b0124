"""The navigation game, compared with a simulation on the map's text and with NetworkX."""

import networkx as nx
import pandas as pd
import pytest
import torch
from tiny import QUICK

import emergent
from emergent import ConfigError, ResourceLimitError
from emergent_builtins.games.navigation import FOUR_ROOMS
from emergent_builtins.report.run.episodes import replay_episodes

SMALL_MAP = "..#.\n.##.\n...."
OFFSETS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
SHORT = {"threads": 1, "batch_size": 128, "evaluation.standard_error": 0.01, "evaluation.splits": ["all"]}


def list_floor_squares(map_text):
    return [(y, x) for y, row in enumerate(map_text.split()) for x, square in enumerate(row) if square == "."]


def create_navigation_game(**settings):
    return emergent.create("game", {"type": "navigation", **settings})


@pytest.mark.parametrize("map_text", [SMALL_MAP, FOUR_ROOMS])
def test_distances_views_and_ceilings_match_map(map_text):
    squares, game = list_floor_squares(map_text), create_navigation_game(map=map_text, sight=1, moves=3)
    lengths = dict(nx.all_pairs_shortest_path_length(nx.grid_2d_graph(9, 9).subgraph(squares)))
    assert game.maze.distances.tolist() == [[lengths[a][b] for b in squares] for a in squares]
    window = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)]
    assert game.maze.views.tolist() == [[(y + dy, x + dx) not in squares for dy, dx in window] for y, x in squares]
    is_reachable = [lengths[a][b] <= 3 for a in squares for b in squares if a != b]
    expected = {"ceiling": sum(is_reachable) / len(is_reachable), "muted_ceiling": 3 / (len(squares) - 1)}
    assert game.facts("all", None) == pytest.approx(expected)


def test_episode_ends_at_goal_with_documented_reward():
    run = emergent.run(
        QUICK | {"extends": "frontier/navigation"}, {"game.map": SMALL_MAP, "game.shaping": 0.5, "steps": 40}
    )
    scene, squares = run.scene("symbols"), list_floor_squares(SMALL_MAP)
    graph = nx.grid_2d_graph(3, 4).subgraph(squares)
    episodes = replay_episodes(scene)["episodes"]
    trial = emergent.Trial.of_everything(scene)
    trial.restart()
    (rounds,) = trial.play(trial.meanings)
    assert {episode["arrived"] for episode in episodes} == {False, True}
    for row, episode in enumerate(episodes):
        goal, path = tuple(episode["goal"]), [tuple(episode["path"][0])]
        for move in episode["moves"]:
            assert path[-1] != goal
            destination = (path[-1][0] + OFFSETS[move][0], path[-1][1] + OFFSETS[move][1])
            path.append(destination if destination in squares else path[-1])
        assert list(map(list, path)) == episode["path"]
        arrived, moves = path[-1] == goal, len(path) - 1
        assert arrived == episode["arrived"] == rounds.score[row]
        assert arrived or moves == nx.diameter(graph) + 2
        initial_distance, final_distance = (
            nx.shortest_path_length(graph, square, goal) for square in (path[0], path[-1])
        )
        metrics = {name: float(values[row]) for name, values in rounds.figures.items()}
        reward = arrived + 0.5 * (initial_distance - final_distance) - 0.03 * moves
        expected = {"reward_listener": reward, "moves": moves, "path_efficiency": arrived * initial_distance / moves}
        assert metrics == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "optimizer", [{}, {"optimizer.type": "dqn", "optimizer.learning_rate": [0.005, 0.001]}], ids=["reinforce", "dqn"]
)
def test_informed_listener_outperforms_muted_control(optimizer):
    small = {"game.map": "...\n...\n...", "game.moves": 4, "steps": 300, "conditions.muted.game.muted": True}
    run = emergent.run("frontier/navigation", SHORT | small | optimizer | {"conditions.symbols": {}})
    assert run.value("symbols", "all") > 0.9
    assert run.value("muted", "all") < run.value("muted", "all", "muted_ceiling") + 0.03
    assert run.value("muted", "all", "distinct_messages") == 1


def test_recurrent_listener_trains_over_speech_and_exports_moves():
    changes = {"game.map": SMALL_MAP, "game.remembers": True, "hooks.rounds": True, "listener.type": "e2e"}
    changes |= {"listener.hidden": 8, "channel.order": ["vowels", "source_filter", "mel"]}
    run = emergent.run(QUICK | {"extends": "frontier/navigation"}, changes | {"steps": 2})
    rounds = pd.read_csv(next((run.path / "rounds").glob("*.csv")))
    assert rounds.actions_listener.str.split().map(len).tolist() == rounds.moves.tolist()


def test_map_accepts_indentation_and_any_line_ending():
    game = create_navigation_game(map="\r\n  ..#. \r\n  .##.\r\n\t....\r\n  ")
    assert torch.equal(game.splits["all"], torch.tensor(list_floor_squares(SMALL_MAP)))


@pytest.mark.parametrize(
    ("map_text", "error_type", "token"),
    [
        (".#.", ConfigError, "row 1, column 3"),
        ("..\n.", ConfigError, "row 2"),
        (".G.", ConfigError, "row 1.*'G'"),
        ("#.#", ConfigError, "got 1"),
        ("", ConfigError, "got 0"),
        ("." * 2501, ResourceLimitError, "2,500"),
    ],
    ids=range(6),
)
def test_invalid_map_is_rejected(map_text, error_type, token):
    with pytest.raises(error_type, match=token) as raised:
        create_navigation_game(map=map_text)
    assert raised.value.full_key == "map"
