"""The progress that a sweep prints while its jobs run."""

import json
import re
from pathlib import Path

import pytest
import tomli_w
from tiny import SYMBOLS, build_plan

import emergent
from emergent.sweeps.job_progress import JobProgress, ProgressWriter, get_progress_path
from emergent.sweeps.progress_monitor import ProgressMonitor


def test_writer_sums_packs_and_stages_and_separates_resumed_steps(monkeypatch):
    monkeypatch.setattr("emergent.sweeps.job_progress.WRITE_INTERVAL_S", 0)
    one, two = stages = build_plan(SYMBOLS | {"steps": 10, "stages": {"one": {}, "two": {"steps": 30}}}).stages
    path = Path("job.progress")
    writer = ProgressWriter(path, cell_count=4)
    writer.start_pack(stages, run_count=3)
    writer.on_stage(two, 10)
    writer.on_validation(two, 30)
    writer.start_pack(stages, run_count=1)
    writer.on_stage(one, 0)
    writer.on_validation(one, 8)
    assert JobProgress.from_file(path) == pytest.approx(((3 * 40 + 8) / 160, 3 * 20 / 160))


def test_time_left_extrapolates_only_the_steps_that_were_trained():
    ended, resumed, waiting = Path("ended.json"), Path("resumed.json"), Path("waiting.json")
    lines = []
    monitor = ProgressMonitor({ended: 100, resumed: 200, waiting: 100}, lines.append)
    get_progress_path(ended).write_text(json.dumps(JobProgress(0.9, 0)))
    get_progress_path(resumed).write_text(json.dumps(JobProgress(0.75, 0.5)))
    monitor.finish_job(ended, "done", has_failed=False)
    assert lines == ["[1/3] ended: done"]
    # In 60 s, 100 + 50 units were trained, and 50 + 100 remain.
    assert monitor.describe_progress(60) == "62% trained after 60 s, about 60 s left; running: resumed 75%"


@pytest.mark.slow
def test_sweep_prints_progress_before_its_only_job_ends(monkeypatch):
    monkeypatch.setattr("emergent.sweeps.progress_monitor.MIN_INTERVAL_S", 0.02)
    monkeypatch.setattr("emergent.sweeps.progress_monitor.MAX_INTERVAL_S", 0.02)
    Path("base.toml").write_text(tomli_w.dumps(SYMBOLS | {"steps": 60}))
    Path("sweep.toml").write_text('experiment = "base.toml"\nseeds = 2\npack = 2')
    lines = []
    emergent.sweep("sweep.toml", "out", tell=lines.append)
    assert lines[-1].endswith("done")
    assert any(re.search(r"running: \S+-and-1-more \d+%$", line) for line in lines)
    assert not list(Path("out/jobs").glob("*.progress"))
