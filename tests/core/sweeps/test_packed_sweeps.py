"""Sweeps that train their cells as packs, in real processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import psutil
import pytest
import tomli_w
import torch
from tiny import QUICK, SPOKEN, SYMBOLS, assert_same_run

import emergent
from emergent import DependencyError, Run
from emergent.cli.main import main
from emergent.runs.directory import OutputDirectory
from emergent.sweeps.cells import SweepFile
from emergent.sweeps.partitioning import partition_cells
from emergent.sweeps.validation import validate_sweep

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
LINEAR = QUICK | {
    "batch_size": 128,
    "speaker": {"type": "linear", "hidden": 64},
    "listener": {"type": "linear", "hidden": 64},
    "evaluation": QUICK["evaluation"] | {"splits": ["test"]},
}


def write_sweep(experiment, **settings):
    Path("base.toml").write_text(tomli_w.dumps(experiment))
    Path("sweep.toml").write_text(tomli_w.dumps({"experiment": "base.toml", "executor": {"workers": 1}} | settings))
    return "sweep.toml"


def add_channel_stage(type_name):
    return LINEAR | {"channel": {"order": ["custom"], "custom": {"type": type_name}}}


def open_finished_runs(sweep):
    names = [cell["name"] for cell in sweep.info["cells"]]
    return [Run(sweep.path / "cells" / name) for name in names if name not in sweep.failed]


def partition_sweep(file, executor):
    """Return the cells of each job, and the `PackSpec` of each cell."""
    specs = validate_sweep(file).pack_specs
    names = {cell.name for cell in file.cells}
    return partition_cells(file, OutputDirectory(Path("out").resolve()), specs, names, executor), specs


@pytest.mark.parametrize(
    "experiment", [pytest.param(LINEAR, id="linear"), pytest.param(SYMBOLS, id="gru", marks=pytest.mark.slow)]
)
def test_default_packing_on_cpu_is_bitwise_identical_to_single_runs(experiment):
    runs = open_finished_runs(emergent.sweep(write_sweep(experiment, seeds=3), "out"))
    for seed, run in enumerate(runs):
        assert_same_run(run, emergent.run("base.toml", seed=seed))
    is_packed = "a pack of 3 runs" in next(Path("out/logs").iterdir()).read_text()
    assert [run.info["pack"] for run in runs] == [3 if is_packed else 1] * 3
    assert not is_packed or experiment is LINEAR  # An unpacked GRU shares prefixes, so it rounds differently.


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_run_that_diverges_or_stops_early_does_not_affect_its_pack(device):
    stages = {"device": device, "stages": {"one": {}, "two": {}}, "steps": 30, "validate_every": 3}
    experiment = LINEAR | stages | {"hooks": {"early_stopping": {"metric": "train_accuracy", "patience": 1}}}
    key = "agents.listener.optimizer.learning_rate"
    unstable = emergent.sweep(write_sweep(experiment, seeds=2, pack=6, grid={key: [0.01, 1e38, 1e-30]}), "unstable")
    stable = emergent.sweep(write_sweep(experiment, seeds=2, pack=6, grid={key: [0.01, 0.02, 0.03]}), "stable")
    assert len(unstable.failed) == 2
    for name, log in unstable.failed.items():
        (error_line,) = [line for line in log.read_text().splitlines() if line.startswith(f"error in {name}: ")]
        assert "'listener'" in error_line
    assert len({tuple(run.log.groupby("stage").step.max()) for run in open_finished_runs(unstable)}) > 1
    for run, expected_run in zip(open_finished_runs(unstable)[:2], open_finished_runs(stable)):
        assert run.info["pack"] == 6
        assert_same_run(run, expected_run)
        assert run.evaluate().value("symbols", "test") == pytest.approx(run.value("symbols", "test"), abs=1e-6)


def find_worker_and_job(sweep_pid):
    """Return the only worker process of a sweep, and the job that it has forked."""
    (worker,) = [child for child in psutil.Process(sweep_pid).children() if "emergent.sweeps.worker" in child.cmdline()]
    (job,) = worker.children()
    return worker, job


def wait_for_exit(processes, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_killed_pack_stops_and_resumes_bitwise_identically(device):
    steps = 300 if device == "cuda" else 80
    experiment = SPOKEN | {"device": device, "steps": steps, "validate_every": 35, "checkpoint_every": 10}
    experiment["evaluation"] = LINEAR["evaluation"] | {"conditions": ["meeting"]}
    file = write_sweep(experiment, seeds=3, pack=3)

    def list_checkpoints():
        return set(Path().glob("killed/cells/*seed0/checkpoints/train.*.pt"))

    for target in ("sweep", "job"):
        with subprocess.Popen([sys.executable, "-m", "emergent", "sweep", file, "--out=killed"]) as process:
            earlier_checkpoints = list_checkpoints()
            while list_checkpoints() <= earlier_checkpoints:
                assert process.poll() is None
                time.sleep(0.002)
            worker, job = find_worker_and_job(process.pid)
            os.kill(process.pid if target == "sweep" else job.pid, signal.SIGKILL)  # The job is still saving.
        wait_for_exit([worker, job])
        assert len(emergent.Sweep("killed").failed) == 3  # The job did not run to completion.
    resumed, uninterrupted = emergent.sweep(file, "killed"), emergent.sweep(file, "uninterrupted")
    for run, expected_run in zip(open_finished_runs(resumed), open_finished_runs(uninterrupted), strict=True):
        assert run.info["pack"] == 3
        assert_same_run(run, expected_run)


UNDECLARED_PLUGIN = """
import emergent

