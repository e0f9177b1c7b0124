"""Recomputes the running statistics of batch normalisation for the current parameters, before agents are evaluated.

In training, such a layer averages over earlier parameters. Where its inputs vary little, that error can ruin an
evaluation. Training never reads the running statistics, so recomputing them does not change it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from emergent.builders.plan import Stage
from emergent.evaluation.accuracy import MapRuns, MetricTensors
from emergent.rollout.scene import Scene
from emergent.runtime.random_streams import Key, make_key
from emergent.runtime.torch_state import use_global_seed

BATCH_COUNT = 4


def refresh_statistics(stage: Stage, seeds: Sequence[int], map_runs: MapRuns) -> None:
    """Set the statistics of every trained batch-norm layer to their mean over `BATCH_COUNT` greedy batches."""
    scene = replace(stage.scene, optimizers={}, channel_rules={})
    scene.set_mode(training=True)
    layers = {
        module
        for component in scene.components().values()
        if any(parameter.requires_grad for parameter in component.parameters())
        for module in component.modules()
        if isinstance(module, _BatchNorm) and module.training
    }
    if not layers:
        return
    scene.set_mode(training=False)
    momenta = {layer: layer.train().momentum for layer in layers}
    call_counts = dict.fromkeys(layers, 0)

    def set_cumulative_momentum(layer: _BatchNorm, inputs: Any) -> None:
        call_counts[layer] += 1
        layer.momentum = 1 / call_counts[layer]

    handles = [layer.register_forward_pre_hook(set_cumulative_momentum) for layer in layers]
    refreshed_agents: set[str] = set()
    try:
        for cast in scene.casts:
            if set(cast.values()) <= refreshed_agents:
                continue
            refreshed_agents.update(cast.values())
            for index in range(BATCH_COUNT):
                keys = [make_key(seed, "statistics", index) for seed in seeds]
                with torch.no_grad(), use_global_seed(keys[0], scene.game.device):
                    map_runs(partial(_play_batch, scene.recast(cast), stage.settings.batch_size), keys)
    finally:
        for handle in handles:
            handle.remove()
        for layer, momentum in momenta.items():
            layer.eval().momentum = momentum


def _play_batch(scene: Scene, size: int, key: Key) -> MetricTensors:
    scene.start_streams(key)
    return {"score": scene.play(scene.game.sample("train", size), "train").score}
