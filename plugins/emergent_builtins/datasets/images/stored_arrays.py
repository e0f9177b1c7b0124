"""Streams the arrays of .npy, .npz and IDX files in blocks, so that a large array need not fit in memory."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from emergent import DataError, describe_file

BLOCK_BYTES = 2**22
IDX_PATTERN = re.compile(r"[-._]idx\d(-[a-z]+)?(\.gz)?$", re.IGNORECASE)
"""Matches names such as train-images-idx3-ubyte.gz. A bare .idx is more often the index file of another format."""
IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


class StoredArray:
    """An array on disk, of which only the header has been read.

    Args:
        file: A .npy, .npz or IDX file.
        member: The array's file name within an .npz archive.

    Raises:
        DataError: The header is unreadable.
    """

    def __init__(self, file: Path, member: str | None = None) -> None:
        self.file, self.member = file, member
        self.name = Path(member).stem if member else IDX_PATTERN.sub("", file.name).removesuffix(".npy")
        with self._open_stream() as stream:
            self.shape, self.fortran_order, self.dtype = self._read_header(stream)

    def __str__(self) -> str:
        return f"'{self.name}' in {self.file}" if self.member else str(self.file)

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield the array in blocks along its first axis. An array in Fortran order is a single block.

        Raises:
            DataError: The array contains Python objects, or the file is truncated or corrupt.
        """
        if self.dtype.hasobject:
            raise DataError(f"{self} contains Python objects; save images of one size, and labels with .astype(str)")
        row_count, row_bytes = self.shape[0], max(math.prod(self.shape[1:]) * self.dtype.itemsize, 1)
        block_size = row_count if self.fortran_order else max(BLOCK_BYTES // row_bytes, 1)
        with self._open_stream() as stream:
            self._read_header(stream)
            for start in range(0, row_count, block_size):
                size = min(block_size, row_count - start)
                values = np.frombuffer(stream.read(size * row_bytes), self.dtype)
                yield values.reshape(size, *self.shape[1:], order="F" if self.fortran_order else "C")
            stream.read(1)  # gzip verifies the CRC at the end of the stream.

    @contextmanager
    def _open_stream(self) -> Iterator[Any]:
        with _convert_read_errors(self.file):
            if self.member:
                with zipfile.ZipFile(self.file) as archive, archive.open(self.member) as member:
                    yield member
            else:
                with gzip.open(self.file) if _has_suffix(self.file, ".gz") else self.file.open("rb") as file:
                    yield file

    def _read_header(self, stream: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
        """Return the shape, whether the order is Fortran's, and the dtype."""
        if self.member or _has_suffix(self.file, ".npy"):
            if np.lib.format.read_magic(stream) == (1, 0):
                return np.lib.format.read_array_header_1_0(stream)
            return np.lib.format.read_array_header_2_0(stream)
        zeros, type_code, ndim = struct.unpack(">HBB", stream.read(4))
        if zeros or type_code not in IDX_DTYPES:
            raise ValueError("invalid IDX magic number")
        return struct.unpack(f">{ndim}I", stream.read(4 * ndim)), False, np.dtype(IDX_DTYPES[type_code])


def list_arrays(file: Path) -> list[StoredArray]:
    """Return the arrays in a .npy, .npz or IDX file, or raise `DataError` if it is unreadable."""
    if not _has_suffix(file, ".npz"):
        return [StoredArray(file)]
    with _convert_read_errors(file), zipfile.ZipFile(file) as archive:
        return [StoredArray(file, member) for member in archive.namelist() if member.endswith(".npy")]


def _has_suffix(file: Path, suffix: str) -> bool:
    return file.suffix.lower() == suffix


@contextmanager
def _convert_read_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, struct.error, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(
            f"{file} is truncated, corrupt, or not an array file ({error}): {describe_file(file)}. "
            "Provide a directory of images, or an .npz, .npy or IDX file"
        ) from None
