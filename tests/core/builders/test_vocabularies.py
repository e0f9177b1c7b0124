"""Symbols are matched by name when agents from two runs are paired."""

import pytest
import torch
from tiny import SYMBOLS

import emergent
from emergent.base.errors import IncompatibleComponentsError

EXPERIMENT = SYMBOLS | {
    "steps": 40,
    "validate_every": 40,
    "checkpoint_every": 40,
    "game": {"attributes": 1, "values": 3, "split": "all"},
    "speaker": {"type": "linear", "hidden": 16, "max_length": 1, "fixed_length": True},
    "listener": {"type": "linear", "hidden": 16},
    "optimizer": {"type": "gumbel", "learning_rate": 0.03},
    "agents": {"listener": {"optimizer": {"learning_rate": 0.03}}},
}


class Gain(emergent.Channel):
    def build(self):
        self.gain = torch.nn.Parameter(torch.ones(self.input.size))

    def forward(self, signal):
        return signal.with_data(signal.data * self.gain)


def train_with_vocabulary(vocabulary, overrides=None):
    return emergent.run(EXPERIMENT, {"speaker.vocabulary": list(vocabulary)} | (overrides or {}), out=vocabulary)


def test_evaluate_and_load_agree_with_listen():
    first, second = (
        train_with_vocabulary("abc"),
        train_with_vocabulary("bca"),
    )  # One seed, so both have the same language by index.
    meanings = first.game.splits["train"]
    answers = second.agent("listener").listen(first.agent("speaker").speak(meanings.tolist()))
    expected = (torch.tensor(answers) == meanings).float().mean().item()
    assert expected < first.value("symbols")
    assert first.evaluate({"agents.listener.load": "bca"}).value("symbols") == pytest.approx(expected)
    assert second.evaluate({"agents.speaker.load": "abc"}).value("symbols") == pytest.approx(expected)
    channel = {"channel.order": ["symbol_noise"], "channel.symbol_noise.substitute": 0}
    assert first.evaluate({"agents.listener.load": "bca"} | channel).value("channel") == pytest.approx(expected)
    paired = emergent.run(EXPERIMENT, {"steps": 0, "agents.speaker.load": "abc", "agents.listener.load": "bca"})
    assert paired.value("symbols") == pytest.approx(expected)


def test_unknown_symbol_name_is_an_error():
    first = train_with_vocabulary("abc", {"steps": 0})
    train_with_vocabulary("abx", {"steps": 0})
    with pytest.raises(IncompatibleComponentsError, match="'c'") as raised:
        first.evaluate({"agents.listener.load": "abx"})
    assert raised.value.full_key == "agents.listener.load"
    with pytest.raises(IncompatibleComponentsError, match="'c'") as raised:
        emergent.check(EXPERIMENT, {"speaker.vocabulary": list("abc"), "agents.listener.load": "abx"})
    assert raised.value.full_key == "agents.listener.load"


def test_channel_weights_for_another_symbol_order_are_an_error():
    first = train_with_vocabulary("abc", {"steps": 1, "channel": {"order": ["gain"], "gain": {"type": Gain}}})
    train_with_vocabulary("cba", {"steps": 0})
    with pytest.raises(IncompatibleComponentsError, match=r"channel\.gain") as raised:
        first.evaluate({"agents.speaker.load": "cba"})
    assert raised.value.full_key == "agents.speaker.load"
