"""The base classes of stages that run a frozen speech encoder from the transformers library, up to a chosen layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import (
    Channel,
    Config,
    ConfigError,
    DependencyError,
    IncompatibleComponentsError,
    Signal,
    Spec,
    pretrained,
)

TARGET_RMS = 0.1
"""Every utterance is normalized to this level. As with mel, loudness therefore carries no information."""


class SpeechEncoder(nn.Module):
    """Embeds a waveform as frames, and applies transformer layers.

    A subclass implements `embed_waveforms` and `count_frames`.

    Args:
        model: The model from transformers.
        extractor: Its feature extractor.

    Attributes:
        model_class: The name of the model's class in transformers.
        parameter_prefixes: The prefixes of the model's parameters that this encoder uses.
        layers: The transformer layers.
        finish: The module that follows the last layer.
        hop: The distance between frames, in samples.
        width: The number of features per frame.
        rate: The sample rate that the model requires, in Hz.
    """

    model_class: ClassVar[str]
    parameter_prefixes: ClassVar[tuple[str, ...]]
    layers: nn.ModuleList
    finish: nn.Module
    hop: int

    def __init__(self, model: Any, extractor: Any) -> None:
        super().__init__()
        self.width, self.rate = model.config.hidden_size, extractor.sampling_rate

    def count_frames(self, sample_count: int) -> int:
        """Return the number of frames for ``sample_count`` samples, which is below 1 if the waveform is too short.

        Raises:
            IncompatibleComponentsError: The waveform is longer than the model allows.
        """
        raise NotImplementedError

    def embed_waveforms(self, waveforms: Tensor) -> Tensor:
        """Return the input of the first layer, (batch, frames, width), for ``waveforms`` (batch, samples)."""
        raise NotImplementedError

    def forward(self, waveforms: Tensor, layer_count: int) -> Tensor:
        """Return the hidden states (batch, frames, width) after the first ``layer_count`` layers."""
        states = self.embed_waveforms(waveforms)
        for layer in self.layers[:layer_count]:
            states = layer(states, attention_mask=None)
        return self.finish(states) if layer_count == len(self.layers) else states


class SpeechEncoderConfig(Config):
    """Settings that all pretrained speech encoders share."""

    name: str
    revision: str | None = Field(None, min_length=1)
    """The model's branch, tag or commit on Hugging Face. By default, its main branch."""
    layer: int | None = Field(None, ge=0)
    """Number of transformer layers to run. 0 outputs the first layer's input. By default, the whole encoder runs."""


class SpeechEncoderStage(Channel):
    """A stage from waveforms to the hidden states of a frozen `SpeechEncoder`. A subclass sets ``encoder_class``."""

    config: SpeechEncoderConfig
    takes = "waveform"
    low_precision = True
    encoder_class: ClassVar[type[SpeechEncoder]]

    def build(self) -> None:
        """Load the model, or reuse it if the process has loaded it, and set ``output``.

        Raises:
            DependencyError: transformers is not installed.
            ConfigError: ``name``, ``revision`` or ``layer`` is invalid, or the model cannot take this stage's input.
        """
        name, revision, layer = self.config.name, self.config.revision, self.config.layer
        if revision and Path(name).is_dir():
            raise ConfigError(
                f"revision '{revision}' requires a model on Hugging Face, but '{name}' is a directory. Remove it.",
                "revision",
            )
        label = f"{name}@{revision}" if revision else name
        self.encoder = pretrained(self, label, lambda: _load_encoder(self.encoder_class, name, revision), source=name)
        network: Any = self.encoder.network
        self.layer_count = len(network.layers) if layer is None else layer
        if self.layer_count > len(network.layers):
            raise ConfigError(f"must be <= {len(network.layers)}, the layer count of '{name}', got {layer}", "layer")
        if network.rate != self.input.rate:
            raise IncompatibleComponentsError(
                f"'{name}' requires a sample rate of {network.rate} Hz, got {self.input.rate:g} Hz. Use another model.",
                "name",
            )
        frame_count = network.count_frames(self.input.length)
        if frame_count < 1:
            raise IncompatibleComponentsError(
                f"a waveform of {self.input.length} samples is shorter than one frame. Increase the voice's tail_s."
            )
        frame_rate = network.rate / network.hop
        self.output = Spec(kind="frames", size=network.width, length=frame_count, rate=frame_rate, spectral=False)

    def forward(self, signal: Signal) -> Signal:
        """Return the hidden states (batch, frames, width) of waveforms (batch, samples)."""
        power = signal.data.square().mean(1, keepdim=True).clamp(min=1e-20)
        frames = self.encoder(signal.data * (TARGET_RMS * power.rsqrt()), self.layer_count).float()
        return Signal(frames, torch.full_like(signal.lengths, frames.shape[1]), signal.notes)


def _load_encoder(encoder_class: type[SpeechEncoder], name: str, revision: str | None) -> SpeechEncoder:
    try:
        import transformers
    except ImportError:
        raise DependencyError(
            "pretrained speech encoders require transformers. Install emergent[ears].", "type"
        ) from None
    model_class, prefixes = getattr(transformers, encoder_class.model_class), encoder_class.parameter_prefixes
    try:
        with _suppress_output(transformers.logging):
            model, loading_info = model_class.from_pretrained(
                name, revision=revision, dtype=torch.float32, output_loading_info=True
            )
            extractor = transformers.AutoFeatureExtractor.from_pretrained(
                name, revision=revision, trust_remote_code=False
            )
    except Exception as error:  # transformers and huggingface_hub raise many exception types.
        raise ConfigError(
            f"transformers cannot load '{name}' ({error}). Use a model on Hugging Face, or a directory with one.",
            "name",
        ) from None
    # transformers initializes missing parameters randomly, without an error.
    if missing_keys := sorted(key for key in loading_info["missing_keys"] if key.startswith(prefixes)):
        raise ConfigError(f"'{name}' lacks the parameter {missing_keys[0]}. Use a {model_class.__name__}.", "name")
    # Another architecture, such as WavLM, may have all of these parameters and more, which transformers would drop.
    unexpected_keys = (key.removeprefix(f"{model.base_model_prefix}.") for key in loading_info["unexpected_keys"])
    if dropped_keys := sorted(key for key in unexpected_keys if key.startswith(prefixes)):
        raise ConfigError(
            f"'{name}' is a {model.config.model_type} model whose encoder has {len(dropped_keys)} parameters that "
            f"{model_class.__name__} would ignore, such as {dropped_keys[0]}. Use a {model_class.__name__}.",
            "name",
        )
    return encoder_class(model, extractor)


@contextmanager
def _suppress_output(logging: Any) -> Iterator[None]:
    """Disable the progress bars of transformers, and its report of the parameters that the encoder does not use."""
    verbosity, had_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
