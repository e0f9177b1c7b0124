"""Discrete features of messages, such as the symbol at each position, and their mutual information with attributes."""

import numpy as np

from emergent_builtins.metrics.counting import build_lookup, combine_keys, count_unique, factorize_keys, get_key_bound
from emergent_builtins.metrics.tokens import Tokens


class MessageFeatures:
    """A sparse matrix with one row per message and one column per feature. A missing entry is a distinct value.

    Most symbol counts of a large vocabulary are zero, so no computation here scales with the size of the dense matrix.

    Args:
        row_count: The number of messages.
        rows: The row of each stored entry, shape (entries,).
        columns: The column of each stored entry, shape (entries,).
        values: The value of each stored entry, a non-negative integer, shape (entries,).

    Attributes:
        entropies: The entropy of each feature in bits, shape (features,).
        is_varying: Whether each feature has a positive entropy, shape (features,).
    """

    def __init__(self, row_count: int, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
        self._row_count, self._column_count = row_count, get_key_bound(columns)
        self._rows, self._columns = rows, columns
        self._outcomes = factorize_keys(combine_keys(columns, values))  # An outcome is one value of one feature.
        self._column_by_outcome = build_lookup(self._outcomes, columns)
        counts = np.arange(row_count + 1)
        self._n_log_n = counts * np.log2(np.maximum(counts, 1))
        self.entropies = self._compute_conditional_entropies(np.zeros(row_count, np.int64))
        self.is_varying = self.entropies > 1e-12

    @staticmethod
    def from_positions(tokens: Tokens) -> MessageFeatures:
        """Return one feature per position: the symbol there, which is missing after the end of the turn."""
        return MessageFeatures(len(tokens.lengths), tokens.rows, tokens.positions, tokens.symbols)

    @staticmethod
    def from_symbol_counts(tokens: Tokens) -> MessageFeatures:
        """Return one feature per turn and symbol: the number of times that the symbol occurs in that turn."""
        row_count = len(tokens.lengths)
        keys, counts = count_unique(tokens.turn_symbols * row_count + tokens.rows)
        return MessageFeatures(row_count, keys % row_count, keys // row_count, counts)

    def compute_mutual_information(self, meanings: np.ndarray) -> np.ndarray:
        """Return I(feature; attribute) in bits, shape (features, attributes), for ``meanings`` (rows, attributes)."""
        attributes = np.ascontiguousarray(meanings.T)
        information = [self.entropies - self._compute_conditional_entropies(attribute) for attribute in attributes]
        return np.maximum(np.stack(information, 1), 0)

    def _compute_conditional_entropies(self, attribute: np.ndarray) -> np.ndarray:
        """Return H(feature | attribute) in bits, shape (features,).

        N samples whose outcomes occur n times each have N log N - sum(n log n) bits in total.
        """
        value_totals, n_log_n = np.bincount(attribute), self._n_log_n
        values, value_count = attribute[self._rows], len(value_totals)

        # N log N, minus the term of the missing entries.
        keys, counts = count_unique(self._columns * value_count + values)
        totals = value_totals[keys % value_count]
        total_terms = np.bincount(keys // value_count, n_log_n[totals] - n_log_n[totals - counts], self._column_count)

        keys, counts = count_unique(self._outcomes * value_count + values)
        stored_terms = np.bincount(self._column_by_outcome[keys // value_count], n_log_n[counts], self._column_count)
        return (total_terms - stored_terms) / self._row_count
