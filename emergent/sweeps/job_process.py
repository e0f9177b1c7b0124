"""The process that runs one job of a sweep: ``python -m emergent.sweeps.job_process FILE``."""

import atexit
import gc
import json
import os
import signal
import sys
import threading
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from emergent.base import registry
from emergent.base.config import AnyDict
from emergent.base.errors import UserError
from emergent.base.open_files import flush_open_files, freeze_objects
from emergent.base.plugin import create
from emergent.config.loader import Experiment
from emergent.config.resolver import ResolvedConfig
from emergent.runs.active_run import ActiveRun
from emergent.runs.checkpoints import Checkpoints
from emergent.runs.directory import OutputDirectory
from emergent.runs.packing import Pack, partition_into_packs
from emergent.runs.preparation import PreparedRun
from emergent.runs.run import Run
from emergent.runs.stage_loop import capture_error, execute_runs
from emergent.sweeps.executors import PARENT_PIPE_VARIABLE
from emergent.sweeps.job_files import build_experiment, verify_inputs
from emergent.sweeps.job_progress import ProgressWriter, StepForwarder, get_progress_path
from emergent.training.hardware import configure_torch, explain_memory_errors
from emergent.vectorization.tracing import preload_tracer

INTERRUPTED_STATUS = 130
OPEN_FILE_LIMIT = 8192


def main(job_file: str) -> int:
    """Set up the process, run the job, and return the exit status.

    The status is 0 on success, 1 if a cell failed, 2 if the cells could not be built, and 130 after an interruption.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _raise_open_file_limit()
    if os.environ.pop(PARENT_PIPE_VARIABLE, None):
        threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        return run_job(Path(job_file))
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. Repeat the command to resume.", file=sys.stderr)
        return INTERRUPTED_STATUS


def preload_dependencies(job_file: Path) -> None:
    """Import the job's registered plugins, and the tracer if it has a requested pack on a CPU, before a fork."""
    job = json.loads(job_file.read_text(encoding="utf-8"))
    for kind, name in [*job["plugins"], ("hook", "progress")]:
        registry.load_plugin(kind, name).config_class().model_rebuild()
    device = ResolvedConfig(_load_experiment(job, job["cells"][0])).settings.device
    if job["pack_was_asked"] and len(job["cells"]) > 1 and device == "cpu":
        preload_tracer()


def run_job(job_file: Path) -> int:
    """Run the cells of ``job_file``, which is in a sweep's ``jobs`` directory. Return 1 if any failed, or else 0."""
    job = json.loads(job_file.read_text(encoding="utf-8"))
    sweep_directory = job_file.parents[1]
    cache: dict[Any, Any] = {}
    progress = ProgressWriter(get_progress_path(job_file), len(job["cells"]))
    settings = ResolvedConfig(_load_experiment(job, job["cells"][0])).settings
    with configure_torch(settings.device, settings.threads):
        runs = _build_runs(job, sweep_directory, cache, progress)
        gc.set_threshold(20_000)  # From here on, a plugin's reference cycles may hold tensors.
        packs = partition_into_packs(runs, job["pack_was_asked"])
        if len(runs) > 1 and packs[0].unpacked_reason:
            reason = packs[0].unpacked_reason
            # The trial step may have changed a plugin's attributes.
            runs = _build_runs(job, sweep_directory, cache, progress)
            packs = [Pack([run], True, reason) for run in runs]
        for pack in packs:
            progress.start_pack(pack.runs[0].plan.stages, len(pack.runs))
            try:
                _run_pack(pack, Checkpoints(sweep_directory / "shared") if job["share"] else None)
            except Exception as error:  # The job's other packs continue.
                for run in pack.runs:
                    run.error = run.error or error
    failed_runs = [run for run in runs if run.error]
    _print_errors(failed_runs)
    return 1 if failed_runs else 0


def _load_experiment(job: AnyDict, cell: AnyDict) -> Experiment:
    return build_experiment(job["experiments"][cell["experiment"]], cell["overrides"], cell["seed"])


def _build_runs(
    job: AnyDict, sweep_directory: Path, cache: dict[Any, Any], progress: ProgressWriter
) -> list[ActiveRun]:
    """Build a run for each cell of ``job``. Only the first one prints its progress to the log."""
    runs = []
    for index, cell in enumerate(job["cells"]):
        hooks = [progress, create("hook", "progress"), StepForwarder(progress)] if index == 0 else [progress]
        prepared = PreparedRun.from_experiment(_load_experiment(job, cell), job["began_in"], hooks, cache)
        verify_inputs(prepared, cell["inputs"])
        runs.append(ActiveRun(prepared, OutputDirectory(sweep_directory / "cells" / cell["name"]), hooks))
    return runs


def _run_pack(pack: Pack, shared_checkpoints: Checkpoints | None) -> None:
    if pack.unpacked_reason:
        print(f"not packed: {pack.unpacked_reason}", flush=True)
    elif len(pack.runs) > 1:
        print(f"a pack of {len(pack.runs)} runs", flush=True)
    with explain_memory_errors(), ExitStack() as stack:
        for run in pack.runs:
            stack.enter_context(run.open(wait=True))  # A job of an earlier call may still be saving its checkpoint.
        execute_runs(pack.runs, shared_checkpoints, pack.exact)
        for run in pack.runs:
            if run.error:
                continue
            finished_run = Run(run.directory.path)
            finished_run.trust(run.plan.outline.experiment)
            with capture_error(run):
                run.dispatcher.on_end(run=finished_run)


def _print_errors(failed_runs: list[ActiveRun]) -> None:
    """Print a traceback for each distinct unexpected error, and then a line per run, which `emergent sweep` quotes."""
    for error in {id(run.error): run.error for run in failed_runs}.values():
        if not isinstance(error, UserError | OSError):
            traceback.print_exception(error)
    for run in failed_runs:
        type_prefix = "" if isinstance(run.error, UserError | OSError) else f"{type(run.error).__name__}: "
        print(f"error in {run.directory.path.name}: {type_prefix}{run.error}", file=sys.stderr)


def _raise_open_file_limit() -> None:
    """Raise the soft limit towards `OPEN_FILE_LIMIT`, since each run of a pack holds lock files."""
    import resource  # Windows has no such module.

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    is_unlimited = hard_limit < 0
    target = OPEN_FILE_LIMIT if is_unlimited else min(hard_limit, OPEN_FILE_LIMIT)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, target), hard_limit))


def _stop_with_parent() -> None:
    """Block until the pipe from the parent is closed, and then send SIGTERM to this process."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    atexit.register(flush_open_files)
    freeze_objects()
    gc.set_threshold(500_000)  # Building the runs creates many objects that are never freed.
    sys.exit(main(sys.argv[1]))
