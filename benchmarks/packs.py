"""Measures the wall-clock time of a sweep over many seeds, and its training throughput.

Usage: python benchmarks/packs.py WORK --seeds N [--steps N] [--set KEY=VALUE]...
The throughput counts the steps of all runs between the first and the last log entry, with validation and checkpoints.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

import emergent

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
WORKLOADS: dict[str, dict[str, Any]] = {
    "linear": {
        "speaker": {"type": "linear", "hidden": 64, "fixed_length": True},
        "listener": {"type": "linear", "hidden": 64},
        "optimizer": {"type": "reinforce", "learning_rate": 0.01, "reward": "log_probability", "entropy": [0.3, 0.05]},
        "agents": {"listener": {"optimizer": {"learning_rate": 0.01}}},
    },
    "gru": {
        "extends": str(BENCHMARK_DIRECTORY / "egg_game.toml"),
        "batch_size": 128,
        "optimizer": {"type": "reinforce"},
    },
    "speech": {"extends": "acoustic/e2e", "evaluation": {"splits": ["train"]}},
}


def main() -> None:
    """Run the sweep in a temporary directory, and print its timing and accuracy."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=WORKLOADS)
    parser.add_argument("--seeds", type=int, required=True)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    experiment = WORKLOADS[options.work] | {"steps": options.steps, "hooks": {"watch": {"type": "stopwatch:Stopwatch"}}}
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        shutil.copy(BENCHMARK_DIRECTORY / "stopwatch.py", directory)
        (directory / "work.toml").write_text(tomli_w.dumps(experiment))
        (directory / "sweep.toml").write_text(f'experiment = "work.toml"\nseeds = {options.seeds}')
        command = [sys.executable, "-m", "emergent", "sweep", "sweep.toml", "--out=out"]
        command += [f"--set={override}" for override in options.set]
        started_at = time.time()
        subprocess.run(command, cwd=directory, stdout=sys.stderr, check=True)
        seconds, sweep = time.time() - started_at, emergent.Sweep(directory / "out")
        runs = [emergent.Run(sweep.path / "cells" / cell["name"]) for cell in sweep.info["cells"]]
        steps, times = np.stack([np.loadtxt(run.path / "times.txt") for run in runs]).transpose(2, 0, 1)
        rate = (steps[:, -1] - steps[:, 0]).sum() / np.ptp(times)
        scores = sweep.results.query("metric == 'accuracy' and split == 'train'").value
    print(f"{options.work}, {options.seeds} seeds in packs of {runs[0].info['pack']}, {' '.join(options.set)}:")
    print(f"  {runs[0].info['precision']}, {runs[0].info['engine']['train']['mode']}")
    print(f"  first log entry after {times.min() - started_at:.1f} s, last after {times.max() - started_at:.1f} s")
    print(f"  {rate:,.0f} run-steps/s in training; {seconds:.1f} s in all, {seconds / options.seeds:.2f} s a seed")
    print(f"  accuracy on trained meanings {scores.mean():.3f}, from {scores.min():.3f} to {scores.max():.3f}")


if __name__ == "__main__":
    main()
