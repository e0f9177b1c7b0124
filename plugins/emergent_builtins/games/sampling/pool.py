"""An index over the meanings of a listed split, for lookup and for sampling distractors."""

from functools import cached_property

import torch
from torch import Tensor

from emergent import ConfigError, Game, fixed_shapes
from emergent_builtins.games.sampling import distractors, grid


class Pool:
    """The meanings of one split, sorted by their keys.

    Attributes:
        keys: The sorted results of `grid.compute_keys`, shape (size,).
        meanings: The meanings in the same order, shape (size, attributes).
        size: The number of meanings.
    """

    def __init__(self, meanings: Tensor, split_seed: int) -> None:
        self.keys, order = grid.compute_keys(meanings).sort()
        self.meanings, self.size, self.split_seed = meanings[order], len(meanings), split_seed

    def find_indices(self, meanings: Tensor) -> Tensor:
        """Return the pool index of each meaning, shape (...,). A meaning outside the pool gets an arbitrary one."""
        return torch.searchsorted(self.keys, grid.compute_keys(meanings)).clamp(max=self.size - 1)

    @cached_property
    def _hash_order(self) -> tuple[Tensor, Tensor, Tensor]:
        """The sorted hashes, the pool index at each rank, and the rank of each pool index."""
        hashes, indices = grid.hash_uniform(self.meanings, self.split_seed).sort()
        return hashes, indices, indices.argsort()

    def sample_distractors_in_interval(
        self, game: Game, target_indices: Tensor, count: int, low: float, high: float
    ) -> Tensor:
        """Sample distractors that put each round's hash in [low, high).

        All distractors but the last (the prefix) are unconstrained. The valid choices for the last then form one
        cyclic range of the pool in hash order. In a small pool the prefix may exhaust that range, so several prefixes
        are tried per target.

        Args:
            game: The source of random numbers.
            target_indices: The targets' pool indices, shape (batch,).
            count: The number of distractors per target.
            low: The interval's inclusive lower bound.
            high: The interval's exclusive upper bound.

        Returns:
            The distractors' pool indices, shape (batch, count).

        Raises:
            ConfigError: No prefix of some target can be completed.
        """
        hashes, indices, ranks = self._hash_order
        device = target_indices.device
        attempt_count = distractors.estimate_attempt_count(high - low, self.size - count) if count > 1 else 1
        target_ranks = ranks[target_indices].repeat_interleave(attempt_count)
        prefix = distractors.sample_other_indices(game, target_ranks, self.size, count - 1)
        prefix_hash = grid.TARGET_WEIGHT * hashes[target_ranks] + hashes[prefix].sum(1)

        hash_start = (low - prefix_hash) % 1
        range_start = torch.searchsorted(hashes, hash_start)
        hash_end = hash_start + (high - low)
        range_length = torch.searchsorted(hashes, hash_end % 1) + self.size * (hash_end >= 1) - range_start

        used_ranks = torch.cat([target_ranks[:, None], prefix], 1)
        used_offsets = ((used_ranks - range_start[:, None]) % self.size).sort(1).values
        free_count = range_length - (used_offsets < range_length[:, None]).sum(1)
        free_offset = game.randint(free_count.clamp(min=1), len(target_ranks))
        skipped_count = (used_offsets - torch.arange(count, device=device) <= free_offset[:, None]).sum(1)
        last_rank = (range_start + free_offset + skipped_count) % self.size
        sampled_ranks = torch.cat([prefix, last_rank[:, None]], 1)

        is_feasible = (free_count > 0).view(-1, attempt_count)
        if not fixed_shapes() and not is_feasible.any(1).all():
            raise ConfigError(distractors.NO_ROUND_MESSAGE, "game.split")
        if attempt_count > 1:
            rows = is_feasible.byte().argmax(1) + attempt_count * torch.arange(len(target_indices), device=device)
            sampled_ranks = sampled_ranks[rows]
        return indices[sampled_ranks]
