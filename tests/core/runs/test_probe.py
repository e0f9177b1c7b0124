"""The probe batch detects what a source hash cannot: state outside state_dict, and inputs from outside."""

import os
from pathlib import Path

import pytest
import torch
from tiny import GRAPHS, SYMBOLS, InterruptAt, assert_same_run
from torch import nn

import emergent
from emergent import Run
from emergent.config.loader import Experiment
from emergent.runs.active_run import ActiveRun
from emergent.runs.directory import CURRENT_FORMAT, OutputDirectory
from emergent.runs.preparation import PreparedRun
from emergent.runs.prober import Prober
from emergent.runs.probes.component import ProbeError
from emergent.runs.probes.traces import Trace, find_mismatch
from emergent.runs.stage_loop import execute_runs
from emergent.training.hardware import configure_torch
from emergent_builtins.encoders.bag import BagEncoder
from emergent_builtins.games.attributes import AttributeGame
from emergent_builtins.optimizers.reinforce import Reinforce

SMALL = SYMBOLS | {"steps": 4, "evaluation": SYMBOLS["evaluation"] | {"splits": ["train"]}}


def read_gain():
    return float(os.environ["PROBE_GAIN"])


@pytest.fixture(autouse=True)
def set_gain(monkeypatch):
    monkeypatch.setenv("PROBE_GAIN", "1")
    return lambda gain: monkeypatch.setenv("PROBE_GAIN", str(gain))


class GainListener(emergent.Listener):
    def build(self):
        self.linear = nn.Linear(self.input.size * self.input.length, self.config.hidden)

    def hear(self, signal):
        return self.linear(signal.data.flatten(1)) * read_gain()


class PackableGainListener(GainListener):
    packable = True


class CountingListener(GainListener):
    call_count = 0

    def hear(self, signal):
        self.call_count += self.training
        return super().hear(signal) * min(1, self.call_count / 3)


class TrainingOnlyCounter(CountingListener):
    def hear(self, signal):
        return super().hear(signal) if self.training else GainListener.hear(self, signal)


class GainChannel(emergent.Channel):
    def forward(self, signal):
        return signal.with_data(signal.data * read_gain())


class TrainingGainChannel(GainChannel):
    def forward(self, signal):
        return super().forward(signal) if self.training else signal


class EarlyGainChannel(emergent.Channel):
    def forward(self, signal):
        return signal.with_data(signal.data * self.at([read_gain(), 1.0, 1.0]))


class LateGainChannel(emergent.Channel):
    def forward(self, signal):
        return signal.with_data(signal.data * self.at([1.0, 1.0, read_gain()])) if self.training else signal


class FileSplitGame(emergent.Game):
    def build(self):
        self.attributes = {name: list("abcdefghijklmnop") for name in ("first", "second")}
        meanings = torch.cartesian_prod(torch.arange(16), torch.arange(16))
        self.splits = {split: meanings[torch.load(f"{split}.pt")] for split in ("train", "test")}


class HeldOutGainGame(AttributeGame):
    def play(self, play, meanings, split):
        return super().play(play, meanings, split) * (1 if split == "train" else read_gain())


class LearnedChannel(emergent.Channel):
    def build(self):
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, signal):
        return signal.with_data(signal.data * self.scale * read_gain())


class GainGame(AttributeGame):
    def play(self, play, meanings, split):
        return super().play(play, meanings, split) * read_gain()


class GainOptimizer(Reinforce):
    def speaking_loss(self, turn, rounds):
        return super().speaking_loss(turn, rounds) + read_gain()


class GainGraphEncoder(BagEncoder):
    def forward(self, graphs):
        return super().forward(graphs) * read_gain()


def make_channel_overrides(stage_class):
    return {"channel": {"order": ["gain"], "gain": {"type": stage_class}}}


LISTENER = {"listener": {"type": GainListener, "hidden": 16}}
GAIN_OVERRIDES = {
    "GainListener": LISTENER,
    "GainChannel": make_channel_overrides(GainChannel),
    "TrainingGainChannel": make_channel_overrides(TrainingGainChannel),
    "EarlyGainChannel": make_channel_overrides(EarlyGainChannel),
    "LateGainChannel": make_channel_overrides(LateGainChannel),
    "GainGame": {"game": {"type": GainGame, "attributes": 2, "values": 4}},
    "GainOptimizer": {"optimizer.type": GainOptimizer},
}


