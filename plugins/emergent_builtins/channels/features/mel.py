"""The log-mel spectrogram (Davis and Mermelstein, 1980)."""

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import ConfigError
from emergent_builtins.channels.frames import Features, FramesConfig


class MelConfig(FramesConfig):
    """Settings of the `mel` stage."""

    floor_db: float = Field(-10, ge=-120, le=20)
    """Power that is added to every value before the logarithm, in dB relative to the utterance's mean power."""


class Mel(Features):
    """Each utterance is normalized by its mean power, so loudness carries no information."""

    config: MelConfig
    packable = True
    shareable = True

    def build(self) -> None:
        """Create the filter bank. Raise `ConfigError` if a filter would cover no FFT bin."""
        config = self.config
        self.frame(config.bands)
        # Triangular filters, with edges evenly spaced on HTK's mel scale, which is linear in log(1 + f / 700).
        edges = 700 * ((1 + config.max_hz / 700) ** torch.linspace(0, 1, config.bands + 2) - 1)
        frequencies = torch.fft.rfftfreq(self.width, 1 / self.input.rate)
        distances, spacings = edges - frequencies[frequencies <= config.max_hz, None], edges.diff()
        filters = torch.minimum(-distances[:, :-2] / spacings[:-1], distances[:, 2:] / spacings[1:]).clamp(min=0)
        if not filters.any(0).all():
            raise ConfigError(
                f"with {config.bands} bands and window_ms={config.window_ms:g}, some filters cover no FFT bin. "
                "Use fewer bands or a longer window.",
                "bands",
            )
        # Each row is repeated, for the squared real and imaginary parts of its bin.
        self.filters = nn.Buffer(filters.repeat_interleave(2, 0), persistent=False)
        self.hann = nn.Buffer(torch.hann_window(self.width), persistent=False)

    def compute_power(self, waves: Tensor) -> Tensor:
        """Return the unnormalized mel power spectrogram (batch, frames, bands) of ``waves`` (batch, samples)."""
        spectra = torch.view_as_real(torch.fft.rfft(waves.unfold(1, self.width, self.hop) * self.hann))
        return spectra.flatten(2)[..., : len(self.filters)].square() @ self.filters

    def features(self, waves: Tensor) -> Tensor:
        """Return the natural logarithm of the normalized mel power, shape (batch, frames, bands)."""
        power = self.compute_power(waves)
        mean_power = power.mean((1, 2), keepdim=True).clamp(min=1e-20)
        return (power / mean_power + 10 ** (self.config.floor_db / 10)).log()
