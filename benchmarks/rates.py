"""Measures the rounds per second and the peak memory of one implementation, and prints them as JSON.

Usage: rates.py ours|plain|process acoustic|graph|symbols SECONDS [KEY=VALUE]...
"""

import itertools
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import emergent
from emergent import Signal, Stage
from emergent.config.loader import Experiment
from emergent.runs.preparation import make_plan

WORKLOADS: dict[str, dict[str, Any]] = {
    "acoustic": {"extends": "acoustic/e2e", "optimizer": {"type": "reinforce"}},
    "graph": {"extends": "graph/baseline", "game": {"distractors": 4}, "validate_every": 250},
    "symbols": {"extends": str(Path(__file__).with_name("egg_game.toml")), "optimizer": {"type": "reinforce"}},
}
WARM_UP_S = 3


class MeasurementFinished(Exception):
    """Stops training once enough steps have been timed."""


class Stopwatch:
    """A hook that times ``seconds`` of steps after a warm-up. For emergent, they include validation and checkpoints."""

    passive = True

    def __init__(self, seconds: float) -> None:
        self.seconds, self.rounds_per_second = seconds, 0.0
        self.timestamps: list[float] = []

    def record_step(self, batch_size: int) -> None:
        """Record the end of a step, and raise `MeasurementFinished` once the measurement is complete."""
        self.timestamps.append(time.perf_counter())
        if self.timestamps[-1] - self.timestamps[0] > WARM_UP_S + self.seconds:
            measured = [timestamp for timestamp in self.timestamps if timestamp >= self.timestamps[0] + WARM_UP_S]
            if len(measured) > 2:
                self.rounds_per_second = batch_size * (len(measured) - 1) / (measured[-1] - measured[0])
                raise MeasurementFinished

    @emergent.hook
    def on_stage(self, stage: Stage) -> None:
        """Fill the voice's cache with all messages, if the channel has a voice."""
        if voice := stage.scene.channels["speaker"].stages.get("voice"):  # The reference's cache is also warm.
            voice(Signal.from_symbols(list(itertools.product(range(5), repeat=5)), 5).to(voice.setup.device))

    @emergent.hook
    def on_step(self, stage: Stage) -> None:
        """Record a training step of emergent."""
        self.record_step(stage.settings.batch_size)


def build_reference_step(implementation: str, workload: str, stage: Stage) -> Callable[[int], None]:
    """Return the training step of the plain PyTorch implementation of ``workload``, with the sizes of ``stage``."""
    if workload == "acoustic":
        import plain_acoustic

        return plain_acoustic.build_train_step(
            stage.scene, stage.settings.batch_size, uses_subprocess=implementation == "process"
        )
    import plain_graphs

    speaker = stage.scene.agents["speaker"].speaker
    assert speaker
    distractors = stage.scene.game.settings["distractors"]
    sizes = stage.settings.batch_size, distractors, speaker.config.hidden, speaker.output.size
    return plain_graphs.build_train_step(*sizes, speaker.setup.device)


def main(implementation: str, workload: str, seconds: str, *overrides: str) -> None:
    """Train until the measurement is complete, and print the result."""
    stopwatch, experiment = Stopwatch(float(seconds)), WORKLOADS[workload] | {"steps": 10**6}
    try:
        if implementation == "ours":
            with tempfile.TemporaryDirectory() as run_directory:
                emergent.run(experiment, overrides, out=run_directory, hooks=[stopwatch])
        else:
            stage = make_plan(Experiment.load(experiment, overrides)).stages[-1]
            train_step = build_reference_step(implementation, workload, stage)
            for step_index in itertools.count():
                train_step(step_index)
                stopwatch.record_step(stage.settings.batch_size)
    except MeasurementFinished:
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"rounds_per_second": stopwatch.rounds_per_second, "peak_mb": peak_mb}))


if __name__ == "__main__":
    main(*sys.argv[1:])
