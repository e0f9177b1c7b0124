"""Reads an experiment: a TOML file or preset, the files that it extends, and the user's overrides."""

import tomllib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Any

from emergent.base import registry
from emergent.base.config import AnyDict
from emergent.base.defaults import DEFAULTS
from emergent.base.errors import ConfigError, UnknownNameError, suggest
from emergent.config.overrides import parse_value
from emergent.config.saved_experiment import is_saved_experiment, upgrade_saved_experiment
from emergent.config.schema import get_core_defaults
from emergent.config.sources import ConfigSection, Entry, Key, split_key

ExperimentSource = str | Path | Mapping[str, Any]
"""A preset's name, the path of a TOML file, or a dict with the content of such a file."""
Overrides = Mapping[str, Any] | Sequence[str]
"""``{"channel.noise.snr_db": 0}``, or as on the command line, ``["channel.noise.snr_db=0"]``."""


def get_preset_path(name: str, kind: str = "preset") -> Path:
    """Return the file ``<name>.toml`` in the package that the entry point of a preset or sweep refers to."""
    package = registry.load_plugin(kind, name)
    return Path(str(resources.files(package))) / f"{name.partition('@')[0]}.toml"


def locate_file(kind: str, source: str | Path, base_directory: Path) -> Path:
    """Return the absolute path of the file ``source``, or else of the registered file with that name.

    Args:
        kind: ``"preset"`` or ``"sweep"``.
        source: A path or a registered name.
        base_directory: The directory against which a relative path is resolved.

    Raises:
        UnknownNameError: ``source`` is neither a file nor a registered name.
    """
    path = base_directory / Path(source).expanduser()
    if not path.is_file():
        known_names = registry.list_names(kind)
        if str(source).partition("@")[0] not in known_names:
            raise UnknownNameError(f"'{source}' is neither a file nor a {kind}; {suggest(str(source), known_names)}")
        path = get_preset_path(str(source), kind)
    return path.resolve()


def is_path_key(key: Key) -> bool:
    """Return whether the setting ``key`` holds a file system path."""
    return key[0] in ("data", "programs") or (key[-1] == "load" and "agents" in key)


def read_toml(path: Path) -> AnyDict:
    """Parse a TOML file, which may start with a byte order mark.

    Raises:
        ConfigError: The file is not UTF-8, or not valid TOML.
    """
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None


def parse_override(text: str) -> tuple[str, Any]:
    """Split ``KEY=VALUE`` into the dotted key and the result of `parse_value`.

    Raises:
        ConfigError: ``text`` has no key or no equals sign.
    """
    key, separator, value_text = (part.strip() for part in text.partition("="))
    if not separator or not key:
        raise ConfigError(f"--set {text}: write KEY=VALUE, as in --set channel.noise.snr_db=0")
    value = parse_value(value_text)
    if is_path_key(split_key(key)) and not isinstance(value, str | dict):
        return key, value_text  # A directory's name may look like a number.
    return key, value


