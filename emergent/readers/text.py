"""Reads and decodes text files and JSON files."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from emergent.base.errors import DataError, ResourceLimitError, UserError
from emergent.readers.file_types import describe_file

MAX_BYTES = 2**30
NON_WHITESPACE = re.compile(r"\S")
NON_DATA_PREFIXES = ("version https://git-lfs", "<!DOCTYPE html", "<!doctype html", "<html", "%PDF")


@contextmanager
def add_file_context(path: Path) -> Iterator[None]:
    """Prefix ``path`` to the message of any `UserError` raised in the block. A `csv.Error` becomes a `DataError`."""
    try:
        yield
    except UserError as error:
        raise error.with_message(f"{path}: {error}", error.key) from None
    except csv.Error as error:
        raise DataError(f"{path}: the file is not valid CSV ({error}); check its quotes and line endings") from None


def read_text(path: Path) -> str:
    """Return the NFC-normalized content of a UTF-8 file, without a byte order mark or trailing padding.

    Raises:
        DataError: The file is not UTF-8 text, or is a web page, a PDF document or a Git LFS pointer.
        ResourceLimitError: The file is larger than `MAX_BYTES`.
    """
    if (byte_count := path.stat().st_size) > MAX_BYTES:
        raise ResourceLimitError(f"the file must be at most 1 GB, got {byte_count:,} bytes; use a sample of its rows")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError, IsADirectoryError:
        raise DataError(describe_file(path)) from None
    if "\0" in text.rstrip("\0") or text.startswith(NON_DATA_PREFIXES):
        raise DataError(describe_file(path))
    return unicodedata.normalize("NFC", text.rstrip("\0\x1a"))


def read_json(path: Path) -> list[Any]:
    """Return the top-level values of a file: one for JSON, and one per record for JSON Lines.

    Raises:
        DataError: The file is not valid JSON, or an object has a duplicate key. The message includes ``path``.
    """
    with add_file_context(path):
        return parse_json(read_text(path))


def parse_json(text: str) -> list[Any]:
    """Return the consecutive top-level JSON values in ``text``. See `read_json`."""
    values: list[Any] = []
    decoder = json.JSONDecoder(object_pairs_hook=_build_object)
    offset = 0
    while match := NON_WHITESPACE.search(text, offset):
        try:
            value, offset = decoder.raw_decode(text, match.start())
        except (ValueError, RecursionError) as error:
            raise DataError(f"the file is not JSON ({error}); correct its syntax") from None
        values.append(value)
    return values


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return ``dict(pairs)``, but reject a duplicate key, which `json` would silently overwrite."""
    json_object = dict(pairs)
    if len(json_object) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise DataError(f'a JSON object has the duplicate key "{key}"; rename or remove one')
    return json_object
