"""Gives a channel stage the same weights in training, in validation and in every condition.

Some stages, such as a recogniser, are fitted before training. Others are trained together with the agents.
"""

from collections.abc import Iterable
from typing import Any

from emergent.base.atomic_io import digest
from emergent.base.config import AnyDict
from emergent.base.errors import ConfigError
from emergent.builders.builder import Builder
from emergent.interfaces.channel import Channel
from emergent.rollout.scene import Scene
from emergent.runtime.torch_state import use_global_seed


def fit_channels(builder: Builder, scenes: Iterable[Scene], fitted: AnyDict, dispatcher: Any = None) -> AnyDict:
    """Load the weights of every channel stage that is fitted before training, and fit those that have none yet.

    Fitting uses only training data.

    Args:
        builder: The builder of ``scenes``.
        scenes: The scenes whose channels get the weights.
        fitted: The ``state_dict`` of each fitted stage, by its name and a digest of its settings. New ones are added.
        dispatcher: Receives the hook event ``on_prepare`` before a stage is fitted.

    Returns:
        ``fitted``.

    Raises:
        ConfigError: If a stage that must be fitted occurs only in an evaluation condition.
    """
    for scene in scenes:
        for speaker_name, channel in scene.channels.items():
            for name, stage in channel.stages.items():
                if stage.learns_in_play() or not (state_dict := stage.state_dict()):
                    continue
                key = f"{name}.{digest(stage.settings, [tuple(tensor.shape) for tensor in state_dict.values()])}"
                if key not in fitted:
                    _fit_stage(builder, scene, speaker_name, name, fitted, dispatcher)
                    fitted[key] = stage.state_dict()
                stage.load_state_dict(fitted[key])
    return fitted


def _fit_stage(builder: Builder, scene: Scene, speaker_name: str, name: str, fitted: AnyDict, dispatcher: Any) -> None:
    """Fit one stage on the output of the stages before it: those of the top-level channel, if that includes it."""
    channel = scene.channels[speaker_name]
    stage = channel.stages[name]
    top_channel = builder.build_channels(builder.config.top_scope, scene.agents, "train")[speaker_name]
    if name not in top_channel.stages and stage.setup.phase != "train":
        raise ConfigError(
            f"channel.{name} must be fitted on training data, but is not in the top-level channel.order; add it there",
            "channel.order",
        )
    if dispatcher:
        dispatcher.on_prepare(name=name)
    upstream = (top_channel if name in top_channel.stages else channel).before(name)
    fit_channels(builder, [Scene(scene.game, scene.agents, {speaker_name: upstream}, [])], fitted, dispatcher)
    with use_global_seed(stage.setup.seed, stage.device):
        stage.prepare(upstream)


def learned_state(scene: Scene) -> AnyDict:
    """Return the ``state_dict`` of each channel stage that is trained with the agents, by component name."""
    return {name: stage.state_dict() for name, stage in _get_trainable_stages(scene).items()}


def load_learned(scene: Scene, state_dicts: AnyDict) -> None:
    """Load a result of `learned_state` into the channel stages of ``scene``. Stages that it lacks are unchanged."""
    for name, stage in _get_trainable_stages(scene).items():
        if name in state_dicts:
            stage.load_state_dict(state_dicts[name])


def _get_trainable_stages(scene: Scene) -> dict[str, Channel]:
    return {
        name: component
        for name, component in scene.components().items()
        if isinstance(component, Channel) and component.learns_in_play()
    }
