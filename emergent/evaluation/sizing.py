"""Chooses the batch size of an evaluation by playing a few rounds and measuring their tensors."""

import math
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from emergent.rollout.scene import Scene
from emergent.runtime.torch_state import use_global_seed

TARGET_ELEMENT_COUNT = 2**21
"""The target size of a batch's largest tensor, which then fits in a CPU's cache."""
MAX_BATCH_SIZE = 4096


class BatchShape(NamedTuple):
    """The dimensions of a scene's evaluation batches."""

    batch_size: int
    """The number of rounds: a multiple of the game's ``group_size``."""
    turn_count: int
    """The number of messages in a round."""


class _TensorSizeRecorder(TorchFunctionMode):
    """Records the element count of every tensor that a torch function returns."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes = {1}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.sizes.add(result.numel())
        return result


def get_batch_shape(scene: Scene, split: str) -> BatchShape:
    """Return the batch shape of ``scene``, which is cached in it. The first call plays rounds and reseeds the scene."""
    if "shape" not in scene.memo:
        scene.set_mode(training=False)
        group_size = scene.game.group_size
        two_group_sizes, _ = _measure_rounds(scene, split, 2 * group_size)
        three_group_sizes, turn_count = _measure_rounds(scene, split, 3 * group_size)
        # A size that occurs in both batches, such as that of a parameter, does not depend on the batch size.
        elements_per_group = max(three_group_sizes - two_group_sizes, default=1) / 3
        group_count = min(math.ceil(MAX_BATCH_SIZE / group_size), TARGET_ELEMENT_COUNT / elements_per_group)
        # With a power of two, a small change in the measured sizes rarely changes the batch size.
        scene.memo["shape"] = BatchShape(group_size * 2 ** max(round(math.log2(group_count)), 0), turn_count)
    return scene.memo["shape"]


def _measure_rounds(scene: Scene, split: str, round_count: int) -> tuple[set[int], int]:
    """Play one batch, and return the element counts of its tensors and its number of turns."""
    scene.seed("sizing")
    with torch.no_grad(), use_global_seed(0, scene.game.device):
        meanings = scene.game.sample(split, round_count)
        with _TensorSizeRecorder() as recorder:
            rounds = scene.play(meanings, split)
    return recorder.sizes, len(rounds.turns)
