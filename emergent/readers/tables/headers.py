"""Detects the delimiter and the header line of a delimited text file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from statistics import multimode

from emergent.base.errors import DataError
from emergent.readers.numbers import is_number

DELIMITERS = "\t;,|"
"""In order of precedence: cells contain a tab least often."""
SAMPLE_LINE_COUNT = 100
"""The number of leading lines that the detection inspects."""
DECIMAL_COMMA = re.compile(r"\d,\d")
COMMENT = re.compile(r"#(\s|$)|sep=")


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the cells of one CSV line, without surrounding whitespace."""
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _measure_widths(lines: Sequence[str], delimiter: str) -> list[int]:
    """Return the cell count of each sampled line, without trailing empty cells."""
    rows = (split_line(line, delimiter) for line in lines[:SAMPLE_LINE_COUNT])
    return [max((index + 1 for index, cell in enumerate(row) if cell), default=0) for row in rows]


def find_line_with_cell(lines: Sequence[str], name: str, delimiter: str | None) -> tuple[int, str] | None:
    """Return the index and the delimiter of the first line that has a cell equal to ``name``, ignoring case."""
    for index, line in enumerate(lines[:SAMPLE_LINE_COUNT]):
        if name.casefold() not in line.casefold():
            continue
        for candidate in delimiter or sorted(DELIMITERS, key=lambda character: character != ","):
            if name.casefold() in map(str.casefold, split_line(line, candidate)):
                return index, candidate
    return None


def find_table_start(lines: Sequence[str], delimiter: str | None, as_written: bool = False) -> tuple[int, str]:
    """Return the index of the first line that has the table's full width, and the delimiter.

    Args:
        lines: The lines of the file.
        delimiter: The delimiter, or ``None`` to detect it.
        as_written: Do not skip comments, and never detect a space as the delimiter.

    Raises:
        DataError: The sampled lines are empty.
    """
    lines = lines[:SAMPLE_LINE_COUNT] if as_written else _mask_leading_comments(lines)
    if not any(_measure_widths(lines, delimiter or ",")):
        raise DataError("the file is empty; add at least one row")
    delimiter = delimiter or _detect_delimiter(lines)
    if not delimiter and not as_written and (location := _find_space_delimited_start(lines)):
        return location
    delimiter = delimiter or ","
    widths = _measure_widths(lines, delimiter)
    table_width = get_table_width(widths)
    full_lines = (
        index for index, width in enumerate(widths) if width >= table_width and not lines[index].startswith("sep=")
    )
    return next(full_lines, 0), delimiter


def get_table_width(widths: Sequence[int]) -> int:
    """Return the most common non-zero width, which a title or a malformed row does not change."""
    return max(multimode(filter(None, widths)), default=0)


def _detect_delimiter(lines: Sequence[str]) -> str | None:
    """Return the first of `DELIMITERS` that splits the table, or ``None`` for a table of one column.

    A character is skipped if it occurs only below the header of a table with another delimiter, so inside its cells.
    The choice does not depend on whether the rows have equal widths, so a malformed row cannot change it.
    """
    lines = [line for line in lines if line.strip()]
    splits_line = {
        delimiter: [len(split_line(line, delimiter)) > 1 for line in lines]
        for delimiter in DELIMITERS
        if get_table_width([len(split_line(line, delimiter)) for line in lines]) > 1
    }
    for delimiter, is_split in splits_line.items():
        first_index = is_split.index(True)
        is_below_header = first_index > 0 and not DECIMAL_COMMA.search(lines[first_index - 1])
        if not is_below_header or not any(all(other[first_index - 1 :]) for other in splits_line.values()):
            return delimiter
    return None


def find_first_row(lines: Sequence[str]) -> int:
    """Return the index of the first line that is neither blank nor a comment, or ``len(lines)`` if there is none."""
    return next((index for index, line in enumerate(lines) if line.strip() and not COMMENT.match(line)), len(lines))


def _mask_leading_comments(lines: Sequence[str]) -> list[str]:
    """Blank out leading comments. A single comment line is kept, since `numpy.savetxt` writes the header as one."""
    start = find_first_row(lines)
    if start == 1:
        return list(lines[:SAMPLE_LINE_COUNT])
    return [""] * start + list(lines[start:SAMPLE_LINE_COUNT])


def _find_space_delimited_start(lines: Sequence[str]) -> tuple[int, str] | None:
    widths = _measure_widths(lines, " ")
    table_width = next(filter(None, reversed(widths)))
    last_irregular = max((index for index, width in enumerate(widths) if width not in (0, table_width)), default=-1)
    start = widths.index(table_width, last_irregular + 1)
    has_single_column_header = start > 0 and widths[start - 1] == 1
    row_count, preamble_line_count = widths[start:].count(table_width), sum(map(bool, widths[:start]))
    if table_width < 2 or has_single_column_header or row_count < 2 * preamble_line_count:
        return None
    return start, " "


def has_title_line(lines: Sequence[str], delimiter: str) -> bool:
    """Return whether the first line is a title that contains the delimiter, such as "Animals, version 2".

    There are three indicators: only the first line has a space after the delimiter, one of its cells has several
    words, and the second line looks like a header. All three identify a title.

    Raises:
        DataError: Exactly two indicators hold, so the header is ambiguous. The error's key is ``header``.
    """
    non_empty_lines = [line for line in lines[:SAMPLE_LINE_COUNT] if any(split_line(line, delimiter))]
    if len(non_empty_lines) < 4:
        return False
    first, second, *rest = (split_line(line, delimiter) for line in non_empty_lines)
    columns = [(name, Counter(cells)) for name, *cells in zip(second, *rest) if name]
    if any(is_number(name) or name in counts for name, counts in columns):
        return False
    is_prose = f"{delimiter} " in non_empty_lines[0] and f"{delimiter} " not in non_empty_lines[1]
    if is_prose and len(first) > max(map(len, [second, *rest])):
        return True
    has_phrase = any(" " in cell for cell in first)
    is_second_line_header = all(min(counts.values()) > 1 or all(map(is_number, counts)) for _, counts in columns)
    indicator_count = sum([is_prose, has_phrase, is_second_line_header])
    if indicator_count == 2:
        raise DataError(
            f"the header could be {non_empty_lines[0].strip()!r:.60} or the next line; if that is a title, remove it",
            "header",
        )
    return indicator_count == 3


def validate_header(lines: Sequence[str], delimiter: str) -> None:
    """Raise `DataError`, with the key ``header``, if the first line seems to contain values and not column names.

    A name is taken for a value if it recurs in its column, or if both it and the cell below it are numbers.
    """
    names, *rows = (split_line(line, delimiter) for line in lines[:SAMPLE_LINE_COUNT])
    rows = [row for row in rows if any(row) and row != names]
    for name, *cells in zip(names, *rows):
        if name and cells and (name in cells or all(map(is_number, f"{name} {cells[0]}".split()))):
            raise DataError(
                f"the table seems to have no header: '{name:.40}' in its first line looks like a value; "
                "add a line of column names",
                "header",
            )
