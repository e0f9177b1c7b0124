"""The reward that a reinforcement-learning optimizer maximizes."""

from typing import Any, Literal

from torch import Tensor

from emergent import IncompatibleComponentsError, Rounds

RewardKind = Literal["score", "probability", "log_probability"]
NO_TIME_STEPS = "this agent neither acts nor is part of a team, so its reward has no delay"
"""The reason why an optimizer ignores ``discount``."""


def compute_reward(rounds: Rounds, kind: RewardKind) -> Tensor:
    """Return the reward of each round minus the length cost, shape (batch,).

    Args:
        rounds: The played rounds, with this agent's return as their ``score``.
        kind: ``"score"`` selects that return. The others select the weighted mean probability or log-probability that
            the listeners gave the targets. For continuous answers, the log-probability is the negative squared error.

    Raises:
        IncompatibleComponentsError: ``kind`` is not ``"score"``, and the game has no targets or gives this agent an
            individual reward.
    """
    if kind == "score":
        return rounds.score
    answers = [answer for answer in rounds.answers if answer.losses is not None]
    if rounds.own_reward or not answers:
        reason = "gives this agent an individual reward" if rounds.own_reward else "has no target answers"
        raise IncompatibleComponentsError(
            f'optimizer.reward="{kind}" does not apply, because the game {reason}. Set optimizer.reward="score".',
            "optimizer.reward",
        )
    weighted_sum: Any = 0
    total_weight: Any = 0
    for answer in answers:
        assert answer.losses is not None
        log_probabilities = -answer.losses.detach()
        slot_rewards = log_probabilities.exp() if kind == "probability" else log_probabilities
        weighted_sum = weighted_sum + answer.weight * slot_rewards.sum(1)
        total_weight = total_weight + answer.weight * slot_rewards.shape[1]
    return weighted_sum / (total_weight + 1e-12) - rounds.cost
