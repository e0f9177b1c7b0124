"""Converts a file, a DataFrame or arrays to a common form: named columns, with the metadata of their format."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emergent.base.errors import ConfigError, DataError, UserError
from emergent.readers.languages import egg_dumps, interactions
from emergent.readers.table_format import TableFormat
from emergent.readers.tables import json_tables
from emergent.readers.tables.cells import CategoricalCells
from emergent.readers.tables.columns import Columns
from emergent.readers.tables.parser import parse_table
from emergent.readers.text import parse_json, read_text

JSON_PREFIX = re.compile(r'\s*(\{\s*"|\[\s*[-\d"\[{\]])')
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
XML_PREFIX = re.compile(r"\s*<(\?xml|graphml)\b")


@dataclass(frozen=True)
class Source:
    """The columns that contain a language, and the metadata that their format defines."""

    columns: Columns
    meaning: Sequence[str] | None = None
    """The names of the meaning columns, if the format defines them."""
    eos: object = None
    """The end-of-sequence symbol, if the format defines one."""
    symbols: Sequence[str] = ()
    """The complete vocabulary, if it is known."""
    frequencies: np.ndarray | None = None
    """The frequency of each row, shape (rows,), if the format stores it outside the columns."""
    features: np.ndarray | None = None
    """The feature vectors of the format's own meanings, shape (rows, features), if it has any."""
    is_delimited: bool = False
    """Whether the source is delimited text, to which the options ``delimiter`` and ``header`` apply."""


def load_file_source(
    path: Path, message_column: str, header: bool, as_written: bool, table_format: TableFormat
) -> Source:
    """Load a torch file, an EGG dump, JSON, JSON Lines or a delimited table, as detected from the file's content.

    Args:
        path: The file.
        message_column: The name of the message column, which identifies the header line and the JSON layout.
        header: Whether a delimited table has a header line.
        as_written: As in `read_table`.
        table_format: Its ``delimiter`` and ``records`` locate the cells.

    Raises:
        DataError: The file is malformed, or has an unsupported format.
        ConfigError: ``header`` is false for a JSON file, or an option of ``table_format`` does not apply.
    """
    if interactions.is_torch_file(path):
        table_format.reject_options("a PyTorch file", "delimiter", "records")
        fields = interactions.read_fields(path)
        if interactions.is_interaction(fields):
            return _convert_egg_columns(interactions.extract_columns(fields))
        return _convert_saved_dict(fields)
    text = read_text(path)
    if XML_PREFIX.match(text):
        if "<graphml" in text[:10_000]:
            raise DataError("the file seems to be GraphML, which contains no messages; use it as data.graphs in a run")
        raise DataError("the file seems to be XML, which is not supported; save the table as UTF-8 CSV")
    if egg_columns := egg_dumps.parse_dump(text):
        table_format.reject_options("an EGG log", "delimiter", "records")
        return _convert_egg_columns(egg_columns)
    delimiter = table_format.delimiter_character
    if path.suffix.lower() in json_tables.JSON_SUFFIXES or (header and not delimiter and JSON_PREFIX.match(text)):
        if not header:
            raise ConfigError("--no-header applies only to delimited text, not to JSON; omit it", "header")
        table_format.reject_options("JSON", "delimiter")
        values = parse_json(text)
        if table_format.records is not None:
            return _convert_json([json_tables.select_document(values, table_format.records)], message_column, True)
        is_array = len(values) == 1 and isinstance(values[0], list) and path.suffix.lower() not in JSON_LINES_SUFFIXES
        return _convert_json(values, message_column, is_array)
    table_format.reject_options("delimited text", "records")
    try:
        cells = parse_table(text, message_column, None if header else False, as_written, delimiter)
        return Source(Columns(cells), is_delimited=True)
    except UserError as error:
        if error.key != "header":
            raise
        hint = "or select columns by number, as in --no-header --message 2 --meaning 1"
        raise error.with_message(f"{error}, {hint}", key="") from None


def create_memory_source(messages: Any, meanings: Any) -> Source:
    """Wrap in-memory data.

    Args:
        messages: One message per row or, if ``meanings`` is ``None``, also a DataFrame, a dict of columns, a list of
            dicts or an EGG ``Interaction``.
        meanings: One meaning per message, as an array, a list, a DataFrame or a dict of columns; or ``None``.
    """
    if meanings is not None:
        has_named_columns = hasattr(meanings, "items")
        meaning_columns = _to_column_dict(meanings) if has_named_columns else {"meaning": _to_cells(meanings)}
        if "message" in Columns(meaning_columns):
            raise DataError("`meanings` has a column 'message'; remove it, or pass that table as the only argument")
        return _detect_meaning_column(Columns({"message": _to_cells(messages), **meaning_columns}))
    if hasattr(messages, "sender_input"):
        return _convert_egg_columns(interactions.extract_columns(vars(messages)))
    if isinstance(messages, Mapping) or hasattr(messages, "columns"):
        return _detect_meaning_column(Columns(_to_column_dict(messages)))
    return _convert_records(_to_cells(messages))


