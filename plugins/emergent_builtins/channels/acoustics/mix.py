"""Superposes the speech of team members who talk at once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from emergent import Channel, Signal


class Mix(Channel):
    """Each receiver gets the sum of the waveforms that it hears. Later stages, such as noise, apply to that sum."""

    packable = True
    shareable = True
    takes = "waveform"
    mixes = True

    def mix(self, signals: Sequence[Signal], links: Tensor) -> Signal:
        """Return waveforms (receivers * batch, samples). The note ``spoken`` is the length of the longest speech."""
        batch_size = len(links)
        waveforms = torch.cat([signal.data for signal in signals]).unflatten(0, (-1, batch_size))
        speech_lengths = torch.cat([signal.notes.get("spoken", signal.lengths) for signal in signals])
        mixtures = torch.einsum("brs,sbt->rbt", links.to(waveforms.dtype), waveforms).flatten(0, 1)
        longest = (links * speech_lengths.view(-1, batch_size).t()[:, None]).amax(2).t().flatten()
        return Signal(mixtures, torch.full_like(longest, mixtures.shape[1]), {"spoken": longest})

    def forward(self, signal: Signal) -> Signal:
        """Return ``signal`` unchanged: it is already a mixture, or a single voice."""
        return signal
