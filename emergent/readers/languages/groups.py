"""Splits a language into groups of rows, such as the generations of a transmission chain."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emergent.base.errors import DataError, ResourceLimitError
from emergent.base.natural_order import sort_naturally
from emergent.interfaces.records.language import Language
from emergent.readers.numbers import are_numbers
from emergent.readers.tables.columns import Columns

MAX_GROUPS = 10_000


def group_rows(columns: Columns, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the row indices of each combination of values in the columns ``names``.

    A group's key is its values joined by ", ". The result is empty if ``names`` is.

    Raises:
        DataError: Two groups have the same key.
        ResourceLimitError: There are more than `MAX_GROUPS` groups.
    """
    if not names:
        return {}
    column_values, column_indices = zip(*(_get_ordered_values(columns, name) for name in names))
    combinations, group_indices = np.unique(np.stack(column_indices, 1), axis=0, return_inverse=True)
    by = ", ".join(names)
    if len(combinations) > MAX_GROUPS:
        raise ResourceLimitError(
            f"grouping by '{by}' gives {len(combinations):,} groups, but the limit is {MAX_GROUPS:,}; "
            "group by a column with fewer values"
        )
    keys = [", ".join(values[index] for values, index in zip(column_values, row)) for row in combinations]
    if len(set(keys)) < len(keys):
        duplicate = next(key for key in keys if keys.count(key) > 1)
        raise DataError(f"grouping by '{by}' gives two groups the name '{duplicate}'; remove the commas in the values")
    group_ends = np.bincount(group_indices.ravel()).cumsum()
    return dict(zip(keys, np.split(np.argsort(group_indices.ravel(), kind="stable"), group_ends[:-1])))


def _get_ordered_values(columns: Columns, name: str) -> tuple[Sequence[str], np.ndarray]:
    """Return `Columns.values`, with values that were sorted as text in natural order: "gen2" precedes "gen10"."""
    values, indices = columns.values(name)
    if list(values) != sorted(values) or are_numbers(values):
        return values, indices
    ranks = {value: rank for rank, value in enumerate(sort_naturally(values))}
    return list(ranks), np.array([ranks[value] for value in values])[indices]


def replace_vocabulary(language: Language, symbols: Sequence[str]) -> Language:
    """Return ``language`` re-indexed to the vocabulary ``symbols``, which must contain every symbol in use."""
    index_by_name = {name: index for index, name in enumerate(symbols)}
    messages = [tuple(index_by_name[language.symbols[symbol]] for symbol in message) for message in language.messages]
    return replace(language, messages=messages, symbols=symbols)


def select_rows(language: Language, rows: np.ndarray) -> Language:
    """Return the language of the row indices ``rows``, with only the symbols and attribute values that they use.

    The result equals what a file of only these rows would give.
    """
    attributes, columns = {}, []
    if language.meanings is not None:
        for (name, values), column in zip(language.attributes.items(), language.meanings[rows].T):
            # An ordered attribute keeps its unused values, since they affect the distances between the others.
            is_ordered = language.scales.get(name) == "ordered"
            kept_indices = np.arange(len(values)) if is_ordered else np.unique(column)
            attributes[name] = [values[index] for index in kept_indices.tolist()]
            columns.append(np.searchsorted(kept_indices, column))
    subset = replace(
        language,
        messages=[language.messages[row] for row in rows],
        meanings=np.array(columns).T if columns else None,
        attributes=attributes,
        turns=None if language.turns is None else [language.turns[row] for row in rows],
        frequencies=None if language.frequencies is None else language.frequencies[rows],
        features=None if language.features is None else language.features[rows],
    )
    return replace_vocabulary(subset, [language.symbols[symbol] for symbol in sorted(set().union(*subset.messages))])
