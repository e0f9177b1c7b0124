"""Discounted returns and generalized advantage estimates, against their definitions as sums."""

import pytest
import torch

from emergent import Episode


def make_episode(rewards, decided=None, elapsed=None):
    decided = torch.ones_like(rewards, dtype=torch.bool) if decided is None else decided
    elapsed = torch.ones_like(decided) if elapsed is None else elapsed
    return Episode("agent", None, decided, rewards.cumsum(1) - rewards, elapsed=elapsed)


@pytest.mark.parametrize("discount", [0.0, 0.7, 1.0])
def test_return_is_the_discounted_sum_of_later_rewards(discount):
    rewards = torch.randn(3, 5)
    expected = [sum(discount ** (u - t) * rewards[:, u] for u in range(t, 5)) for t in range(5)]
    actual = make_episode(rewards).compute_returns(rewards.sum(1), discount)
    torch.testing.assert_close(actual, torch.stack(expected, 1))


@pytest.mark.parametrize("trace_decay", [0.0, 0.6, 1.0])
def test_advantage_is_the_discounted_sum_of_td_errors(trace_decay):
    rewards, values = torch.randn(2, 3, 5)
    errors = rewards + 0.9 * torch.cat([values[:, 1:], torch.zeros(3, 1)], 1) - values
    expected = [sum((0.9 * trace_decay) ** (u - t) * errors[:, u] for u in range(t, 5)) for t in range(5)]
    actual = make_episode(rewards).compute_returns(rewards.sum(1), 0.9, values, trace_decay) - values
    torch.testing.assert_close(actual, torch.stack(expected, 1))


def test_value_of_an_inactive_step_is_not_bootstrapped():
    rewards, values = torch.tensor([[1.0, 2.0, 4.0]]), torch.tensor([[0.0, 1000.0, 8.0]])
    episode = make_episode(rewards, decided=torch.tensor([[True, False, True]]))
    assert episode.compute_returns(rewards.sum(1), 0.5, values, 0.0)[0, 0] == 1 + 0.5 * 2 + 0.25 * 8


def test_symbols_of_one_message_have_the_same_return():
    rewards = torch.tensor([[0.0, 1.0, 0.0, 4.0]])
    episode = make_episode(rewards, elapsed=torch.tensor([[True, False, True, False]]))
    assert episode.compute_returns(rewards.sum(1), 0.5).tolist() == [[3, 3, 4, 4]]
