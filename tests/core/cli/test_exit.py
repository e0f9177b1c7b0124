"""The exit of a command's process preserves its output, its status and the files that plugins wrote."""

import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w
from tiny import SYMBOLS

UNCLOSED_FILE_HOOK = """
import atexit, pathlib, emergent
class UnclosedFile(emergent.Plugin):
    passive = True
    @emergent.hook
    def on_start(self):
        self.file = open("steps.txt", "a")
        self.reference_cycle = self
        atexit.register(pathlib.Path("atexit_ran").touch)
    @emergent.hook
    def on_end(self):
        print("kept", file=self.file)
"""


def run_command(*arguments):
    return subprocess.run([sys.executable, "-m", "emergent", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    "arguments",
    [("run", "small.toml", "--no-report"), pytest.param(("sweep", "sweep.toml", "--out=out"), marks=pytest.mark.slow)],
)
def test_exit_flushes_a_plugins_open_files_and_runs_its_atexit_handlers(arguments):
    Path("unclosed.py").write_text(UNCLOSED_FILE_HOOK)
    Path("small.toml").write_text(tomli_w.dumps(SYMBOLS | {"hooks": {"unclosed": {"type": "unclosed:UnclosedFile"}}}))
    Path("sweep.toml").write_text('experiment = "small.toml"\nseeds = 1')
    assert run_command(*arguments).returncode == 0
    assert Path("steps.txt").read_text() == "kept\n"
    assert Path("atexit_ran").exists()


def test_exit_keeps_the_output_and_the_status():
    assert "best/symbols" in run_command("presets").stdout
    process = run_command("run", "best/symbol")
    assert process.returncode == 2
    assert "'best/symbols'" in process.stderr


@pytest.mark.slow
def test_sweep_finishes_after_its_stdout_is_closed():
    Path("small.toml").write_text(tomli_w.dumps(SYMBOLS))
    Path("sweep.toml").write_text('experiment = "small.toml"\nseeds = 1')
    arguments = [sys.executable, "-m", "emergent", "sweep", "sweep.toml", "--out=out"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert Path("out/report.html").exists()
