"""Flushes the files that plugins leave open when a process exits."""

import atexit
import gc
import io
from contextlib import suppress
from typing import IO, Any


def flush_open_files() -> None:
    """Flush every open file object that is not frozen. Register it with `atexit` before any plugin runs.

    CPython may discard the buffer of a file that belongs to a reference cycle, as an attribute of a hook does: it
    finalizes the objects of a cycle in no defined order.
    """
    for file in _list_writable_files():
        _flush_file(file)


def freeze_objects() -> None:
    """Exclude all current objects from garbage collection, and flush the files among them at exit.

    Call it after importing libraries. Collecting torch's objects would otherwise take most of the time to exit.
    """
    for file in _list_writable_files():
        atexit.register(_flush_file, file)
    gc.freeze()


def _list_writable_files() -> list[IO[Any]]:
    file_types = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    return [candidate for candidate in gc.get_objects() if type(candidate) in file_types]


def _flush_file(file: IO[Any]) -> None:
    with suppress(OSError, ValueError):  # It is closed.
        file.flush()
