"""Calling a speaker directly."""

import pytest
from tiny import SYMBOLS, build_plan

from emergent import Observation, ResourceLimitError, UserError


@pytest.mark.parametrize("speaker_type", ["gru", "dictionary"])  # The second overrides forward().
def test_speaker_rejects_tensor_and_suggests_observation_of(speaker_type):
    scene = build_plan(SYMBOLS, {"speaker.type": speaker_type}).stages[0].scene
    agent, meanings = scene.agents["speaker"], scene.game.splits["train"]
    with pytest.raises(UserError, match=r"Observation\.of"):
        agent.speaker(meanings)
    with pytest.raises(UserError, match=r"Observation\.of"):
        agent.speaker(observation=meanings)
    assert agent.speaker(Observation.of(meanings, scene.game.show)).symbols() == agent.say(meanings).symbols()


def test_speaker_rejects_message_with_too_many_elements():
    with pytest.raises(ResourceLimitError, match="50,257") as raised:
        build_plan(SYMBOLS, {"speaker.max_length": 20, "speaker.vocabulary": 50_257})
    assert raised.value.full_key == "speaker.max_length"
