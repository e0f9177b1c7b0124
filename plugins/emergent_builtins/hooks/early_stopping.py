"""Ends a stage when a metric of the training log reaches a target, or stops improving."""

from typing import Any

from pydantic import Field

from emergent import Config, ConfigError, Plugin, Stage, UnknownNameError, hook, suggest

METRIC_KEY = "hooks.early_stopping.metric"


class EarlyStoppingConfig(Config):
    """Settings of `EarlyStopping`. At least one of ``target`` and ``patience`` is required."""

    metric: str = "validation_accuracy"
    """The metric of the training log to maximize, such as validation_accuracy, train_accuracy or reward."""
    target: float | None = None
    """Stop when the metric is at least this value."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many consecutive log entries without a new maximum."""


class EarlyStopping(Plugin):
    """The ``early_stopping`` hook. The stage keeps its latest parameters, not those of its best log entry."""

    config: EarlyStoppingConfig
    packable = True
    log_metrics = ()

    def build(self) -> None:
        """Raise `ConfigError` if no stopping criterion is set."""
        if self.config.target is None and self.config.patience is None:
            raise ConfigError("early stopping needs a criterion; set target, patience or both")

    @hook
    def on_stage(self, stage: Stage) -> None:
        """Raise `ConfigError` if the metric is the accuracy on a split other than train or validation."""
        split = self.config.metric.removesuffix("_accuracy")
        if split in stage.scene.game.splits and split not in ("train", "validation"):
            raise ConfigError(
                f"{METRIC_KEY}: '{self.config.metric}' would select the agents on the held-out data of the split "
                f"'{split}'; use validation_accuracy",
                METRIC_KEY,
            )

    @hook
    def on_validation(self, log: list[dict[str, Any]]) -> bool:
        """Return whether the stage should stop. Raise `UnknownNameError` if ``log`` lacks the metric."""
        config = self.config
        if config.metric not in log[-1]:
            raise UnknownNameError(
                f"{METRIC_KEY}: the training log has no metric '{config.metric}'; {suggest(config.metric, log[-1])}",
                METRIC_KEY,
            )
        values = [entry[config.metric] for entry in log]
        has_reached_target = config.target is not None and values[-1] >= config.target
        entries_since_best = len(values) - 1 - values.index(max(values))
        return has_reached_target or (config.patience is not None and entries_since_best >= config.patience)
