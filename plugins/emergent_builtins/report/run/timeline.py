"""Reads the timeline of a run's training: its log, its generations and its extensions."""

import math
from itertools import accumulate

from emergent import Run

Curve = dict[int, float]
"""A logged metric's value by training step."""


def read_log(run: Run) -> dict[str, dict[str, Curve]]:
    """Return the curves in log.csv by stage, and then by metric. An undefined value is NaN."""
    log: dict[str, dict[str, Curve]] = {}
    for row in run.rows("log.csv"):
        curve = log.setdefault(row["stage"], {}).setdefault(row["metric"], {})
        curve[int(row["step"])] = float(row["value"] or "nan")
    return log


def get_accuracy_metrics(run: Run) -> set[str]:
    """Return the log's names for the accuracy on a split, such as "train_accuracy".

    They are derived from the config, because the name of a game's metric may end in "_accuracy" too.
    """
    experiment = run.info["experiment"]
    stage_configs = [config for config in experiment.get("stages", {}).values() if isinstance(config, dict)]
    splits = {"train", "validation"}
    for config in (experiment, *stage_configs):
        splits.update(config.get("curves", []))
    return {f"{split}_accuracy" for split in splits}


def get_generation_length(run: Run) -> int | None:
    """Return the number of steps per generation, or None if the run has no generations hook."""
    experiment = run.info["experiment"]
    for name, hook_config in experiment.get("hooks", {}).items():
        if isinstance(hook_config, dict) and hook_config.get("type", name) == "generations":
            return max(round(hook_config["every"] * experiment.get("step_scale", 1)), 1)
    return None


def get_generation_number(step: int, generation_length: int) -> int:
    """Return the 1-based generation of a log entry. Agents are reinitialized just after their last entry."""
    return math.ceil(step / generation_length)


def get_extension_steps(run: Run, last_step: int) -> list[int]:
    """Return the steps of the last stage at which an extension began, in descending order."""
    return [last_step - step_count for step_count in accumulate(reversed(run.info.get("extensions", [])))]


def format_stage_name(label: str) -> str:
    """Quote a stage's label for a sentence. An extension such as "train+500" is spelled out."""
    name, _, step_count = label.rpartition("+")
    return f"“{name}” and {int(step_count):,} more steps" if name and step_count.isdigit() else f"“{label}”"
