"""A Hatch metadata hook that turns each section ``[KIND]`` of registry.toml into the entry points ``emergent.KIND``."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class RegistryHook(MetadataHookInterface):
    """Registers the built-in plugins as entry points."""

    def update(self, metadata: dict[str, Any]) -> None:
        """Set ``metadata["entry-points"]`` from registry.toml."""
        registry = tomllib.loads(Path(self.root, "registry.toml").read_text(encoding="utf-8"))
        metadata["entry-points"] = {f"emergent.{kind}": names for kind, names in registry.items()}
