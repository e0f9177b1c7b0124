"""Detects columns that are row identifiers or counters, and so must not be taken for attributes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from emergent.readers.numbers import is_integer
from emergent.readers.tables.cells import to_text

ID_COLUMN_NAME = re.compile(r"(.*[ ._-])?(id|idx|index|item|row|trial|no\.?|nr|#)", re.IGNORECASE)


def is_id_column(name: str, cells: Any, groups: Sequence[np.ndarray]) -> bool:
    """Return whether a column seems to identify the rows of the table, or the rows within each group.

    Args:
        name: The column's name.
        cells: One value per row.
        groups: The row indices of each group. It is empty if the rows are not grouped.
    """
    if len(cells) < 3 or not isinstance(cells[0], str | int | float | np.number):
        return False
    is_unnamed = bool(re.fullmatch(r"column \d+|Unnamed: [\d.]+", name))
    if not is_integer(to_text(cells[0])):
        return is_unnamed and len(set(cells)) == len(cells)  # R writes row names in an unnamed column.
    try:
        values = np.array(cells, float)
    except ValueError, TypeError:
        return False
    if (values % 1).any():
        return False
    if is_unnamed:
        return True
    if ID_COLUMN_NAME.fullmatch(name):
        is_unique_per_group = all(_are_distinct(values[rows]) for rows in groups or [np.arange(len(cells))])
        return is_unique_per_group or _is_mostly_increasing(values)
    return _are_consecutive(values) or (len(groups) > 0 and all(_are_consecutive(values[rows]) for rows in groups))


def _are_distinct(values: np.ndarray) -> bool:
    return len(np.unique(values)) == len(values)


def _are_consecutive(values: np.ndarray) -> bool:
    """Return whether ``values`` is a permutation of a range from 0 or 1. Up to three could be an attribute's."""
    return len(values) > 3 and values.min() in (0, 1) and bool((np.diff(np.sort(values)) == 1).all())


def _is_mostly_increasing(values: np.ndarray) -> bool:
    """Return whether ``values`` increase, allowing for restarts where several tables were concatenated."""
    return bool((np.diff(values) > 0).mean() > 0.8)
