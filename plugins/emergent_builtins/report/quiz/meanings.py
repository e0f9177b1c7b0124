"""Chooses the meanings that a quiz teaches, and the new ones that it tests. The choice ignores their words."""

import numpy as np

from emergent import ConfigError

DEFAULT_COUNT = 12
"""The default number of taught meanings, and of new ones, if the game has enough."""


def choose_meanings(
    meanings: np.ndarray, taught_count: int | None, new_count: int | None, generator: np.random.Generator
) -> tuple[list[int], list[int]]:
    """Choose distinct meanings, so that all values of an attribute are taught about equally often.

    Args:
        meanings: Value indices of shape (meanings, attributes). Rows may repeat.
        taught_count: The number of meanings to teach, or None for the default.
        new_count: The number of meanings to test without teaching them, or None for the default.
        generator: The source of the random order that breaks ties.

    Returns:
        The row indices of the taught meanings, and those of the new meanings.

    Raises:
        ConfigError: There are too few distinct meanings.
    """
    permutation = generator.permutation(len(meanings))
    _, first_occurrences = np.unique(meanings[permutation], axis=0, return_index=True)
    candidates = permutation[np.sort(first_occurrences)]
    taught_count, new_count = _resolve_counts(len(candidates), taught_count, new_count)

    # Greedily take the candidate whose values have been taught least often.
    value_counts = np.zeros(meanings[candidates].shape, int)
    taught_rows = []
    for _ in range(taught_count):
        index = value_counts.sum(1).argmin()
        taught_rows.append(int(candidates[index]))
        value_counts += meanings[candidates] == meanings[candidates[index]]
        candidates, value_counts = np.delete(candidates, index), np.delete(value_counts, index, 0)

    # A value that was never taught cannot be inferred, so prefer the candidates with the fewest such values.
    order = (value_counts == 0).sum(1).argsort(kind="stable")
    return taught_rows, candidates[order[:new_count]].tolist()


def _resolve_counts(available_count: int, taught_count: int | None, new_count: int | None) -> tuple[int, int]:
    """Replace None with the default counts, and validate their sum."""
    if available_count < 2:
        raise ConfigError(
            f"A quiz requires at least 2 training meanings that differ in an attribute, got {available_count}. "
            "Use a run with more meanings."
        )
    key = "new" if taught_count is None else "taught"
    if taught_count is None:
        taught_count = max(min(DEFAULT_COUNT, 2 * available_count // 3, available_count - (new_count or 1)), 1)
    if new_count is None:
        new_count = max(min(DEFAULT_COUNT, available_count - taught_count), 1)
    if taught_count + new_count > available_count:
        raise ConfigError(
            f"quiz.taught + quiz.new must be at most the number of training meanings, {available_count}, "
            f"got {taught_count} + {new_count}. Lower quiz.taught or quiz.new.",
            key,
        )
    return taught_count, new_count