def test_state_outside_state_dict_fails_the_run_and_keeps_its_results():
    for _ in range(2):
        with pytest.raises(ProbeError, match="CountingListener"):
            emergent.run(SMALL, {"listener.type": CountingListener}, out="run")
        assert Path("run/checkpoints/train.pt").exists()
        assert Run("run").value("symbols") > 0


def test_state_that_only_training_reads_is_no_mismatch():
    runs = [emergent.run(SMALL, {"listener.type": TrainingOnlyCounter}, out="run") for _ in range(2)]
    assert runs[1].evaluate().value("symbols") == runs[0].value("symbols")


@pytest.mark.parametrize("name", GAIN_OVERRIDES)
def test_changed_environment_prevents_reuse_and_names_the_component(name, set_gain):
    emergent.run(SMALL, GAIN_OVERRIDES[name], out="run", share="shared")
    emergent.run(SMALL, GAIN_OVERRIDES[name], out="run")
    set_gain(0.9)
    with pytest.raises(ProbeError, match=f":{name}'"):
        emergent.run(SMALL, GAIN_OVERRIDES[name], out="run")
    with pytest.raises(ProbeError, match=f"'train'.*:{name}'"):
        emergent.run(SMALL, GAIN_OVERRIDES[name], out="other", share="shared")
    assert not Path("other/checkpoints/train.pt").exists()


@pytest.mark.parametrize("split", ["train", "test"])
def test_one_changed_meaning_of_a_split_prevents_reuse(split):
    experiment = SYMBOLS | {"steps": 2, "game": {"type": FileSplitGame}}
    indices = {"train": torch.arange(150), "test": torch.arange(150, 250)}
    for name, values in indices.items():
        torch.save(values, f"{name}.pt")
    for _ in range(2):
        emergent.run(experiment, out="run")
    indices[split][-1] = 255
    torch.save(indices[split], f"{split}.pt")
    with pytest.raises(ProbeError, match="FileSplitGame"):
        emergent.run(experiment, out="run")


def test_changed_score_on_a_held_out_split_prevents_reuse(set_gain):
    experiment = SYMBOLS | {"steps": 2, "game": {"type": HeldOutGainGame, "attributes": 2, "values": 4}}
    emergent.run(experiment, out="run")
    set_gain(float("inf"))
    with pytest.raises(ProbeError, match=r"HeldOutGainGame.*in the split"):
        emergent.run(experiment, out="run")


def test_dry_run_and_probe_make_no_training_call_on_the_trained_instance():
    call_counts = []

    class RecordCallCount:
        passive = True

        @emergent.hook
        def on_step(self, stage):
            call_counts.append(stage.scene.agents["listener"].listener.call_count)

    emergent.run(SMALL, {"listener.type": TrainingOnlyCounter}, hooks=[RecordCallCount()])
    assert call_counts == [1, 2, 3, 4]


def test_channel_stage_of_a_condition_is_probed(set_gain):
    overrides = {"conditions.quiet": make_channel_overrides(GainChannel)}
    emergent.run(SMALL, overrides, out="run")
    set_gain(0.9)
    with pytest.raises(ProbeError, match=r"GainChannel'.*'quiet'"):
        emergent.run(SMALL, overrides, out="run")


def test_shared_stage_is_reused_by_a_run_with_other_conditions():
    for name, rate in (("first", 0.1), ("second", 0.9), ("second", 0.9)):
        condition = {"channel": {"order": ["symbol_noise"], "symbol_noise": {"substitute": rate}}}
        emergent.run(SMALL, {"conditions.noisy": condition}, out=name, share="shared")
    assert len(list(Path("shared/checkpoints").iterdir())) == 1


@pytest.mark.parametrize(
    "use_weights",
    [
        lambda: Run("run", {"listener.type": GainListener}).evaluate(),
        lambda: Run("run", {"listener.type": GainListener}).agent("listener"),
        lambda: emergent.check(SMALL, {"agents.listener": {"load": "run", "listener": {"type": GainListener}}}),
    ],
    ids=["evaluate", "agent", "load"],
)
def test_changed_listener_is_rejected_before_its_weights_are_used(use_weights, set_gain):
    emergent.run(SMALL, LISTENER, out="run")
    use_weights()
    set_gain(-1)
    with pytest.raises(ProbeError, match=r"GainListener.*hear\(\)"):
        use_weights()


