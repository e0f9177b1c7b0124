"""Cepstral coefficients from torchaudio, computed after scaling each utterance to unit power."""

from pydantic import Field
from torch import Tensor, nn

from emergent import ConfigError
from emergent_builtins.channels.frames import Features, FramesConfig
from emergent_builtins.channels.optional_torchaudio import import_torchaudio


class CepstraConfig(FramesConfig):
    """Settings of the `mfcc` and `lfcc` stages."""

    coefficients: int = Field(20, ge=1)
    """Number of cepstral coefficients per frame."""


class Cepstra(Features):
    """Base class of the cepstral stages. A subclass implements `build_transform`."""

    config: CepstraConfig

    def build(self) -> None:
        """Create the transform. Raise `ConfigError` if ``coefficients`` exceeds ``bands``."""
        config = self.config
        if config.coefficients > config.bands:
            raise ConfigError(f"must be <= bands={config.bands}, got {config.coefficients}", "coefficients")
        self.frame(config.coefficients)
        transform = self.build_transform({"n_fft": self.width, "hop_length": self.hop, "center": False})
        # Not registered as a submodule, which keeps its constant buffers out of checkpoints.
        self.__dict__["cepstra"] = transform.to(self.setup.device)

    def build_transform(self, stft_options: dict[str, int]) -> nn.Module:
        """Return a torchaudio transform whose spectrogram uses the keyword arguments ``stft_options``."""
        raise NotImplementedError

    def features(self, waves: Tensor) -> Tensor:
        """Return the coefficients (batch, frames, coefficients) of ``waves`` (batch, samples)."""
        rms = waves.square().mean(1, keepdim=True).clamp(min=1e-20).sqrt()
        # With a channel axis, torchaudio clamps the decibel range per utterance instead of per batch.
        return self.__dict__["cepstra"]((waves / rms)[:, None])[:, 0].mT


class Mfcc(Cepstra):
    """Mel-frequency cepstral coefficients."""

    packable = True
    shareable = True

    def build_transform(self, stft_options: dict[str, int]) -> nn.Module:
        """Return torchaudio's MFCC transform."""
        mel_options = {"n_mels": self.config.bands, "f_max": self.config.max_hz, **stft_options}
        return import_torchaudio().transforms.MFCC(
            int(self.input.rate), self.config.coefficients, melkwargs=mel_options
        )


class Lfcc(Cepstra):
    """Linear-frequency cepstral coefficients."""

    packable = True
    shareable = True

    def build_transform(self, stft_options: dict[str, int]) -> nn.Module:
        """Return torchaudio's LFCC transform."""
        config = self.config
        return import_torchaudio().transforms.LFCC(
            int(self.input.rate),
            config.bands,
            f_max=config.max_hz,
            n_lfcc=config.coefficients,
            speckwargs=stft_options,
        )
