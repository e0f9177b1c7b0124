"""The split of Auersperger and Pecina (2022): a rare value is trained on in three pairs, and tested in all others."""

import torch
from torch import Tensor

from emergent import ConfigError
from emergent_builtins.games.sampling import grid

PARTNER_VALUE = 1
"""The only other value that is paired with a rare value in training."""


def split_with_rare_value(meanings: Tensor | None, seed: int, tune_on: int | None) -> dict[str, Tensor]:
    """Return EGG's split of a grid of pairs, with (0, 0), (0, 1) and (1, 0) moved into ``train``.

    Args:
        meanings: The grid, shape (count, 2), or None if it is too large to list.
        seed: The seed of the split.
        tune_on: A second value to make as rare as 0. ``validation`` and ``validation_ood`` are then taken from the
            training meanings, and ``test`` and ``ood`` are omitted.

    Raises:
        ConfigError: The meanings are not a listed grid of pairs, or the grid is too small for ``tune_on``.
    """
    if meanings is None or meanings.shape[1] != 2:
        actual = "more meanings" if meanings is None else f"{meanings.shape[1]} attributes"
        raise ConfigError(
            f'split = "auersperger" requires 2 attributes and at most {grid.MAX_LISTED:,} meanings, got {actual}; '
            'set split = "egg"',
            "split",
        )
    egg_splits = grid.split_like_egg(meanings, seed)
    egg_train, egg_ood = egg_splits["train"], egg_splits["ood"]
    zero_examples = meanings[_is_training_example(meanings, 0)]
    if tune_on is None:
        ood = egg_ood[~_is_training_example(egg_ood, 0)]
        return {"train": _merge_sorted(zero_examples, egg_train), "test": egg_splits["test"], "ood": ood}

    has_rare_value = (egg_train == tune_on).any(1)
    common_splits = grid.split_randomly(egg_train[~has_rare_value], validation=0.1, test=0, seed=seed)
    if not has_rare_value.any() or "validation" not in common_splits:
        raise ConfigError(
            f"requires tune_on < game.values and game.values >= 6, got {tune_on} and {int(meanings.max()) + 1}; "
            "reduce tune_on, or increase game.values",
            "tune_on",
        )
    train = _merge_sorted(zero_examples, meanings[_is_training_example(meanings, tune_on)], common_splits["train"])
    ood = egg_train[has_rare_value & ~_is_training_example(egg_train, tune_on)]
    return {"train": train, "validation": common_splits["validation"], "validation_ood": ood}


def _is_training_example(pairs: Tensor, rare_value: int) -> Tensor:
    """Return a mask of the pairs that combine ``rare_value`` with itself or with `PARTNER_VALUE`."""
    return (pairs == rare_value).any(1) & ((pairs == rare_value) | (pairs == PARTNER_VALUE)).all(1)


def _merge_sorted(*meanings: Tensor) -> Tensor:
    return torch.cat(meanings).unique(dim=0)
