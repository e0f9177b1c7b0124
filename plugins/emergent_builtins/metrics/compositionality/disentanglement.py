"""Positional and bag-of-symbols disentanglement (Chaabouni et al., 2020)."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from emergent import Language, Metric, Undefined, Value
from emergent_builtins.metrics.chance import ChanceConfig, compute_with_chance
from emergent_builtins.metrics.message_features import MessageFeatures
from emergent_builtins.metrics.preconditions import ONE_ATTRIBUTE, get_categorical_meanings
from emergent_builtins.metrics.tokens import Tokens

FEATURE_EXTRACTORS = {"posdis": MessageFeatures.from_positions, "bosdis": MessageFeatures.from_symbol_counts}
CONSTANT_FEATURES = Undefined("no position or symbol count varies among the messages")


class Disentanglement(Metric):
    """Measures whether each feature of the messages is informative about only one attribute.

    A feature's information gap is its highest mutual information with an attribute minus its second highest, divided
    by its entropy. Each value is the mean gap of the non-constant features, and is in [0, 1].

    - ``posdis``: the features are the symbols at each position.
    - ``bosdis``: the features are the counts of each symbol.
    """

    config: ChanceConfig

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return ``posdis`` and ``bosdis`` with their chance levels. They require two categorical attributes."""
        if isinstance(meanings := get_categorical_meanings(language), Undefined):
            return dict.fromkeys(FEATURE_EXTRACTORS, meanings)
        if meanings.shape[1] < 2:
            return dict.fromkeys(FEATURE_EXTRACTORS, ONE_ATTRIBUTE)
        tokens = Tokens.from_language(language)
        values: dict[str, Value] = {}
        for name, extract_features in FEATURE_EXTRACTORS.items():
            statistic = partial(_compute_information_gap, extract_features(tokens), meanings)
            values |= compute_with_chance(name, statistic, len(meanings), self.config.shuffles)
        return values


def _compute_information_gap(features: MessageFeatures, meanings: np.ndarray, permutation: np.ndarray) -> Value:
    is_varying = features.is_varying
    if not is_varying.any():
        return CONSTANT_FEATURES
    information = np.sort(features.compute_mutual_information(meanings[permutation])[is_varying], axis=1)
    return float(np.mean((information[:, -1] - information[:, -2]) / features.entropies[is_varying]))