def _convert_egg_columns(cells: dict[str, Any]) -> Source:
    meaning = [name for name in ("sender_input", "meaning") if name in cells]
    return Source(Columns(cells), meaning[:1], interactions.infer_eos(cells))


def _convert_saved_dict(fields: Mapping[str, Any]) -> Source:
    """Use the tensors and lists in ``fields`` as columns, and ignore scalars such as the epoch."""
    cells = {
        name: _to_cells(value)
        for name, value in fields.items()
        if isinstance(value, list) or getattr(value, "shape", False)
    }
    if isinstance(cells.get("message"), np.ndarray):
        cells["message"] = interactions.decode_symbols(cells["message"])
    return _detect_meaning_column(Columns(cells))


def _detect_meaning_column(columns: Columns) -> Source:
    """If a column named "meaning" contains lists, make it the whole meaning, so that other columns are ignored."""
    cells = columns.cells[columns.find("meaning")] if "meaning" in columns else []
    contains_lists = len(cells) > 0 and not isinstance(cells[0], str | int | float)
    return Source(columns, ["meaning"] if contains_lists else None)


def _convert_json(values: list[Any], message_column: str, is_selected: bool) -> Source:
    """Convert the top-level ``values`` of a file. If ``is_selected``, the one value is known to be the table."""
    document = values[0] if len(values) == 1 else None
    if isinstance(document, list) and (is_selected or all(isinstance(row, list | dict) for row in document)):
        return _convert_records(document)
    if not isinstance(document, dict):
        return _convert_records(values)
    if records := json_tables.extract_pandas_records(document, message_column):
        return _detect_meaning_column(_convert_records(records).columns)
    if not json_tables.has_key(document, message_column):
        if not is_selected and (table := json_tables.find_nested_table(document, message_column)) is not None:
            return _convert_json([table], message_column, True)
        if json_tables.is_lexicon(document) and (is_selected or not _is_column_oriented(document)):
            return Source(Columns({"meaning": list(document), "message": list(document.values())}), ["meaning"])
    if _is_column_oriented(document):
        return _detect_meaning_column(Columns(_to_column_dict(document)))
    return _convert_records(values)


def _is_column_oriented(document: dict[str, Any]) -> bool:
    """Return whether each value is a column: a list of cells, or cells by row label as pandas writes them.

    An object whose lists contain only numbers is a single row instead, with those numbers as symbols or values.
    """
    if all(isinstance(column, dict) for column in document.values()):
        return True
    are_lists = all(isinstance(column, list) and column for column in document.values())
    return are_lists and any(isinstance(column[0], list | dict | str) for column in document.values())


def _convert_records(rows: Any) -> Source:
    """Convert ``rows`` that are either all mappings from column name to cell, or all bare messages."""
    if not any(isinstance(row, Mapping) for row in rows):
        return Source(Columns({"message": rows}))
    columns = Columns(json_tables.transpose_records(rows))
    return Source(columns, ["meaning"] if "meaning" in columns else None)


def _to_column_dict(table: Any) -> dict[Any, Any]:
    """Return the columns of a DataFrame, a Series or a dict. A DataFrame's index is included only if it is named."""
    if hasattr(table, "to_frame"):
        table = table.to_frame(table.name or "meaning").reset_index(drop=True)
    if hasattr(table, "columns"):
        if index_names := [name for name in table.index.names if name is not None and name not in table.columns]:
            table = table.reset_index(index_names)
        if not table.columns.is_unique:
            duplicate = table.columns[table.columns.duplicated()][0]
            raise DataError(f"two columns have the same name, '{duplicate}'; rename one")
    return {name: _to_cells(column) for name, column in table.items()}


def _to_cells(column: Any) -> Any:
    """Convert a Series, a mapping, a tensor or an iterable to a list or a NumPy array with one entry per row."""
    if hasattr(column, "isna"):  # pandas has several missing-value sentinels, which all become NaN.
        cells = np.where(column.notna(), np.asarray(column, object), float("nan")).tolist()
        is_ordered = getattr(column.dtype, "ordered", False)
        return CategoricalCells(cells, "ordered", list(column.dtype.categories)) if is_ordered else cells
    if isinstance(column, Mapping):
        return list(column.values())
    if hasattr(column, "detach"):
        return interactions.to_array(column)
    return column if hasattr(column, "reshape") else list(column)
