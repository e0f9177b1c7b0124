"""Noise clips in device memory, so that a traced or vectorized step can sample noise without reading the disk."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from emergent_builtins.datasets.audio.recordings import SAMPLE_DTYPE, Clip, Recordings

SILENCE_THRESHOLD = 1e-3
"""A segment with less than this fraction of its clip's mean power is rejected."""
MAX_SAMPLES = 2**29
"""About nine hours of audio, which take 5 GB together with their cumulative energy."""


class NoiseSegments(NamedTuple):
    """One noise segment per round."""

    samples: Tensor
    """(batch, window)."""
    powers: Tensor
    """(batch,) mean squares over each row's span."""
    clips: Tensor
    """(batch,) clip indices."""
    audible: Tensor
    """(batch,) false where every candidate was silent."""


class NoiseTable:
    """The samples and cumulative energy of ``clips`` on ``device``, for segments of ``window`` samples."""

    @staticmethod
    def fits(clips: Sequence[Clip], window: int) -> bool:
        """Return whether a table of ``clips`` stays within `MAX_SAMPLES`."""
        return sum(clip.length + window for clip in clips) <= MAX_SAMPLES

    def __init__(self, corpus: Recordings, clips: Sequence[Clip], window: int, device: torch.device) -> None:
        self.clips, self.window = clips, window
        # Each clip is extended cyclically by one window, so that a segment can start anywhere in it.
        extended_clips = [np.empty(clip.length + window, SAMPLE_DTYPE) for clip in clips]
        for clip, extended_clip in zip(clips, extended_clips):
            corpus.read(clip, 0.0, extended_clip)
        samples = torch.from_numpy(np.concatenate(extended_clips))
        self.samples = samples.to(device)
        self.energy = torch.nn.functional.pad(samples.double().square_().cumsum_(0), (1, 0)).to(device)
        self.lengths = torch.tensor([clip.length for clip in clips], device=device)
        self.starts = torch.tensor(np.cumsum([0, *map(len, extended_clips[:-1])]), device=device)
        self.powers = torch.tensor([clip.power for clip in clips], dtype=torch.float64, device=device)

    def select_audible(self, clips: Tensor, offsets: Tensor, spans: Tensor) -> NoiseSegments:
        """Select each row's first candidate segment that is not silent, or its first candidate if all are.

        Args:
            clips: (candidates, batch) clip indices.
            offsets: (candidates, batch) start offsets, as fractions of the clip's length.
            spans: (batch,) numbers of samples over which power is measured.
        """
        starts = self.starts[clips] + (offsets.double() * self.lengths[clips]).long()
        powers = (self.energy[starts + spans] - self.energy[starts]) / spans
        audible = powers >= SILENCE_THRESHOLD * self.powers[clips]
        first = audible.byte().argmax(0, keepdim=True)
        starts, powers, clips, audible = (values.gather(0, first)[0] for values in (starts, powers, clips, audible))
        # The overlapping view is not stored: a tracer that copied it would need `window` times the corpus's memory.
        samples = self.samples.unfold(0, self.window, 1)[starts]
        return NoiseSegments(samples.float(), powers.float().clamp(min=1e-12), clips, audible)
