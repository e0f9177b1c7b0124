"""A REINFORCE baseline per context, such as a meaning: the exponential moving average of its rewards."""

import torch
from torch import Tensor, nn

BUCKET_COUNT = 65_521
"""The size of the hash table, a prime. Contexts that collide share a baseline, which adds variance but no bias."""
DECAY = 0.8
"""The factor by which a context's history is discounted for each new round in that context."""
PRIOR_WEIGHT = 0.01
"""The weight, in rounds, of the mean reward of the batch's other rounds. It gives a new context its baseline."""


class RecentRewards(nn.Module):
    """A hash table of discounted reward sums and round counts, indexed by context."""

    def __init__(self) -> None:
        super().__init__()
        self.sums = nn.Buffer(torch.zeros(BUCKET_COUNT))
        self.counts = nn.Buffer(torch.zeros(BUCKET_COUNT))

    def forward(self, contexts: Tensor, rewards: Tensor) -> Tensor:
        """Return a baseline for each round, shape (batch,), and then record ``rewards``.

        Args:
            contexts: Integers, (batch, columns). Equal rows share a baseline.
            rewards: (batch,). No baseline depends on the reward of the same round, so the gradient is unbiased.
        """
        buckets = torch.zeros_like(contexts[:, 0])
        for column in contexts.unbind(1):
            buckets = (buckets * 1009 + column) % BUCKET_COUNT
        leave_one_out_mean = (rewards.sum() - rewards) / max(len(rewards) - 1, 1)
        baselines = (self.sums[buckets] + PRIOR_WEIGHT * leave_one_out_mean) / (self.counts[buckets] + PRIOR_WEIGHT)

        visits = torch.zeros_like(self.counts).index_add(0, buckets, torch.ones_like(rewards))
        discounts = DECAY**visits
        self.sums.copy_((discounts * self.sums).index_add(0, buckets, rewards))
        self.counts.copy_(discounts * self.counts + visits)
        return baselines