def test_changed_learned_channel_stage_is_rejected_in_evaluation(set_gain):
    run = emergent.run(SMALL, make_channel_overrides(LearnedChannel), out="run")
    run.evaluate()
    set_gain(-1)
    with pytest.raises(ProbeError, match="LearnedChannel"):
        run.evaluate()


def test_changed_graph_encoder_is_rejected_in_evaluation(set_gain):
    run = emergent.run(
        GRAPHS | {"steps": 1, "evaluation": SMALL["evaluation"]}, {"speaker.encoder.type": GainGraphEncoder}
    )
    run.agent("speaker")
    set_gain(-1)
    with pytest.raises(ProbeError, match="GainGraphEncoder"):
        run.evaluate()


def test_every_run_of_a_pack_has_a_probe_and_one_plays_the_batch(set_gain):
    overrides, memo = {"listener.type": PackableGainListener}, {}
    experiments = [Experiment.load(SMALL, overrides | {"seed": seed}) for seed in range(2)]
    runs = [
        ActiveRun(
            PreparedRun.from_experiment(experiment, CURRENT_FORMAT, memo=memo), OutputDirectory(Path(f"seed{seed}"))
        )
        for seed, experiment in enumerate(experiments)
    ]
    with configure_torch(), runs[0].open(), runs[1].open():
        execute_runs(runs, None, exact=False)
    assert [(run.error, run.info["pack"], "has_scene_probe" in run.info) for run in runs] == [
        (None, 2, True),
        (None, 2, False),
    ]
    Run("seed1", overrides).agent("listener")
    set_gain(-1)
    with pytest.raises(ProbeError, match="PackableGainListener"):
        Run("seed1", overrides).agent("listener")


def test_rounding_error_is_no_mismatch(set_gain):
    first = emergent.run(SMALL, LISTENER, out="run")
    set_gain(1 + 1e-5)
    assert emergent.run(SMALL, LISTENER, out="run").results.equals(first.results)


def test_probe_changes_no_result(monkeypatch):
    experiment = SMALL | {"stages": {"one": {}, "two": {}}, "optimizer": {"type": "reinforce", "baseline": "mean"}}
    probed = emergent.run(experiment, out="probed")
    monkeypatch.setattr(Prober, "record", lambda *arguments: None)
    assert_same_run(probed, emergent.run(experiment, out="unprobed"))


def test_file_edited_during_training_is_no_mismatch():
    source = "import emergent\nclass Wire(emergent.Channel):\n  def forward(self, s): return s.with_data(s.data * {})"
    Path("wire.py").write_text(source.format(1))

    class EditFile(InterruptAt):
        passive = True

        @emergent.hook
        def on_step(self):
            Path("wire.py").write_text(source.format(0.5))

    run = emergent.run(SMALL, make_channel_overrides("wire:Wire"), hooks=[EditFile("train", 0)])
    assert run.info["has_scene_probe"]


def trace_decision(logits, later_output):
    trace = Trace()
    trace.add_logits("speaker", logits)
    trace.add("listener", "state", later_output)
    return trace.to_dict()


def test_argmax_that_flips_on_a_tie_is_no_mismatch():
    logits = torch.tensor([[1.0, 1.0 + 1e-6]] * 4)
    expected = trace_decision(logits, torch.ones(4, 3))
    assert find_mismatch(expected, trace_decision(logits.flip(1), torch.zeros(4, 3))) is None
    assert find_mismatch(expected, trace_decision(logits, torch.zeros(4, 3))) == ("listener", "state")
    assert find_mismatch(expected, trace_decision(-logits, torch.ones(4, 3))) == ("speaker", "scores")


@pytest.mark.parametrize(("differing_count", "expected"), [(1, None), (2, ("listener", "state"))])
def test_one_row_of_a_large_batch_may_differ(differing_count, expected):
    logits, states = torch.eye(32), torch.ones(32, 3)
    changed = states.index_fill(0, torch.arange(differing_count), 0)
    assert find_mismatch(trace_decision(logits, states), trace_decision(logits, changed)) == expected


def test_masked_logit_does_not_hide_a_mismatch():
    traces = [trace_decision(torch.tensor([[logit, -1e9]]), torch.ones(1)) for logit in (1.0, 2.0)]
    assert find_mismatch(*traces) == ("speaker", "scores")
