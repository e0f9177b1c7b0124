"""Runs a sweep: validates every cell, submits the unfinished ones to an executor, and collects the results."""

import gc
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

from emergent.base.config import AnyDict
from emergent.base.defaults import DEFAULT_EXECUTOR
from emergent.base.errors import DependencyError, suggest
from emergent.base.plugin import create
from emergent.config.loader import Overrides, is_path_key
from emergent.config.sources import split_key
from emergent.runs.directory import CURRENT_FORMAT, OutputDirectory
from emergent.sweeps.cells import Cell, SweepFile
from emergent.sweeps.executors import Executor, Job
from emergent.sweeps.job_files import write_job_file
from emergent.sweeps.partitioning import estimate_duration, partition_cells
from emergent.sweeps.progress_monitor import ProgressMonitor
from emergent.sweeps.results import Sweep
from emergent.sweeps.validation import ValidatedSweep, validate_sweep
from emergent.sweeps.worker import JOB_COMMAND


def sweep(
    source: str | Path,
    out: str | Path,
    overrides: Overrides = (),
    *,
    quick: bool = False,
    tell: Callable[[str], object] = str,
) -> Sweep:
    """Run a sweep and return its results. Repeating the call skips finished cells and resumes the others.

    A cell that fails does not stop the others, and is listed in `Sweep.failed`.

    Args:
        source: The path of a sweep file, or the name of an installed study.
        out: The sweep directory.
        overrides: Settings for every cell. The keys ``seeds``, ``threads``, ``pack``, ``executor``, ``show`` and
            ``report`` change the sweep file instead.
        quick: Whether to apply the file's ``[quick]`` section.
        tell: Called with a line of progress before the first job and whenever a job ends, and from another thread
            while jobs are running.

    Raises:
        ConfigError: The sweep file or one of its cells is invalid. No job has started.
        RunDirectoryError: ``out`` is locked, or contains other files or runs with other settings.
        DependencyError: The platform is Windows, or the executor is unavailable.
    """
    if sys.platform == "win32":
        raise DependencyError(
            "sweeps cannot run on Windows, since their jobs use fork and POSIX signals. "
            "Run the sweep under WSL, or run each experiment with `emergent run`."
        )
    file = SweepFile(source, overrides, quick)
    directory = OutputDirectory(Path(out).expanduser().resolve())
    with file.root.get_section("executor").add_error_context():
        executor = create("executor", DEFAULT_EXECUTOR | file.settings.executor)
    with directory.lock("sweep.json"):
        # Cells that are added later get the defaults of the format in which the sweep was started.
        initial_format = directory.read_initial_format("sweep.json") or CURRENT_FORMAT
        validated = validate_sweep(file, directory.path, initial_format)
        cell_entries = {cell.name: {"name": cell.name, "labels": cell.labels, "seed": cell.seed} for cell in file.cells}
        info: AnyDict = {
            "began_in": initial_format,
            "name": file.name,
            "provenance": validated.provenance,
            **file.settings.model_dump(include={"description", "show", "report"}),
            "set": _list_fixed_settings(file.cells),
            "cells": list(cell_entries.values()),
        }
        directory.write_info(info, "sweep.json")
        (directory.path / "logs").mkdir(exist_ok=True)
        unfinished_names = set(Sweep(directory.path).failed)
        tell(f"{len(file.cells)} cells, of which {len(unfinished_names)} are still to run")

        has_grid = any(cell.labels != file.cells[0].labels for cell in file.cells)
        job_options = {
            "began_in": initial_format,
            "pack_was_asked": bool(file.settings.pack),
            "share": has_grid or (directory.path / "shared").exists(),
        }
        jobs, first_cell_by_log, cost_by_job_file = [], {}, {}
        for cells in partition_cells(file, directory, validated.pack_specs, unfinished_names, executor):
            job = _create_job(file, directory.path, cells, validated, job_options)
            jobs.append(job)
            cost_by_job_file[_get_job_file(job.log)] = estimate_duration(validated.pack_specs[cells[0]], len(cells))
            first_cell_by_log[job.log] = OutputDirectory(directory.path / "cells" / cells[0].name)
            for cell in cells:
                cell_entries[cell.name]["log"] = job.log.name
        failed_job_logs = []
        if jobs:
            directory.write_info(info, "sweep.json")
            # The runs that validation built have reference cycles. This process allocates too little while it waits
            # to trigger a collection, so it would keep their data and synthesizer processes until the sweep ends.
            gc.collect()
            failed_job_logs = _run_jobs(executor, jobs, first_cell_by_log, ProgressMonitor(cost_by_job_file, tell))

        result = Sweep(directory.path, validated.programs)
        result.trusted, result.failed_jobs = validated.trusted, failed_job_logs
        result.write_tables()
    if "show" in file.settings.model_fields_set:
        _report_unknown_metrics(result, tell)
    return result


