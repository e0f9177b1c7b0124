"""A per-user disk cache for files that are expensive to compute."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from filelock import FileLock
from platformdirs import user_cache_path

from emergent.base.atomic_io import atomic
from emergent.base.errors import DependencyError
from emergent.base.fingerprint import fingerprint
from emergent.base.source_hash import hash_callback_source, hash_framework_source

MAX_ALWAYS_VERIFIED_BYTES = 2**26
"""The CRC of a larger entry is verified only if its size or mtime differs from its metadata."""


def cached(name: str, key: object, write: Callable[[IO[bytes]], object]) -> Path:
    """Return the path of a cache entry. If it is missing or corrupt, one process calls ``write`` to create it.

    The cache directory is ``$EMERGENT_CACHE``, or else the platform's user cache directory.

    Args:
        name: The prefix of the file's name.
        key: All values that the content depends on; see `fingerprint`. The code of ``write`` and of emergent is added.
        write: Writes the content to an open binary file.

    Raises:
        DependencyError: The cache directory cannot be written.
    """
    cache_directory = Path(os.environ.get("EMERGENT_CACHE") or user_cache_path("emergent"))
    path = cache_directory / f"{name}-{fingerprint(key, hash_callback_source(write), hash_framework_source())}"
    if _is_valid_entry(path):
        return path
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not _is_valid_entry(path):
                for stale_path in cache_directory.glob(f".{path.name}.*.partial"):
                    stale_path.unlink()
                with atomic(path, "wb") as file:
                    write(file)
                with atomic(_get_metadata_path(path)) as file:
                    json.dump({"size_and_mtime": _get_size_and_mtime(path), "crc": _compute_crc(path)}, file)
    except OSError as error:
        raise DependencyError(
            f"cannot write to the cache {cache_directory}: {error}; set EMERGENT_CACHE to a writable directory"
        ) from None
    return path


def content_checksum(path: Path) -> str:
    """Return a SHA-256 prefix of the file ``path``. For a directory, hash relative file names and contents recursively.

    Hidden files and directories, such as ``.git``, are skipped. The result is cached until the size, mtime or ctime of
    a file changes.
    """
    files = {"": path}
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): file for file in sorted(_list_visible_files(path))}

    def write_checksum(output: IO[bytes]) -> None:
        checksum = hashlib.sha256()
        for name, file in files.items():
            with file.open("rb") as content:
                checksum.update(os.fsencode(name) + hashlib.file_digest(content, "sha256").digest())
        output.write(checksum.hexdigest()[:12].encode())

    file_stats = [(name, _get_size_and_mtime(file), file.stat().st_ctime_ns) for name, file in files.items()]
    return cached("checksum", (str(path), file_stats), write_checksum).read_text()


def _list_visible_files(directory: Path) -> Iterator[Path]:
    for parent, directory_names, file_names in directory.walk():
        directory_names[:] = [name for name in directory_names if not name.startswith(".")]
        yield from (parent / name for name in file_names if not name.startswith(".") and (parent / name).is_file())


def _get_metadata_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _get_size_and_mtime(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _compute_crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            crc = zlib.crc32(block, crc)
    return crc


def _is_valid_entry(path: Path) -> bool:
    try:
        metadata = json.loads(_get_metadata_path(path).read_bytes())
        size, mtime = _get_size_and_mtime(path)
        if size > MAX_ALWAYS_VERIFIED_BYTES and [size, mtime] == metadata["size_and_mtime"]:
            return True
        return _compute_crc(path) == metadata["crc"]
    except OSError, ValueError, KeyError, TypeError:  # The metadata file is missing, truncated or malformed.
        return False
