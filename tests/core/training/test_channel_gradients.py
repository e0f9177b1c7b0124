"""Every trainable parameter of a channel stage must get a gradient."""

import pytest
import torch
from tiny import SYMBOLS

import emergent


class Scaled(emergent.Channel):
    def build(self):
        self.gain = torch.nn.Parameter(torch.ones(()))
        self.offset = torch.nn.Parameter(torch.zeros(()))

    def forward(self, signal):
        return signal.with_data(signal.data * self.gain + self.offset.detach())


class Frozen(Scaled):
    def build(self):
        super().build()
        self.offset.requires_grad_(False)


class LateOffset(Scaled):
    def forward(self, signal):
        return signal.with_data(signal.data * self.gain + (self.offset if self.at([0, 1]) > 0.5 else 0))


def check_channel(stage_type):
    return emergent.check(SYMBOLS | {"channel": {"order": ["scale"], "scale": {"type": stage_type}}})


def test_parameter_without_gradient_is_an_error():
    with pytest.raises(emergent.PluginError, match="'offset'") as raised:
        check_channel(Scaled)
    assert raised.value.full_key == "channel.scale"


@pytest.mark.parametrize("stage_type", [Frozen, LateOffset])
def test_frozen_or_scheduled_parameter_is_accepted(stage_type):
    assert "scale" in str(check_channel(stage_type))
