"""Random access to a cache file of fixed-shape rows, such as pixels or features."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

MAX_IN_MEMORY_BYTES = 2**28
"""From a larger file, each batch reads only its rows. With mmap, every page that was read would count as memory."""
BLOCK_BYTES = 2**22


class CachedRows:
    """The rows of a raw binary file, which are held on ``device`` if they are small enough.

    Attributes:
        shape: The shape of one row.
        count: The number of rows.
    """

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: type, device: torch.device) -> None:
        self.path, self.shape, self.device = path, shape, device
        self.dtype: np.dtype = np.dtype(dtype)
        self.row_bytes = math.prod(shape) * self.dtype.itemsize
        self.count = path.stat().st_size // self.row_bytes
        self._loaded_rows = None
        if self.count * self.row_bytes <= MAX_IN_MEMORY_BYTES:
            self._loaded_rows = torch.from_numpy(np.fromfile(path, dtype).reshape(-1, *shape)).to(device)

    def __getitem__(self, indices: Tensor) -> Tensor:
        """Return the rows at ``indices`` (count,), shape (count, *shape)."""
        if self._loaded_rows is not None:
            return self._loaded_rows.index_select(0, indices)
        rows = np.empty((len(indices), *self.shape), self.dtype)
        with self.path.open("rb", buffering=0) as file:
            for row, index in zip(rows, indices.tolist()):
                file.seek(index * self.row_bytes)
                file.readinto(row.data)
        return torch.from_numpy(rows).to(self.device)

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield all rows in order, in blocks of about `BLOCK_BYTES`."""
        with self.path.open("rb") as file:
            while block := file.read(max(BLOCK_BYTES // self.row_bytes, 1) * self.row_bytes):
                yield np.frombuffer(block, self.dtype).reshape(-1, *self.shape).copy()
