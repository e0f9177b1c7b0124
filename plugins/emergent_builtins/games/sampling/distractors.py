"""Samples distractors without replacement, and computes the upper bound on accuracy against them.

Every random draw has a fixed shape, so that runs can be packed. Rejection sampling therefore oversamples.
"""

import math

import torch
from torch import Tensor

from emergent import ConfigError, Game, fixed_shapes
from emergent_builtins.games.sampling.grid import compute_keys

TOO_FEW_MESSAGE = "a target has too few possible distractors; reduce game.distractors"
NO_ROUND_MESSAGE = (
    'with game.split = "rounds", a target has no round in one of the splits; adjust game.validation and game.test'
)
MAX_SEQUENTIAL_DRAWS = 16
"""Up to this many distractors are sampled sequentially. More are sampled with ``topk``."""
FAILURE_EXPONENT = 21
"""Oversampling is sized to fail with a probability of exp(-FAILURE_EXPONENT), about 1e-9."""


def sample_from_mask(game: Game, is_allowed: Tensor, count: int) -> Tensor:
    """Sample distinct column indices, shape (batch, count), uniformly from the mask ``is_allowed`` (batch, columns).

    Raises:
        ConfigError: A row allows fewer than ``count`` columns.
    """
    priorities, columns = ((game.rand(*is_allowed.shape) + 1) * is_allowed).topk(count, sorted=count <= 64)
    if not fixed_shapes() and not priorities.all():
        raise ConfigError(TOO_FEW_MESSAGE, "game.distractors")
    return columns


def sample_other_indices(game: Game, excluded: Tensor, total: int, count: int) -> Tensor:
    """Sample distinct indices in [0, total), shape (batch, count), other than each row's ``excluded`` (batch,)."""
    if count > MAX_SEQUENTIAL_DRAWS:
        return sample_from_mask(game, torch.arange(total, device=excluded.device) != excluded[:, None], count)
    # A Lehmer code: each draw is a rank among the indices that remain. The loop decodes it in place.
    remaining = total - torch.arange(1, count + 1, device=excluded.device)
    indices = torch.cat([excluded[None], game.randint(remaining[:, None], count, len(excluded))])
    for position in reversed(range(count)):
        subsequent = indices[position + 1 :]
        subsequent += subsequent >= indices[position]
    return indices[1:].t()


def estimate_attempt_count(fraction: float, remaining: int) -> int:
    """Return how many prefixes of a round to sample, so that one can almost surely be completed within a split.

    Args:
        fraction: The split's fraction of all rounds.
        remaining: The number of meanings that are available as the last distractor.
    """
    return math.ceil(FAILURE_EXPONENT / -math.log1p(-min(fraction, 0.99)) / remaining)


def estimate_draw_count(count: int, total: int, valid_fraction: float = 1.0) -> int:
    """Return how many draws with replacement from ``total`` items almost surely yield ``count`` distinct valid ones."""
    total = min(total, 10**15)
    expected = -total * math.log1p(-count / (total + 1))
    draw_count = 1.2 * expected + 5 * math.sqrt(expected) + 10 + 20 * total / (total + 1 - count)
    return math.ceil(draw_count / valid_fraction)


def select_distinct(targets: Tensor, proposals: Tensor, is_valid: Tensor, count: int) -> Tensor:
    """Select each row's first ``count`` valid proposals that differ from the target and from each other.

    Args:
        targets: Shape (batch, attributes).
        proposals: Shape (batch, draws, attributes).
        is_valid: A mask of shape (batch, draws).
        count: The number of distractors per target.

    Returns:
        The distractors, shape (batch, count, attributes).

    Raises:
        ConfigError: A row has fewer than ``count`` such proposals.
    """
    keys, order = torch.cat([compute_keys(targets)[:, None], compute_keys(proposals)], 1).sort(dim=1, stable=True)
    is_duplicate = torch.cat([torch.zeros_like(keys[:, :1], dtype=torch.bool), keys[:, 1:] == keys[:, :-1]], 1)
    is_valid = is_valid & ~is_duplicate.scatter(1, order, is_duplicate)[:, 1:]
    valid_counts = is_valid.sum(1, keepdim=True)
    if not fixed_shapes() and (valid_counts < count).any():
        raise ConfigError(TOO_FEW_MESSAGE, "game.distractors")
    valid_first = (~is_valid).byte().argsort(dim=1, stable=True)
    indices = valid_first.gather(1, torch.arange(count, device=proposals.device) % valid_counts.clamp(min=1))
    return proposals.take_along_dim(indices[..., None], 1)


def compute_ceiling(meaning_count: int, distractor_count: int, message_count: int) -> float:
    """Return the highest accuracy that any code with ``message_count`` messages reaches against uniform distractors.

    The listener can only guess among the candidates that share the target's message. The accuracy is therefore the
    expected number of distinct messages among the candidates, divided by the number of candidates. That is concave in
    the number of meanings per message, so it is highest when the meanings are distributed evenly.
    """
    if message_count >= meaning_count:
        return 1.0
    if message_count > 10**15:  # It exceeds a float's precision, and the result is within rounding error of 1.
        return 1.0

    def compute_hit_probability(group_size: int) -> float:
        """Return the probability that the candidates include one of ``group_size`` particular meanings."""
        if group_size > meaning_count - distractor_count - 1:
            return 1.0
        log_terms = (math.log1p(-group_size / (meaning_count - draw)) for draw in range(distractor_count + 1))
        return -math.expm1(sum(log_terms))

    group_size, larger_count = divmod(meaning_count, message_count)
    from_larger_groups = larger_count * compute_hit_probability(group_size + 1)
    from_smaller_groups = (message_count - larger_count) * compute_hit_probability(group_size)
    return (from_larger_groups + from_smaller_groups) / (distractor_count + 1)
