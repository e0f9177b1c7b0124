"""No built-in leaves a tensor off ``setup.device``. A simulated device shows that without a GPU."""

import contextlib

import effects
import guide
import pack_cases
import pytest
import setting_files
import tiny
import torch
from setting_cases import CONTEXT_OVERRIDES, KEYS, KINDS
from simulated_device import DEVICE, DeviceMismatchError, SimulatedDevice, find_tensors

from emergent import Signal
from emergent.base import registry
from emergent.builders.plan import Plan
from emergent.config.loader import Experiment
from emergent.runs.preparation import load_agent
from emergent.runtime.torch_state import require_fixed_shapes
from emergent.training.step import get_scene_for_step, play_batch

HOST_TENSORS = {}
"""The attributes, as ``Class.attribute``, that may stay on the host, each with the reason. Host data is NumPy's."""
COMPONENT_KINDS = ("game", "encoder", "speaker", "channel", "listener", "head", "combiner", "optimizer")
EXTRA_OVERRIDES = {
    "encoder.bag": {"game.type": "graph"},
    "encoder.vectors": {"game.type": "conflict", "optimizer.type": "reinforce"},
    "channel.mix": CONTEXT_OVERRIDES["game.particles"] | {"listener.hidden": 8},
    "head.choice": {"game.distractors": 2},
    "head.members": CONTEXT_OVERRIDES["encoder.examples"],
    "channel.vowels": {"channel.order": ["it", "source_filter", "mel"]},
    "metric.order": {"listener.head.type": "choice"},
}
"""Applied after `CONTEXT_OVERRIDES`, which omits the plugins without settings and uses a test double for one head."""


def list_built_ins(kind):
    return [
        entry_point.name
        for entry_point in registry.get_entry_points()[kind]
        if registry.get_package_name(entry_point) == registry.DISTRIBUTION
    ]


def get_overrides(plugin):
    """Return the overrides of `effects.SMALL` that put ``plugin``, given as ``kind.name``, into the experiment."""
    kind, name = plugin.split(".")
    section_key = KEYS.get(plugin, KINDS[kind][0])
    overrides = (
        {"it.type": name}
        | CONTEXT_OVERRIDES.get(kind, {})
        | CONTEXT_OVERRIDES.get(plugin, {})
        | EXTRA_OVERRIDES.get(plugin, {})
    )
    return {section_key + key[2:] if key.startswith("it.") else key: value for key, value in overrides.items()}


def build_plan(experiment, overrides, cache):
    return Plan(
        Experiment.load(experiment, overrides), load_agent, cache, {"device": DEVICE}, validate_unused_keys=False
    )


def assert_tensors_on_device(plan, device):
    components = [scene.components() for stage in plan.stages for scene in stage.scenes()]
    host_attributes = {name for name, tensor in find_tensors(components) if not device.is_on_device(tensor)}
    assert not host_attributes - HOST_TENSORS.keys()


def list_tensor_attributes(plan):
    """Return the name and shape of each plain tensor attribute. A pack compares these among its runs."""
    components = [component for stage in plan.stages for component in stage.scene.components().values()]
    attributes = [item for component in components for module in component.modules() for item in vars(module).items()]
    return [(name, value.shape) for name, value in attributes if isinstance(value, torch.Tensor)]


def check_experiment(experiment, overrides, cache):
    """Check all tensors after building and after playing, and that a fixed-shape batch makes no host transfer."""
    with SimulatedDevice() as device:
        plan = build_plan(experiment, overrides, cache)
        assert_tensors_on_device(plan, device)
        initial_attributes = list_tensor_attributes(plan)
        for stage in plan.stages:
            scene = get_scene_for_step(stage, 0)
            scene.set_mode(training=True)
            arguments = (scene, 2 * scene.game.group_size, "float32", 1, 0.0)
            play_batch(*arguments)
            plugins = [plugin for component in scene.components().values() for plugin in component.family()]
            if all(plugin.declares("packable") and not plugin.cannot_pack for plugin in plugins):
                with require_fixed_shapes():
                    play_batch(*arguments)  # It may fill shared lookup tables.
                    device.transfers.clear()
                    play_batch(*arguments)
                assert not device.transfers
        assert list_tensor_attributes(plan) == initial_attributes
        assert_tensors_on_device(plan, device)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("devices")
    with contextlib.chdir(directory):
        setting_files.write_files()
    return directory


@pytest.fixture(scope="module")
def shared_cache():
    return {}


@pytest.mark.parametrize("plugin", [f"{kind}.{name}" for kind in COMPONENT_KINDS for name in list_built_ins(kind)])
@pytest.mark.slow
def test_component_keeps_tensors_on_device(plugin, data_directory, monkeypatch):
    monkeypatch.chdir(data_directory)
    check_experiment(effects.SMALL, get_overrides(plugin), {})


@pytest.mark.parametrize("name", [name for name in pack_cases.CASES if not hasattr(guide, name)])
@pytest.mark.slow
def test_pack_case_keeps_tensors_on_device(name, shared_cache):
    pack_cases.write_files()
    check_experiment(*pack_cases.CASES[name], shared_cache)


@pytest.mark.slow
@pytest.mark.parametrize("preset", list_built_ins("preset"))
def test_preset_keeps_tensors_on_device(preset, shared_cache):
    check_experiment({"extends": preset}, {}, shared_cache)


def test_acoustic_channel_on_device_matches_cpu():
    """Noise and room take other code paths on a GPU."""
    signals = []
    with SimulatedDevice():
        for device in ("cpu", DEVICE):
            signal = Signal.from_words(["a i", "u", "", "i i"], "aiu").to(device)
            spec = tiny.make_symbol_spec("aiu", 2)
            for name in ("espeak", "noise", "room"):
                channel = tiny.create_channel_stage(name, spec, device=device)
                channel.start_stream(1, name)
                signal, spec = channel(signal), channel.output
            signals.append(signal.to("cpu"))
    expected, actual = signals
    torch.testing.assert_close(actual.data, expected.data, rtol=0, atol=1e-5)
    assert (actual.notes["clip"], actual.notes["room"]) == (expected.notes["clip"], expected.notes["room"])


def test_simulated_device_rejects_mixed_devices():
    with SimulatedDevice() as device:
        on_host, on_device = torch.ones(2), torch.ones(2, device=DEVICE)
        assert device.is_on_device(on_device * torch.tensor(2.0) + on_host.to(DEVICE))
        assert not device.is_on_device(on_device.cpu())
        assert not device.is_on_device(on_host)
        for operation in (lambda: on_host + on_device, lambda: on_host[on_device.long()], on_device.numpy):
            with pytest.raises(DeviceMismatchError):
                operation()


def test_empty_host_tensor_in_a_component_is_detected():
    with SimulatedDevice() as device:
        plan = build_plan(effects.SMALL, {}, {})
        plan.stages[0].scene.game.placeholder = [torch.empty(0)]
        with pytest.raises(AssertionError, match=r"AttributeGame\.placeholder"):
            assert_tensors_on_device(plan, device)


@pytest.mark.parametrize("metric", list_built_ins("metric"))
def test_metric_does_not_mix_devices(metric, data_directory, monkeypatch):
    monkeypatch.chdir(data_directory)
    monkeypatch.setattr(effects, "build_plan", lambda overrides: build_plan(effects.SMALL, overrides, {}))
    with SimulatedDevice():
        results = effects.observe_evaluation(get_overrides(f"metric.{metric}"))
    assert "accuracy" in results
