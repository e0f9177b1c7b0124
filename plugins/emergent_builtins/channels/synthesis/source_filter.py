"""A differentiable source-filter voice (Fant, 1960): a glottal pulse train, filtered by three resonators."""

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Channel, Config, Signal, Spec
from emergent_builtins.channels.synthesis.control_tracks import to_physical
from emergent_builtins.datasets.audio.files import SAMPLE_RATE

FRAME_SIZE, HOP_SIZE = 512, 256
FADE_LENGTH = 160
"""The number of samples over which an utterance fades in and out."""
MAX_HZ = 4000
BANDWIDTHS_HZ = (90.0, 110.0, 170.0)


class SourceFilterConfig(Config):
    """Settings of the `source_filter` voice."""

    knot_ms: float = Field(80, ge=50, le=1000)
    """Duration of a knot, in milliseconds. Human formants take about 50 ms to cross their range."""
    tail_s: float = Field(0.1, ge=0, le=10)
    """Seconds by which the window extends beyond the longest utterance."""


class SourceFilter(Channel):
    """The control tracks are interpolated linearly between knots, so knot_ms limits their rate of change.

    Each frame of the pulse train is filtered with the formants at that time.
    """

    config: SourceFilterConfig
    packable = True
    shareable = True
    takes = "tracks"

    def build(self) -> None:
        """Set ``output``, and create the interpolation weights and the synthesis window."""
        knot_count = self.input.length
        self.samples_per_knot = round(self.config.knot_ms * SAMPLE_RATE / 1000)
        window = knot_count * self.samples_per_knot + round(self.config.tail_s * SAMPLE_RATE)
        self.output = Spec(kind="waveform", length=window, rate=SAMPLE_RATE)
        # Each frame's time as a fractional knot index. A knot is centred in its interval.
        frame_count = -(-window // HOP_SIZE) + 1
        frame_times = (torch.arange(frame_count) * HOP_SIZE / self.samples_per_knot - 0.5).clamp(0, knot_count - 1)
        knot_weights = (1 - (frame_times[:, None] - torch.arange(knot_count)).abs()).relu()
        self.shares = nn.Buffer(knot_weights, persistent=False)
        # The interpolation weight of each sample between two frames.
        self.between = nn.Buffer((torch.arange(HOP_SIZE) + 0.5) / HOP_SIZE, persistent=False)
        self.hann = nn.Buffer(torch.hann_window(FRAME_SIZE), persistent=False)
        bin_indices = torch.arange(FRAME_SIZE * MAX_HZ // SAMPLE_RATE + 1.0)
        self.hertz = nn.Buffer(bin_indices * SAMPLE_RATE / FRAME_SIZE, persistent=False)

    def forward(self, signal: Signal) -> Signal:
        """Map knots (batch, time, 5) to waveforms (batch, window). The note ``spoken`` is their length in samples."""
        # After the end of a shorter message, its last knot is repeated while the waveform fades out.
        last_knots = (signal.lengths[:, None] - 1).relu()
        knot_indices = torch.arange(self.input.length, device=signal.data.device).minimum(last_knots)
        tracks = to_physical(self.shares @ signal.data.take_along_dim(knot_indices[..., None], 1))
        source = self._compute_source_spectra(tracks[..., 0])
        spectra = source * (self._compute_filter_gains(tracks[..., 2:]) * tracks[..., 1:2])
        frames = torch.fft.irfft(spectra, FRAME_SIZE) * self.hann
        window = self.output.length
        waveforms = (frames[:, :-1, HOP_SIZE:] + frames[:, 1:, :HOP_SIZE]).flatten(1)[:, :window]  # Overlap-add.
        speech_lengths, offsets = signal.lengths * self.samples_per_knot, torch.arange(window, device=waveforms.device)
        envelope = (torch.minimum(offsets, speech_lengths[:, None] - offsets) / FADE_LENGTH).clamp(0, 1)
        notes = signal.notes | {"spoken": speech_lengths}
        return Signal(waveforms * envelope, torch.full_like(speech_lengths, window), notes)

    def _compute_source_spectra(self, pitch: Tensor) -> Tensor:
        """Return the spectra (batch, frames, bins) of Gaussian pulses, 0.05 ms wide, at ``pitch`` (batch, frames)."""
        # torch's interpolate() is not used, because its gradient is not deterministic on a GPU.
        padded = torch.cat([pitch[:, :1], pitch, pitch[:, -1:]], 1)[..., None]
        cycles = torch.lerp(padded[:, :-1], padded[:, 1:], self.between).flatten(1).div(SAMPLE_RATE).cumsum(1)
        # The gradient for pitch comes from the spacing of the pulses within a frame, not from the accumulated phase.
        cycles = cycles.unfold(1, FRAME_SIZE, HOP_SIZE)
        cycles = cycles - (cycles[..., HOP_SIZE : HOP_SIZE + 1] - cycles[..., HOP_SIZE : HOP_SIZE + 1].detach())
        pulse_distances = (cycles - cycles.detach().round()) * (SAMPLE_RATE / pitch[..., None].detach())
        pulses = (-0.5 * (pulse_distances / 0.9).square().clamp(max=60)).exp()
        return torch.fft.rfft(pulses)[..., : len(self.hertz)]

    def _compute_filter_gains(self, formants: Tensor) -> Tensor:
        """Return the gains (batch, frames, bins) of three resonators in series, normalized to unit power."""
        squared_hertz = self.hertz.square()
        # The spectral tilt: the glottal source's roll-off, less the boost from lip radiation and higher formants.
        inverse_power = 1 + squared_hertz / 2000**2
        for squared_formant, bandwidth in zip(formants.square().unbind(-1), BANDWIDTHS_HZ):
            denominator = (squared_formant[..., None] - squared_hertz).square() + bandwidth**2 * squared_hertz
            inverse_power = inverse_power * denominator / squared_formant[..., None].square()
        gains = inverse_power.rsqrt() * (self.hertz > 40)
        return gains * gains.square().mean(-1, keepdim=True).rsqrt()
