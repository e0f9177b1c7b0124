"""The game in which the listener has side information."""

import pytest
import torch
from tiny import SYMBOLS, build_scene

import emergent
from emergent import ConfigError, ResourceLimitError

GAME = {"type": "side_view", "attributes": 3, "values": 4, "seen": 2}


def test_listener_observes_only_leading_attributes():
    meanings = torch.tensor([[0, 1, 2], [3, 2, 1]])
    rounds = build_scene(SYMBOLS | {"game": GAME}).play(meanings)
    assert rounds.turns[0].meanings.tolist() == rounds.answers[0].target.tolist() == [[0, 1, 2], [3, 2, 1]]
    assert rounds.answers[0].sees.tolist() == [[0, 1], [3, 2]]
    assert build_scene(SYMBOLS | {"game": GAME | {"seen": 0}}).play(meanings).answers[0].sees is None


def test_listener_without_informative_messages_reaches_chance():
    constant_speaker = {"type": "linear", "vocabulary": 1, "max_length": 1, "fixed_length": True}
    changes = {
        "speaker": constant_speaker,
        "optimizer.type": "reinforce",
        "agents.listener.optimizer.learning_rate": 0.05,
    }
    run = emergent.run(SYMBOLS | {"game": GAME}, changes | {"steps": 60, "validate_every": 60, "checkpoint_every": 60})
    assert run.value("symbols", "all", "chance") == 0.75
    assert run.value("symbols", "all", "accuracy") == pytest.approx(0.75)
    assert run.value("symbols", "all", "needed_bits") == 2


@pytest.mark.parametrize(
    ("key", "value", "error_type"), [("seen", 4, ConfigError), ("attributes", 99, ResourceLimitError)]
)
def test_invalid_settings_are_rejected(key, value, error_type):
    with pytest.raises(error_type) as raised:
        emergent.create("game", GAME | {key: value})
    assert raised.value.full_key == key
