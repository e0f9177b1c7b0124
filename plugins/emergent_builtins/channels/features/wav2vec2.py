"""wav2vec 2.0 (Baevski et al., 2020) as a frozen speech encoder."""

import math
from typing import Any

from pydantic import Field
from torch import Tensor, nn

from emergent_builtins.channels.features.pretrained_encoder import (
    SpeechEncoder,
    SpeechEncoderConfig,
    SpeechEncoderStage,
)


class Wav2Vec2Encoder(SpeechEncoder):
    """The convolutional feature encoder and the transformer of a `Wav2Vec2Model`."""

    model_class = "Wav2Vec2Model"
    parameter_prefixes = ("feature_extractor.", "feature_projection.", "encoder.")

    def __init__(self, model: Any, extractor: Any) -> None:
        super().__init__(model, extractor)
        encoder, config = model.encoder, model.config
        self.convolutions, self.projection = model.feature_extractor, model.feature_projection
        self.positions, self.layers = encoder.pos_conv_embed, encoder.layers
        # The base models normalize before the first layer, and most large models after the last.
        self.norm = nn.Identity() if config.do_stable_layer_norm else encoder.layer_norm
        self.finish = encoder.layer_norm if config.do_stable_layer_norm else nn.Identity()
        self.standardizes_input = extractor.do_normalize
        self.kernel_sizes, self.strides = config.conv_kernel, config.conv_stride
        self.hop = math.prod(self.strides)

    def count_frames(self, sample_count: int) -> int:
        """Return the output length of the convolutions for ``sample_count`` samples."""
        length = sample_count
        for kernel_size, stride in zip(self.kernel_sizes, self.strides):
            length = (length - kernel_size) // stride + 1
        return length

    def embed_waveforms(self, waveforms: Tensor) -> Tensor:
        """Return the projected convolutional features plus their positional embedding, (batch, frames, width)."""
        if self.standardizes_input:
            waveforms = nn.functional.layer_norm(waveforms, waveforms.shape[1:], eps=1e-7)
        states, _ = self.projection(self.convolutions(waveforms).mT)
        return self.norm(states + self.positions(states))


class Wav2Vec2Config(SpeechEncoderConfig):
    """Settings of the `wav2vec2` stage."""

    name: str = Field("facebook/wav2vec2-base-960h", min_length=1)
    """A wav2vec 2.0 model on Hugging Face, or a directory that contains one."""


class Wav2Vec2(SpeechEncoderStage):
    """Outputs the hidden states of the chosen layer as frames."""

    config: Wav2Vec2Config
    packable = True
    shareable = True
    encoder_class = Wav2Vec2Encoder
