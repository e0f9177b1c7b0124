"""Adjusted mutual information (Vinh et al., 2010) between messages and meanings, as in Mu and Goodman (2021)."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from scipy.special import gammaln

from emergent import Language, Matrix, Metric, Undefined, Value
from emergent_builtins.metrics.chance import ChanceConfig, Statistic, compute_with_chance
from emergent_builtins.metrics.counting import count_unique
from emergent_builtins.metrics.information.entropy import compute_label_entropy, compute_mutual_information
from emergent_builtins.metrics.preconditions import NO_MEANINGS
from emergent_builtins.metrics.tokens import encode_meanings, encode_messages


class AmiConfig(ChanceConfig):
    """The settings of the metric ``ami``."""

    average: Literal["arithmetic", "geometric", "max", "min"] = "arithmetic"
    """How the entropies of messages and meanings are averaged in the normalizer."""


class AdjustedMutualInformation(Metric):
    """``ami`` is (I - E[I]) / (average entropy - E[I]), where I is the mutual information of messages and meanings.

    E[I] is its expectation over all permutations. The value is 1 if each determines the other, 0 by chance, and
    negative below chance. ``ami_by_attribute`` has the same quantity for each attribute.
    """

    config: AmiConfig

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return ``ami`` with its chance level, and ``ami_by_attribute``."""
        if language.meanings is None:
            return {"ami": NO_MEANINGS}
        message_ids, row_count = encode_messages(language), len(language.messages)
        statistic = self._build_statistic(message_ids, encode_meanings(language.meanings))
        values = compute_with_chance("ami", statistic, row_count, self.config.shuffles)
        identity = np.arange(row_count)
        attribute_values = [self._build_statistic(message_ids, labels)(identity) for labels in language.meanings.T]
        if all(isinstance(value, Undefined) for value in attribute_values):
            return values | {"ami_by_attribute": attribute_values[0]}
        row = [value if isinstance(value, float) else None for value in attribute_values]
        return values | {"ami_by_attribute": Matrix(["ami"], list(language.attributes), [row], "", "attribute")}

    def _build_statistic(self, message_ids: np.ndarray, meaning_ids: np.ndarray) -> Statistic:
        counts = {"message": count_unique(message_ids)[1], "meaning": count_unique(meaning_ids)[1]}
        for variable, cluster_sizes in counts.items():
            if len(cluster_sizes) in (1, len(message_ids)):
                qualifier = "the same" if len(cluster_sizes) == 1 else "a different"
                undefined = Undefined(
                    f"every row has {qualifier} {variable}, so the mutual information always equals its chance level"
                )
                return lambda _: undefined
        entropies = compute_label_entropy(message_ids), compute_label_entropy(meaning_ids)
        averages = {
            "arithmetic": (entropies[0] + entropies[1]) / 2,
            "geometric": (entropies[0] * entropies[1]) ** 0.5,
            "max": max(entropies),
            "min": min(entropies),
        }
        expected = _compute_expected_information(counts["message"], counts["meaning"])
        normalizer = averages[self.config.average] - expected

        def compute_ami(permutation: np.ndarray) -> float:
            return (compute_mutual_information(message_ids, meaning_ids[permutation]) - expected) / normalizer

        return compute_ami


def _compute_expected_information(first_sizes: np.ndarray, second_sizes: np.ndarray) -> float:
    """Return the expected mutual information in bits of two random partitions with these cluster sizes.

    The overlap of two clusters of sizes a and b is hypergeometric. Clusters of equal size contribute equal terms, so
    each size is evaluated once.
    """
    total = int(first_sizes.sum())
    log_factorial = gammaln(np.arange(total + 1) + 1.0)

    def log_binomial(n: np.ndarray | int, k: np.ndarray | int) -> np.ndarray:
        return log_factorial[n] - log_factorial[k] - log_factorial[n - k]

    b_sizes, b_multiplicities = count_unique(second_sizes)
    expected = 0.0
    for a, a_multiplicity in zip(*count_unique(first_sizes)):
        min_overlaps, max_overlaps = np.maximum(a + b_sizes - total, 1), np.minimum(a, b_sizes)
        term_counts = max_overlaps - min_overlaps + 1
        b = b_sizes.repeat(term_counts)
        # The ranges from min_overlaps to max_overlaps, concatenated.
        range_starts = term_counts.cumsum() - term_counts
        overlap = np.arange(term_counts.sum()) + (min_overlaps - range_starts).repeat(term_counts)
        probability = np.exp(log_binomial(b, overlap) + log_binomial(total - b, a - overlap) - log_binomial(total, a))
        information = overlap / total * np.log2(total * overlap / (a * b))
        expected += a_multiplicity * (b_multiplicities.repeat(term_counts) @ (probability * information))
    return float(expected)
