"""Parses CSV and other delimited text, as spreadsheets, pandas and R write it. Every cell stays a string."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from emergent.base.atomic_io import unescape_csv_cell
from emergent.base.errors import DataError
from emergent.readers.numbers import is_integer, is_number
from emergent.readers.table_format import TableFormat, format_option
from emergent.readers.tables import headers
from emergent.readers.text import add_file_context, read_text

Cells = dict[str, list[str]]
"""The cells of each column, by column name."""
NumberedRow = tuple[int, list[str]]
"""A row's 1-based line number, and its cells."""

UNNAMED_COLUMN = re.compile(r"(Unnamed: [\d.]+)?")
"""An empty column name, or the placeholder that pandas gives it."""
SEPARATOR_CELL = re.compile(r":?-+:?")
"""A cell of the line below the header, in Markdown and in tables printed as text."""
TOTAL_LABEL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
UNIT = re.compile(r"[(\[].*[^\W\d].*[)\]]|[mck]?[mgsl]|k?Hz|dB|°[CF]?|deg(rees)?|rad|px|%|sec|min|count|years")


def read_table(
    path: str | Path, header: bool | None = None, as_written: bool = False, *, delimiter: str | None = None
) -> Cells:
    """Read a delimited text file.

    Args:
        path: The file, in UTF-8.
        header: Whether the table has a header line. If false, the columns are named "1", "2" and so on. By default
            a header is expected, and one that looks like a row of values is an error.
        as_written: Take the first full-width line as the header whatever it contains, and return only the columns
            that it names.
        delimiter: The character between cells, "tab" or "space". By default it is detected.

    Returns:
        The cells of each column as strings, by column name.

    Raises:
        DataError: The file is not a table, or is malformed or ambiguous. The message includes ``path``.
        ConfigError: ``delimiter`` is invalid.
    """
    path, delimiter = Path(path), TableFormat(delimiter).delimiter_character
    with add_file_context(path):
        return parse_table(read_text(path), header=header, as_written=as_written, delimiter=delimiter)


def parse_table(
    text: str,
    known_column: str = "",
    header: bool | None = None,
    as_written: bool = False,
    delimiter: str | None = None,
) -> Cells:
    """Parse ``text`` as `read_table` does. If a line has a cell equal to ``known_column``, that line is the header."""
    if not as_written:
        text = text.replace("\n\ufeff", "\n")  # Each of several concatenated files may begin with a byte order mark.
    lines = io.StringIO(text).readlines()
    if header is False:
        return _parse_without_header(lines, delimiter)
    is_name = known_column and not is_number(known_column)
    if is_name and (location := headers.find_line_with_cell(lines, known_column, delimiter)):
        return _parse_with_header(lines, *location, as_written)
    start, delimiter = headers.find_table_start(lines, delimiter, as_written)
    if as_written:
        return _parse_with_header(lines, start, delimiter, as_written)
    if start and _has_implicit_index(lines[start - 1], lines[start], delimiter):
        start -= 1
    elif header is None and headers.has_title_line(lines[start:], delimiter):
        start += 1 + headers.find_table_start(lines[start + 1 :], delimiter)[0]
    if header is None:
        headers.validate_header(lines[start:], delimiter)
    return _parse_with_header(lines, start, delimiter, as_written)


def _has_implicit_index(header_line: str, first_row_line: str, delimiter: str) -> bool:
    """Return whether the rows begin with an index that the header omits, as R's ``write.table`` saves them."""
    cells = headers.split_line(first_row_line, delimiter)
    return first_row_line.startswith('"1"') and len(headers.split_line(header_line, delimiter)) == len(cells) - 1


def _parse_without_header(lines: list[str], delimiter: str | None) -> Cells:
    _, delimiter = headers.find_table_start(lines, delimiter)
    rows = _parse_rows(lines, headers.find_first_row(lines), delimiter)
    sample = [row for _, row in rows[: headers.SAMPLE_LINE_COUNT]]
    cell_count = headers.get_table_width(list(map(len, sample)))
    width = max((index + 1 for row in sample for index, cell in enumerate(row[:cell_count]) if cell), default=0)
    if width > 2:
        line_number, first_row = rows[0]
        if not any(first_row[1:]):
            raise DataError(
                f"line {line_number} has only one cell, '{first_row[0]:.40}', in a table of {width} columns; "
                "if that is a title, remove it"
            )
    _reject_totals_row(rows)
    return {str(index): cells for index, cells in enumerate(_transpose_rows(rows, width, delimiter), 1)}


