"""Chance levels: a metric's value when the meanings are permuted among the messages."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from pydantic import Field

from emergent import Config, Undefined, Value

Statistic = Callable[[np.ndarray], Value]
"""Maps a permutation, shape (rows,), to a metric's value when row ``i`` has the meaning of row ``permutation[i]``."""


class ChanceConfig(Config):
    """The settings of a metric that reports a chance level."""

    shuffles: int = Field(10, ge=0, le=100_000)
    """The number of random shuffles used to estimate the chance level and its standard deviation. 0 omits both."""


def generate_permutations(row_count: int, count: int) -> Iterator[np.ndarray]:
    """Yield ``count`` random permutations of ``range(row_count)``. The seed is fixed, so each call yields the same."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        yield rng.permutation(row_count)


def compute_with_chance(name: str, statistic: Statistic, row_count: int, shuffles: int) -> dict[str, Value]:
    """Return the unpermuted ``statistic`` as ``name`` and, if it is defined, its `summarize_chance` values."""
    value = statistic(np.arange(row_count))
    if isinstance(value, Undefined):
        return {name: value}
    null_values = [statistic(permutation) for permutation in generate_permutations(row_count, shuffles)]
    return {name: value} | summarize_chance(name, null_values)


def summarize_chance(name: str, null_values: Sequence[Value]) -> dict[str, Value]:
    """Return the mean of the defined ``null_values`` as ``NAME_chance``, and their sample SD as ``NAME_chance_sd``."""
    defined = [value for value in null_values if isinstance(value, float)]
    if not defined:
        return {f"{name}_chance": null_values[0]} if null_values else {}
    std = float(np.std(defined, ddof=1)) if len(defined) > 1 else Undefined("it requires at least two shuffles")
    return {f"{name}_chance": float(np.mean(defined)), f"{name}_chance_sd": std}


def compute_p_value(observed: float, null_values: np.ndarray) -> float:
    """Return the one-sided permutation p-value of ``observed``, which counts as one of the permutations."""
    extreme_count = np.count_nonzero(null_values >= observed - 1e-12)  # Rounding error must not break a tie.
    return float((extreme_count + 1) / (len(null_values) + 1))
