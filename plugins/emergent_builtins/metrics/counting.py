"""Counting and indexing operations on arrays of non-negative integer keys."""

import numpy as np


def count_unique(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct keys and their counts, like `numpy.unique`, but without sorting if they are dense."""
    if not _is_dense(keys):
        return np.unique(keys, return_counts=True)
    counts = np.bincount(keys)
    distinct = counts.nonzero()[0]
    return distinct, counts[distinct]


def factorize_keys(keys: np.ndarray) -> np.ndarray:
    """Return the index of each key among the sorted distinct keys."""
    if not _is_dense(keys):
        return np.unique(keys, return_inverse=True)[1]
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]


def combine_keys(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Return one int64 key per element, which compares like the tuple of that element in each of the arrays."""
    keys = first.astype(np.int64)
    for other in others:
        base = get_key_bound(other)
        if get_key_bound(keys) * base >= 2**63:
            keys = factorize_keys(keys)
        keys = keys * base + other
    return keys


def build_contingency_table(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """Return an array of ``shape`` with the count, or the total weight, of each pair ``(rows[i], columns[i])``."""
    return np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)


def build_lookup(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return an int64 array ``lookup`` with ``lookup[keys[i]] == values[i]``. A repeated key gets its last value."""
    lookup = np.zeros(get_key_bound(keys), np.int64)
    lookup[keys] = values
    return lookup


def get_key_bound(keys: np.ndarray) -> int:
    """Return ``max(keys) + 1``, the length of an array that every key can index, or 0 if there are no keys."""
    return int(keys.max()) + 1 if keys.size else 0


def _is_dense(keys: np.ndarray) -> bool:
    """Return whether the range of ``keys`` is small enough to allocate an array over it."""
    return get_key_bound(keys) <= 4 * keys.size + 1000
