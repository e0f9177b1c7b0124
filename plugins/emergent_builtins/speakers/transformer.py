"""An autoregressive Transformer speaker."""

import torch
from pydantic import Field
from torch import Tensor, nn

from emergent import Choose, Speaker, SpeakerConfig
from emergent_builtins.networks.sequence_encoders import build_transformer, compute_positional_encoding


class TransformerSpeakerConfig(SpeakerConfig):
    """Settings of the `transformer` speaker."""

    layers: int = Field(1, ge=1, le=100)
    """Number of Transformer layers."""


class TransformerSpeaker(Speaker):
    """Applies causal self-attention to the symbols chosen so far. The encoded meaning is added to every token."""

    config: TransformerSpeakerConfig
    packable = True

    def build(self) -> None:
        """Create the symbol embedding, the Transformer and the output layer."""
        self.embed = nn.Linear(self.options, self.config.hidden)
        self.transformer = build_transformer(self.config.hidden, self.config.layers)
        self.scores = nn.Linear(self.config.hidden, self.options)

    def decode(self, state: Tensor, choose: Choose) -> Tensor:
        """Return one-hot symbols (batch, max_length, options), generated from ``state`` (batch, hidden)."""
        symbols = state.new_zeros(len(state), 1, self.options).float()
        for length in range(1, self.config.max_length + 1):
            tokens = self.embed(symbols) + 4 * state[:, None]
            tokens = tokens + compute_positional_encoding(length, self.config.hidden, state.device)
            causal_mask = torch.ones(length, length, dtype=torch.bool, device=self.device).triu(1)
            last_state = self.transformer(tokens, causal_mask, is_causal=True)[:, -1:]
            symbols = torch.cat([symbols, choose(self.scores(last_state), last_state)], 1)
        return symbols[:, 1:]
