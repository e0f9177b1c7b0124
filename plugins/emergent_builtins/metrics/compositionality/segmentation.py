"""Segmentation by branching entropy, also called Harris's articulation scheme (Ueda et al., 2023).

Within a word, the next symbol becomes more predictable as the context grows. A boundary is therefore placed wherever
one more symbol of context increases the entropy of the next symbol. As in the paper's code, a context has at least two
symbols, and its occurrences at the end of a message count towards its total but are not a branch.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
from pydantic import Field

from emergent import Language, Metric, Value
from emergent_builtins.metrics.chance import ChanceConfig, summarize_chance
from emergent_builtins.metrics.compositionality.topsim import Topsim
from emergent_builtins.metrics.counting import build_lookup, combine_keys, factorize_keys, get_key_bound
from emergent_builtins.metrics.preconditions import NO_SYMBOLS
from emergent_builtins.metrics.tokens import Tokens


class SegmentationConfig(ChanceConfig):
    """The settings of the metric ``segmentation``."""

    threshold: float = Field(0.8, ge=0)
    """The increase in branching entropy, in bits, above which a boundary is placed."""


class Segmentation(Metric):
    """Segments each message, and describes the segments.

    - ``boundaries`` (>= 0): the mean number of boundaries per message.
    - ``distinct_segments`` (>= 1): the number of distinct segments.
    - ``segment_topsim``, in [-1, 1]: the default ``topsim``, with segments as symbols.

    For the chance level of the two counts, the symbols at each position are shuffled among the messages. For that of
    ``segment_topsim``, the boundaries are moved to random positions within their messages.
    """

    config: SegmentationConfig

    def of_language(self, language: Language) -> Mapping[str, Value]:
        """Return the three values, with the chance level of each that is defined."""
        tokens, threshold = Tokens.from_language(language), self.config.threshold
        if not len(tokens.symbols):
            return dict.fromkeys(["boundaries", "distinct_segments", "segment_topsim"], NO_SYMBOLS)
        is_boundary = find_boundaries(tokens, threshold)
        observed = _count_segments(tokens, is_boundary)
        observed["segment_topsim"] = _compute_segment_topsim(language, tokens, is_boundary)

        rng, null_samples = np.random.default_rng(0), []
        for _ in range(self.config.shuffles):
            shuffled = replace(tokens, symbols=_shuffle_within_groups(tokens.positions, tokens.symbols, rng))
            sample = _count_segments(shuffled, find_boundaries(shuffled, threshold))
            is_interior = tokens.offsets > 0
            is_random_boundary = np.zeros_like(is_boundary)
            is_random_boundary[is_interior] = _shuffle_within_groups(
                tokens.utterances[is_interior], is_boundary[is_interior], rng
            )
            sample["segment_topsim"] = _compute_segment_topsim(language, tokens, is_random_boundary)
            null_samples.append(sample)

        values: dict[str, Value] = {}
        for name, value in observed.items():
            values[name] = value
            if isinstance(value, float):
                values |= summarize_chance(name, [sample[name] for sample in null_samples])
        return values


def find_boundaries(tokens: Tokens, threshold: float) -> np.ndarray:
    """Return whether each token starts a segment, shape (tokens,). It is false for the first token of a turn.

    One context starts at every token, and all are extended by one symbol per iteration. A context that occurs only once
    is dropped, since all its extensions have zero entropy.

    Args:
        tokens: The messages.
        threshold: The increase in branching entropy, in bits, above which a boundary is placed.
    """
    is_boundary = np.zeros(len(tokens.symbols), bool)
    ends, context_ids = np.arange(len(is_boundary)), tokens.turn_symbols  # `ends` indexes each context's last token.
    previous_entropies = np.full(len(is_boundary), np.inf)
    while len(ends):
        context_counts = np.bincount(context_ids)
        has_next = tokens.remaining_counts[ends] > 0
        ends, context_ids, previous_entropies = ends[has_next] + 1, context_ids[has_next], previous_entropies[has_next]

        branch_ids = factorize_keys(combine_keys(context_ids, tokens.symbols[ends]))
        branch_counts, context_by_branch = np.bincount(branch_ids), build_lookup(branch_ids, context_ids)
        probabilities = branch_counts / context_counts[context_by_branch]
        entropies = np.bincount(context_by_branch, -probabilities * np.log2(probabilities))[context_ids]
        is_boundary[ends[entropies - previous_entropies > threshold + 1e-12]] = True

        is_repeated = branch_counts[branch_ids] > 1
        ends, context_ids, previous_entropies = ends[is_repeated], branch_ids[is_repeated], entropies[is_repeated]
    return is_boundary


def _encode_segments(tokens: Tokens, is_boundary: np.ndarray) -> Tokens:
    """Return the messages with one token per segment, whose symbol is the segment's ID."""
    starts = np.flatnonzero(is_boundary | (tokens.offsets == 0))
    symbols = tokens.turn_symbols.tolist()
    id_by_segment: dict[tuple[int, ...], int] = {}
    segment_ids = [
        id_by_segment.setdefault(tuple(symbols[start:end]), len(id_by_segment))
        for start, end in pairwise([*starts.tolist(), len(symbols)])
    ]
    lengths = np.bincount(tokens.utterances[starts], minlength=tokens.lengths.size)
    return Tokens(np.array(segment_ids), lengths.reshape(tokens.lengths.shape))


def _count_segments(tokens: Tokens, is_boundary: np.ndarray) -> dict[str, Value]:
    return {
        "boundaries": float(is_boundary.sum() / len(tokens.lengths)),
        "distinct_segments": float(get_key_bound(_encode_segments(tokens, is_boundary).symbols)),
    }


def _compute_segment_topsim(language: Language, tokens: Tokens, is_boundary: np.ndarray) -> Value:
    segments = _encode_segments(tokens, is_boundary)
    segment_ids, row_ends = segments.symbols.tolist(), segments.lengths.sum(1).cumsum().tolist()
    messages = [tuple(segment_ids[start:end]) for start, end in pairwise([0, *row_ends])]
    turns = None if language.turns is None else list(map(tuple, segments.lengths.tolist()))
    return Topsim(shuffles=0).of_language(replace(language, messages=messages, turns=turns))["topsim"]


def _shuffle_within_groups(groups: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return ``values``, permuted at random among the elements that have the same integer in ``groups``."""
    shuffled = np.empty_like(values)
    shuffled[groups.argsort(kind="stable")] = values[(groups + rng.random(len(groups))).argsort()]
    return shuffled
