"""Observers of the effect of a setting. Each takes overrides of `SMALL`, and returns plain values to compare."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
import tomli_w
import torch

import emergent
from emergent.base.defaults import DEFAULTS
from emergent.builders.plan import Plan
from emergent.config.loader import Experiment
from emergent.evaluation.results import evaluate_stage
from emergent.evaluation.trial import Trial
from emergent.runs.preparation import load_agent
from emergent.sweeps.cells import SweepFile
from emergent.sweeps.job_process import run_job
from emergent.training.hooks import create_dispatcher
from emergent.training.step import train_step
from emergent_builtins.channels.synthesis.festival import Festival
from emergent_builtins.heads.attributes import AttributeHead
from emergent_builtins.heads.choice import ChoiceHead

SMALL = {
    "threads": 1,
    "steps": 4,
    "batch_size": 8,
    "validate_every": 2,
    "speaker": {"hidden": 8, "vocabulary": 3, "max_length": 3},
    "listener": {"hidden": 8},
    "metrics": dict.fromkeys(DEFAULTS["metrics"], False),
    "evaluation": {"min_rounds": 16, "standard_error": 0.5},
}
SHARED_CACHE = {}
"""Shared by all plans, as in a sweep. If a cache key omits a setting, that setting therefore has no visible effect."""


def compute_checksum(tensor):
    return hashlib.sha256(tensor.detach().double().numpy().tobytes()).hexdigest()[:12], tuple(tensor.shape)


def build_plan(overrides, validate_unused_keys=True):
    return Plan(Experiment.load(SMALL, overrides), load_agent, SHARED_CACHE, validate_unused_keys=validate_unused_keys)


def strip_plugin_prefix(overrides):
    """Return the settings of the plugin under test, whose keys start with ``it.``."""
    return {key.removeprefix("it."): value for key, value in overrides.items()}


def observe_training(overrides, **plan_options):
    """Return the game's meanings, and the messages and loss of each step. Unused parameters do not affect these."""
    plan = build_plan(overrides, **plan_options)
    stage, dispatcher = plan.stages[0], create_dispatcher(plan.hooks)
    scene = stage.scene
    scene.set_mode(training=True)
    split_checksums = {name: compute_checksum(rows) for name, rows in scene.game.splits.items() if rows is not None}
    observations = [scene.game.attributes, split_checksums]
    for step in range(stage.settings.steps):
        rounds, loss, _ = train_step(stage, step, 0, "float32")
        dispatcher.on_step(stage=stage, step=step + 1, rounds=rounds)
        observations += [float(loss), compute_checksum(rounds.score)]
        for turn in rounds.list_all_turns():
            words = turn.message.words(scene.channels[turn.speaker].input.labels)
            observations += [compute_checksum(turn.heard.data), words]
            if scene.agents[turn.speaker].speaker.learns:
                observations.append(compute_checksum(turn.decisions.scores))
    return observations


def observe_channel_output(overrides, **plan_options):
    """Return a checksum of the listener's input in training, and in each condition."""
    stage = build_plan(overrides, **plan_options).stages[0]
    checksums = {}
    for name, scene in {"training": stage.scene, **stage.conditions}.items():
        trial = Trial(scene, "train")
        trial.restart()
        checksums[name] = compute_checksum(next(trial.play(trial.meanings[::16])).turns[0].heard.data)
    return checksums


def observe_fitted_weights(overrides):
    """Return the checksums of the last channel stage's state, after fitting it to the other stages."""
    channel = build_plan(overrides).stages[0].scene.channel
    name, stage = list(channel.stages.items())[-1]
    stage.prepare(channel.without([name]))
    return list(map(compute_checksum, stage.state_dict().values()))


def observe_festival_voices(overrides):
    """Return the voices that are requested from Festival. They need not be installed."""
    with mock.patch.object(Festival, "_get_server", side_effect=KeyError) as get_server, pytest.raises(KeyError):
        Plan(Experiment.load(SMALL, overrides), load_agent)
    return get_server.call_args.args


def observe_speech_cache(overrides):
    """Return whether the voice caches its waveforms."""
    stage = build_plan(overrides).stages[0]
    train_step(stage, 0, 0, "float32")
    return stage.scene.channel.stages["it"].cache.bytes > 0


def observe_synthesis_timeout(overrides):
    """Return whether the synthesizer responds within the timeout."""
    try:
        observe_channel_output(overrides)
    except emergent.DependencyError:
        return False
    return True


def observe_evaluation(overrides, **plan_options):
    """Return the results of untrained agents, as a string."""
    plan = build_plan(overrides, **plan_options)
    conditions = plan.stages[0].conditions
    for scene in conditions.values():
        scene.game.min_rounds = 0
    return repr(evaluate_stage("train", conditions, plan.metrics, plan.outline.evaluation, 0, create_dispatcher([])))


class EventRecorder:
    """A hook that records each step's data, the steps of checkpoints, and the thread count."""

    passive = True

    def __init__(self):
        self.events = []

    @emergent.hook
    def on_step(self, rounds):
        tensors = [rounds.meanings, *(turn.heard.data for turn in rounds.turns)]
        self.events.append(list(map(compute_checksum, tensors)))

    @emergent.hook
    def on_checkpoint(self, step):
        self.events.append(step)

    @emergent.hook
    def on_evaluation(self):
        self.events.append(torch.get_num_threads())


