"""Glosses the messages of a language with a dictionary, and measures how much of them it explains."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import NamedTuple

import numpy as np

from emergent.analysis.morphemes.atoms import Atom, encode_atoms
from emergent.analysis.morphemes.dictionary import Dictionary, Morpheme, Segment
from emergent.interfaces.records.language import Language

MAX_GLOSSED_ROWS, MAX_GLOSSED_SYMBOLS = 2000, 50_000
"""A larger language is glossed on a random sample."""


class Gloss(NamedTuple):
    """One distinct row of a language, with its parse."""

    meaning: tuple[Atom, ...]
    """The row's atoms."""
    segments: list[Segment]
    """The parts of its message."""
    row_count: int
    """The number of glossed rows that are equal to it."""
    interpretation: tuple[Atom, ...]
    """The atoms that `Dictionary.interpret_message` returns for the message alone."""


def gloss_language(language: Language, dictionary: Dictionary) -> list[Gloss]:
    """Parse the distinct rows of ``language``, or of a fixed random sample of a large one, given their meanings.

    Raises:
        DataError: The language has no meanings.
    """
    atoms, atom_indices = encode_atoms(language)
    rows = np.random.default_rng(0).permutation(len(atom_indices))[:MAX_GLOSSED_ROWS]
    lengths = np.array([len(language.messages[row]) for row in rows.tolist()])
    rows = np.sort(rows[lengths.cumsum() - lengths < MAX_GLOSSED_SYMBOLS])
    counts = Counter((tuple(atom_indices[row].tolist()), language.messages[row]) for row in rows.tolist())
    glosses = []
    interpretations: dict[tuple[int, ...], tuple[Atom, ...]] = {}
    for (indices, message), count in counts.items():
        meaning = tuple(atoms[index] for index in indices if index >= 0)
        symbols = [language.symbols[symbol] for symbol in message]
        if message not in interpretations:
            interpretations[message] = tuple(dictionary.interpret_message(symbols).items())
        glosses.append(Gloss(meaning, dictionary.parse_message(symbols, meaning), count, interpretations[message]))
    return glosses


def measure_coverage(glosses: list[Gloss]) -> dict[str, float]:
    """Return fractions in [0, 1] of what ``glosses`` explain beyond chance. Each is 0 if there is nothing to explain.

    An atom counts by its informedness: the true positive rate of the interpretations, minus their false positive rate.
    A morpheme's symbols count by the mean informedness of its atoms.

    Returns:
        ``explained_symbols``, of the symbols that are in a morpheme; ``explained_values``, of the attribute values;
        and ``reused_symbols``, of the symbols in a morpheme that several meanings use.
    """
    informedness = _compute_informedness(glosses)
    meanings_by_morpheme: dict[Morpheme, set[tuple[Atom, ...]]] = defaultdict(set)
    explained_counts: dict[Morpheme, float] = defaultdict(float)
    for gloss in glosses:
        for form, morpheme in gloss.segments:
            if morpheme and (scores := [informedness[atom] for atom in morpheme.meaning if atom in informedness]):
                meanings_by_morpheme[morpheme].add(gloss.meaning)
                explained_counts[morpheme] += len(form) * gloss.row_count * fmean(scores)
    reused_count = sum(count for morpheme, count in explained_counts.items() if len(meanings_by_morpheme[morpheme]) > 1)
    symbol_count = sum(len(form) * gloss.row_count for gloss in glosses for form, _ in gloss.segments) or 1
    values = [(atom, gloss.row_count) for gloss in glosses for atom in gloss.meaning if atom in informedness]
    value_count = sum(row_count for _, row_count in values) or 1
    return {
        "explained_symbols": max(sum(explained_counts.values()), 0) / symbol_count,
        "explained_values": max(sum(informedness[atom] * row_count for atom, row_count in values), 0) / value_count,
        "reused_symbols": max(reused_count, 0) / symbol_count,
    }


def _compute_informedness(glosses: list[Gloss]) -> dict[Atom, float]:
    """Return Youden's J statistic of each atom that some rows have and others lack."""
    positives: Counter[Atom] = Counter()
    true_positives: Counter[Atom] = Counter()
    false_positives: Counter[Atom] = Counter()
    for gloss in glosses:
        positives.update(dict.fromkeys(gloss.meaning, gloss.row_count))
        for atom in gloss.interpretation:
            (true_positives if atom in gloss.meaning else false_positives)[atom] += gloss.row_count
    row_count = sum(gloss.row_count for gloss in glosses)
    return {
        atom: true_positives[atom] / count - false_positives[atom] / (row_count - count)
        for atom, count in positives.items()
        if count < row_count
    }
