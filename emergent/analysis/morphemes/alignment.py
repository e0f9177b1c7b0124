"""Aligns the spans of each message with the atoms of its meaning, by leave-one-out expectation maximization.

The model: a message is a sequence of morphemes and of noise symbols. Each atom of its meaning belongs to exactly one
of the morphemes, or is unexpressed. A morpheme's weight in a row is the product of:

- the rate at which its meaning is expressed by a single morpheme;
- the probability of its form given that meaning, under a Dirichlet process whose base distribution spells any form;
- for a single atom, a factor for its attribute's usual position, which is near 1 if the order is free.

All three are estimated from the other rows, so that a row cannot explain itself. The E step is forward-backward over
the spans. The constraint on atoms is relaxed to hold in expectation, with one Lagrange multiplier per atom of a row.

Candidate pairs are stored as edges between a span and a subset. The weight that all pairs get from the base
distribution factorizes into a span's and a subset's, so these "novel" pairs need no edges.
"""

from typing import NamedTuple

import numpy as np

from emergent.analysis.morphemes import candidates
from emergent.analysis.morphemes.candidates import Pairs
from emergent.analysis.morphemes.spans import POSITION_BIN_COUNT, Spans
from emergent.analysis.morphemes.subsets import Subsets

ROUND_COUNT, ITERATIONS_PER_ROUND = 5, 3
"""Candidates are added and pruned between rounds."""
INITIAL_MEANINGS_PER_FORM, NEW_MEANINGS_PER_FORM = 5, 2
MIN_CANDIDATE_COUNT, MIN_MORPHEME_COUNT = 0.2, 0.5
"""The expected numbers of uses that keep a candidate, and that make it a morpheme."""
CONCENTRATION = 0.5
"""The concentration of the Dirichlet process. A higher value admits more synonyms."""
INITIAL_NOISE_WEIGHT = 0.15
LENGTH_DECAY = 0.7
"""The ratio of the geometric prior on the length of a form."""
MAX_LOG_WEIGHT = 230
"""Bounds each of the two exponential factors of a weight, so that their product is finite."""


class Prior(NamedTuple):
    """A prior on a rate, as a number of pseudo-observations with a mean."""

    mean: float | np.ndarray
    strength: float

    def estimate_rate(self, successes: np.ndarray, trials: np.ndarray | float) -> np.ndarray:
        """Return the posterior mean."""
        return (successes + self.strength * self.mean) / (trials + self.strength)


SIZE_PRIOR = Prior(0.2, 100)
"""The rate at which a subset of some size is the meaning of a morpheme."""
UNEXPRESSED_PRIOR = Prior(0.01, 5)
NOISE_PRIOR = Prior(0.5, 1)
POSITION_PRIOR = Prior(1, 10)


