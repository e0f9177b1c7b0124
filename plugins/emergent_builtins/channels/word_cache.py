"""Speech that is synthesised on demand and cached on the device, and the operator that reads it in a traced step."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

Request = tuple[int, ...]
"""The index of each voice setting's value, then the message's symbols counted from 1, optionally padded with 0."""
Synthesise = Callable[[Sequence[Request]], tuple[np.ndarray, list[int]]]
"""Returns int16 samples (requests, window) on the host, and the number of speech samples in each row."""

DEVICE_MEMORY_FRACTION = 1 / 32

_caches: WeakValueDictionary[int, Any] = WeakValueDictionary()
_handles = itertools.count()


def get_capacity(device: torch.device, window: int) -> int:
    """Return how many rows of ``window`` samples to cache on ``device``. On a CPU, the voice's own cache suffices."""
    if device.type != "cuda":
        return 0
    return int(DEVICE_MEMORY_FRACTION * torch.cuda.get_device_properties(device).total_memory) // (2 * window)


class WordCache:
    """Keeps up to ``capacity`` rows on ``device``, so that only misses are copied. It is emptied when it is full.

    Attributes:
        handle: Identifies this cache to `look_up_words`, for as long as the cache is alive.
    """

    def __init__(self, synthesise: Synthesise, window: int, capacity: int, device: torch.device) -> None:
        self.synthesise = synthesise
        with torch.inference_mode(False):  # An inference tensor could not be updated by a later training step.
            self.samples = torch.empty(capacity, window, dtype=torch.int16, device=device)
        self.entries: dict[Request, tuple[int, int]] = {}
        """The row index in ``samples`` and the number of speech samples."""
        self.handle = next(_handles)
        _caches[self.handle] = self

    def look_up(self, requests: Tensor) -> tuple[Tensor, Tensor]:
        """Return int16 samples (batch, window) and speech lengths (batch,) for `Request` rows (batch, columns)."""
        keys: list[Request] = list(map(tuple, requests.tolist()))
        distinct_keys, device = dict.fromkeys(keys), requests.device
        if not keys or len(distinct_keys) > len(self.samples):
            samples, sample_counts = self.synthesise(keys)
            return torch.from_numpy(samples).to(device), torch.tensor(sample_counts, dtype=torch.long, device=device)
        misses = [key for key in distinct_keys if key not in self.entries]
        if len(self.entries) + len(misses) > len(self.samples):
            self.entries.clear()
            misses = list(distinct_keys)
        if misses:
            samples, sample_counts = self.synthesise(misses)
            start = len(self.entries)
            self.samples[start : start + len(misses)].copy_(torch.from_numpy(samples))
            self.entries.update(zip(misses, enumerate(sample_counts, start)))
        entries = torch.from_numpy(np.array([self.entries[key] for key in keys], np.int64).T.copy()).to(device)
        return self.samples.index_select(0, entries[0]), entries[1].clone()


@torch.library.custom_op("emergent::look_up_words", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,))
def look_up_words(requests: Tensor, handle: int, window: int) -> tuple[Tensor, Tensor]:
    """`WordCache.look_up` as one operator, which can be traced and vectorized. It synchronizes with the host."""
    return _caches[handle].look_up(requests)


@look_up_words.register_fake
def _infer_output_shapes(requests: Tensor, handle: int, window: int) -> tuple[Tensor, Tensor]:
    batch_size = requests.shape[0]
    return requests.new_empty((batch_size, window), dtype=torch.int16), requests.new_empty((batch_size,))


@look_up_words.register_vmap
def _look_up_all_runs(
    info: Any, in_dims: tuple[int, None, None], requests: Tensor, handle: int, window: int
) -> tuple[tuple[Tensor, Tensor], tuple[int, int]]:
    requests = requests.movedim(in_dims[0], 0)
    samples, sample_counts = look_up_words(requests.flatten(0, 1), handle, window)
    return (samples.unflatten(0, requests.shape[:2]), sample_counts.unflatten(0, requests.shape[:2])), (0, 0)