def _list_fixed_settings(cells: list[Cell]) -> dict[str, AnyDict]:
    """Return each variant's overrides other than its grid, by dotted key. Paths are reduced to their file names."""
    return {
        variant: {
            key: Path(value).name if is_path_key(split_key(key)) else value
            for key, value in cell.overrides.items()
            if key != "threads" and not any(f"{key}.".startswith(f"{grid_key}.") for grid_key in cell.labels)
        }
        for variant, cell in {cell.labels.get("variant", ""): cell for cell in cells}.items()
    }


def _get_job_file(log: Path) -> Path:
    """Return the file of the job whose log is ``log``."""
    return log.parents[1] / "jobs" / f"{log.stem}.json"


def _create_job(
    file: SweepFile, sweep_directory: Path, cells: list[Cell], validated: ValidatedSweep, options: AnyDict
) -> Job:
    """Write the job file for ``cells``, and return the job that runs it."""
    name = f"{cells[0].name}-and-{len(cells) - 1}-more" if len(cells) > 1 else cells[0].name
    log = sweep_directory / "logs" / f"{name}.log"
    path = _get_job_file(log)
    write_job_file(path, cells, validated.records, options)
    spec = validated.pack_specs[cells[0]]
    return Job(
        command=[*JOB_COMMAND, str(path)],
        folder=file.directory,
        log=log,
        threads=file.settings.threads,
        cells=len(cells),
        gpu=spec.uses_any_gpu,
        gpu_bytes=len(cells) * spec.footprint.peak_bytes,
        host_bytes=len(cells) * spec.footprint.host_bytes,
    )


def _run_jobs(
    executor: Executor,
    jobs: list[Job],
    first_cell_by_log: Mapping[Path, OutputDirectory],
    monitor: ProgressMonitor,
) -> list[Path]:
    """Run ``jobs`` to completion, and return the logs of those that failed."""
    failed_logs = []
    with monitor.print_periodically(), closing(executor.run(jobs)) as completed_jobs:
        for job, status in completed_jobs:
            if status:
                failed_logs.append(job.log)
            outcome = _describe_outcome(job, status, first_cell_by_log[job.log])
            monitor.finish_job(_get_job_file(job.log), outcome, has_failed=bool(status))
    return failed_logs


def _describe_outcome(job: Job, status: int, first_cell: OutputDirectory) -> str:
    if status:
        return f"failed, status {status}"
    is_unpacked = job.cells > 1 and first_cell.read_initial_format() and first_cell.read_info().get("pack") == 1
    return "done, but not as a pack; see its log for the reason" if is_unpacked else "done"


def _report_unknown_metrics(result: Sweep, print_warning: Callable[[str], object]) -> None:
    """Warn of each name in ``show`` that has no result. Result names are known only after the metrics have run."""
    result_names = set(result.results.metric)
    for name in result.info["show"]:
        if result_names and name not in result_names:
            print_warning(f"show: no cell has a result '{name}'; {suggest(name, result_names)}")
