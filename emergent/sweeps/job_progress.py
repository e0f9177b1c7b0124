"""Measures a job's training progress in its own process, and writes it to a file that the sweep's process polls."""

import json
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self

from emergent.base.atomic_io import atomic
from emergent.builders.plan import Stage
from emergent.training.hooks import hook

WRITE_INTERVAL_S = 2


class JobProgress(NamedTuple):
    """Fractions of a job's training steps, summed over its cells."""

    completed: float = 0
    skipped: float = 0
    """The part of ``completed`` that was resumed or shared, and so took no time."""

    @classmethod
    def from_file(cls, path: Path) -> Self | None:
        """Return the progress that a `ProgressWriter` wrote, or None if the job has not started training."""
        try:
            return cls(*json.loads(path.read_bytes()))
        except OSError, ValueError:
            return None


def get_progress_path(job_file: Path) -> Path:
    """Return the progress file of the job that runs ``job_file``."""
    return job_file.with_suffix(".progress")


class ProgressWriter:
    """A hook that all runs of a job share. The runs of a pack train in lockstep, so any of them reports for all.

    Args:
        path: The progress file.
        cell_count: The job's number of cells.
    """

    passive = True

    def __init__(self, path: Path, cell_count: int) -> None:
        self._path, self._cell_count = path, cell_count
        self._completed = self._skipped = self._pack_start = self._pack_fraction = self._step_fraction = 0.0
        self._first_step_by_stage: dict[str, int] = {}
        self._write_time = -math.inf

    def start_pack(self, stages: Sequence[Stage], run_count: int) -> None:
        """Attribute the following events to the job's next ``run_count`` runs, which train ``stages``."""
        *first_steps, step_count = accumulate((stage.settings.steps for stage in stages), initial=0)
        self._first_step_by_stage = {stage.name: step for stage, step in zip(stages, first_steps)}
        self._pack_start += self._pack_fraction
        self._pack_fraction = run_count / self._cell_count
        self._step_fraction = self._pack_fraction / max(step_count, 1)

    @hook
    def on_stage(self, stage: Stage, step: int) -> None:
        """Count the steps before ``step`` that this process did not train as skipped."""
        self._skipped += max(self._compute_fraction(stage, step) - self._completed, 0)
        self.on_validation(stage, step)

    @hook
    def on_validation(self, stage: Stage, step: int) -> None:
        """Record ``step``, and write the file at most every `WRITE_INTERVAL_S`."""
        self._completed = max(self._completed, self._compute_fraction(stage, step))
        if time.monotonic() - self._write_time >= WRITE_INTERVAL_S:
            self._write_time = time.monotonic()
            with suppress(OSError), atomic(self._path) as file:  # Training does not depend on this file.
                json.dump(JobProgress(self._completed, self._skipped), file)

    def _compute_fraction(self, stage: Stage, step: int) -> float:
        pack_step = self._first_step_by_stage.get(stage.name, 0) + step
        return self._pack_start + min(self._step_fraction * pack_step, self._pack_fraction)  # An extension exceeds it.


class StepForwarder:
    """A hook that reports every step to ``writer``. Only a job's first run has it, to keep a pack's steps cheap."""

    passive = True

    def __init__(self, writer: ProgressWriter) -> None:
        self._writer = writer

    @hook
    def on_step(self, stage: Stage, step: int) -> None:
        """Record ``step``."""
        self._writer.on_validation(stage, step)
