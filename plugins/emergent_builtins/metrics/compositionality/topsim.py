"""Topographic similarity (Brighton and Kirby, 2006)."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

import numpy as np
from pydantic import Field

from emergent import Language, Metric, Undefined, Value
from emergent_builtins.metrics.chance import (
    ChanceConfig,
    Statistic,
    compute_p_value,
    generate_permutations,
    summarize_chance,
)
from emergent_builtins.metrics.compositionality.mantel import Mantel
from emergent_builtins.metrics.compositionality.rank_correlation import Block, compute_pearson, compute_spearman
from emergent_builtins.metrics.distances import Distances, MessageDistance, MessageDistances, VectorDistances
from emergent_builtins.metrics.meaning_distances import MeaningDistanceConfig, build_meaning_distances

BLOCK_SIZE = 500_000
"""The number of pairs held in memory at once."""
MIN_BATCH_COUNT = 20
"""The minimum number of batches of sampled pairs, from which the standard error is estimated."""

Correlation = Callable[[Iterable[Block]], float | Undefined]


class TopsimConfig(MeaningDistanceConfig, ChanceConfig):
    """The settings of the metric ``topsim``."""

    message_distance: MessageDistance = "edit"
    """The distance between messages. edit is the Levenshtein distance. normalised_edit divides it by the mean length,
    and edit_over_longer by the longer length. hamming counts the positions that differ."""
    correlation: Literal["spearman", "pearson"] = "spearman"
    """The correlation coefficient: spearman correlates the ranks of the distances, and pearson the distances."""
    permutations: int = Field(0, ge=0, le=10**6)
    """The minimum number of permutations for Mantel's test, which adds topsim_p and topsim_z. 999 is typical, and 0
    omits the test."""
    exact_up_to: int = Field(5000, ge=3)
    """The maximum number of messages for which all pairs are used. Above it, pairs are sampled, and topsim_error is
    the standard error of the estimate."""
    pairs: int = Field(1_000_000, ge=1000, le=10**9)
    """The number of sampled pairs, if there are more than exact_up_to messages."""


class Topsim(Metric):
    """``topsim``, in [-1, 1], is the correlation between meaning distance and message distance over all pairs of rows.

    With ``permutations``, Mantel's test adds the one-sided p-value ``topsim_p`` and the z-score ``topsim_z``.
    """

    config: TopsimConfig

    def build(self) -> None:
        """Select the correlation coefficient, and record the settings that have no effect."""
        self.ignored |= self.config.find_ignored_settings()
        self._correlate: Correlation = compute_spearman if self.config.correlation == "spearman" else compute_pearson

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return ``topsim`` and, if it is defined, its chance level and Mantel's test as configured."""
        config, row_count = self.config, len(language.messages)
        meaning_distances = build_meaning_distances(language, config)
        if isinstance(meaning_distances, Undefined):
            return {"topsim": meaning_distances}
        message_distances = MessageDistances(language, config.message_distance)
        rows = np.arange(row_count)
        mantel = None
        if row_count * (row_count - 1) // 2 <= BLOCK_SIZE:
            mantel = Mantel(
                meaning_distances.compute_matrix(rows, rows),
                message_distances.compute_matrix(rows, rows),
                ranked=config.correlation == "spearman",
            )

        if row_count > config.exact_up_to:
            values = self._estimate_by_sampling(meaning_distances, message_distances, row_count)
        elif mantel:
            values = {"topsim": mantel(rows)}
        else:
            values = {"topsim": self._correlate(_iterate_all_pairs(meaning_distances, message_distances, row_count))}
        if isinstance(values["topsim"], Undefined) or not (config.shuffles or config.permutations):
            return values

        statistic: Statistic = mantel or self._build_sampled_statistic(meaning_distances, message_distances, row_count)
        null_values = [statistic(permutation) for permutation in generate_permutations(row_count, config.shuffles)]
        values |= summarize_chance("topsim", null_values)
        if config.permutations:
            values |= _run_mantel_test(statistic, row_count, config.permutations)
        return values

    def _estimate_by_sampling(
        self, meaning_distances: Distances, message_distances: Distances, row_count: int
    ) -> dict[str, Value]:
        """Return ``topsim`` over sampled pairs, and its standard error over batches as ``topsim_error``."""
        rng, batch_count = np.random.default_rng(0), max(MIN_BATCH_COUNT, self.config.pairs // BLOCK_SIZE)
        batch_values: list[float | Undefined] = []

        def generate_blocks() -> Iterator[Block]:
            for _ in range(batch_count):
                a, b = _sample_pairs(row_count, self.config.pairs // batch_count, rng)
                block = meaning_distances.compute_paired(a, b), message_distances.compute_paired(a, b)
                batch_values.append(self._correlate([block]))
                yield block

        topsim = self._correlate(generate_blocks())
        if undefined := [value for value in batch_values if isinstance(value, Undefined)]:
            return {"topsim": topsim, "topsim_error": undefined[0]}
        return {"topsim": topsim, "topsim_error": float(np.std(np.array(batch_values), ddof=1) / np.sqrt(batch_count))}

    def _build_sampled_statistic(
        self, meaning_distances: Distances, message_distances: Distances, row_count: int
    ) -> Statistic:
        """Return topsim as a function of a permutation, on one fixed sample of pairs.

        The more expensive of the two distances is computed once, and the permutation is applied to the other.
        """
        a, b = _sample_pairs(row_count, BLOCK_SIZE, np.random.default_rng(0))
        are_meanings_fixed = isinstance(meaning_distances, VectorDistances)
        fixed = (meaning_distances if are_meanings_fixed else message_distances).compute_paired(a, b)

        def compute_topsim(permutation: np.ndarray) -> Value:
            if are_meanings_fixed:
                return self._correlate([(fixed, message_distances.compute_paired(permutation[a], permutation[b]))])
            return self._correlate([(meaning_distances.compute_paired(permutation[a], permutation[b]), fixed)])

        return compute_topsim


def _iterate_all_pairs(meaning_distances: Distances, message_distances: Distances, row_count: int) -> Iterator[Block]:
    rows, rows_per_block = np.arange(row_count), max(BLOCK_SIZE // row_count, 1)
    for start in range(0, row_count, rows_per_block):
        a, b = rows[start : start + rows_per_block], rows[start:]
        is_upper = a[:, None] < b
        yield meaning_distances.compute_matrix(a, b)[is_upper], message_distances.compute_matrix(a, b)[is_upper]


def _sample_pairs(row_count: int, pair_count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return two arrays of row indices, shape (pair_count,), that differ at every index."""
    first = rng.integers(row_count, size=pair_count)
    return first, (first + rng.integers(1, row_count, size=pair_count)) % row_count


def _run_mantel_test(statistic: Statistic, row_count: int, permutation_count: int) -> dict[str, Value]:
    observed = statistic(np.arange(row_count))
    if isinstance(statistic, Mantel):
        null_values = statistic.sample_null_distribution(permutation_count)
        mean, std = 0.0, statistic.null_std
    else:
        results = map(statistic, generate_permutations(row_count, permutation_count))
        null_values = np.array([value for value in results if isinstance(value, float)])
        if not isinstance(observed, float) or len(null_values) < permutation_count:
            return dict.fromkeys(["topsim_p", "topsim_z"], Undefined("all sampled pairs are equidistant"))
        mean, std = float(null_values.mean()), float(null_values.std())
    assert isinstance(observed, float)
    z_score = (observed - mean) / std if std > 1e-12 else Undefined("topsim is the same under every permutation")
    return {"topsim_p": compute_p_value(observed, null_values), "topsim_z": z_score}
