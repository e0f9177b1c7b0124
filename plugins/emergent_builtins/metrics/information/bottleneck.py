"""The complexity and the accuracy of a language in the information bottleneck framework (Zaslavsky et al., 2018)."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from emergent import Language, Metric, Undefined, Value
from emergent_builtins.metrics.chance import ChanceConfig, compute_with_chance
from emergent_builtins.metrics.counting import build_contingency_table, build_lookup, get_key_bound
from emergent_builtins.metrics.information.entropy import compute_information_from_joint
from emergent_builtins.metrics.meaning_distances import MeaningDistanceConfig, build_meaning_distances
from emergent_builtins.metrics.preconditions import MAX_ARRAY_SIZE, NO_MEANINGS, ZERO_FREQUENCIES
from emergent_builtins.metrics.tokens import compute_row_probabilities, encode_meanings, encode_messages

VALUE_NAMES = "ib_complexity", "ib_accuracy"


class BottleneckConfig(MeaningDistanceConfig, ChanceConfig):
    """The settings of the metric ``bottleneck``."""

    sigma: float = Field(1.0, gt=0)
    """The standard deviation of each Gaussian belief, in units of the meaning_distance. Use 8 for CIELAB colours."""


class Bottleneck(Metric):
    """Models each meaning M as a belief about the world state U: a Gaussian around it, over the language's meanings.

    With W for the message, and rows weighted by their frequencies, the values in bits are:

    - ``ib_complexity``: I(M; W), from 0 to H(M).
    - ``ib_accuracy``: I(W; U), from 0 to the ceiling.
    - ``ib_accuracy_ceiling``: I(M; U).
    """

    config: BottleneckConfig

    def build(self) -> None:
        """Record the settings that have no effect."""
        self.ignored |= self.config.find_ignored_settings()

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return the three values, and the chance levels of the first two."""
        if language.meanings is None:
            return dict.fromkeys(VALUE_NAMES, NO_MEANINGS)
        if (probabilities := compute_row_probabilities(language)) is None:
            return dict.fromkeys(VALUE_NAMES, ZERO_FREQUENCIES)
        if isinstance(distances := build_meaning_distances(language, self.config), Undefined):
            return dict.fromkeys(VALUE_NAMES, distances)
        message_ids = encode_messages(language)
        meaning_ids = _encode_distinct_points(language.meanings, language.features)
        shape = get_key_bound(message_ids), get_key_bound(meaning_ids)
        if max(shape) * shape[1] > MAX_ARRAY_SIZE:
            reason = f"{shape[1]:,} meanings require an array of more than {MAX_ARRAY_SIZE:,} elements"
            return dict.fromkeys(VALUE_NAMES, Undefined(reason))

        row_count, shuffles = len(message_ids), self.config.shuffles
        row_by_meaning = build_lookup(meaning_ids, np.arange(row_count))
        beliefs = np.exp(-0.5 * (distances.compute_matrix(row_by_meaning, row_by_meaning) / self.config.sigma) ** 2)
        beliefs /= beliefs.sum(1, keepdims=True)

        def build_joint(permutation: np.ndarray) -> np.ndarray:
            return build_contingency_table(message_ids, meaning_ids[permutation], shape, probabilities[permutation])

        def compute_complexity(permutation: np.ndarray) -> float:
            return compute_information_from_joint(build_joint(permutation))

        def compute_accuracy(permutation: np.ndarray) -> float:
            return compute_information_from_joint(build_joint(permutation) @ beliefs)

        prior = np.bincount(meaning_ids, probabilities)
        return {
            **compute_with_chance("ib_complexity", compute_complexity, row_count, shuffles),
            **compute_with_chance("ib_accuracy", compute_accuracy, row_count, shuffles),
            "ib_accuracy_ceiling": compute_information_from_joint(prior[:, None] * beliefs),
        }


def _encode_distinct_points(labels: np.ndarray, features: np.ndarray | None) -> np.ndarray:
    """Return an ID for each row's meaning, shape (rows,). Rows with equal labels but different features differ."""
    label_ids = encode_meanings(labels)
    if features is None:
        return label_ids
    row_by_label = build_lookup(label_ids, np.arange(len(label_ids)))
    if np.array_equal(features, features.take(row_by_label[label_ids], 0)):
        return label_ids
    feature_ids = np.unique(features, axis=0, return_inverse=True)[1].ravel()
    return encode_meanings(np.stack([label_ids, feature_ids], 1))
