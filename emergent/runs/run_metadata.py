"""Maintains the ``run.json`` and ``experiment.toml`` of a run that is being executed."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import tomli_w

from emergent.base.atomic_io import atomic
from emergent.base.errors import RunMismatchError
from emergent.config.sources import ConfigSection
from emergent.migrations.run_directories import upgrade_provenance
from emergent.runs.checkpoints import Checkpoints
from emergent.runs.directory import OutputDirectory
from emergent.runs.preparation import PreparedRun, describe_hooks


class RunMetadata:
    """The description of a run in its directory: settings, provenance, versions and extensions.

    Attributes:
        info: The content of ``run.json``: that of ``prepared``, until `load_stored` replaces it.
    """

    def __init__(self, prepared: PreparedRun, directory: OutputDirectory) -> None:
        self._prepared, self.directory = prepared, directory
        self.info = prepared.info

    @property
    def labels(self) -> list[str]:
        """The names of the stages, followed by those of the last stage's extensions, such as ``train+500``."""
        names = [stage.name for stage in self._prepared.plan.stages]
        return names + [f"{names[-1]}+{total}" for total in accumulate(self.info.get("extensions", []))]

    def update(self, **changes: Any) -> None:
        """Set keys of ``run.json``. The file is written only if a value changes."""
        if any(self.info.get(key) != value for key, value in changes.items()):
            self.info = self.info | changes
            self.directory.write_info(self.info)

    def load_stored(self) -> None:
        """Read the directory's ``run.json``. Raise `RunMismatchError` if it describes a different run."""
        stored = self.directory.read_info()
        self._prepared.require_same_run(self.directory.path, stored)
        self.info = stored

    def upgrade_provenance(self) -> None:
        """Store the provenance in the current format. Call it only after the checkpoints have been verified."""
        is_trained = self._has_checkpoint(self._prepared.plan.stages[-1].name)
        self.update(provenance=upgrade_provenance(self.info, self._prepared.info["provenance"], is_trained))

    def record_versions(self) -> None:
        """Add the current software versions to ``resumed_with`` if they are new. Call it before doing any work."""
        current_versions, resumed_with = self._prepared.info["versions"], self.info.get("resumed_with", [])
        if current_versions not in [self.info["versions"], *resumed_with]:
            self.update(resumed_with=[*resumed_with, current_versions])

    def write_experiment(self) -> None:
        """Write ``experiment.toml``: the settings in ``run.json``, and those that were set now, such as data paths."""
        stored = ConfigSection.from_dict(self.info["experiment"], "").exclude_keys("data")
        keys = stored.entries.keys() | self._prepared.plan.outline.root.entries.keys()
        entries = ConfigSection.from_dict(self._prepared.info["experiment"], "").entries
        current = ConfigSection({key: entry for key, entry in entries.items() if key in keys})
        with atomic(self.directory.path / "experiment.toml", "wb") as file:
            tomli_w.dump(current.with_defaults(stored).to_dict(use=False), file)

    def start_extension(self, step_count: int, hooks: Sequence[object]) -> None:
        """Add an extension to ``run.json``, unless this call repeats one that was interrupted.

        Args:
            step_count: The number of additional training steps.
            hooks: The hooks that were passed to this call.

        Raises:
            RunMismatchError: If an unfinished extension has another step count, or began with other hooks.
        """
        extensions, is_finished = self.info.get("extensions", []), self.labels == self.info["stages"]
        if is_finished and self.info.get("pending_extension") != step_count:
            self.update(
                extensions=[*extensions, step_count],
                pending_extension=step_count,
                extension_hooks=self.info.get("extension_hooks", {}) | {str(len(extensions)): describe_hooks(hooks)},
            )
        elif extensions[-1] != step_count:
            raise RunMismatchError(
                f"{self.directory.path} has an unfinished extension of {extensions[-1]} steps, but steps={step_count} "
                f"was requested; finish it first, with steps={extensions[-1]}",
                "steps",
            )
        else:
            self.validate_extension_hooks(hooks)

    def validate_extension_hooks(self, hooks: Sequence[object]) -> None:
        """Raise `RunMismatchError` if an unfinished extension began with other hooks that can change training."""
        last_index = len(self.info.get("extensions", [])) - 1
        expected = self.info.get("extension_hooks", {}).get(str(last_index))
        if expected is None or self._has_checkpoint(self.labels[-1]):
            return
        if expected != (actual := describe_hooks(hooks)):
            raise RunMismatchError(
                f"the extension '{self.labels[-1]}' of {self.directory.path} began with {expected or 'no hook'}, and "
                f"now has {actual or 'no hook'} that could change training; call extend with the same hooks"
            )

    def _has_checkpoint(self, label: str) -> bool:
        return Checkpoints(self.directory.path).get_path(label).exists()
