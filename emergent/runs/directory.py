"""The output directory of a run, an evaluation or a sweep: its JSON files and its lock. docs/runs.md has the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from emergent.base.atomic_io import atomic
from emergent.base.config import AnyDict
from emergent.base.errors import RunDirectoryError
from emergent.migrations.run_directories import get_initial_format

CURRENT_FORMAT = 3
"""The version of the storage format that this release writes. `emergent.migrations` reads the earlier ones."""


class OutputDirectory:
    """A directory that one process writes at a time. Its info file, such as ``run.json``, describes its content."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read_json(self, name: str) -> Any:
        """Return the parsed content of the file ``name``. Raise `RunDirectoryError` if it is not valid JSON."""
        try:
            return json.loads((self.path / name).read_text(encoding="utf-8"))
        except ValueError as error:
            raise RunDirectoryError(
                f"{self.path / name} is damaged ({error}); restore the file, or use a new output directory"
            ) from None

    def write_json(self, name: str, value: Any) -> None:
        """Write ``value`` atomically to the JSON file ``name``."""
        with atomic(self.path / name) as file:
            file.write(json.dumps(value, indent=1, ensure_ascii=False))

    def read_info(self, name: str = "run.json") -> AnyDict:
        """Return the content of the info file. Its key ``began_in`` is the format that the directory was created in.

        Raises:
            RunDirectoryError: If the file is missing or damaged, or has an unknown format.
        """
        if not (self.path / name).is_file():
            raise RunDirectoryError(f"{self.path} is not a {Path(name).stem} directory: it has no {name}")
        info = self.read_json(name)
        if info.get("format") not in range(1, CURRENT_FORMAT + 1):
            raise RunDirectoryError(
                f"{self.path} has format {info.get('format')}, but this release reads formats 1 to {CURRENT_FORMAT}; "
                "upgrade emergent to open it"
            )
        return info | {"began_in": get_initial_format(info)}

    def read_initial_format(self, name: str = "run.json") -> int | None:
        """Return the format that the directory was created in, or None if it has no info file yet."""
        return self.read_info(name)["began_in"] if (self.path / name).is_file() else None

    def write_info(self, info: AnyDict, name: str = "run.json") -> None:
        """Write the info file, with the current ``format`` as its first key."""
        self.write_json(name, {"format": CURRENT_FORMAT} | info | {"format": CURRENT_FORMAT})

    @contextmanager
    def lock(self, info_name: str, wait: bool = False) -> Iterator[None]:
        """Create the directory if necessary, and hold its exclusive write lock.

        Args:
            info_name: The info file that a directory must have unless it is empty.
            wait: Whether to wait for another process to release the lock, instead of raising an error.

        Raises:
            RunDirectoryError: If the directory holds unrelated files, or is locked and ``wait`` is false.
        """
        if self.path.is_file() or (any(self.path.glob("[!.]*")) and not (self.path / info_name).exists()):
            raise RunDirectoryError(
                f"{self.path} holds other files and no {info_name}; choose a new or empty directory with --out"
            )
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=-1 if wait else 0)
        except Timeout:
            raise RunDirectoryError(
                f"another process is running in {self.path}; wait for it, or choose another directory with --out"
            ) from None
        with lock:
            yield
