"""Expands a column that has a whole meaning in each cell: a list, a mapping, or concatenated one-hot vectors."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from emergent.base.errors import DataError, ResourceLimitError
from emergent.readers.numbers import ZERO_PADDED, is_grouped_number, is_number
from emergent.readers.table_format import format_option
from emergent.readers.tables.cells import CategoricalCells, parse_printed_list, to_text, unwrap_item

MAX_VALUES = 10**7
SAMPLE_CELL_COUNT = 100
ABSENT = "absent"
"""The value that an all-zero one-hot vector decodes to."""
WORD_SEPARATORS = (",", ";", "|", None, "_", "/", "+", "-")
"""The arguments of `str.split` that `split_words` tries, in this order."""


def expand_column(name: str, cells: Any, parse_text: bool = True, decimal: str | None = None) -> dict[str, Any]:
    """Return the cells of each attribute in a column, by attribute name. A column of scalars is one attribute.

    Args:
        name: The column's name.
        cells: One scalar, list, array or mapping per row.
        parse_text: Also expand lists that were printed into string cells.
        decimal: The decimal separator, if it is known. A comma that is not one may separate items.

    Raises:
        DataError: The column is empty, or its rows differ in length or in keys.
        ResourceLimitError: The expanded column has more than `MAX_VALUES` values.
    """
    if len(cells) == 0:
        raise DataError(f"column '{name}' has no rows; add at least one")
    if isinstance(cells, np.ndarray) and cells.ndim > 1:
        return _expand_matrix(name, cells.reshape(len(cells), -1))
    if isinstance(cells[0], Mapping):
        return _expand_mappings(name, cells)
    if isinstance(cells[0], list | tuple) or getattr(cells[0], "ndim", 0) > 0:
        rows = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]
    else:
        rows = _parse_list_column(name, cells, decimal) if parse_text else []
        if not rows:
            return {name: cells}
    for row_number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple) or len(row) != len(rows[0]):
            raise DataError(
                f"in column '{name}', row {row_number} has {row!r:.40}, but row 1 has {rows[0]!r:.40}; "
                "give every row a list of the same length"
            )
    return _expand_matrix(name, np.array(rows, object).reshape(len(rows), -1))


def split_words(cells: Any) -> Any:
    """Return each text as a list, if all have equally many words, as in "red box" or "0_2". Otherwise return ``cells``.

    At least two positions must have a word that varies and recurs, so that names such as "item 7" are not split.
    """
    if not all(isinstance(cell, str) for cell in cells):
        return cells
    texts = set(cells)
    if any(parse_printed_list(text) is not None for text in texts) or all(map(is_grouped_number, texts)):
        return cells
    if all(is_number(item) for text in texts for item in text.replace(",", " ").split()):
        return cells  # `expand_column` parses lists of numbers.
    for separator in WORD_SEPARATORS:
        words_by_text = {text: [word.strip() for word in text.split(separator)] for text in texts}
        rows = words_by_text.values()
        is_regular = len(set(map(len, rows))) == 1 and all(map(all, rows))
        if is_regular and sum(1 < len(set(words)) < len(texts) for words in zip(*rows)) > 1:
            return [words_by_text[cell] for cell in cells]
    return cells


def _expand_mappings(name: str, rows: Sequence[Mapping[Any, Any]]) -> dict[str, Any]:
    for row_number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping) or row.keys() != rows[0].keys():
            raise DataError(
                f"in column '{name}', row {row_number} has {row!r:.40}, but row 1 has {rows[0]!r:.40}; "
                "give every row the same keys"
            )
    return {str(key): [row[key] for row in rows] for key in rows[0]}


def _expand_matrix(name: str, matrix: np.ndarray) -> dict[str, Any]:
    """Return one attribute per column of ``matrix``, shape (rows, width), or one per one-hot block."""
    decoded = _decode_one_hots(name, matrix)
    if decoded is not None:
        matrix = decoded
    if matrix.size > MAX_VALUES:
        raise ResourceLimitError(
            f"column '{name}' may have at most {MAX_VALUES:,} numbers, got {matrix.size:,}; "
            "use fewer rows, or another column as the meaning"
        )
    prefix = "s" if name.casefold() in ("meaning", "sender_input") else f"{name}."
    columns = matrix.T if decoded is None else [CategoricalCells(column.tolist(), "one-hot") for column in matrix.T]
    return {f"{prefix}{index}": column for index, column in enumerate(columns, 1)}


def _parse_list_column(name: str, cells: Sequence[Any], decimal: str | None) -> list[list[str]]:
    """Return the items of each cell if most sampled cells are printed lists, and an empty list otherwise."""
    if decimal and all(isinstance(cell, str) and is_grouped_number(cell, decimal) for cell in cells):
        return []
    sample = cells[:SAMPLE_CELL_COUNT]
    if 2 * sum(bool(_parse_list_cell(cell, decimal)) for cell in sample) <= len(sample):
        return []
    items_by_cell = {cell: _parse_list_cell(cell, decimal) for cell in cells if isinstance(cell, str)}
    if not all(items_by_cell.values()) and all(map(is_grouped_number, items_by_cell)):
        return []
    if not decimal and all(re.fullmatch(r"-?\d+,\d+( +-?\d+,\d+)+", cell) for cell in items_by_cell):
        raise DataError(
            f"in column '{name}', the commas in {cells[0]!r:.40} could separate decimals or items; "
            f"pass {format_option('decimal', ',')} or --decimal '.'",
            "decimal",
        )
    for row_number, cell in enumerate(cells, 1):
        if not isinstance(cell, str) or not items_by_cell[cell]:
            raise DataError(
                f"column '{name}' contains lists, but row {row_number} has {cell!r:.40}; "
                "make it a list, or remove the row"
            )
    unwrapped = {item: unwrap_item(item) for item in set().union(*items_by_cell.values())}
    items_by_cell = {cell: [unwrapped[item] for item in items] for cell, items in items_by_cell.items()}
    return [items_by_cell[cell] for cell in cells]


def _parse_list_cell(cell: Any, decimal: str | None) -> list[str]:
    """Return the items of a printed list, or of numbers separated by spaces or commas.

    The result is empty for a scalar. 1 000 is a scalar, and so is 1,5 unless ``decimal`` is ".".
    """
    text = cell.strip() if isinstance(cell, str) else ""
    if items := parse_printed_list(text):
        is_word_in_brackets = len(items) == 1 and not is_number(unwrap_item(items[0]))
        return [] if is_word_in_brackets else items
    items = text.replace(";", " ").split() if decimal == "," else text.replace(",", " ").split()
    is_scalar = len(items) < 2 or (not decimal and is_number(text)) or any(map(ZERO_PADDED.fullmatch, items))
    return [] if is_scalar or not all(map(is_number, items)) else items


def _decode_one_hots(name: str, matrix: np.ndarray) -> np.ndarray | None:
    """Decode concatenated one-hot vectors, or return ``None`` if ``matrix`` does not consist of them.

    Each row must have at most one 1 in each block of adjacent columns. The block boundaries are inferred from the
    rows that have the most ones.

    Returns:
        The index of the 1 within each block, or `ABSENT`, shape (rows, blocks).
    """
    row_count, width = matrix.shape
    if width < 3 or not {to_text(cell) for cell in matrix[0]} <= {"0", "1", "0.0", "1.0", "0.", "1."}:
        return None
    try:
        numeric = matrix.astype(np.float32, copy=False)
    except ValueError, TypeError:
        return None
    is_one = numeric == 1
    ones_per_row = is_one.sum(1)
    block_count = int(ones_per_row.max())
    if not 0 < 2 * block_count <= width or (numeric != is_one).any():
        return None
    row_indices, column_indices = is_one.nonzero()
    full_row_columns = column_indices[ones_per_row[row_indices] == block_count].reshape(-1, block_count)
    first_columns, last_columns = full_row_columns.min(0), full_row_columns.max(0)
    if (last_columns[:-1] >= first_columns[1:]).any():
        return None
    first_columns[0], last_columns[-1] = column_indices.min(), column_indices.max()
    block_indices = np.searchsorted(first_columns, column_indices, "right") - 1
    if ((np.diff(row_indices) == 0) & (np.diff(block_indices) == 0)).any():
        return None
    if (column_indices > last_columns[block_indices]).any():
        raise DataError(
            f"column '{name}' seems to contain concatenated one-hot vectors, some all zero, but their boundaries are "
            "ambiguous; use one column per attribute, or one per vector element"
        )
    block_width = width // block_count
    uniform_starts = np.arange(block_count) * block_width
    has_uniform_blocks = (
        width % block_count == 0
        and (first_columns >= uniform_starts).all()
        and (last_columns < uniform_starts + block_width).all()
    )
    block_starts = uniform_starts if has_uniform_blocks else first_columns
    values = np.full((row_count, block_count), ABSENT, object)
    values[row_indices, block_indices] = column_indices - block_starts[block_indices]
    return values
