"""Models fixed-length messages by position: the symbol at each index depends on a subset of the attributes.

Unlike in the alignment, several positions may express one attribute, and equal symbols at two indices are unrelated.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, chain, combinations, groupby
from typing import NamedTuple

import numpy as np
from scipy.special import entr, gammaln

from emergent.analysis.morphemes.spans import Turns

CONCENTRATIONS = (0.1, 1.0)
"""The concentrations of the Dirichlet process over the symbols of one context. The better one is used."""
MAX_SUBSETS_PER_SIZE = 70
MAX_COMPARISON_COUNT = 20_000_000
"""The model is not fitted if the number of symbols times the number of attributes exceeds this."""
MIN_FORM_PROBABILITY = 0.1
"""A form is noise if its probability given its meaning is below this fraction of the most probable form's."""
MIN_DISTINGUISHED_FRACTION = 0.8


class Field(NamedTuple):
    """The adjacent indices from ``start`` to ``end``, whose symbols depend on the columns ``attributes``."""

    start: int
    end: int
    attributes: tuple[int, ...]


class PositionalModel:
    """Divides messages into fields. Each attribute subset is selected by its marginal likelihood.

    Args:
        messages: The turns of each distinct row. All rows have the same turn lengths.
        atom_indices: Shape (rows, attributes), with -1 for an absent value.
        row_counts: The number of occurrences of each row, shape (rows,).

    Attributes:
        fields: In the order of the message. A field without attributes is a single meaningless index.
    """

    def __init__(self, messages: Sequence[Turns], atom_indices: np.ndarray, row_counts: np.ndarray) -> None:
        self.symbols = np.array([list(chain(*turns)) for turns in messages])
        self.atom_indices = atom_indices
        self._contexts: dict[tuple[int, ...], np.ndarray] = {}
        self.all_attributes = tuple(range(atom_indices.shape[1]))
        # A repeated row is no further evidence, so each meaning's weights sum to its number of distinct messages.
        meanings = self._get_contexts(self.all_attributes)
        self.weights = row_counts * (np.bincount(meanings) / np.bincount(meanings, row_counts))[meanings]

        subsets = [self._select_attributes(column) for column in self.symbols.T]
        is_explained = np.array(list(map(bool, subsets)))
        distinguished_count = _encode_rows(self.symbols[:, is_explained]).max() + 1
        has_one_message_per_meaning = meanings.max() + 1 == len(meanings)
        message_count = _encode_rows(self.symbols).max() + 1
        if has_one_message_per_meaning and distinguished_count < MIN_DISTINGUISHED_FRACTION * message_count:
            # The other indices are informative, but no smaller subset predicts them.
            is_varying = np.ptp(self.symbols, axis=0) > 0
            subsets = [subset or self.all_attributes * int(varies) for subset, varies in zip(subsets, is_varying)]

        turn_ends = list(accumulate(map(len, messages[0])))
        turn_indices = np.searchsorted(turn_ends, range(len(subsets)), side="right").tolist()
        self.fields = []
        for _, group in groupby(range(len(subsets)), lambda index: (subsets[index] or index, turn_indices[index])):
            indices = list(group)
            self.fields.append(Field(indices[0], indices[-1] + 1, subsets[indices[0]]))

    def is_exact(self) -> bool:
        """Return whether every field is a function of at most one attribute."""
        return all(len(field.attributes) < 2 and self._measure_field(field)[1] < 1e-6 for field in self.fields)

    def is_holistic(self) -> bool:
        """Return whether no field depends on a proper subset of the attributes."""
        return all(field.attributes in ((), self.all_attributes) for field in self.fields)

    def compute_description_length(self) -> float:
        """Return the number of symbols that would encode the forms of all fields, and the choices among them."""
        form_lengths, choice_nats = np.sum([self._measure_field(field) for field in self.fields], 0)
        return float(form_lengths + choice_nats / math.log(max(len(np.unique(self.symbols)), 2)))

    def count_forms(self, field: Field, row_weights: np.ndarray) -> list[tuple[list[int], list[int], float]]:
        """Return the atoms, the symbols and the sum of ``row_weights`` of each pair in ``field``, except for noise.

        Where the atoms are empty, only the most frequent form is returned.
        """
        contexts, forms = self._get_contexts(field.attributes), self.symbols[:, field.start : field.end]
        pairs = _encode_rows(np.column_stack([contexts, forms]))
        rows, weights = np.unique(pairs, return_index=True)[1], np.bincount(pairs, row_weights)
        max_weights: dict[int, float] = {}
        entries = []
        for pair in np.argsort(-weights, kind="stable"):
            row, weight = rows[pair], float(weights[pair])
            atoms = [atom for atom in self.atom_indices[row, list(field.attributes)].tolist() if atom >= 0]
            is_first = contexts[row] not in max_weights
            max_weight = max_weights.setdefault(contexts[row], weight)
            if is_first or (atoms and weight >= MIN_FORM_PROBABILITY * max_weight):
                entries.append((atoms, forms[row].tolist(), min(weight, 1)))
        return entries

    def _get_contexts(self, attributes: tuple[int, ...]) -> np.ndarray:
        """Return an index that is equal for rows with equal values of ``attributes``, shape (rows,)."""
        if attributes not in self._contexts:
            self._contexts[attributes] = _encode_rows(self.atom_indices[:, list(attributes)])
        return self._contexts[attributes]

    def _measure_field(self, field: Field) -> tuple[int, float]:
        """Return the total length of the forms of ``field``, and the entropy of the choices among them in nats."""
        contexts = self._get_contexts(field.attributes)
        pairs = _encode_rows(np.column_stack([contexts, self.symbols[:, field.start : field.end]]))
        nats = entr(np.bincount(pairs, self.weights)).sum() - entr(np.bincount(contexts, self.weights)).sum()
        return int(pairs.max() + 1) * (field.end - field.start), float(nats)

    def _select_attributes(self, symbols: np.ndarray) -> tuple[int, ...]:
        """Return the subset of the attributes that encodes ``symbols``, shape (rows,), in the fewest nats."""
        probabilities = np.bincount(symbols, self.weights) / self.weights.sum()
        best_nats = entr(probabilities).sum() * self.weights.sum() - 1e-6
        best_subset: tuple[int, ...] = ()
        for size in range(1, len(self.all_attributes) + 1):
            subset_count = math.comb(len(self.all_attributes), size)
            if size > 1 and subset_count > MAX_SUBSETS_PER_SIZE:
                break
            is_determined = False
            for subset in combinations(self.all_attributes, size):
                contexts = self._get_contexts(subset)
                keys, pairs = np.unique(contexts * len(probabilities) + symbols, return_inverse=True)
                pair_counts, context_counts = np.bincount(pairs, self.weights), np.bincount(contexts, self.weights)
                is_determined |= len(pair_counts) == len(context_counts)
                for concentration in CONCENTRATIONS:
                    priors = concentration * probabilities[keys % len(probabilities)]
                    nats = (gammaln(context_counts + concentration) - gammaln(concentration)).sum()
                    nats += math.log(subset_count) - (gammaln(pair_counts + priors) - gammaln(priors)).sum()
                    if nats < best_nats:
                        best_nats, best_subset = nats - 1e-6, subset
            if is_determined:
                break
        return best_subset


def fit_positional_model(
    messages: Sequence[Turns], atom_indices: np.ndarray, row_counts: np.ndarray
) -> PositionalModel | None:
    """Return the `PositionalModel` of the arguments, or None if their turn lengths vary or it is holistic."""
    shapes = {tuple(map(len, turns)) for turns in messages}
    if len(shapes) > 1 or sum(shapes.pop()) * atom_indices.size > MAX_COMPARISON_COUNT:
        return None
    model = PositionalModel(messages, atom_indices, row_counts)
    return None if model.is_holistic() else model


def _encode_rows(matrix: np.ndarray) -> np.ndarray:
    """Return consecutive indices that are equal for equal rows of ``matrix``, whose entries are at least -1."""
    indices = np.zeros(len(matrix), np.int64)
    for column in matrix.T:
        indices = np.unique(indices * (column.max() + 2) + column + 1, return_inverse=True)[1]
    return indices
