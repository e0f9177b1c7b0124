"""Runs survive killed processes, a full disk and damaged files, and reject oversized settings."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tomli_w
from tiny import SPOKEN, SYMBOLS, InterruptAt, assert_same_run, write_audio

import emergent
from emergent import Run, UserError
from emergent.base.errors import RunDirectoryError, RunMismatchError

# A process that has imported everything, and forks a child for each call. That makes twenty restarts cheap.
FORK_SERVER = """
import os, sys, emergent, emergent.runs.api, emergent.sweeps
for line in sys.stdin:
    if not (child := os.fork()):
        os.setsid()
        print(os.getpid(), flush=True)
        try:
            exec(line)
        finally:
            os._exit(sys.exc_info()[0] is not None)
    print(os.waitpid(child, 0)[1], flush=True)
"""


@pytest.fixture
def start_process(tmp_path):
    """``start_process(code)`` returns the child's process ID, and a function that waits for its exit status."""
    environment = os.environ | {"EMERGENT_CACHE": str(tmp_path / "cache"), "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", FORK_SERVER], env=environment, **pipes) as server:

        def start_process(code):
            print(code, file=server.stdin, flush=True)
            return int(server.stdout.readline()), lambda: int(server.stdout.readline())

        yield start_process


def write_noisy_experiment():
    for index in range(6):
        write_audio(Path(f"noise/{index}.flac"), seconds=20, rate=44_100)
    for name in ("a/1", "b/1", "b/2"):
        write_audio(Path(f"rooms/{name}.wav"), seconds=0.05)
    experiment = SPOKEN | {"data": {"noise": "noise", "rooms": "rooms"}, "steps": 200, "validate_every": 50}
    Path("noisy.toml").write_text(tomli_w.dumps(experiment | {"checkpoint_every": 2}))
    return "noisy.toml"


def kill_when(pid, wait, is_ready, delay):
    deadline = time.monotonic() + 60
    while not is_ready():
        assert time.monotonic() < deadline
    time.sleep(delay)
    os.killpg(pid, signal.SIGKILL)
    assert wait() == signal.SIGKILL


def watch_for_new_files(pattern):
    """Return a function that returns the files matching ``pattern`` that have appeared since this call."""
    before = set(Path().glob(pattern))
    return lambda: set(Path().glob(pattern)) - before


@pytest.mark.slow
def test_run_resumes_bitwise_after_twenty_sigkills(start_process):
    code, generator = f"emergent.run('{write_noisy_experiment()}', out='run')", random.Random(0)
    for index in range(20):
        # Two kills occur while the cache is written, six while a checkpoint is, and the others at random.
        partial_pattern = "cache/.*.partial" if index < 2 else "run/checkpoints/.*.partial" if index % 3 == 2 else None
        is_ready = watch_for_new_files(partial_pattern or "run/checkpoints/*.pt")
        kill_when(*start_process(code), is_ready, 0 if partial_pattern else generator.uniform(0, 0.04))
    assert start_process(code)[1]() == 0
    assert not list(Path().rglob("*.partial"))
    assert_same_run(Run("run"), emergent.run("noisy.toml", out="uninterrupted"))


@pytest.mark.slow
def test_sweep_resumes_bitwise_after_twenty_sigkills(start_process):
    experiment = SYMBOLS | {"stages": {"one": {}, "two": {}}, "steps": 150, "validate_every": 50, "checkpoint_every": 2}
    Path("base.toml").write_text(tomli_w.dumps(experiment))
    Path("sweep.toml").write_text(
        'experiment = "base.toml"\nseeds = 1\nexecutor.workers = 1\ngrid.stages.two.steps = [50, 60]'
    )
    code, generator = "assert not emergent.sweep('sweep.toml', 'out').failed", random.Random(0)
    for index in range(20):
        delay = (
            generator.uniform(0, 1) if index % 2 else None
        )  # While it validates and starts cells, or while they train.
        is_ready = (lambda: True) if delay else watch_for_new_files("out/cells/*/checkpoints/*.pt")
        kill_when(*start_process(code), is_ready, delay or generator.uniform(0, 0.05))
    assert start_process(code)[1]() == 0
    for steps in (50, 60):
        (cell,) = Path("out/cells").glob(f"{steps}-*")
        assert_same_run(Run(cell), emergent.run("base.toml", {"stages.two.steps": steps}))


