"""Loading and sharing of frozen pretrained networks."""

import gc
import weakref
from pathlib import Path

import torch
from tiny import SYMBOLS, build_plan
from torch import nn

import emergent

LOAD_CALLS = []


def load_wide_layer():
    LOAD_CALLS.append(1)
    return nn.Linear(2, 100_000)


class WideEncoder(emergent.Encoder):
    def build(self):
        self.network = emergent.pretrained(self, "a wide layer", load_wide_layer)
        self.linear = nn.Linear(10, self.setup.width)

    def forward(self, meanings):
        return self.linear(self.network(meanings.float())[:, :10])


def test_pretrained_network_is_loaded_once_and_not_checkpointed():
    runs = [emergent.run(SYMBOLS, {"speaker.encoder.type": WideEncoder}, seed=seed) for seed in range(2)]
    assert runs[1].evaluate().value("symbols") == runs[1].value("symbols")
    assert len(LOAD_CALLS) == 1
    assert Path(runs[0].path, "checkpoints/train.pt").stat().st_size < 400_000
    assert "the weights of a wide layer" in runs[0].info["provenance"]


class FileEncoder(emergent.Encoder):
    def build(self):
        self.network = emergent.pretrained(self, "net", lambda: torch.load(self.setup.data("net"), weights_only=False))
        self.linear = nn.Linear(3, self.setup.width)

    def forward(self, meanings):
        return self.linear(self.network(meanings.float()))


def test_pretrained_network_is_reloaded_when_its_data_file_changes():
    for file_name in ("a.pt", "b.pt", "b.pt"):
        expected = nn.Linear(2, 3)
        torch.save(expected, file_name)
        for _ in range(2):
            scene = build_plan(SYMBOLS, {"speaker.encoder.type": FileEncoder, "data.net": file_name}).stages[0].scene
            assert scene.agents["speaker"].speaker.encoder.network.network.weight.equal(expected.weight)


class PReLUConfig(emergent.Config):
    gain: float = 1.0
    file: str = ""


class PReLUStage(emergent.Channel):
    config: PReLUConfig

    def build(self):
        self.network = emergent.pretrained(self, "prelu", self.load_network, self.config.file or None)

    def load_network(self):
        return torch.load(self.config.file, weights_only=False) if self.config.file else nn.PReLU(init=self.config.gain)


def create_network(**settings):
    return emergent.create("channel", {"type": PReLUStage, **settings}).network


def test_only_latest_network_outlives_its_owners():
    networks = [create_network(gain=gain) for gain in (1, 2, 3)]
    assert [network(-torch.ones(1)).item() for network in networks] == [-1, -2, -3]
    assert create_network(gain=3) is networks[2]
    references = list(map(weakref.ref, networks))
    del networks
    gc.collect()
    assert [reference() is not None for reference in references] == [False, False, True]


def test_owners_with_same_source_share_network_until_it_changes():
    for slope in (2.0, 3.0):
        torch.save(nn.PReLU(init=slope), "net.pt")
        first, second = (create_network(file="net.pt", gain=gain) for gain in (1, 2))
        assert first is second
        assert first(-torch.ones(1)).item() == -slope
