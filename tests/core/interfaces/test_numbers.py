"""Numeric answers with units, continuous messages, and speakers with a separate reward."""

import pytest
import torch
from guide import Clock, Hurry
from tiny import QUICK

import emergent
from emergent import IncompatibleComponentsError, Role, Spec

SMALL = QUICK | {"speaker": {"type": "linear", "hidden": 16}, "listener": {"type": "linear", "hidden": 16}}
NOON = 1.7e9


class Timestamps(Clock):
    """The targets are timestamps that float32 cannot distinguish."""

    @property
    def roles(self):
        seconds = Spec(kind="numbers", size=1, centre=(NOON + 6,), spread=(3.5,))
        return super().roles | {"listener": Role(hears="speaker", answers=seconds)}

    def play(self, play, meanings, split):
        play.say("speaker", "listener", meanings)
        time = NOON + meanings[:, 0].double()
        return ((play.answer("listener", target=time).choice[:, 0] - time).abs() < 1).float()


def test_restored_listener_answers_in_game_units():
    overrides = {"steps": 200, "validate_every": 200, "checkpoint_every": 200, "batch_size": 64}
    overrides["optimizer"] = {"type": "gumbel", "learning_rate": 0.01}
    overrides["agents.listener.optimizer.learning_rate"] = 0.02
    run = emergent.run(SMALL | {"game": {"type": Timestamps}}, overrides)
    meanings = torch.tensor([[0, 0], [11, 0]])
    early, late = run.agent("listener").listen(run.agent("speaker").speak(meanings))
    assert early[0] - NOON == pytest.approx(0, abs=2)
    assert late[0] - NOON == pytest.approx(11, abs=2)


def test_continuous_messages_do_not_bound_choice_accuracy():
    game = emergent.create("game", {"type": "attributes", "distractors": 4})
    assert game.facts("all", Spec(kind="tracks", size=5, length=1, fixed_length=True))["ceiling"] == 1
    assert game.facts("all", Spec(kind="symbols", size=1, length=1, fixed_length=True))["ceiling"] == pytest.approx(0.2)


def test_gumbel_is_rejected_for_speaker_with_separate_reward():
    with pytest.raises(IncompatibleComponentsError, match="'gumbel'") as raised:
        emergent.check(SMALL | {"game": {"type": Hurry}, "optimizer": {"type": "gumbel"}})
    assert raised.value.full_key == "optimizer.type"
