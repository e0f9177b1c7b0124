"""Rounds with several speakers and turns."""

import torch
from tiny import QUICK

import emergent
from emergent import Role, Spec


class Relay(emergent.Game):
    """The middle agent never sees the meaning: it must pass on what it heard."""

    def build(self):
        self.attributes = {"value": list("abc")}
        self.splits = {"train": torch.arange(3)[:, None]}

    @property
    def roles(self):
        spec = Spec(kind="attributes", values=(3,))
        return {
            "first": Role(sees=spec),
            "middle": Role(sees=spec, hears="first"),
            "last": Role(hears="middle", answers=spec),
        }

    def play(self, play, meanings, split):
        play.say("first", "middle", meanings)
        play.say("middle", "last", torch.zeros_like(meanings))
        return play.answer("last", target=meanings).correct[:, 0].float()


def test_speaker_relays_the_message_that_its_agent_heard():
    experiment = QUICK | {
        "game": {"type": Relay},
        "speaker": {"hidden": 16, "max_length": 1, "vocabulary": 8, "fixed_length": True},
        "listener": {"hidden": 16},
        "optimizer": {"type": "gumbel", "learning_rate": 0.003, "information_bonus": 1.0},
        "agents": {"last": {"optimizer": {"learning_rate": 0.01}}},
    }
    run = emergent.run(experiment, {"steps": 300, "batch_size": 64, "checkpoint_every": 999, "validate_every": 999})
    assert run.value("symbols") == 1
