"""Whisper's encoder (Radford et al., 2022) as a frozen speech encoder."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import IncompatibleComponentsError
from emergent_builtins.channels.features.pretrained_encoder import (
    SpeechEncoder,
    SpeechEncoderConfig,
    SpeechEncoderStage,
)


class WhisperEncoder(SpeechEncoder):
    """The encoder of a `WhisperModel`, for any length. The forward pass in transformers accepts only 30 s."""

    model_class = "WhisperModel"
    parameter_prefixes = ("encoder.",)

    def __init__(self, model: Any, extractor: Any) -> None:
        super().__init__(model, extractor)
        encoder = model.encoder
        self.convolutions = nn.Sequential(encoder.conv1, nn.GELU(), encoder.conv2, nn.GELU())
        self.positions, self.layers, self.finish = encoder.embed_positions.weight, encoder.layers, encoder.layer_norm
        self.filters = nn.Buffer(torch.from_numpy(extractor.mel_filters).float())
        self.hann = nn.Buffer(torch.hann_window(extractor.n_fft), persistent=False)
        self.mel_hop = extractor.hop_length
        self.hop = 2 * self.mel_hop

    def count_frames(self, sample_count: int) -> int:
        """Return the number of frames for ``sample_count`` samples. The positional embedding limits it."""
        frame_count = (sample_count // self.mel_hop + 1) // 2
        if frame_count > len(self.positions):
            max_seconds = len(self.positions) * self.hop / self.rate
            raise IncompatibleComponentsError(
                f"Whisper accepts at most {max_seconds:g} s of audio, got {sample_count / self.rate:g} s. "
                "Decrease speaker.max_length."
            )
        return frame_count if sample_count > len(self.hann) // 2 else 0

    def embed_waveforms(self, waveforms: Tensor) -> Tensor:
        """Return the convolved spectrogram plus the positional embedding, (batch, frames, width)."""
        with torch.autocast(waveforms.device.type, enabled=False):
            spectrogram = self.compute_log_mel(waveforms)
        states = self.convolutions(spectrogram.mT).mT
        return states + self.positions[: states.shape[1]]

    def compute_log_mel(self, waveforms: Tensor) -> Tensor:
        """Return Whisper's input (batch, frames, bands), clamped to 80 dB below the peak and scaled to about ±1."""
        width = len(self.hann)
        padded = nn.functional.pad(waveforms, (width // 2, width // 2), mode="reflect")
        spectra = torch.fft.rfft(padded.unfold(1, width, self.mel_hop)[:, :-1] * self.hann)
        log_mel = ((spectra.real.square() + spectra.imag.square()) @ self.filters).clamp(min=1e-10).log10()
        return (torch.maximum(log_mel, log_mel.amax((1, 2), keepdim=True) - 8) + 4) / 4


class WhisperConfig(SpeechEncoderConfig):
    """Settings of the `whisper` stage."""

    name: str = Field("openai/whisper-tiny", min_length=1)
    """A Whisper model on Hugging Face, or a directory that contains one."""


class Whisper(SpeechEncoderStage):
    """Outputs the hidden states of the chosen layer as frames. The waveform is not padded to 30 s."""

    config: WhisperConfig
    packable = True
    shareable = True
    encoder_class = WhisperEncoder
