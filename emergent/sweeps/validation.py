"""Builds each distinct experiment of a sweep before any cell starts. This needs no GPU, even if the cells do."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from emergent.base.config import AnyDict
from emergent.base.errors import UserError
from emergent.base.plugin import create
from emergent.config.loader import Experiment
from emergent.runs.directory import CURRENT_FORMAT, OutputDirectory
from emergent.runs.preparation import PreparedRun
from emergent.runs.prober import verify_first_probe
from emergent.sweeps.cells import Cell, SweepFile
from emergent.sweeps.job_files import ValidationRecord, build_experiment
from emergent.sweeps.partitioning import PackSpec, make_pack_spec
from emergent.sweeps.preview import PlannedSetting, SweepPreview
from emergent.training.hardware import configure_torch


class ValidatedSweep(NamedTuple):
    """What `validate_sweep` found out by building the cells."""

    provenance: dict[str, str]
    """The provenance of all cells. An entry that differs between cells has one label for each of its values."""
    pack_specs: dict[Cell, PackSpec]
    trusted: dict[str, type | Path]
    """The ``module:Class`` plugins that the user's files name."""
    programs: AnyDict
    """The ``[programs]`` section of the cells' experiments, as overrides."""
    records: dict[Cell, ValidationRecord]


def validate_sweep(
    file: SweepFile, sweep_directory: Path | None = None, initial_format: int = CURRENT_FORMAT
) -> ValidatedSweep:
    """Build one cell for each set of labels, and let the report's sections validate their settings against them.

    Args:
        file: The sweep.
        sweep_directory: If given, the cells that exist there must match ``file``.
        initial_format: The format whose defaults the cells get.

    Raises:
        UserError: A cell is invalid, its directory holds another run, or a section rejects its settings.
    """
    sweep_directory = sweep_directory and sweep_directory.resolve()
    sections = {}
    for name, section_config in file.settings.report.items():
        with file.root.get_section("report", name).add_error_context():
            sections[name] = create("section", {"type": name} | section_config)
    cells_by_labels: dict[tuple[tuple[str, str], ...], list[Cell]] = {}
    for cell in file.cells:
        cells_by_labels.setdefault(tuple(cell.labels.items()), []).append(cell)
    with chdir(file.directory):  # Each file is read once, so that all cells start from the same contents.
        experiment_names = dict.fromkeys(cell.experiment for cell in file.cells)
        base_experiments = {name: Experiment.load(name).serialize() for name in experiment_names}
    cache: dict[Any, Any] = {}

    @contextmanager
    def prepare_cell(cell: Cell) -> Iterator[PreparedRun]:
        try:
            with chdir(file.directory), configure_torch(threads=file.settings.threads):
                experiment = build_experiment(base_experiments[cell.experiment], cell.overrides, cell.seed)
                yield PreparedRun.from_experiment(experiment, initial_format, memo=cache, on_cpu=True)
        except UserError as error:
            description = f"the cell {_format_labels(cell)}" if cell.labels else "the sweep"
            raise error.with_message(f"{description}: {error}") from None

    validated = ValidatedSweep(provenance={}, pack_specs={}, trusted={}, programs={}, records={})
    labels_by_provenance: dict[str, dict[str, list[str]]] = {}
    planned_settings = []
    for cells in cells_by_labels.values():
        with prepare_cell(cells[0]) as prepared:
            pack_spec = make_pack_spec(prepared, file.settings.pack)
        if sections:
            planned_settings.append(PlannedSetting.from_plan(cells, prepared.plan))
        record = ValidationRecord.from_prepared(base_experiments[cells[0].experiment], prepared)
        for name, text in prepared.info["provenance"].items():
            labels_by_provenance.setdefault(name, {}).setdefault(text, []).append(_format_labels(cells[0]))
        validated.pack_specs.update(dict.fromkeys(cells, pack_spec))
        validated.records.update(dict.fromkeys(cells, record))
        validated.trusted.update(prepared.plan.outline.experiment.trusted)
        validated.programs.update(prepared.plan.outline.root.select_keys("programs").to_dict())
        if sweep_directory:
            with chdir(file.directory), configure_torch(threads=file.settings.threads):
                _verify_started_cells(prepared, cells, sweep_directory)
    preview = SweepPreview(file, planned_settings, prepare_cell, sweep_directory)
    for name, section in sections.items():
        with file.root.get_section("report", name).add_error_context():
            section.validate_sweep(preview)
    return validated._replace(provenance=_merge_provenance(labels_by_provenance))


def _verify_started_cells(prepared: PreparedRun, cells: list[Cell], sweep_directory: Path) -> None:
    """Raise `UserError` if a cell's directory holds another run, or if the first one's probe batch differs."""
    started_paths = []
    for cell in cells:
        directory = OutputDirectory(sweep_directory / "cells" / cell.name)
        if directory.read_initial_format():
            prepared.require_same_run(directory.path, directory.read_info(), cell.seed)
            started_paths.append(directory.path)
    verify_first_probe(prepared, started_paths)  # A finished cell gets no job that would replay its probe.


def _format_labels(cell: Cell) -> str:
    return ", ".join(f"{key}={value}" for key, value in cell.labels.items())


def _merge_provenance(labels_by_provenance: dict[str, dict[str, list[str]]]) -> dict[str, str]:
    """Return one provenance for the sweep. Where a name has several texts, each entry says which cells it applies to.

    Args:
        labels_by_provenance: By provenance name and then by text, the formatted labels of the cells that have it.
    """
    provenance = {}
    for name, labels_by_text in labels_by_provenance.items():
        for text, (first_labels, *other_labels) in labels_by_text.items():
            suffix = f" and {len(other_labels)} more" if other_labels else ""
            provenance[f"{name}, for {first_labels}{suffix}" if len(labels_by_text) > 1 else name] = text
    return provenance
