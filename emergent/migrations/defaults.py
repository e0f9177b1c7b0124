"""The defaults of earlier formats. A run or sweep directory keeps those of the format that it was created in."""

from collections.abc import Callable

from emergent.base.config import AnyDict

PluginDefaults = dict[tuple[str, str], AnyDict]
"""Default settings, by plugin kind and type."""

FORMAT_1_CORE_DEFAULTS: AnyDict = {
    "steps": 3000,
    "batch_size": 128,
    "validate_every": 250,
    "checkpoint_every": 500,
    "step_scale": 1.0,
    "evaluation": {"standard_error": 0.002, "min_rounds": 1000},
}
"""The core's defaults in format 1, whose saved experiments omitted them."""

FORMAT_1_DEFAULTS: PluginDefaults = {
    # Games.
    ("game", "table"): {"as_written": True, "split_column": ""},
    ("game", "graph_files"): {"read": "basic", "degrees": False, "repeats": "exact", "named_splits": False},
    ("game", "vectors"): {"repeats": "exact"},
    # Channel stages.
    ("channel", "noise"): {"divide_by": "names", "extensions": ["wav", "flac", "ogg", "oga"]},
    ("channel", "room"): {"divide_by": "names", "extensions": ["wav", "flac", "ogg", "oga"]},
    # Metrics.
    ("metric", "topsim"): {"meaning_distance": "hamming"},
    # Agents and optimizers.
    ("speaker", "gru"): {"hidden": 256, "embedding_scale": 0.3, "spread": 0.0, "long_memory": False},
    ("listener", "symbols"): {"hidden": 256, "embedding_scale": 0.3, "gain": 1.0, "long_memory": False},
    ("optimizer", "cross_entropy"): {"learning_rate": 1e-3},
    ("optimizer", "dqn"): {
        "learning_rate": 1e-3,
        "betas": [0.9, 0.999],
        "epsilon": [0.2, 0.2, 0.15, 0.05],
        "temperature": [0.025, 0.01],
    },
    ("speaker", "articulator"): {"formants": "independent"},
}
"""The settings that reproduce a plugin's behaviour in format 1, where its current defaults do not."""

FORMAT_2_DEFAULTS: PluginDefaults = {
    ("game", "images"): {"mirrored_copies": False, "bit_depth": 16, "model_interpolation": False},
    ("game", "graph_files"): {"merge_repeated_edges": False},
    ("game", "table"): {"thousands": False},
    ("game", "vectors"): {"suffixed_labels": True},
    ("game", "colours"): {"suffixed_labels": True},
    ("encoder", "pretrained"): {"model_interpolation": False},
    ("channel", "noise"): {"lossy_copies": False},
}
"""The settings that reproduce a plugin's behaviour in formats 1 and 2, where its current defaults do not."""

KIND_BY_SECTION = {"channel": "channel", "metrics": "metric"}
"""The config sections whose plugins have user-chosen names. Any other plugin's section is named after its kind."""


def get_legacy_core_defaults(format_version: int) -> AnyDict:
    """Return the core settings whose defaults in ``format_version`` replace the current ones."""
    return FORMAT_1_CORE_DEFAULTS if format_version == 1 else {}


def get_plugin_defaults(format_version: int) -> PluginDefaults:
    """Return the settings that give plugins the behaviour that they had in ``format_version``."""
    defaults: PluginDefaults = {}
    for last_version, version_defaults in ((2, FORMAT_2_DEFAULTS), (1, FORMAT_1_DEFAULTS)):
        if format_version <= last_version:
            defaults |= {plugin: defaults.get(plugin, {}) | settings for plugin, settings in version_defaults.items()}
    return defaults


def get_setup_overrides(format_version: int) -> AnyDict:
    """Return the fields of `Setup` that give plugins the behaviour that they had in ``format_version``."""
    overrides: AnyDict = {"defaults": get_plugin_defaults(format_version)}
    if format_version == 1:  # It trained a listener on the correct answers even with an optimizer such as REINFORCE.
        overrides["teaches_answers"] = True
    return overrides


def add_plugin_defaults(section: AnyDict, format_version: int, name: str = "", parent_name: str = "") -> None:
    """Add `get_plugin_defaults` in place to every plugin's config in ``section``, recursively.

    Args:
        section: A whole experiment, or one config section of it.
        format_version: The format that ``section`` was saved in.
        name: The last part of the section's key.
        parent_name: The part before it.
    """
    for child_name, child in section.items():
        if isinstance(child, dict):
            add_plugin_defaults(child, format_version, child_name, parent_name=name)
    kind = KIND_BY_SECTION.get(parent_name, name)
    for key, value in get_plugin_defaults(format_version).get((kind, str(section.get("type"))), {}).items():
        section.setdefault(key, value)


def get_default_precision(
    format_version: int, device: str, parameter_count: int, choose_precision: Callable[..., str]
) -> str:
    """Return the default precision in ``format_version``, so that all cells of an old sweep use the same one.

    Args:
        format_version: The format that the directory was created in.
        device: The training device.
        parameter_count: The size of the largest agent. Format 1 ignored it.
        choose_precision: The current default, as a function of the device and, optionally, a parameter count.
    """
    if format_version < 3 and device != "cpu":
        return "float32"
    return choose_precision(device) if format_version == 1 else choose_precision(device, parameter_count)
