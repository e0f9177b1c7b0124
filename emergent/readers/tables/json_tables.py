"""Finds the table in a JSON document, and converts its rows to columns."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from emergent.base.errors import DataError, UnknownNameError
from emergent.readers.table_format import format_option
from emergent.readers.tables.cells import to_text

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_SEARCH_DEPTH = 8


def select_document(values: list[Any], key_path: str) -> Any:
    """Return the value at ``key_path`` in the top-level ``values`` of a file. Dots separate keys and list indices.

    Raises:
        UnknownNameError: A key does not exist.
        DataError: The value is neither a list nor an object.
    """
    document, remaining = values[0] if len(values) == 1 else values, key_path
    while remaining:
        if isinstance(document, list):
            document = {str(index): item for index, item in enumerate(document)}
        keys = list(document) if isinstance(document, dict) else []
        matches = [key for key in keys if remaining == key or remaining.startswith(f"{key}.")]
        if not matches:
            raise UnknownNameError(
                f"records={key_path!r}: there is no key '{remaining}'; the keys are {', '.join(keys) or 'none':.300}",
                "records",
            )
        key = max(matches, key=len)
        document, remaining = document[key], remaining[len(key) + 1 :]
    if not isinstance(document, list | dict):
        raise DataError(f"records={key_path!r} must select a list or an object, got {document!r:.40}", "records")
    return document


def find_nested_table(document: dict[str, Any], known_column: str = "") -> Any:
    """Return the only table inside ``document``, or ``None``. Tables that have ``known_column`` take precedence.

    Raises:
        DataError: There are several tables.
    """
    tables = dict(_iterate_tables(document, known_column, ()))
    tables = {key: table for key, table in tables.items() if _has_column(table, known_column)} or tables
    if len(tables) > 1:
        column_hint = ", or, if they are columns, select one with --message" if known_column else ""
        raise DataError(
            f"the rows could be under any of the keys {', '.join(tables):.300}; "
            f"pass {format_option('records', next(iter(tables)))}{column_hint}",
            "records",
        )
    return next(iter(tables.values()), None)


def _iterate_tables(document: dict[str, Any], known_column: str, keys: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if _is_record_list(value) or _has_column(value, known_column) or is_lexicon(value):
            yield ".".join([*keys, key]), value
        elif isinstance(value, dict) and len(keys) < MAX_SEARCH_DEPTH:
            yield from _iterate_tables(value, known_column, (*keys, key))


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _has_column(table: Any, name: str) -> bool:
    """Return whether ``table`` is a list of records with the key ``name``, or an object with such a column."""
    if _is_record_list(table):
        return any(has_key(row, name) for row in table)
    columns = table.items() if isinstance(table, dict) else ()
    return has_key({key: column for key, column in columns if isinstance(column, list | dict)}, name)


def is_lexicon(value: Any) -> bool:
    """Return whether ``value`` maps several keys to messages: all to text, or all to lists of scalars."""
    if not isinstance(value, dict) or len(value) < 2:
        return False
    return all(isinstance(message, str) for message in value.values()) or all(
        isinstance(message, list) and all(isinstance(symbol, str | int | float) for symbol in message)
        for message in value.values()
    )


def extract_pandas_records(document: dict[str, Any], known_column: str = "") -> list[Any]:
    """Return the rows that ``DataFrame.to_json`` wrote with the orient split, table or index, or else ``[]``."""
    match document:
        case {"columns": list(names), "data": list(rows)}:
            if len(set(map(str, names))) < len(names):
                [(duplicate, _)] = Counter(map(str, names)).most_common(1)
                raise DataError(f"two columns have the same name, '{duplicate}'; rename one")
            for row_number, row in enumerate(rows, 1):
                if not isinstance(row, list) or len(row) != len(names):
                    raise DataError(f"row {row_number} of 'data' is {row!r:.40}; make it a list of {len(names)} cells")
            return [dict(zip(names, row)) for row in rows]
        case {"schema": dict(schema), "data": list(rows)} if all(isinstance(row, dict) for row in rows):
            default_index = "index" if schema.get("primaryKey") == ["index"] else None
            return [{name: cell for name, cell in row.items() if name != default_index} for row in rows]
    rows = list(document.values())
    is_index_oriented = (
        _is_record_list(rows)
        and not has_key(document, known_column)
        and all(has_key(row, known_column) for row in rows[:2])
        and not any(map(_has_nested_lists, rows))
    )
    return rows if is_index_oriented else []


def _has_nested_lists(row: dict[str, Any]) -> bool:
    """Return whether all values are lists and one is nested, so that ``row`` has columns and is not one record."""
    return all(isinstance(cell, list) for cell in row.values()) and any(
        cell and isinstance(cell[0], list) for cell in row.values()
    )


def has_key(document: dict[str, Any], name: str) -> bool:
    """Return whether ``document`` has the key ``name``, ignoring case."""
    return any(to_text(key).casefold() == name.casefold() for key in document)


def transpose_records(rows: Any) -> dict[str, list[Any]]:
    """Return the cells of each column of ``rows``, which map column names to cells. A missing cell is ``None``.

    Raises:
        DataError: A row is not a mapping, or has two keys that differ only in case.
    """
    names_by_casefold: dict[str, str] = {}
    cells: dict[str, list[Any]] = {}
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise DataError(f"row {index + 1} is {row!r:.40}; make every row an object with a key per column")
        for key, value in row.items():
            name = names_by_casefold.setdefault(str(key).strip().casefold(), key)
            if name not in cells:
                cells[name] = [None] * len(rows)
            if cells[name][index] is not None:
                raise DataError(f"row {index + 1} has two keys that both match '{name}'; rename one")
            cells[name][index] = value
    return cells
