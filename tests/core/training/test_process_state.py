"""A call restores the process's global state, and rejects work that does not fit the memory."""

import os
import random
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny import GRAPHS, SPOKEN, SYMBOLS, InterruptAt, assert_same_run

import emergent
from emergent import Run


def get_process_state():
    torch_state = (
        torch.get_rng_state().tolist(),
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.is_grad_enabled(),
    )
    return (
        torch_state,
        random.getstate(),
        np.random.get_state()[1].tolist(),
        dict(os.environ),
        list(sys.path),
        Path.cwd(),
    )


@pytest.mark.parametrize("experiment", [SPOKEN, GRAPHS], ids=["spoken", "graphs"])
@pytest.mark.slow
def test_calls_neither_change_nor_read_process_state(experiment):
    overrides = {"evaluation.splits": ["test"]}
    expected = emergent.run(experiment, overrides, out="expected")
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            before = get_process_state()
            assert emergent.check(experiment)
            assert_same_run(expected, emergent.run(experiment, overrides, out="float64"))
            run = Run("float64")
            assert run.evaluate().results.equals(run.results)
            assert run.agent("speaker").speak(run.game.splits["all"][:1]) == [run.lexicon.message[0].strip("[]")]
            emergent.report(run)
            emergent.check_plugin("speaker", "linear")
            assert get_process_state() == before
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        ["game.type=graph", "game.attributes=1000", "game.split=random", "speaker.hidden=64", "listener.hidden=64"],
        ["speaker.max_length=1000", "speaker.vocabulary=1000"],
    ],
    ids=["leaves", "length"],
)
def test_oversized_run_fails_before_its_directory_is_created(overrides, tmp_path):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, [2 * 2**30] * 2)

    (tmp_path / "big.toml").write_text("threads = 1")
    command = [
        sys.executable,
        "-m",
        "emergent",
        "run",
        "big.toml",
        "--out=run",
        *(f"--set={override}" for override in overrides),
    ]
    result = subprocess.run(command, preexec_fn=limit_memory, capture_output=True, text=True)
    assert result.returncode == 2
    assert "batch_size" in result.stderr
    assert not (tmp_path / "run").exists()


def test_dry_run_stops_before_memory_is_exhausted(monkeypatch):
    monkeypatch.setattr("emergent.training.dry_run.get_memory_bytes", lambda device: 2**20)
    assert emergent.check(SYMBOLS)
    with pytest.raises(emergent.ResourceLimitError) as raised:
        emergent.check(SYMBOLS, ["batch_size=50000"])
    assert raised.value.full_key == "batch_size"


class GlobalRandomDropout(emergent.Channel):
    def forward(self, signal):
        mask = torch.from_numpy(np.random.rand(*signal.data.shape[:2], 1) > random.random() / 2)
        return signal.with_data(signal.data * mask)


def test_global_generators_are_seeded_and_restored():
    experiment = SYMBOLS | {"channel": {"order": ["dropout"], "dropout": {"type": GlobalRandomDropout}}}
    random.seed(1)
    np.random.seed(1)
    uninterrupted = emergent.run(experiment, out="uninterrupted")
    assert (random.random(), np.random.rand()) == (random.Random(1).random(), np.random.RandomState(1).rand())
    with pytest.raises(KeyboardInterrupt):
        emergent.run(experiment, out="resumed", hooks=[InterruptAt("train", 5)])
    assert_same_run(uninterrupted, emergent.run(experiment, out="resumed"))