@pytest.mark.slow
def test_concurrent_runs_fill_one_cache(tmp_path):
    command = [
        sys.executable,
        "-m",
        "emergent",
        "run",
        write_noisy_experiment(),
        "--set=steps=4",
        "--no-report",
        "--out",
    ]
    environment = os.environ | {"EMERGENT_CACHE": str(tmp_path / "cache")}
    processes = [subprocess.Popen([*command, name], env=environment) for name in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    assert_same_run(Run("a"), Run("b"))


def test_full_disk_preserves_the_last_checkpoint(start_process):
    with pytest.raises(KeyboardInterrupt):
        emergent.run(SYMBOLS, out="run", hooks=[InterruptAt("train", 5)])
    saved = Path("run/checkpoints/train.4.pt").read_bytes()
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, [{len(saved) // 2}] * 2)"
    assert start_process(f"{limit}; emergent.run({SYMBOLS}, out='run')")[1]()
    assert {path.name: path.read_bytes() for path in Path("run/checkpoints").iterdir()} == {"train.4.pt": saved}
    assert_same_run(emergent.run(SYMBOLS, out="run"), emergent.run(SYMBOLS, out="uninterrupted"))


def test_read_only_cache_serves_hits_and_raises_on_a_miss(monkeypatch):
    experiment = write_noisy_experiment()
    emergent.check(experiment)
    monkeypatch.setattr("emergent.base.cache.FileLock", lambda path: Path("/proc/version").open("x"))  # noqa: SIM115
    assert "6 recorded clips" in emergent.check(experiment)
    write_audio(Path("noise/new.wav"))
    with pytest.raises(UserError, match="EMERGENT_CACHE"):
        emergent.check(experiment)


def test_truncated_final_checkpoint_is_retrained():
    run = emergent.run(SYMBOLS, out="run")
    os.truncate(run.path / "checkpoints/train.pt", 500)
    with pytest.raises(RunDirectoryError, match=r"train\.pt"):
        Run("run").agent("speaker")
    assert_same_run(emergent.run(SYMBOLS, out="run"), emergent.run(SYMBOLS, out="uninterrupted"))


def test_resume_rejects_another_voice_version():
    with pytest.raises(KeyboardInterrupt):
        emergent.run(SPOKEN, out="run", hooks=[InterruptAt("train", 5)])
    info = json.loads(Path("run/run.json").read_text())
    info["provenance"]["espeak"] = "eSpeak NG 1.49"
    Path("run/run.json").write_text(json.dumps(info))
    with pytest.raises(RunMismatchError, match=r"eSpeak NG 1\.49"):
        emergent.run(SPOKEN, out="run")


@pytest.mark.slow
def test_oversized_settings_are_rejected_under_a_memory_limit(start_process):
    limit = "import resource as r, psutil; r.setrlimit(r.RLIMIT_AS, [psutil.Process().memory_info().vms + 2**30] * 2)"
    for overrides in [
        ["speaker.max_length=1000000"],
        ["speaker.max_length=1000", "speaker.vocabulary=100000"],
        ["speaker.max_length=1000", "speaker.vocabulary=100", "batch_size=1000000"],
        ["game.attributes=1000", "game.values=10000"],
        ["game.type=graph", "game.depth=6", "game.parts=100"],
        ["game.type=dialogue", "game.questions=10"],
    ]:
        code = f"import pytest; pytest.raises(emergent.UserError, emergent.check, {{}}, {overrides})"
        assert start_process(f"{limit}; {code}")[1]() == 0, overrides
