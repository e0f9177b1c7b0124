"""Reads a sweep file and expands it into cells: every variant, at every point of its grid, with every seed."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt

from emergent.base.atomic_io import digest
from emergent.base.config import AnyDict, Config
from emergent.base.errors import ConfigError, ResourceLimitError
from emergent.config.loader import Overrides, is_path_key, locate_file, parse_override, read_toml
from emergent.config.sources import ConfigSection, split_key

MAX_CELLS = 100_000
MAX_SLUG_LENGTH = 60
SWEEP_KEYS = ("seeds", "threads", "pack", "executor", "show", "report")
"""The overrides that change the sweep file. All others apply to its cells."""
RESERVED_KEYS = {"seed": "seeds", "threads": "threads"}
"""The settings that the sweep assigns to each cell, each with the key of the sweep file that controls it."""


class Variant(Config):
    """The settings that both the top level of a sweep file and each of its variants may have."""

    experiment: str = ""
    """The name of a preset, or the path of an experiment file relative to the sweep file."""
    seeds: Annotated[int, Field(ge=1)] | Annotated[list[NonNegativeInt], Field(min_length=1)] = 3
    """A list of seeds, or a count N for the seeds 0 to N - 1."""
    set: AnyDict = Field(default_factory=dict)
    """Overrides for every cell, as with --set."""
    grid: AnyDict = Field(default_factory=dict)
    """A list of values for each key. Every combination is run, unless ``sample`` is set."""
    sample: int | None = Field(None, ge=1)
    """For a random search: the number of combinations to draw from the grid. A larger number keeps the earlier ones."""


class SweepSettings(Variant):
    """The top level of a sweep file."""

    description: str = ""
    """Text for the top of the sweep's report."""
    threads: int = Field(1, ge=1, le=1024)
    """CPU threads per cell. The sweep fixes this, so that results do not depend on the executor."""
    pack: int | None = Field(None, ge=1)
    """The maximum number of runs in a pack; 1 disables packing. If unset, runs on a CPU are packed only where their
    results stay bitwise identical."""
    variants: AnyDict = Field(default_factory=dict)
    """Named alternatives. Each may have its own experiment, seeds, set, grid and sample."""
    executor: AnyDict = Field(default_factory=dict)
    """The type and settings of the executor that runs the jobs."""
    show: list[str] = Field(["accuracy", "topsim"])
    """The metrics in the Markdown and LaTeX tables, and in the plots."""
    report: AnyDict = Field(default_factory=dict)
    """The settings of the report's sections, by section name."""
    quick: AnyDict = Field(default_factory=dict)
    """Settings that replace those of this file when --quick is passed."""


@dataclass(frozen=True)
class Cell:
    """One run of a sweep: a variant, a grid point and a seed."""

    name: str
    """The name of its run directory under ``cells/``."""
    labels: dict[str, str] = field(hash=False)
    """Its variant and its grid values, as strings."""
    experiment: str
    overrides: AnyDict = field(hash=False)
    """JSON values by dotted key. Paths are absolute."""
    seed: int


class SweepFile:
    """A parsed sweep file and its cells.

    Args:
        source: The path of the file, or the name of an installed study.
        overrides: Settings for every cell. Those under `SWEEP_KEYS` change the file's own settings instead.
        quick: Whether to apply the file's ``[quick]`` section.

    Raises:
        ConfigError: A setting is invalid, or conflicts with another.
        ResourceLimitError: The sweep has more than `MAX_CELLS` cells.
    """

    def __init__(self, source: str | Path, overrides: Overrides = (), quick: bool = False) -> None:
        path = locate_file("sweep", source, Path.cwd())
        self.name, self.directory = path.stem, path.parent
        root = ConfigSection.from_dict(read_toml(path), str(source))
        if quick:
            root |= root.get_section("quick")
        all_overrides = dict(overrides if isinstance(overrides, Mapping) else map(parse_override, overrides))
        sweep_overrides = {key: value for key, value in all_overrides.items() if key.split(".")[0] in SWEEP_KEYS}
        cell_overrides = {key: value for key, value in all_overrides.items() if key not in sweep_overrides}
        self.root = root | ConfigSection.from_dotted_keys(sweep_overrides, "--set")
        with self.root.add_error_context():
            self.settings = SweepSettings.parse(self.root.to_dict())
        self.cells = list(self._generate_cells(cell_overrides))
        self._path = path
        self._is_reduced = quick or "seeds" in sweep_overrides

    def list_unreduced_cells(self) -> list[Cell]:
        """Return the cells that the file has without ``--quick`` and ``--set seeds``."""
        return SweepFile(self._path).cells if self._is_reduced else self.cells

    def _generate_cells(self, cell_overrides: AnyDict) -> Iterator[Cell]:
        base_section = self.root.select_keys(*Variant.model_fields)
        variants = self.root.get_section("variants")
        seeds_override = self.root.select_keys("seeds").filter_by_source("--set")
        _validate_reserved_keys(cell_overrides)
        common_overrides = _resolve_overrides(cell_overrides, Path.cwd()) | {"threads": self.settings.threads}
        cell_count = 0
        for variant_name in variants.list_enabled_names() or [""]:
            variant_section = variants.get_section(variant_name)
            merged_section = base_section | variant_section | seeds_override
            with merged_section.add_error_context():
                variant = Variant.parse(merged_section.to_dict())
                grid = _flatten_keys(variant.grid)
                _validate_variant(variant, grid)
                seeds = range(variant.seeds) if isinstance(variant.seeds, int) else sorted(set(variant.seeds))
                cell_count += len(seeds) * (variant.sample or _count_points(grid))
                if cell_count > MAX_CELLS:
                    raise ResourceLimitError(
                        f"the sweep has {cell_count:,} cells, and the limit is {MAX_CELLS:,}. "
                        "Use fewer seeds or grid values, or split it into several sweeps."
                    )
            for values in _sample_points(grid, variant.sample) if variant.sample else itertools.product(*grid.values()):
                point = dict(zip(grid, values))
                _validate_grid_point(point, merged_section, variant_section, cell_overrides)
                labels = {"variant": variant_name} if variant_name else {}
                labels |= {key: _format_value(value) for key, value in point.items()}
                overrides = _resolve_overrides(variant.set | point, self.directory) | common_overrides
                name_prefix = _make_name_prefix(labels)
                # The seed varies fastest, so cells that share a stage seldom run at the same time and wait for it.
                for seed in seeds:
                    yield Cell(f"{name_prefix}-seed{seed}", labels, variant.experiment, overrides, seed)


