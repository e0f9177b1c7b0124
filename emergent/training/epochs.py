"""Further parameter updates on a batch that has been played, for optimizers whose ``epoch_count`` exceeds 1.

The game and the channels do not run again. Each agent repeats its own trajectory with teacher forcing.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from emergent.interfaces.records.rounds import Call, Rounds
from emergent.rollout.scene import Scene
from emergent.runtime.random_streams import Key
from emergent.runtime.tensor_trees import map_tensors
from emergent.training.hardware import use_precision


class StoredBatch(NamedTuple):
    """What one agent needs for its later epochs. All tensors are detached."""

    calls: list[Call]
    choices: list[Tensor]
    """The choices of each record in `Trajectory.decisions`."""
    saved: list[tuple[int, Any]]
    """The index of such a record, and the data that the optimizer passed to `Optimizer.save_for_epochs` with it."""


def count_epochs(scene: Scene) -> int:
    """Return the largest ``epoch_count`` of the scene's optimizers."""
    return max(optimizer.epoch_count for optimizer in scene.optimizers.values())


def pop_stored_batches(scene: Scene, rounds: Rounds) -> dict[str, StoredBatch]:
    """Return, by agent name, what each optimizer has saved while it computed its loss for ``rounds``."""
    batches = {}
    for name, optimizer in scene.optimizers.items():
        if optimizer.saved_for_epochs:
            calls, records = rounds.trajectories[name]
            batch = StoredBatch(calls, [decisions.choices for decisions in records], optimizer.saved_for_epochs)
            batches[name], optimizer.saved_for_epochs = map_tensors(Tensor.detach, batch), []
    return batches


def compute_epoch_loss(
    scene: Scene, batches: dict[str, StoredBatch], epoch: int, size: int, precision: str, key: Key, progress: Any
) -> Tensor:
    """Return the summed loss of the agents that take part in this epoch.

    Args:
        scene: The scene that played the batch.
        batches: The result of `pop_stored_batches`.
        epoch: The index of the epoch, from 1. Epoch 0 used the losses of `play_batch`.
        size: The number of rounds.
        precision: ``float32`` or ``bfloat16``.
        key: The key with which the batch was played.
        progress: The fraction of the stage that is done, for schedules.
    """
    scene.start_streams(key + 2 * epoch)  # Keys are odd.
    loss = torch.zeros((), device=scene.game.device)
    for role, name in scene.casts[0].items():
        optimizer = scene.optimizers[name]
        optimizer.progress = progress
        if name in batches and epoch < optimizer.epoch_count:
            calls, choices, saved = batches[name]
            with scene.partway(progress), use_precision(precision, scene.game.device):
                records = scene.create_player(role, size).rescore(calls, choices)
            for index, data in saved:
                loss = loss + optimizer.epoch_loss(records[index], data)
    return loss
