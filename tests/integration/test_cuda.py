"""Tests that need a GPU. test_combinations.py and the tests of packs also use one if it is available."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tomli_w
import torch
from tiny import GRAPHS, QUICK, SPOKEN, SYMBOLS, TEXTBOOK_DQN, InterruptAt, assert_same_run, build_scene

import emergent
from emergent import Run, Signal
from emergent.base import registry

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
PRESETS = [
    point.name
    for point in registry.get_entry_points()["preset"]
    if registry.get_package_name(point) == registry.DISTRIBUTION
]


@pytest.mark.parametrize("preset", PRESETS)
def test_preset_resumes_bitwise_and_opens_on_a_cpu(preset):
    overrides = {"device": "cuda", "step_scale": 0.01, "checkpoint_every": 1, "evaluation": QUICK["evaluation"]}
    uninterrupted = emergent.run(preset, overrides, out="uninterrupted")
    interrupt = InterruptAt(uninterrupted.info["stages"][-1], 2)
    with pytest.raises(KeyboardInterrupt):
        emergent.run(preset, overrides, out="resumed", hooks=[interrupt])
    assert_same_run(uninterrupted, emergent.run(preset, overrides, out="resumed"))
    assert len(Run(uninterrupted.path).evaluate().results)
    assert emergent.report(uninterrupted.path).stat().st_size


def test_replay_memory_resumes():
    experiment = SYMBOLS | {"optimizer": TEXTBOOK_DQN, "device": "cuda"}
    with pytest.raises(KeyboardInterrupt):
        emergent.run(experiment, out="resumed", hooks=[Interrupt()])
    assert_same_run(emergent.run(experiment, out="uninterrupted"), emergent.run(experiment, out="resumed"))
    assert not torch.are_deterministic_algorithms_enabled()


class Interrupt:
    passive = True

    @emergent.hook
    def on_step(self, step):
        if step == 9:
            raise KeyboardInterrupt


class RequiresEagerSteps:
    passive = True

    @emergent.hook
    def on_step(self, rounds):
        assert rounds.score.is_cuda


def get_modes(run):
    return {engine["mode"] for engine in run.info["engine"].values()}


def read_first_losses(run):
    return run.log.query("step <= 3 and metric == 'loss_listener'").value.tolist()


@pytest.mark.parametrize(
    ("experiment", "compile_step"),
    [
        (SYMBOLS, False),
        (SYMBOLS, True),
        (SYMBOLS | {"optimizer": TEXTBOOK_DQN}, False),
        (SPOKEN, False),
        (SPOKEN | {"speaker": {"hidden": 16, "vocabulary": list("aeiou"), "max_length": 8}}, False),
        (GRAPHS, False),
    ],
    ids=["symbols", "compiled", "replay-memory", "spoken", "long-words", "graphs"],
)
def test_single_run_replays_a_graph_that_equals_eager_steps(experiment, compile_step):
    overrides = {"device": "cuda", "validate_every": 1, "compile": compile_step}
    replayed = emergent.run(experiment, overrides, out="replayed")
    eager = emergent.run(experiment, overrides, out="eager", hooks=[RequiresEagerSteps()])
    assert (get_modes(replayed), get_modes(eager)) == ({"compiled " * compile_step + "CUDA graph"}, {"eager"})
    assert read_first_losses(replayed) == pytest.approx(read_first_losses(eager), rel=1e-3)
    with pytest.raises(KeyboardInterrupt):
        emergent.run(experiment, overrides, out="resumed", hooks=[Interrupt()])
    assert_same_run(replayed, emergent.run(experiment, overrides, out="resumed"))


def write_sweep(experiment, **settings):
    Path("experiment.toml").write_text(tomli_w.dumps(experiment))
    Path("sweep.toml").write_text(tomli_w.dumps({"experiment": "experiment.toml", "seeds": 2, **settings}))
    return "sweep.toml"


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("preset", PRESETS)
def test_preset_trains_as_a_pack(preset, precision):
    overrides = {"device": "cuda", "precision": precision, "step_scale": 0.01, "evaluation": QUICK["evaluation"]}
    sweep = emergent.sweep(write_sweep({"extends": preset, **overrides}), "out")
    logs = "".join(log.read_text() for log in Path("out/logs").iterdir())
    assert not sweep.failed, logs
    for run in (sweep.cell(cell["name"]) for cell in sweep.info["cells"]):
        assert (run.info["pack"], run.info["precision"], get_modes(run)) == (2, precision, {"CUDA graph"}), logs


@pytest.mark.parametrize("compile_step", [False, True])
def test_killed_pack_resumes_to_the_same_bits(compile_step, monkeypatch):
    overrides = {"device": "cuda", "precision": "bfloat16", "compile": compile_step, "steps": 2000}
    source = write_sweep(SYMBOLS | overrides | {"validate_every": 100, "checkpoint_every": 150}, seeds=3)
    expected = emergent.sweep(source, "uninterrupted")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(Path("other-compiler-cache").resolve()))
    command = [sys.executable, "-m", "emergent", "sweep", source, "--out=resumed"]
    with subprocess.Popen(command, start_new_session=True) as process:
        while process.poll() is None and len(list(Path("resumed").glob("cells/*/checkpoints/train.*.pt"))) < 4:
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    assert not list(Path("resumed").glob("cells/*/checkpoints/train.pt"))
    resumed = emergent.sweep(source, "resumed")
    for cell in expected.info["cells"]:
        assert get_modes(resumed.cell(cell["name"])) == {"compiled " * compile_step + "CUDA graph"}
        assert_same_run(expected.cell(cell["name"]), resumed.cell(cell["name"]))


@pytest.mark.parametrize("experiment", [SYMBOLS, SPOKEN, GRAPHS], ids=["symbols", "spoken", "graphs"])
def test_agent_outputs_match_the_cpu(experiment):
    outputs = []
    for device in ("cpu", "cuda"):
        scene = build_scene(experiment, [f"device={device}", *["channel.skip=[noise, room]"] * (experiment is SPOKEN)])
        turn = scene.play(scene.game.splits["all"][:12]).turns[0]
        outputs.append([turn.decisions.scores, turn.heard.data, scene.agents["listener"].listener.hear(turn.heard)])
    torch.testing.assert_close(*outputs, atol=1e-3, rtol=1e-3, check_device=False)


@pytest.mark.parametrize("kind", ["e2e", "lstm"])
def test_gradients_pass_through_a_frozen_listener(kind):
    listener = build_scene(SPOKEN, ["device=cuda", f"listener.type={kind}"]).agents["listener"].listener
    frames = torch.rand(2, 9, listener.input.size, device="cuda", requires_grad=True)
    listener.requires_grad_(False).hear(Signal(frames, torch.tensor([9, 9], device="cuda"))).sum().backward()
    assert frames.grad.any()
