"""Interprets the ``run.json`` and the output files of formats 1 and 2. ``info`` is the content of a ``run.json``."""

import inspect
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from emergent.base.atomic_io import digest
from emergent.base.config import AnyDict
from emergent.base.plugin import Plugin

CODE_PREFIX = "the code of "
"""Starts the provenance label of a user's plugin."""
HOOK_PREFIX = "the hook "
"""Starts the provenance label of a hook that was passed as an argument."""

FlatSettings = dict[tuple[str, ...], Any]
"""An experiment's values, by the parts of their dotted keys."""


def get_initial_format(info: AnyDict) -> int:
    """Return the format that a run or sweep directory was created in, and whose defaults it keeps."""
    return int(info.get("began_in") or info["format"])


def get_lexicon_info(info: AnyDict) -> AnyDict:
    """Return the ``lexicon`` entry of ``info``. If the run did not store one, the result has only ``needs_game``.

    Format 1 computed its metrics from the lexicon alone, and format 2 also from the game.
    """
    return info.get("lexicon", {"needs_game": info["began_in"] > 1})


def stores_unused_settings(info: AnyDict) -> bool:
    """Return whether the stored experiment also lists settings that had no effect, as that of format 1 does."""
    return bool(info["began_in"] == 1)


def upgrade_settings(info: AnyDict, stored: FlatSettings, current: FlatSettings) -> FlatSettings:
    """Return the ``stored`` settings of a run, with each ``layout`` that it inferred replaced by the ``current`` one.

    Formats 1 and 2 inferred an empty ``layout``. The resulting talkers are still compared, in the provenance.
    """
    if info["began_in"] >= 3:
        return stored
    return stored | {key: value for key, value in current.items() if is_inferred_layout(key, stored.get(key))}


def is_inferred_layout(key: tuple[str, ...], stored_value: object) -> bool:
    """Return whether ``key`` is a ``layout`` that the run inferred, and that the user must now supply."""
    return key[-1] == "layout" and stored_value == ""


def has_output_checksums(info: AnyDict) -> bool:
    """Return whether a finished run lists its outputs in ``info``. If not, use `has_intact_legacy_outputs`."""
    return "outputs" in info or info["began_in"] > 2


def has_intact_legacy_outputs(run_directory: Path, info: AnyDict, file_names: Iterable[str]) -> bool:
    """Return whether the outputs of format 1 or 2, which stored no checksums, appear to be complete.

    A truncated CSV file is detected unless it was cut at the end of a line.
    """
    try:
        json.loads((run_directory / "details.json").read_text(encoding="utf-8"))
    except ValueError:
        return False
    csv_paths = (run_directory / name for name in file_names if name.endswith(".csv"))
    has_complete_lines = all(path.read_bytes().endswith(b"\n") for path in csv_paths)
    return has_complete_lines and (info["began_in"] == 1 or "lexicon" in info)


def list_unhashed_code(info: AnyDict) -> list[str]:
    """Return the provenance labels of the user's plugins for which format 2 stored a checksum of the bytecode.

    Such a checksum cannot be compared with a source hash.
    """
    is_format_2 = info.get("format") == info["began_in"] == 2
    return [label for label in info["provenance"] if is_format_2 and label.startswith(CODE_PREFIX)]


def stores_file_checksums(info: AnyDict) -> bool:
    """Return whether the provenance identifies a user's plugin by a checksum of one file, as that of format 1 does."""
    return bool(info["began_in"] == 1)


def compute_legacy_code_provenance(info: AnyDict, plugins: Iterable[Plugin]) -> dict[str, str]:
    """Return the provenance of the code of ``plugins`` as format 1 computed it, or nothing for a later format."""
    provenance = {}
    for plugin in plugins if stores_file_checksums(info) else ():
        path = Path(getattr(inspect.getmodule(type(plugin)), "__file__", None) or "")
        if path.is_file():
            provenance[f"{CODE_PREFIX}{plugin.type_name}"] = f"checksum {digest(path.read_bytes())[:12]}"
    return provenance


def upgrade_provenance(info: AnyDict, current: dict[str, str], is_trained: bool) -> dict[str, str]:
    """Return the provenance in ``info``, with current hashes in place of those that format 2 computed.

    A hook that changed the run must still be passed, and is matched by its name. An unfinished run also records the
    other hooks that are passed now. A finished one does not, since they would never be called.

    Args:
        info: The stored ``run.json``.
        current: The provenance of the run as it is built now.
        is_trained: Whether the last stage is finished.
    """
    provenance = dict(info["provenance"])
    for label in list_unhashed_code(info):
        del provenance[label]
        if label in current:
            provenance[label] = current[label]
    if info.get("format", 1) < 3:
        for label in current:  # The plugin's entry for this data now replaces the separate checksum of its content.
            if f"the content of {label}" not in current:
                provenance.pop(f"the content of {label}", None)
        hooks = {label: text for label, text in current.items() if label.startswith(HOOK_PREFIX)}
        provenance |= {label: text for label, text in hooks.items() if label in provenance or not is_trained}
    return provenance


def may_have_unrecorded_hooks(info: AnyDict) -> bool:
    """Return whether a run may have been trained with hooks that its provenance does not list."""
    return info["began_in"] == 1 or "watched_by" in info


def describe_unhashed_code(run_directory: Path, code_labels: list[str]) -> str:
    """Return the warning for a run that is resumed although `list_unhashed_code` returned ``code_labels``."""
    return (
        f"{run_directory} has format 2, so {' and '.join(code_labels)} cannot be compared with the source that it was "
        "trained with. If you have edited that since, train in a new directory. From now on, an edit is an error."
    )
