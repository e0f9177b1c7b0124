"""Three models that encode a sequence as one vector. Listeners apply them to signals, and encoders to attributes."""

import torch
from torch import Tensor, nn


def compute_positional_encoding(length: int, width: int, device: torch.device) -> Tensor:
    """Return a sinusoidal positional encoding (Vaswani et al., 2017), shape (length, width)."""
    frequencies = 100 ** -(torch.arange(width, device=device) // 2 * 2 / width)
    phases = torch.arange(width, device=device) % 2 * torch.pi / 2
    return (torch.arange(length, device=device)[:, None] * frequencies + phases).sin()


def build_transformer(width: int, layer_count: int) -> nn.TransformerEncoder:
    """Return a batch-first, pre-norm Transformer encoder without dropout, with up to four attention heads."""
    head_count = next(count for count in (4, 2, 1) if width % count == 0)
    layer = nn.TransformerEncoderLayer(width, head_count, 2 * width, dropout=0.0, batch_first=True, norm_first=True)
    return nn.TransformerEncoder(layer, layer_count, nn.LayerNorm(width), enable_nested_tensor=False)


class SequenceModel(nn.Module):
    """Embeds each step and prepends a learned start token. A subclass implements `build` and `pool_tokens`."""

    def __init__(self, in_features: int, width: int, layer_count: int) -> None:
        super().__init__()
        self.embed, self.start = nn.Linear(in_features, width), nn.Parameter(torch.zeros(1, 1, width))
        self.build(width, layer_count)

    def build(self, width: int, layer_count: int) -> None:
        """Create the layers that `pool_tokens` uses."""
        raise NotImplementedError

    def pool_tokens(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Reduce ``tokens`` (batch, 1 + time, width) to (batch, width). ``mask`` is false on padding."""
        raise NotImplementedError

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        """Encode ``steps`` (batch, time, in_features) as (batch, width). ``mask`` (batch, time) is false on padding."""
        tokens = torch.cat([self.start.expand(len(steps), -1, -1), 4 * self.embed(steps).float()], 1)
        return self.pool_tokens(tokens, nn.functional.pad(mask, (1, 0), value=True))


class LstmModel(SequenceModel):
    """Encodes a sequence with an LSTM."""

    def build(self, width: int, layer_count: int) -> None:
        """Create the LSTM."""
        self.lstm = nn.LSTM(width, width, layer_count, batch_first=True)

    def pool_tokens(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Return the LSTM's output at the last unmasked token."""
        self.lstm.train()  # cuDNN has no RNN backward pass in evaluation mode, and a frozen listener needs one.
        return self.lstm(tokens)[0][torch.arange(len(mask), device=mask.device), mask.sum(1) - 1]


class TransformerModel(SequenceModel):
    """Encodes a sequence with a Transformer."""

    def build(self, width: int, layer_count: int) -> None:
        """Create the Transformer."""
        self.transformer = build_transformer(width, layer_count)

    def pool_tokens(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Return the Transformer's output at the start token."""
        tokens = tokens + compute_positional_encoding(tokens.shape[1], tokens.shape[2], tokens.device)
        return self.transformer(tokens, src_key_padding_mask=~mask)[:, 0]


class AttentionModel(SequenceModel):
    """Encodes a sequence by attention pooling, with separate attention weights for each output feature."""

    def build(self, width: int, layer_count: int) -> None:
        """Create the layers that compute attention logits and values."""
        self.keys = nn.Linear(width, width)
        layers = [layer for _ in range(layer_count) for layer in (nn.Linear(width, width), nn.GELU())]
        self.values = nn.Sequential(*layers)

    def pool_tokens(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Return the attention-weighted sum of the values of the unmasked tokens."""
        tokens = tokens + compute_positional_encoding(tokens.shape[1], tokens.shape[2], tokens.device)
        weights = (4 * self.keys(tokens)).masked_fill(~mask[..., None], -torch.inf).softmax(1)
        return (weights * self.values(tokens)).sum(1)
