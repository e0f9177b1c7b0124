"""Reads the objects of a game from a table, or from a data file of one of EGG's games."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from emergent.base.errors import ConfigError, DataError
from emergent.readers.table_format import TableFormat
from emergent.readers.tables import json_tables
from emergent.readers.tables.columns import Columns
from emergent.readers.tables.parser import parse_table
from emergent.readers.text import parse_json, read_text

DISCRIMINATION_ROUND = re.compile(r"\s*(?:(?:\d+\s+)+\.\s+){2,}\d+\s*")
"""A line of EGG's discrimination game: each candidate followed by a period, and then the target's index."""
OBJECTS_GAME_SPLITS = ("train", "valid", "test")
"""The arrays of EGG's objects game, each of shape (rounds, candidates, attributes)."""


def read_objects(
    path: Path, header: bool | None = None, as_written: bool = False, table_format: TableFormat | None = None
) -> Columns:
    """Read a file that has one row per object, or the distinct objects of an EGG file of rounds.

    Args:
        path: A delimited table, a JSON file of records, or a data file of EGG's discrimination game or objects game.
        header: As in `read_table`. It must be ``None`` for any other file.
        as_written: As in `read_table`.
        table_format: The options for a table.

    Raises:
        DataError: The file is malformed or ambiguous. The message does not include ``path``; the caller adds it.
        ConfigError: ``header`` or an option of ``table_format`` does not apply to the file.
    """
    table_format = table_format or TableFormat()
    if path.suffix.lower() in json_tables.JSON_SUFFIXES:
        _reject_header(header, "JSON")
        table_format.reject_options("JSON", "delimiter")
        return Columns(_parse_json_records(read_text(path), table_format.records), table_format)
    table_format.reject_options("a file whose name does not end in .json", "records")
    if _is_objects_game_file(path):
        with np.load(path) as arrays:
            splits = [arrays[split].reshape(-1, arrays[split].shape[-1]) for split in OBJECTS_GAME_SPLITS]
        return _deduplicate_objects(np.concatenate(splits), header, table_format)
    text, delimiter = read_text(path), table_format.delimiter_character
    lines = text.strip().splitlines()
    if as_written or delimiter or not lines or not all(map(DISCRIMINATION_ROUND.fullmatch, filter(str.strip, lines))):
        return Columns(parse_table(text, header=header, as_written=as_written, delimiter=delimiter), table_format)
    objects = [list(map(int, candidate.split())) for line in lines for candidate in line.split(".")[:-1]]
    if len(lengths := set(map(len, objects))) > 1:
        raise DataError(
            f"the file seems to contain rounds of EGG's discrimination game, but its objects have from {min(lengths)} "
            f"to {max(lengths)} attributes; give every object the same number of attributes"
        )
    return _deduplicate_objects(np.array(objects), header, table_format)


def _parse_json_records(text: str, key_path: str | None) -> dict[str, list[Any]]:
    document = json_tables.select_document(parse_json(text), key_path or "")
    if isinstance(document, dict):
        document = json_tables.extract_pandas_records(document) or json_tables.find_nested_table(document)
    if not isinstance(document, list) or not document:
        raise DataError("the file has no list of records; write one JSON object per row, with a key per column")
    return json_tables.transpose_records(document)


def _is_objects_game_file(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {f"{name}.npy" for name in (*OBJECTS_GAME_SPLITS, "n_distractors")} <= set(archive.namelist())


def _reject_header(header: bool | None, file_description: str) -> None:
    if header is not None:
        # No key: callers treat the key "header" as an ambiguous header line, and advise setting it.
        raise ConfigError(
            f"header={str(header).lower()} applies only to delimited tables, but the file contains {file_description}; "
            "remove the setting header"
        )


def _deduplicate_objects(objects: np.ndarray, header: bool | None, table_format: TableFormat) -> Columns:
    """Return the distinct rows of ``objects``, shape (objects, attributes), as the columns s1, s2, ..."""
    _reject_header(header, "rounds of one of EGG's games")
    table_format.reject_options("rounds of one of EGG's games", "delimiter", "decimal", "blank")
    return Columns({f"s{index}": column for index, column in enumerate(np.unique(objects, axis=0).T, 1)})