def observe_run(overrides):
    """Return the events and CSV files of a run. Its other files repeat the settings, even those without effect."""
    recorder, run_directory = EventRecorder(), Path(tempfile.mkdtemp(dir="."))
    emergent.run(SMALL, overrides, out=run_directory, hooks=[recorder])
    csv_files = {str(path.relative_to(run_directory)): path.read_text() for path in run_directory.rglob("*.csv")}
    return recorder.events, csv_files


def observe_run_report(overrides):
    """Return the HTML of a run's report, from its title to its first section."""
    run = emergent.run(SMALL, overrides, out=tempfile.mkdtemp(dir="."))
    return re.search("<h1.*?<h2", emergent.report(run).read_text(), re.DOTALL)[0]


def observe_wandb_arguments(overrides):
    """Return the arguments of ``wandb.init``, with the library mocked."""
    with mock.patch.dict(sys.modules, wandb=mock.MagicMock()):
        init = sys.modules["wandb"].init
        hook = build_plan(overrides).hooks[0]
    hook.on_start(Path("wandb-run"))
    hook.on_evaluation([])
    return {key: value for key, value in init.call_args.kwargs.items() if key != "settings"}


def observe_sweep_cells(overrides):
    """Return the cells of a sweep file that has these settings."""
    Path("cells.toml").write_text(tomli_w.dumps({"experiment": "quickstart"} | strip_plugin_prefix(overrides)))
    return SweepFile("cells.toml", quick=True).cells


class InProcessExecutor(emergent.Executor):
    """Runs each job in the test's process, which saves the startup time of a worker."""

    def run(self, jobs):
        for job in jobs:
            with mock.patch("emergent.sweeps.job_process.gc"):  # The job would reconfigure this process's collector.
                status = run_job(Path(job.command[-1]))
            yield job, status


def run_small_sweep(**settings):
    """Return a sweep of two cells. They are trained only by the first call in a working directory."""
    Path("small.toml").write_text(tomli_w.dumps(SMALL | {"game": {"attributes": 2, "values": 3, "split": "all"}}))
    defaults = {
        "experiment": "small.toml",
        "seeds": 1,
        "pack": 1,
        "grid": {"steps": [1, 2]},
        "set": {"metrics.population.rounds": 8},
        "executor": {"type": "effects:InProcessExecutor"},
    }
    Path("sweep.toml").write_text(tomli_w.dumps(defaults | settings))
    sweep = emergent.sweep("sweep.toml", "sweep")
    assert not sweep.failed
    return sweep


def observe_sweep_report(overrides):
    """Return the HTML of a sweep's report, without its figures."""
    html = emergent.report(run_small_sweep(**strip_plugin_prefix(overrides))).read_text()
    return re.sub(r"<svg.*?</svg>", "", html, flags=re.DOTALL)


def observe_report_section(overrides):
    """Return the HTML of a section for a small sweep."""
    return emergent.create("section", strip_plugin_prefix(overrides)).html(run_small_sweep())


def observe_job_concurrency(overrides):
    """Return whether a second job starts while the first one is running. The first waits up to 1 s for it."""
    Path("started").unlink(missing_ok=True)
    scripts = ["for n in $(seq 20); do test -e started && exit; sleep 0.05; done; exit 1", "touch started"]
    jobs = [
        emergent.Job(["sh", "-c", script], Path.cwd(), Path(f"{index}.log"), 1) for index, script in enumerate(scripts)
    ]
    return all(status == 0 for _, status in emergent.create("executor", strip_plugin_prefix(overrides)).run(jobs))


def observe_sbatch_options(overrides):
    """Return the ``#SBATCH`` lines of the script that a fake ``sbatch`` receives and rejects."""
    directory = Path("slurm").resolve()
    directory.mkdir(exist_ok=True)
    (directory / "script").unlink(missing_ok=True)
    programs = dict.fromkeys(["srun", "scontrol", "squeue", "scancel"], "")
    programs["sbatch"] = f'{shutil.which("cat")} "$@" > {directory}/script; exit 1'
    for name, script in programs.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}")
        (directory / name).chmod(0o755)
    jobs = [emergent.Job(["true"], directory, directory / f"{index}.log", 1) for index in range(3)]
    # This PATH hides any real Slurm installation.
    with mock.patch.dict(os.environ, PATH=str(directory)), pytest.raises(emergent.DependencyError):
        next(emergent.create("executor", strip_plugin_prefix(overrides)).run(jobs))
    return re.findall("#SBATCH.*", (directory / "script").read_text())


class NegatedAttributeHead(AttributeHead):
    """A second head for the default game."""

    def forward(self, *inputs):
        return -super().forward(*inputs)


class LearnedGain(emergent.Channel):
    """A channel stage with a trainable parameter, which no built-in stage has."""

    def build(self):
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, signal):
        return signal.with_data(signal.data * self.gain)


class PositionBiasedHead(ChoiceHead):
    """A head that prefers the first candidate. No built-in head depends on the order of the candidates."""

    def forward(self, *inputs):
        logits = super().forward(*inputs)
        return logits + logits.std() * (torch.arange(logits.shape[-1]) == 0)