class Alignment:
    """The posterior of an alignment, with the parameters of the model.

    Args:
        spans: The messages.
        subsets: The meanings.
        size_decay: The factor on the initial weight of a meaning for each atom after its first.

    Attributes:
        edge_spans: The span of each edge, shape (edges,). The other ``edge_`` attributes have the same shape.
        edge_subsets: The subset of each edge.
        edge_pairs: An index that is equal for edges with the same form and meaning.
        edge_posteriors: The probability that the edge is a morpheme of its row.
    """

    def __init__(self, spans: Spans, subsets: Subsets, size_decay: float) -> None:
        self.spans, self.subsets = spans, subsets
        self.symbols = spans.forms[: spans.symbol_count]
        self.vocabulary_size = int(self.symbols.max()) + 1
        self.class_count = subsets.attribute_count + 1
        self.subset_cells = subsets.rows * self.class_count + subsets.attributes
        self.span_cells = spans.rows * POSITION_BIN_COUNT + spans.position_bins
        self.subsets_by_slot = subsets.members.T

        self.length_prior = Prior(
            (1 - LENGTH_DECAY) * LENGTH_DECAY ** np.arange(-1, spans.lengths.max()).clip(max=60), 5
        )
        self.length_probabilities = np.asarray(self.length_prior.mean)
        self.size_rates = size_decay ** np.arange(-1, subsets.sizes.max()).clip(max=20)
        self.position_factors = np.ones((self.class_count, POSITION_BIN_COUNT))
        self.noise_weights = np.full(spans.symbol_count, INITIAL_NOISE_WEIGHT)
        self.unexpressed_weights = np.full(len(subsets.slot_atoms), UNEXPRESSED_PRIOR.mean)
        self.log_multipliers = np.full(len(subsets.slot_atoms), -1.0)
        self.step_sizes, self.coverage_errors = np.ones_like(self.log_multipliers), np.zeros_like(self.log_multipliers)

        pairs = candidates.find_correlated_pairs(spans, subsets).select_best(INITIAL_MEANINGS_PER_FORM)
        edge_spans, edge_subsets, pair_indices = pairs.find_occurrences(spans, subsets)
        posteriors = pairs.scores[pair_indices] ** 5 * self.size_rates[subsets.sizes[edge_subsets]]
        self.subset_posteriors = np.bincount(edge_subsets, posteriors, len(subsets.rows))
        self._set_edges(edge_spans, edge_subsets, posteriors / self.subset_posteriors[edge_subsets].clip(min=1))

    def fit(self) -> None:
        """Run all iterations. The last two rounds also add candidates whose form occurs only once."""
        for round_index in range(ROUND_COUNT):
            for iteration in range(ITERATIONS_PER_ROUND):
                self._compute_posteriors(is_first=round_index == iteration == 0)
                if iteration == ITERATIONS_PER_ROUND - 1:
                    self._replace_candidates(includes_unique_forms=round_index >= ROUND_COUNT - 2)
                self._estimate_parameters()

    def count_pairs(self) -> np.ndarray:
        """Return the expected number of uses of each pair, shape (pairs,)."""
        return np.bincount(self.edge_pairs, self.edge_posteriors, len(self.pair_keys))

    def _set_edges(self, edge_spans: np.ndarray, edge_subsets: np.ndarray, posteriors: np.ndarray) -> None:
        spans, subsets = self.spans, self.subsets
        self.edge_spans, self.edge_subsets, self.edge_posteriors = edge_spans, edge_subsets, posteriors
        keys = spans.forms[edge_spans] * subsets.meaning_count + subsets.meanings[edge_subsets]
        self.pair_keys, self.edge_pairs = np.unique(keys, return_inverse=True)
        # Equal for the edges of one pair in one row, all of which leave-one-out omits.
        self.edge_groups = np.unique(self.edge_pairs * spans.row_count + spans.rows[edge_spans], return_inverse=True)[1]
        self.edge_cells = subsets.attributes[edge_subsets] * POSITION_BIN_COUNT + spans.position_bins[edge_spans]
        self.edge_lengths = spans.lengths[edge_spans]
        # All weights are relative to spelling each symbol at random, which is a constant factor of a whole message.
        log_spellings = self.edge_lengths * np.log(max(self.vocabulary_size, 2))
        self.edge_scales = np.exp(log_spellings.clip(max=MAX_LOG_WEIGHT))

    def _compute_subset_weights(self) -> np.ndarray:
        """Return the part of a morpheme's weight that depends only on its subset, shape (subsets,)."""
        subsets = self.subsets
        other_uses = _count_others(subsets.meanings, self.subset_posteriors.clip(max=1))
        rates = Prior(self.size_rates[subsets.sizes], 2).estimate_rate(other_uses, subsets.occurrences - 1)
        multipliers = np.exp((subsets.members @ self.log_multipliers).clip(-MAX_LOG_WEIGHT, MAX_LOG_WEIGHT))
        return rates * multipliers / (other_uses + CONCENTRATION)

    def _compute_edge_counts(self, is_first: bool) -> np.ndarray:
        """Return the weight that each edge has beyond that of a novel pair, before the factors of its subset."""
        own_counts = np.bincount(self.edge_groups, self.edge_posteriors)[self.edge_groups]
        counts = (self.count_pairs()[self.edge_pairs] - own_counts).clip(min=0)
        counts = counts * counts / (counts + 1) * self.edge_scales  # The discount suppresses rare synonyms.
        if is_first:
            return counts
        # The multipliers also penalize an edge for the atoms that it covers itself. This is Bethe's correction.
        novel_counts = CONCENTRATION * self.length_probabilities[self.edge_lengths]
        return (counts + novel_counts) * (1 - self.edge_posteriors).clip(min=0.03) ** -0.8 - novel_counts

    def _compute_posteriors(self, is_first: bool) -> None:
        """The E step, followed by one update of the multipliers."""
        spans, row_count = self.spans, self.spans.row_count
        self.subset_weights = self._compute_subset_weights()
        edge_factors = self.subset_weights[self.edge_subsets] * self.position_factors.ravel()[self.edge_cells]
        edge_weights = self._compute_edge_counts(is_first) * edge_factors
        class_weights = _sum_by_cell(self.subset_cells, self.subset_weights, row_count, self.class_count)
        base_weights = (CONCENTRATION * self.length_probabilities)[spans.lengths]
        novel_weights = base_weights * (class_weights @ self.position_factors).ravel()[self.span_cells]
        span_weights = novel_weights + np.bincount(self.edge_spans, edge_weights, len(novel_weights))
        span_weights[: spans.symbol_count] += self.noise_weights
        span_weights = span_weights.clip(min=1e-300)  # A row whose values are all unmarked has weights of 0.

        span_posteriors = spans.compute_posteriors(span_weights)
        self.segment_count = span_posteriors.sum()
        posterior_per_weight = span_posteriors / span_weights
        self.noise_posteriors = posterior_per_weight[: spans.symbol_count] * self.noise_weights
        self.novel_span_posteriors = posterior_per_weight * novel_weights
        self.novel_span_factors = posterior_per_weight * base_weights
        bin_factors = _sum_by_cell(self.span_cells, self.novel_span_factors, row_count, POSITION_BIN_COUNT)
        class_factors = (bin_factors @ self.position_factors.T).ravel()
        self.novel_subset_posteriors = self.subset_weights * class_factors[self.subset_cells]
        known_posteriors = posterior_per_weight[self.edge_spans] * edge_weights
        self.edge_posteriors = known_posteriors + self.novel_span_factors[self.edge_spans] * edge_factors
        known_uses = np.bincount(self.edge_subsets, known_posteriors, len(self.subset_weights))
        self.subset_posteriors = self.novel_subset_posteriors + known_uses
        self.position_counts = self.position_factors * (class_weights.T @ bin_factors)
        self.position_counts += _sum_by_cell(self.edge_cells, known_posteriors, self.class_count, POSITION_BIN_COUNT)
        self._update_multipliers()

    def _update_multipliers(self) -> None:
        """Take one step of iterative scaling toward covering each atom once. A step grows while its sign persists."""
        unexpressed = self.unexpressed_weights * np.exp(self.log_multipliers)
        coverage = self.subsets_by_slot @ self.subset_posteriors + unexpressed
        mean_sizes = (self.subsets_by_slot @ (self.subset_posteriors * self.subsets.sizes) + unexpressed) / coverage
        errors = np.log(coverage)
        has_same_sign = errors * self.coverage_errors > 0
        self.step_sizes = (self.step_sizes * np.where(has_same_sign, 1.25, 0.5)).clip(1, 4)
        self.log_multipliers = (self.log_multipliers - self.step_sizes * errors / mean_sizes).clip(-30, 30)
        self.coverage_errors, self.unexpressed_posteriors = errors, unexpressed / coverage

    def _estimate_parameters(self) -> None:
        """The M step, for the parameters that the morphemes share."""
        spans, subsets = self.spans, self.subsets
        size_counts = np.bincount(subsets.sizes, self.subset_posteriors.clip(max=1))
        self.size_rates = SIZE_PRIOR.estimate_rate(size_counts, np.bincount(subsets.sizes))

        type_counts = self.edge_posteriors / self.count_pairs().clip(min=1)[self.edge_pairs]
        length_counts = np.bincount(spans.lengths, self.novel_span_posteriors)
        length_counts += np.bincount(self.edge_lengths, type_counts, len(length_counts))
        self.length_probabilities = self.length_prior.estimate_rate(length_counts, length_counts.sum())

        noise_count = self.noise_posteriors.sum()
        symbol_prior = Prior(1 / self.vocabulary_size, 20 * self.vocabulary_size)
        symbol_rates = symbol_prior.estimate_rate(_count_others(self.symbols, self.noise_posteriors), noise_count)
        noise_rate = NOISE_PRIOR.estimate_rate(noise_count, self.segment_count)
        self.noise_weights = noise_rate * symbol_rates * self.vocabulary_size

        unexpressed_counts = _count_others(subsets.slot_atoms, self.unexpressed_posteriors)
        atom_counts = np.bincount(subsets.slot_atoms)[subsets.slot_atoms]
        self.unexpressed_weights = UNEXPRESSED_PRIOR.estimate_rate(unexpressed_counts, atom_counts)

        counts = self.position_counts
        bin_rates = Prior(1 / POSITION_BIN_COUNT, 0.7).estimate_rate(counts.sum(0), counts.sum())
        self.position_factors = POSITION_PRIOR.estimate_rate(counts / bin_rates, counts.sum(1, keepdims=True))

    def _replace_candidates(self, includes_unique_forms: bool) -> None:
        """Remove the pairs that are rarely used, and add the novel pairs that are used most."""
        spans, subsets = self.spans, self.subsets
        is_pair_kept = self.count_pairs() > MIN_CANDIDATE_COUNT
        pairs = self._score_novel_pairs(includes_unique_forms)
        keys = pairs.forms.astype(np.int64) * subsets.meaning_count + pairs.meanings
        pairs = pairs.select(~np.isin(keys, self.pair_keys[is_pair_kept])).select_best(NEW_MEANINGS_PER_FORM)
        new_spans, new_subsets, _ = pairs.find_occurrences(spans, subsets)
        position_factors = self.position_factors[subsets.attributes[new_subsets], spans.position_bins[new_spans]]
        posteriors = self.novel_span_factors[new_spans] * self.subset_weights[new_subsets] * position_factors
        is_kept = is_pair_kept[self.edge_pairs]
        self._set_edges(
            np.append(self.edge_spans[is_kept], new_spans),
            np.append(self.edge_subsets[is_kept], new_subsets),
            np.append(self.edge_posteriors[is_kept], posteriors),
        )

    def _score_novel_pairs(self, includes_unique_forms: bool) -> Pairs:
        """Score pairs by their expected uses or, without ``includes_unique_forms``, by the agreement among rows."""
        spans, subsets, span_posteriors = self.spans, self.subsets, self.novel_span_posteriors
        row_totals = np.bincount(subsets.rows, self.novel_subset_posteriors).clip(min=1e-30)
        shares = self.novel_subset_posteriors / row_totals[subsets.rows]
        meanings = candidates.build_meaning_matrix(subsets, shares, shares > 0.01)
        if includes_unique_forms:
            forms = candidates.build_form_matrix(spans, span_posteriors, span_posteriors > MIN_CANDIDATE_COUNT)
            return Pairs.from_matrix((forms @ meanings).tocoo(), MIN_CANDIDATE_COUNT)
        forms = candidates.build_form_matrix(spans, span_posteriors, spans.is_repeated & (span_posteriors > 1e-4))
        # The sum over pairs of different rows, of the geometric mean of their two posteriors.
        agreement = (forms.sqrt() @ meanings.sqrt()).power(2) - forms @ meanings
        pairs = Pairs.from_matrix(agreement.tocoo(), 1e-6)
        return pairs._replace(scores=pairs.scores / np.bincount(subsets.meanings)[pairs.meanings])


def _sum_by_cell(cells: np.ndarray, values: np.ndarray, row_count: int, column_count: int) -> np.ndarray:
    """Return a matrix with the sum of the ``values`` at each of the flat indices ``cells``."""
    return np.bincount(cells, values, row_count * column_count).reshape(row_count, column_count)


def _count_others(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each of ``values``, the sum of the others in its group."""
    return (np.bincount(groups, values)[groups] - values).clip(min=0)
