"""A pack computes what its runs would unbatched, with fixed shapes, and without host synchronization."""

import re

import pytest
import torch
from pack_cases import CASES, build_stages, copy_state_dicts, write_files
from tiny import SYMBOLS
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode

import emergent
from emergent.training.dry_run import preserve_state
from emergent.training.hardware import configure_torch
from emergent.training.step import get_scene_for_step, train_step
from emergent.vectorization.compatibility import find_difference, find_incompatibility
from emergent.vectorization.rnn import find_rnn_forward
from emergent.vectorization.verification import open_temporary_pack

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.fixture(autouse=True)
def data_files(use_tmp_directory):
    write_files()


def assert_matches_single_runs(stages):
    """Compare Adam's moments: its first updates are about the sign of each gradient, so parameters say less."""
    assert find_difference(stages) == find_incompatibility(stages[0], []) == ""
    seeds, expected = list(range(len(stages))), []
    for seed, stage in enumerate(stages):
        with preserve_state(stage.scene):
            stage.scene.set_mode(training=True)
            metrics = [train_step(stage, step, seed, "float32").metrics for step in range(3)]
            expected.append(
                (
                    metrics,
                    {name: state for name, state in copy_state_dicts(stage).items() if name.endswith("optimizer")},
                )
            )
    with open_temporary_pack(stages, seeds, "float32") as engine:
        steps = [{name: value.clone() for name, value in engine.step(step)[1].items()} for step in range(3)]
        for seed, (metrics, optimizer_states) in enumerate(expected):
            actual = [{name: value[seed] for name, value in step.items()} for step in steps]
            torch.testing.assert_close(actual, metrics, atol=2e-4, rtol=1e-3)
            torch.testing.assert_close(
                {name: copy_state_dicts(stages[seed])[name] for name in optimizer_states},
                optimizer_states,
                atol=5e-4,
                rtol=1e-2,
            )
        return engine.mode["mode"] == "CUDA graph", steps


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_first_packed_steps_match_single_runs(case, device):
    experiment, overrides = CASES[case]
    with configure_torch(device):
        replayed, steps = assert_matches_single_runs(build_stages(experiment, [overrides | {"device": device}] * 3))
    assert replayed == (device == "cuda")
    assert len({str([value[seed] for value in steps[0].values()]) for seed in range(3)}) == 3


class RejectHostCopies(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function.__name__ not in ("tensor", "new_tensor", "cpu"), "on a GPU, this copy would wait"
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_step_has_fixed_shapes_and_no_host_synchronization(case):
    """A fake tensor has no values, so to ask for one, or for a shape that depends on one, is an error."""
    experiment, overrides = CASES[case]
    stages = build_stages(experiment, [overrides] * 2)
    with open_temporary_pack(stages, [0, 1], "float32") as engine:
        scene, keys = get_scene_for_step(stages[0], 0), engine.get_keys(0)
        engine.take_eager_step(scene, keys, 0.0)  # It fills caches.
        with FakeTensorMode(allow_non_fake_inputs=True) as mode, RejectHostCopies():
            metrics = engine.take_eager_step(scene, mode.from_tensor(keys), torch.empty((), dtype=torch.float64))
            assert metrics["reward"].shape == (2,)
            with pytest.raises(RuntimeError):
                float(metrics["reward"][0])


@pytest.mark.parametrize("device", DEVICES)
def test_runs_may_differ_in_per_run_settings(device):
    overrides = [
        {
            "device": device,
            "optimizer": {"type": "reinforce", "entropy": [0.1 * n, 0.01], "length_cost": 0.01 * n},
            "optimizer.learning_rate": [0.001 * n, 0.002],
            "agents.listener.optimizer": {"learning_rate": 0.002 * n, "weight_decay": 1.0 * n, "clip_norm": 0.01 * n},
            "channel": {"order": ["symbol_noise"], "symbol_noise": {"substitute": 0.1 * n, "insert": 0.1 * n}},
        }
        for n in (1, 2, 3)
    ]
    with configure_torch(device):
        assert_matches_single_runs(stages := build_stages(SYMBOLS, overrides))
        with preserve_state(stages[2].scene):
            train_step(stages[2], 0, 2, "float32")
            expected = copy_state_dicts(stages[2])["listener.listener"]["head.linear.bias"]
        with open_temporary_pack(stages, [0, 1, 2], "float32") as engine:
            engine.step(0)
            torch.testing.assert_close(copy_state_dicts(stages[2])["listener.listener"]["head.linear.bias"], expected)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "bidirectional": True, "batch_first": True, "bias": False}])
