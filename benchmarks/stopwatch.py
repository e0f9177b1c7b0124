"""A hook for packs.py that records the wall-clock time of each validation."""

import time
from pathlib import Path

import emergent


class Stopwatch(emergent.Plugin):
    """Writes times.txt to the run directory, with a step and a Unix timestamp on each line."""

    passive = True

    @emergent.hook
    def on_start(self, folder: Path) -> None:
        """Set the output path inside the run directory ``folder``."""
        self.path = folder / "times.txt"

    @emergent.hook
    def on_validation(self, step: int) -> None:
        """Append ``step`` and the current time."""
        with self.path.open("a") as file:
            print(step, time.time(), file=file)
