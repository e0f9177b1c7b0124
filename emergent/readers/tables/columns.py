"""The columns of a table, and their conversion to attributes and frequencies."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from emergent.base.errors import DataError, UnknownNameError, UserError
from emergent.interfaces.records.language import Scale
from emergent.readers import numbers
from emergent.readers.table_format import TableFormat, format_option
from emergent.readers.tables.cells import (
    MISSING_NUMBER_MARKERS,
    MISSING_VALUE_MARKERS,
    CategoricalCells,
    is_missing,
    to_text,
)
from emergent.readers.tables.id_columns import is_id_column
from emergent.readers.tables.vectors import ABSENT, expand_column

Attributes = dict[str, list[str]]
"""The sorted value names of each attribute."""


class Columns:
    """The columns of a table, looked up by case-insensitive name.

    Args:
        cells: The cells of each column, by column name. A cell is text, a number, or a list of those.
        table_format: Its ``decimal`` and ``blank`` determine how text cells are read as values.

    Attributes:
        cells: The same mapping, with each name converted to text.

    Raises:
        DataError: Two columns have the same name, or the columns differ in length.
    """

    def __init__(self, cells: Mapping[Any, Any], table_format: TableFormat | None = None) -> None:
        self.table_format = table_format or TableFormat()
        self.cells = {to_text(name): column for name, column in cells.items()}
        self._names_by_casefold = {name.casefold(): name for name in self.cells}
        if len(self._names_by_casefold) < len(cells):
            [(duplicate, _)] = Counter(to_text(name).casefold() for name in cells).most_common(1)
            raise DataError(f"two columns have the same name, '{self._names_by_casefold[duplicate]}'; rename one")
        if len({len(column) for column in self.cells.values()}) > 1:
            lengths = ", ".join(f"{name} has {len(column)}" for name, column in self.cells.items())
            raise DataError(f"all columns must have the same number of rows, but {lengths}; add or remove rows")

    def __contains__(self, name: str) -> bool:
        return to_text(name).casefold() in self._names_by_casefold

    def find(self, name: str) -> str:
        """Return the column name that matches ``name``, in the table's own letter case.

        Raises:
            UnknownNameError: The table has no such column.
        """
        if name not in self:
            raise UnknownNameError(f"the table has no column '{name}'; its columns are {', '.join(self.cells):.300}")
        return self._names_by_casefold[to_text(name).casefold()]

    def others(self, names: Iterable[str]) -> list[str]:
        """Return the names of all columns except ``names``, in table order."""
        excluded = set(map(self.find, names))
        return [name for name in self.cells if name not in excluded]

    def values(self, name: str) -> tuple[list[str], np.ndarray]:
        """Return the sorted distinct values of column ``name``, and each row's index into them, shape (rows,).

        Raises:
            DataError: A value is missing or ambiguous.
        """
        cells = self.cells[self.find(name)]
        values, indices = _encode_column(name, cells, self.table_format)
        if numbers.are_numbers(values):
            with add_column_context(name):
                numbers.reject_version_numbers({cell for cell in cells if isinstance(cell, str)})
        return values, indices

    def attributes(self, names: Iterable[str], as_written: bool = False) -> tuple[Attributes, np.ndarray]:
        """Encode the columns ``names`` as attributes. A column of lists expands to several attributes.

        Args:
            names: The columns to encode.
            as_written: Compare cells as plain text. By default, equal numbers such as 1 and 1.0 are one value, and
                near-duplicates such as "Red" and "red." are an error.

        Returns:
            The sorted values of each attribute, and each row's indices into them, shape (rows, attributes).

        Raises:
            DataError: A value is missing or ambiguous.
        """
        attributes, indices, _ = self.scaled_attributes(names, as_written)
        return attributes, indices

    def scaled_attributes(
        self, names: Iterable[str], as_written: bool = False
    ) -> tuple[Attributes, np.ndarray, dict[str, Scale]]:
        """Return the two results of `attributes`, and the scale of each attribute for which one can be inferred."""
        attributes, index_columns = {}, []
        scales: dict[str, Scale] = {}
        for name in dict.fromkeys(map(self.find, names)):
            decimal, column = self.table_format.decimal, self._fill_blank_cells(self.cells[name], as_written)
            for attribute, cells in expand_column(name, column, not as_written, decimal).items():
                if attribute in attributes:
                    raise DataError(f"two attributes have the same name, '{attribute}'; rename one")
                attributes[attribute], indices = _encode_column(
                    attribute, cells, self.table_format, as_written, accepts_blank=True
                )
                index_columns.append(indices)
                if isinstance(cells, CategoricalCells):
                    scales[attribute] = cells.scale
                elif not as_written and _is_continuous(attributes[attribute], len(indices)):
                    scales[attribute] = "real"
        return attributes, np.array(index_columns, np.int64).T, scales

    def _fill_blank_cells(self, cells: Any, as_written: bool) -> Any:
        """Replace empty cells by ``table_format.blank``, or by `ABSENT` in an indicator column of 1 and nothing."""
        if not isinstance(cells, list) or isinstance(cells, CategoricalCells):
            return cells
        blank = self.table_format.blank
        if blank is None and not as_written and all(isinstance(cell, str) for cell in cells):
            blank = ABSENT if set(cells) in ({"", "1"}, {"", "1.0"}) else None
        if blank is None:
            return cells
        return [blank if is_missing(cell) or (isinstance(cell, str) and not cell) else cell for cell in cells]

    def frequencies(self, name: str) -> np.ndarray:
        """Return column ``name`` as non-negative floats, shape (rows,).

        Raises:
            DataError: A cell is not an unambiguous non-negative number, or all cells are 0.
        """
        cells = self.cells[self.find(name)]
        # Scientific notation keeps a float such as 1.234 from being rejected as a possible 1234.
        texts = [f"{cell:.17e}" if isinstance(cell, float) else to_text(cell) for cell in cells]
        decimal = self.table_format.decimal if all(isinstance(cell, str) for cell in cells) else None
        with add_column_context(name):
            frequencies = np.array(numbers.parse_frequencies(texts, decimal))
        if not frequencies.any():
            raise DataError(f"every row has 0 in column '{name}'; enter a positive frequency, or remove the column")
        return frequencies

    def labels_of_rows(self, names: Sequence[str], groups: Sequence[np.ndarray] = ()) -> list[str]:
        """Return those of the columns ``names`` that seem to be row identifiers rather than attributes.

        Args:
            names: The candidate columns.
            groups: The row indices of each group, for identifiers that are unique only within a group.
        """
        if len(names) < 2:  # A single column is all that distinguishes the rows, so it must be the attribute.
            return []
        return [name for name in names if is_id_column(name, self.cells[name], groups)]


@contextmanager
def add_column_context(name: str) -> Iterator[None]:
    """Prefix the column ``name`` to the message of any `UserError` raised in the block."""
    try:
        yield
    except UserError as error:
        raise error.with_message(f"in column '{name}', {error}") from None


def _is_continuous(values: Sequence[str], row_count: int) -> bool:
    """Return whether the distinct ``values`` are numbers, not all integers, that rarely repeat."""
    rarely_repeat = len(values) > max(2, row_count / 2)
    return rarely_repeat and numbers.are_numbers(values) and not all(map(numbers.is_integer, values))


def _encode_column(
    name: str, cells: Any, table_format: TableFormat, as_written: bool = False, accepts_blank: bool = False
) -> tuple[list[str], np.ndarray]:
    """Return the sorted distinct values of a column of scalars, and each row's index into them, shape (rows,).

    With ``accepts_blank``, the error for an empty cell suggests the option ``blank``.
    """
    cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
    try:
        text_by_cell = {cell: to_text(cell) for cell in set(cells)}
    except TypeError:
        raise DataError(f"column '{name}' has a list among its values; use numbers or names, not one-hots") from None
    texts = set(text_by_cell.values())
    if missing := _find_missing_markers(texts, as_written):
        row_number = next(index for index, cell in enumerate(cells, 1) if text_by_cell[cell] in missing)
        hint = f"; for empty cells, pass {format_option('blank', ABSENT)}" if accepts_blank and "" in missing else ""
        raise DataError(
            f"row {row_number} has no value for '{name}'; enter one (a placeholder such as none is accepted), "
            f"or remove the row{hint}"
        )
    if (table_format.thousands or table_format.decimal) and not as_written and not isinstance(cells, CategoricalCells):
        with add_column_context(name):
            text_by_cell |= _convert_numeric_cells(text_by_cell, table_format.decimal)
        texts = set(text_by_cell.values())
    order = list(map(to_text, cells.order)) if isinstance(cells, CategoricalCells) else []
    spellings = {text: text for text in texts} if as_written or order else numbers.get_canonical_spellings(texts)
    values = order or numbers.sort_values(set(spellings.values()))
    if not as_written:
        _reject_near_duplicates(name, values)
    index_by_value = {value: index for index, value in enumerate(values)}
    index_by_cell = {cell: index_by_value[spellings[text]] for cell, text in text_by_cell.items()}
    return values, np.fromiter(map(index_by_cell.__getitem__, cells), np.int64, len(cells))


def _convert_numeric_cells(text_by_cell: Mapping[Any, str], decimal: str | None) -> dict[str, str]:
    """Return the new text of each string cell whose notation `numbers.convert_notation` converts.

    Raises:
        DataError: The column is numeric, and its notation is ambiguous.
    """
    strings = {cell: text for cell, text in text_by_cell.items() if isinstance(cell, str)}
    texts = set(strings.values())
    if converted := numbers.convert_notation(texts, decimal):
        return {cell: converted[text] for cell, text in strings.items()}
    if all(map(numbers.is_number, text_by_cell.values())):
        numbers.reject_ambiguous_commas(texts)
        numbers.reject_ambiguous_points(texts)
        numbers.reject_integer_pairs(texts)
    return {}


def _find_missing_markers(texts: set[str], as_written: bool) -> set[str]:
    """Return those of a column's distinct ``texts`` that denote a missing value."""
    if as_written:
        return texts & {""}
    missing = texts & {"", *MISSING_VALUE_MARKERS}
    number_markers = texts & MISSING_NUMBER_MARKERS
    if number_markers and numbers.are_numbers(texts - number_markers):
        missing |= number_markers
    return missing


def _reject_near_duplicates(name: str, values: Sequence[str]) -> None:
    """Reject values such as "Red" and "red.", which are probably typing variants. Single letters may differ in case."""
    value_by_key: dict[str, str] = {}
    for value in values:
        key = " ".join(unicodedata.normalize("NFKC", value).casefold().removesuffix(".").split())
        if len(value) > 1 and value_by_key.setdefault(key, value) != value:
            raise DataError(
                f"column '{name}' has the near-duplicate values {value_by_key[key]!r} and {value!r}; "
                "use one spelling for both, or make them clearly different"
            )
