"""The `Encoder` interface, which maps observations to vectors."""

import torch
from pydantic import Field

from emergent.base.config import AnyDict, Config
from emergent.base.spec import Spec
from emergent.interfaces.component import Component


class Encoder(Component):
    """Maps the items that an agent observes to vectors.

    A subclass implements ``forward(data)``. ``data`` is `Observation.data`: the result of `Game.show` for a batch of
    items, or a floating-point view, as described by ``self.input``. The result has shape (items, ``setup.width``).
    """

    interface = "encoder"


class NetworkConfig(Config):
    """The settings that speakers and listeners have in common."""

    hidden: int = Field(256, ge=1, le=16_384)
    """The size of the hidden state."""
    encoder: AnyDict = Field(default_factory=dict)
    """The settings of the observation encoder. Its type defaults to the kind of the observation."""


def create_encoder(owner: Component, config: NetworkConfig, observation_spec: Spec | None) -> Encoder | None:
    """Create the encoder of a speaker or listener, and store its complete settings in ``config.encoder``.

    Returns:
        The encoder, which is a child of ``owner``, or None if the agent observes nothing.
    """
    if observation_spec is None or observation_spec.kind == "nothing":
        owner.ignored["encoder"] = "this agent has no observation"
        return None
    seed = int(torch.randint(2**62, ()))
    settings = {"type": observation_spec.kind, **config.encoder}
    encoder = owner.child("encoder", settings, input=observation_spec, width=config.hidden, seed=seed)
    config.encoder = encoder.settings
    return encoder