class Identity(emergent.Channel):
    def forward(self, signal):
        return signal
"""


@pytest.mark.slow
def test_undeclared_plugin_runs_unpacked_and_the_log_gives_the_reason():
    Path("identity.py").write_text(UNDECLARED_PLUGIN)
    file = write_sweep(add_channel_stage("identity:Identity"), seeds=2, pack=2)
    (reason,) = [line for line in emergent.check(file).splitlines() if line.startswith("not packed: ")]
    assert "identity:Identity" in reason
    assert "packable = True" in reason
    assert [run.info["pack"] for run in open_finished_runs(emergent.sweep(file, "out"))] == [1, 1]
    assert all(reason in log.read_text() for log in Path("out/logs").iterdir())


FALSELY_PACKABLE_PLUGIN = """
import math, typing, emergent

class DecayConfig(emergent.Config):
    rate: typing.Annotated[float, emergent.PerRun] = 1.0

class Decay(emergent.Channel):
    config: DecayConfig
    packable = True

    def forward(self, signal):
        return signal.with_data(signal.data * math.exp(-self.config.rate))
"""


@pytest.mark.slow
def test_progress_line_reports_a_job_that_fell_back_to_unpacked_runs():
    Path("decay.py").write_text(FALSELY_PACKABLE_PLUGIN)
    file = write_sweep(add_channel_stage("decay:Decay"), seeds=1, pack=2, grid={"channel.custom.rate": [0.1, 0.2]})
    progress_lines = []
    emergent.sweep(file, "out", tell=progress_lines.append)
    assert "-and-1-more: done, but not as a pack" in progress_lines[-1]


STATEFUL_PLUGIN = """
import itertools
import emergent

class MuteLater(emergent.Channel):
    def build(self):
        self.calls = itertools.count()

    def forward(self, signal):
        return signal.with_data(signal.data * (not self.training or next(self.calls) < 4))
