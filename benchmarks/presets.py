"""Measures the time and peak memory of `emergent run PRESET` on one thread, including evaluation and the report.

Usage: python benchmarks/presets.py [PRESET ...] [--out DIR] [--set KEY=VALUE ...]

Times are wall-clock seconds. Start-up includes imports, data loading, and the training of an uncached recogniser.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import emergent
from emergent.cli.main import entry_point

PHASES = ("Training", "Evaluation", "Report")


class PhaseTimer:
    """A hook that attributes the time between consecutive events to the phase that the later event ends."""

    passive = True

    def __init__(self) -> None:
        self.last_event_time, self.seconds = time.perf_counter(), dict.fromkeys(("Start-up", *PHASES), 0.0)

    def end_phase(self, phase: str) -> None:
        """Add the time since the previous event to ``phase``."""
        now = time.perf_counter()
        self.seconds[phase] += now - self.last_event_time
        self.last_event_time = now

    @emergent.hook
    def on_stage(self) -> None:
        """End the start-up phase."""
        self.end_phase("Start-up")

    @emergent.hook
    def on_validation(self) -> None:
        """End an interval of training."""
        self.end_phase("Training")

    @emergent.hook
    def on_evaluation(self) -> None:
        """End an interval of evaluation."""
        self.end_phase("Evaluation")

    @emergent.hook
    def on_end(self) -> None:
        """End the last interval of evaluation."""
        self.end_phase("Evaluation")


def run_timed_command(path: str) -> None:
    """Run the `emergent` command with a `PhaseTimer` hook, write its timings to ``path`` as JSON, and exit."""
    timer = PhaseTimer()

    def run_with_timer(*arguments: Any, hooks: list[object], **options: Any) -> Any:
        return original_run(*arguments, hooks=[*hooks, timer], **options)

    gc.set_threshold(500_000)  # As the command does before it imports torch.
    original_run, emergent.run = emergent.run, run_with_timer  # type: ignore[assignment]
    status = entry_point()
    timer.end_phase("Report")
    Path(path).write_text(json.dumps(timer.seconds))
    sys.exit(status)


def measure_preset(preset: str, out: Path, overrides: list[str], temporary_directory: Path) -> str:
    """Run ``preset`` in a subprocess with the run directory ``out``, and return its Markdown table row."""
    if out.exists():
        sys.exit(f"{out} exists, so its run would not be trained again. Remove it, or choose another --out.")
    timings_path, output = temporary_directory / "timings.json", temporary_directory / "output"
    command = [
        sys.executable,
        __file__,
        "run",
        preset,
        f"--out={out}",
        *(f"--set={override}" for override in overrides),
    ]
    environment = os.environ | {"PHASE_TIMINGS_PATH": str(timings_path), "OMP_NUM_THREADS": "1"}
    with output.open("w") as file:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=file, stderr=file, env=environment).pid, 0)
        total = time.perf_counter() - start
    if status:
        sys.exit(f"{preset}: {output.read_text()}")
    phases = [json.loads(timings_path.read_text())[phase] for phase in PHASES]
    seconds = " | ".join(f"{value:.1f}" for value in (total, total - sum(phases), *phases))
    return f"| `{preset}` | {seconds} | {usage.ru_maxrss / 1024:,.0f} |"


def main() -> None:
    """Print a Markdown table with one row per preset."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", metavar="PRESET", help="default: all")
    parser.add_argument("--out", metavar="DIR", help="keep the run directories here")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="passed on to each run")
    options = parser.parse_args()
    preset_listing = subprocess.check_output([sys.executable, "-m", "emergent", "presets"], text=True)
    print(f"| Preset | Seconds | Start-up | {' | '.join(PHASES)} | Peak MB |\n{'| --- ' * 7}|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for preset in options.presets or [line.split()[0] for line in preset_listing.splitlines()]:
            out = Path(options.out or temporary_directory, preset)
            print(measure_preset(preset, out, ["threads=1", *options.set], Path(temporary_directory)), flush=True)


if __name__ == "__main__":
    if "PHASE_TIMINGS_PATH" in os.environ:
        run_timed_command(os.environ["PHASE_TIMINGS_PATH"])
    main()
