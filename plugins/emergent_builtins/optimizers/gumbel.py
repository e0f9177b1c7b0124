"""Gumbel-Softmax (Jang et al., 2017)."""

from typing import Annotated

import torch
from torch import Tensor

from emergent import ConfigError, Episode, Optimizer, PerRun, Rounds, Schedule, Turn, one_hot
from emergent_builtins.optimizers.signalling import SignallingConfig, compute_signalling_loss


class GumbelConfig(SignallingConfig):
    """Settings of the `gumbel` optimizer."""

    temperature: Annotated[Schedule, PerRun] = 1.0
    """Temperature of the softmax that the gradient passes through. A list anneals it."""
    relaxed: bool = False
    """Send the softmax itself, a mixture of symbols, in training. If false, use the straight-through estimator."""


class GumbelSoftmax(Optimizer):
    """Trains the speaker by backpropagating the listener's loss through a relaxation of the symbols."""

    config: GumbelConfig
    packable = True
    needs_gradients = True

    def build(self) -> None:
        """Raise `ConfigError` if the temperature schedule contains 0."""
        if not torch.tensor(self.config.temperature).all():
            raise ConfigError(f"must be > 0 at every step, got {self.config.temperature}", "temperature")

    def choose(self, scores: Tensor, state: Tensor) -> Tensor:
        """Return a differentiable sample for the logits ``scores``. It is one-hot unless ``relaxed`` is set."""
        soft = ((scores + self.gumbel(scores)) / self.at(self.config.temperature)).softmax(-1)
        return soft if self.config.relaxed else one_hot(soft.argmax(-1), soft) + (soft - soft.detach())

    def speaking_loss(self, turn: Turn | Episode, rounds: Rounds) -> Tensor | float:
        """Return the loss of the signalling bonuses. The task's gradient comes from the listener's loss."""
        return compute_signalling_loss(self, self.config, turn)
