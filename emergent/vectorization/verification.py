"""Takes a few packed steps and restores the state, to check that a pack runs, or that it changes no bit."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import torch
from torch import Tensor

from emergent.base.plugin import Plugin
from emergent.builders.plan import Stage
from emergent.training.dry_run import preserve_state
from emergent.training.step import get_scene_for_step, train_step
from emergent.training.trainer import RunState
from emergent.vectorization.engines import PackEngine

COMPARED_STEP_COUNT = 3


@contextmanager
def open_temporary_pack(
    stages: Sequence[Stage], seeds: Sequence[int], precision: str, exact: bool = True
) -> Iterator[PackEngine]:
    """Yield a started engine for ``stages``, and restore their parameters and buffers on exit.

    ``exact`` is that of `PackEngine`, and applies only on a CPU.
    """
    with ExitStack() as stack:
        for stage in stages:
            stack.enter_context(preserve_state(stage.scene))
            stage.scene.set_mode(training=True)
        runs = [RunState(stage, seed, None, None) for stage, seed in zip(stages, seeds)]
        engine = PackEngine(runs, precision, exact=exact and stages[0].scene.game.device.type == "cpu")
        stack.enter_context(closing(engine)).start()
        yield engine


def find_step_error(stages: Sequence[Stage], precision: str) -> str:
    """Take one packed step of ``stages``, and return a description of the error that it raises, or ""."""
    if not stages[0].settings.steps:
        return ""
    with open_temporary_pack(stages, [0] * len(stages), precision) as engine:
        try:
            engine.take_eager_step(get_scene_for_step(stages[0], 0), engine.get_keys(0), 0.0)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            return describe_step_error(error)
    return ""


def describe_step_error(error: Exception) -> str:
    """Return the first sentence of ``error``, with the innermost plugin method in its traceback."""
    description = " ".join(str(error).split()).partition(". ")[0][:200]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        plugin, is_base_class = (
            frame.f_locals.get("self"),
            frame.f_globals["__name__"].startswith(("emergent.", "torch.")),
        )
        if isinstance(plugin, Plugin) and not is_base_class:
            location = f"line {line}, in {frame.f_code.co_name}()"
            return f"'{plugin.type_name}': {location}, cannot be vectorized over runs ({description})"
    return description


def is_bitwise_equal(stages: Sequence[Stage], seeds: Sequence[int], precision: str) -> bool:
    """Return whether the first steps of the first and last run are bitwise equal packed and unpacked.

    torch selects kernels by shape and never by value, so the result also holds for later steps.
    """
    unpacked = {}
    for index in (0, -1):
        stage = stages[index]
        with preserve_state(stage.scene):
            stage.scene.set_mode(training=True)
            steps = [train_step(stage, step, seeds[index], precision).metrics for step in range(COMPARED_STEP_COUNT)]
            unpacked[index] = [*(value for metrics in steps for value in metrics.values()), *_copy_state(stage)]
    with open_temporary_pack(stages, seeds, precision) as engine:
        steps = [engine.step(step)[1] for step in range(COMPARED_STEP_COUNT)]
        for index, expected in unpacked.items():
            actual = [*(value[index] for metrics in steps for value in metrics.values()), *_copy_state(stages[index])]
            if not all(map(torch.equal, actual, expected)):
                return False
    return True


def _copy_state(stage: Stage) -> list[Tensor]:
    components = stage.scene.components().values()
    return [tensor.clone() for component in components for tensor in component.state_dict().values()]
