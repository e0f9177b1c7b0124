"""Takes a run, or a pack of runs, through its stages. Each is trained, saved and evaluated, unless it already was."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager

from emergent.base.atomic_io import atomic
from emergent.base.fingerprint import fingerprint
from emergent.evaluation.accuracy import measure_accuracies
from emergent.evaluation.results import Accuracies, create_trials
from emergent.runs.active_run import ActiveRun
from emergent.runs.checkpoints import Checkpoints
from emergent.training.trainer import Engine, RunState, Trainer
from emergent.vectorization.compatibility import find_incompatibility, find_scene_incompatibility
from emergent.vectorization.engines import PackEngine
from emergent.vectorization.stacked_state import StackedState
from emergent.vectorization.verification import find_step_error


def execute_runs(runs: Sequence[ActiveRun], shared: Checkpoints | None, exact: bool = True) -> None:
    """Train and evaluate the unfinished stages of ``runs``. A run that fails gets an ``error``; the others continue.

    Args:
        runs: One open run, or several that form a pack.
        shared: The directory in which runs exchange the checkpoints of identical stages.
        exact: Whether each run's results must be bitwise identical to those of an unbatched run.
    """
    if all(run.is_complete() for run in runs):
        return
    for run in runs:
        run.metadata.record_versions()
        run.checkpoints.fit_channels(run.dispatcher)
    for index in range(len(runs[0].metadata.labels)):
        is_extension = index >= len(runs[0].plan.stages)
        _train_stage(runs, index, None if is_extension else shared, exact)
        for run in _exclude_failed(runs):
            run.checkpoints.restore(index)
            run.results.write_log(index)
            if engine_mode := run.checkpoints.get_finished(index).get("engine"):
                run.metadata.update(engine=run.info.get("engine", {}) | {run.metadata.labels[index]: engine_mode})
        accuracies = {} if exact else _measure_pack_accuracies(runs, index)
        for run in _exclude_failed(runs):
            with capture_error(run):
                run.results.evaluate(index, accuracies.get(run))
                if index == len(run.metadata.labels) - 1:
                    run.results.write_outputs()
            run.error = run.error or run.checkpoints.probe_error


@contextmanager
def capture_error(run: ActiveRun) -> Iterator[None]:
    """Store an exception that is raised in the context as ``run.error``, so that other runs can continue."""
    try:
        yield
    except Exception as error:
        run.error = error


def _exclude_failed(runs: Sequence[ActiveRun]) -> list[ActiveRun]:
    return [run for run in runs if not run.error]


def _list_unfinished(runs: Sequence[ActiveRun], index: int) -> list[ActiveRun]:
    return [run for run in _exclude_failed(runs) if not run.checkpoints.is_finished(index)]


def _train_stage(runs: Sequence[ActiveRun], index: int, shared: Checkpoints | None, exact: bool) -> None:
    """Give each run the final checkpoint of a stage, from ``shared`` if it is there, or else by training."""
    if not _list_unfinished(runs, index):
        return
    if shared is None:
        _train_distinct_runs(runs, index, {}, exact)
        return
    keys = {run: _compute_stage_key(run, index, exact) for run in runs if run.can_share_stages}
    with ExitStack() as locks:
        for key in sorted(set(keys.values())):  # A fixed order prevents a deadlock between two packs.
            locks.enter_context(shared.lock(key))
        _adopt_shared_checkpoints(runs, index, shared, keys)
        for run in _exclude_failed(_train_distinct_runs(runs, index, keys, exact)):
            if run in keys and not shared.load_if_intact(keys[run]):
                source_path, target_path = run.checkpoints.get_path(index), shared.get_path(keys[run])
                with source_path.open("rb") as source, atomic(target_path, "wb") as target:
                    shutil.copyfileobj(source, target)
        _adopt_shared_checkpoints(runs, index, shared, keys)


def _compute_stage_key(run: ActiveRun, index: int, exact: bool) -> str:
    """Return a key that is equal for two runs only if they train to the same weights up to the end of a stage."""
    settings = run.plan.settings
    hardware = [settings.device, settings.compile, exact, run.info["threads"], run.info["precision"]]
    recipes = [stage.recipe() for stage in run.plan.stages[: index + 1]]
    return fingerprint(run.seed, hardware, run.prepared.info["versions"], recipes)


def _adopt_shared_checkpoints(
    runs: Sequence[ActiveRun], index: int, shared: Checkpoints, keys: Mapping[ActiveRun, str]
) -> None:
    for run in _list_unfinished(runs, index):
        if run in keys and (checkpoint := shared.load_if_intact(keys[run])):
            run.error = run.checkpoints.adopt_shared(index, checkpoint)


def _train_distinct_runs(
    runs: Sequence[ActiveRun], index: int, keys: Mapping[ActiveRun, str], exact: bool
) -> list[ActiveRun]:
    """Train a stage in one run for each stage key and in each run without a key, and return those runs.

    If one of them fails, so do the runs with the same key.
    """
    # Finished runs stay in the pack, so that a resumed pack has the same tensor shapes, and so the same rounding.
    representatives: dict[object, ActiveRun] = {}
    for run in runs:
        key = keys.get(run, run)
        if key not in representatives or representatives[key].error:
            representatives[key] = run
    states = {run: run.create_training_state(index) for run in representatives.values()}
    if any(state.store for state in states.values()):
        for run in runs:
            run.metadata.update(pack=len(runs))
        Trainer(_create_engine(list(states.values()), runs[0], exact)).run()
    for run in runs:
        run.error = run.error or states[representatives[keys.get(run, run)]].error
    return list(states)


def _create_engine(states: list[RunState], first_run: ActiveRun, exact: bool) -> Engine:
    """Return a `PackEngine` for several runs, or for one on a GPU if its step can be traced. Else an eager one."""
    precision, stage, compile_setting = first_run.info["precision"], states[0].stage, first_run.plan.settings.compile
    if len(states) > 1:
        return PackEngine(states, precision, exact, compile_setting)
    engine = Engine(states, precision)
    if stage.scene.game.device.type == "cuda":
        reason = find_incompatibility(stage, first_run.hooks) or find_step_error([stage], precision)
        if not reason:
            return PackEngine(states, precision, compile_setting=compile_setting)
        engine.record_mode("eager", reason, is_fallback=True)
    return engine


def _measure_pack_accuracies(runs: Sequence[ActiveRun], index: int) -> dict[ActiveRun, Accuracies]:
    """Measure the accuracy of all runs at once, in each condition that can be vectorized.

    Nothing is measured if the results are stored, or if a hook handles ``on_rounds``, which needs unbatched rounds.
    """
    first_run = runs[0]
    has_results = all(run.results.load_cached(index) is not None for run in _exclude_failed(runs))
    if has_results or first_run.dispatcher.on_rounds.get_hookimpls():
        return {}
    stages, seeds = [run.checkpoints.get_stage(index) for run in runs], [run.seed for run in runs]
    accuracies: list[dict[tuple[str, str], dict[str, float]]] = [{} for _ in runs]
    with closing(StackedState(stages)) as stacked_state:
        for condition, scene in stages[0].conditions.items():
            if find_scene_incompatibility(scene):
                continue
            for trial in create_trials(scene, first_run.plan.outline.evaluation, first_run.seed):
                values_by_run = measure_accuracies(trial, seeds, stacked_state.map_batched)
                for run_accuracies, values in zip(accuracies, values_by_run):
                    run_accuracies[condition, trial.split] = values
    return dict(zip(runs, accuracies))
