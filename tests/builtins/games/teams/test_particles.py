"""The `particles` game, step by step against mpe2."""

import numpy as np
import pytest
from mpe2 import simple_reference_v3, simple_speaker_listener_v4
from team_cases import build_team_scene, play_episodes

EPISODE_COUNT = 4


@pytest.mark.parametrize("scenario", ["speaker_listener", "reference"])
def test_observations_and_rewards_match_mpe2(scenario):
    scene = build_team_scene({"game.scenario": scenario, "game.steps": 25})
    rounds, is_reference = play_episodes(scene, EPISODE_COUNT), scenario == "reference"
    scene.seed(0)
    scene.game.sample("train", EPISODE_COUNT)
    start, team = scene.game.sample_world(EPISODE_COUNT), rounds.team
    assert team.actions[..., 1].unique().tolist() == [0, 1, 2, 3, 4]
    for episode, goals in enumerate(rounds.meanings.tolist()):
        environment = (simple_reference_v3 if is_reference else simple_speaker_listener_v4).parallel_env()
        environment.reset(seed=0)
        world, names = environment.unwrapped.world, list(environment.agents)
        movers = world.agents if is_reference else world.agents[1:]
        for entity, position in zip(movers + world.landmarks, [*start.positions[episode], *start.landmarks[episode]]):
            entity.state.p_pos = position.double().numpy()
        for agent, goal in zip(world.agents, reversed(goals)):
            agent.goal_b = world.landmarks[goal]
        for step in range(25):
            for name, observation in zip(names, team.observations[step]):
                expected, actual = environment.unwrapped.observe(name), observation[episode].numpy()
                if name != "listener_0":  # mpe2 shows the goal's colour, after the view.
                    assert actual[:3].argmax() == (expected[8:11] if is_reference else expected).argmax()
                if name != "speaker_0":
                    np.testing.assert_allclose(actual[-8:], expected[:8], atol=1e-5)
            _, rewards, *_ = environment.step(dict(zip(names, team.actions[episode, step].tolist())))
            np.testing.assert_allclose(team.rewards[episode, step], [rewards[name] for name in names], atol=1e-4)
        assert not environment.agents
