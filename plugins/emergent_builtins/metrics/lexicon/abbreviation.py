"""Zipf's law of abbreviation: frequent meanings have short messages (Chaabouni et al., 2019).

A meaning's frequency is the sum over its rows. In a corpus without meanings, each distinct message counts as one.
"""

from collections.abc import Mapping
from math import comb

import numpy as np
from pydantic import Field

from emergent import Language, Metric, Undefined, Value
from emergent_builtins.metrics.chance import ChanceConfig, compute_p_value, compute_with_chance, generate_permutations
from emergent_builtins.metrics.compositionality.rank_correlation import compute_average_ranks, to_sort_keys
from emergent_builtins.metrics.counting import factorize_keys, get_key_bound
from emergent_builtins.metrics.preconditions import NO_SYMBOLS, ZERO_FREQUENCIES
from emergent_builtins.metrics.tokens import Tokens, compute_row_probabilities, encode_meanings, encode_messages


class AbbreviationConfig(ChanceConfig):
    """The settings of the metric ``abbreviation``."""

    permutations: int = Field(999, ge=1, le=10**6)
    """The number of permutations of the messages among the meanings, for abbreviation_p."""
    vocabulary: int | None = Field(None, ge=1)
    """The vocabulary size of the optimal code, without end-of-message. By default, that of the language."""
    empty: bool = True
    """Whether the optimal code may use the empty message, as agents can."""
    count_end: bool = False
    """Also report the four mean lengths with end-of-message counted as a symbol, as in the papers: NAME_with_end."""


class Abbreviation(Metric):
    """Relates message length, in symbols, to the frequency of the meaning.

    - ``length_frequency``, in [-1, 1]: Spearman's correlation of frequency and length. The law makes it negative.
    - ``weighted_mean_length``: the mean length, weighted by frequency.
    - ``abbreviation_p``, in (0, 1]: the fraction of permutations whose weighted mean length is at most as large.
    - ``optimal_mean_length`` and ``optimal_weighted_mean_length``: the mean lengths of the code that assigns the
      shortest distinct messages to the most frequent meanings.
    """

    config: AbbreviationConfig

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return these values, and the chance levels of the first two."""
        config = self.config
        tokens, row_probabilities = Tokens.from_language(language), compute_row_probabilities(language)
        if row_probabilities is None:
            return {"length_frequency": ZERO_FREQUENCIES}
        if not len(tokens.symbols):
            return {"length_frequency": NO_SYMBOLS}
        meaning_ids = encode_messages(language) if language.meanings is None else encode_meanings(language.meanings)
        probabilities, row_lengths = np.bincount(meaning_ids, row_probabilities), tokens.lengths.sum(1)
        # A meaning's length is the weighted mean over its rows, or the unweighted mean if its frequency is 0.
        lengths = np.bincount(meaning_ids, row_lengths) / np.bincount(meaning_ids)
        weighted_sums = np.bincount(meaning_ids, row_probabilities * row_lengths)
        np.divide(weighted_sums, probabilities, out=lengths, where=probabilities > 0)

        values = self._correlate_ranks(probabilities, lengths)
        meaning_count, turn_count = len(probabilities), tokens.lengths.shape[1]
        weighted_mean = float(probabilities @ lengths)
        permutations = generate_permutations(meaning_count, config.permutations)
        null_means = np.array([probabilities @ lengths[permutation] for permutation in permutations])
        vocabulary_size = config.vocabulary or max(len(language.symbols), get_key_bound(tokens.symbols))
        optimal_lengths = _compute_shortest_lengths(meaning_count, vocabulary_size, turn_count, config.empty)
        optimal_mean = float(optimal_lengths.mean())
        optimal_weighted_mean = float(np.sort(probabilities)[::-1] @ optimal_lengths)
        values |= {
            "weighted_mean_length": weighted_mean,
            "weighted_mean_length_chance": float(lengths.mean()),
            "abbreviation_p": compute_p_value(-weighted_mean, -null_means),
            "optimal_mean_length": optimal_mean,
            "optimal_weighted_mean_length": optimal_weighted_mean,
        }
        if config.count_end:  # Each turn has one end-of-message symbol.
            values |= {
                "mean_length_with_end": float(row_lengths.mean()) + turn_count,
                "weighted_mean_length_with_end": weighted_mean + turn_count,
                "optimal_mean_length_with_end": optimal_mean + turn_count,
                "optimal_weighted_mean_length_with_end": optimal_weighted_mean + turn_count,
            }
        return values

    def _correlate_ranks(self, probabilities: np.ndarray, lengths: np.ndarray) -> dict[str, Value]:
        """Return ``length_frequency`` and its chance level."""
        frequency_ranks, length_ranks = _rank_values(probabilities), _rank_values(lengths)
        if not np.ptp(frequency_ranks):
            return {"length_frequency": Undefined("all meanings are equally frequent")}
        if not np.ptp(length_ranks):
            return {"length_frequency": Undefined("all messages have the same length")}

        def compute_correlation(permutation: np.ndarray) -> float:
            return float(np.corrcoef(frequency_ranks[permutation], length_ranks)[0, 1])

        return compute_with_chance("length_frequency", compute_correlation, len(probabilities), self.config.shuffles)


def _rank_values(values: np.ndarray) -> np.ndarray:
    indices = factorize_keys(to_sort_keys(values))
    return compute_average_ranks(np.bincount(indices))[indices]


def _compute_shortest_lengths(count: int, vocabulary_size: int, turn_count: int, allow_empty: bool) -> np.ndarray:
    """Return the total lengths of the ``count`` shortest distinct messages, in increasing order."""
    lengths: list[int] = []
    length = min_length = 0 if allow_empty else turn_count
    while len(lengths) < count:
        # The number of ways to distribute `length` symbols over the turns.
        composition_count = comb(length - min_length + turn_count - 1, turn_count - 1)
        lengths += [length] * min(composition_count * vocabulary_size**length, count - len(lengths))
        length += 1
    return np.array(lengths)
