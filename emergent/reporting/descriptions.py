"""Builds the subtitle of a run's report. A preset's description is used only if the run did not change the preset."""

import json
from contextlib import suppress
from typing import Any

from emergent.base import registry
from emergent.base.config import AnyDict
from emergent.base.errors import UserError
from emergent.config.loader import Experiment, get_preset_path, read_toml
from emergent.config.sources import ConfigSection, Key
from emergent.migrations.run_directories import stores_unused_settings
from emergent.runs.run import Run

HARDWARE_SETTINGS = ("device", "threads", "precision", "compile")
IGNORED_SETTINGS = ("description", "seed", *HARDWARE_SETTINGS, "checkpoint_every", "evaluation", "data")
"""The top-level keys that may differ from the preset without invalidating its description."""
MAX_LISTED_CHANGES = 6


def describe_run(run: Run) -> str:
    """Return the run's description and seed, in one line.

    If the description is inherited from a preset whose settings the run changed, the changes are listed instead.
    """
    experiment = run.info["experiment"]
    text = experiment.get("description", "")
    if text and (preset := _find_preset_by_description(text)):
        try:
            changes = _list_changes(preset, run)
        except UserError:  # The preset cannot be built on this host, for example because its data has moved.
            text, changes = f"Based on the preset {preset}", []
        if len(changes) > MAX_LISTED_CHANGES:
            changes[MAX_LISTED_CHANGES:] = [f"and {len(changes) - MAX_LISTED_CHANGES} more"]
        if changes:
            text = f"The preset {preset}, with {', '.join(changes)}"
    return " · ".join(filter(None, [text, f"seed {experiment.get('seed', 0)}"]))


def _find_preset_by_description(description: str) -> str | None:
    for name in registry.list_names("preset"):
        with suppress(UserError, OSError):  # A third-party preset may be broken.
            if read_toml(get_preset_path(name)).get("description") == description:
                return name
    return None


def _list_changes(preset: str, run: Run) -> list[str]:
    """Return ``key = value`` for each setting that differs from ``preset``. A replaced plugin lists only its type."""
    from emergent.runs.preparation import make_plan  # Imported lazily, since it imports torch.

    run_config, initial_format = run.info["experiment"], run.info["began_in"]
    experiment = Experiment.load(preset)
    experiment.add_source(ConfigSection.from_dict({"data": run_config.get("data", {})}, "the run"), None)
    run_values = _flatten_config(run_config)
    preset_plan = make_plan(experiment, run._memo, initial_format)
    preset_values = _flatten_config(preset_plan.resolved_config.to_dict(use=False))
    changed_keys = [key for key, value in run_values.items() if value != preset_values.get(key)]
    if stores_unused_settings(run.info):
        changed_keys = [
            key for key in changed_keys if key in preset_values or key[-1] == "type" or run_values[key] is False
        ]
    replaced_sections = [key[:-1] for key in changed_keys if key[-1] == "type"]
    return [
        f"{'.'.join(key)} = {json.dumps(run_values[key], ensure_ascii=False)}"
        for key in changed_keys
        if not any(key[: len(section)] == section and key != (*section, "type") for section in replaced_sections)
    ]


def _flatten_config(experiment: AnyDict) -> dict[Key, Any]:
    """Return the values by key path, as ``run.json`` stores them. A ``load`` path is reduced to its last component."""
    entries = ConfigSection.from_dict(json.loads(json.dumps(experiment)), "").exclude_keys(*IGNORED_SETTINGS).entries
    values = {key: entry.value for key, entry in entries.items() if entry.value != {}}
    return {key: str(value).rpartition("/")[2] if key[-1] == "load" else value for key, value in values.items()}
