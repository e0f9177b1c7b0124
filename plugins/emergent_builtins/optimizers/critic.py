"""A learned state-value function, for any optimizer that needs a baseline."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from emergent import Episode, Optimizer, Rounds, TeamGame, Turn
from emergent_builtins.networks.perceptron import build_perceptron


class CriticBatch(NamedTuple):
    """The regression problem of a critic for one turn or episode."""

    inputs: Tensor
    """Shape (batch, steps, features)."""
    targets: Tensor
    """The standardized returns, shape (batch, steps)."""
    decided: Tensor
    """The mask of the steps that count, shape (batch, steps)."""


class Critic(nn.Module):
    """A perceptron on the agent's hidden state and the time. Its gradient does not reach the agent.

    It predicts returns that are standardized within the batch, so its settings do not depend on the reward's scale.

    Args:
        optimizer: Its owner, which has an ``agent``.
        is_centralised: Whether it also sees the observations of all members of the team.
    """

    def __init__(self, optimizer: Optimizer, is_centralised: bool = False) -> None:
        super().__init__()
        game, width = optimizer.setup.game, next(iter(optimizer.agent.parts.values())).config.hidden
        self.is_centralised = is_centralised and isinstance(game, TeamGame)
        input_size = width + 1 + (sum(game.observation_sizes) if self.is_centralised else 0)
        self.layers = nn.Sequential(nn.Linear(input_size, width), nn.ReLU(), build_perceptron(width, 1, 1))

    def estimate_advantages(
        self, turn: Turn | Episode, rounds: Rounds, score: Tensor, discount: float, trace_decay: float = 1.0
    ) -> tuple[Tensor, CriticBatch]:
        """Return the generalized advantage estimates, shape (batch, steps), and the argument of `compute_loss`.

        Args:
            turn: The decisions to evaluate.
            rounds: The batch that they belong to.
            score: The sum of the rewards, shape (batch,).
            discount: The factor per time step.
            trace_decay: The λ of GAE. With 1, an advantage is the discounted return minus the value.
        """
        inputs = self._build_inputs(turn, rounds)
        mean, std = compute_moments(turn.compute_returns(score, discount), turn.decided)
        with torch.no_grad():
            values = mean + std * self.layers(inputs)[..., 0]
        returns = turn.compute_returns(score, discount, values, trace_decay)
        return returns - values, CriticBatch(inputs, (returns - mean) / std, turn.decided)

    def compute_loss(self, batch: CriticBatch) -> Tensor:
        """Return the mean squared error of the predictions."""
        return compute_masked_mean((self.layers(batch.inputs)[..., 0] - batch.targets).square(), batch.decided)

    def _build_inputs(self, turn: Turn | Episode, rounds: Rounds) -> Tensor:
        states = turn.decisions.states.detach()
        row_count, step_count = states.shape[:2]
        times = torch.linspace(-1, 1, step_count, device=states.device)
        features = [states, times[:, None].expand(row_count, -1, -1)]
        if self.is_centralised and rounds.team:
            observations = rounds.team.joint_observations.detach()  # One row per round, and one step per message.
            observations = observations.repeat_interleave(step_count // observations.shape[1], 1)
            features.append(observations.repeat(row_count // len(observations), 1, 1))
        return torch.cat(features, 2)


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of ``values`` where ``mask`` is true, or 0 if it is nowhere true."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def compute_moments(values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and the standard deviation of ``values`` where ``mask`` is true. The latter is at least 0.001."""
    mean = compute_masked_mean(values, mask)
    return mean, compute_masked_mean((values - mean).square(), mask).sqrt().clamp(min=1e-3)