def _count_points(grid: AnyDict) -> int:
    return math.prod(map(len, grid.values()))


def _sample_points(grid: AnyDict, count: int) -> Iterator[list[Any]]:
    """Yield ``count`` distinct combinations of the values in ``grid``, drawn uniformly.

    Each draw is a hash of its key and its index, so variants get the same values for the keys that they share.
    """
    drawn: set[tuple[int, ...]] = set()
    draw_indices = itertools.count()
    while len(drawn) < count:
        draw_index = next(draw_indices)
        indices = tuple(int(digest(key, draw_index), 16) % len(values) for key, values in grid.items())
        if indices not in drawn:
            drawn.add(indices)
            yield [values[index] for values, index in zip(grid.values(), indices)]


def _make_name_prefix(labels: dict[str, str]) -> str:
    """Return a slug of the label values, with a hash that distinguishes labels whose slugs are equal."""
    slug = re.sub(r"[^A-Za-z0-9.]+", "-", "-".join(labels.values()))[:MAX_SLUG_LENGTH].strip("-.")
    return f"{slug or 'cell'}-{digest(labels)[:6]}"


def _flatten_keys(settings: AnyDict) -> AnyDict:
    """Return ``settings`` by dotted key, however the keys were quoted or nested."""
    return {".".join(key): entry.value for key, entry in ConfigSection.from_dict(settings, "").entries.items()}


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _count_distinct(values: list[Any]) -> int:
    """Return the number of distinct values, with 0 and 0.0 counted as one."""
    return len({repr(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values})


def _resolve_overrides(settings: AnyDict, directory: Path) -> AnyDict:
    """Return ``settings`` as JSON data by dotted key, with paths resolved against ``directory``."""
    overrides = _flatten_keys(settings)
    for key, value in overrides.items():
        if isinstance(value, type):
            raise ConfigError(
                f"{key}: a class cannot be passed to a sweep's job processes, got {value.__qualname__}. "
                'Put it in a module beside the sweep file, and give its name as "module:Class".',
                key,
            )
        if is_path_key(split_key(key)):
            overrides[key] = str((directory / Path(str(value)).expanduser()).resolve()) if value else ""
    return json.loads(json.dumps(overrides, default=str))


def _validate_variant(variant: Variant, grid: AnyDict) -> None:
    """Raise `ConfigError` if ``variant`` or its flattened ``grid`` is invalid."""
    _validate_reserved_keys(variant.set, "set")
    _validate_reserved_keys(grid, "grid")
    for key, values in grid.items():
        if not isinstance(values, list) or not values or _count_distinct(values) < len(values):
            raise ConfigError(f"must be a non-empty list of distinct values, got {values!r:.80}", f"grid.{key}")
    if variant.sample and variant.sample > _count_points(grid):
        raise ConfigError(
            f"must be at most {_count_points(grid)}, the number of combinations in the grid, got {variant.sample}; "
            "remove it to run them all",
            "sample",
        )
    if not variant.experiment:
        raise ConfigError("is required; set it to the name of a preset or the path of an experiment file", "experiment")


def _validate_reserved_keys(settings: AnyDict, section_name: str = "") -> None:
    """Raise `ConfigError` if ``settings`` has one of `RESERVED_KEYS`. Without ``section_name``, they are from --set."""
    for key, sweep_key in RESERVED_KEYS.items():
        if key in settings:
            raise ConfigError(
                f"{section_name or '--set'} has {key}={_format_value(settings[key])}, but the sweep sets {key} for "
                f"every cell. Remove it, and use the sweep's own key '{sweep_key}'.",
                f"{section_name}.{key}" if section_name else key,
            )


def _validate_grid_point(point: AnyDict, settings: ConfigSection, variant: ConfigSection, overrides: AnyDict) -> None:
    """Raise `ConfigError` if a key of the grid also has a fixed value, since one of the two would have no effect.

    A variant's grid may replace a value that the file sets for all variants.

    Args:
        point: One value for each key of the grid.
        settings: The variant's section merged over the top level of the file.
        variant: The variant's section alone.
        overrides: The overrides that apply to every cell.
    """
    if not point:
        return
    variant_grid = _flatten_keys(variant.get_section("grid").to_dict())
    merged_values = _flatten_keys(settings.get_section("set").to_dict())
    variant_values = _flatten_keys(variant.get_section("set").to_dict())
    for grid_key, value in point.items():
        fixed_values_by_source = {
            "--set": _flatten_keys(overrides),
            "set": variant_values if grid_key in variant_grid else merged_values,
        }
        for key in _flatten_keys({grid_key: value}):
            for source, fixed_values in fixed_values_by_source.items():
                if key in fixed_values:
                    prefix = f"{'.'.join(variant.key)}: " if variant.entries else ""
                    raise ConfigError(
                        f"{prefix}{source} has {key}={_format_value(fixed_values[key])}, but {key} is also in the "
                        "grid. Remove one of them, or give each variant its own grid.",
                        key,
                    )
