"""Optimizers for a speaker of continuous messages, which explores by adding Gaussian noise to its output."""

import torch
from torch import Tensor

from emergent import Optimizer, OptimizerConfig, Rounds, Turn
from emergent_builtins.optimizers.rewards import RewardKind, compute_reward


class GaussianOptimizer(Optimizer):
    """Base class of the optimizers that sample continuous messages from a Gaussian policy."""

    trains = ("tracks", "numbers")

    def choose(self, scores: Tensor, state: Tensor, scale: Tensor | float = 1.0) -> Tensor:
        """Return a reparameterized sample with mean ``scores`` and standard deviation ``scale``."""
        return scores + scale * self.randn(*scores.shape)


class Backpropagation(GaussianOptimizer):
    """Trains the speaker by backpropagating the listener's loss through the channel."""

    packable = True
    needs_gradients = True


class GaussianConfig(OptimizerConfig):
    """Settings of the `gaussian` optimizer."""

    reward: RewardKind = "log_probability"
    """The reward: the game's score, or the probability or log-probability that the listener gives the target."""


class GaussianPolicyGradient(GaussianOptimizer):
    """Trains the speaker by REINFORCE (Williams, 1992), with the mean reward of the batch as the baseline."""

    config: GaussianConfig
    packable = True

    def choose(self, scores: Tensor, state: Tensor, scale: Tensor | float = 1.0) -> Tensor:
        """Return a Gaussian sample that is detached from the graph."""
        return super().choose(scores, state, scale).detach()

    def speaking_loss(self, turn: Turn, rounds: Rounds) -> Tensor:
        """Return the scalar policy-gradient loss of the messages in ``turn``."""
        decisions, rewards = turn.decisions, compute_reward(rounds, self.config.reward)
        policy = torch.distributions.Normal(decisions.scores, decisions.scales, validate_args=False)
        return -((rewards - rewards.mean()) * policy.log_prob(decisions.actions).sum((1, 2))).mean()
