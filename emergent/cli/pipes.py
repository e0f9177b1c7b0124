"""Lets a command finish after the reader of its output has exited, as in ``emergent run ... | head``."""

import io
import sys
from collections.abc import Buffer


class _BrokenPipeTolerantFile(io.FileIO):
    def write(self, data: Buffer) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


def ignore_broken_pipes() -> None:
    """Make ``sys.stdout`` and ``sys.stderr`` discard output once their pipe is closed. A terminal is left as it is."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and not stream.isatty():
            buffer = io.BufferedWriter(_BrokenPipeTolerantFile(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True))
