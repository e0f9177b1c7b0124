"""The rules of the switch riddle."""

import pytest
import torch
from team_cases import build_team_scene, play_episodes

import emergent


@pytest.mark.parametrize(("agent_count", "expected"), [(3, 0.7407), (4, 0.7806)])
def test_oracle_return_matches_the_published_value(agent_count, expected):
    game = emergent.create("game", {"type": "switch_riddle", "agent_count": agent_count})
    assert game.oracle_return == pytest.approx(expected, abs=5e-5)


def test_episodes_follow_the_rules():
    scene = build_team_scene({"game": {"type": "switch_riddle"}})
    with torch.no_grad():  # Make announcements rare enough for all three outcomes to occur.
        scene.agents["prisoner"].listener.head.layers[0].bias[0] += 1.5
    rounds = play_episodes(scene, 100)
    team, returns = rounds.team, []
    for episode in range(100):
        visitors, outcome = [], 0
        for day in range(6):
            observations = torch.stack(team.observations[day])[:, episode]
            (visitor,) = (observations[:, 0] > 0).nonzero()[0].tolist()
            assert (observations[:, 1] > 0).tolist() == [member in visitors for member in range(3)]
            assert team.active[episode, day].nonzero().flatten().tolist() == ([] if outcome else [visitor])
            if day:
                assert team.links[day][episode].nonzero().tolist() == ([] if outcome else [[visitor, visitors[-1]]])
            visitors.append(visitor)
            if not outcome and team.actions[episode, day, visitor]:
                outcome = 1 if len(set(visitors)) == 3 else -1
        returns.append(outcome)
        regret = (len(set(visitors)) == 3) - outcome
        assert rounds.figures["oracle_share"][episode] == pytest.approx(1 - regret / (540 / 729), abs=1e-5)
    assert set(returns) == {-1, 0, 1}
    assert rounds.figures["return"].tolist() == returns
