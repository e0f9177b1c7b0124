"""A run that is being executed. `emergent.runs.stage_loop` takes it through its stages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from emergent.base.config import AnyDict
from emergent.runs.directory import OutputDirectory
from emergent.runs.outputs import has_intact_outputs
from emergent.runs.preparation import PreparedRun
from emergent.runs.run_metadata import RunMetadata
from emergent.runs.stage_checkpoints import StageCheckpoints
from emergent.runs.stage_results import StageResults
from emergent.training.hooks import can_change_training, create_dispatcher
from emergent.training.trainer import RunState


class ActiveRun:
    """Ties a prepared run to its directory and its hooks. Use it within `open`.

    Args:
        prepared: The run's plan and description.
        directory: The run directory, which may hold an earlier attempt at the same run.
        hooks: The hooks that were passed as arguments, in addition to those of the experiment.

    Attributes:
        metadata: Maintains ``run.json`` and ``experiment.toml``.
        checkpoints: Saves, verifies and restores the checkpoints of the stages.
        results: Evaluates the stages, and writes the log and the output files.
        dispatcher: Sends events to all hooks.
        can_share_stages: Whether stages may be exchanged with other runs. A hook would miss a stage that is reused,
            or may have changed one that is shared.
        error: The exception that has failed this run. The other runs of a pack continue.
    """

    def __init__(self, prepared: PreparedRun, directory: OutputDirectory, hooks: Sequence[object] = ()) -> None:
        self.prepared, self.plan, self.directory = prepared, prepared.plan, directory
        self.seed, self.hooks = self.plan.settings.seed, [*self.plan.hooks, *hooks]
        self.dispatcher = create_dispatcher(self.hooks)
        self.can_share_stages = not self.plan.hooks and not any(map(can_change_training, hooks))
        self.error: Exception | None = None
        self.metadata = RunMetadata(prepared, directory)
        self.checkpoints = StageCheckpoints(prepared, self.metadata, self.hooks)
        self.results = StageResults(self.plan, self.metadata, self.checkpoints, self.dispatcher)

    @property
    def info(self) -> AnyDict:
        """The current content of ``run.json``."""
        return self.metadata.info

    @contextmanager
    def open(self, wait: bool = False) -> Iterator[None]:
        """Lock the directory, initialize or verify it, and send the hook events ``on_start`` and ``on_close``.

        Args:
            wait: Whether to wait for another process to release the lock, instead of raising an error.

        Raises:
            RunDirectoryError: If the directory is locked, or holds unrelated files.
            RunMismatchError: If it holds a run with other settings, code or data.
        """
        with self.directory.lock("run.json", wait):
            for partial_file in self.directory.path.rglob(".*.partial"):
                partial_file.unlink()
            if (self.directory.path / "run.json").exists():
                self.metadata.load_stored()
                self.checkpoints.verify_stored()
                self.metadata.upgrade_provenance()
            else:
                self.directory.write_info(self.info)
            self.metadata.write_experiment()
            try:
                self.dispatcher.on_start(folder=self.directory.path)
                yield
            finally:
                self.dispatcher.on_close()

    def is_complete(self) -> bool:
        """Return whether the outputs cover every stage, and all outputs and checkpoints are intact."""
        has_outputs = self.info["stages"] == self.metadata.labels and has_intact_outputs(self.directory)
        return has_outputs and self.checkpoints.are_all_intact()

    def create_training_state(self, index: int) -> RunState:
        """Return the trainer's state for a stage. It has no store if the stage is finished, or the run has failed."""
        stage = self.checkpoints.get_stage(index)
        is_extension = stage.planned_steps is not None
        initial_checkpoint = self.checkpoints.get_finished(index - 1) if is_extension else None
        needs_training = not self.error and not self.checkpoints.is_finished(index)
        store = self.checkpoints.create_store(index) if needs_training else None
        return RunState(stage, self.seed, self.dispatcher, store, initial_checkpoint)
