"""A job runs the experiment that was validated, or fails if its inputs have changed since."""

import gc
import json
from pathlib import Path

import pytest
import tomli_w
from tiny import SYMBOLS, assert_same_run

import emergent
from emergent import ConfigError, RunMismatchError
from emergent.sweeps.cells import SweepFile
from emergent.sweeps.job_process import run_job

EXPERIMENT = SYMBOLS | {"steps": 2, "metrics": dict.fromkeys(["topsim", "disentanglement", "redundancy"], False)}
CHANNEL_PLUGIN = """
import emergent

class ScaleConfig(emergent.Config):
    bands: list[dict[str, float]] = []

class Scale(emergent.Channel):
    config: ScaleConfig

    def forward(self, signal):
        return signal.with_data(signal.data * 1.0)
"""
WITH_PLUGIN = EXPERIMENT | {"channel": {"order": ["scale"], "scale": {"type": "scaling:Scale"}}}


class EditingExecutorConfig(emergent.Config):
    files: dict[str, str] = {}  # noqa: RUF012
    in_subprocess: bool = False


class EditingExecutor(emergent.Executor):
    """Overwrites files after validation, and then runs the jobs."""

    config: EditingExecutorConfig

    def run(self, jobs):
        for name, contents in self.config.files.items():
            next(Path().glob(f"{name}.*")).write_text(contents)
        threshold = gc.get_threshold()
        try:
            for job in jobs:
                yield job, job() if self.config.in_subprocess else run_job(Path(job.command[-1]))
        finally:
            gc.unfreeze()
            gc.set_threshold(*threshold)


def write_sweep(experiment=EXPERIMENT, executor_settings=None, **settings):
    executor = {"type": f"{__name__}:EditingExecutor"} | (executor_settings or {})
    Path("parent.toml").write_text(tomli_w.dumps(experiment))
    Path("child.toml").write_text('extends = "parent.toml"')
    sweep = {"experiment": "child.toml", "seeds": 1, "pack": 1, "executor": executor} | settings
    Path("sweep.toml").write_text(tomli_w.dumps(sweep))
    return "sweep.toml"


def open_only_cell(sweep):
    (cell,) = sweep.info["cells"]
    return sweep.cell(cell["name"])


@pytest.mark.parametrize("edited_file", ["parent", "child"])
def test_job_runs_the_validated_experiment_after_its_file_is_edited(edited_file):
    edited = tomli_w.dumps(EXPERIMENT | {"speaker": {"vocabulary": 2}})
    sweep = emergent.sweep(write_sweep(executor_settings={"files": {edited_file: edited}}), "out")
    assert_same_run(open_only_cell(sweep), emergent.run(EXPERIMENT))


def test_job_fails_if_a_data_file_is_edited_after_validation():
    Path("meanings.csv").write_text("s1,s2\n0,0\n0,1\n1,0\n1,1")
    experiment = EXPERIMENT | {"game": {"type": "table", "split": "all"}, "data": {"meanings": "meanings.csv"}}
    file = write_sweep(experiment, {"files": {"meanings": "s1,s2\n0,0\n0,1\n1,0\n1,2"}})
    with pytest.raises(RunMismatchError, match="meanings"):
        emergent.sweep(file, "out")
    assert not Path("out/cells").exists()


@pytest.mark.slow
def test_job_fails_if_a_plugin_is_edited_after_validation():
    Path("scaling.py").write_text(CHANNEL_PLUGIN)
    executor_settings = {"files": {"scaling": CHANNEL_PLUGIN.replace("1.0", "0.25")}, "in_subprocess": True}
    sweep = emergent.sweep(write_sweep(WITH_PLUGIN, executor_settings), "out")
    (log,) = sweep.failed.values()
    assert log.read_text().startswith("error: ")
    assert "scal" in log.read_text()
    assert sweep.results.empty


