"""A regression head: a multilayer perceptron, trained with the squared error."""

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Candidates, Config, Head, PluginError
from emergent_builtins.networks.perceptron import build_perceptron


class NumbersHeadConfig(Config):
    """Settings of the `numbers` head."""

    layers: int = Field(1, ge=0, le=100)
    """Number of hidden layers."""


class NumbersHead(Head):
    """If the game's answer spec has a ``centre`` and a ``spread``, the outputs and errors are standardized by them.

    Answers and targets are always in the game's units.
    """

    config: NumbersHeadConfig
    packable = True
    takes = "numbers"
    discrete = False

    def build(self) -> None:
        """Create the perceptron. Raise `PluginError` if the game's ``centre`` or ``spread`` is invalid."""
        spec, size = self.input, self.input.size or len(self.input.labels)
        if (spec.centre or spec.spread) and not (len(spec.centre) == len(spec.spread) == size and all(spec.spread)):
            raise PluginError(
                f"the game's answer Spec must have {size} values in both centre and spread, with no spread of 0, "
                f"got centre={spec.centre} and spread={spec.spread}"
            )
        self.layers = build_perceptron(self.setup.width, self.config.layers, size)
        # In float32, a small spread around a large centre would be lost to rounding.
        self.centre = nn.Buffer(torch.tensor(spec.centre, dtype=torch.float64), persistent=False)
        self.spread = nn.Buffer(torch.tensor(spec.spread, dtype=torch.float64), persistent=False)

    def forward(self, state: Tensor, candidates: Candidates | None) -> Tensor:
        """Return standardized predictions, shape (batch, size)."""
        return self.layers(state).float()

    def guess(self, scores: Tensor) -> Tensor:
        """Return the predictions in the game's units, shape (batch, size)."""
        return self.centre + self.spread * scores.detach() if self.input.spread else scores.detach()

    def losses(self, scores: Tensor, target: Tensor) -> Tensor:
        """Return the standardized squared errors, shape (batch, size). ``target`` is in the game's units."""
        if self.input.spread:
            target = ((target - self.centre) / self.spread).float()
        return (scores - target).square()
