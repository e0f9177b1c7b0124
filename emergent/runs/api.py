"""The library functions that train: `run` and `extend`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from emergent.base.atomic_io import digest
from emergent.base.errors import ConfigError, RunDirectoryError
from emergent.config.loader import Experiment, ExperimentSource, Overrides
from emergent.config.resolver import ResolvedConfig
from emergent.config.sources import ConfigSection
from emergent.migrations.run_directories import HOOK_PREFIX
from emergent.runs.active_run import ActiveRun
from emergent.runs.checkpoints import Checkpoints
from emergent.runs.directory import CURRENT_FORMAT, OutputDirectory
from emergent.runs.preparation import PreparedRun
from emergent.runs.restoration import load_stored_experiment
from emergent.runs.run import Run
from emergent.runs.stage_loop import execute_runs
from emergent.training.dry_run import run_dry_run
from emergent.training.hardware import configure_torch


def run(
    experiment: ExperimentSource,
    overrides: Overrides = (),
    *,
    seed: int | None = None,
    out: str | Path | None = None,
    hooks: Sequence[object] = (),
    share: str | Path | None = None,
) -> Run:
    """Train and evaluate an experiment. Repeating the call resumes the run, or returns it if it is complete.

    Args:
        experiment: The name of a preset, the path of a TOML file, or a dict of settings.
        overrides: Settings that replace the experiment's: a dict with dotted keys, or ``KEY=VALUE`` strings.
        seed: Replaces the experiment's ``seed``.
        out: The run directory. The default is one under ``runs/``, named after the experiment, overrides and seed.
        hooks: Objects with ``@emergent.hook`` methods, in addition to the experiment's hooks.
        share: A directory for checkpoints. Runs that use the same one train a stage that they have in common once.

    Returns:
        The finished run.

    Raises:
        ConfigError: If the experiment is invalid.
        RunDirectoryError: If ``out`` is locked, or holds unrelated files or a different run.
        DivergenceError: If a loss or a parameter becomes NaN or infinite.
    """
    loaded_experiment = Experiment.load(experiment, overrides)
    name = _make_run_name(experiment, loaded_experiment)
    if seed is not None:
        loaded_experiment.override({"seed": seed})
    settings = ResolvedConfig(loaded_experiment).settings
    directory = OutputDirectory(Path(out).expanduser() if out else Path("runs", f"{name}-seed{settings.seed}"))
    with configure_torch(settings.device, settings.threads):
        initial_format = directory.read_initial_format()
        prepared = PreparedRun.from_experiment(loaded_experiment, initial_format or CURRENT_FORMAT, hooks)
        active_run = ActiveRun(prepared, directory, hooks)
        if initial_format is None:  # A new run must be able to train before it creates its directory.
            _dry_run_copy(prepared)
        with active_run.open():
            active_run.metadata.validate_extension_hooks(hooks)
            shared = Checkpoints(Path(share).expanduser()) if share else None
            return _execute_run(active_run, loaded_experiment, shared)


def extend(run: Run | str | Path, steps: int, overrides: Overrides = (), *, hooks: Sequence[object] = ()) -> Run:
    """Train the last stage of a finished run for more steps, in its directory. Repeating the call resumes this.

    The optimizers continue from their state, and schedules keep their last value. The earlier results are kept, and
    the new ones belong to a stage such as ``train+500``.

    Args:
        run: The finished run, or its directory.
        steps: The number of additional steps, from 1 to 10^10.
        overrides: The current locations of the run's data and code. They must not change the experiment.
        hooks: Objects with ``@emergent.hook`` methods, for the additional steps.

    Returns:
        The extended run.

    Raises:
        ConfigError: If ``steps`` is out of range.
        RunDirectoryError: If the run is unfinished, has another unfinished extension, or differs from its inputs.
    """
    with pending_extension(run, steps, overrides, hooks) as extended_run:
        return extended_run


@contextmanager
def pending_extension(
    run: Run | str | Path, steps: int, overrides: Overrides, hooks: Sequence[object]
) -> Iterator[Run]:
    """Like `extend`, but the extension stays pending until the context exits without an exception.

    While it is pending, the same call resumes it, and does not add another. So a command that is interrupted after
    training, as in its report, can be repeated.
    """
    stored_run = run if isinstance(run, Run) else Run(run)
    directory = stored_run.folder
    if not 1 <= steps <= 10**10:
        raise ConfigError(f"steps: must be between 1 and 10^10, got {steps}", "steps")
    if not (directory.path / "results.csv").is_file():
        raise RunDirectoryError(f"{directory.path} has no results.csv yet; repeat its command to finish the run")
    experiment = load_stored_experiment(directory, stored_run.trusted, [*stored_run.overrides, overrides])
    with configure_torch(ResolvedConfig(experiment).settings.device, stored_run.info["threads"]):
        prepared = PreparedRun.from_experiment(experiment, stored_run.info["began_in"])
        for label, text in directory.read_info()["provenance"].items():
            if label.startswith(HOOK_PREFIX):  # The hooks of the finished stages need not be passed again.
                prepared.info["provenance"][label] = text
        active_run = ActiveRun(prepared, directory, hooks)
        with active_run.open():
            active_run.metadata.start_extension(steps, hooks)
            extended_run = _execute_run(active_run, experiment, None)
    yield extended_run
    with directory.lock("run.json", wait=True):
        extended_run.info = directory.read_info() | {"pending_extension": None}
        directory.write_info(extended_run.info)


def _dry_run_copy(prepared: PreparedRun) -> None:
    """Validate each stage on a copy of the plan, since a dry run cannot restore state outside ``state_dict``."""
    for stage in prepared.rebuild_plan(prepared.plan.settings.seed).stages:
        run_dry_run(stage, prepared.info["precision"])


def _make_run_name(source: ExperimentSource, experiment: Experiment) -> str:
    """Return the experiment's name, followed by a digest of the overrides if there are any."""
    # Unlike a file or a preset, a dict has no name, so its content is part of the digest.
    entries = list(ConfigSection.from_dict(source, "").entries.values()) if isinstance(source, Mapping) else []
    entries += experiment.overrides
    changes = sorted((entry.key, repr(entry.value)) for entry in entries if entry.key[0] not in ("seed", "programs"))
    return f"{experiment.name}-{digest(changes)[:6]}" if changes else experiment.name


def _execute_run(active_run: ActiveRun, experiment: Experiment, shared: Checkpoints | None) -> Run:
    """Execute an open run, raise its error if it fails, and send the hook event ``on_end``."""
    with configure_torch(active_run.plan.settings.device, active_run.info["threads"]):
        execute_runs([active_run], shared)
    if active_run.error:
        raise active_run.error
    finished_run = Run(active_run.directory.path)
    finished_run.trust(experiment)
    active_run.dispatcher.on_end(run=finished_run)
    return finished_run
