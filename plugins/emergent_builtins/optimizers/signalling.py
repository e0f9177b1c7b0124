"""Bonuses for a speaker whose symbols distinguish meanings, after positive signalling (Eccles et al., 2019).

Both are entropies of a symbol conditioned on its prefix, estimated over the batch. Neither depends on a listener.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from emergent import Episode, Optimizer, OptimizerConfig, PerRun, Schedule, TeamGame, Turn, is_zero


class SignallingConfig(OptimizerConfig):
    """Settings of the signalling bonuses, which `reinforce`, `ppo` and `gumbel` share."""

    usage_bonus: Annotated[Schedule, PerRun] = Field(0.0)
    """Weight of a bonus for using all symbols evenly: the entropy of the batch's mean policy. Neither the acoustic
    paper nor the graph paper uses it."""
    information_bonus: Annotated[Schedule, PerRun] = Field(0.0)
    """Weight of a bonus for the mutual information of symbol and meaning: the entropy of the batch's mean policy minus
    the entropy of each round's policy."""


def compute_signalling_loss(optimizer: Optimizer, config: SignallingConfig, turn: Turn | Episode) -> Tensor | float:
    """Return the negated sum of both weighted bonuses, averaged over the decisions of ``turn``."""
    if is_zero(config.usage_bonus) and is_zero(config.information_bonus):
        return 0.0
    is_team = isinstance(optimizer.setup.game, TeamGame)
    if is_team and not turn.message_length:  # A team's bonuses are for its messages, and not for its actions.
        return 0.0
    usage_weight, information_weight = optimizer.at(config.usage_bonus), optimizer.at(config.information_bonus)
    log_policy, groups = turn.decisions.log_policy, _group_by_prefix(turn.decisions.choices, turn.message_length)
    policy = (log_policy.exp() * turn.decided[..., None] if is_team else log_policy.exp()).flatten(0, 1)
    sums = torch.zeros_like(policy).index_add(0, groups, policy)
    # Each policy sums to 1, or for an inactive member to 0, so the sum of a row is the size of its group.
    mean_policy = sums / sums.detach().sum(1, keepdim=True).round().clamp(min=1)
    log_mean_policy = (mean_policy + 1e-12).log().index_select(0, groups).view(log_policy.shape)
    step_losses = (
        policy.view(log_policy.shape)
        * ((usage_weight + information_weight) * log_mean_policy - information_weight * log_policy)
    ).sum(-1)
    return (step_losses * turn.decided).sum() / turn.decided.sum().clamp(min=1)


def _group_by_prefix(choices: Tensor, message_length: int) -> Tensor:
    """Return group indices (batch * steps,), below batch * steps, that are equal for decisions with equal prefixes.

    A new prefix starts after every ``message_length`` steps, unless that is 0.
    """
    prefix_hashes = [torch.zeros_like(choices[:, 0])]  # A polynomial hash, which wraps around for long prefixes.
    for step, symbols in enumerate(choices.t()[:-1], 1):
        if message_length and step % message_length == 0:
            prefix_hashes.append(torch.full_like(symbols, -step))
        else:
            prefix_hashes.append(prefix_hashes[-1] * 1_000_003 + symbols + 1)
    hashes = torch.stack(prefix_hashes, 1).flatten()
    return torch.searchsorted(hashes.sort().values, hashes)
