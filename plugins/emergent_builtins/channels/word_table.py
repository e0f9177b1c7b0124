"""The speech of every possible word of a voice, precomputed on the device. A lookup never waits for the host."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from emergent import Spec
from emergent_builtins.channels.word_cache import Synthesise

MAX_SAMPLES = 2**29
"""1 GiB of int16 samples. A larger table takes longer to synthesise than the words that training visits."""


class WordTable:
    """One row per message of ``spec`` and combination of voice settings.

    Args:
        spec: The messages.
        option_counts: The number of values of each voice setting (speaker, pitch, rate).
        synthesise: Returns the samples and lengths of requests.
        device: Where the table is stored.
    """

    def __init__(self, spec: Spec, option_counts: Sequence[int], synthesise: Synthesise, device: torch.device) -> None:
        lengths = range(spec.length if spec.fixed_length else 0, spec.length + 1)
        # Sorted by length, then with the first symbol changing fastest. The row index is then linear in the request.
        words = [word[::-1] for length in lengths for word in itertools.product(range(1, spec.size + 1), repeat=length)]
        options = itertools.product(*map(range, option_counts))
        samples, sample_counts = synthesise([(*option, *word) for option in options for word in words])
        self.samples = torch.from_numpy(samples).to(device)
        self.sample_counts = torch.tensor(sample_counts, device=device)
        option_strides = [len(words) * math.prod(option_counts[index + 1 :]) for index in range(len(option_counts))]
        symbol_strides = [spec.size**index for index in range(spec.length)]
        self.strides = torch.tensor(option_strides + symbol_strides, device=device)
        self.offset = sum(symbol_strides) if spec.fixed_length else 0

    @staticmethod
    def fits(spec: Spec, option_counts: Sequence[int], window: int) -> bool:
        """Return whether a table with rows of ``window`` samples stays within `MAX_SAMPLES`."""
        return spec.capacity * math.prod(option_counts) * window <= MAX_SAMPLES

    def look_up(self, requests: Tensor) -> tuple[Tensor, Tensor]:
        """Return int16 samples (batch, window) and speech lengths (batch,) for `Request` rows (batch, columns)."""
        rows = ((requests * self.strides[: requests.shape[1]]).sum(1) - self.offset).clamp(min=0)
        return self.samples[rows], self.sample_counts[rows]
