"""The time and frequency masking of SpecAugment (Park et al., 2019), from torchaudio."""

import torch
from pydantic import Field

from emergent import Channel, Config, Signal
from emergent_builtins.channels.optional_torchaudio import import_torchaudio


class MaskingConfig(Config):
    """Settings of the `masking` stage."""

    frames: int = Field(4, ge=0)
    """Maximum width of the time mask, in frames."""
    bands: int = Field(8, ge=0)
    """Maximum width of the frequency mask, in bands."""


class Masking(Channel):
    """Replaces one range of frames and one range of bands with the utterance's mean."""

    config: MaskingConfig
    shareable = True
    takes = "frames"
    cannot_pack = "torchaudio samples its masks from torch's global generator"

    def build(self) -> None:
        """Check that torchaudio is installed."""
        import_torchaudio()

    def forward(self, signal: Signal) -> Signal:
        """Return the masked frames, shape (batch, frames, bands)."""
        functional, keep = import_torchaudio().functional, torch.ones(signal.data.shape)
        with torch.random.fork_rng(devices=[]):  # torchaudio samples from the global generator.
            torch.default_generator.manual_seed(int(self.randint(2**62)))
            for axis, max_width in ((1, self.config.frames), (2, self.config.bands)):
                keep = functional.mask_along_axis_iid(keep, min(max_width + 1, keep.shape[axis]), 0.0, axis)
        mean = signal.data.mean((1, 2), keepdim=True)
        return signal.with_data(torch.where(keep.to(mean.device) > 0, signal.data, mean))
