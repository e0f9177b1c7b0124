"""Descriptive statistics of the messages. End-of-message and turn separators do not count as symbols."""

from collections.abc import Mapping

import numpy as np

from emergent import Language, Matrix, Metric, Value
from emergent_builtins.metrics.counting import get_key_bound
from emergent_builtins.metrics.preconditions import NO_SYMBOLS, ZERO_FREQUENCIES
from emergent_builtins.metrics.tokens import Tokens, compute_row_probabilities, encode_messages


class Usage(Metric):
    """Counts messages and symbols. Lengths are in symbols, summed over the turns of a round.

    - ``distinct_messages``: from 1 to the number of rows.
    - ``mean_length``, ``min_length`` and ``max_length``, over the rows.
    - ``weighted_mean_length``: weighted by frequency, if the language has frequencies.
    - ``symbols_used``: from 0 to the vocabulary size.
    - ``symbol_use``: a matrix of each symbol's relative frequency, which sums to 1.
    """

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return these statistics."""
        tokens = Tokens.from_language(language)
        lengths = tokens.lengths.sum(1)
        symbol_counts = np.bincount(tokens.symbols, minlength=len(language.symbols))
        values: dict[str, Value] = {
            "distinct_messages": get_key_bound(encode_messages(language)),
            "mean_length": float(lengths.mean()),
        }
        if language.frequencies is not None:
            weights = compute_row_probabilities(language)
            values["weighted_mean_length"] = ZERO_FREQUENCIES if weights is None else float(weights @ lengths)
        values["min_length"] = int(lengths.min())
        values["max_length"] = int(lengths.max())
        values["symbols_used"] = int(np.count_nonzero(symbol_counts))
        if not symbol_counts.any():
            return values | {"symbol_use": NO_SYMBOLS}
        fractions = symbol_counts[: len(language.symbols)] / symbol_counts.sum()
        return values | {"symbol_use": Matrix(["share"], list(language.symbols), [fractions.tolist()], "", "symbol")}
