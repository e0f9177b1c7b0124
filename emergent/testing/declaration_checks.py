"""Verifies the declarations ``packable`` and ``shareable`` of a component by comparing what two builds compute."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

import torch
from torch import Tensor

from emergent.base.config import AnyDict
from emergent.base.errors import UserError
from emergent.base.per_run import get_per_run_fields
from emergent.builders.plan import Stage
from emergent.rollout.scene import Scene
from emergent.runtime.random_streams import Key, make_key
from emergent.runtime.torch_state import use_global_seed
from emergent.testing.failures import ContractError, convert_errors, require
from emergent.testing.host import HostExperiment, get_batch_size
from emergent.training.step import get_scene_for_step, make_step_key, train_step
from emergent.vectorization.compatibility import find_difference, find_incompatibility
from emergent.vectorization.stacked_state import StackedState
from emergent.vectorization.verification import describe_step_error, open_temporary_pack

STEP_COUNT = 7
NONZERO_VALUE = 0.2
COMPARED_STEPS = {0: "start", STEP_COUNT // 2: "middle", STEP_COUNT - 1: "end"}
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-2, 1e-4
"""Tolerances for the norm of the difference of two tensors."""
PACKABLE_HINT = (
    "keep all mutable or seed-dependent state in parameters and persistent buffers; draw random numbers only from "
    "self.rand, self.randint and self.randn; read PerRun settings in each step; register no gradient hook; and do not "
    "branch on a tensor or a schedule. Or remove `packable = True`"
)

Tensors = dict[str, Tensor]


@convert_errors("packable")
def verify_packable(host: HostExperiment) -> None:
    """Compare a pack of two runs with the same runs unpacked, at the start, middle and end of a short stage.

    The unpacked runs take every step. The pack takes only the compared steps, each from the unpacked runs'
    ``state_dict``, so rounding errors do not accumulate and state outside ``state_dict`` causes a mismatch.

    Raises:
        ContractError: A packed step raises an error, or its metrics, gradients, buffers or evaluation differ.
    """
    _compare_pack(host, {})
    if settings := _get_nonzero_settings(host):
        _compare_pack(host, settings)


def _get_nonzero_settings(host: HostExperiment) -> AnyDict:
    """Return `NONZERO_VALUE` for each `PerRun` float that is 0, which scaling does not vary, if a pack accepts that."""
    config = host.find_plugin(host.build_stage(seed=0)).config
    values = {name: getattr(config, name) for name in get_per_run_fields(config)}
    settings = {name: NONZERO_VALUE for name, value in values.items() if isinstance(value, float) and value == 0}
    try:
        return settings if settings and not find_incompatibility(host.build_stage(0, settings), []) else {}
    except UserError:  # The value violates a bound of its field.
        return {}


def _compare_pack(host: HostExperiment, settings: AnyDict) -> None:
    unpacked, packed = _build_runs(host, settings), _build_runs(host, settings)
    seeds = range(len(unpacked))
    for step in range(STEP_COUNT):
        if step in COMPARED_STEPS:
            _copy_states(unpacked, packed)
        expected = []
        for seed, stage in enumerate(unpacked):
            stage.scene.set_mode(training=True)
            expected.append(train_step(stage, step, seed, "float32").metrics | _copy_buffers(stage))
        if step in COMPARED_STEPS:
            context = f"at the {COMPARED_STEPS[step]} of a stage"
            with _report_packed_error(context), open_temporary_pack(packed, seeds, "float32", exact=False) as engine:
                step_keys = torch.tensor([make_step_key(packed[0], step, seed) for seed in seeds])
                progress = torch.tensor(packed[0].progress(step), dtype=torch.float64)  # As in a traced step.
                metrics = engine.take_eager_step(get_scene_for_step(packed[0], step), step_keys, progress)
                actual = [_select_run(metrics, seed) | _copy_buffers(packed[seed]) for seed in seeds]
            _require_close(actual, expected, context)
    _copy_states(unpacked, packed)
    keys = [make_key(seed) for seed in seeds]
    expected = [_evaluate_batch(stage.validation, key) for stage, key in zip(unpacked, keys)]
    with _report_packed_error("in evaluation"), closing(StackedState(packed)) as stacked_state:
        outputs = stacked_state.map_batched(partial(_evaluate_batch, packed[0].validation), keys)
    _require_close([_select_run(outputs, seed) for seed in seeds], expected, "in evaluation")
    actual = [_evaluate_batch(stage.validation, key) for stage, key in zip(packed, keys)]
    _require_close(actual, expected, "after training")


@convert_errors("shareable")
def verify_shareable(host: HostExperiment) -> None:
    """Compare a run that is built first with the same run built after a run of another seed has trained.

    Raises:
        ContractError: The splits of the game, or the outputs of a batch, differ.
    """
    earlier_stage = host.build_stage(seed=0)
    earlier_stage.scene.set_mode(training=True)
    train_step(earlier_stage, 0, 0, "float32")
    outputs = []
    for stage in (host.build_stage(seed=1), host.copy_without_cache().build_stage(seed=1)):
        splits = {name: split for name, split in stage.scene.game.splits.items() if split is not None}
        with use_global_seed(0, stage.scene.game.device):
            outputs.append(
                [
                    *splits.values(),
                    *_evaluate_batch(stage.scene, 1).values(),
                    *_evaluate_batch(stage.validation, 1).values(),
                ]
            )
    require(
        len(outputs[0]) == len(outputs[1]) and all(map(torch.equal, *outputs)),
        "shareable",
        "a run changes when a run of another seed was built before it; make build() independent of self.setup.seed "
        "and of random numbers, and do not modify what is shared. Or remove `shareable = True`",
    )


def _build_runs(host: HostExperiment, settings: AnyDict) -> list[Stage]:
    """Return the stages of two runs that differ in the seed and in the plugin's `PerRun` settings, if a pack allows."""
    first = host.build_stage(0, settings)
    first.settings.steps = STEP_COUNT
    config = host.find_plugin(first).config
    values = {name: getattr(config, name) for name in get_per_run_fields(config)}
    for scaled_values in (_scale_floats(values, 0.5), _scale_floats(values, 2.0), {}):
        try:
            second = host.build_stage(1, settings | scaled_values)
        except UserError:  # The scaled value violates a bound of its field.
            continue
        second.settings.steps = STEP_COUNT
        if not find_difference([first, second]):
            return [first, second]
    return [first]  # A sweep would not pack these seeds, but a single run is still traced.


