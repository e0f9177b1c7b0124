"""Shows progress bars on a terminal, and otherwise prints a line per log entry. The command line enables it."""

from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from emergent import Plugin, Stage, hook


class ProgressBars(Plugin):
    """The ``progress`` hook. All output goes to the standard error."""

    passive = True

    def build(self) -> None:
        """Create the console and the progress display."""
        self.console = Console(stderr=True, markup=False, highlight=False)
        self.progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[status]}", markup=False),
            console=self.console,
            refresh_per_second=4,
            disable=not self.console.is_terminal,
        )

    @hook
    def on_prepare(self, name: str) -> None:
        """Announce that the channel stage ``name`` is being fitted or loaded."""
        self.console.print(f"preparing channel.{name}; it is trained on first use")

    @hook
    def on_stage(self, stage: Stage, step: int) -> None:
        """Add a bar for ``stage``, which starts at ``step``."""
        self.progress.start()
        self.task_id = self.progress.add_task(stage.name, total=stage.settings.steps, completed=step, status="")

    @hook
    def on_step(self, step: int) -> None:
        """Advance the bar to ``step``."""
        self.progress.update(self.task_id, completed=step)

    @hook
    def on_validation(self, stage: Stage, step: int, log: list[dict[str, Any]]) -> None:
        """Show the accuracies of the latest log entry."""
        accuracies = {name: value for name, value in log[-1].items() if name.endswith("_accuracy")}
        status = "  ".join(f"{name.removesuffix('_accuracy')} {value:.3f}" for name, value in accuracies.items())
        self.progress.update(self.task_id, status=status)
        if self.progress.disable:
            self.console.print(f"{stage.name} {step}/{stage.settings.steps}  {status}")

    @hook
    def on_evaluation(self, stage: str, condition: str) -> None:
        """Print that ``condition`` has been evaluated."""
        self.console.print(f"{stage}: evaluated {condition}")

    @hook
    def on_close(self) -> None:
        """Stop the display, and restore the terminal."""
        if not self.progress.disable:
            self.progress.stop()