def test_list_of_dicts_reaches_the_plugin_unchanged():
    Path("scaling.py").write_text(CHANNEL_PLUGIN)
    bands = [{"low": 1.0, "high": 2.0}, {"low": 3.0, "high": 4.0}]
    sweep = emergent.sweep(write_sweep(WITH_PLUGIN, set={"channel.scale.bands": bands}), "out")
    assert open_only_cell(sweep).info["experiment"]["channel"]["scale"]["bands"] == bands


def test_finished_sweep_is_not_reused_after_a_plugins_external_input_changes(monkeypatch):
    Path("gain.py").write_text("import os" + CHANNEL_PLUGIN.replace("1.0", "float(os.environ['GAIN'])"))
    file = write_sweep(EXPERIMENT | {"channel": {"order": ["gain"], "gain": {"type": "gain:Scale"}}})
    monkeypatch.setenv("GAIN", "1")
    emergent.sweep(file, "out")
    monkeypatch.setenv("GAIN", "0")
    with pytest.raises(RunMismatchError, match=r"channel\.gain"):
        emergent.sweep(file, "out")


def test_sweep_rewrites_a_cells_truncated_results():
    file = write_sweep()
    path = open_only_cell(emergent.sweep(file, "out")).path / "results.csv"
    contents = path.read_text()
    path.write_text(contents[: len(contents) // 2])
    assert emergent.Sweep("out").results.empty
    assert not emergent.sweep(file, "out").failed
    assert path.read_text() == contents


def test_sweep_replaces_a_job_file_that_has_overrides_as_strings():
    file = write_sweep(seeds=2, pack=2)
    first, second = (cell.name for cell in SweepFile(file).cells)
    emergent.sweep(file, "out", ["seeds=1"])
    cells = [
        {"name": name, "labels": {}, "experiment": "child.toml", "overrides": ["threads=1"], "seed": seed}
        for seed, name in enumerate([first, second])
    ]
    job = {"began_in": 2, "pack_was_asked": True, "share": False, "built_in": [], "cells": cells}
    Path(f"out/jobs/{first}-and-1-more.json").write_text(json.dumps(job))
    assert set(emergent.sweep(file, "out").results.seed) == {0, 1}


@pytest.mark.parametrize(
    ("settings", "overrides", "full_key", "token"),
    [
        ({}, ["seed=7"], "seed", "--set .*seed=7.*'seeds'"),
        ({"set": {"seed": 7}}, [], "set.seed", "seed=7.*'seeds'"),
        ({"set": {"threads": 2}}, [], "set.threads", "threads=2"),
        ({"grid": {"seed": [1, 2]}}, [], "grid.seed", "'seeds'"),
        ({"grid": {"steps": [1]}, "set": {"steps": 2}}, [], "steps", "steps=2"),
        ({"grid": {"steps": [1]}, "variants": {"long": {"set": {"steps": 9}}}}, [], "steps", "variants.long.*steps=9"),
        ({"grid": {"speaker": [{"hidden": 4}]}}, ["speaker.hidden=8"], "speaker.hidden", "--set .*speaker.hidden=8"),
        ({"grid": {"optimizer.entropy": [0, 0.0]}}, [], "grid.optimizer.entropy", "0, 0.0"),
        ({}, {"game.type": emergent.Game}, "game.type", "Game"),
    ],
)
def test_setting_that_would_be_ignored_is_an_error(settings, overrides, full_key, token):
    with pytest.raises(ConfigError, match=token) as raised:
        SweepFile(write_sweep(**settings), overrides)
    assert raised.value.full_key == full_key


def test_grid_of_a_variant_replaces_a_value_set_for_all_variants():
    variants = {"default": {}, "short": {"grid": {"steps": [1, 2]}}}
    cells = SweepFile(write_sweep(set={"steps": 9}, variants=variants)).cells
    assert [cell.overrides["steps"] for cell in cells] == [9, 1, 2]
