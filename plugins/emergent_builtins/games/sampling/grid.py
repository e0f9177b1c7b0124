"""The Cartesian product of attribute values (a grid), and its partition into splits.

A grid of up to `MAX_LISTED` meanings is enumerated. A larger one is only sampled, and the hash of a meaning
determines its split.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from emergent import ConfigError, ResourceLimitError, fixed_shapes

MAX_LISTED = 200_000
"""The maximum number of meanings that are enumerated."""
MAX_VALUES = 100_000
"""The maximum number of values, summed over the attributes."""
HASH_MASK = 2**31 - 1
TARGET_WEIGHT = 0.618
"""A round's hash is frac(TARGET_WEIGHT * the target's hash + the sum of the distractors' hashes)."""
SPLIT_TOO_SMALL_MESSAGE = "a split contains too few meanings to be sampled; adjust game.validation and game.test"


def validate_value_count(value_count: int, key: str = "") -> None:
    """Limit the total number of attribute values, since agents have parameters for each.

    Raises:
        ResourceLimitError: ``value_count`` exceeds `MAX_VALUES`. The error has the config key ``key``.
    """
    if value_count > MAX_VALUES:
        raise ResourceLimitError(
            f"the attributes have {value_count:,} values in total, and the limit is {MAX_VALUES:,}; "
            "use fewer attributes or values",
            key,
        )


def validate_held_out_fractions(validation: float, test: float) -> None:
    """Raise `ConfigError` unless the fractions ``validation`` and ``test`` leave training data."""
    if validation + test >= 1:
        raise ConfigError(
            f"validation + test must be < 1 to leave training data, got {validation} + {test}; reduce one of them",
            "test",
        )


def enumerate_grid(attribute_count: int, value_count: int) -> Tensor:
    """Return all meanings in lexicographic order, shape (value_count ** attribute_count, attribute_count)."""
    strides = value_count ** torch.arange(attribute_count - 1, -1, -1)
    return torch.arange(value_count**attribute_count)[:, None] // strides % value_count


def split_randomly(meanings: Tensor, validation: float, test: float, seed: int) -> dict[str, Tensor]:
    """Partition ``meanings`` into ``train``, ``validation`` and ``test``, each in the original order.

    The held-out sizes are the fractions ``validation`` and ``test``, rounded down. An empty split is omitted.
    """
    permutation = torch.from_numpy(np.random.RandomState(seed).permutation(len(meanings)))
    held_out_sizes = [int(round(fraction * len(meanings), 6)) for fraction in (validation, test)]
    split_indices = permutation.split([len(meanings) - sum(held_out_sizes), *held_out_sizes])
    return {
        name: meanings[indices.sort().values]
        for name, indices in zip(("train", "validation", "test"), split_indices)
        if len(indices)
    }


def split_like_egg(meanings: Tensor, seed: int) -> dict[str, Tensor]:
    """Partition ``meanings`` as EGG's compo_vs_generalization does, whose seed is 7.

    The meanings without the value 0 form ``train`` (90%) and ``test`` (10%). Those with exactly one 0 form ``ood``.

    Raises:
        ConfigError: Fewer than 10 meanings lack the value 0.
    """
    zero_counts = (meanings == 0).sum(1)
    in_distribution = meanings[zero_counts == 0]
    if len(in_distribution) < 10:
        raise ConfigError(
            f"EGG's split requires at least 10 meanings without the value 0, got {len(in_distribution)}; "
            "increase game.values",
            "split",
        )
    permutation = torch.from_numpy(np.random.RandomState(seed).permutation(len(in_distribution)))
    test_size = int(0.1 * len(in_distribution))
    return {
        "train": in_distribution[permutation[test_size:].sort().values],
        "test": in_distribution[permutation[:test_size].sort().values],
        "ood": meanings[zero_counts == 1],
    }


@cache
def _get_multipliers(seed: int, count: int, device: torch.device, high: int = HASH_MASK) -> Tensor:
    return torch.from_numpy(np.random.RandomState(seed).randint(1, high, count, np.int64)).to(device)


def compute_keys(meanings: Tensor) -> Tensor:
    """Return an int64 key per meaning, shape (...,). Two meanings collide with a probability of about 2 ** -62."""
    return (meanings * _get_multipliers(0, meanings.shape[-1], meanings.device, 2**63)).sum(-1)


def hash_uniform(meanings: Tensor, seed: int) -> Tensor:
    """Hash each meaning, shape (..., attributes), to a float64 that is uniform in [0, 1)."""
    multipliers = _get_multipliers(seed, meanings.shape[-1], meanings.device)
    state = ((meanings * multipliers).sum(-1) + multipliers.sum()) & HASH_MASK
    state = (state ^ state >> 15) * 1_103_515_245 & HASH_MASK
    return ((state ^ state >> 13) * 1_664_525 & HASH_MASK).double() / (HASH_MASK + 1)


def get_hash_interval(split: str, validation: float, test: float) -> tuple[float, float]:
    """Return the subinterval [low, high) of [0, 1) that belongs to ``split``. Any other name gets all of it."""
    intervals = {"test": (0.0, test), "validation": (test, test + validation), "train": (test + validation, 1.0)}
    return intervals.get(split, (0.0, 1.0))


def is_in_interval(hashes: Tensor, split: str, validation: float, test: float) -> Tensor:
    """Return a mask of the ``hashes`` that lie in the interval of ``split``."""
    low, high = get_hash_interval(split, validation, test)
    return (low <= hashes) & (hashes < high)


def select_accepted(samples: Tensor, is_accepted: Tensor, count: int) -> Tensor:
    """Return the first ``count`` accepted rows of ``samples``, repeated cyclically if there are fewer.

    Raises:
        ConfigError: No row is accepted.
    """
    if not fixed_shapes() and not is_accepted.any():
        raise ConfigError(SPLIT_TOO_SMALL_MESSAGE, "game.split")
    accepted_first = (~is_accepted).byte().argsort(stable=True)
    return samples[accepted_first[torch.arange(count, device=samples.device) % is_accepted.sum().clamp(min=1)]]
