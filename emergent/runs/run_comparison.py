"""Compares a planned run with the ``run.json`` of a directory, to decide whether the directory can be resumed."""

from pathlib import Path
from typing import Any

from emergent.base import registry
from emergent.base.config import AnyDict
from emergent.base.errors import RunMismatchError
from emergent.base.source_hash import hash_framework_source
from emergent.builders.plan import Plan
from emergent.config.sources import ConfigSection, Entry, Key
from emergent.migrations.run_directories import (
    HOOK_PREFIX,
    compute_legacy_code_provenance,
    may_have_unrecorded_hooks,
    upgrade_provenance,
    upgrade_settings,
)
from emergent.runs.checkpoints import Checkpoints

NOT_SET = "not set"
HOOK_HINT = (
    "a hook with on_stage, on_step or on_validation counts as changing the run unless its class sets passive = True; "
    "pass the hooks that the run began with, or "
)


def validate_same_run(plan: Plan, current: AnyDict, run_directory: Path, stored: AnyDict) -> None:
    """Raise `RunMismatchError` at the first setting or provenance entry in which two runs differ.

    Args:
        plan: The plan of the current run.
        current: The ``run.json`` of the current run.
        run_directory: The directory of the stored run.
        stored: Its ``run.json``.
    """

    def create_error(name: str, old_value: Any, new_value: Any, key: str = "") -> RunMismatchError:
        hint = HOOK_HINT if name.startswith(HOOK_PREFIX) else ""
        return RunMismatchError(
            f"{run_directory} holds a different run: {name} was {old_value}, and is now {new_value}; "
            f"{hint}to start a new run, choose another directory with --out",
            key,
        )

    if setting := _find_difference(*_select_settings(plan, current, stored)):
        key = ".".join(setting[0])
        raise create_error(key, *setting[1:], key)
    if provenance_entry := _find_difference(*_select_provenance(plan, current, run_directory, stored)):
        raise create_error(*provenance_entry)


def _find_difference[K](old: dict[K, Any], new: dict[K, Any]) -> tuple[K, Any, Any] | None:
    """Return the first key whose values differ, with both values."""
    for key in old | new:
        old_value, new_value = old.get(key, NOT_SET), new.get(key, NOT_SET)
        if old_value != new_value:
            return key, old_value, new_value
    return None


def _is_same_release(current: AnyDict, stored: AnyDict) -> bool:
    return bool(stored["versions"][registry.DISTRIBUTION] == current["versions"][registry.DISTRIBUTION])


def _select_settings(plan: Plan, current: AnyDict, stored: AnyDict) -> tuple[dict[Key, Any], dict[Key, Any]]:
    """Return the stored and the current settings that must be equal."""
    old, new = _flatten_settings(stored["experiment"]), _flatten_settings(current["experiment"])
    specified, defaults = plan.outline.root.entries, plan.builder.defaults
    if _is_same_release(current, stored):
        # A setting without effect is not saved, but its default is. Whether it has an effect follows from the others.
        new = {key: value for key, value in new.items() if key in old or key in specified or key not in defaults}
        old = {key: value for key, value in old.items() if key in new or key not in specified}
    else:  # This release may have more settings, and the other may have saved settings without effect.
        new = {key: value for key, value in new.items() if key in old or _is_set_by_user(specified.get(key))}
        new |= {key: entry.value for key, entry in (defaults | specified).items() if key in old and key not in new}
    return upgrade_settings(stored, old, new), new


def _select_provenance(
    plan: Plan, current: AnyDict, run_directory: Path, stored: AnyDict
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the stored and the current provenance entries that must be equal."""
    new = dict(current["provenance"])
    is_trained = Checkpoints(run_directory).get_path(plan.stages[-1].name).exists()
    old = upgrade_provenance(stored, new, is_trained)
    if _is_same_release(current, stored):
        label = "emergent's own source"
        old[label], new[label] = stored["versions"]["source"], hash_framework_source()
        return old, new
    # This release may record more entries.
    compares_hooks = not (is_trained and may_have_unrecorded_hooks(stored))
    new = {
        label: text for label, text in new.items() if label in old or (compares_hooks and label.startswith(HOOK_PREFIX))
    }
    legacy_entries = compute_legacy_code_provenance(stored, plan.builder.plugins)
    return old, {label: legacy_entries.get(label, text) for label, text in new.items()}


def _flatten_settings(experiment: AnyDict) -> dict[Key, Any]:
    """Return the values by key. Data paths are omitted, since the provenance identifies data by its content."""
    entries = ConfigSection.from_dict(experiment, "").exclude_keys("data", "description").entries
    return {key: entry.value for key, entry in entries.items()}


def _is_set_by_user(entry: Entry | None) -> bool:
    """Return whether the user wrote a value, as opposed to a default or a preset that has since made one explicit."""
    return entry is not None and entry.is_explicit and entry.value != {}
