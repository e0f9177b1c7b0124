"""The commands, called in this process and as real processes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import tomli_w
from tiny import SPOKEN, SYMBOLS, assert_same_run

import emergent
from emergent.cli.main import main


def test_eval_and_analyze_read_the_output_of_run(capsys):
    Path("small.toml").write_text(tomli_w.dumps(SYMBOLS))
    assert main(["run", "small.toml", "--seed", "3"]) == 0
    run = emergent.Run("runs/small-seed3")
    assert f"{run.value('symbols'):.3f}" in capsys.readouterr().out
    assert (run.path / "report.html").exists()
    assert main(["eval", str(run.path), "--out", "evaluation", "--rounds"]) == 0
    assert Path("evaluation/rounds/train-symbols.csv").exists()
    capsys.readouterr()
    assert main(["analyze", str(run.path / "lexicon.csv"), "--json", "--symbols", "spaces"]) == 0
    assert json.loads(capsys.readouterr().out)["entropy"] == pytest.approx(run.value("symbols", "all", "entropy"))


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("check graph/baseline", "ceiling 0.9738"),
        ("check acoustic/e2e", "capacity: 3,125 messages"),
        ("presets", "acoustic/e2e-pretrained"),
        ("presets quickstart", "extends ="),
        ("plugins list channel", "espeak"),
        ("plugins show dqn", "return_steps = "),
    ],
)
def test_command_prints_its_result(command, expected_text, capsys):
    assert main(command.split()) == 0
    assert expected_text in capsys.readouterr().out


@pytest.mark.parametrize("command", ["run quikstart", "eval .", "analyze nothing.csv", "plugins show x", "presets x"])
def test_user_error_prints_one_line_and_exits_with_status_2(command, capsys):
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ")


@pytest.mark.parametrize("command", ["--help", "plugins list", "presets", "analyze words.csv"])
def test_command_without_training_does_not_import_torch(command):
    Path("words.csv").write_text("message\nab")
    arguments = [sys.executable, "-X", "importtime", "-m", "emergent", *command.split()]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert "emergent.cli.main" in imports
    assert "torch" not in imports


@pytest.mark.slow
def test_run_finishes_after_its_stdout_is_closed():
    Path("short.toml").write_text(tomli_w.dumps(SYMBOLS))
    command = [sys.executable, "-m", "emergent", "run", "short.toml", "--out=run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert_same_run(emergent.Run("run"), emergent.run("short.toml", out="uninterrupted"))
    assert Path("run/report.html").exists()


@pytest.mark.slow
def test_run_resumes_after_sigint_sigkill_and_sigterm():
    experiment = SPOKEN | {"steps": 150, "validate_every": 50, "checkpoint_every": 10}
    Path("long.toml").write_text(tomli_w.dumps(experiment))
    command = [sys.executable, "-m", "emergent", "run", "long.toml", "--out", "run", "--no-report"]

    def get_latest_checkpoint_step():
        return max((int(path.suffixes[0][1:]) for path in Path("run/checkpoints").glob("train.*.pt")), default=0)

    for signal_number in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        previous_step = get_latest_checkpoint_step()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
            while get_latest_checkpoint_step() == previous_step and process.poll() is None:
                time.sleep(0.01)
            children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal_number)
            errors = process.communicate()[1]
        assert process.returncode == (-signal_number if signal_number == signal.SIGKILL else 130), errors
        assert children
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 2)[1])
    assert_same_run(emergent.run("long.toml", out="run"), emergent.run("long.toml", out="uninterrupted"))