@dataclass
class Experiment:
    """The config sources of an experiment, and the result of merging them. No value has been validated yet."""

    name: str
    root: ConfigSection = field(default_factory=ConfigSection)
    """The merged config."""
    sources: list[ConfigSection] = field(default_factory=list)
    """The sources of ``root`` in order of increasing precedence, from the defaults to the last overrides."""
    overrides: list[Entry] = field(default_factory=list)
    """The entries that were added by `override`."""
    trusted: dict[str, type | Path] = field(default_factory=dict)
    """The ``module:Class`` types that the user named, each with its class or import directory."""
    channel_stage_names: set[str] = field(default_factory=set)
    """Every name in any ``channel.order``, including orders that were overridden later."""

    @staticmethod
    def load(source: ExperimentSource, overrides: Overrides = ()) -> Experiment:
        """Merge the defaults, the files that ``source`` extends, ``source`` itself, and ``overrides``.

        Raises:
            ConfigError: A file is missing or malformed, ``extends`` is cyclic, or an override is malformed.
        """
        name = "experiment" if isinstance(source, Mapping) else str(source)
        experiment = Experiment(Path(name).stem if Path(name).is_file() else name.replace("/", "-"))
        experiment.add_source(ConfigSection.from_dict(get_core_defaults() | DEFAULTS, "default"), None)
        experiment._read_source(source, Path.cwd(), ())
        return experiment.override(overrides)

    def _read_source(self, source: ExperimentSource, base_directory: Path, extends_chain: tuple[Path, ...]) -> None:
        """Add ``source`` after the sources that it extends. ``extends_chain`` holds the files that are being read."""
        if isinstance(source, Mapping):
            values, label, is_explicit = dict(source), "experiment", True
        else:
            path, label = locate_file("preset", source, base_directory), str(source)
            if path in extends_chain:
                cycle = " → ".join(file.name for file in (*extends_chain, path))
                raise ConfigError(f"extends forms a cycle: {cycle}; remove it from one of these files", "extends")
            is_saved = is_saved_experiment(path)
            is_explicit = (base_directory / Path(source).expanduser()).is_file() and not is_saved
            values, base_directory, extends_chain = read_toml(path), path.parent, (*extends_chain, path)
            if is_saved:
                upgrade_saved_experiment(values, path)
        if (parent := values.pop("extends", None)) is not None:
            if not isinstance(parent, str | Path):
                raise ConfigError(f"{label}: extends must be one preset name or one path, got {parent!r}", "extends")
            self._read_source(parent, base_directory, extends_chain)
        self.add_source(ConfigSection.from_dict(values, label), base_directory, is_explicit)

    def add_source(self, source: ConfigSection, base_directory: Path | None, is_explicit: bool = False) -> None:
        """Merge ``source`` into ``root`` with the highest precedence so far. Its entries are normalized in place.

        Args:
            source: The new entries.
            base_directory: The directory against which paths and ``module:Class`` types are resolved. If it is None,
                paths are unchanged and such types are not trusted.
            is_explicit: Whether the user wrote the entries; see `Entry.is_explicit`.
        """
        for key, entry in source.entries.items():
            entry.depth, entry.is_explicit = len(self.sources), is_explicit
            value = entry.value
            if value is True and len(key) == 2 and key[0] in ("metrics", "hooks"):
                entry.value = {}
            elif isinstance(value, type):
                entry.value = f"{value.__module__}:{value.__qualname__}"
                self.trusted[entry.value] = value
            elif is_path_key(key) and isinstance(value, str | Path) and value != "" and base_directory:
                entry.value = str((base_directory / Path(value).expanduser()).resolve())
            elif key[-1] == "type" and ":" in str(value) and base_directory:
                self.trusted[str(value)] = base_directory
            elif key[-2:] == ("channel", "order") and isinstance(value, list):
                self.channel_stage_names.update(map(str, value))
            elif isinstance(value, list) and base_directory:  # A list may name types, as hooks.snapshots.metrics does.
                self.trusted |= {item: base_directory for item in value if isinstance(item, str) and ":" in item}
        self.sources.append(source)
        self.root |= source

    def override(self, overrides: Overrides) -> Experiment:
        """Apply ``overrides`` in place, and return this experiment.

        Raises:
            ConfigError: An override is malformed.
            UnknownNameError: An override names a stage that does not exist, and none sets ``stages.order``.
        """
        values = overrides if isinstance(overrides, Mapping) else dict(map(parse_override, overrides))
        source = ConfigSection.from_dotted_keys(values, "--set")
        stage_names = self.root.get_section("stages").list_names()
        if ("stages", "order") not in source.entries:
            for key, entry in source.entries.items():
                if key[0] == "stages" and len(key) > 2 and key[1] not in stage_names:
                    hint = suggest(key[1], stage_names)
                    raise entry.locate_error(UnknownNameError(f"there is no stage '{key[1]}'; {hint}"))
        if source.entries:
            self.add_source(source, Path.cwd(), is_explicit=True)
        self.overrides += source.entries.values()
        return self

    def serialize(self) -> AnyDict:
        """Return the sources as plain data, from which `deserialize` rebuilds the experiment without reading a file.

        The experiment must have been loaded from a file or preset, so that it holds no class objects.
        """
        return {
            "name": self.name,
            "layers": [
                [[list(key), entry.value, entry.source, entry.is_explicit] for key, entry in source.entries.items()]
                for source in self.sources
            ],
            "trusted": {name: str(path) for name, path in self.trusted.items()},
            "ordered": sorted(self.channel_stage_names),
        }

    @staticmethod
    def deserialize(data: AnyDict) -> Experiment:
        """Rebuild an experiment from the result of `serialize`. No entry is marked as used."""
        trusted: dict[str, type | Path] = {name: Path(path) for name, path in data["trusted"].items()}
        experiment = Experiment(data["name"], trusted=trusted, channel_stage_names=set(data["ordered"]))
        for depth, rows in enumerate(data["layers"]):
            entries = (
                Entry(deepcopy(value), tuple(key), label, depth, is_explicit) for key, value, label, is_explicit in rows
            )
            experiment.sources.append(ConfigSection({entry.key: entry for entry in entries}))
            experiment.root |= experiment.sources[-1]
        return experiment

    def copy_up_to(self, depth: int) -> Experiment:
        """Return a copy with only the sources up to and including index ``depth``. No entry is marked as used."""
        experiment = Experiment(self.name, trusted=self.trusted, channel_stage_names=self.channel_stage_names)
        for source in self.sources[: depth + 1]:
            entries = {key: replace(entry, used=False) for key, entry in source.entries.items()}
            experiment.sources.append(ConfigSection(entries))
            experiment.root |= experiment.sources[-1]
        return experiment

    def collect_defined_names(self, section_name: str) -> set[str]:
        """Return the names in a top-level section to which any source assigns a value other than false."""
        entries = (entry for source in self.sources for entry in source.entries.values())
        return {
            entry.key[1]
            for entry in entries
            if entry.key[0] == section_name and entry.key[1:] and (entry.key[2:] or entry.value is not False)
        }
