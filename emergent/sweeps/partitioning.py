"""Partitions a sweep's cells into jobs. The cells of a job are compatible, so that it can train them as a pack."""

import math
from typing import NamedTuple

import torch

from emergent.base.atomic_io import digest
from emergent.base.per_run import get_per_run_fields
from emergent.base.plugin import Plugin
from emergent.builders.plan import Plan
from emergent.runs.directory import OutputDirectory
from emergent.runs.packing import MemoryFootprint
from emergent.runs.preparation import PreparedRun
from emergent.sweeps.cells import Cell, SweepFile
from emergent.sweeps.executors import Executor
from emergent.vectorization.compatibility import find_incompatibility, get_shared_settings

MAX_PACK_SIZE = 512
MIN_USEFUL_PACK_SIZE = 8
"""If fewer runs than this fit in a pack on a CPU, they are compute-bound, and packing does not speed them up."""
STEP_OVERHEAD_BYTES = {"packable": 2**25, "eager": 2**28}
"""The fixed cost of a step, as the size of the activations that take as long to compute. It only orders the jobs."""


class PackSpec(NamedTuple):
    """Which cells a cell can be packed with, and the resources that it needs."""

    group_key: str
    """A hash that is equal for cells that can share a pack."""
    max_size: int
    """The maximum number of such cells in one job."""
    uses_any_gpu: bool
    """Whether the device is ``cuda`` without an index, so that the executor chooses the GPU."""
    footprint: MemoryFootprint
    step_count: int
    """The total over all stages."""
    unpacked_reason: str = ""
    """Why the cell cannot be packed, or an empty string if it can."""


def make_pack_spec(prepared: PreparedRun, requested_size: int | None) -> PackSpec:
    """Return the `PackSpec` of the cells that run ``prepared``. ``requested_size`` is the sweep's ``pack`` setting."""
    plan, precision = prepared.plan, prepared.info["precision"]
    is_on_gpu = plan.settings.device != "cpu"
    footprint = MemoryFootprint.measure(plan, precision)
    unpacked_reason = next(filter(None, (find_incompatibility(stage, plan.hooks) for stage in plan.stages)), "")
    max_size = MAX_PACK_SIZE
    # A GPU's memory is known only where the job runs, so `partition_into_packs` applies that limit.
    if not is_on_gpu:
        max_size = min(max_size, footprint.get_max_pack_size(torch.device("cpu"), bool(requested_size)))
    if unpacked_reason or (not requested_size and max_size < MIN_USEFUL_PACK_SIZE):
        max_size = 1
    return PackSpec(
        group_key=digest(_list_shared_settings(plan, allow_per_run=is_on_gpu or bool(requested_size)), precision),
        max_size=min(max_size, requested_size or max_size),
        uses_any_gpu=plan.settings.device == "cuda",
        footprint=footprint,
        step_count=sum(stage.settings.steps for stage in plan.stages),
        unpacked_reason=unpacked_reason,
    )


def partition_cells(
    file: SweepFile,
    sweep_directory: OutputDirectory,
    specs: dict[Cell, PackSpec],
    unfinished_names: set[str],
    executor: Executor,
) -> list[list[Cell]]:
    """Return the cells of each job, longest job first, and delete the job files that are no longer needed.

    Compatible cells form one job per slot of ``executor``. A pack that has started keeps its cells, so that its
    results are bitwise identical to those of an uninterrupted pack.
    """
    partitions, pending_cells = _restore_started_packs(file, sweep_directory, specs, unfinished_names)
    compatible_groups: dict[str, list[Cell]] = {}
    for cell in pending_cells:
        compatible_groups.setdefault(specs[cell].group_key, []).append(cell)
    for cells in compatible_groups.values():
        spec = specs[cells[0]]
        slot_count = math.ceil(executor.places(file.settings.threads, spec.uses_any_gpu) / len(compatible_groups))
        if file.settings.pack:  # A pack's size may change its rounding, so it must not depend on the worker count.
            slot_count = 1
        job_count = max(math.ceil(len(cells) / spec.max_size), slot_count)
        job_size = math.ceil(len(cells) / job_count)
        partitions += [cells[start : start + job_size] for start in range(0, len(cells), job_size)]
    partitions.sort(key=lambda cells: estimate_duration(specs[cells[0]], len(cells)), reverse=True)
    return partitions


def _restore_started_packs(
    file: SweepFile, sweep_directory: OutputDirectory, specs: dict[Cell, PackSpec], unfinished_names: set[str]
) -> tuple[list[list[Cell]], list[Cell]]:
    """Return the cells of each pack to resume, and all other unfinished cells. Delete the other job files."""
    cells_by_name = {cell.name: cell for cell in file.cells}
    pending_cells = {cell.name: cell for cell in file.cells if cell.name in unfinished_names}
    packs = []
    for path in sorted(sweep_directory.path.glob("jobs/*.json")):
        names = [cell["name"] for cell in sweep_directory.read_json(f"jobs/{path.name}")["cells"]]
        has_started = any((sweep_directory.path / "cells" / name).exists() for name in names)
        is_valid = all(name in cells_by_name and len(names) <= specs[cells_by_name[name]].max_size for name in names)
        is_unfinished = any(name in pending_cells for name in names)
        if len(names) > 1 and has_started and is_valid and is_unfinished:
            packs.append([cells_by_name[name] for name in names])
            for name in names:
                pending_cells.pop(name, None)
        else:
            path.unlink()
    return packs, list(pending_cells.values())


def _list_plugins(plan: Plan) -> list[Plugin]:
    return [plugin for parent in plan.builder.plugins for plugin in parent.family()]


def _list_shared_settings(plan: Plan, allow_per_run: bool) -> list[object]:
    """Return the settings that the cells of a pack must share. With ``allow_per_run``, `PerRun` fields may differ."""
    settings = sorted((key, entry.value) for key, entry in plan.resolved_config.exclude_keys("seed").entries.items())
    if not allow_per_run:
        return [settings]
    # The plugins' own settings are listed too, since another plugin may use the same name for an unannotated field.
    plugins = _list_plugins(plan)
    per_run_names = {name for plugin in plugins for name in get_per_run_fields(plugin.config)}
    unannotated = [(key, value) for key, value in settings if key[-1] not in per_run_names]
    return [unannotated, *(repr(get_shared_settings(plugin)) for plugin in plugins)]


def estimate_duration(spec: PackSpec, cell_count: int) -> int:
    """Return a number that grows with the training time of a job of ``cell_count`` cells."""
    overhead = STEP_OVERHEAD_BYTES["eager" if spec.uses_any_gpu and spec.unpacked_reason else "packable"]
    return spec.step_count * (overhead + cell_count * spec.footprint.step_bytes)
