"""Distances between the rows of a language: between their messages, their attributes or their feature vectors.

Integer distances keep an integer dtype, since their ranks can then be computed by counting instead of sorting.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Hamming, Levenshtein

from emergent import Language
from emergent_builtins.metrics.tokens import Tokens

MessageDistance = Literal["edit", "normalised_edit", "edit_over_longer", "hamming"]
Difference = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""An elementwise distance between two arrays of values of one attribute."""


class Distances(Protocol):
    """Computes distances between rows. ``a`` and ``b`` are 1-D arrays of row indices."""

    def compute_paired(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the distance between rows ``a[i]`` and ``b[i]`` for each ``i``, shape (pairs,)."""

    def compute_matrix(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the distance between every row of ``a`` and every row of ``b``, shape (len(a), len(b))."""


class MessageDistances:
    """The `Distances` between messages. Each turn is compared with the same turn of the other row, and edits add up."""

    def __init__(self, language: Language, kind: MessageDistance) -> None:
        tokens = Tokens.from_language(language)
        text = "".join(map(chr, tokens.symbols.tolist()))
        ends = tokens.lengths.cumsum().tolist()
        strings = [text[start:end] for start, end in zip([0, *ends], ends)]
        self._strings = np.array(strings, dtype=object).reshape(tokens.lengths.shape).T  # (turns, rows)
        self._lengths, self._kind = tokens.lengths.T, kind
        self._dtype = np.min_scalar_type(int(tokens.lengths.max(0).sum()))

    def compute_paired(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """See `Distances.compute_paired`."""
        return self._normalize_edits(self._count_edits(process.cpdist, a, b), a, b)

    def compute_matrix(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """See `Distances.compute_matrix`."""
        return self._normalize_edits(self._count_edits(process.cdist, a, b), a[:, None], b)

    def _count_edits(self, compare: Any, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        scorer = Hamming if self._kind == "hamming" else Levenshtein
        edits_by_turn = []
        for strings in self._strings:
            first = strings[a].tolist()
            second = first if b is a else strings[b].tolist()  # RapidFuzz exploits symmetry if passed one list twice.
            edits_by_turn.append(compare(first, second, scorer=scorer.distance, dtype=self._dtype))
        return sum(edits_by_turn[1:], edits_by_turn[0])

    def _normalize_edits(self, edits: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if self._kind == "normalised_edit":
            lengths = self._lengths.sum(0)
            return edits / (np.maximum(lengths[a] + lengths[b], 1) / 2)
        if self._kind == "edit_over_longer":
            return edits / np.maximum(sum(np.maximum(lengths[a], lengths[b]) for lengths in self._lengths), 1)
        return edits


class AttributeDistances:
    """The `Distances` between meanings, as a weighted sum over attributes.

    Args:
        columns: The values of each attribute, each of shape (rows,).
        differences: The distance function of each attribute.
        weights: The weight of each attribute.
    """

    def __init__(self, columns: Sequence[np.ndarray], differences: Sequence[Difference], weights: Sequence[float]):
        self._terms = list(zip(columns, differences, weights))
        is_hamming = all(difference is np.not_equal and weight == 1 for _, difference, weight in self._terms)
        self._dtype = np.min_scalar_type(len(columns)) if is_hamming else np.dtype(np.float64)

    def compute_paired(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """See `Distances.compute_paired`. Here ``a`` and ``b`` may also broadcast."""
        total = np.zeros(np.broadcast_shapes(a.shape, b.shape), self._dtype)
        for column, difference, weight in self._terms:
            distances = difference(column[a], column[b])
            total += distances if weight == 1 else weight * distances
        return total

    def compute_matrix(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """See `Distances.compute_matrix`."""
        return self.compute_paired(a[:, None], b)


def compute_absolute_difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return ``|a - b|``, elementwise."""
    return np.abs(a - b)


def compute_circular_difference(period: float, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the shorter arc between ``a`` and ``b`` on a circle of length ``period``, scaled to [0, 1]."""
    arc = np.abs(a - b) % period
    return np.minimum(arc, period - arc) / (period / 2)


class VectorDistances:
    """The Euclidean or cosine `Distances` between ``vectors``, shape (rows, features).

    With ``cosine``, no vector may be zero.
    """

    def __init__(self, vectors: np.ndarray, cosine: bool) -> None:
        vectors = vectors.astype(np.float64)
        if cosine:
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        self._vectors, self._cosine = vectors, cosine

    def compute_paired(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """See `Distances.compute_paired`."""
        return self._convert_squared(self._compute_squared(a, b))

    def compute_matrix(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """See `Distances.compute_matrix`."""
        first, second = self._vectors[a], self._vectors[b]
        centre = first.mean(0)
        first -= centre
        second -= centre
        squared_norms = np.einsum("ij,ij->i", first, first)[:, None] + np.einsum("ij,ij->i", second, second)
        squared = squared_norms - 2 * (first @ second.T)
        # The matrix product suffers from cancellation for close vectors, so those pairs are recomputed directly.
        rows, columns = np.nonzero(squared < 1e-3 * squared_norms)
        squared[rows, columns] = self._compute_squared(a[rows], b[columns])
        return self._convert_squared(squared)

    def _compute_squared(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the squared Euclidean distance between rows ``a[i]`` and ``b[i]``, shape (pairs,)."""
        squared = np.empty(len(a))
        chunk_size = max(2**15 // self._vectors.shape[1], 1)  # A chunk fits in the CPU cache.
        for start in range(0, len(a), chunk_size):
            chunk = slice(start, start + chunk_size)
            differences = self._vectors[a[chunk]]
            differences -= self._vectors[b[chunk]]
            squared[chunk] = np.einsum("ij,ij->i", differences, differences)
        return squared

    def _convert_squared(self, squared: np.ndarray) -> np.ndarray:
        """Convert squared Euclidean distances to the configured distance. For unit vectors, 1 - cos is half of one."""
        if not self._cosine:
            return np.sqrt(squared)
        return np.where(squared < 1e-28, 0, squared / 2)  # Parallel vectors differ only by rounding error.
