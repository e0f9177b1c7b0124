"""Spearman's and Pearson's correlations between meaning and message distances, streamed in blocks of pairs.

Spearman's correlation stores only the count of each combination of two distances. Float distances that are equal in
single precision are ties, so that rounding error does not separate 0.3 - 0.2 from 0.2 - 0.1.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from emergent import Undefined
from emergent_builtins.metrics.counting import count_unique, factorize_keys, get_key_bound

Block = tuple[np.ndarray, np.ndarray]
"""The meaning distances and the message distances of some pairs of rows, each of shape (pairs,)."""

TOO_FEW_MESSAGES = Undefined("it requires at least three messages")
CONSTANT_MEANING_DISTANCE = Undefined(
    "all meanings are equidistant; if their values are quantities, choose another meaning_distance"
)
CONSTANT_MESSAGE_DISTANCE = Undefined("all messages are equidistant")


class JointCounts(NamedTuple):
    """Combinations of two values, and the count of each. All arrays have shape (combinations,)."""

    first: np.ndarray
    second: np.ndarray
    counts: np.ndarray


def compute_spearman(blocks: Iterable[Block]) -> float | Undefined:
    """Return Spearman's correlation over the pairs in all ``blocks``, or `Undefined` if a distance is constant."""
    return _compute_correlation(_convert_to_ranks([_count_combinations(*block) for block in blocks if len(block[0])]))


def compute_pearson(blocks: Iterable[Block]) -> float | Undefined:
    """Return Pearson's correlation over the pairs in all ``blocks``, or `Undefined` if a distance is constant."""
    return _compute_correlation(
        JointCounts(first, second, np.ones(len(first))) for first, second in blocks if len(first)
    )


def to_sort_keys(distances: np.ndarray) -> np.ndarray:
    """Return integers in the same order as ``distances``. The bit pattern of a non-negative float sorts as it does."""
    return distances.astype(np.float32).view(np.int32) if distances.dtype.kind == "f" else distances


def compute_average_ranks(counts: np.ndarray) -> np.ndarray:
    """Return the rank of each of the sorted values that have these ``counts``. Ties get their average rank."""
    return counts.cumsum() - counts / 2


def _count_combinations(first: np.ndarray, second: np.ndarray) -> JointCounts:
    """Return the distinct combinations of sort keys, sorted by ``first``."""
    first, second = to_sort_keys(first), to_sort_keys(second)
    base = get_key_bound(second)
    keys, counts = count_unique(first.astype(np.int64) * base + second)
    return JointCounts((keys // base).astype(first.dtype), (keys % base).astype(second.dtype), counts.astype(np.int32))


def _convert_to_ranks(blocks: list[JointCounts]) -> Iterator[JointCounts]:
    """Replace distances by global ranks. ``first`` is ranked range by range, since nearly all may be distinct."""
    if not blocks:
        return
    second_values = np.unique(np.concatenate([count_unique(block.second)[0] for block in blocks]))
    second_counts = np.zeros(len(second_values))
    for block in blocks:
        second_counts += np.bincount(second_values.searchsorted(block.second), block.counts, len(second_values))
    second_ranks = compute_average_ranks(second_counts)
    rank_offset = 0
    for first, second, counts in _partition_by_range(blocks):
        indices = factorize_keys(first - first.min())
        first_ranks = rank_offset + compute_average_ranks(np.bincount(indices, counts))
        yield JointCounts(first_ranks[indices], second_ranks[second_values.searchsorted(second)], counts)
        rank_offset += int(counts.sum())


def _partition_by_range(blocks: list[JointCounts]) -> Iterator[JointCounts]:
    """Regroup the combinations into chunks of about 200,000, with disjoint and increasing ranges of ``first``."""
    pivots = np.sort(np.concatenate([block.first[::1000] for block in blocks]))[200::200]
    block_bounds = [[0, *block.first.searchsorted(pivots), len(block.first)] for block in blocks]
    for index in range(len(pivots) + 1):
        slices = [
            [array[bounds[index] : bounds[index + 1]] for array in block] for block, bounds in zip(blocks, block_bounds)
        ]
        chunk = JointCounts(*map(np.concatenate, zip(*slices)))
        if len(chunk.counts):
            yield chunk


def _compute_correlation(chunks: Iterable[JointCounts]) -> float | Undefined:
    """Return Pearson's correlation. Each chunk is centred on its own mean, for precision with values far from 0."""
    sizes, means, comoments = [], [], np.zeros((2, 2))
    for first, second, counts in chunks:
        samples, weights = np.array([first, second], np.float64), counts.astype(np.float64)
        sizes.append(weights.sum())
        means.append(samples @ weights / sizes[-1])
        samples -= means[-1][:, None]
        comoments += (samples * weights) @ samples.T
    if sum(sizes) < 2:
        return TOO_FEW_MESSAGES
    mean = np.average(means, 0, sizes)
    offsets = (np.array(means) - mean).T
    comoments += (offsets * sizes) @ offsets.T
    is_constant = comoments.diagonal() / sum(sizes) <= (1e-10 * mean) ** 2
    if is_constant.any():
        return CONSTANT_MEANING_DISTANCE if is_constant[0] else CONSTANT_MESSAGE_DISTANCE
    return float(np.clip(comoments[0, 1] / np.sqrt(comoments[0, 0] * comoments[1, 1]), -1, 1))
