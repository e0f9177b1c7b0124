"""A head that scores an agent's actions with a multilayer perceptron."""

from pydantic import Field
from torch import Tensor

from emergent import Candidates, Config, Head
from emergent_builtins.networks.perceptron import build_perceptron


class ActionHeadConfig(Config):
    """Settings of the `actions` head."""

    layers: int = Field(0, ge=0, le=100)
    """Number of hidden layers. They help if the best action depends on both the message and the observation."""


class ActionHead(Head):
    """The agent's optimizer samples an action from the scores, in the same way as a symbol."""

    config: ActionHeadConfig
    packable = True
    takes = "actions"
    acts = True

    def build(self) -> None:
        """Create the perceptron."""
        self.layers = build_perceptron(self.setup.width, self.config.layers, self.input.size or len(self.input.labels))

    def forward(self, state: Tensor, candidates: Candidates | None) -> Tensor:
        """Return logits or Q-values, shape (batch, 1, actions)."""
        return self.layers(state).float()[:, None]