"""


@pytest.mark.slow
def test_pack_setting_does_not_change_the_results_of_a_stateful_plugin():
    Path("counter.py").write_text(STATEFUL_PLUGIN)
    experiment = add_channel_stage("counter:MuteLater") | {"steps": 10}
    with_packing, without_packing = (
        emergent.sweep(write_sweep(experiment, seeds=2, pack=size), f"out{size}") for size in (2, 1)
    )
    assert with_packing.log.equals(without_packing.log)
    assert with_packing.log.step.max() == 10


class EraserConfig(emergent.Config):
    probability: Annotated[float, emergent.PerRun] = 0.1
    learning_rate: float = 0.1


class Eraser(emergent.Channel):
    config: EraserConfig
    packable = True

    def forward(self, signal):
        return signal.with_data(signal.data * (self.rand(*signal.data.shape[:2], 1) >= self.config.probability))


@pytest.mark.parametrize(
    ("key", "values", "group_count"),
    [
        ("channel.custom.probability", [0.1, 0.2], 1),
        ("channel.custom.probability", [0.0, 0.1, 0.2], 2),
        ("channel.custom.learning_rate", [0.1, 0.2], 2),  # An optimizer's field of this name is annotated.
        ("optimizer.learning_rate", [0.1, 0.2], 1),
    ],
)
def test_cells_are_compatible_only_if_they_differ_in_per_run_fields(key, values, group_count):
    file = SweepFile(write_sweep(add_channel_stage(f"{__name__}:Eraser"), seeds=1, pack=4, grid={key: values}))
    assert len({spec.group_key for spec in validate_sweep(file).pack_specs.values()}) == group_count


def test_gpu_sweep_is_partitioned_over_all_gpus_on_a_host_without_one():
    class ThreeGpuExecutor(emergent.Executor):
        def places(self, threads, gpu):
            return 3 if gpu else 0

    file = SweepFile(write_sweep(SYMBOLS | {"device": "cuda"}, seeds=30, grid={"optimizer.learning_rate": [0.1, 0.2]}))
    partitions, specs = partition_sweep(file, ThreeGpuExecutor())
    assert [(len(cells), specs[cells[0]].uses_any_gpu) for cells in partitions] == [(20, True)] * 3
    assert len({cell.name for cells in partitions for cell in cells}) == 60
    if not torch.cuda.is_available():
        with pytest.raises(DependencyError) as raised:
            emergent.sweep("sweep.toml", "local")
        assert raised.value.full_key == "device"


@pytest.mark.parametrize("worker_count", [1, 2, 16])
def test_requested_pack_size_does_not_depend_on_the_worker_count(worker_count):
    file = SweepFile(write_sweep(SYMBOLS, seeds=10, pack=6))
    partitions, _ = partition_sweep(file, emergent.create("executor", {"type": "local", "workers": worker_count}))
    assert list(map(len, partitions)) == [5, 5]


def test_compatible_cells_form_one_gpu_job_and_the_longest_job_starts_first():
    file = SweepFile(write_sweep(SYMBOLS | {"device": "cuda"}, seeds=256, grid={"steps": [10, 30, 20]}))
    partitions, _ = partition_sweep(file, emergent.create("executor", {"type": "dask"}))
    assert [(len(cells), cells[0].labels["steps"]) for cells in partitions] == [(256, "30"), (256, "20"), (256, "10")]


FAILING_HOOK = """
import emergent

class FailingHook(emergent.Plugin):
    passive = True

    @emergent.hook
    def on_start(self, folder):
        self.seed = folder.name[-1]

    @emergent.hook
    def on_validation(self):
        assert self.seed != "1", "failure during training"

    @emergent.hook
    def on_end(self):
        assert self.seed != "2", "failure after the results were written"
"""


@pytest.mark.slow
@pytest.mark.parametrize("pack_settings", [{}, {"pack": 4}])
def test_error_in_a_hook_fails_only_its_cell(pack_settings, capsys):
    Path("failing.py").write_text(FAILING_HOOK)
    experiment = LINEAR | {"hooks": {"failing": {"type": "failing:FailingHook"}}}
    sweep = emergent.sweep(write_sweep(experiment, seeds=[0, 1, 3], **pack_settings), "out")
    assert [name[-5:] for name in sweep.failed] == ["seed1"]
    assert main(["sweep", write_sweep(experiment, seeds=[2], **pack_settings), "--out", "late"]) == 1
    assert not emergent.Sweep("late").failed
    (log,) = Path("late/logs").resolve().iterdir()
    assert str(log) in capsys.readouterr().err
