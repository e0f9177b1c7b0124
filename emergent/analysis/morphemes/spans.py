"""The substrings of a batch of messages, as a lattice whose paths are the segmentations of each message."""

from collections.abc import Sequence
from itertools import chain, count, pairwise

import numpy as np

MAX_UNIQUE_FORM_LENGTH = 32
"""Longer substrings are listed only if they occur more than once."""
MAX_SPAN_COUNT = 4_000_000
POSITION_BIN_COUNT = 7
"""A span is a whole message, a prefix, a suffix, or has its midpoint in one of the message's quarters."""

Turns = Sequence[tuple[int, ...]]
"""The symbol indices of each turn of one message."""


class Spans:
    """All substrings of ``messages`` that lie within one turn, ordered by length.

    A node is a boundary between symbols. Nodes are numbered across all messages, and a span connects two of them.

    Attributes:
        symbols: The symbol after each node, or -1 at the end of a message, shape (nodes,).
        starts: The first node of each span, shape (spans,). ``lengths``, ``rows``, ``forms``, ``positions`` and
            ``position_bins`` have the same shape.
        rows: The index of the span's message.
        forms: An index that is equal for spans with equal symbols.
        is_repeated: Whether another span has the same form, shape (spans,).
        positions: The span's midpoint as a fraction of its message's length.
        symbol_count: The number of symbols in all messages. The first ``symbol_count`` spans have length 1.
    """

    def __init__(self, messages: Sequence[Turns]) -> None:
        turn_lengths = [len(turn) for turns in messages for turn in (*turns, (-1,))]
        self.symbols = np.fromiter(chain.from_iterable(chain(*turns, (-1,)) for turns in messages), np.int64)
        last_nodes = np.flatnonzero(self.symbols < 0)
        message_lengths = np.diff(last_nodes, prepend=-1) - 1
        first_nodes = last_nodes - message_lengths
        self.starts, self.lengths, self.forms = self._list_substrings(np.cumsum(turn_lengths).repeat(turn_lengths))
        self.symbol_count = int(message_lengths.sum())
        self.row_count, self.form_count = len(messages), int(self.forms.max()) + 1
        self.is_repeated = np.bincount(self.forms)[self.forms] > 1
        self.rows = np.arange(len(messages)).repeat(message_lengths + 1)[self.starts]

        offsets, row_lengths = self.starts - first_nodes[self.rows], message_lengths[self.rows]
        self.positions = (offsets + self.lengths / 2) / row_lengths
        edge_bins = (offsets == 0) + 2 * (offsets + self.lengths == row_lengths)
        self.position_bins = np.where(edge_bins, 3 + edge_bins, (4 * self.positions).astype(np.int64))
        self._ends, self._last_nodes = self.starts + self.lengths, last_nodes[self.rows]
        self._forward = _Sweep(self.starts, self._ends, offsets + self.lengths, len(self.symbols))
        self._backward = _Sweep(self._ends, self.starts, row_lengths - offsets, len(self.symbols))

    def _list_substrings(self, turn_ends: np.ndarray) -> list[np.ndarray]:
        """Return the starts, lengths and forms. ``turn_ends`` has the last node of the turn that follows each node."""
        starts = np.flatnonzero(self.symbols >= 0)
        prefixes = np.zeros_like(starts)
        blocks: list[tuple[np.ndarray, ...]] = []
        base, form_count, span_count = self.symbols.max() + 1, 0, 0
        for length in count(1):
            keys = prefixes * base + self.symbols[starts + length - 1]
            _, forms, occurrences = np.unique(keys, return_inverse=True, return_counts=True)
            blocks.append((starts, np.full_like(starts, length), form_count + forms))
            form_count, span_count = form_count + len(occurrences), span_count + len(starts)
            is_extended = starts + length < turn_ends[starts]
            if length >= MAX_UNIQUE_FORM_LENGTH:
                is_extended &= occurrences[forms] > 1
            starts, prefixes = starts[is_extended], forms[is_extended]
            if not len(starts) or span_count > MAX_SPAN_COUNT:
                break
        return list(map(np.concatenate, zip(*blocks)))

    def get_symbols(self, span: int) -> list[int]:
        """Return the symbol indices of the span with the index ``span``."""
        return self.symbols[self.starts[span] : self._ends[span]].tolist()

    def compute_posteriors(self, weights: np.ndarray) -> np.ndarray:
        """Return the probability that each span is a segment of its message, by the forward-backward algorithm.

        Args:
            weights: Positive, shape (spans,). A segmentation's probability is proportional to its product of weights.
        """
        log_weights = np.log(weights)
        forward, backward = self._forward.sum_paths(log_weights), self._backward.sum_paths(log_weights)
        return np.exp(forward[self.starts] + log_weights + backward[self._ends] - forward[self._last_nodes])


class _Sweep:
    """One direction of the forward-backward algorithm. A step handles the nodes of all messages at one depth."""

    def __init__(self, sources: np.ndarray, targets: np.ndarray, depths: np.ndarray, node_count: int) -> None:
        self.node_count = node_count
        self.order = np.argsort(depths * node_count + targets)
        sources, targets, depths = sources[self.order], targets[self.order], depths[self.order]
        self.steps = []
        for first, last in pairwise(np.searchsorted(depths, np.arange(1, depths[-1] + 2))):
            group_offsets = np.flatnonzero(np.diff(targets[first:last], prepend=-1))
            self.steps.append((slice(first, last), sources[first:last], targets[first + group_offsets], group_offsets))

    def sum_paths(self, log_weights: np.ndarray) -> np.ndarray:
        """Return the logarithm of the total weight of the paths that reach each node, shape (nodes,)."""
        totals, log_weights = np.zeros(self.node_count), log_weights[self.order]
        for spans, sources, targets, group_offsets in self.steps:
            totals[targets] = np.logaddexp.reduceat(totals[sources] + log_weights[spans], group_offsets)
        return totals
