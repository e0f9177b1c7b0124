"""Atomic file output, CSV escaping, and the short hash that names files."""

import csv
import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

FORMULA = re.compile(r"'*[=+\-@\t\r]")
NEGATIVE_NUMBER = re.compile(r"-([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


@contextmanager
def atomic(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """Open a temporary file that replaces ``path`` once it is complete and synced to disk.

    If the block raises or the process crashes, ``path`` keeps its previous content.

    Args:
        path: The destination. Missing parent directories are created.
        mode: ``"w"`` for UTF-8 text without newline translation, or ``"wb"`` for bytes.

    Yields:
        The open temporary file.

    Raises:
        OSError: The file cannot be written.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    encoding, newline = (None, None) if "b" in mode else ("utf-8", "")
    try:
        with temporary_path.open(mode, encoding=encoding, newline=newline) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # The error for a full disk has no file name.
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a CSV file atomically.

    NaN is written as an empty cell. A string that a spreadsheet would evaluate as a formula gets a leading ``'``,
    unless it is a negative number.

    Args:
        path: The destination.
        header: The column names.
        rows: The cells of each row.
    """
    with atomic(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_escape_csv_cell, header))
        writer.writerows(map(_escape_csv_cell, row) for row in rows)


def _escape_csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return "'" + value if FORMULA.match(value) and not NEGATIVE_NUMBER.fullmatch(value) else value
    return "" if isinstance(value, float) and math.isnan(value) else value


def unescape_csv_cell(cell: str) -> str:
    """Remove the leading ``'`` that `write_csv` adds to a formula."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def digest(*parts: object) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 hash of ``repr(parts)``.

    Use `fingerprint` for values whose repr is abbreviated or differs between processes, such as large arrays.
    """
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
