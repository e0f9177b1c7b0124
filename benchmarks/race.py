"""Compares emergent with EGG by the time to 0.99 training accuracy, on one core, with one config for all games.

Usage: python benchmarks/race.py --egg PATH_TO_EGG [--seeds N ...] [--sides NAME ...]
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import egg_runs

import emergent

EGG_TUNED = "--sender_hidden=90 --receiver_hidden=90 --sender_emb=28 --receiver_emb=16 --lr=0.0082"
EGG_BATCH, EGG_ENTROPY = 80, 0.35
"""The fastest hyperparameters from the search that docs/speed.md describes."""
VALIDATION_INTERVAL = 25


class Game(NamedTuple):
    """A game's size. The vocabulary has ``values`` symbols, and a message has ``attributes + 1`` of them."""

    attributes: int
    values: int

    def __str__(self) -> str:
        return f"{self.attributes} × {self.values}"


GAMES = [Game(4, 5), Game(3, 8), Game(3, 10), Game(2, 20)]


def format_egg_flags(game: Game, seed: int) -> str:
    """Return EGG's command-line flags, with an epoch of about `VALIDATION_INTERVAL` steps."""
    train_count = 0.9 * (game.values - 1) ** game.attributes
    return (
        f"--n_attributes={game.attributes} --n_values={game.values} --vocab_size={game.values} "
        f"--max_len={game.attributes + 1} --random_seed={seed} {EGG_TUNED} "
        f"--batch_size={EGG_BATCH} --sender_entropy_coeff={EGG_ENTROPY} "
        f"--data_scaler={math.ceil(VALIDATION_INTERVAL * EGG_BATCH / train_count)}"
    )


def measure_emergent(preset: str, game: Game, seed: int) -> tuple[float, float]:
    """Run ``preset``, or the defaults if it is "", as a command.

    Returns:
        The seconds including evaluation and metrics, or infinity if the target is missed; and the held-out accuracy.
    """
    settings = {"game.attributes": game.attributes, "game.values": game.values, "game.split": "egg", "threads": 1}
    settings |= {"speaker.vocabulary": game.values, "speaker.max_length": game.attributes + 1}
    settings |= {"speaker.fixed_length": "true", "validate_every": VALIDATION_INTERVAL}
    if not preset:
        settings |= {"hooks.early_stopping": '{metric = "train_accuracy", target = 0.99}'}
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "defaults.toml").touch()
        command = [sys.executable, "-m", "emergent", "run", preset or "defaults.toml", f"--seed={seed}", "--out=run"]
        command += ["--no-report", *(f"--set={key}={value}" for key, value in settings.items())]
        start = time.perf_counter()
        subprocess.run(command, cwd=directory, capture_output=True, check=True)
        seconds, run = time.perf_counter() - start, emergent.Run(Path(directory, "run"))
        return seconds if run.value("symbols") >= 0.99 else math.inf, run.value("symbols", "test")


def measure_torch_import() -> tuple[float, float]:
    """Return the seconds to import torch, a lower bound for every command, and NaN as the accuracy."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import gc, os; gc.disable(); import torch; os._exit(0)"], check=True)
    return time.perf_counter() - start, math.nan


def _format_results(results: list[tuple[float, float]], egg_results: list[tuple[float, float]]) -> str:
    seconds, held_out = zip(*results)
    scores = [score for score in held_out if not math.isnan(score)] or [math.nan]
    times = f"{statistics.median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})"
    egg_seconds = [duration for duration, _ in egg_results]
    speedup = f"{statistics.median(egg_seconds) / statistics.median(seconds):.1f}×" if egg_seconds else ""
    return f"{times} | {statistics.mean(scores):.2f} ({min(scores):.2f} to {max(scores):.2f}) | {speedup}"


def main() -> None:
    """Print a Markdown table with one row per game and implementation."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--egg", type=Path, required=True, help="a checkout of facebookresearch/EGG")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10), help="EGG's time varies widely by seed")
    parser.add_argument("--sides", nargs="+", default=["EGG", "defaults", "best/symbols", "import"])
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, [options.core])
    egg = egg_runs.EggRunner(options.egg, "cpu", timeout_s=120)
    print("| Game | Side | Seconds | Held out | Sooner by |\n| --- | --- | --- | --- | --- |")
    for game in GAMES:
        results: dict[str, list[tuple[float, float]]] = {side: [] for side in options.sides}
        for seed in options.seeds:  # Interleaved, so that changes in system load affect all implementations.
            for side in options.sides:
                if side == "EGG":
                    results[side].append(egg.measure_time_to_target(format_egg_flags(game, seed)))
                elif side == "import":
                    results[side].append(measure_torch_import())
                else:
                    results[side].append(measure_emergent("" if side == "defaults" else side, game, seed))
        for side, measurements in results.items():
            print(f"| {game} | {side} | {_format_results(measurements, results.get('EGG', []))} |", flush=True)


if __name__ == "__main__":
    main()
