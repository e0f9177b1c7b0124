"""Metrics of whether each symbol denotes one concept, regardless of its position in the message.

A concept is one value of one attribute. The metrics are computed from the co-occurrence counts of symbols and concepts.
"""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment

from emergent import Language, Metric, Undefined, Value
from emergent_builtins.metrics.chance import ChanceConfig, compute_with_chance
from emergent_builtins.metrics.counting import build_contingency_table, get_key_bound
from emergent_builtins.metrics.preconditions import MAX_ARRAY_SIZE, NO_SYMBOLS, get_categorical_meanings
from emergent_builtins.metrics.tokens import Tokens, encode_concepts


class Cooccurrence:
    """Counts how often each symbol occurs in a message whose meaning has each concept.

    Attributes:
        tokens: The messages.
        concepts: The concept IDs of each row, shape (rows, attributes).
        shape: The numbers of symbols and of concepts.
    """

    def __init__(self, tokens: Tokens, meanings: np.ndarray) -> None:
        self.tokens, self.concepts = tokens, encode_concepts(meanings)
        self.shape = get_key_bound(tokens.turn_symbols), get_key_bound(self.concepts)

    @staticmethod
    def from_language(language: Language) -> Cooccurrence | Undefined:
        """Return the counter for ``language``, or `Undefined` if it lacks symbols or categories, or has too many."""
        if isinstance(meanings := get_categorical_meanings(language), Undefined):
            return meanings
        cooccurrence = Cooccurrence(Tokens.from_language(language), meanings)
        symbol_count, concept_count = cooccurrence.shape
        if symbol_count * concept_count > MAX_ARRAY_SIZE:
            return Undefined(
                f"{symbol_count:,} symbols times {concept_count:,} concepts exceeds the limit of {MAX_ARRAY_SIZE:,}"
            )
        return cooccurrence if symbol_count else NO_SYMBOLS

    def count_pairs(self, permutation: np.ndarray) -> np.ndarray:
        """Return the counts, shape (symbols, concepts), with the meanings reordered by ``permutation``."""
        counts = np.zeros(self.shape, np.int64)
        for concepts in self.concepts[permutation].T:
            counts += build_contingency_table(self.tokens.turn_symbols, concepts[self.tokens.rows], self.shape)
        return counts


class ConceptBestMatching(Metric):
    """Concept best matching (Carmeli et al., 2024) finds the one-to-one matching with the most co-occurrences.

    All values are in [0, 1]. The first three are token counts, divided by the sum over rows of the larger of the
    message length and the number of attributes.

    - ``cbm``: tokens whose matched concept is in the meaning.
    - ``cbm_ambiguous``: tokens whose matched concept is not in the meaning.
    - ``cbm_paraphrase``: tokens whose symbol has no matched concept.
    - ``cbm_unmatched``: the fraction of the meanings' concepts that have no matched symbol.
    """

    config: ChanceConfig

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return the four values, and the chance level of ``cbm``."""
        if isinstance(cooccurrence := Cooccurrence.from_language(language), Undefined):
            return {"cbm": cooccurrence}
        tokens = cooccurrence.tokens
        row_count, attribute_count = cooccurrence.concepts.shape
        normalizer = int(np.maximum(tokens.lengths.sum(1), attribute_count).sum())

        def compute_score(permutation: np.ndarray) -> float:
            return _find_best_matching(cooccurrence.count_pairs(permutation))[2] / normalizer

        symbols, concepts, matching_weight = _find_best_matching(cooccurrence.count_pairs(np.arange(row_count)))
        matched_token_count = int(np.bincount(tokens.turn_symbols)[symbols].sum())
        return compute_with_chance("cbm", compute_score, row_count, self.config.shuffles) | {
            "cbm_ambiguous": (matched_token_count - matching_weight) / normalizer,
            "cbm_paraphrase": (len(tokens.symbols) - matched_token_count) / normalizer,
            "cbm_unmatched": 1 - float(np.isin(cooccurrence.concepts, concepts).mean()),
        }


def _find_best_matching(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the symbols and the concepts of a maximum-weight matching, without zero-count pairs, and its weight."""
    symbols, concepts = linear_sum_assignment(counts, maximize=True)
    pair_counts = counts[symbols, concepts]
    return symbols[pair_counts > 0], concepts[pair_counts > 0], int(pair_counts.sum())


class ContextIndependence(Metric):
    """``context_independence`` (Bogin et al., 2018), in [0, 1], with probabilities as in Korbak et al. (2020).

    It is the mean over concepts of p(symbol | concept) * p(concept | symbol), for the symbol that co-occurs most often
    with the concept. A perfect code for two attributes scores 0.25.
    """

    config: ChanceConfig

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return ``context_independence`` and its chance level."""
        if isinstance(cooccurrence := Cooccurrence.from_language(language), Undefined):
            return {"context_independence": cooccurrence}

        def compute_score(permutation: np.ndarray) -> float:
            counts = cooccurrence.count_pairs(permutation)
            products = counts / np.maximum(counts.sum(0), 1) * counts / counts.sum(1, keepdims=True)
            # Ties are broken by the largest product, so that the result does not depend on the symbols' names.
            is_most_frequent = counts == counts.max(0)
            return float((products * is_most_frequent).max(0).mean())

        return compute_with_chance("context_independence", compute_score, len(language.messages), self.config.shuffles)