def _parse_with_header(lines: list[str], start: int, delimiter: str, as_written: bool) -> Cells:
    (_, header), *rows = _parse_rows(lines, start, delimiter, check_quotes=not as_written)
    rows = [(line_number, row) for line_number, row in rows if row != header]  # Concatenated files repeat the header.
    if rows and not as_written and _is_separator_row(rows[0][1], delimiter):
        del rows[0]
    names = [unescape_csv_cell(cell) for cell in header]
    if len(names) > 1 and not as_written:
        names[0] = names[0].removeprefix("# ")
    if rows and _has_implicit_index(lines[start], lines[rows[0][0] - 1], delimiter):
        names.insert(0, "")
    while names and not names[-1]:
        names.pop()
    if not as_written:
        _reject_units_row(rows)
        _reject_totals_row(rows)
    columns: Cells = {}
    seen_names = set()
    for index, (name, cells) in enumerate(zip(names, _transpose_rows(rows, len(names), delimiter)), 1):
        if as_written and name in ("", "Unnamed: 0"):
            continue
        if not as_written and UNNAMED_COLUMN.fullmatch(name):
            if not any(cells) or _is_row_index(cells):
                continue
            name = f"column {index}"
        if name.casefold() in seen_names:
            raise DataError(f"two columns have the same name, '{name}'; rename one")
        seen_names.add(name.casefold())
        columns[name] = cells
    return columns


def _is_separator_row(cells: Sequence[str], delimiter: str) -> bool:
    """Return whether ``cells`` underline the header. Outside Markdown, one or two dashes may be a value."""
    is_markdown = delimiter == "|"
    non_empty_cells = [cell for cell in cells if cell]
    return bool(non_empty_cells) and all(
        SEPARATOR_CELL.fullmatch(cell) and (is_markdown or len(cell) > 2) for cell in non_empty_cells
    )


def _reject_units_row(rows: Sequence[NumberedRow]) -> None:
    """Reject a first row that has a unit, such as cm or (Hz), in an otherwise numeric column."""
    if len(rows) < 3:
        return
    (line_number, first_row), *other_rows = rows[: headers.SAMPLE_LINE_COUNT]
    for cell, *cells_below in zip(first_row, *(row for _, row in other_rows)):
        if UNIT.fullmatch(cell) and all(map(is_number, cells_below)):
            raise DataError(
                f"line {line_number} seems to contain units, such as '{cell}'; remove it, or move it down if it is data"
            )


def _reject_totals_row(rows: Sequence[NumberedRow]) -> None:
    first_cells = [row[0] for _, row in rows]
    if first_cells and TOTAL_LABEL.fullmatch(first_cells[-1]) and first_cells.count(first_cells[-1]) == 1:
        raise DataError(
            f"line {rows[-1][0]} starts with '{first_cells[-1]}' and seems to be a row of totals; "
            "remove it, or move it up if it is data"
        )


def _is_row_index(cells: Sequence[str]) -> bool:
    """Return whether ``cells`` could be the index of a pandas or R table, possibly after sorting or filtering."""
    return len(set(cells)) == len(cells) and all(map(is_integer, cells))


def _parse_rows(lines: list[str], start: int, delimiter: str, check_quotes: bool = True) -> list[NumberedRow]:
    """Return the non-blank rows of ``lines[start:]``."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    rows, row_start = [], start
    for row in reader:
        row_end = start + reader.line_num
        if check_quotes and row_end - row_start > 1:
            _reject_stray_quote(lines[row_start:row_end], row_start + 1, delimiter)
        cells = [cell.strip() for cell in row]
        if any(cells) or lines[row_start].rstrip() == '""':  # A quoted empty cell is a row, not a blank line.
            rows.append((row_start + 1, cells))
        row_start = row_end
    return rows


def _reject_stray_quote(lines: Sequence[str], line_number: int, delimiter: str) -> None:
    """Reject a multi-line row if its quote is never closed, or if each of its ``lines`` looks like a complete row."""
    is_unclosed = sum(line.count('"') for line in lines) % 2 == 1
    delimiter_counts = {line.count(delimiter) for line in lines if line.strip()}
    are_complete_rows = len(delimiter_counts) == 1 and delimiter_counts != {0} and "[" not in lines[0]
    if is_unclosed or are_complete_rows:
        raise DataError(f'line {line_number} opens a quote (") that spans the following lines; close it, or remove it')


def _transpose_rows(rows: Sequence[NumberedRow], width: int, delimiter: str) -> list[list[str]]:
    """Return ``width`` columns, with the escaping of spreadsheet formulas removed from their cells."""
    for row_number, (line_number, row) in enumerate(rows, 1):
        if len(row) < width or any(row[width:]):
            raise DataError(
                f"row {row_number} (line {line_number}) has {len(row)} cells, but the table has {width} columns; "
                "give it one cell per column, and quote any cell that contains the delimiter. "
                f"If the delimiter is not {delimiter!r}, pass {format_option('delimiter', 'CHARACTER')}"
            )
    columns = [[row[index] for _, row in rows] for index in range(width)]
    return [[unescape_csv_cell(cell) if cell[:1] == "'" else cell for cell in cells] for cells in columns]
