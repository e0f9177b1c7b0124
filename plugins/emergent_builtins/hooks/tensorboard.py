"""Writes the training log to the run's tensorboard/ directory. It requires the tensorboard extra."""

from pathlib import Path
from typing import Any

from emergent import DependencyError, Plugin, Stage, hook


class TensorBoard(Plugin):
    """The ``tensorboard`` hook. Each stage has its own subdirectory, which TensorBoard shows as a separate run."""

    passive = True
    log_metrics = ()

    def build(self) -> None:
        """Import TensorBoard, or raise `DependencyError` if it is not installed."""
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise DependencyError("TensorBoard is not installed; run: pip install tensorboard") from None
        self.writer_class = SummaryWriter
        self.writer: SummaryWriter | None = None

    @hook
    def on_start(self, folder: Path) -> None:
        """Choose the log directory, inside the run directory ``folder``."""
        self.log_directory = folder / "tensorboard"

    @hook
    def on_stage(self, stage: Stage, step: int) -> None:
        """Open the writer of ``stage``. Entries after ``step`` are purged, since a resumed run repeats them."""
        self.on_close()
        self.writer = self.writer_class(self.log_directory / stage.name, purge_step=step + 1)

    @hook
    def on_validation(self, step: int, log: list[dict[str, Any]]) -> None:
        """Write each metric of the latest log entry as a scalar."""
        for name, value in log[-1].items():
            if self.writer and name != "step":
                self.writer.add_scalar(name, value, step)

    @hook
    def on_close(self) -> None:
        """Close the current writer."""
        if self.writer:
            self.writer.close()
