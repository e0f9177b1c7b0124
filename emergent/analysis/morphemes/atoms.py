"""Converts the meanings of a language to atoms. An atom is an attribute with one of its values."""

import numpy as np

from emergent.base.errors import DataError
from emergent.interfaces.records.language import Language
from emergent.readers.tables.vectors import ABSENT

Atom = tuple[str, str]
"""The name of an attribute, and the name of one of its values."""
QUANTILE_COUNT = 4
"""The number of intervals into which a continuous attribute is divided."""


def encode_atoms(language: Language) -> tuple[list[Atom], np.ndarray]:
    """Return all atoms, and each row's indices into them, shape (rows, attributes).

    The value "absent" has the index -1. A continuous attribute has an atom per quartile, such as "0.5..2.25".

    Raises:
        DataError: The language has no meanings.
    """
    if language.meanings is None:
        raise DataError(
            "morphemes require meanings with attributes, but the language has none; select them with --meaning, "
            "or divide the messages alone with --metric segmentation"
        )
    columns = language.meanings.T
    attributes = language.attributes or {
        str(number): list(map(str, range(column.max() + 1))) for number, column in enumerate(columns, 1)
    }
    atoms: list[Atom] = []
    index_columns = []
    for (name, values), column in zip(attributes.items(), columns):
        if language.scales.get(name) == "real":
            values, column = _divide_into_quantiles(np.array(values, float)[column])
        is_absent = np.array([value == ABSENT for value in values])
        index_columns.append(np.where(is_absent[column], -1, len(atoms) + column))
        atoms += [(name, value) for value in values]
    return atoms, np.stack(index_columns, 1)


def _divide_into_quantiles(numbers: np.ndarray) -> tuple[list[str], np.ndarray]:
    thresholds = np.quantile(numbers, np.arange(1, QUANTILE_COUNT) / QUANTILE_COUNT)
    bins, indices = np.unique(np.searchsorted(thresholds, numbers), return_inverse=True)
    groups = [numbers[indices == index] for index in range(len(bins))]
    return [f"{group.min():.12g}..{group.max():.12g}" for group in groups], indices
