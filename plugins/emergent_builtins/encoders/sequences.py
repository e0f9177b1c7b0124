"""An encoder that treats a meaning as a sequence, with one token per attribute."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Config, Encoder
from emergent_builtins.networks.sequence_encoders import AttentionModel, LstmModel, SequenceModel, TransformerModel


class SequenceEncoderConfig(Config):
    """Settings of the `lstm`, `transformer` and `attention` encoders."""

    layers: int = Field(1, ge=1, le=100)
    """Number of layers of the sequence model."""


class SequenceEncoder(Encoder):
    """Base class of the encoders that wrap a `SequenceModel`. A subclass sets ``model_class``."""

    config: SequenceEncoderConfig
    takes = "attributes"
    model_class: ClassVar[type[SequenceModel]]

    def build(self) -> None:
        """Create the sequence model."""
        self.offsets = nn.Buffer(torch.tensor(self.input.offsets), persistent=False)
        self.reader = self.model_class(sum(self.input.values), self.setup.width, self.config.layers)

    def forward(self, meanings: Tensor) -> Tensor:
        """Map value indices (count, attributes) to vectors (count, width)."""
        token_indices = meanings + self.offsets
        tokens = (token_indices[..., None] == torch.arange(sum(self.input.values), device=self.device)).float()
        return self.reader(tokens, torch.ones_like(meanings, dtype=torch.bool))


class LstmEncoder(SequenceEncoder):
    """The vector is the last output of an LSTM."""

    packable = True
    model_class = LstmModel


class TransformerEncoder(SequenceEncoder):
    """The vector is a Transformer's output at a start token."""

    packable = True
    model_class = TransformerModel


class AttentionEncoder(SequenceEncoder):
    """The vector is an attention-weighted sum over the attributes."""

    packable = True
    model_class = AttentionModel
