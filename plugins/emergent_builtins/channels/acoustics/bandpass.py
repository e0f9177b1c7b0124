"""A band-pass filter from torchaudio. The default passband is that of a telephone line."""

from pydantic import Field

from emergent import Channel, Config, ConfigError, Signal
from emergent_builtins.channels.optional_torchaudio import import_torchaudio


class BandPassConfig(Config):
    """Settings of the `bandpass` stage."""

    low_hz: float = Field(300, gt=0)
    """Cutoff frequency of the high-pass filter, in Hz."""
    high_hz: float = Field(3400, gt=0)
    """Cutoff frequency of the low-pass filter, in Hz."""


class BandPass(Channel):
    """Applies a second-order Butterworth high-pass filter, and then a low-pass filter of the same kind."""

    config: BandPassConfig
    shareable = True
    takes = "waveform"
    cannot_pack = "torchaudio's lfilter does not support vmap, and copies its coefficients from the host in each call"

    def build(self) -> None:
        """Check that torchaudio is installed, and that low_hz < high_hz < the Nyquist frequency."""
        import_torchaudio()
        low_hz, high_hz, nyquist_hz = self.config.low_hz, self.config.high_hz, self.input.rate / 2
        if not low_hz < high_hz < nyquist_hz:
            raise ConfigError(
                f"must be between low_hz={low_hz:g} and the Nyquist frequency, {nyquist_hz:g}, got {high_hz:g}",
                "high_hz",
            )

    def forward(self, signal: Signal) -> Signal:
        """Return the filtered waveforms, shape (batch, samples)."""
        functional, rate = import_torchaudio().functional, int(self.input.rate)
        headroom = 8 * signal.data.abs().amax(1, keepdim=True).clamp(min=1e-10)  # The filters clip at ±1.
        waveforms = functional.highpass_biquad(signal.data / headroom, rate, self.config.low_hz, Q=0.5**0.5)
        return signal.with_data(functional.lowpass_biquad(waveforms, rate, self.config.high_hz, Q=0.5**0.5) * headroom)
