"""Mantel's (1967) test: the correlation between two distance matrices under permutations of the rows.

A permutation changes which pair has which distance, but not the distribution of the distances. Both matrices are
therefore ranked and standardized once, and each correlation is then a single dot product.
"""

from collections.abc import Sequence
from math import ceil, isqrt, perm

import numpy as np

from emergent import Undefined
from emergent_builtins.metrics.chance import generate_permutations
from emergent_builtins.metrics.compositionality.rank_correlation import (
    CONSTANT_MEANING_DISTANCE,
    CONSTANT_MESSAGE_DISTANCE,
    TOO_FEW_MESSAGES,
    compute_average_ranks,
    to_sort_keys,
)
from emergent_builtins.metrics.counting import factorize_keys

CHUNK_ROW_COUNT = 16
"""The number of matrix rows processed at once, so that they stay in the CPU cache."""


class Mantel:
    """Computes the correlation between two symmetric distance matrices, for any permutation of the meanings.

    Args:
        meaning_distances: Shape (rows, rows).
        message_distances: Shape (rows, rows).
        ranked: Use Spearman's correlation, and not Pearson's.

    Attributes:
        null_std: The exact standard deviation of the correlation over all permutations. Its mean over them is 0.
    """

    def __init__(self, meaning_distances: np.ndarray, message_distances: np.ndarray, ranked: bool) -> None:
        self._undefined: Undefined | None = TOO_FEW_MESSAGES
        self.null_std = 0.0
        if len(meaning_distances) < 3:
            return
        meaning_scores = _standardize_distances(meaning_distances, ranked)
        message_scores = _standardize_distances(message_distances, ranked)
        if meaning_scores is None or message_scores is None:
            self._undefined = CONSTANT_MEANING_DISTANCE if meaning_scores is None else CONSTANT_MESSAGE_DISTANCE
            return
        self._undefined = None
        self._meaning_scores, self._message_scores = meaning_scores, message_scores
        self.null_std = _compute_null_std(meaning_scores, message_scores)

    def __call__(self, permutation: np.ndarray) -> float | Undefined:
        """Return the correlation when row ``i`` has the meaning of row ``permutation[i]``."""
        return self._undefined or float(self._compute_correlations([permutation], [np.arange(len(permutation))])[0, 0])

    def sample_null_distribution(self, min_count: int) -> np.ndarray:
        """Return the correlations under at least ``min_count`` random permutations, for a significance test.

        Each of a few permutations of the meanings is combined with each of a few of the messages, so 25 and 40
        permutations give 1,000 correlations, of which the first is the observed one. Under the null hypothesis its rank
        among them is uniform, so the test is exact. They are pairwise independent, so the p-value is as precise as with
        a separate permutation for each.
        """
        grid_size, row_count = min_count + 1, len(self._meaning_scores)
        # Among nearly square grids, choose the one with the fewest cells.
        heights = range(isqrt(grid_size), isqrt(grid_size) // 2, -1)
        height = min(heights, key=lambda candidate: candidate * ceil(grid_size / candidate))
        width = ceil(grid_size / height)
        permutations, identity = list(generate_permutations(row_count, height + width - 2)), np.arange(row_count)
        meaning_permutations = [identity, *permutations[: height - 1]]
        message_permutations = [identity, *permutations[height - 1 :]]
        return self._compute_correlations(meaning_permutations, message_permutations).ravel()[1:]

    def _compute_correlations(
        self, meaning_permutations: Sequence[np.ndarray], message_permutations: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return the correlation for each combination, shape (meaning permutations, message permutations)."""
        totals = np.zeros((len(meaning_permutations), len(message_permutations)))
        for start in range(0, len(self._meaning_scores), CHUNK_ROW_COUNT):
            meanings = _gather_chunks(self._meaning_scores, meaning_permutations, start)
            messages = _gather_chunks(self._message_scores, message_permutations, start)
            meanings[..., :start] *= 2  # An entry left of the diagonal block also counts for its transpose.
            totals += meanings.reshape(len(meanings), -1) @ messages.reshape(len(messages), -1).T
        return totals.clip(-1, 1)


def _gather_chunks(matrix: np.ndarray, permutations: Sequence[np.ndarray], start: int) -> np.ndarray:
    """Return ``permuted[start:stop, :stop]`` for each permutation of ``matrix``, shape (permutations, rows, stop)."""
    stop = min(start + CHUNK_ROW_COUNT, len(matrix))
    chunks = np.empty((len(permutations), stop - start, stop))
    for permutation, chunk in zip(permutations, chunks):
        # With the default mode, `take` would write to a temporary buffer and copy it.
        matrix.take(permutation[start:stop], 0).take(permutation[:stop], 1, chunk, mode="wrap")
    return chunks


def _compute_null_std(first: np.ndarray, second: np.ndarray) -> float:
    """Apply Mantel's variance formula to standardized matrices. Its terms are for pairs that share 2, 1 or 0 rows."""
    n = len(first)
    a, b = (float(np.square(matrix.sum(1)).sum()) for matrix in (first, second))
    variance = 2 / perm(n, 2) + 4 * (a - 1) * (b - 1) / perm(n, 3)
    if n > 3:
        variance += (2 - 4 * a) * (2 - 4 * b) / perm(n, 4)
    return variance**0.5 if variance > 1e-14 else 0.0


def _standardize_distances(distances: np.ndarray, ranked: bool) -> np.ndarray | None:
    """Return the matrix with a zero diagonal, zero mean and unit norm, or ``None`` if all pairs are equidistant."""
    row_count = len(distances)
    if ranked:
        keys = to_sort_keys(distances).ravel()
        indices = factorize_keys(keys) if distances.dtype.kind == "f" else keys.astype(np.intp)
        counts = np.bincount(indices)
        counts[0] -= row_count  # Exclude the diagonal.
        scores = compute_average_ranks(counts).take(indices).reshape(distances.shape)
    else:
        scores = distances.astype(np.float64)
    np.fill_diagonal(scores, 0)
    mean = scores.sum() / (row_count * (row_count - 1))
    scores -= mean
    np.fill_diagonal(scores, 0)
    norm = np.linalg.norm(scores)
    if norm <= 1e-10 * mean * row_count:
        return None
    scores /= norm
    return scores