def test_rnn_forward_equals_torch(kind, options):
    torch.manual_seed(0)
    layer, steps = kind(3, 5, **options), torch.randn(4, 6, 3)
    torch.testing.assert_close(find_rnn_forward(layer)(steps), outputs := layer(steps))
    torch.testing.assert_close(find_rnn_forward(layer)(steps, outputs[1]), layer(steps, outputs[1]))
    cell = getattr(nn, f"{kind.__name__}Cell")(3, 5)
    torch.testing.assert_close(find_rnn_forward(cell)(steps[0], first := cell(steps[1])), cell(steps[0], first))


class ReadsValue(emergent.Channel):
    packable = True

    def forward(self, signal):
        return signal.with_data(signal.data * float(signal.lengths.max() > 0))


class UsesGenerator(emergent.Channel):
    packable = True

    def forward(self, signal):
        return signal.with_data(signal.data * torch.rand(1, generator=self.rng))


class Undeclared(emergent.Channel):
    def forward(self, signal):
        return signal


class OverridesDeclared(ReadsValue):
    def forward(self, signal):
        return signal


class HasUndeclaredChild(emergent.Channel):
    packable = True

    def build(self):
        self.child_stage = self.child("channel", {"type": Undeclared})

    def forward(self, signal):
        return self.child_stage(signal)


class OptsOut(Undeclared):
    packable = True

    def build(self):
        self.cannot_pack = "its table is too large"


class RunningMeanBaseline(emergent.Optimizer):
    """It reassigns a buffer, which a pack must carry from step to step."""

    packable = True

    def build(self):
        self.mean = nn.Buffer(torch.zeros(()))

    def choose(self, scores, state):
        return emergent.one_hot((scores + self.gumbel(scores)).argmax(-1), scores)

    def speaking_loss(self, turn, rounds):
        self.mean = 0.5 * self.mean + 0.5 * rounds.score.mean()
        return -((rounds.score - self.mean)[:, None] * turn.decisions.log_probabilities).mean()


@pytest.mark.parametrize(
    ("plugin", "reason"),
    [
        (ReadsValue, r"ReadsValue': line \d+, in forward\(\), cannot be vectorized"),
        (UsesGenerator, "UsesGenerator': .*draws from self.rng"),
        (Undeclared, "Undeclared': .*set `packable = True` in the class Undeclared"),
        (OverridesDeclared, "OverridesDeclared': it is not declared packable"),
        (HasUndeclaredChild, ":Undeclared': it is not declared packable"),
        (OptsOut, "OptsOut': its table is too large"),
    ],
)
def test_check_names_the_unpackable_plugin(plugin, reason):
    summary = emergent.check(SYMBOLS, {"channel": {"order": ["custom"], "custom": {"type": plugin}}})
    assert re.search(f"packs: no, because of '[^']*{reason}", summary)


class PassiveHook:
    passive = True

    @emergent.hook
    def on_step(self):
        pass


class OverridesPassiveHook(PassiveHook):
    @emergent.hook
    def on_step(self):
        pass


def test_hook_subclass_that_overrides_a_method_loses_its_declaration():
    (stage,) = build_stages(SYMBOLS, [{}])
    assert find_incompatibility(stage, [PassiveHook()]) == ""
    assert "'OverridesPassiveHook': its class sets neither" in find_incompatibility(stage, [OverridesPassiveHook()])


@pytest.mark.parametrize(
    ("key", "values", "expected"),
    [
        ("optimizer.learning_rate", [0.1, 0.2], ""),
        ("optimizer.learning_rate", [[0.1, 0.0], [0.0, 0.2]], ""),
        ("optimizer.learning_rate", [0.1, [0.1, 0.2]], "setting learning_rate"),
        ("optimizer.weight_decay", [0.0, 0.2], "setting weight_decay"),
        ("speaker.spread", [0.1, 0.2], "setting spread"),
    ],
)
def test_only_nonzero_per_run_settings_of_one_shape_may_differ(key, values, expected):
    difference = find_difference(build_stages(SYMBOLS, [{key: value} for value in values]))
    assert difference.partition(" in its ")[2] == expected


@pytest.mark.parametrize("device", DEVICES)
def test_buffer_may_be_reassigned(device):
    assert "packs: yes" in emergent.check(SYMBOLS, {"optimizer.type": RunningMeanBaseline})
    with configure_torch(device):
        assert_matches_single_runs(
            build_stages(SYMBOLS, [{"optimizer.type": RunningMeanBaseline, "device": device}] * 2)
        )
