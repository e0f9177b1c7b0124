"""Reward-weighted regression (Peters and Schaal, 2007): imitate one's own choices, weighted by their reward."""

from pydantic import Field
from torch import Tensor

from emergent import Agent, Decisions, Episode, Optimizer, OptimizerConfig, Rounds, Schedule, Turn, one_hot


class RwrConfig(OptimizerConfig):
    """Settings of `RewardWeightedRegression`."""

    epochs: int = Field(2, ge=1)
    """The number of parameter updates per batch."""
    temperature: float = Field(0.2, gt=0)
    """A decision's weight is proportional to exp(return / temperature)."""
    entropy: Schedule = 0.03
    """The coefficient of the entropy bonus."""


class RewardWeightedRegression(Optimizer):
    """Trains speakers and actors by weighted maximum likelihood, for several epochs per batch."""

    config: RwrConfig
    packable = True

    def attach(self, agent: Agent) -> None:
        """Request the epochs from the core."""
        self.epoch_count = self.config.epochs

    def choose(self, scores: Tensor, state: Tensor) -> Tensor:
        """Sample one-hot choices from the logits ``scores``, of shape (..., options), by the Gumbel-max trick."""
        return one_hot((scores + self.gumbel(scores)).argmax(-1), scores)

    def speaking_loss(self, turn: Turn | Episode, rounds: Rounds) -> Tensor:
        """Weight the decisions of ``turn``, save the weights for later epochs, and return the first epoch's loss."""
        weights = (turn.compute_returns(rounds.score) / self.config.temperature).softmax(0)
        self.save_for_epochs(turn, (weights, turn.decided))
        return self.epoch_loss(turn.decisions, (weights, turn.decided))

    def epoch_loss(self, decisions: Decisions, data: tuple[Tensor, Tensor]) -> Tensor:
        """Return the weighted negative log-likelihood of the choices, minus the entropy bonus."""
        weights, decided = data
        entropy_bonus = self.at(self.config.entropy) * decisions.entropies / len(weights)
        return -((weights * decisions.log_probabilities + entropy_bonus) * decided).sum()
