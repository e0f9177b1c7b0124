"""`induce_morphemes`: selects a language's rows, aligns them, and converts the alignment to a dictionary."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, entr

from emergent.analysis.morphemes.alignment import MIN_MORPHEME_COUNT, Alignment
from emergent.analysis.morphemes.atoms import Atom, encode_atoms
from emergent.analysis.morphemes.candidates import compute_value_associations
from emergent.analysis.morphemes.dictionary import Dictionary, Morpheme
from emergent.analysis.morphemes.positions import PositionalModel, fit_positional_model
from emergent.analysis.morphemes.redundancy import find_dependent_attributes, list_unpadded_messages
from emergent.analysis.morphemes.spans import MAX_UNIQUE_FORM_LENGTH, Spans, Turns
from emergent.analysis.morphemes.subsets import MAX_SUBSETS_PER_ROW, Subsets
from emergent.interfaces.records.language import Language

ROWS_PER_ATOM = 500
"""A distinct row is omitted if each of its atoms occurs in this many rows of the sample."""
MAX_SPAN_SUBSET_PAIRS = 10**8
"""Bounds the time and the memory: the sample ends when its rows have this many pairs of a span and a subset."""
MAX_SAMPLE_SPANS = 3_000_000
MIN_INDICATOR_COUNT = 3
SIZE_DECAYS = (0.6, 0.01)
"""Fixed-length languages are also aligned from the second, which starts from single atoms. Their symbols often depend
on the position, and then correlate with an atom less than pairs of symbols do with pairs of atoms."""
SIGNIFICANCE_LEVEL = 0.05
MIN_MEANING_PROBABILITY = 0.1
"""A whole message is a morpheme only for the meanings that have at least this fraction of its rows."""


class _Sample(NamedTuple):
    """Distinct rows of a language, each with its number of occurrences and its estimated relative frequency."""

    messages: list[Turns]
    atom_indices: np.ndarray
    counts: np.ndarray
    weights: np.ndarray


class _Entry(NamedTuple):
    """A morpheme as indices, with a sort key for its usual position in a message."""

    sort_key: float
    meaning: Sequence[int]
    form: Sequence[int]
    weight: float
    position: int | None = None


def induce_morphemes(language: Language) -> Dictionary:
    """Find the forms of a language, and the meaning of each.

    A form is any run of symbols, and its meaning is any set of attribute values. A meaning may have several forms, and
    a form several meanings. The forms may be in any order, with meaningless symbols between them. The result is
    deterministic. If such morphemes do not compress the language, each whole message that predicts its
    meaning is one morpheme. In messages of one length, a morpheme may be restricted to a position.

    Args:
        language: The messages and their meanings. The value "absent" means that a row lacks the attribute.

    Raises:
        DataError: The language has no meanings.
    """
    atoms, atom_indices = encode_atoms(language)
    sample = _sample_rows(language, atom_indices)
    is_constant = all(message == language.messages[0] for message in language.messages)
    entries = _induce_entries(sample, atoms) if sample.messages and not is_constant else []
    morphemes = []
    for entry in sorted(entries, key=lambda entry: (entry.sort_key, entry.meaning, -entry.weight, entry.form)):
        form = tuple(language.symbols[symbol] for symbol in entry.form)
        morphemes.append(Morpheme(form, tuple(atoms[index] for index in entry.meaning), entry.weight, entry.position))
    attributes = defaultdict(list)
    for name, value in atoms:
        attributes[name].append(value)
    return Dictionary(morphemes, dict(attributes))


def _induce_entries(sample: _Sample, atoms: Sequence[Atom]) -> list[_Entry]:
    """Return the entries of the model with the shortest description: positional, aligned or holistic."""
    sources = find_dependent_attributes(sample.atom_indices)
    model = fit_positional_model(sample.messages, sample.atom_indices, sample.counts)
    if model and model.is_exact():
        return _add_implied_atoms(_extract_positional_entries(model, sample.weights), sample.atom_indices, sources)

    spans = Spans(sample.messages)
    atom_indices = _remove_unmarked_values(spans, sample.atom_indices, atoms)
    messages, length, alignment = sample.messages, *_fit_alignment(spans, atom_indices)
    for unpadded in list_unpadded_messages(sample.messages):
        unpadded_length, unpadded_alignment = _fit_alignment(Spans(unpadded), atom_indices)
        # Removing one morpheme as if it were padding would also shorten the description, by the length of its form.
        removed_counts = {len(old[0]) - len(new[0]) for old, new in zip(messages, unpadded)}
        margin = 0 if min(removed_counts) else max(removed_counts) + 0.5
        if unpadded_length + margin < length:
            messages, length, alignment = unpadded, unpadded_length, unpadded_alignment
    independent_atoms = np.where(np.isin(range(atom_indices.shape[1]), list(sources)), -1, atom_indices)
    if sources and (independent_atoms >= 0).any(1).all():
        reduced_length, reduced_alignment = _fit_alignment(alignment.spans, independent_atoms)
        if reduced_length < length + 0.5:
            length, alignment = reduced_length, reduced_alignment

    if model and model.compute_description_length() < min(length, alignment.spans.symbol_count):
        entries = _extract_positional_entries(model, sample.weights)
    elif length < alignment.spans.symbol_count:
        entries = _extract_entries(alignment, sample.weights) + _list_padding_entries(sample, messages)
    else:
        return _list_holistic_entries(sample._replace(atom_indices=atom_indices))
    return _add_implied_atoms(entries, atom_indices, sources)


def _fit_alignment(spans: Spans, atom_indices: np.ndarray) -> tuple[float, Alignment]:
    """Return the shortest description length among the initializations, and its alignment."""
    subsets = Subsets(atom_indices)
    has_fixed_length = np.ptp(np.bincount(spans.rows[: spans.symbol_count])) == 0
    results = []
    for decay in SIZE_DECAYS[: 1 + int(has_fixed_length)]:
        alignment = Alignment(spans, subsets, decay)
        alignment.fit()
        results.append((_compute_description_length(alignment), alignment))
    return min(results, key=lambda result: result[0])


def _extract_positional_entries(model: PositionalModel, row_weights: np.ndarray) -> list[_Entry]:
    """Return the entries of all fields. They have no position if no two fields share a form or an attribute."""
    entries = [
        _Entry(field.start, meaning, form, weight, field.start + 1)
        for field in model.fields
        for meaning, form, weight in model.count_forms(field, row_weights)
    ]
    attributes = [attribute for field in model.fields for attribute in field.attributes]
    positions_by_form = defaultdict(set)
    for entry in entries:
        positions_by_form[tuple(entry.form)].add(entry.position)
    needs_positions = (
        len(set(attributes)) < len(attributes)
        or any(len(positions) > 1 for positions in positions_by_form.values())
        or not all(entry.meaning for entry in entries)
    )
    return entries if needs_positions else [entry._replace(position=None) for entry in entries]


def _list_padding_entries(sample: _Sample, unpadded_messages: Sequence[Turns]) -> list[_Entry]:
    """Return an entry without a meaning for each position that ``unpadded_messages`` omit from ``sample``."""
    weights: dict[tuple[int, int], float] = defaultdict(float)
    for (message, *_), (unpadded, *_), weight in zip(sample.messages, unpadded_messages, sample.weights.tolist()):
        for index in range(len(unpadded), len(message)):
            weights[index, message[index]] += weight
    return [_Entry(index + 1, [], [symbol], min(weight, 1), index + 1) for (index, symbol), weight in weights.items()]


def _add_implied_atoms(
    entries: list[_Entry], atom_indices: np.ndarray, sources: Mapping[int, int | None]
) -> list[_Entry]:
    """Add the value of each dependent attribute that has no entry to the entries of its source in ``sources``."""
    expressed_atoms = {atom for entry in entries for atom in entry.meaning}
    implied_atoms: dict[int, set[int]] = defaultdict(set)
    for attribute, source in sources.items():
        if source is not None and expressed_atoms.isdisjoint(atom_indices[:, attribute].tolist()):
            for source_atom, atom in atom_indices[:, [source, attribute]].tolist():
                implied_atoms[source_atom] |= {atom} - {-1}
    return [
        entry._replace(meaning=sorted(set(entry.meaning).union(*(implied_atoms[atom] for atom in entry.meaning))))
        for entry in entries
    ]


def _list_holistic_entries(sample: _Sample) -> list[_Entry]:
    """Return an entry for each pair of a whole message and a whole meaning, if the message predicts the meaning.

    That requires the message to be the meaning's only one, or a binomial test with Bonferroni's correction.
    """
    counts: Counter[tuple[tuple[int, ...], tuple[int, ...]]] = Counter()
    form_counts: Counter[tuple[int, ...]] = Counter()
    meaning_counts: Counter[tuple[int, ...]] = Counter()
    for turns, indices, count in zip(sample.messages, sample.atom_indices.tolist(), sample.counts.tolist()):
        form, meaning = tuple(chain(*turns)), tuple(index for index in indices if index >= 0)
        counts[form, meaning] += count
        form_counts[form] += count
        meaning_counts[meaning] += count
    row_count, total_weight = counts.total(), float(sample.weights.sum())
    entries = []
    for (form, meaning), count in counts.items():
        p_value = bdtrc(count - 1, meaning_counts[meaning], form_counts[form] / row_count)
        is_significant = count > 1 and p_value * len(counts) < SIGNIFICANCE_LEVEL
        is_associated = is_significant or count == meaning_counts[meaning]
        if meaning and is_associated and count >= MIN_MEANING_PROBABILITY * form_counts[form]:
            entries.append(_Entry(0, list(meaning), list(form), total_weight * count / row_count))
    return entries


def _sample_rows(language: Language, atom_indices: np.ndarray) -> _Sample:
    """Return a random sample of the distinct rows.

    A repeated row is no further evidence on how it is segmented. Rows without symbols or without atoms are omitted.
    """
    meaning_bytes = np.ascontiguousarray(atom_indices).view(f"V{atom_indices[0].nbytes}").ravel().tolist()
    all_messages = language.messages if language.turns is None else list(map(tuple, language.by_turn()))
    rows, counts = zip(*sorted(Counter(zip(meaning_bytes, all_messages)).items()))
    meaning_bytes, distinct_messages = zip(*rows)
    meanings = np.frombuffer(b"".join(meaning_bytes), atom_indices.dtype).reshape(len(rows), -1)
    messages = [(message,) for message in distinct_messages] if language.turns is None else distinct_messages
    lengths = np.array([sum(map(len, turns)) for turns in messages])
    atom_counts = (meanings >= 0).sum(1)

    # Each row's first occurrence in a shuffled corpus, so that frequent rows are more likely to be sampled.
    order = np.argsort(np.random.default_rng(0).exponential(size=len(rows)) / counts)
    is_usable = (lengths > 0) & (atom_counts > 0)
    order = order[is_usable[order]]
    order = order[_has_rare_atom(meanings[order])]
    span_counts = lengths * np.minimum((lengths + 1) // 2, MAX_UNIQUE_FORM_LENGTH)
    subset_counts = np.maximum(np.minimum(2.0 ** atom_counts.clip(max=30), MAX_SUBSETS_PER_ROW), atom_counts)
    costs = np.maximum(span_counts * subset_counts / MAX_SPAN_SUBSET_PAIRS, span_counts / MAX_SAMPLE_SPANS)[order]
    sample = np.sort(order[costs.cumsum() - costs < 1])
    frequencies = np.array(counts) / len(all_messages)
    weights = frequencies[sample] * frequencies[is_usable].sum() / frequencies[sample].sum()
    return _Sample([messages[row] for row in sample], meanings[sample], np.array(counts)[sample], weights)


def _has_rare_atom(meanings: np.ndarray) -> np.ndarray:
    """Return whether each row is among the first `ROWS_PER_ATOM` of one of its atoms, shape (rows,)."""
    has_rare_atom = np.zeros(len(meanings), bool)
    for column in meanings.T:
        order = np.argsort(column, kind="stable")
        ranks = np.arange(len(order)) - np.searchsorted(column[order], column[order])
        has_rare_atom[order] |= (ranks < ROWS_PER_ATOM) & (column[order] >= 0)
    return has_rare_atom


def _remove_unmarked_values(spans: Spans, atom_indices: np.ndarray, atoms: Sequence[Atom]) -> np.ndarray:
    """Make one value of a group of indicator attributes absent, if forms predict it much less well than the other.

    A group is the attributes that have the same two values, such as 0 and 1. Where only the 1s are named, the 0s would
    otherwise be attached to the forms of other attributes.
    """
    columns_by_values = defaultdict(list)
    for index, column in enumerate(atom_indices.T):
        if len(used_atoms := np.unique(column)) == 2 and used_atoms[0] >= 0:
            columns_by_values[tuple(atoms[atom][1] for atom in used_atoms)].append(index)
    atom_indices = atom_indices.copy()
    for indices in columns_by_values.values():
        if len(indices) >= MIN_INDICATOR_COUNT:
            columns = atom_indices[:, indices]
            is_second_value = columns > columns.min(0)
            first_association, second_association = compute_value_associations(spans, is_second_value).sum(1)
            if 2 * min(first_association, second_association) < max(first_association, second_association):
                is_marked = is_second_value == (second_association > first_association)
                atom_indices[:, indices] = np.where(is_marked, columns, -1)
    return atom_indices


def _compute_description_length(alignment: Alignment) -> float:
    """Return the number of symbols that would encode the morphemes, the choices among synonyms, and the rest."""
    counts = alignment.count_pairs()
    pair_edges = np.unique(alignment.edge_pairs, return_index=True)[1][counts > MIN_MORPHEME_COUNT]
    counts, lengths = counts[counts > MIN_MORPHEME_COUNT], alignment.edge_lengths[pair_edges]
    meanings = alignment.subsets.meanings[alignment.edge_subsets[pair_edges]]
    noise_count = max(alignment.spans.symbol_count - counts @ lengths, 0)
    choice_nats = entr(counts).sum() - entr(np.bincount(meanings, counts)).sum()
    noise_position_nats = entr(noise_count) + entr(counts.sum()) - entr(noise_count + counts.sum())
    nats_per_symbol = math.log(max(alignment.vocabulary_size, 2))
    return lengths.sum() + noise_count + (choice_nats + noise_position_nats) / nats_per_symbol


def _extract_entries(alignment: Alignment, row_weights: np.ndarray) -> list[_Entry]:
    """Return the pairs that are used. A single atom has the mean position of its whole attribute."""
    spans, subsets, posteriors = alignment.spans, alignment.subsets, alignment.edge_posteriors
    edge_weights = posteriors * row_weights[spans.rows[alignment.edge_spans]]
    # A row counts fully if it more probably uses a pair than not. A pair without such a row keeps its expected weight.
    row_posteriors = np.bincount(alignment.edge_groups, posteriors)[alignment.edge_groups]
    weights = np.bincount(alignment.edge_pairs, edge_weights * (row_posteriors > 0.5) / row_posteriors.clip(min=0.5))
    weights = np.where(weights > 0, weights, np.bincount(alignment.edge_pairs, edge_weights))
    attributes = subsets.attributes[alignment.edge_subsets]
    groups = np.where(attributes < subsets.attribute_count, attributes, attributes + alignment.edge_pairs)
    position_sums = np.bincount(groups, posteriors * spans.positions[alignment.edge_spans])
    positions = position_sums / np.bincount(groups, posteriors).clip(min=1e-30)
    pair_edges = np.unique(alignment.edge_pairs, return_index=True)[1][alignment.count_pairs() > MIN_MORPHEME_COUNT]
    entries = []
    for edge in pair_edges:
        meaning, form = subsets.get_atoms(alignment.edge_subsets[edge]), spans.get_symbols(alignment.edge_spans[edge])
        entries.append(
            _Entry(positions[groups[edge]], meaning, form, min(float(weights[alignment.edge_pairs[edge]]), 1))
        )
    return entries
