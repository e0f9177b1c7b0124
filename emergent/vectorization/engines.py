"""The engine that takes steps with fixed shapes: for the runs of a pack, or for a single run on a GPU."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from emergent.evaluation.accuracy import MetricTensors
from emergent.interfaces.records.rounds import Rounds
from emergent.rollout.scene import Scene
from emergent.runtime.tensor_trees import map_tensors
from emergent.training.epochs import StoredBatch, compute_epoch_loss, count_epochs, pop_stored_batches
from emergent.training.step import get_scene_for_step, make_step_key, play_batch, pop_logged_metrics
from emergent.training.trainer import Engine, RunState
from emergent.vectorization.parameter_update import update_stacked_parameters
from emergent.vectorization.replay import StepRecorder
from emergent.vectorization.stacked_state import StackedState
from emergent.vectorization.tracing import Step, count_output_bytes

PREFETCHED_STEPS = 64
"""The keys of this many steps are copied to a GPU at once."""
MAX_TRACED_CASTS = 64
"""A population needs one trace for each cast."""
MIN_TRACED_STEPS = 100
"""On a CPU, for each cast. Tracing takes about as long as it saves in this many steps."""
MAX_TRACED_BYTES = 2**26
"""On a CPU, a step that allocates more is limited by arithmetic, and its trace is no faster."""
MIN_COMPILED_RUN_STEPS = 600_000
"""From about this many planned run-steps for each cast, the faster steps repay the compiler's minute or two."""
LAUNCH_COST_IN_RUNS = 12
"""Launching a step's kernels takes about as long as the arithmetic of this many runs, so each step counts as more."""


def should_compile(setting: bool | str, step_count: int, run_count: int, cast_count: int) -> bool:
    """Resolve the ``compile`` setting for a stage on a GPU. ``"auto"`` depends on these counts alone."""
    if isinstance(setting, bool):
        return setting
    return step_count * (run_count + LAUNCH_COST_IN_RUNS) >= MIN_COMPILED_RUN_STEPS * cast_count


