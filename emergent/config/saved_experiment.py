"""Loads the ``experiment.toml`` of a run directory when a user passes it as an ordinary experiment file."""

import json
from pathlib import Path

from emergent.base.config import AnyDict
from emergent.migrations.defaults import add_plugin_defaults
from emergent.migrations.run_directories import get_initial_format


def is_saved_experiment(path: Path) -> bool:
    """Return whether ``path`` is the ``experiment.toml`` that a run wrote into its directory."""
    return path.name == "experiment.toml" and path.with_name("run.json").exists()


def upgrade_saved_experiment(config: AnyDict, path: Path) -> None:
    """Add to ``config``, in place, the settings that plugins have gained since the run was created.

    Their values reproduce the behaviour of that time. The original run gets them as defaults, but a new run that
    starts from this file has only ``config``.

    Args:
        config: The parsed content of ``path``.
        path: A file for which `is_saved_experiment` is true.
    """
    info = json.loads(path.with_name("run.json").read_bytes())
    add_plugin_defaults(config, get_initial_format(info))
