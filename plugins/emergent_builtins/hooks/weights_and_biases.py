"""Sends the settings, the training log and the results to Weights & Biases. It requires the wandb extra."""

import json
import math
import uuid
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from emergent import Config, ConfigError, DependencyError, Plugin, Run, Stage, atomic, hook, kept_environment
from emergent_builtins.report.run.experiment import redact_experiment


class WeightsAndBiasesConfig(Config):
    """Settings of `WeightsAndBiases`. They are passed to ``wandb.init``."""

    project: str = "emergent"
    """The project that the run belongs to."""
    entity: str | None = None
    """The user or team that owns the project. The default is that of your login."""
    group: str | None = None
    """A name that groups related runs, such as those of a sweep."""
    tags: list[str] = Field(default_factory=list)
    """Tags by which the run can be filtered."""
    mode: Literal["online", "offline"] | None = None
    """With offline, data is only written to the run's wandb/ directory, for `wandb sync`. The default is wandb's own
    configuration."""


class WeightsAndBiases(Plugin):
    """The ``wandb`` hook. A run that is resumed or extended keeps its run ID."""

    config: WeightsAndBiasesConfig
    passive = True
    log_metrics = ()
    packable = True

    def build(self) -> None:
        """Import wandb, and let it validate ``project`` and ``tags`` before training starts.

        Raises:
            DependencyError: wandb is not installed.
            ConfigError: wandb rejects a setting.
        """
        try:
            import wandb
        except ImportError:
            raise DependencyError("Weights & Biases is not installed; run: pip install wandb") from None
        for key, wandb_field in (("project", "project"), ("tags", "run_tags")):
            try:
                wandb.Settings(**{wandb_field: getattr(self.config, key)})
            except wandb.Error as error:
                raise ConfigError(str(error), key) from None
            except ValidationError as error:
                raise ConfigError(error.errors()[0]["msg"].removeprefix("Value error, "), key) from None
        self.wandb = wandb
        self.wandb_run: Any = None

    @hook
    def on_start(self, folder: Path) -> None:
        """Record the run's or the evaluation's directory."""
        self.output_directory, self.has_ended = folder, False

    @hook
    def on_stage(self, stage: Stage) -> None:
        """Plot the metrics of ``stage`` against its own step counter.

        wandb's global counter would drop the steps of later stages, and those that a resumed run repeats.
        """
        self._get_wandb_run().define_metric(f"{stage.name}/*", step_metric=f"{stage.name}/step")

    @hook(trylast=True)
    def on_validation(self, stage: Stage, log: list[dict[str, Any]]) -> None:
        """Send the latest log entry, after the other hooks have added their metrics."""
        self._get_wandb_run().log({f"{stage.name}/{name}": value for name, value in log[-1].items()})

    @hook
    def on_evaluation(self, results: list[Any]) -> None:
        """Add the defined results to the summary, as ``results/STAGE/CONDITION/SPLIT/METRIC``."""
        values = {
            "/".join(["results", *result[:4]]): result.value for result in results if not math.isnan(result.value)
        }
        self._get_wandb_run().summary.update(values)

    @hook
    def on_end(self, run: Run) -> None:
        """Record that the run has finished."""
        self.has_ended = True

    @hook
    def on_close(self) -> None:
        """Finish the wandb run, as failed if training did not reach its end."""
        if self.wandb_run is not None:
            is_evaluation = not (self.output_directory / "run.json").exists()
            self.wandb_run.finish(exit_code=0 if self.has_ended or is_evaluation else 1)
            self.wandb_run = None

    def _get_wandb_run(self) -> Any:
        """Return the wandb run. It is started on first use, so that repeating a finished run sends nothing."""
        if self.wandb_run is None:
            self.wandb_run = self._start_wandb_run()
        return self.wandb_run

    @kept_environment()
    def _start_wandb_run(self) -> Any:
        try:
            wandb_run = self.wandb.init(
                **self.config.model_dump(),
                id=self._get_run_id(),
                resume="allow",
                reinit="create_new",  # The caller, and the other runs of a pack, may have wandb runs open.
                name=self.output_directory.name,
                dir=self.output_directory,
                settings=self.wandb.Settings(console="off"),
            )
        except self.wandb.Error as error:
            raise DependencyError(
                f'hooks.wandb: {error} Run `wandb login`, or set mode = "offline".', "hooks.wandb"
            ) from None
        info_path = self.output_directory / "run.json"
        if info_path.exists():
            experiment = json.loads(info_path.read_text(encoding="utf-8"))["experiment"]
            wandb_run.config.update(redact_experiment(experiment), allow_val_change=True)
        return wandb_run

    def _get_run_id(self) -> str:
        """Return the run ID that is stored in the run directory, creating it on first use."""
        path = self.output_directory / "wandb" / "id"
        if not path.exists():
            with atomic(path) as file:
                file.write(uuid.uuid4().hex)
        return path.read_text()
