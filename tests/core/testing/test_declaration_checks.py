"""`check_plugin` accepts true declarations and rejects false ones."""

from functools import cached_property
from typing import Annotated

import numpy as np
import pytest
import torch
from pack_cases import build_stages
from pydantic import Field
from tiny import SYMBOLS
from torch import nn

import emergent
from emergent import PluginError, check_plugin
from emergent.vectorization.compatibility import find_difference


class GainConfig(emergent.AgentConfig):
    gain: Annotated[float, emergent.PerRun] = Field(1.0, ge=1)


class Linear(emergent.Listener):
    config: GainConfig
    takes = "symbols"

    def build(self):
        self.linear = nn.Linear(self.input.size, self.config.hidden)

    def hear(self, signal):
        return self.transform(self.linear(signal.data.sum(1)))


class RunningMean(Linear):
    persistent = True

    def build(self):
        super().build()
        self.mean = nn.Buffer(torch.zeros(self.config.hidden), persistent=self.persistent)

    def transform(self, state):
        if self.training:
            self.mean = 0.5 * self.mean + 0.5 * state.detach().mean(0)
        return (state - self.mean) * self.config.gain * self.at([1.0, 2.0])


class NonPersistentMean(RunningMean):
    persistent = False


class LateDropout(Linear):
    def transform(self, state):
        return nn.functional.dropout(state, float(self.at([0.0, 0.0, 0.3])), self.training)


class LateAttribute(Linear):
    is_saturated = False

    def transform(self, state):
        if self.training and self.at([0.0, 1.0]) > 0.5:
            self.is_saturated = True
        return state.tanh() if self.is_saturated else state


class LateNumpyNoise(Linear):
    def transform(self, state):
        return (
            state + self.training * self.at([0.0, 0.0, 1.0]) * torch.from_numpy(np.random.randn(*state.shape)).float()
        )


class NoiseAtMidpoint(Linear):
    def transform(self, state):
        return state + self.training * self.at([0.0, 1.0, 0.0]) * np.random.randn()


class GradientHook(Linear):
    def build(self):
        super().build()
        self.linear.weight.register_hook(lambda gradient: gradient * (torch.arange(gradient.shape[1]) < 2))

    def transform(self, state):
        return state


class SeedDependentFloat(Linear):
    def build(self):
        super().build()
        self.offset = torch.randn(()).item()

    def transform(self, state):
        return state + self.offset


class CopiesPerRunSetting(Linear):
    def build(self):
        super().build()
        self.gain = self.config.gain

    def transform(self, state):
        return state * self.gain


class ZeroGainConfig(GainConfig):
    gain: Annotated[float, emergent.PerRun] = 0.0


class CopiesSettingWithZeroDefault(CopiesPerRunSetting):
    config: ZeroGainConfig

    def transform(self, state):
        return state * (1 + self.gain)


class FlagReadInEvaluation(Linear):
    is_trained = False

    def transform(self, state):
        self.is_trained |= self.training
        return state if self.is_trained else 2 * state


class CachesSettingInEvaluation(Linear):
    @cached_property
    def gain(self):
        return float(self.config.gain)

    def transform(self, state):
        return state if self.training else state * self.gain


def add_declaration(base, name="packable"):
    return type(base.__name__, (base,), {name: True})


def test_true_packable_declaration_passes():
    assert check_plugin("listener", add_declaration(RunningMean), experiment=SYMBOLS)[-1] == "packable"


def test_undeclared_plugin_is_not_tested_in_a_pack():
    assert check_plugin("listener", LateDropout, experiment=SYMBOLS)[-1] == "checkpoint"


@pytest.mark.parametrize(
    ("base", "pattern"),
    [
        (NonPersistentMean, "checkpoint: "),
        (LateDropout, r"packable: at the start.*line \d+, in transform\(\)"),
        (LateAttribute, r"packable: at the start.*line \d+, in transform\(\)"),
        (LateNumpyNoise, "packable: at the end of a stage, .* differs"),
        (NoiseAtMidpoint, "packable: at the middle of a stage, .* differs"),
        (GradientHook, "packable: at the start of a stage, 'listener.optimizer.* differs"),
        (SeedDependentFloat, "packable: at the start of a stage, .* differs"),
        (CopiesPerRunSetting, "packable: at the start of a stage, .* differs"),
        (CopiesSettingWithZeroDefault, "packable: at the start of a stage, .* differs"),
        (FlagReadInEvaluation, "packable: after training, .* differs"),
        (CachesSettingInEvaluation, "packable: in evaluation"),
    ],
)
def test_false_packable_declaration_fails(base, pattern):
    with pytest.raises(PluginError, match=pattern):
        check_plugin("listener", add_declaration(base), experiment=SYMBOLS)


class RandomSplits(emergent.Game):
    def build(self):
        self.attributes = {"value": list("abcdefghijkl")}
        meanings = torch.randperm(12)[:, None]
        self.splits = {"train": meanings[:8], "test": meanings[8:]}


class SharedRandomPermutation(emergent.Channel):
    def build(self):
        self.permutation = self.setup.shared("permutation", lambda: torch.randperm(self.input.size))

    def forward(self, signal):
        return signal.with_data(signal.data[..., self.permutation])


@pytest.mark.parametrize(("kind", "base"), [("game", RandomSplits), ("channel", SharedRandomPermutation)])
def test_false_shareable_declaration_fails(kind, base):
    with pytest.raises(PluginError, match=r"^shareable: "):
        check_plugin(kind, add_declaration(base, "shareable"))


def test_packable_game_with_seed_dependent_splits_passes_and_is_not_packed():
    game = add_declaration(RandomSplits)
    assert "packable" in check_plugin("game", game)
    assert "splits" in find_difference(build_stages(SYMBOLS, [{"game": {"type": game}}] * 2))


class ScalesParameters(emergent.Plugin):
    passive = True

    @emergent.hook
    def on_step(self, stage):
        for parameter in stage.scene.agents["listener"].parameters():
            parameter.detach().mul_(0.5)


def test_false_passive_declaration_fails():
    with pytest.raises(PluginError, match=r"^passive: "):
        check_plugin("hook", ScalesParameters)