def _scale_floats(values: AnyDict, factor: float) -> AnyDict:
    """Return the floats and the schedules among ``values``, multiplied by ``factor``."""
    floats = {name: value * factor for name, value in values.items() if isinstance(value, float)}
    schedules = {name: value for name, value in values.items() if isinstance(value, list)}
    return floats | {name: [point * factor for point in schedule] for name, schedule in schedules.items()}


def _copy_states(sources: Sequence[Stage], targets: Sequence[Stage]) -> None:
    for source, target in zip(sources, targets):
        components = target.scene.components()
        for name, component in source.scene.components().items():
            components[name].load_state_dict(component.state_dict())


def _copy_buffers(stage: Stage) -> Tensors:
    """Return the persistent buffers, among which AdamW's moving averages represent the gradients.

    Parameters are left out: AdamW normalizes a gradient near 0, which amplifies its rounding error.
    """
    return {
        f"{name}.{key}": tensor.clone()
        for name, component in stage.scene.components().items()
        for key, tensor in component.state_dict(keep_vars=True).items()
        if not tensor.requires_grad
    }


@torch.no_grad()
def _evaluate_batch(scene: Scene, key: Key) -> Tensors:
    """Play one batch in evaluation mode, and return its meanings, score, received signals and logits."""
    scene.set_mode(training=False)
    scene.start_streams(key)
    rounds = scene.play(scene.game.sample("train", get_batch_size(scene.game)), "train")
    outputs = {"meanings": rounds.meanings, "score": rounds.score}
    outputs |= {f"signal {index}": turn.heard.data for index, turn in enumerate(rounds.list_all_turns())}
    outputs |= {f"actions {index}": episode.decisions.scores for index, episode in enumerate(rounds.episodes)}
    return outputs | {f"answer {index}": answer.scores for index, answer in enumerate(rounds.answers)}


def _select_run(tensors: Tensors, run_index: int) -> Tensors:
    return {name: tensor[run_index] for name, tensor in tensors.items()}


def _require_close(actual: Sequence[Tensors], expected: Sequence[Tensors], context: str) -> None:
    for actual_run, expected_run in zip(actual, expected, strict=True):
        for name, tensor in expected_run.items():
            require(
                name in actual_run and _is_close(actual_run[name], tensor),
                "packable",
                f"{context}, '{name}' differs between a packed and an unpacked run; {PACKABLE_HINT}",
            )


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    if actual.shape != expected.shape:
        return False
    actual, expected = actual.double().nan_to_num(0, 0, 0), expected.double().nan_to_num(0, 0, 0)
    return bool((actual - expected).norm() <= RELATIVE_TOLERANCE * expected.norm() + ABSOLUTE_TOLERANCE)


@contextmanager
def _report_packed_error(context: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ContractError(f"packable: {context}, {describe_step_error(error)}; {PACKABLE_HINT}") from error
