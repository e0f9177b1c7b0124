"""Mu-law quantization, as on a telephone line, from torchaudio."""

from pydantic import Field

from emergent import Channel, Config, Signal
from emergent_builtins.channels.optional_torchaudio import import_torchaudio


class MuLawConfig(Config):
    """Settings of the `mu_law` stage."""

    bits: int = Field(8, ge=1, le=16)
    """Bits per sample."""


class MuLaw(Channel):
    """Encodes and decodes each utterance, with its peak amplitude as full scale."""

    config: MuLawConfig
    packable = True
    shareable = True
    takes = "waveform"
    gradients = False

    def build(self) -> None:
        """Check that torchaudio is installed."""
        import_torchaudio()

    def forward(self, signal: Signal) -> Signal:
        """Return the quantized waveforms, shape (batch, samples)."""
        functional, level_count = import_torchaudio().functional, 2**self.config.bits
        peak = signal.data.abs().amax(1, keepdim=True).clamp(min=1e-10)
        codes = functional.mu_law_encoding(signal.data / peak, level_count)
        return signal.with_data(functional.mu_law_decoding(codes, level_count) * peak)
