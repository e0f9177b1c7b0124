"""Plug-in estimates of Shannon entropy and mutual information."""

from collections.abc import Mapping

import numpy as np

from emergent import Language, Matrix, Metric, Value
from emergent_builtins.metrics.counting import combine_keys, count_unique
from emergent_builtins.metrics.message_features import MessageFeatures
from emergent_builtins.metrics.preconditions import NO_MEANINGS, NO_SYMBOLS
from emergent_builtins.metrics.tokens import Tokens, encode_meanings, encode_messages


def compute_entropy(weights: np.ndarray) -> float:
    """Return the entropy in bits of the distribution that is proportional to ``weights``, of any shape."""
    probabilities = weights[weights > 0] / weights.sum()
    return abs(float((probabilities * np.log2(probabilities)).sum()))


def compute_label_entropy(labels: np.ndarray) -> float:
    """Return the entropy in bits of the empirical distribution of ``labels``, which are non-negative integers."""
    return compute_entropy(count_unique(labels)[1])


def compute_mutual_information(a: np.ndarray, b: np.ndarray) -> float:
    """Return the mutual information in bits between two arrays of non-negative integer labels, shape (rows,)."""
    return max(compute_label_entropy(a) + compute_label_entropy(b) - compute_label_entropy(combine_keys(a, b)), 0.0)


def compute_information_from_joint(joint: np.ndarray) -> float:
    """Return the mutual information in bits between the two axes of ``joint``, which need not be normalized."""
    return max(compute_entropy(joint.sum(0)) + compute_entropy(joint.sum(1)) - compute_entropy(joint), 0.0)


class Information(Metric):
    """Information measures in bits (>= 0), with all rows equally likely.

    - ``entropy``: the entropy of whole messages, at most log2 of the number of rows.
    - ``symbol_entropy``: the entropy of the symbols of all messages, at most log2 of the vocabulary size.
    - ``mutual_information``: between whole messages and whole meanings, at most ``entropy``.
    - ``position_information``: a matrix of the mutual information between each position and each attribute.
    """

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return the four values. The last two require meanings."""
        message_ids, tokens = encode_messages(language), Tokens.from_language(language)
        has_symbols = len(tokens.symbols) > 0
        values: dict[str, Value] = {
            "entropy": compute_label_entropy(message_ids),
            "symbol_entropy": compute_label_entropy(tokens.symbols) if has_symbols else NO_SYMBOLS,
        }
        if language.meanings is None:
            return values | dict.fromkeys(["mutual_information", "position_information"], NO_MEANINGS)
        values["mutual_information"] = compute_mutual_information(message_ids, encode_meanings(language.meanings))
        information = MessageFeatures.from_positions(tokens).compute_mutual_information(language.meanings).tolist()
        matrix = Matrix(tokens.position_names, list(language.attributes), information, "position", "attribute")
        return values | {"position_information": matrix if has_symbols else NO_SYMBOLS}