class PackEngine(Engine):
    """Maps the first run's code over all runs with vmap, and replays a trace of that step where it can.

    Args:
        runs: The runs, whose stages are compatible.
        precision: ``float32`` or ``bfloat16``.
        exact: Whether each run must be bitwise identical to an unbatched run. Then only training is batched.
        compile_setting: The experiment's ``compile``.
    """

    def __init__(
        self, runs: Sequence[RunState], precision: str, exact: bool = False, compile_setting: bool | str = False
    ) -> None:
        super().__init__(runs, precision)
        self.stage, self.exact = runs[0].stage, exact
        self.device = self.stage.scene.game.device
        counts = self.stage.settings.steps, len(runs), len(self.stage.scene.casts)
        self.compiles = self.device.type == "cuda" and should_compile(compile_setting, *counts)
        self.writes_in_background = self.device.type == "cuda"
        self.stacked_state: StackedState | None = None
        self._keys: dict[int, Tensor] = {}
        self._steps: dict[tuple[str, ...], Step] = {}

    def start(self) -> None:
        """Stack the runs' tensors."""
        self.stacked_state = StackedState([run.stage for run in self.runs], exact=self.exact, compiles=self.compiles)
        self.map_runs = self.stacked_state.map_sequentially if self.exact else self.stacked_state.map_batched
        self._pool = torch.cuda.graph_pool_handle() if self.device.type == "cuda" else None

    def step(self, step: int) -> tuple[Rounds | None, MetricTensors]:
        """Take the step with this index. The first step of each cast also traces it. No rounds are kept."""
        scene = get_scene_for_step(self.stage, step)
        if (cast := tuple(scene.agents)) not in self._steps:
            self._steps[cast] = self._build_step(scene)
        return None, self._steps[cast](self.get_keys(step), self.stage.progress(step))

    def take_eager_step(self, scene: Scene, keys: Tensor, progress: Tensor | float) -> MetricTensors:
        """Take one eager step for all runs, with ``keys`` of shape (runs,). Return each run's metrics."""
        size, precision = self.stage.settings.batch_size, self.precision
        stored_batches: dict[str, StoredBatch] = {}

        def get_run_progress(key: Tensor) -> Tensor | float:
            # As a batched tensor, the progress cannot be read on the host, and so cannot become a constant of a trace.
            return progress + torch.zeros_like(key) if isinstance(progress, Tensor) else progress

        def play_run(key: Tensor) -> tuple[Tensor, MetricTensors, list[Tensor]]:
            rounds, loss, metrics = play_batch(scene, size, precision, key, get_run_progress(key))
            stored_batches.update(pop_stored_batches(scene, rounds))
            tensors: list[Tensor] = []  # vmap passes only tensors, so `stored_batches` keeps their structure.
            map_tensors(tensors.append, stored_batches)
            return loss, metrics, tensors

        def rescore_run(epoch: int, key: Tensor, tensors: list[Tensor]) -> tuple[Tensor, MetricTensors]:
            remaining_tensors = iter(tensors)
            batches = map_tensors(lambda _: next(remaining_tensors), stored_batches)
            loss = compute_epoch_loss(scene, batches, epoch, size, precision, key, get_run_progress(key))
            return loss, pop_logged_metrics(scene)

        assert self.stacked_state
        losses, metrics, stored_tensors = self.stacked_state.map(play_run, keys)
        self._update_parameters(scene, losses, progress)
        for epoch in range(1, count_epochs(scene)):
            losses, epoch_metrics = self.stacked_state.map(partial(rescore_run, epoch), keys, stored_tensors)
            self._update_parameters(scene, losses, progress)
            metrics |= epoch_metrics
        return metrics

    def _update_parameters(self, scene: Scene, losses: Tensor, progress: Tensor | float) -> None:
        assert self.stacked_state
        if losses.requires_grad:
            losses.sum().backward()  # No run's loss depends on another run's parameters.
        for optimizer in scene.rules():
            optimizer.progress = progress
            update_stacked_parameters(optimizer, self.stacked_state, self.exact, self.compiles)

    def get_keys(self, step: int) -> Tensor:
        """Return each run's random key for this step, shape (runs,)."""
        if step not in self._keys:
            steps = range(step, step + (PREFETCHED_STEPS if self._pool else 1))
            keys = [[make_step_key(self.stage, index, run.seed) for run in self.runs] for index in steps]
            assert self.stacked_state
            self._keys = dict(zip(steps, self.stacked_state.upload_keys(keys)))
        return self._keys[step]

    def _build_step(self, scene: Scene) -> Step:
        """Return the fastest form of this cast's step that agrees with the eager step."""
        eager_step = partial(self.take_eager_step, scene)
        if reason := self._find_reason_not_to_trace():
            self.record_mode("eager", reason)
            return eager_step
        assert self.stacked_state
        recorder = StepRecorder(eager_step, self.get_keys(0), list(self.stacked_state.stacks.values()))
        failures = []
        for mode in ["compiled CUDA graph"] * self.compiles + ["CUDA graph" if self._pool else "trace"]:
            try:
                module = recorder.trace_step()
                if self._pool:
                    step = recorder.capture_step(module, self._pool, self.precision, mode != "CUDA graph")
                elif (byte_count := count_output_bytes(module)) > MAX_TRACED_BYTES:
                    self.record_mode("eager", f"a step allocates {byte_count:,} bytes, so a trace is no faster")
                    return eager_step
                else:
                    step = recorder.bind_step(module)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # The tracer and the compiler raise many types. The eager step decides.
                failures.append(f"the {mode} failed: {' '.join(str(error).split())[:300]}")
            else:
                self.record_mode(mode, "; ".join(failures), is_fallback=bool(failures))
                return step
        self.record_mode("eager", "; ".join(failures), is_fallback=True)
        return eager_step

    def _find_reason_not_to_trace(self) -> str:
        step_count, cast_count = self.stage.settings.steps, len(self.stage.scene.casts)
        if self.exact:  # A trace's schedules are tensors, which round differently from Python's floats.
            return "each run is bitwise identical to an unbatched run"
        if cast_count > MAX_TRACED_CASTS:
            return f"the population has {cast_count} casts, and at most {MAX_TRACED_CASTS} are traced"
        if not self._pool and step_count < MIN_TRACED_STEPS * cast_count:
            return f"tracing takes longer than it saves in {step_count} steps"
        return ""

    def stack_parameters(self, parameters: Sequence[Tensor]) -> list[Tensor]:
        """Return the stack of each of the first run's parameters."""
        assert self.stacked_state
        return [self.stacked_state.stacks[id(parameter)].detach() for parameter in parameters]

    def close(self) -> None:
        """Free the graphs, and give each run tensors of its own again."""
        self._steps = {}
        for run in self.runs:  # Streams and schedules may hold tensors of the step.
            run.stage.scene.seed()
            for optimizer in run.stage.scene.rules():
                optimizer.progress = 1.0
        if self.stacked_state:
            self.stacked_state.close()
